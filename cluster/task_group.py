"""The background tasks of the coordinator's event loop."""

import asyncio
from collections.abc import Coroutine
from typing import Any


class TaskGroup:
    """Runs tasks and wakes the main loop. Unlike `asyncio.TaskGroup`, a failure cancels nothing: the loop reads it.

    Attributes:
        error: The first exception that a task raised.
    """

    def __init__(self) -> None:
        self.error: BaseException | None = None
        self._tasks: set[asyncio.Task[Any]] = set()
        self._changed = asyncio.Event()

    def start_task[R](self, coroutine: Coroutine[Any, Any, R]) -> asyncio.Task[R]:
        """Run `coroutine` in the background."""
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._handle_done_task)
        return task

    async def cancel_tasks(self) -> None:
        """Cancel every task that is still running, and wait for them to end."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def notify_change(self) -> None:
        """Wake `wait_for_change`."""
        self._changed.set()

    async def wait_for_change(self) -> None:
        """Wait until the next `notify_change`, or until a task fails."""
        self._changed.clear()
        await self._changed.wait()

    def _handle_done_task(self, task: asyncio.Task[Any]) -> None:
        self._tasks.remove(task)
        if not task.cancelled() and task.exception():
            self.error = self.error or task.exception()
            self.notify_change()
