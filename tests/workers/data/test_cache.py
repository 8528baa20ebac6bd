"""The cache is private, and never keeps a partial file."""

import os
import signal
import subprocess
import sys

import pytest

from archwright.workers.data import cache
from archwright.workers.data.image import decoding
from tests.workers.data.image.helpers import (
    read_dataset,
    write_class_directories,
)


@pytest.fixture
def image_directory(tmp_path):
    return write_class_directories(tmp_path / "data")


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("ARCHWRIGHT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def list_files(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


def create_entry_in_subprocess(statement):
    """Create a cache entry in a new process, where `statement` is run with the entry's partial file as `file`."""
    code = f"""
import os, resource, signal
from archwright.workers.data import cache

def write_files(directory):
    file = directory / "content"
    file.touch()
    {statement}

cache_directory = cache.get_cache_directory()
cache.create_entry(cache_directory, cache_directory / "entry", write_files)
"""
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_cache_is_private_to_the_user(cache_directory, image_directory):
    read_dataset(image_directory)
    assert list_files(cache_directory)
    paths = [cache_directory, *cache_directory.rglob("*")]
    group_and_other_permissions = 0o077
    assert [path for path in paths if path.stat().st_mode & group_and_other_permissions] == []


def test_get_cache_directory_preserves_the_mode_of_a_configured_directory(cache_directory):
    cache_directory.mkdir()
    cache_directory.chmod(0o755)
    assert cache.get_cache_directory().stat().st_mode & 0o777 == 0o755


def test_get_cache_directory_restricts_the_mode_of_the_default_directory(tmp_path, monkeypatch):
    monkeypatch.delenv("ARCHWRIGHT_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "archwright").mkdir()
    (tmp_path / "archwright").chmod(0o755)
    cache.get_cache_directory()
    assert (tmp_path / "archwright").stat().st_mode & 0o777 == 0o700


def test_get_cache_directory_removes_the_partial_files_of_a_killed_process(cache_directory):
    process = create_entry_in_subprocess("os.kill(os.getpid(), signal.SIGKILL)")
    assert process.returncode == -signal.SIGKILL
    assert list_files(cache_directory)
    cache.get_cache_directory()
    assert list_files(cache_directory) == []


def test_remove_partial_files_skips_those_of_a_running_process(cache_directory):
    with cache.open_partial_directory(cache_directory) as partial_directory:
        cache.remove_partial_files(cache_directory)
        assert partial_directory.is_dir()


def test_create_entry_reports_a_failed_write_and_leaves_no_file(cache_directory):
    process = create_entry_in_subprocess("resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9)); file.write_text('x' * 99)")
    assert process.returncode == 1
    assert "ArchwrightError: can't write to the cache" in process.stderr
    assert "set ARCHWRIGHT_CACHE" in process.stderr
    assert list_files(cache_directory) == []


def test_interrupt_during_decoding_leaves_no_file(cache_directory, image_directory, monkeypatch):
    decode_file = decoding.decode_file

    def interrupt_and_decode(file, size):
        if file.endswith("/20.png"):
            os.kill(os.getpid(), signal.SIGINT)
        return decode_file(file, size)

    monkeypatch.setattr(decoding, "decode_file", interrupt_and_decode)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores SIGINT.
    try:
        with pytest.raises(KeyboardInterrupt):
            read_dataset(image_directory)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert list_files(cache_directory) == []
