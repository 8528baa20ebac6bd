"""The behavior that every strategy must have: the registered ones, one from a file and one from an entry point."""

import math
import shutil
from dataclasses import replace

import pytest

import archwright
from archwright import Searcher
from archwright.controller.config import STRATEGIES, SearchSettings
from archwright.controller.history import TrialHistory
from archwright.controller.local_parameter_server import LocalParameterServer
from archwright.controller.replica import Replica
from archwright.controller.search_loop import SearchLoop
from archwright.controller.strategies.policy.parameter_server import Shard
from archwright.core.states import TrialState
from tests.controller import grid_strategy
from tests.controller.helpers import build_space, run_search

ENTRY_POINT_NAME = "installed-grid"
FILE_REFERENCE = "plugin.py:GridStrategy"
CONDITIONAL_CHOICES = {"a": [1, 2, 3], "b": {"values": ["x", "y"], "when": {"a": 3}}, "c": [0], "d": [0, 1, 2]}
# (a, b) has 4 assignments: a = 1, a = 2, and a = 3 with each value of b. c has 1 value and d has 3.
CONDITIONAL_SPACE_SIZE = 4 * 1 * 3
SPACES = {
    "conv": {"kind": "conv", "layers": 2, "grow": {"to": 3, "by": 1, "every": 4}},
    "cell": {"kind": "cell", "base": 2},
    "choices": {"kind": "choices", "choices": CONDITIONAL_CHOICES},
}


@pytest.fixture(params=[*STRATEGIES.list_names(), pytest.param(FILE_REFERENCE, id="file"), ENTRY_POINT_NAME])
def strategy(request, tmp_path, monkeypatch):
    """Return a value of `search.strategy`, after creating the file or the distribution metadata that it needs."""
    monkeypatch.chdir(tmp_path)
    if request.param == FILE_REFERENCE:
        shutil.copy(grid_strategy.__file__, "plugin.py")
    if request.param == ENTRY_POINT_NAME:
        metadata_directory = tmp_path / "site-packages" / "grid_plugin-1.0.dist-info"
        metadata_directory.mkdir(parents=True)
        (metadata_directory / "METADATA").write_text("Metadata-Version: 2.1\nName: grid-plugin\nVersion: 1.0\n")
        entry_points = f"[archwright.strategies]\n{ENTRY_POINT_NAME} = {grid_strategy.__name__}:GridStrategy\n"
        (metadata_directory / "entry_points.txt").write_text(entry_points)
        monkeypatch.syspath_prepend(metadata_directory.parent)
    return request.param


def compute_score(architecture):
    """Return an arbitrary score that is deterministic and defined for every space."""
    return sum(map(ord, repr(architecture))) % 17


@pytest.mark.parametrize("space_name", SPACES)
@pytest.mark.slow
def test_strategy_proposes_distinct_complete_architectures(strategy, space_name):
    searcher = Searcher(SPACES[space_name], strategy, goal="max")
    architectures = run_search(searcher, compute_score, trial_count=8, batch_size=4)
    distinct_tokens = {searcher.space.encode(architecture) for architecture in architectures}
    assert len(distinct_tokens) == 8
    assert all(searcher.space.is_complete(tokens) for tokens in distinct_tokens)


@pytest.mark.slow
def test_strategy_repeats_its_search_for_the_same_seed(strategy):
    def run_seeded_search():
        searcher = Searcher(SPACES["cell"], strategy, seed=5, goal="max")
        return run_search(searcher, compute_score, trial_count=8, batch_size=4)

    expected = run_seeded_search()
    assert run_seeded_search() == expected


def test_strategy_exhausts_a_space_with_failed_and_missing_results(strategy):
    searcher = Searcher(CONDITIONAL_CHOICES, strategy, goal="max")
    architectures = searcher.ask(5)
    for architecture, score in zip(reversed(architectures[:3]), [1.0, None, math.nan], strict=True):
        searcher.tell(architecture, score)
    architectures += searcher.ask(100)
    assert len(architectures) == len(set(map(repr, architectures))) == CONDITIONAL_SPACE_SIZE
    assert searcher.ask() == []


def test_strategy_never_proposes_an_architecture_that_has_an_external_result(strategy):
    searcher = Searcher({"a": [1, 2, 3]}, strategy, goal="min")
    searcher.tell({"a": 2}, 0.5)
    assert sorted(architecture["a"] for architecture in searcher.ask(3)) == [1, 3]


def test_strategy_in_a_replacement_replica_proposes_what_the_original_would(strategy):
    space = build_space(**SPACES["cell"])
    search = SearchSettings(strategy=strategy, goal="max")
    parameter_server = LocalParameterServer([Shard(space, search)])
    history = TrialHistory(search)
    loop = SearchLoop(history, search.get_strategy_class(), samples=4)
    original = Replica(space, search, parameter_server)
    for state in (TrialState.REJECTED, TrialState.DONE, TrialState.PRUNED):
        request = loop.create_request(actor_index=0, needed_count=4)
        proposal = original.create_proposal(request)
        for trial in history.register_proposal(proposal, replica_index=0, proposal_id=request.proposal_id):
            trial.state = state
            if state == TrialState.REJECTED:
                trial.constraint_ratio = 1 + trial.id
            else:
                trial.score = trial.id
                trial.curve = [trial.score]
            history.finish_trial(trial)
        for batch in loop.take_policy_updates():
            original.apply_update(batch)

    request = loop.create_request(actor_index=0, needed_count=4)
    expected = original.create_proposal(request)
    replacement = Replica(space, search, parameter_server)
    assert replacement.create_proposal(replace(request, observations=history.observations)) == expected
    assert len(expected.samples) == 4


@pytest.mark.slow
def test_strategy_runs_a_job_to_its_exact_budget(strategy, workspace):
    job_file = workspace.create_job(search={"strategy": strategy, "trials": 7})
    result = archwright.run(workspace.directory / job_file, debug=True, quiet=True)
    assert [trial.state for trial in result.trials] == ["done"] * 7
