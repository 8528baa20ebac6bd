"""Look-up of classes by built-in name, entry point and file reference."""

from collections import OrderedDict, UserDict

import pytest

from archwright.core.errors import InputError
from archwright.core.registry import Registry

REGISTRY = Registry("collections.abc:Mapping", "archwright.test_mappings", {"ordered": "collections:OrderedDict"})


@pytest.fixture
def installed_package(tmp_path, monkeypatch):
    metadata_directory = tmp_path / "plugin-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Metadata-Version: 2.1\nName: plugin\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text(
        "[archwright.test_mappings]\nuser = collections:UserDict\nordered = collections:UserDict\n"
        "broken = absent_module:Class\n"
    )
    monkeypatch.syspath_prepend(tmp_path)


def test_get_class_finds_an_entry_point(installed_package):
    assert REGISTRY.get_class("user") is UserDict


def test_get_class_prefers_a_builtin_to_an_entry_point(installed_package):
    assert REGISTRY.get_class("ordered") is OrderedDict


def test_list_names_imports_no_entry(installed_package):
    assert REGISTRY.list_names() == ["ordered", "broken", "user"]


def test_get_class_suggests_a_similar_name(installed_package):
    with pytest.raises(InputError, match="did you mean 'user'"):
        REGISTRY.get_class("usr")


def test_get_class_names_an_entry_point_that_fails_to_import(installed_package):
    with pytest.raises(InputError, match=r"entry point 'broken' \(absent_module:Class\).*No module named"):
        REGISTRY.get_class("broken")


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("class Plugin(list): ...", "must be a subclass of Mapping"),
        ("Plugin = {}", "must be a subclass of Mapping"),
        (
            "from collections.abc import Mapping\nclass Plugin(Mapping):\n    def __len__(self): ...",
            "must implement __getitem__, __iter__",
        ),
    ],
)
def test_get_class_rejects_a_class_that_lacks_the_interface(tmp_path, source, expected_message):
    (tmp_path / "plugin.py").write_text(source)
    with pytest.raises(InputError, match=expected_message):
        REGISTRY.get_class(f"{tmp_path}/plugin.py:Plugin")
