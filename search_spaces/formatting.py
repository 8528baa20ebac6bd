"""One-line text for flat architectures. `archwright status` loads this module, so it imports only `json`."""

import json
from collections.abc import Mapping
from typing import Any


def format_mapping(values: Mapping[str, Any]) -> str:
    """Format `values` as space-separated `key=value` pairs, with values other than strings as JSON."""
    pairs = []
    for key, value in values.items():
        text = value if isinstance(value, str) else json.dumps(value)
        pairs.append(f"{key}={text}")
    return " ".join(pairs)
