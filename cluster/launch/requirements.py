"""Converting `ship.pip` or requirements.txt to lines that pip can install on another machine."""

import hashlib
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl

from archwright.core.errors import InputError
from archwright.core.text_files import read_text

_MAX_FILE_BYTES = 2**22
_PIP_DIRECTORY = "${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}"
"""The directory in which Ray has unpacked `working_dir` when it runs pip."""
_COMMENT = re.compile(r"(^|\s)#.*")
_NESTED_FILE = re.compile(r"(?P<option>-r|-c|--requirement|--constraint)[\s=]*(?P<argument>.+)")
# pip must not replace the cluster's Ray, and Archwright is uploaded with the job.
_PROVIDED_PACKAGE = re.compile(r"(.*#egg=)?(ray|archwright)(?![\w./-])", re.IGNORECASE)
_RELATIVE_WHEEL = re.compile(
    r"""
    (?![-/$])                     # Not an option, an absolute path or a variable.
    [^\s:]+\.(whl|tar\.gz|zip)    # A wheel or a source distribution. A colon would make it a URL.
    (?=$|[\s;\[])                 # Options, a marker or extras may follow.
    """,
    re.VERBOSE,
)
_RELATIVE_DIRECTORY = re.compile(
    r"""
    (-e|--editable|-f|--find-links)[\s=]*(?![\s=/$])[^:]+$    # An option whose argument is a relative path.
    | \.                                                      # ./package or ../package
    | [\w.-]+/                                                # libs/package
    """,
    re.VERBOSE,
)
_URL = re.compile(r"(?P<scheme>[\w+]+)://((?P<user_info>[^/\s]*)@)?[^?\s]*(\?(?P<query>[^#\s]*))?")
_VARIABLE = re.compile(r"\$\{[A-Z0-9_]+\}")
_SECRET_PARAMETER = re.compile(r"token|sig|key|secret|password|credential|auth", re.IGNORECASE)


@dataclass
class Requirements:
    """A job's pip requirements, in a form that is independent of this machine.

    Attributes:
        lines: The lines of a requirements file.
        files: The contents of the constraints and wheels that `lines` refer to, by their path in Ray's `working_dir`.
        source_files: The files on this machine from which `files` were read.
    """

    lines: list[str] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    source_files: list[Path] = field(default_factory=list)


@dataclass(frozen=True)
class _Line:
    text: str
    location: str
    """The file and line number, for error messages."""
    directory: Path
    """The base of a relative path after -r or -c."""


def read_requirements(ship_pip: Sequence[str] | None, job_directory: Path) -> Requirements:
    """Expand `ship_pip`, or else the job's requirements.txt.

    Nested files are inlined, and continuations joined. Options, hashes, markers and `${VARIABLE}` are kept for pip.

    Args:
        ship_pip: The job's `ship.pip`, or None if it is not set.
        job_directory: The base of relative paths.

    Raises:
        InputError: If a line contains credentials, or names a missing file or a relative directory.
    """
    expander = _RequirementsExpander(job_directory)
    requirements_file = job_directory / "requirements.txt"
    if ship_pip is not None:
        expander.add_lines(_split_lines("\n".join(ship_pip), "ship.pip", job_directory), is_constraint=False)
    elif requirements_file.is_file():
        expander.add_file(requirements_file, is_constraint=False)
    return expander.build_requirements()


