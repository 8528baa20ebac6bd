"""Routing of Archwright's log records. Modules log through `logging.getLogger(__name__)`."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import override

_FORMATTER = logging.Formatter("%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")


class _CallbackHandler(logging.Handler):
    def __init__(self, write: Callable[[str], object]) -> None:
        super().__init__()
        self._write = write
        self.setFormatter(_FORMATTER)

    @override
    def emit(self, record: logging.LogRecord) -> None:
        self._write(self.format(record))


@contextmanager
def route_logs(write: Callable[[str], object], *, verbose: bool = False) -> Iterator[None]:
    """Within the block, send the records of the `archwright` logger to `write` and to no other handler.

    Args:
        write: Called with each record as text that starts with its local time, with no final newline.
        verbose: Whether to include records of level DEBUG, in addition to INFO and above.
    """
    logger = logging.getLogger("archwright")
    original_handlers = logger.handlers
    original_level = logger.level
    original_propagate = logger.propagate
    logger.handlers = [_CallbackHandler(write)]
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.handlers = original_handlers
        logger.setLevel(original_level)
        logger.propagate = original_propagate


def send_logs_to_stderr(*, verbose: bool = False) -> None:
    """Permanently send this process's `archwright` records to standard error. The coordinator adds the timestamps."""
    logger = logging.getLogger("archwright")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    logger.propagate = False
