"""The objects that the components of a running coordinator share."""

from dataclasses import dataclass

from archwright.cluster.backends.base import Backend
from archwright.cluster.recorder import EventRecorder
from archwright.cluster.task_group import TaskGroup
from archwright.config.job import Job
from archwright.search_spaces.base import Space


@dataclass(frozen=True)
class CoordinatorContext:
    """A job's settings and space, with the coordinator's backend, event recorder and task group."""

    job: Job
    space: Space
    backend: Backend
    recorder: EventRecorder
    tasks: TaskGroup
