"""Listing the modules that a pickled function needs, without importing or calling anything."""

import dis
import io
import pickle
from contextlib import suppress
from types import CodeType
from typing import Any, override


class _PlaceholderType(type):
    """Makes the class `_Placeholder` accept the calls with which an unpickler creates and fills objects."""

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        return cls

    def __setitem__(cls, *arguments: Any) -> None:
        pass

    append = extend = add = __setitem__


class _Placeholder(metaclass=_PlaceholderType):
    """Replaces every class, function and instance of a pickle, and ignores every operation of the unpickler."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        return cls

    @staticmethod
    def __setstate__(state: Any) -> None:
        pass


class _ModuleRecorder(pickle.Unpickler):
    """An unpickler that records the name of each module instead of importing it."""

    def __init__(self, payload: bytes) -> None:
        super().__init__(io.BytesIO(payload))
        self.module_names: list[str] = []

    @override
    def find_class(self, module: str, name: str) -> Any:
        self.module_names.append(module)
        # cloudpickle stores a module as subimport(name), and code as _builtin_type("CodeType")(fields).
        if name == "subimport":
            return self.module_names.append
        if name == "_builtin_type":
            return self._get_builtin_type
        return _Placeholder

    def _get_builtin_type(self, name: str) -> Any:
        return self._record_code_imports if name == "CodeType" else _Placeholder

    def _record_code_imports(self, *fields: Any) -> None:
        module = ""
        for instruction in dis.get_instructions(CodeType(*fields)):
            if instruction.opname == "IMPORT_NAME":
                module = instruction.argval
                self.module_names.append(module)
            elif instruction.opname == "IMPORT_FROM":
                self.module_names.append(f"{module}.{instruction.argval}")


def list_pickled_modules(payload: bytes) -> list[str]:
    """Return the dotted names that loading `payload`, or calling a function in it, imports.

    If `payload` is not a valid pickle for this Python version, return the names found before the first error.
    """
    recorder = _ModuleRecorder(payload)
    with suppress(Exception):  # Unpickling invalid bytes can raise any exception.
        recorder.load()
    return list(dict.fromkeys(recorder.module_names))
