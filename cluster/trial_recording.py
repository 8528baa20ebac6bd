"""Recording of what workers report: the event, the blobs that it adds or deletes, and a line for the log."""

import logging
from dataclasses import replace

from archwright.cluster.recorder import EventRecorder
from archwright.controller.history import Trial
from archwright.core.states import FailureKind, TrialState
from archwright.core.tracebacks import summarize_error
from archwright.job.decoding import create_graph
from archwright.job.events import BestGraphRecorded, EpochReported, TrialFinished
from archwright.job.retraining import AuxiliaryTrial
from archwright.job.state import JobState
from archwright.search_spaces.base import Space
from archwright.storage.blob_keys import get_checkpoint_key, get_weights_key
from archwright.workers.messages import EpochReport, TrialResult

logger = logging.getLogger(__name__)


def record_epoch(recorder: EventRecorder, trial: Trial, report: EpochReport) -> None:
    """Record the next epoch of `trial`, and store its checkpoint if it has one."""
    epoch = len(trial.curve) + 1
    event = EpochReported(
        trial_id=trial.id,
        epoch=epoch,
        score=report.score,
        has_checkpoint=report.checkpoint is not None,
        costs=report.costs if epoch == 1 else {},
    )
    recorder.record_event(event)
    if report.checkpoint is not None:
        recorder.write_blob(get_checkpoint_key(trial.id), report.checkpoint)
    level = logging.INFO if isinstance(trial, AuxiliaryTrial) else logging.DEBUG
    logger.log(level, "%s, epoch %d: %.5g", _format_trial_name(recorder.state, trial), epoch, report.score)


def record_result(recorder: EventRecorder, space: Space, trial: Trial, result: TrialResult) -> None:
    """Record the result of `trial`. Only the weights of the best trial and the finalists are kept, for `export`."""
    state = recorder.state
    result = _fail_if_cost_is_missing(state, trial, result)
    # Read these values first, since recording the event changes them.
    trial_name = _format_trial_name(state, trial)
    previous_best = state.best
    retraining = state.active_retraining

    if trial.id in state.checkpoint_epochs:
        recorder.delete_blob(get_checkpoint_key(trial.id))
    event = TrialFinished(
        trial_id=trial.id,
        state=result.state,
        score=result.score,
        metrics=result.metrics,
        constraint_ratio=result.constraint_ratio,
        error=result.error,
        failure_kind=result.failure_kind,
    )
    recorder.record_event(event)

    if result.weights and (retraining or trial is state.best):
        recorder.write_blob(get_weights_key(trial.id), result.weights)
    if retraining and retraining.is_finished:
        _delete_retraining_blobs(recorder)
    if state.best is not previous_best:
        if previous_best:
            recorder.delete_blob(get_weights_key(previous_best.id))
        graph = create_graph(space, trial.architecture)
        if graph:
            recorder.record_event(BestGraphRecorded(graph=graph))
    _log_result(state, trial, trial_name, show_progress=retraining is None)


def _fail_if_cost_is_missing(state: JobState, trial: Trial, result: TrialResult) -> TrialResult:
    soft_cost = state.settings.search.cost
    if not soft_cost or result.state is not TrialState.DONE or isinstance(trial, AuxiliaryTrial):
        return result
    cost = result.metrics.get(soft_cost.metric)
    if isinstance(cost, int | float) and cost > 0:
        return result
    error = f"search.cost requires a positive metric {soft_cost.metric!r}, got {cost}"
    return replace(result, state=TrialState.FAILED, score=None, error=error, failure_kind=FailureKind.INVALID_RESULT)


def _delete_retraining_blobs(recorder: EventRecorder) -> None:
    """Delete the checkpoints and weights of all retrainings, abandoned ones too, except the latest winner's weights."""
    latest_won = recorder.state.latest_won_retraining
    latest_winner = latest_won.winner if latest_won else None
    for retraining in recorder.state.retrainings:
        for run in retraining.runs:
            recorder.delete_blob(get_checkpoint_key(run.id))
            if run is not latest_winner:
                recorder.delete_blob(get_weights_key(run.id))


def _log_result(state: JobState, trial: Trial, trial_name: str, *, show_progress: bool) -> None:
    if trial.state is TrialState.REJECTED:
        logger.debug("%s rejected: %s", trial_name, state.settings.limits.format_costs(trial.metrics))
        return
    if trial.state is TrialState.FAILED:
        logger.info("%s failed: %s", trial_name, summarize_error(trial.error or ""))
        return
    outcome = "done"
    if trial.state is TrialState.PRUNED:
        outcome = f"pruned at epoch {len(trial.curve)}"
    progress = ""
    if show_progress and state.best:
        progress = f" [{state.finished_trial_count}/{state.history.budget}, best {state.best.score:.5g}]"
    logger.info("%s %s: %.5g in %.1f s%s", trial_name, outcome, trial.score, trial.seconds, progress)


def _format_trial_name(state: JobState, trial: Trial) -> str:
    retraining = state.active_retraining
    if retraining and trial is retraining.test_trial:
        return "the winner on test data"
    if retraining and isinstance(trial, AuxiliaryTrial):
        return f"retraining trial {trial.source_trial_id} (run {-trial.id})"
    if state.is_search_trial(trial):
        return f"trial {trial.id}"
    return f"baseline (trial {trial.id})"
