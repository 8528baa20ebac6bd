"""The settings of the `custom` task."""

from typing import TYPE_CHECKING, Literal, override

from archwright.core.errors import InputError
from archwright.workers.config import Limits, Reference, TaskSettings

if TYPE_CHECKING:
    from archwright.workers.tasks.custom.task import CustomTask


class CustomSettings(TaskSettings):
    """Training by a function that you write."""

    runs_in_child_process = True

    kind: Literal["custom"]
    evaluate: Reference
    """`file.py:function`, called as `evaluate(architecture, trial)`."""
    costs: Reference | None = None
    """`file.py:function` that returns an architecture's params, flops or latency_ms as a dict, for `limits`."""

    @override
    def get_task_class(self) -> "type[CustomTask]":
        from archwright.workers.tasks.custom.task import CustomTask

        return CustomTask

    @override
    def validate_costs(self, limits: Limits, cost_metric: str | None) -> None:
        if limits.active_limits and not self.costs:
            raise InputError(
                "limits need task.costs, a function that returns an architecture's costs without training it; "
                f"got limits on {', '.join(limits.active_limits)}"
            )
