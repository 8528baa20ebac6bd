"""Reducers of the search phase: baselines, proposals, and the ranking of results."""

from archwright.controller.history import Trial
from archwright.controller.messages import Proposal
from archwright.core.states import TrialState
from archwright.job.events import BatchProposed, BestGraphRecorded, DecodedArchitecture
from archwright.job.retraining import AuxiliaryTrial
from archwright.job.state import JobState


def add_baseline(state: JobState, baseline: DecodedArchitecture) -> None:
    """Queue a baseline. If the search could propose it, it uses the budget, so that it is not trained twice."""
    if baseline.tokens is not None and state.history.remaining_budget > 0:
        new_trials = state.history.register_batch([baseline.tokens], requires_gradient=False)
        trial = state.history.trials[baseline.tokens]
    else:
        trial = AuxiliaryTrial(state.get_next_auxiliary_id(), tokens=())
        new_trials = [trial]
    for new_trial in new_trials:
        _enqueue_trial(state, new_trial, baseline)
    state.baselines.append(trial)


def apply_batch_proposed(state: JobState, event: BatchProposed) -> None:
    """Queue a trial for each new architecture of the batch that the budget allows."""
    if event.proposal_id in state.proposal_ids:
        return
    state.proposal_ids.add(event.proposal_id)
    proposal = Proposal(event.samples, event.requires_gradient, event.fallback_samples, event.entropy)
    decoded_by_tokens = {decoded.tokens: decoded for decoded in event.architectures}
    for trial in state.history.register_proposal(proposal, event.replica_index, event.proposal_id):
        _enqueue_trial(state, trial, decoded_by_tokens[trial.tokens])
    if event.entropy is not None:
        state.entropies.append((len(state.history.trials), event.entropy))


def apply_best_graph_recorded(state: JobState, event: BestGraphRecorded) -> None:
    """Set the diagram of the best trial."""
    state.best_graph = event.graph


def add_search_result(state: JobState, trial: Trial) -> None:
    """Add a finished trial to the history, the counts and the ranking."""
    state.history.finish_trial(trial)
    state.trial_counts[trial.state] += 1
    if trial.state is TrialState.REJECTED:
        state.consecutive_rejections += 1
    else:
        state.consecutive_rejections = 0
    if _is_new_best(state, trial):
        state.best = trial
        state.best_graph = None
    if state.has_successful_trial:
        state.initial_failures = []
    elif trial.state is TrialState.FAILED:
        state.initial_failures.append(trial)


def _is_new_best(state: JobState, trial: Trial) -> bool:
    if not state.is_eligible(trial):
        return False
    return state.best is None or state.history.get_rank_key(trial) > state.history.get_rank_key(state.best)


def _enqueue_trial(state: JobState, trial: Trial, decoded: DecodedArchitecture) -> None:
    trial.architecture = decoded.architecture
    trial.description = decoded.description
    state.trials[trial.id] = trial
    state.search_queue.append(trial)
