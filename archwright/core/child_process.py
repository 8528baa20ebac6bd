"""Calling a function on the main thread of a new interpreter, where user code runs as a script would."""

import errno
import math
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from archwright.core.errors import ArchwrightError, ChildProcessDiedError, InputError, UserCodeError
from archwright.core.pickling import enable_pickling_by_value
from archwright.core.tracebacks import format_traceback
from archwright.core.watchdog import start_watchdog

_POLL_INTERVAL_SECONDS = 0.5
_EXIT_TIMEOUT_SECONDS = 5.0
_OUTPUT_TIMEOUT_SECONDS = 0.5
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class ChildProcess:
    """A new interpreter that runs `target(connection, *arguments)`, with `send` and `recv` as on a `Connection`.

    Unlike `multiprocessing.Process`, it never imports the caller's main module.

    Args:
        target: A module-level function. Its first argument is the child's end of the connection.
        *arguments: Picklable arguments for `target`.
        **popen_options: Keyword arguments for `subprocess.Popen`.

    Attributes:
        process: The child process, which the caller must terminate.
    """

    def __init__(self, target: Callable[..., None], *arguments: Any, **popen_options: Any) -> None:
        self._connection, child_connection = multiprocessing.Pipe()
        with child_connection:
            descriptor = child_connection.fileno()
            command = [sys.executable, "-u", "-P", "-m", __name__, str(descriptor)]
            self.process = subprocess.Popen(command, pass_fds=[descriptor], **popen_options)
        self.send((target, arguments))

    def send(self, message: Any) -> None:
        """Send a picklable message. If the child process has exited, the next `recv` raises an error."""
        with suppress(ConnectionError):
            self._connection.send(message)

    def recv(self) -> Any:
        """Wait for the child process's next message, and return it.

        Raises:
            ArchwrightError: If `target` raised it. Any other exception is converted to a `UserCodeError`.
            ChildProcessDiedError: If the process exited without sending a message.
        """
        # Waiting for end-of-file is not enough: the child's own forks keep the connection open after it exits.
        while self.process.poll() is None:
            if self._connection.poll(_POLL_INTERVAL_SECONDS):
                break
        with suppress(EOFError, ConnectionError):
            if self._connection.poll():
                message = self._connection.recv()
                if isinstance(message, ArchwrightError):
                    raise message
                return message
        raise ChildProcessDiedError(f"the process that ran the job's code exited with status {self.process.wait()}")


def call_in_child_process[T](function: Callable[..., T], *arguments: Any, cwd: Path | str | None = None) -> T:
    """Return `function(*arguments)`, computed with freshly imported modules. Its output goes to `sys.stderr`.

    Args:
        function: A module-level function whose result is picklable.
        *arguments: Picklable arguments. They are unpickled with `cwd` as the working directory.
        cwd: The working directory of the call. Default: the caller's.

    Raises:
        ArchwrightError: If `function` raised it. Any other exception is converted to a `UserCodeError`.
        ChildProcessDiedError: If the process exited before `function` returned.
    """
    child_process = ChildProcess(
        _send_result,
        function,
        arguments,
        cwd=cwd,
        env=_build_child_environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    process = child_process.process
    forwarding_thread = threading.Thread(target=_forward_output, args=[process.stdout], daemon=True)
    forwarding_thread.start()
    try:
        result: T = child_process.recv()
        with suppress(subprocess.TimeoutExpired):  # Exit handlers remove the temporary files of user code.
            process.wait(_EXIT_TIMEOUT_SECONDS)
        return result
    finally:
        process.kill()
        process.wait()
        forwarding_thread.join(_OUTPUT_TIMEOUT_SECONDS)


def _build_child_environment() -> dict[str, str]:
    """Return this process's environment with an absolute PYTHONPATH, which is valid in any working directory."""
    environment = dict(os.environ)
    if environment.get("PYTHONPATH"):
        directories = environment["PYTHONPATH"].split(os.pathsep)
        environment["PYTHONPATH"] = os.pathsep.join(str(Path(directory).absolute()) for directory in directories)
    return environment


def _send_result(connection: Connection, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    start_watchdog(timeout_seconds=math.inf)  # Ctrl-Z may suspend this process indefinitely.
    connection.send(function(*arguments))


def _forward_output(lines: Iterable[str]) -> None:
    for line in lines:
        sys.stderr.write(line)


def _convert_error(error: BaseException) -> ArchwrightError:
    """Return an equivalent error that the parent can unpickle without importing user code."""
    if isinstance(error, ArchwrightError):
        return error
    if isinstance(error, OSError) and error.errno in _DISK_FULL_ERRNOS:
        return InputError(str(error))
    return UserCodeError(format_traceback(error))


def _run_target() -> None:
    descriptor = int(sys.argv.pop())
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    enable_pickling_by_value()
    with suppress(KeyboardInterrupt, EOFError, ConnectionError):  # The parent was interrupted, or has exited.
        payload = connection.recv_bytes()
        try:
            target, arguments = pickle.loads(payload)  # Unpickling a job imports its plugins, which may raise.
            target(connection, *arguments)
        except (Exception, SystemExit) as error:
            connection.send(_convert_error(error))


if __name__ == "__main__":
    _run_target()
