"""Pickling by value, for functions and classes that a child process could not import, such as a notebook's."""

import pickle
import sys
from multiprocessing.reduction import ForkingPickler
from types import FunctionType
from typing import Any

ALIAS_PREFIX = "archwright_user_"
"""The prefix of the alias under which a user's file is imported if its name is taken, as for `signal.py`."""


def enable_pickling_by_value() -> None:
    """Make `multiprocessing` pickle the functions and classes of `__main__` and of aliased modules by value.

    Call this only in Archwright's own processes, since it affects the whole interpreter.
    """
    ForkingPickler.reducer_override = _reduce_by_value  # type: ignore[method-assign]


def _reduce_by_value(pickler: pickle.Pickler, value: Any) -> Any:
    if not isinstance(value, type | FunctionType):
        return NotImplemented
    if not str(value.__module__).startswith(("__main__", ALIAS_PREFIX)):
        return NotImplemented
    import cloudpickle

    if value.__module__ != "__main__":
        cloudpickle.register_pickle_by_value(sys.modules[value.__module__])
    return _load_by_value, (cloudpickle.dumps(value),)


def _load_by_value(payload: bytes) -> Any:
    enable_pickling_by_value()  # This process's results may contain the same functions and classes.
    return pickle.loads(payload)
