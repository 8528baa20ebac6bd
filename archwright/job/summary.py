"""Computation of the summary that is stored beside the journal."""

from archwright.controller.history import Trial
from archwright.core.states import RunState, TrialState
from archwright.job.retraining import Retraining
from archwright.job.state import JobState
from archwright.job.status import ControllerMetrics, JobSummary, RetrainingSummary, TrialSummary, WorkerCounts
from archwright.job.termination import RunStatus
from archwright.job.time_estimates import estimate_seconds_left


def summarize_job(
    state: JobState, run_status: RunStatus, workers: WorkerCounts, controller: ControllerMetrics, now: float
) -> JobSummary:
    """Return the job's summary.

    Args:
        state: The state after the latest event.
        run_status: Whether the job is running, and why or why not.
        workers: The numbers of workers, which only a running coordinator knows.
        controller: The metrics of the policy.
        now: The Unix time up to which the running time is counted.
    """
    seconds_since_event = state.timeline.get_seconds_since_event(now)
    return {
        "state": run_status.state,
        "reason": run_status.reason,
        "mistake": run_status.is_user_error,
        "strategy": state.settings.search.strategy,
        "space": state.settings.space_kind,
        "metric": state.metric_name,
        "goal": state.settings.search.goal,
        "address": state.launch_target.address,
        "submission": state.launch_target.submission_id,
        "trials": {
            "budget": int(state.history.budget),
            "done": state.trial_counts[TrialState.DONE],
            "pruned": state.trial_counts[TrialState.PRUNED],
            "failed": state.trial_counts[TrialState.FAILED],
            "rejected": state.trial_counts[TrialState.REJECTED],
            "running": len(state.timeline.running_attempts),
            "queued": len(state.queue),
        },
        "best": _summarize_trial(state.best) if state.best else None,
        "baselines": [_summarize_trial(trial) for trial in state.baselines],
        "train": _summarize_retraining(state.retrainings[-1]) if state.retrainings else None,
        "seconds": state.timeline.total_seconds + seconds_since_event,
        "seconds_left": estimate_seconds_left(state, seconds_since_event, workers["ready"]),
        "gpu_hours": state.timeline.gpu_seconds / 3600,
        "workers": workers,
        "controller": controller,
    }


def summarize_pending_job(state: JobState, previous_summary: JobSummary | None = None) -> JobSummary:
    """Return the summary of a job whose coordinator is about to start.

    Args:
        state: The state after the launch event.
        previous_summary: The stored summary of a job that has run before, whose controller metrics are kept.
    """
    workers = WorkerCounts(wanted=state.settings.cluster.workers or 0, ready=0, busy=0)
    controller = ControllerMetrics(updates=0, entropy=None, staleness=None)
    if previous_summary:
        controller = previous_summary["controller"]
    run_status = RunStatus(RunState.PENDING, "starting")
    return summarize_job(state, run_status, workers, controller, now=state.timeline.last_event_time)


def _summarize_trial(trial: Trial) -> TrialSummary:
    return {
        "id": trial.id,
        "score": trial.score,
        "architecture": trial.architecture,
        "description": trial.description,
        "metrics": dict(trial.metrics),
    }


def _summarize_retraining(retraining: Retraining) -> RetrainingSummary:
    winner = retraining.winner
    return {
        "runs": len(retraining.runs),
        "ended": sum(run.is_finished for run in retraining.runs),
        "winner": winner.source_trial_id if winner else None,
        "retrained_score": winner.score if winner else None,
        "test_score": retraining.test_trial.score if retraining.test_trial else None,
    }