class _RequirementsExpander:
    """Collects the lines of nested requirements files, and merges all constraints files into one."""

    def __init__(self, job_directory: Path) -> None:
        self._job_directory = job_directory
        self._requirements = Requirements()
        self._constraint_lines: list[str] = []
        self._visited_files: set[tuple[Path, bool]] = set()
        """Each file that has been read, and whether it was read as constraints."""

    def add_file(self, file: Path, *, is_constraint: bool) -> None:
        file = file.resolve()
        if (file, is_constraint) in self._visited_files:
            return
        self._visited_files.add((file, is_constraint))
        if is_constraint:
            self._requirements.source_files.append(file)
        lines = _split_lines(read_text(file, _MAX_FILE_BYTES), str(file), file.parent)
        self.add_lines(lines, is_constraint=is_constraint)

    def add_lines(self, lines: Iterable[_Line], *, is_constraint: bool) -> None:
        for line in lines:
            _validate_no_credentials(line)
            nested_match = _NESTED_FILE.fullmatch(line.text)
            if nested_match:
                is_nested_constraint = nested_match["option"] in ("-c", "--constraint")
                self._add_nested_file(line, nested_match["argument"], is_constraint=is_nested_constraint)
            elif _PROVIDED_PACKAGE.match(line.text):
                continue
            elif is_constraint:
                self._constraint_lines.append(line.text)
            else:
                self._requirements.lines.append(self._relocate_line(line))

    def build_requirements(self) -> Requirements:
        if self._constraint_lines:
            path = self._add_upload("constraints.txt", "\n".join([*self._constraint_lines, ""]).encode())
            self._requirements.lines.append(f"-c {path}")
        return self._requirements

    def _add_nested_file(self, line: _Line, argument: str, *, is_constraint: bool) -> None:
        if "://" in argument and is_constraint:
            self._requirements.lines.append(line.text)
            return
        try:
            file = line.directory / shlex.split(argument)[0]
        except ValueError as error:
            raise InputError(f"{line.location}: {error}") from error
        if not file.is_file():
            raise InputError(f"{line.location}: {argument} is not a file on this machine")
        self.add_file(file, is_constraint=is_constraint)

    def _relocate_line(self, line: _Line) -> str:
        """Return the line's text, with the path of a local wheel replaced by its path on the cluster."""
        wheel_match = _RELATIVE_WHEEL.match(line.text)
        if wheel_match:
            wheel_path = wheel_match.group()
            file = (self._job_directory / wheel_path).resolve()
            if not file.is_file():
                raise InputError(f"{line.location}: {wheel_path} is not a file in {self._job_directory}")
            self._requirements.source_files.append(file)
            return self._add_upload(file.name, file.read_bytes()) + line.text.removeprefix(wheel_path)
        if _RELATIVE_DIRECTORY.match(line.text):
            raise InputError(
                f"{line.location}: the cluster can't install from a directory on this machine ({line.text}). "
                "Name a wheel file instead, or list the packages to install in ship.pip"
            )
        return line.text

    def _add_upload(self, name: str, content: bytes) -> str:
        """Add a file to `Requirements.files`, and return the path at which pip finds it."""
        # Ray reuses an environment whose lines are the same, so the path must change with the content.
        path = f"{hashlib.blake2b(content, digest_size=8).hexdigest()}/{name}"
        self._requirements.files[path] = content
        return f"{_PIP_DIRECTORY}/{path}"


def _split_lines(text: str, source: str, directory: Path) -> Iterator[_Line]:
    """Yield the logical lines of `text`: continuations are joined, and comments and blank lines omitted."""
    continued_text = ""
    # The extra empty line terminates a continuation at the end of the text.
    for line_number, physical_line in enumerate([*text.splitlines(), ""], 1):
        if physical_line.endswith("\\") and not physical_line.lstrip().startswith("#"):
            continued_text += physical_line.removesuffix("\\")
            continue
        text_without_comment = _COMMENT.sub("", continued_text + physical_line)
        logical_line = " ".join(text_without_comment.split())
        continued_text = ""
        if logical_line:
            yield _Line(logical_line, f"{source}, line {line_number}", directory)


def _list_possible_credentials(url: re.Match[str]) -> list[str]:
    """Return the components of a match of `_URL` that may be credentials."""
    credentials = [value for name, value in parse_qsl(url["query"] or "") if _SECRET_PARAMETER.search(name)]
    user, _, password = (url["user_info"] or "").partition(":")
    # A token is often given as the user name, with no password or with GitHub's fixed "x-oauth-basic".
    # An SSH user name is not secret.
    if "ssh" in url["scheme"] or (password and password != "x-oauth-basic"):
        credentials.append(password)
    else:
        credentials.append(user)
    return credentials


def _validate_no_credentials(line: _Line) -> None:
    for url in _URL.finditer(line.text):
        literal_credentials = [_VARIABLE.sub("", credential) for credential in _list_possible_credentials(url)]
        if any(literal_credentials):
            raise InputError(
                f"{line.location}: a URL contains credentials, which would show in the store and in Ray's job listing. "
                "Replace them with ${NAME}, and set the variable NAME on the cluster's nodes"
            )
