"""Printing of text that may come from a job, with its control characters escaped."""

import sys

from archwright.reporting.formatting import escape_control_characters


def print_stdout(text: str, *, flush: bool = False) -> None:
    """Print a command's result on standard output."""
    print(escape_control_characters(text), flush=flush)


def print_stderr(text: str) -> None:
    """Print progress, a log record or an error on standard error."""
    print(escape_control_characters(text), file=sys.stderr, flush=True)
