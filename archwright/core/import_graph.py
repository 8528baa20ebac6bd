"""Static analysis of which user files a script imports. None of them is executed."""

import ast
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib import machinery
from pathlib import Path

from archwright.core.pickle_imports import list_pickled_modules

_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
)


@dataclass(frozen=True)
class _Import:
    name: str
    """The dotted name. For `from package import name`, it is `package.name`."""
    level: int = 0
    """The number of leading dots of a relative import."""


def get_import_roots(script: Path, job_directory: Path) -> list[Path]:
    """Return the directories that are put on `sys.path` for a user's file, in order.

    They are the script's directory (as for `python script.py`), the parent of its top-level package (as for
    `python -m package.script`), and `job_directory`, without duplicates.
    """
    package_root = next(directory for directory in script.parents if not (directory / "__init__.py").is_file())
    return list(dict.fromkeys([script.parent, package_root, job_directory]))


def find_imported_files(
    script: Path,
    job_directory: Path,
    *,
    unconditional_only: bool = False,
    should_follow: Callable[[Path], bool] = lambda file: True,
) -> list[Path]:
    """Return `script`, then the files that it imports from its import roots, directly or transitively.

    The search follows import statements, `import_module` and `__import__` with a literal name, the `__all__` of a
    package, and the modules in a bytes literal passed to `pickle.loads`. The `__init__.py` of each parent package is
    included.

    Args:
        script: Absolute path of a Python file.
        job_directory: Absolute path of the job file's directory.
        unconditional_only: Follow only import statements at the top level of a module, which always run.
        should_follow: Whether to read the imports of a file. The file itself is returned either way.
    """
    roots = get_import_roots(script, job_directory)
    files = [script, *(file for file in _find_init_files(script.parent) if file != script)]
    visited_files = set(files)
    for file in files:  # A breadth-first search: the list grows during the loop.
        if not should_follow(file) or file.suffix != ".py":
            continue
        for statement in _read_imports(file, unconditional_only):
            for imported_file in _resolve_import(statement, file, roots):
                if imported_file not in visited_files:
                    visited_files.add(imported_file)
                    files.append(imported_file)
    return files


def _find_init_files(directory: Path) -> Iterator[Path]:
    """Yield the `__init__.py` of `directory` and of each package that contains it."""
    for package in (directory, *directory.parents):
        if not (package / "__init__.py").is_file():
            return
        yield package / "__init__.py"


def _resolve_import(statement: _Import, file: Path, roots: Sequence[Path]) -> Iterator[Path]:
    """Yield the files under `roots` that `statement` executes when it occurs in `file`."""
    components = [component for component in statement.name.split(".") if component]
    directories = list(roots)
    if statement.level:
        if statement.level > len(file.parents):
            return
        package_directory = file.parents[statement.level - 1]
        yield from _find_init_files(package_directory)
        directories = [package_directory]
    elif components and _is_loaded_from_standard_library(components[0]):
        return
    for component in components:
        module_file, directories = _find_module(component, directories)
        if module_file:
            yield module_file


def _is_loaded_from_standard_library(name: str) -> bool:
    """Return whether `name` is an imported standard-library module, which a user's `types.py` can't shadow."""
    if name not in sys.stdlib_module_names or name not in sys.modules:
        return False
    file = getattr(sys.modules[name], "__file__", None)
    standard_library_directory = Path(ast.__file__).parent
    return file is None or Path(file).is_relative_to(standard_library_directory)


def _find_module(name: str, directories: Sequence[Path]) -> tuple[Path | None, list[Path]]:
    """Return the module's file and the directories of its submodules. A namespace package has no file."""
    namespace_directories: list[Path] = []
    for directory in directories:
        spec = machinery.FileFinder(str(directory), *_LOADERS).find_spec(name)
        if spec is None:
            continue
        submodule_directories = [Path(location) for location in spec.submodule_search_locations or ()]
        if spec.origin:
            return Path(spec.origin), submodule_directories
        namespace_directories += submodule_directories
    return None, namespace_directories


def _read_imports(file: Path, unconditional_only: bool) -> Iterator[_Import]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(file.read_bytes())
    except (SyntaxError, RecursionError):  # The error is reported when the file is imported.
        return
    nodes = tree.body if unconditional_only else ast.walk(tree)
    for node in nodes:
        match node:
            case ast.Import():
                yield from (_Import(alias.name) for alias in node.names)
            case ast.ImportFrom():
                yield from (_Import(f"{node.module or ''}.{alias.name}", node.level) for alias in node.names)
            case ast.Call(func=ast.Name(id=function_name) | ast.Attribute(attr=function_name)):
                yield from _read_dynamic_imports(function_name, node)
            case ast.Assign(targets=[ast.Name(id="__all__")], value=ast.List(elts=names) | ast.Tuple(elts=names)):
                if file.name == "__init__.py" and not unconditional_only:
                    yield from (_Import(str(name.value), level=1) for name in names if isinstance(name, ast.Constant))


def _read_dynamic_imports(function_name: str, call: ast.Call) -> Iterator[_Import]:
    """Yield the imports of a call of `pickle.loads`, `import_module` or `__import__` with literal arguments."""
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    # These are the parameter names of `import_module`. For `pickle.loads`, "name" holds the payload.
    arguments = dict(zip(("name", "package"), call.args, strict=False)) | keywords
    match function_name, arguments.get("name"):
        case "loads", ast.Constant(value=bytes(payload)):
            yield from (_Import(module_name) for module_name in list_pickled_modules(payload))
        case "import_module" | "__import__", ast.Constant(value=str(name)):
            level = len(name) - len(name.lstrip("."))
            match arguments.get("package"):
                case ast.Constant(value=str(package)) if level:
                    # Each leading dot after the first removes one trailing component of `package`.
                    base_package = package.rsplit(".", level - 1)[0]
                    yield _Import(f"{base_package}.{name.lstrip('.')}")
                case _:
                    yield _Import(name, level)
