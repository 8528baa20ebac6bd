"""Formatting of exceptions from user code."""

import pytest

from archwright.core.tracebacks import MAX_TRACEBACK_LENGTH, format_traceback, summarize_error


@pytest.mark.parametrize("message", ["x" * 20_000, "first\n" + "line\n" * 5000], ids=["one line", "many lines"])
def test_format_traceback_truncates_a_long_message_and_keeps_the_exception_type(message):
    with pytest.raises(KeyboardInterrupt) as raised:
        raise KeyboardInterrupt(message)
    text = format_traceback(raised.value)
    assert len(text) <= MAX_TRACEBACK_LENGTH
    assert text.startswith("Traceback")
    assert summarize_error(text).startswith(f"KeyboardInterrupt: {message[:5]}")
