import pytest

from archwright.optimizers.config import ScheduleSettings
from archwright.optimizers.lr_schedules import compute_lr_multiplier


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"kind": "constant"}, [1, 1, 1, 1]),
        ({"kind": "linear"}, [1, 0.75, 0.5, 0.25]),
        ({"kind": "linear", "warmup": 0.5}, [0.5, 1, 1, 0.5]),
        ({"kind": "step"}, [1, 1, 0.1, 0.01]),
        ({"kind": "cosine"}, [1, 0.853553, 0.5, 0.146447]),
        ({"kind": "exponential", "factor": 0.0001}, [1, 0.1, 0.01, 0.001]),
    ],
)
def test_lr_multiplier_follows_the_schedule(fields, expected):
    schedule = ScheduleSettings(**fields)
    multipliers = [compute_lr_multiplier(schedule, step, total_steps=4) for step in range(4)]
    assert multipliers == pytest.approx(expected, rel=1e-5)


def test_lr_multiplier_stays_positive_after_the_planned_steps():
    assert compute_lr_multiplier(ScheduleSettings(kind="linear"), step=9, total_steps=4) == pytest.approx(0.1)
