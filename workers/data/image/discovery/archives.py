"""Extraction of zip and tar archives into the cache."""

import hashlib
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from typing import IO

from archwright.core.errors import InputError
from archwright.workers.data import cache

MAX_EXTRACTED_BYTES = 64 * 2**30
MAX_MEMBER_COUNT = 2_000_000
_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst")
_READ_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, LZMAError, EOFError, RuntimeError, KeyError)


@dataclass(frozen=True)
class _Member:
    name: str
    size_bytes: int
    open_stream: Callable[[], IO[bytes] | None]


def is_archive(path: Path) -> bool:
    """Return whether `path` is a file that is named like a zip or tar archive."""
    return path.name.lower().endswith(_SUFFIXES) and path.is_file()


def extract_archive(path: Path) -> Path:
    """Return the cache directory that holds the archive's files, extracting them if the archive is new or changed.

    The directory is created atomically, and holds only regular files.

    Raises:
        InputError: The archive is damaged or encrypted, exceeds a limit, or has a member that points outside it.
    """
    file_stat = path.stat()
    cache_directory = cache.get_cache_directory()
    source_hash = _hash_value(str(path.resolve()))
    version_hash = _hash_value((file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns))
    entry = cache_directory / "archives" / source_hash / version_hash
    cache.create_entry(cache_directory, entry, partial(_write_members, path))
    cache.remove_stale_versions(entry)
    return entry


def _hash_value(value: object) -> str:
    return hashlib.blake2b(ascii(value).encode(), digest_size=12).hexdigest()


def _write_members(path: Path, directory: Path) -> None:
    open_archive = _open_zip if path.suffix.lower() == ".zip" else _open_tar
    try:
        with open_archive(path) as members:
            for member in _validate_members(path, members, shutil.disk_usage(directory).free):
                destination = directory / member.name
                destination.parent.mkdir(parents=True, exist_ok=True)
                source = member.open_stream()
                assert source is not None
                with source, destination.open("wb") as output:
                    shutil.copyfileobj(source, output)
    except (*_READ_ERRORS, OSError) as error:
        if cache.is_out_of_space(error):
            raise
        raise InputError(f"{path} can't be extracted: {error}") from error


def _validate_members(path: Path, members: Iterator[_Member], free_bytes: int) -> list[_Member]:
    valid_members: list[_Member] = []
    total_bytes = 0
    for member in members:
        name = PurePosixPath(member.name.replace("\\", "/"))
        if name.is_absolute() or ".." in name.parts:
            raise InputError(f"{path} has a member outside its own directory: {member.name!r}")
        valid_members.append(replace(member, name=str(name)))
        total_bytes += member.size_bytes
        if total_bytes > MAX_EXTRACTED_BYTES or len(valid_members) > MAX_MEMBER_COUNT:
            raise InputError(
                f"{path} is over the limit of {MAX_EXTRACTED_BYTES / 2**30:g} GiB or {MAX_MEMBER_COUNT:,} files "
                "when extracted; extract it manually and set task.data to the directory"
            )
    if total_bytes > free_bytes:
        raise InputError(
            f"{path} needs {total_bytes:,} bytes, but the disk of ARCHWRIGHT_CACHE has {free_bytes:,} free"
        )
    return valid_members


@contextmanager
def _open_zip(path: Path) -> Iterator[Iterator[_Member]]:
    with zipfile.ZipFile(path) as archive:
        files = (info for info in archive.infolist() if not info.filename.endswith(("/", "\\")))
        yield (_Member(_decode_zip_name(info), info.file_size, partial(archive.open, info)) for info in files)


def _decode_zip_name(info: zipfile.ZipInfo) -> str:
    """Return a member's name. macOS and Linux omit the UTF-8 flag, so zipfile decodes the name as cp437."""
    try:
        return info.filename.encode("cp437").decode()
    except UnicodeError:
        return info.filename


@contextmanager
def _open_tar(path: Path) -> Iterator[Iterator[_Member]]:
    with tarfile.open(path) as archive:
        yield _iterate_tar_members(path, archive)


def _iterate_tar_members(path: Path, archive: tarfile.TarFile) -> Iterator[_Member]:
    """Yield the files, and each link as a copy of its target, so that nothing extracted points outside."""
    files = {}
    links = []
    for info in archive:
        if info.isfile():
            files[os.path.normpath(info.name)] = info
            yield _Member(info.name, info.size, partial(archive.extractfile, info))
        elif not info.isdir():
            links.append(info)
    for link in links:
        link_directory = PurePosixPath(link.name).parent if link.issym() else PurePosixPath()
        target = files.get(os.path.normpath(link_directory / link.linkname))
        if target is None:
            raise InputError(f"{path}: {link.name!r} is neither a regular file nor a link to one in the archive")
        yield _Member(link.name, target.size, partial(archive.extractfile, target))
