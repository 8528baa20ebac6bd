"""The registry of task kinds."""

from typing import TYPE_CHECKING, Any

from archwright.core.registry import Registry
from archwright.core.settings import parse_settings_by_kind

if TYPE_CHECKING:
    from archwright.workers.config import TaskSettings

# A kind is registered by its settings class, which loads without torch and names the task's class.
TASKS: "Registry[TaskSettings]" = Registry(
    "archwright.workers.config:TaskSettings",
    "archwright.tasks",
    {
        "images": "archwright.workers.tasks.images.settings:ImagesSettings",
        "text": "archwright.workers.tasks.language_modeling.settings:TextSettings",
        "translation": "archwright.workers.tasks.translation.settings:TranslationSettings",
        "table": "archwright.workers.tasks.lookup_table.settings:TableSettings",
        "custom": "archwright.workers.tasks.custom.settings:CustomSettings",
    },
)


def parse_task_settings(raw_settings: Any) -> "TaskSettings":
    """Validate a job file's `task` section with the settings class of its `kind`.

    Args:
        raw_settings: The unvalidated section. A `file.py:Class` kind is imported, from the current directory if its
            path is relative.

    Raises:
        SettingsError: If the kind is unknown or a key is invalid.
    """
    return parse_settings_by_kind(raw_settings, TASKS.get_class)
