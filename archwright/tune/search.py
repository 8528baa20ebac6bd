"""The implementation of Tune's `Searcher` interface.

Stored format: Tune pickles this module's path, and the names and attribute names of its two classes. Format 1 is the
earlier checkpoint format, which `archwright.tune.format1` decodes.
"""

import json
import pickle
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from ray import cloudpickle
from ray.tune import ExperimentAnalysis
from ray.tune.experiment import Trial
from ray.tune.result import DEFAULT_METRIC
from ray.tune.search import Searcher
from ray.tune.search.variant_generator import parse_spec_vars
from ray.tune.utils import flatten_dict

from archwright.controller.config import DEFAULT_STRATEGY, SearchSettings
from archwright.controller.goals import Goal
from archwright.core.errors import InputError
from archwright.core.seeding import derive_seed
from archwright.core.settings import parse_settings
from archwright.tune.configs import copy_config
from archwright.tune.format1 import decode_config
from archwright.tune.sampler import PointSampler
from archwright.tune.space import TuneSpace
from archwright.tune.templates import Point, fill_template, parse_overrides

# Stored format: this label is hashed into seeds, so another value changes every seeded search.
_SAMPLING_SEED_LABEL = "tune"


@dataclass
class _TrialRecord:
    config: dict[str, Any]
    point: Point | None = None
    """None until the space is known, and for an entry of `points_to_evaluate` that is outside the space."""
    is_preset: bool = False
    """Whether `config` comes from `points_to_evaluate`. The field's name is part of the stored format."""
    is_finished: bool = False
    score: float | None = None
    """The latest value of the metric, or None after an error."""


