"""Formatting exceptions from user code as text of bounded length."""

import importlib
import re
import traceback
from pathlib import Path

MAX_TRACEBACK_LENGTH = 8000
_MAX_MESSAGE_LENGTH = 3000
_INTERNAL_PATHS = (str(Path(__file__).parents[1]), importlib.__file__, "<frozen importlib")
# One frame of a formatted traceback: its `File` line and the indented source lines that follow.
_FRAME_PATTERN = re.compile(r'^  File ".*\n(?:  .*\n)*', re.MULTILINE)
_TRUNCATION_MARKER = " [...] "


def format_traceback(error: BaseException) -> str:
    """Format a traceback from its first frame outside Archwright, in at most MAX_TRACEBACK_LENGTH characters."""
    first_entry = error.__traceback__
    while first_entry and first_entry.tb_next and first_entry.tb_frame.f_code.co_filename.startswith(_INTERNAL_PATHS):
        first_entry = first_entry.tb_next
    sections = traceback.format_exception(type(error), error, first_entry)
    text = "".join(_truncate_middle(section, _MAX_MESSAGE_LENGTH) for section in sections)
    return _truncate_middle(text.strip(), MAX_TRACEBACK_LENGTH)


def summarize_error(error_text: str) -> str:
    """Return the line of a traceback that has the exception's type, or the first line of any other message."""
    after_last_frame = _FRAME_PATTERN.split(error_text)[-1]
    return after_last_frame.strip().partition("\n")[0]


def _truncate_middle(text: str, max_length: int) -> str:
    if len(text) <= max_length:
        return text
    half_length = (max_length - len(_TRUNCATION_MARKER)) // 2
    return text[:half_length] + _TRUNCATION_MARKER + text[-half_length:]
