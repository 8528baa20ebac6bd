"""Static analysis of the files that a script imports."""

import secrets
import subprocess
import sys
from types import SimpleNamespace

import pytest

from archwright.core.import_graph import find_imported_files
from tests.helpers.files import write_files

PROJECT_FILES = [
    "helper.py",
    "unused.py",
    "secrets.py",
    "shadowed.py",
    "package/__init__.py",
    "package/first.py",
    "package/second.py",
    "package/unused.py",
    "package/inner/__init__.py",
    "package/inner/leaf.py",
    "namespace/module.py",
    "namespace/unused.py",
    "shadowed/module.py",
]
PACKAGE_INIT = "package/__init__.py"
INNER_INIT = "package/inner/__init__.py"


@pytest.fixture
def project(tmp_path):
    write_files(tmp_path, dict.fromkeys(PROJECT_FILES, ""))
    return tmp_path


def list_imports(project, source, script="train.py", **options):
    (project / script).write_text(source)
    files = find_imported_files(project / script, project, **options)
    assert files[0] == project / script
    return {file.relative_to(project).as_posix() for file in files[1:]}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import os, numpy, helper as h", {"helper.py"}),
        ("import package.inner.leaf", {PACKAGE_INIT, INNER_INIT, "package/inner/leaf.py"}),
        ("from package import first, NAME", {PACKAGE_INIT, "package/first.py"}),
        ("from helper import unused", {"helper.py"}),
        ("from namespace import module", {"namespace/module.py"}),
        ("import shadowed.module", {"shadowed.py"}),
        ("def f():\n    try:\n        import helper\n    except ImportError:\n        pass", {"helper.py"}),
        ("importlib.import_module('package.first')", {PACKAGE_INIT, "package/first.py"}),
        ("import_module('..first', package='package.inner')", {PACKAGE_INIT, "package/first.py"}),
        ("__import__('helper')", {"helper.py"}),
        ("import_module(name); print('unused')  # import unused", set()),
        (f"import {secrets.__name__}", set()),  # A loaded standard-library module shadows the user's file.
        ("\ufeffimport helper\r\npattern = '\\d'\r\n", {"helper.py"}),
        ("import helper\ndef broken(", set()),
        ("pickle.loads(b'not a pickle')", set()),
    ],
)
def test_find_imported_files_follows_each_form_of_import(project, source, expected):
    assert list_imports(project, source) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("", set()),
        ("from . import leaf", {"package/inner/leaf.py"}),
        ("from ..first import *", {"package/first.py"}),
        ("import leaf, package.second, helper", {"package/inner/leaf.py", "package/second.py", "helper.py"}),
        ("import_module('.leaf', __package__)", {"package/inner/leaf.py"}),
        (f"from {'.' * 99} import helper", set()),
    ],
)
def test_find_imported_files_starts_inside_a_package(project, source, expected):
    assert list_imports(project, source, "package/inner/train.py") == {PACKAGE_INIT, INNER_INIT} | expected


def test_find_imported_files_follows_the_submodules_listed_in_dunder_all(project):
    (project / PACKAGE_INIT).write_text("__all__ = ['first']")
    assert list_imports(project, "from package import *") == {PACKAGE_INIT, "package/first.py"}


def test_find_imported_files_follows_a_loaded_module_that_has_a_standard_library_name(project, monkeypatch):
    (project / "profile.py").touch()
    monkeypatch.setitem(sys.modules, "profile", SimpleNamespace(__file__=str(project / "profile.py")))
    assert list_imports(project, "import profile") == {"profile.py"}


def test_find_imported_files_with_unconditional_only_omits_conditional_imports(project):
    source = "import helper\nif __name__ == '__main__':\n    import unused"
    assert list_imports(project, source, unconditional_only=True) == {"helper.py"}


def test_find_imported_files_follows_the_modules_of_a_pickled_function(project):
    (project / "package/first.py").write_text("class Net: pass")
    notebook_source = """
import collections, helper
import cloudpickle
from package.first import Net

class Dataset(Net):
    pass

state = [Dataset(), collections.OrderedDict(unused=1), collections.deque([1, 2]), {Net}]

def evaluate(architecture):
    from namespace import module
    return helper, state, architecture.unused, "unused"

print(f"function = pickle.loads({cloudpickle.dumps(evaluate)!r})")
"""
    source = subprocess.check_output([sys.executable, "-c", notebook_source], cwd=project, text=True)
    assert list_imports(project, source) == {"helper.py", PACKAGE_INIT, "package/first.py", "namespace/module.py"}