class ArchwrightSearch(Searcher):
    """Searches Tune's own `param_space`, and never suggests a config twice.

    Args:
        metric: The result to optimize, with "/" between nested keys. Default: the number that a trainable returns.
        mode: "min" or "max". Required here or in `TuneConfig`, whose metric and mode take precedence.
        strategy: "guided", "reinforce", "evolution", "random", an installed plugin's name, or `file.py:Class`.
        seed: Seeds the suggestions.
        space: The search space, in place of `param_space`.
        points_to_evaluate: Configs to suggest first, in order. Omitted parameters are sampled.

    Raises:
        InputError: If an argument is invalid or the space can't be represented.
    """

    def __init__(
        self,
        metric: str | None = None,
        mode: str | None = None,
        strategy: str = DEFAULT_STRATEGY,
        seed: int = 0,
        *,
        space: dict[str, Any] | None = None,
        points_to_evaluate: Iterable[dict[str, Any]] | None = None,
    ) -> None:
        _validate_objective(metric, mode)
        parse_settings(SearchSettings, {"strategy": strategy, "seed": seed})
        super().__init__(metric=metric, mode=mode)
        self._strategy = strategy
        self._seed = seed
        self._presets = deque(map(copy_config, points_to_evaluate or ()))
        """The entries of `points_to_evaluate` that have not been suggested. The name is part of the stored format."""
        self._records: list[_TrialRecord] = []
        self._record_by_trial_id: dict[str, _TrialRecord] = {}
        self._space: TuneSpace | None = None
        self._sampler: PointSampler | None = None
        """A cache that `_get_sampler` builds from the other attributes. Setting it to None invalidates it."""
        self._has_constructor_space = space is not None
        if space is not None:
            self._set_space(space)

    def set_search_properties(self, metric: str | None, mode: str | None, config: dict[str, Any], **spec: Any) -> bool:
        """Set the metric, the mode and the space (`config`). Return False if the constructor received `space`."""
        _validate_objective(metric, mode)
        if metric and self._metric and metric != self._metric:
            self._validate_metric_change(metric, mode)
        self._metric = metric or self._metric
        self._mode = mode or self._mode
        self._sampler = None
        if self._has_constructor_space:
            return False
        _, domains, grids = parse_spec_vars(config)
        if domains or grids or self._space is None:
            self._set_space(config)
        return True

    def suggest(self, trial_id: str) -> Any:
        """Return the next config, or `FINISHED` when the space is exhausted."""
        sampler = self._get_sampler()
        space = self._get_space()
        rng = np.random.default_rng(derive_seed(self._seed, _SAMPLING_SEED_LABEL, len(self._records)))
        if self._presets:
            overrides = parse_overrides(space.template, self._presets.popleft())
            config = fill_template(space.template, space.sample_point(rng), overrides)
            record = _TrialRecord(config, is_preset=True)
        else:
            point = sampler.propose_point(rng)
            if point is None:
                return self.FINISHED
            record = _TrialRecord(fill_template(space.template, point))
        self._add_record(record)
        self._record_by_trial_id[trial_id] = record
        return space.resolve_functions(copy_config(record.config))

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        """Record the metric, if `result` has it, as the trial's latest score."""
        record = self._record_by_trial_id.get(trial_id)
        score = flatten_dict(result).get(self._metric or DEFAULT_METRIC)
        if result and score is None and not self._metric:
            raise InputError(
                "ArchwrightSearch needs a metric: pass metric to its constructor or to TuneConfig; "
                f"trial {trial_id} reported the keys {list(result)!r:.200}"
            )
        if record is not None and score is not None:
            record.score = _parse_score(score)

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """Record the trial's last reported metric. A trial with an error or without the metric is a failure."""
        record = self._record_by_trial_id.get(trial_id)
        if record is None:
            return
        self.on_trial_result(trial_id, result or {})
        if error:
            record.score = None
        if record.is_finished:  # A failed trial that Tune resumed: rebuild the sampler without its first result.
            self._sampler = None
        record.is_finished = True
        self._update_sampler(record)

    def add_evaluated_point(
        self,
        parameters: dict[str, Any],
        value: float | None,
        error: bool = False,
        pruned: bool = False,
        intermediate_values: list[float] | None = None,
    ) -> None:
        """Record the result of a config that was evaluated elsewhere. `parameters` is validated once a space is set."""
        if value is None and intermediate_values:
            value = intermediate_values[-1]
        record = _TrialRecord(copy_config(parameters), is_finished=True)
        if value is not None and not error:
            record.score = _parse_score(value)
        self._add_record(record)

    def add_evaluated_trials(self, trials_or_analysis: Trial | list[Trial] | ExperimentAnalysis, metric: str) -> None:
        """Record the results of another experiment's finished trials. `metric` may join nested keys with "/"."""
        trials = getattr(trials_or_analysis, "trials", trials_or_analysis)
        if not isinstance(trials, list | tuple):
            trials = [trials]
        finished_trials = [trial for trial in trials if trial.status in (Trial.TERMINATED, Trial.ERROR)]
        scores = [flatten_dict(trial.last_result).get(metric) for trial in finished_trials]
        if scores and all(score is None for score in scores):
            raise InputError(f"none of the {len(scores)} finished trials reported the metric {metric!r}")
        for trial, score in zip(finished_trials, scores, strict=True):
            self.add_evaluated_point(trial.config, score, error=trial.status == Trial.ERROR)

    def get_state(self) -> dict[str, Any]:
        """Return the attributes to pickle. The sampler is rebuilt from them."""
        return vars(self) | {"_sampler": None}

    __getstate__ = get_state

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore the result of `get_state`, or the attributes of a format 1 searcher."""
        is_format1 = "_told" in state
        if is_format1:
            ArchwrightSearch.__init__(self, state["_metric"], state["_mode"], state["_strategy"], state["_seed"])
            if "_config" in state:
                self._set_space(state["_config"])
                self._restore_format1(running_trials=state["_asked"], finished_trials=state["_told"])
        else:
            vars(self).update(state)

    __setstate__ = set_state

    def save(self, checkpoint_path: str) -> None:
        """Write the space, objective, results and running trials. A space may hold any object, so this is a pickle."""
        Path(checkpoint_path).write_bytes(cloudpickle.dumps(self.get_state()))

    def restore(self, checkpoint_path: str) -> None:
        """Read a checkpoint of `save`, or the JSON checkpoint of format 1. Raise `InputError` for any other file."""
        content = Path(checkpoint_path).read_bytes()
        try:
            is_json = content.startswith(b"{")
            if is_json:
                checkpoint = json.loads(content)
                self._restore_format1(running_trials=checkpoint["asked"], finished_trials=checkpoint["told"])
            else:
                self.set_state(pickle.loads(content))
        except (pickle.UnpicklingError, EOFError, json.JSONDecodeError) as error:
            raise InputError(f"{checkpoint_path} is not a checkpoint of ArchwrightSearch") from error

    def _validate_metric_change(self, new_metric: str, new_mode: str | None) -> None:
        if self._record_by_trial_id:
            raise InputError(
                f"TuneConfig's metric is {new_metric!r}, but ArchwrightSearch has already suggested "
                f"{len(self._record_by_trial_id)} trial(s) for the metric {self._metric!r}; use a new ArchwrightSearch"
            )
        if not new_mode:
            raise InputError(
                f"TuneConfig's metric is {new_metric!r}, but ArchwrightSearch's metric is {self._metric!r}; "
                "to override the metric, also pass mode to TuneConfig"
            )

    def _restore_format1(self, running_trials: dict[str, Any], finished_trials: list[Any]) -> None:
        self._get_space()  # Raises InputError if no space is set: a format 1 checkpoint does not contain one.
        self._records = []
        self._record_by_trial_id = {}
        self._sampler = None
        for decisions, score in finished_trials:
            self.add_evaluated_point(decode_config(self._param_space, decisions), score)
        for trial_id, decisions in running_trials.items():
            self._record_by_trial_id[trial_id] = _TrialRecord(decode_config(self._param_space, decisions))
            self._add_record(self._record_by_trial_id[trial_id])

    def _set_space(self, param_space: dict[str, Any]) -> None:
        self._param_space = copy_config(param_space)
        self._space = TuneSpace(self._param_space)
        for partial_config in self._presets:
            parse_overrides(self._space.template, partial_config)  # Raises InputError before any trial starts.
        for record in self._records:
            record.point = _compute_point(record, self._space)

    def _get_space(self) -> TuneSpace:
        if self._space is None:
            raise InputError(
                "ArchwrightSearch needs a search space: use Tuner(param_space=...) or ArchwrightSearch(space=...)"
            )
        return self._space

    def _get_sampler(self) -> PointSampler:
        if self._sampler is None:
            space = self._get_space()
            if not self._mode:
                raise InputError(
                    'ArchwrightSearch needs mode="min" or mode="max": pass metric and mode to its constructor, '
                    "or to TuneConfig (Tune passes those to the searcher only if Tuner has a param_space)"
                )
            self._sampler = PointSampler(space, self._strategy, self._seed, cast("Goal", self._mode))
            for record in self._records:
                self._update_sampler(record)
        return self._sampler

    def _add_record(self, record: _TrialRecord) -> None:
        if self._space is not None:
            record.point = _compute_point(record, self._space)
        self._records.append(record)
        self._update_sampler(record)

    def _update_sampler(self, record: _TrialRecord) -> None:
        if self._sampler is None or record.point is None:
            return
        self._sampler.add_point(record.point)
        if record.is_finished:
            self._sampler.add_result(record.point, record.score)


def _compute_point(record: _TrialRecord, space: TuneSpace) -> Point | None:
    try:
        return space.encode_config(record.config)
    except InputError:
        if record.is_preset:  # Tune's own sampler also runs an entry of `points_to_evaluate` outside the space.
            return None
        raise


def _validate_objective(metric: Any, mode: Any) -> None:
    if not isinstance(metric, str | None):
        raise InputError(f"metric must be a string, since ArchwrightSearch optimizes one metric, got {metric!r:.80}")
    if mode not in (None, "min", "max"):
        raise InputError(f'mode must be "min" or "max", got {mode!r:.80}')


def _parse_score(score: Any) -> float:
    if isinstance(score, str | bytes) or not hasattr(score, "__float__"):
        raise InputError(f"the metric's value must be a number, got {score!r:.80}")
    return float(score)
