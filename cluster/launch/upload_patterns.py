"""The files that `ship.include` and `ship.exclude` match."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from archwright.core.errors import InputError

_GENERATED_DIRECTORIES = {"__pycache__", "node_modules", "site-packages"}
_VIRTUAL_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
_CREDENTIAL_NAME = re.compile(
    r".*\.(pem|key|p12|pfx|ppk|jks|keystore|kdbx|env|tfvars|tfstate)|id_(rsa|dsa|ecdsa|ed25519).*"
    r"|[._]?(netrc|pgpass|pypirc|npmrc)|\.env\..*|kubeconfig|kaggle\.json"
    r"|(.*[._-])?(secrets?|credentials?|passwords?|token|api[._-]?keys?|service[._-]?account)([._-].*)?",
    re.IGNORECASE,
)
# A PEM private key, a URL with a password, or a quoted value of six or more characters after a name like `api_key`.
_CREDENTIAL_CONTENT = re.compile(
    rb"-----BEGIN [A-Z ]*PRIVATE KEY"
    rb"|://[^/\s:@]*:[^/\s@$]+@"
    rb"|(private_key|client_secret|(refresh|access)_token|secret_access_key|api_key|password)"
    rb"[\"']?\s*[:=]\s*[\"'][^\"']{6}",
    re.IGNORECASE,
)
_MAX_SCANNED_FILE_BYTES = 2**16  # Larger files are not scanned for credentials.


class SkipReason(StrEnum):
    """Why a file is uploaded only if `ship.include` has its literal path. The values are shown to the user."""

    SYMBOLIC_LINK = "a symbolic link"
    CREDENTIALS = "may contain credentials"
    GIT_IGNORED = "ignored by git"


def matches_exclude_pattern(file: Path, patterns: Sequence[str], base_directories: Sequence[Path]) -> bool:
    """Return whether a pattern matches `file` or a directory that contains it.

    Args:
        file: An absolute path.
        patterns: A pattern without a slash matches a name at any depth; any other pattern matches a path.
        base_directories: The bases of relative patterns. The first is the job's directory, whose ancestors never match.
    """
    if not patterns:
        return False
    paths = _list_paths_below(file, base_directories[0])
    for raw_pattern in patterns:
        pattern = raw_pattern.replace("\\", "/").rstrip("/")
        if any(fnmatchcase(path.name, pattern.removeprefix("**/")) for path in paths):
            return True
        if "/" in pattern:
            for path_pattern in _list_path_patterns(pattern, base_directories):
                if any(fnmatchcase(str(path), path_pattern) for path in paths):
                    return True
    return False


def _list_path_patterns(pattern: str, base_directories: Sequence[Path]) -> list[str]:
    """Return the absolute `fnmatch` patterns that are equivalent to an exclude pattern with a slash."""
    path_patterns = [os.path.normpath(f"{glob.escape(str(base))}/{pattern}") for base in base_directories]
    path_patterns.append(os.path.expanduser(pattern))  # noqa: PTH111 (`Path` raises for an unknown user)
    # To `fnmatch`, "/**/" is at least one directory, but it must also match none.
    return path_patterns + [path_pattern.replace("/**/", "/") for path_pattern in path_patterns]


class IncludeMatcher:
    """Expands the patterns of `ship.include`.

    A file's literal path always matches. The matches of a wildcard or a directory are filtered by `get_skip_reason`.

    Args:
        job_directory: The base of relative patterns.

    Attributes:
        skip_reasons: The files that a wildcard or a directory matched but the filter rejected.
    """

    def __init__(self, job_directory: Path) -> None:
        self._job_directory = job_directory
        self._ignore_specs: dict[Path, GitIgnoreSpec] = {}
        self.skip_reasons: dict[Path, SkipReason] = {}

    def expand_pattern(self, pattern: str, should_omit: Callable[[Path], bool]) -> list[Path]:
        """Return the absolute paths of the files that a glob pattern matches.

        Args:
            pattern: An item of `ship.include`.
            should_omit: Whether to omit a file from the result. Such a file still counts as a match.

        Raises:
            InputError: If the pattern matches no file, or the filter rejects every match.
        """
        prefix, wildcard = self._split_pattern(pattern)
        if prefix.is_file() and not wildcard:
            return [] if should_omit(prefix) else [prefix]
        matches = sorted(_list_matches(prefix, wildcard))
        # A pattern that matches only git-ignored files, such as weights/*.pt, uploads those files.
        accepts_git_ignored = all(self._is_git_ignored(file) for file in matches)
        files = []
        skip_reasons = {}
        for file in matches:
            if should_omit(file):
                continue
            reason = self.get_skip_reason(file, prefix)
            if reason is None or (reason is SkipReason.GIT_IGNORED and accepts_git_ignored):
                files.append(file)
            else:
                skip_reasons[file] = reason
        if len(skip_reasons) == len(matches):
            raise InputError(self._format_no_match_error(pattern, skip_reasons))
        self.skip_reasons |= skip_reasons
        return files

    def get_skip_reason(self, file: Path, directory: Path) -> SkipReason | None:
        """Return why a search of `directory` must skip `file`, or None if it may upload the file."""
        if any(path.is_symlink() for path in _list_paths_below(file, directory)):
            return SkipReason.SYMBOLIC_LINK
        if _CREDENTIAL_NAME.fullmatch(file.name) or _has_credential_content(file):
            return SkipReason.CREDENTIALS
        if self._is_git_ignored(file):
            return SkipReason.GIT_IGNORED
        return None

    def _format_no_match_error(self, pattern: str, skip_reasons: Mapping[Path, SkipReason]) -> str:
        message = f"ship.include: {pattern!r} matches no file in {self._job_directory}"
        if not skip_reasons:
            return message
        file = min(skip_reasons)
        path = os.path.relpath(file, self._job_directory)
        return f"{message} that a pattern may upload; name {path} ({skip_reasons[file]}) in full to upload it"

    def _split_pattern(self, pattern: str) -> tuple[Path, str]:
        """Return the longest prefix of `pattern` that is an existing path, and the remainder of `pattern`."""
        relative_path = Path(pattern.replace("\\", "/")).expanduser()
        path = Path(os.path.normpath(self._job_directory / relative_path))
        prefix = next(ancestor for ancestor in (path, *path.parents) if ancestor.exists())
        return prefix, "/".join(path.relative_to(prefix).parts)

    def _is_git_ignored(self, file: Path) -> bool:
        for directory in file.parents:  # The nearest .gitignore that has a matching line takes precedence.
            if directory not in self._ignore_specs:
                self._ignore_specs[directory] = _read_ignore_spec(directory)
            # In pathspec, `include` is True if a line ignores the file, False if a `!` line matches, and else None.
            is_ignored = self._ignore_specs[directory].check_file(file.relative_to(directory)).include
            if is_ignored is not None:
                return is_ignored
            if (directory / ".git").exists():
                break
        return False


def _list_paths_below(file: Path, directory: Path) -> list[Path]:
    """Return `file` and its ancestors, except those that are `directory` or contain it."""
    return [path for path in (file, *file.parents) if directory.parts[: len(path.parts)] != path.parts]


def _list_matches(prefix: Path, wildcard: str) -> set[Path]:
    """Return the matching files, and the non-hidden files in matching directories. `*` matches no leading dot."""
    matches = [prefix]
    if wildcard:
        # `Path.glob` also matches hidden files, which this regular expression rejects.
        wildcard_regex = re.compile(glob.translate(wildcard, recursive=True))
        matches = [path for path in prefix.glob(wildcard) if wildcard_regex.match(path.relative_to(prefix).as_posix())]
    files: set[Path] = set()
    for match in matches:
        if not any(_is_generated(path) for path in _list_paths_below(match, prefix)):
            files.update(_list_non_hidden_files(match, follow_link=match == prefix))
    return files


def _list_non_hidden_files(path: Path, *, follow_link: bool = False) -> Iterator[Path]:
    if path.is_file() or (path.is_symlink() and not follow_link):
        yield path
    elif path.is_dir():
        for entry in path.iterdir():
            if not entry.name.startswith(".") and not _is_generated(entry):
                yield from _list_non_hidden_files(entry)


def _is_generated(path: Path) -> bool:
    """Return whether `path` is a cache, a directory of installed packages or a virtual environment."""
    return path.name in _GENERATED_DIRECTORIES or any(
        (path / marker).exists() for marker in _VIRTUAL_ENVIRONMENT_MARKERS
    )


def _has_credential_content(file: Path) -> bool:
    return file.stat().st_size <= _MAX_SCANNED_FILE_BYTES and bool(_CREDENTIAL_CONTENT.search(file.read_bytes()))


def _read_ignore_spec(directory: Path) -> GitIgnoreSpec:
    patterns: list[Any] = []
    for file in (directory / ".git/info/exclude", directory / ".gitignore"):
        if not file.is_file():
            continue
        for line in file.read_text("utf-8-sig", errors="replace").splitlines():
            with suppress(ValueError, re.PatternError):  # As in git, an invalid line matches nothing.
                patterns += GitIgnoreSpec.from_lines([line]).patterns
    return GitIgnoreSpec(patterns)
