"""Converting the Python values in a job given as a dict to JSON-compatible values."""

import hashlib
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import platformdirs

_DIGEST_HEX_LENGTH = 24


def to_raw_value(value: Any) -> Any:
    """Return a JSON-compatible deep copy of `value`.

    Tuples, ranges and arrays become lists, paths become strings, and functions and classes become `file.py:name`
    references.
    """
    if isinstance(value, Mapping):
        return {key: to_raw_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [to_raw_value(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if callable(value):
        return _save_function(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    return value


def _save_function(function: Callable[..., Any]) -> str:
    """Write a module that unpickles `function`, and return a reference to it.

    A function from a notebook has no source file. The module is written to the user's data directory, so that the
    store holds only a path and never a pickle.
    """
    import cloudpickle

    import_paths = [str(Path(entry).resolve()) for entry in sys.path]
    source = (
        "import pickle\nimport sys\n\n"
        f"sys.path += [path for path in {import_paths!r} if path not in sys.path]\n"
        f"function = pickle.loads({cloudpickle.dumps(function)!r})\n"
    )
    digest = hashlib.sha256(source.encode()).hexdigest()[:_DIGEST_HEX_LENGTH]
    directory = platformdirs.user_data_path("archwright") / "functions" / digest
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    module_path = directory / f"function_{digest}.py"
    module_path.write_text(source)
    return f"{module_path}:function"
