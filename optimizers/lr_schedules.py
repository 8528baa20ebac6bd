"""Learning-rate schedules."""

import math

from archwright.optimizers.config import ScheduleSettings


def compute_lr_multiplier(schedule: ScheduleSettings, step: int, total_steps: int) -> float:
    """Return the learning rate of one update as a fraction of the peak learning rate. It is never zero.

    Args:
        schedule: The schedule's settings.
        step: The index of the update, from 0. If it is not below `total_steps`, it is treated as the last update.
        total_steps: The planned number of updates.
    """
    total_steps = max(total_steps, step + 1)
    warmup_steps = round(schedule.warmup * total_steps)
    if step < warmup_steps:
        return (step + 1) / warmup_steps
    decay_progress = (step - warmup_steps) / (total_steps - warmup_steps)
    match schedule.kind:
        case "constant":
            return 1.0
        case "linear":
            return 1 - decay_progress
        case "cosine":
            return (1 + math.cos(math.pi * decay_progress)) / 2
        case "step":
            passed_milestones = [milestone for milestone in schedule.milestones if step >= milestone * total_steps]
            return schedule.factor ** len(passed_milestones)
        case "exponential":
            return math.pow(schedule.factor, decay_progress)
