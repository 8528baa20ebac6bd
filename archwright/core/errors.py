"""The exceptions that Archwright raises deliberately."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_LISTED_NAMES = 30


class ArchwrightError(Exception):
    """An error whose message is self-contained. The command line prints it without a traceback."""


class InputError(ArchwrightError, ValueError):
    """An argument, a setting or an input file is invalid."""


class UserCodeError(ArchwrightError):
    """User code raised an exception in a child process. The message is its traceback."""


class ChildProcessDiedError(ArchwrightError):
    """The child process that ran user code exited without sending its result."""


class JobFailed(ArchwrightError):  # noqa: N818 (a documented name)
    """A job ended without finishing. The message gives the reason."""


def format_suggestion(unknown_name: str, known_names: Iterable[str]) -> str:
    """Return a hint to append to an error message about `unknown_name`.

    Returns:
        "did you mean 'NAME'?" with the most similar of `known_names`, or a list of them if none is similar.
    """
    names = list(known_names)
    if not names:
        return "there are none"
    names_by_lowercase = {name.lower(): name for name in names}
    matches = get_close_matches(unknown_name.lower(), names_by_lowercase, n=1)
    if matches:
        return f"did you mean {names_by_lowercase[matches[0]]!r}?"
    return f"expected one of: {', '.join(names[:_MAX_LISTED_NAMES])}"
