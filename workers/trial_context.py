"""The `trial` object that a task, or the user's `evaluate`, receives for one training run."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any

from archwright.workers.messages import EpochReport, TrialSpec

CHECKPOINT_INTERVAL_SECONDS = 30.0
MAX_BLOB_BYTES = 500 * 2**20  # Redis limits a value to 512 MiB.
MAX_EPOCHS = 100_000

_logger = logging.getLogger(__name__)


class TrialPruned(BaseException):
    """Early stopping ended the trial. It is not an `Exception`, so that a user's `except Exception` can't catch it."""


class TrialFailedError(Exception):
    """The architecture has no valid result, although the code is correct. No traceback is recorded."""


class TrialContext:
    """The identity of a running trial, and its channel for intermediate results.

    Args:
        spec: The trial to run.
        device: `cpu` or `cuda`.
        on_epoch: Receives each epoch's report, and returns whether to prune the trial.

    Attributes:
        id: The trial's id.
        seed: The seed that `random`, NumPy and torch have been given.
        device: `cpu` or `cuda`.
        checkpoint: The last checkpoint that an interrupted attempt passed to `report`, or None.
        curve: The score of each epoch so far, including the epochs that `checkpoint` covers.
    """

    def __init__(self, spec: TrialSpec, device: str, on_epoch: Callable[[EpochReport], bool]) -> None:
        self.id = spec.id
        self.seed = spec.seed
        self.device = device
        self.checkpoint = spec.checkpoint
        self.curve = list(spec.curve)
        self._on_epoch = on_epoch
        self._last_checkpoint_time = time.monotonic()

    @property
    def epoch(self) -> int:
        """The number of epochs reported so far, including those that `checkpoint` covers."""
        return len(self.curve)

    def report(self, score: Any, checkpoint: bytes | Callable[[], bytes] | None = None) -> None:
        """Report the score of an epoch, and end the trial if early stopping prunes it.

        Args:
            score: A finite number, or a tensor or array with one element.
            checkpoint: The state from which to resume after an interruption. Bytes are always stored. A function is
                called only if `CHECKPOINT_INTERVAL_SECONDS` have elapsed since the last checkpoint. A checkpoint
                larger than `MAX_BLOB_BYTES` is dropped with a warning.

        Raises:
            TrialPruned: Early stopping ended the trial.
            TrialFailedError: `score` is not a finite number.
            TypeError: The checkpoint is not bytes.
            ValueError: The trial has already reported `MAX_EPOCHS` epochs.
        """
        if self.epoch >= MAX_EPOCHS:
            raise ValueError(f"a trial may report at most {MAX_EPOCHS:,} epochs")
        valid_score = validate_score(score)
        self.curve.append(valid_score)
        should_prune = self._on_epoch(EpochReport(valid_score, self._resolve_checkpoint(checkpoint)))
        if should_prune:
            raise TrialPruned

    def _resolve_checkpoint(self, checkpoint: bytes | Callable[[], bytes] | None) -> bytes | None:
        """Return the bytes to store for this epoch, or None to store nothing."""
        if callable(checkpoint):
            if time.monotonic() - self._last_checkpoint_time < CHECKPOINT_INTERVAL_SECONDS:
                return None
            checkpoint = checkpoint()
        if checkpoint is None:
            return None
        if not isinstance(checkpoint, bytes):
            raise TypeError(f"a checkpoint must be bytes, not {type(checkpoint).__name__}")
        self._last_checkpoint_time = time.monotonic()
        if len(checkpoint) > MAX_BLOB_BYTES:
            _logger.warning("trial %d: a checkpoint over %d MiB is not stored", self.id, MAX_BLOB_BYTES // 2**20)
            return None
        return checkpoint


def validate_score(score: Any) -> float:
    """Convert an intermediate or final score to a float.

    Raises:
        TrialFailedError: `score` is not a finite number.
    """
    if isinstance(score, str | bytes) or not hasattr(score, "__float__"):
        raise TrialFailedError(f"the score is {score!r:.80}, not a number")
    float_score = float(score)
    if not math.isfinite(float_score):
        raise TrialFailedError(f"the score is {float_score}")
    return float_score
