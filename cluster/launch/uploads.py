"""The allow-list of a submitted job: the code that it imports, the data that it reads, and `ship.include`."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from archwright.cluster.launch.upload_patterns import IncludeMatcher, matches_exclude_pattern
from archwright.config.job import Job
from archwright.core.errors import InputError
from archwright.core.import_graph import find_imported_files, get_import_roots

MAX_UPLOAD_BYTES = 95 * 2**20  # Ray accepts uploads of up to 100 MiB.
MAX_DATA_BYTES = 85 * 2**20
_ZIP_HEADER_BYTES = 30 + 46  # Each file has a local header and a central directory header.
_MAX_LISTED_FILES = 10


@dataclass(frozen=True)
class Upload:
    """The files that `submit` sends to the cluster.

    Attributes:
        job: The job, with its uploaded paths relative to `job_directory`.
        job_directory: The job file's directory on this machine.
        root: The deepest directory that contains the job's directory, its import roots and all of `files`.
        files: The absolute paths of the files, sorted.
        notes: Messages about omitted files that the user may expect to be uploaded.
    """

    job: Job
    job_directory: Path
    root: Path
    files: list[Path]
    notes: list[str]


def select_upload(job: Job, job_directory: Path) -> Upload:
    """Select the files that `submit` uploads. Data that is too large, excluded or missing keeps its absolute path.

    Args:
        job: Settings whose paths are absolute.
        job_directory: The job file's directory, resolved.

    Raises:
        InputError: If `ship.exclude` matches code that the job always imports or one of its label files, a pattern of
            `ship.include` matches nothing, or the files exceed MAX_UPLOAD_BYTES.
    """
    selection = _UploadSelection(job, job_directory)
    for script in job.list_code_files():
        selection.add_script(script)
    if selection.data_path:
        selection.add_data(selection.data_path)
    selection.add_included_files()
    files = sorted(selection.files)
    _validate_size(files, job_directory)
    root = Path(os.path.commonpath([*selection.directories, *(file.parent for file in files)]))

    def relocate_path(path: str) -> str:
        if path not in selection.uploaded_paths:
            return path
        # Without "./", a directory named digits would refer to the built-in dataset.
        return f"./{os.path.relpath(selection.uploaded_paths[path], job_directory)}"

    return Upload(job.relocate_paths(relocate_path), job_directory, root, files, selection.notes)


class _UploadSelection:
    """Accumulates an `Upload`. Add the scripts and the data before the included files."""

    def __init__(self, job: Job, job_directory: Path) -> None:
        self._job = job
        self._job_directory = job_directory
        self.data_path = _get_data_path(job)
        self.files: set[Path] = set()
        self.directories = {job_directory}
        """Directories that `Upload.root` must contain, even if they contain no uploaded file."""
        self.uploaded_paths: dict[str, Path] = {}
        """The file or directory that is uploaded for each path in the job's settings."""
        self.notes: list[str] = []

    def add_script(self, path: str) -> None:
        script = Path(path).resolve()  # A symbolic link's imports are resolved from its target's directory.
        required_files = find_imported_files(script, self._job_directory, unconditional_only=True)
        excluded_files = self._select_excluded_files(required_files)
        if excluded_files:
            raise InputError(f"ship.exclude matches {self._format_paths(excluded_files)}, which the job must import")
        files = find_imported_files(script, self._job_directory, should_follow=lambda file: not self._is_excluded(file))
        excluded_files = self._select_excluded_files(files)
        if excluded_files:
            self.notes.append(f"ship.exclude omits {self._format_paths(excluded_files)}, which the job may import")
        self.files |= set(files) - excluded_files
        self.directories.update(get_import_roots(script, self._job_directory))
        self.uploaded_paths[path] = script

    def add_data(self, path: Path) -> None:
        data_files = []
        if path.is_file() or (path.is_dir() and any(path.iterdir())):  # An empty directory may be a mount point.
            data_files = [Path(os.path.normpath(file)) for file in self._job.task.list_data_files() or ()]
        excluded_files = self._select_excluded_files(data_files)
        files = set(data_files) - excluded_files
        if not data_files:
            self._report_omitted_data("it is not on this machine")
        elif not files or self._is_excluded(path):
            self._report_omitted_data("ship.exclude matches it")
        elif _compute_archive_bytes(files) > MAX_DATA_BYTES:
            self._report_omitted_data(f"it is over {MAX_DATA_BYTES // 2**20} MiB")
        else:
            self._report_excluded_data(excluded_files, len(files))
            self.files |= files
            self.directories.add(path.parent)
            self.uploaded_paths[str(path)] = path

    def _report_omitted_data(self, reason: str) -> None:
        self.notes.append(
            f"task.data is not uploaded, since {reason}: the cluster reads {self.data_path} from its own disk"
        )

    def _report_excluded_data(self, excluded_files: Collection[Path], uploaded_count: int) -> None:
        label_files = [file for file in excluded_files if self._job.task.is_label_file(file)]
        if label_files:
            raise InputError(
                f"ship.exclude matches {self._format_paths(label_files)}, which gives task.data its labels or splits"
            )
        if excluded_files:
            self.notes.append(
                f"ship.exclude omits {len(excluded_files):,} of the files that task.data would use: "
                f"the job runs on the other {uploaded_count:,}"
            )

    def add_included_files(self) -> None:
        matcher = IncludeMatcher(self._job_directory)

        def should_omit(file: Path) -> bool:
            return file in self.files or self._is_omitted_data(file) or self._is_excluded(file)

        included_files: set[Path] = set()
        for pattern in self._job.ship.include:
            included_files.update(matcher.expand_pattern(pattern, should_omit))
        self._add_imported_files(included_files, matcher)
        self.files |= included_files
        skip_reasons = {file: reason for file, reason in matcher.skip_reasons.items() if file not in self.files}
        for reason in sorted(set(skip_reasons.values())):
            paths = self._format_paths(file for file in skip_reasons if skip_reasons[file] is reason)
            self.notes.append(f"ship.include skips {paths} ({reason}); name a path in full to upload it")

    def _add_imported_files(self, included_files: Collection[Path], matcher: IncludeMatcher) -> None:
        """Add the files that the included scripts import, filtered like wildcard matches: the job may not need them."""
        visited_files = set(self.files)

        def add_file_if_allowed(file: Path) -> bool:
            """Return whether `file` was added, in which case its own imports are followed."""
            if file in visited_files or self._is_excluded(file):
                return False
            visited_files.add(file)
            reason = matcher.get_skip_reason(file, self._job_directory)
            if reason and file not in included_files:
                matcher.skip_reasons[file] = reason
                return False
            self.files.add(file)
            return True

        for script in sorted(file for file in included_files if file.suffix == ".py"):
            find_imported_files(script, self._job_directory, should_follow=add_file_if_allowed)

    def _is_omitted_data(self, file: Path) -> bool:
        """Return whether `file` belongs to data that the cluster reads from its own disk."""
        path = self.data_path
        if path is None or str(path) in self.uploaded_paths or self._job_directory.is_relative_to(path):
            return False
        return file.is_relative_to(path)

    def _select_excluded_files(self, files: Iterable[Path]) -> set[Path]:
        return {file for file in files if self._is_excluded(file)}

    def _is_excluded(self, file: Path) -> bool:
        base_directories = [self._job_directory]
        if self.data_path:
            base_directories.append(self.data_path)
        return matches_exclude_pattern(file, self._job.ship.exclude, base_directories)

    def _format_paths(self, files: Iterable[Path]) -> str:
        paths = sorted(os.path.relpath(file, self._job_directory) for file in files)
        text = ", ".join(paths[:_MAX_LISTED_FILES])
        if len(paths) > _MAX_LISTED_FILES:
            text += f" and {len(paths) - _MAX_LISTED_FILES:,} more"
        return text


def _get_data_path(job: Job) -> Path | None:
    """Return `task.data` if it is a path. No other path setting of a job refers to anything but code."""
    code_files = job.list_code_files()
    data_paths = [path for path in job.list_paths() if path not in code_files]
    return Path(data_paths[0]) if data_paths else None


def _compute_archive_bytes(files: Iterable[Path]) -> int:
    """Return the size of an uncompressed zip file, which stores each name twice."""
    return sum(file.stat().st_size + _ZIP_HEADER_BYTES + 2 * len(str(file)) for file in files)


def _validate_size(files: Collection[Path], job_directory: Path) -> None:
    byte_count = _compute_archive_bytes(files)
    if byte_count > MAX_UPLOAD_BYTES:
        largest_file = max(files, key=lambda file: file.stat().st_size)
        largest_path = os.path.relpath(largest_file, job_directory)
        raise InputError(
            f"the job's files total {byte_count / 2**20:,.0f} MiB, over the limit of {MAX_UPLOAD_BYTES // 2**20} MiB. "
            f"Narrow ship.include or add to ship.exclude; the largest is {largest_path}"
        )
