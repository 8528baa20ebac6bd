"""Loading user functions and classes from references of the form `file.py:name`."""

import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from archwright.core.errors import InputError, format_suggestion
from archwright.core.import_graph import find_imported_files, get_import_roots
from archwright.core.pickling import ALIAS_PREFIX

_REFERENCE_PATTERN = re.compile(r"(?P<file>.+\.py):\w+")

# The modules and paths that `load_reference` has added to this interpreter. `unload_user_code` removes them.
_modules_by_file: dict[Path, ModuleType] = {}
_added_source_paths: set[str] = set()
_added_import_roots: list[str] = []


def get_source_file(reference: str) -> Path | None:
    """Return the file of a reference of the form `file.py:name`, or None for any other string."""
    match = _REFERENCE_PATTERN.fullmatch(reference)
    return Path(match["file"]) if match else None


def validate_reference(reference: str) -> str:
    """Return `reference`, or raise `ValueError` if it is not of the form `file.py:name`."""
    if get_source_file(reference) is None:
        raise ValueError(f"expected a reference such as 'train.py:evaluate', got {reference!r}")
    return reference


def load_reference(reference: str, job_directory: Path | None = None) -> Any:
    """Import a user's file, unless it is already loaded, and return one of its attributes.

    The file's import roots stay on `sys.path` until `unload_user_code`, since its functions may import modules later.

    Args:
        reference: `file.py:name`.
        job_directory: The base of a relative path, and the last import root. Default: the current directory.

    Raises:
        InputError: If the file or the attribute does not exist. An exception from the file's code propagates.
    """
    path, _, name = reference.rpartition(":")
    job_directory = (job_directory or Path.cwd()).resolve()
    file = (job_directory / path).resolve()
    if file not in _modules_by_file:
        _modules_by_file[file] = _import_as_script(file, job_directory)
    module = _modules_by_file[file]
    if not hasattr(module, name):
        public_names = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise InputError(f"{path} has no {name!r}; {format_suggestion(name, public_names)}")
    return getattr(module, name)


def unload_user_code() -> None:
    """Undo the changes of `load_reference` to `sys.modules` and `sys.path`, so that edited files are reloaded.

    Modules that the caller had imported itself stay loaded.
    """
    for module_name, path in _list_module_paths().items():
        is_user_module = path in _added_source_paths and module_name.partition(".")[0] != "archwright"
        if is_user_module or module_name.startswith(ALIAS_PREFIX):
            _remove_module(module_name)
    for root in _added_import_roots:
        with suppress(ValueError):
            sys.path.remove(root)
    _modules_by_file.clear()
    _added_source_paths.clear()
    _added_import_roots.clear()


def get_parameter_names(function: Callable[..., Any]) -> Collection[str]:
    """Return the names of a function's parameters, without evaluating its annotations."""
    if sys.version_info < (3, 14):
        return inspect.signature(function).parameters
    from annotationlib import Format

    # An annotation may use a name that is imported only for a type checker.
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


def _remove_module(module_name: str) -> None:
    """Remove a module from `sys.modules`, and then any namespace package in which it was the last loaded module."""
    del sys.modules[module_name]
    package_name, _, attribute_name = module_name.rpartition(".")
    package = sys.modules.get(package_name)
    if package is None:
        return
    with suppress(AttributeError):  # `from package import module` would find the attribute.
        delattr(package, attribute_name)
    is_namespace_package = getattr(package, "__file__", None) is None
    has_loaded_submodule = any(name.startswith(f"{package_name}.") for name in list(sys.modules))
    if is_namespace_package and not has_loaded_submodule:
        _remove_module(package_name)


def _import_as_script(file: Path, job_directory: Path) -> ModuleType:
    """Import `file` with the `sys.path` and `sys.argv` of a script."""
    if not file.is_file():
        raise InputError(f"no such file: {file}")
    roots = get_import_roots(file, job_directory)
    root_paths = [str(root) for root in roots]
    sys.path[:0] = root_paths
    _added_import_roots.extend(root_paths)
    importlib.invalidate_caches()
    loaded_paths = set(_list_module_paths().values())
    for source_file in find_imported_files(file, job_directory):
        _remove_stale_bytecode(source_file)
        if str(source_file) not in loaded_paths:
            _added_source_paths.add(str(source_file))
    original_argv = sys.argv
    sys.argv = [str(file)]
    try:
        module_name = _find_module_name(file, roots)
        if module_name is None:
            return _import_under_alias(file)
        return importlib.import_module(module_name)
    finally:
        sys.argv = original_argv


def _import_under_alias(file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(ALIAS_PREFIX + file.stem, file)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    spec.loader.exec_module(module)
    return module


def _list_module_paths() -> dict[str, str | None]:
    """Return the `__file__` of each loaded module, by module name."""
    # `getattr` and `isinstance` would trigger the import of a lazily loaded module.
    return {
        name: object.__getattribute__(module, "__dict__").get("__file__")
        for name, module in sys.modules.copy().items()
        if issubclass(type(module), ModuleType)
    }


def _find_module_name(file: Path, roots: list[Path]) -> str | None:
    """Return the longest dotted name that imports `file`, or None if other modules shadow all of its names."""
    containing_roots = [root for root in roots if file.is_relative_to(root)]
    for root in sorted(containing_roots, key=lambda root: len(root.parts)):
        components = file.relative_to(root).with_suffix("").parts
        if any("." in component for component in components):
            continue
        spec = _find_spec(components)
        if spec and spec.origin == str(file):
            return ".".join(components)
    return None


def _find_spec(components: tuple[str, ...]) -> ModuleSpec | None:
    """Like `importlib.util.find_spec` for a dotted name, but without executing the parent packages."""
    try:
        spec = importlib.util.find_spec(components[0])
    except (ImportError, ValueError):
        return None
    for component in components[1:]:
        if spec is None:
            return None
        spec = PathFinder.find_spec(component, list(spec.submodule_search_locations or ()))
    return spec


def _remove_stale_bytecode(source_file: Path) -> None:
    """Delete the cached bytecode of `source_file` unless it is newer than the source.

    Python's own check compares sizes and whole seconds, so it misses an edit of equal length made within a second.
    """
    bytecode_file = Path(importlib.util.cache_from_source(source_file))
    with suppress(OSError):
        if bytecode_file.stat().st_mtime_ns <= source_file.stat().st_ctime_ns:
            bytecode_file.unlink()
