"""The base class of a job file's sections, and validation errors that name the invalid key."""

import re
from collections.abc import Callable
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from archwright.core.errors import InputError, format_suggestion

KeyPath = tuple[str | int, ...]
"""The mapping keys and list indices that lead to a value, such as `("task", "optimizer", "lr")`."""

_MISSING_KEY_MESSAGE = "this key is required"


class SettingsError(InputError):
    """A setting is invalid. When a validator raises it, `key_path` is relative to the value being validated.

    Args:
        key_path: The path of the invalid key. It is empty if the error concerns the settings as a whole.
        problem: What is wrong with the key or its value.
        location: A prefix for the message, such as "job.yaml, line 3: ".
    """

    def __init__(self, key_path: KeyPath, problem: str, location: str = "") -> None:
        super().__init__(key_path, problem, location)  # Unpickling calls the constructor with these.
        self.key_path = key_path
        self.problem = problem
        self.location = location

    def __str__(self) -> str:
        if not self.key_path:
            return f"{self.location}{self.problem}"
        dotted_path = ".".join(str(key) for key in self.key_path)
        return f"{self.location}{dotted_path}: {self.problem}"


class Settings(BaseModel):
    """An immutable section of a job file. It rejects unknown keys, infinity and NaN."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @classmethod
    def list_known_keys(cls) -> set[str]:
        """Return the keys that this section accepts, for the hint about a key that is in the wrong section.

        The base class of a section with several kinds overrides this to include the keys of every built-in kind.
        """
        return set(cls.model_fields)

    @model_validator(mode="before")
    @classmethod
    def _validate_keys(cls, raw_settings: Any) -> Any:
        if isinstance(raw_settings, dict) and cls.model_config["extra"] == "forbid":
            unknown_keys = [str(key) for key in raw_settings if key not in cls.model_fields]
            if unknown_keys:
                raise SettingsError((unknown_keys[0],), f"unknown key; {cls._suggest_key(unknown_keys[0])}")
        return raw_settings

    @classmethod
    def _suggest_key(cls, unknown_key: str) -> str:
        for section_name, field in cls.model_fields.items():
            if unknown_key in _list_section_keys(field.annotation):
                return f"did you mean '{section_name}.{unknown_key}'?"
        return format_suggestion(unknown_key, cls.model_fields)


def parse_settings[S: BaseModel](
    settings_class: type[S], raw_settings: Any, format_location: Callable[[KeyPath], str] | None = None
) -> S:
    """Validate `raw_settings` and return them as an instance of `settings_class`.

    Args:
        settings_class: The model to validate against.
        raw_settings: Unvalidated data, as parsed from YAML or JSON.
        format_location: Returns the error message's prefix for a key, such as its file and line.

    Raises:
        SettingsError: For the first invalid key.
    """
    try:
        return settings_class.model_validate(raw_settings)
    except ValidationError as error:
        error_details = error.errors()[0]
    key_path = _get_key_path(error_details, raw_settings)
    location = format_location(key_path) if format_location else ""
    raise SettingsError(key_path, _format_problem(error_details), location)


def parse_settings_by_kind[S: Settings](raw_settings: Any, get_settings_class: Callable[[str], type[S]]) -> S:
    """Validate a section whose `kind` key selects its settings class.

    Args:
        raw_settings: The unvalidated section, or an instance of its settings class.
        get_settings_class: Returns the settings class of a kind, or raises `InputError`.

    Raises:
        SettingsError: For the first invalid key.
    """
    if isinstance(raw_settings, Settings):
        kind = getattr(raw_settings, "kind", None)
    elif isinstance(raw_settings, dict):
        kind = raw_settings.get("kind")
    else:
        raise SettingsError((), _format_non_mapping_error(raw_settings))
    if kind is None:
        raise SettingsError(("kind",), _MISSING_KEY_MESSAGE)
    try:
        settings_class = get_settings_class(str(kind))
    except InputError as error:
        raise SettingsError(("kind",), str(error)) from error
    return parse_settings(settings_class, raw_settings)


def _list_section_keys(annotation: Any) -> set[str]:
    """Return the keys of every `Settings` class that occurs in a type annotation."""
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        return annotation.list_known_keys()
    return {key for argument in get_args(annotation) for key in _list_section_keys(argument)}


def _get_key_path(error_details: ErrorDetails, raw_settings: Any) -> KeyPath:
    """Return the path of the invalid key: pydantic's location, without the names of union members."""
    key_path: list[str | int] = []
    value = raw_settings
    for key in error_details["loc"]:
        is_mapping_key = isinstance(value, dict) and key in value
        is_list_index = isinstance(value, list) and isinstance(key, int)
        if is_mapping_key or is_list_index:
            key_path.append(key)
            value = value[key]
    cause = error_details.get("ctx", {}).get("error")
    if isinstance(cause, SettingsError):
        key_path.extend(cause.key_path)
    elif error_details["type"] == "missing":
        key_path.append(error_details["loc"][-1])
    return tuple(key_path)


def _format_problem(error_details: ErrorDetails) -> str:
    value = error_details["input"]
    match error_details["type"]:
        case "missing":
            return _MISSING_KEY_MESSAGE
        case "literal_error":
            # pydantic lists the values as text, such as "'sgd' or 'muon'".
            known_values = re.findall(r"'([^']+)'", error_details["ctx"]["expected"])
            return f"unknown value {value!r:.80}; {format_suggestion(str(value), known_values)}"
        case "value_error":
            cause = error_details["ctx"]["error"]
            return cause.problem if isinstance(cause, SettingsError) else str(cause)
        case "model_type" | "model_attributes_type" | "dict_type":
            return _format_non_mapping_error(value)
    problem = error_details["msg"].removeprefix("Input ")
    if isinstance(value, dict | list):
        return problem
    return f"{problem}, not {value!r:.80}"


def _format_non_mapping_error(value: Any) -> str:
    return f"should be a mapping of keys to values, not {value!r:.80}"
