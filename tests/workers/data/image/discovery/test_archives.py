"""Extraction of zip and tar archives."""

import io
import shutil
import tarfile
import zipfile

import pytest

from archwright import InputError
from archwright.workers.data.image.discovery import archives, extract_archive, is_archive


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("ARCHWRIGHT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def write_zip(file, members):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return file


def read_files(directory):
    return {str(file.relative_to(directory)): file.read_text() for file in directory.rglob("*") if file.is_file()}


@pytest.mark.parametrize("archive_format", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_extract_archive_restores_the_files(dataset, tmp_path, archive_format):
    dataset.add_images("猫", "dog")
    file = tmp_path / shutil.make_archive(str(tmp_path / "pets"), archive_format, dataset.root)
    assert is_archive(file)
    assert read_files(extract_archive(file)) == read_files(dataset.root)


def test_archive_is_extracted_again_only_when_it_changes(tmp_path):
    file = write_zip(tmp_path / "a.zip", {"cat\\0.png": "first"})
    first_directory = extract_archive(file)
    inode = (first_directory / "cat/0.png").stat().st_ino
    assert (extract_archive(file) / "cat/0.png").stat().st_ino == inode
    write_zip(file, {"dog/0.png": "the second"})
    assert read_files(extract_archive(file)) == {"dog/0.png": "the second"}
    assert not first_directory.exists()


def test_member_outside_the_archive_is_rejected(tmp_path, cache_directory):
    file = write_zip(tmp_path / "a.zip", {"cat/0.png": "", "../stray.png": ""})
    with pytest.raises(InputError, match="has a member outside"):
        extract_archive(file)
    assert read_files(cache_directory) == {}


def write_tar_with_link(file, link_target):
    with tarfile.open(file, "w") as archive:
        info = tarfile.TarInfo("cat/0.png")
        info.size = 3
        archive.addfile(info, io.BytesIO(b"cat"))
        link = tarfile.TarInfo("cat/1.png")
        link.type = tarfile.SYMTYPE
        link.linkname = link_target
        archive.addfile(link)
    return file


def test_link_inside_the_archive_is_extracted_as_a_copy(tmp_path):
    file = write_tar_with_link(tmp_path / "inside.tar", "0.png")
    assert read_files(extract_archive(file)) == {"cat/0.png": "cat", "cat/1.png": "cat"}


def test_link_outside_the_archive_is_rejected(tmp_path):
    with pytest.raises(InputError, match="nor a link to one in the archive"):
        extract_archive(write_tar_with_link(tmp_path / "outside.tar", str(tmp_path / "other.png")))


def test_archive_over_the_limit_is_rejected_before_writing(tmp_path, cache_directory, monkeypatch):
    monkeypatch.setattr(archives, "MAX_EXTRACTED_BYTES", 1000)
    with pytest.raises(InputError, match="over the limit"):
        extract_archive(write_zip(tmp_path / "a.zip", {"0.png": "0" * 600, "1.png": "0" * 600}))
    assert read_files(cache_directory) == {}


@pytest.mark.parametrize("archive_format", ["zip", "gztar"])
def test_truncated_archive_is_rejected(dataset, tmp_path, archive_format):
    dataset.add_images("cat", count=50)
    file = tmp_path / shutil.make_archive(str(tmp_path / "pets"), archive_format, dataset.root)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(InputError, match="can't be extracted"):
        extract_archive(file)
