"""Reducers of the retraining phase."""

from collections import deque
from itertools import product
from typing import Any

from archwright.controller.history import Trial
from archwright.job.events import RetrainingRequested
from archwright.job.retraining import AuxiliaryTrial, Retraining
from archwright.job.state import JobState


def apply_retraining_requested(state: JobState, event: RetrainingRequested) -> None:
    """Abandon the active retraining, if any, and queue a run for each finalist, grid point and seed."""
    if state.active_retraining:
        state.active_retraining.is_finished = True
    request = event.request
    runs = []
    for finalist_index, finalist_id in enumerate(request.finalist_ids):
        default_overrides = {}
        if request.finalist_epochs:
            default_overrides["epochs"] = request.finalist_epochs[finalist_index]
        for grid_point, seed_index in product(request.grid_points, range(request.seed_count)):
            runs.append(_add_run(state, state.trials[finalist_id], default_overrides | grid_point, seed_index))
    eligible_trial_ids = {trial_id for trial_id in request.finalist_ids if state.is_eligible(state.trials[trial_id])}
    state.retrainings.append(Retraining(request, runs, eligible_trial_ids, queue=deque(runs)))


def advance_retraining(state: JobState, retraining: Retraining) -> None:
    """After the last run, queue the winner's test evaluation. After that, or with no winner, finish the retraining."""
    if retraining.queue or state.timeline.running_attempts:
        return
    if retraining.winner is None:
        retraining.winner = retraining.select_winner(state.history.compute_objective)
        if retraining.winner:
            retraining.test_trial = _add_run(state, retraining.winner, retraining.winner.overrides)
            retraining.queue.append(retraining.test_trial)
            return
    retraining.is_finished = True


def _add_run(state: JobState, source: Trial, overrides: dict[str, Any], seed_index: int = 0) -> AuxiliaryTrial:
    run = AuxiliaryTrial(
        state.get_next_auxiliary_id(),
        tokens=(),
        architecture=source.architecture,
        description=source.description,
        source_trial_id=source.id,
        overrides=overrides,
        seed_index=seed_index,
    )
    state.trials[run.id] = run
    return run
