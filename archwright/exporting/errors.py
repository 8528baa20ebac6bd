"""The error of a failed export."""

from archwright.core.errors import ArchwrightError


class ExportError(ArchwrightError):
    """A model can't be exported, or an exported file doesn't reproduce its outputs."""
