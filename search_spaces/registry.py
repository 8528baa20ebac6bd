"""The registry of search spaces, and the parsing of a job file's `space` section."""

from typing import TYPE_CHECKING, Any

from archwright.core.registry import Registry
from archwright.core.settings import parse_settings_by_kind

if TYPE_CHECKING:
    from archwright.search_spaces.base import Space, SpaceSettings

SPACES: "Registry[Space]" = Registry(
    base_class="archwright.search_spaces.base:Space",
    entry_point_group="archwright.spaces",
    builtins={
        "conv": "archwright.search_spaces.conv.space:ConvSpace",
        "cell": "archwright.search_spaces.cell.space:CellSpace",
        "choices": "archwright.search_spaces.choices.space:ChoicesSpace",
    },
)


def parse_space_settings(raw_settings: Any) -> "SpaceSettings":
    """Parse a `space` section into the settings class of its kind.

    Args:
        raw_settings: The section as a mapping. Its `kind` is a registered name or `file.py:Class`.

    Raises:
        SettingsError: If the kind is unknown or a key is invalid.
    """
    return parse_settings_by_kind(raw_settings, lambda kind: SPACES.get_class(kind).settings_class)
