"""The base class of the values that the journal stores."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class StoredModel(BaseModel):
    """An immutable record whose field aliases are its stored format.

    Every field has an explicit alias, so that Python names can change freely. Changing an alias requires a migration.
    """

    model_config = ConfigDict(frozen=True, validate_by_name=True, validate_by_alias=True, defer_build=True)

    def to_stored(self) -> dict[str, Any]:
        """Return the record in its stored format, ready for `json.dumps`."""
        return self.model_dump(by_alias=True)
