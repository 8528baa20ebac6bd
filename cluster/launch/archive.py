"""The zip archive of a submitted job's files, which is stored with the job."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import archwright

if TYPE_CHECKING:
    from archwright.cluster.launch.uploads import Upload

# These names are part of the stored format. The archive's top level is on the cluster's `sys.path`, so the user's files
# are in a subdirectory, where they can't shadow an installed package.
_USER_FILES_DIRECTORY = "job"
_WORKING_DIRECTORY_ENTRY = "working_directory"
_PIP_PREFIX = "pip/"


def get_working_directory(upload: Upload) -> str:
    """Return the path of the job's directory inside the archive."""
    return (_USER_FILES_DIRECTORY / upload.job_directory.relative_to(upload.root)).as_posix()


def pack_archive(upload: Upload, pip_files: Mapping[str, bytes]) -> bytes:
    """Return a zip archive in which the user's files keep their paths relative to each other.

    Args:
        upload: The user's files.
        pip_files: The contents of the files that pip needs on the cluster, by path.
    """
    working_directory = get_working_directory(upload)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        archive.writestr(_WORKING_DIRECTORY_ENTRY, working_directory)
        archive.writestr(f"{working_directory}/.keep", "")  # Creates the directory even if it has no uploaded file.
        for file in upload.files:
            archive.write(file, _USER_FILES_DIRECTORY / file.relative_to(upload.root))
        for path, content in pip_files.items():
            archive.writestr(_PIP_PREFIX + path, content)
    return buffer.getvalue()


def unpack_archive(job_archive: bytes, output_directory: Path) -> Path:
    """Extract the result of `pack_archive` into `output_directory`, and return the job's directory in it."""
    with zipfile.ZipFile(io.BytesIO(job_archive)) as archive:
        archive.extractall(output_directory)
        if _WORKING_DIRECTORY_ENTRY not in archive.namelist():  # Format 1 didn't store it.
            return output_directory / _USER_FILES_DIRECTORY
        return output_directory / archive.read(_WORKING_DIRECTORY_ENTRY).decode()


def extract_pip_archive(job_archive: bytes) -> bytes | None:
    """Return a zip archive of the `pip_files` that `pack_archive` was given, or None if there were none."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(job_archive)) as archive, zipfile.ZipFile(buffer, "w") as pip_archive:
        entry_names = [name for name in archive.namelist() if name.startswith(_PIP_PREFIX)]
        if not entry_names:
            return None
        for name in entry_names:
            pip_archive.writestr(name.removeprefix(_PIP_PREFIX), archive.read(name))
    return buffer.getvalue()


def add_archwright_source(job_archive: bytes, lease_token: str) -> bytes:
    """Return `job_archive` plus Archwright's own modules, so that the cluster runs the same version as this process.

    Args:
        job_archive: The result of `pack_archive`.
        lease_token: Makes the archive unique, since Ray would unpack two jobs' identical archives to one directory.
    """
    package_directory = Path(archwright.__path__[0])
    source_files = list(package_directory.glob("*.py"))
    # Some subpackages are symbolic links in a checkout, and `rglob` follows a link only at its starting point.
    for subdirectory in package_directory.iterdir():
        source_files.extend(subdirectory.rglob("*.py"))
    buffer = io.BytesIO(job_archive)
    with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr("lease_token", lease_token)
        for file in sorted(source_files):
            archive.write(file, file.relative_to(package_directory.parent))
    return buffer.getvalue()
