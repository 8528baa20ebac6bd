"""Downloads, from a server on loopback."""

import hashlib
import logging
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from archwright import InputError
from archwright.workers.data.cache import get_cache_directory
from archwright.workers.data.downloads import DOWNLOAD_SOURCES, locate_data
from tests.helpers.files import write_files
from tests.helpers.waiting import find_free_port


@pytest.fixture
def mirror_directory(tmp_path, monkeypatch):
    """Serve an empty directory as `ARCHWRIGHT_MIRROR`."""
    directory = tmp_path / "mirror"
    directory.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        monkeypatch.setenv("ARCHWRIGHT_MIRROR", f"http://127.0.0.1:{server.server_port}")
        yield directory
        server.shutdown()


def list_cached_files():
    return [path for path in get_cache_directory().rglob("*") if path.is_file()]


def test_locate_data_downloads_ptb_once_and_logs_progress(mirror_directory, data_directory, caplog):
    (mirror_directory / "ptb").symlink_to(data_directory / "ptb")
    with caplog.at_level(logging.INFO, "archwright"):
        locate_data("ptb")
    assert "downloading ptb.train.txt [##########] 100%" in caplog.messages
    (mirror_directory / "ptb").unlink()
    assert (locate_data("ptb") / "ptb.test.txt").read_bytes() == (data_directory / "ptb/ptb.test.txt").read_bytes()


def test_locate_data_extracts_an_archive_into_private_files(mirror_directory, tmp_path, monkeypatch):
    write_files(tmp_path / "content", {"batches/names.txt": "airplane"})
    archive = Path(shutil.make_archive(mirror_directory / "cifar10/cifar-10-binary", "gztar", tmp_path / "content"))
    checksum = f"md5:{hashlib.md5(archive.read_bytes()).hexdigest()}"
    monkeypatch.setitem(DOWNLOAD_SOURCES["cifar10"].checksums, archive.name, checksum)
    assert (locate_data("cifar10") / "batches/names.txt").read_text() == "airplane"
    assert {file.stat().st_mode & 0o777 for file in list_cached_files()} == {0o600}


def test_locate_data_discards_a_file_with_the_wrong_checksum(mirror_directory):
    write_files(mirror_directory, {"ptb/ptb.train.txt": "<html>Please log in</html>"})
    with pytest.raises(InputError, match="did not match its checksum"):
        locate_data("ptb")
    assert list_cached_files() == []


def test_locate_data_names_the_files_and_their_destination_when_offline(monkeypatch):
    monkeypatch.setenv("ARCHWRIGHT_MIRROR", f"http://127.0.0.1:{find_free_port()}")
    with pytest.raises(InputError, match=f"Put train-images-idx3-ubyte.gz.* in {get_cache_directory()}/fashion-mnist"):
        locate_data("fashion-mnist")
