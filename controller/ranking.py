"""The total order of trial results, including those without a score."""

from archwright.controller.messages import Observation
from archwright.core.states import TrialState

RankKey = tuple[float, ...]

# A key's first element, from worst to best.
_REJECTED_TIER = 0
_FAILED_TIER = 1
_PRUNED_TIER = 2
_DONE_TIER = 3


def get_rank_key(observation: Observation) -> RankKey:
    """Return a key that sorts results from worst to best: rejected, failed, pruned, done.

    Rejected trials sort by decreasing constraint ratio, pruned trials by epoch count and then by objective value, and
    done trials by objective value.
    """
    if observation.objective_value is None:
        if observation.state == TrialState.REJECTED and observation.constraint_ratio:
            return (_REJECTED_TIER, -observation.constraint_ratio)
        return (_FAILED_TIER,)
    if observation.state == TrialState.DONE:
        return (_DONE_TIER, observation.objective_value)
    return (_PRUNED_TIER, len(observation.curve), observation.objective_value)
