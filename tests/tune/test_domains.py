"""Each of Tune's domains has the same values and distribution in `ArchwrightSearch` as in Tune's own sampler."""

import copy
import math
from collections import Counter, OrderedDict

import numpy as np
import pytest
from ray import tune
from ray.tune.impl.placeholder import create_resolvers_map, inject_placeholders, resolve_placeholders
from ray.tune.search import sample
from ray.tune.search.variant_generator import generate_variants
from scipy.stats import ks_2samp

from archwright import InputError
from archwright.tune import ArchwrightSearch
from archwright.tune.numeric import NumericDomain

SAMPLE_COUNT = 400
NUMERIC_DOMAINS = [
    ("uniform", -2, 5),
    ("uniform", 1e6, 1e6 + 1e-3),
    ("uniform", 1, 1),
    ("quniform", 0, 1, 0.5),
    ("quniform", -0.3, 0.3, 0.1),
    ("quniform", 0, 1e4, 0.01),
    ("loguniform", 1e-10, 10),
    ("qloguniform", 1e-4, 1e-1, 5e-5),
    ("qloguniform", 1e-15, 1e-13, 1e-15),
    ("randint", -3, 2),
    ("randint", 7, 8),
    ("randint", 0, 2**62),
    ("qrandint", 1, 10, 3),
    ("qrandint", -10, 10, 5),
    ("qrandint", 1, 4, 1),
    ("lograndint", 1, 5),
    ("lograndint", 1, 10_000),
    ("qlograndint", 2, 64, 8),
    ("qlograndint", 1, 4, 1),
    ("randn", 10, 2),
    ("qrandn", 0.3, 1, 1),
    ("qrandn", 10, 2, 0.01),
]
CHOICES = {
    "special values": tune.choice([1.0, math.inf, math.nan, None, "None", True, 1]),
    "duplicates": tune.choice([1, 1, 1, 2]),
    "classes": tune.choice([int, OrderedDict, max]),
    "containers": tune.choice([(8, 8), [8, 8], {"a": 1}, {}, []]),
    "NumPy values": tune.choice(np.arange(3)),
    "nested domains": tune.choice(
        [{"kind": "dense", "width": tune.randint(1, 3)}, tune.choice([0, tune.randint(5, 7)])]
    ),
    "domains in sequences": [tune.randint(0, 2), ("constant", tune.choice("ab"), [tune.quniform(0, 1, 1)])],
}


def create_domain(specification):
    function_name, *arguments = specification
    return getattr(tune, function_name)(*arguments)


def suggest_configs(space, count, strategy="random"):
    searcher = ArchwrightSearch("loss", "min", strategy, space=space)
    return [searcher.suggest(str(index)) for index in range(count)]


def sample_values(domain, strategy="random"):
    """Return suggested values of `domain`. A second, continuous domain allows them to repeat."""
    configs = suggest_configs({"value": domain, "other": tune.uniform(0, 1)}, SAMPLE_COUNT, strategy)
    return [config["value"] for config in configs]


def sample_reference_values(domain, count=SAMPLE_COUNT):
    rng = np.random.default_rng(0)
    values = []
    for _ in range(count):
        _, config = next(generate_variants({"value": domain}, random_state=rng))
        values.append(config["value"])
    return values


def run_search(space, strategy, max_trial_count):
    searcher = ArchwrightSearch("loss", "min", strategy, space=space)
    configs = []
    for index in range(max_trial_count):
        config = searcher.suggest(str(index))
        if config == searcher.FINISHED:
            break
        configs.append(config)
        searcher.on_trial_complete(str(index), {"loss": index % 7})  # An arbitrary, non-constant loss.
    return configs


def round_values(values):
    """Remove the rounding errors of Tune's multiples of a step."""
    return [float(f"{value:.14g}") for value in values]


@pytest.mark.slow
@pytest.mark.parametrize("specification", NUMERIC_DOMAINS, ids=str)
def test_numeric_domain_has_tunes_type_range_and_distribution(specification):
    domain = create_domain(specification)
    expected = domain.sample(size=4000, random_state=0)
    actual = sample_values(domain)
    assert {type(value) for value in actual} == {type(domain.sample())}
    assert all(domain.is_valid(value) for value in actual)
    expected_values = round_values(expected)
    is_small_domain = len(set(expected_values)) < 50
    if is_small_domain:
        assert set(round_values(actual)) <= set(expected_values)
    assert ks_2samp(round_values(actual), expected_values, method="asymp").pvalue > 0.001


@pytest.mark.slow
def test_guided_samples_tunes_distribution_until_it_has_a_result():
    values = sample_values(tune.lograndint(1, 100), strategy="guided")
    assert values.count(1) / SAMPLE_COUNT == pytest.approx(math.log(2) / math.log(100), abs=0.05)


