"""Look-up of tasks, search spaces and strategies by the names that job files use."""

import inspect
from collections.abc import Mapping
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import cast

from archwright.core.errors import InputError, format_suggestion
from archwright.core.user_code import get_source_file, load_reference


class Registry[T]:
    """Maps a name to a class: a built-in one, an installed package's entry point, or `file.py:Class`.

    A class is imported only when it is requested. An entry point can't replace a built-in name.

    Args:
        base_class: The class that every entry must derive from, as `module:Class`.
        entry_point_group: The entry-point group in which other packages register classes.
        builtins: The built-in entries, each as `module:Class`.
    """

    def __init__(self, base_class: str, entry_point_group: str, builtins: Mapping[str, str]) -> None:
        self._base_class = base_class
        self._entry_point_group = entry_point_group
        self.builtins = builtins

    def list_names(self) -> list[str]:
        """Return the built-in names, followed by those of the installed entry points."""
        installed_names = sorted(entry_points(group=self._entry_point_group).names)
        return list(dict.fromkeys([*self.builtins, *installed_names]))

    def get_class(self, name: str) -> type[T]:
        """Import and return the class that `name` refers to.

        Args:
            name: A registered name, or `file.py:Class`. The base of a relative path is the current directory.

        Raises:
            InputError: If `name` is unknown, or its class has the wrong base class or lacks an abstract method.
        """
        entry = self._import_entry(name)
        base_class = resolve_name(self._base_class)
        if not (inspect.isclass(entry) and issubclass(entry, base_class)):
            raise InputError(f"{name} must be a subclass of {base_class.__name__}, got {entry!r}")
        missing_methods = sorted(getattr(entry, "__abstractmethods__", ()))
        if missing_methods:
            raise InputError(f"{name} must implement {', '.join(missing_methods)}")
        return cast(type[T], entry)

    def _import_entry(self, name: str) -> object:
        if name in self.builtins:
            return resolve_name(self.builtins[name])
        if get_source_file(name):
            return load_reference(name)
        installed_entry_points = entry_points(group=self._entry_point_group)
        if name not in installed_entry_points.names:
            raise InputError(f"unknown value {name!r:.80}; {format_suggestion(name, self.list_names())}")
        entry_point = installed_entry_points[name]
        try:
            return entry_point.load()
        except (ImportError, AttributeError) as error:
            raise InputError(f"the entry point {name!r} ({entry_point.value}) can't be imported: {error}") from error
