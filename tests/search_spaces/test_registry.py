import pickle
import textwrap

import pytest

from archwright import InputError
from archwright.core.user_code import unload_user_code
from archwright.search_spaces.registry import parse_space_settings

PLUGIN_TEMPLATE = """
from archwright.search_spaces.base import Condition, Decision, FeedForwardSpace, Space, SpaceSettings


class PluginSettings(SpaceSettings):
    depth: int = 1


class IncompleteSpace(FeedForwardSpace):
    decisions = [Decision("width", (8, 16))]


class PluginSpace(Space):
    settings_class = PluginSettings

    def format_architecture(self, architecture):
        return "text"

    def to_graph(self, architecture):
        return None

{class_attribute}
"""


@pytest.fixture(autouse=True)
def job_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write_plugin(job_directory, class_attribute='decisions = [Decision("width", (8, 16))]'):
    source = PLUGIN_TEMPLATE.format(class_attribute=textwrap.indent(class_attribute, "    "))
    (job_directory / "plugin.py").write_text(source)


@pytest.mark.parametrize(
    ("raw_settings", "message"),
    [
        ({}, "kind: this key is required"),
        ({"kind": "conf"}, "kind: unknown value 'conf'; did you mean 'conv'"),
        ({"kind": "conv", "layer": 3}, "layer: unknown key; did you mean 'layers'"),
        ({"kind": "plugin.py:PluginSpace", "depth": "deep"}, "depth: should be a valid integer"),
        ({"kind": "plugin.py:PluginSettings"}, "must be a subclass of Space"),
        ({"kind": "plugin.py:IncompleteSpace"}, "must implement build_network, format_architecture, to_graph"),
    ],
)
def test_parse_space_settings_rejects_invalid_settings(job_directory, raw_settings, message):
    write_plugin(job_directory)
    with pytest.raises(InputError, match=message):
        parse_space_settings(raw_settings)


@pytest.mark.parametrize(
    ("class_attribute", "message"),
    [
        ("", "must set `decisions`"),
        ("decisions = [Decision('a', (1,)), Decision('a', (2,))]", "got 'a' twice"),
        ("decisions = [Decision('a', ())]", "at least one value"),
        ("decisions = [Decision('a', (int, float))]", "must be JSON-serializable"),
        ("decisions = [Decision('a', (1,), condition=Condition(0, (0,)))]", "index less than 0, got 0"),
        ("decisions = [Decision('a', (1,), group='g'), Decision('b', (1, 2), group='g')]", "equally many values"),
    ],
)
def test_build_space_rejects_invalid_decisions(job_directory, class_attribute, message):
    write_plugin(job_directory, class_attribute)
    settings = parse_space_settings({"kind": "plugin.py:PluginSpace"})
    with pytest.raises(InputError, match=message):
        settings.build_space()


def test_plugin_settings_unpickle_before_their_module_is_imported(job_directory):
    write_plugin(job_directory)
    pickled_settings = pickle.dumps(parse_space_settings({"kind": "plugin.py:PluginSpace", "depth": 3}))
    unload_user_code()
    assert pickle.loads(pickled_settings).build_space().settings.depth == 3