@pytest.mark.parametrize("specification", NUMERIC_DOMAINS, ids=str)
def test_numeric_domain_samples_within_the_requested_bin(specification):
    domain = NumericDomain("x", create_domain(specification))
    rng = np.random.default_rng(0)
    for bin_index in list(range(domain.bin_count)) * 10:
        value = domain.sample_value(rng, bin_index)
        assert (domain.get_bin_index(value), domain.normalize_value(value)) == (bin_index, value)


@pytest.mark.slow
@pytest.mark.parametrize("name", CHOICES)
def test_choice_has_tunes_values_and_frequencies(name):
    actual = Counter(map(repr, sample_values(CHOICES[name])))
    expected = Counter(map(repr, sample_reference_values(CHOICES[name])))
    assert dict(actual) == pytest.approx(dict(expected), abs=0.1 * SAMPLE_COUNT)


@pytest.mark.parametrize("strategy", ["guided", "random"])
@pytest.mark.parametrize(
    "domain",
    [
        *CHOICES.values(),
        tune.choice([tune.randint(0, 3), tune.randint(2, 5)]),
        tune.qlograndint(2, 64, 8),
        tune.quniform(0, 1, 0.25),
        tune.uniform(1, 1),
    ],
)
@pytest.mark.slow
def test_search_suggests_each_value_of_a_small_space_once(domain, strategy):
    actual = [repr(config["value"]) for config in run_search({"value": domain}, strategy, 50)]
    assert sorted(actual) == sorted(set(map(repr, sample_reference_values(domain, 150))))


def test_integer_domain_with_more_values_than_bins_is_searched_completely():
    space = {"x": tune.lograndint(1, 60)}
    assert sorted(config["x"] for config in run_search(space, "evolution", 99)) == list(range(1, 60))


def test_continuous_domain_is_not_exhausted_when_every_initial_bin_has_a_trial():
    space = {"x": tune.uniform(0, 1)}
    assert len({config["x"] for config in run_search(space, "evolution", 99)}) == 99


def test_constants_are_passed_through():
    constants = {"array": np.zeros(3), "none": None, "empty": {}, 3: (), "a/b": [1, {"c": 2}]}
    [config] = suggest_configs(constants | {"x": tune.choice([1])}, 1)
    assert config.pop("array") is constants.pop("array")
    assert config == constants | {"x": 1}


def test_array_categories_are_passed_through():
    arrays = [np.zeros(2), np.ones(3)]
    configs = run_search({"x": tune.choice(arrays)}, "guided", 9)
    assert {id(config["x"]) for config in configs} == set(map(id, arrays))


def test_sample_from_receives_the_suggested_values_and_is_never_exhausted():
    space = {"double": tune.sample_from(lambda config: 2 * config["x"]), "x": tune.choice([1, 2])}
    configs = run_search(space, "guided", 6)
    assert len(configs) == 6
    assert {(config["x"], config["double"]) for config in configs} == {(1, 2), (2, 4)}


def test_tuners_placeholders_reach_the_trial_and_resolve():
    space = {"type": tune.choice([int, float]), "zero": tune.sample_from(lambda config: config["type"]())}
    resolvers = create_resolvers_map()
    configs = run_search(inject_placeholders(copy.deepcopy(space), resolvers), "guided", 5)
    for config in configs:
        resolve_placeholders(config, resolvers)
    assert len(configs) == 5
    assert {repr(config["zero"]) for config in configs} == {"0", "0.0"}


def test_point_to_evaluate_that_replaces_a_placeholder_raises_input_error():
    space = inject_placeholders({"type": tune.choice([int, float])}, create_resolvers_map())
    searcher = ArchwrightSearch(points_to_evaluate=[{"type": int}])
    with pytest.raises(InputError, match=r"type is <class 'int'>.*space=\.\.\."):
        searcher.set_search_properties("loss", "min", space)


class CustomSampler(sample.Uniform):
    pass


def create_custom_domain():
    domain = sample.Float(0, 1)
    domain.set_sampler(CustomSampler())
    return domain


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (tune.grid_search([1, 2]), "net/x: .* grid_search"),
        (tune.choice([0, [tune.grid_search([1, 2])]]), "net/x/0: .* grid_search"),
        (sample.Categorical([1, 2]).grid(), "net/x: .* grid_search"),
        (tune.choice([]), "net/x must have 1 to 1000 categories, got 0"),
        (tune.choice(range(1001)), "got 1001"),
        (tune.randint(3, 3), "net/x has no values"),
        (tune.qrandint(1, 4, 5), "net/x has no values"),
        (tune.uniform(2, 1), "net/x needs finite bounds"),
        (create_custom_domain(), "net/x: .* CustomSampler"),
        (sample.Domain(), "net/x: .* Domain"),
        ([tune.uniform(0, 1)] * 1001, "at most 1000 domains"),
        (7, "nothing to search"),
        ({}, "nothing to search"),
    ],
)
def test_unrepresentable_space_raises_input_error_before_any_trial(value, message):
    with pytest.raises(InputError, match=message):
        ArchwrightSearch().set_search_properties("loss", "min", {"net": {"x": value}})
