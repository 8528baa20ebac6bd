"""Behavior specific to the SQLite store: its URLs, and files that are not stores."""

import sqlite3
from contextlib import closing

import pytest

from archwright import InputError
from archwright.storage.base import open_store


@pytest.mark.parametrize(
    ("url", "expected_path"),
    [
        ("sqlite://jobs.db", "current/jobs.db"),
        ("sqlite:///jobs.db", "current/jobs.db"),
        ("sqlite:///./data/jobs.db", "current/data/jobs.db"),
        ("sqlite:///~/jobs.db", "home/jobs.db"),
        ("sqlite://{tmp_path}/jobs.db", "jobs.db"),
        ("sqlite:///{tmp_path}/jobs.db", "jobs.db"),
        ("sqlite:///{tmp_path}/a b%41?x#.db", "a b%41?x#.db"),
    ],
)
def test_open_store_resolves_the_path_in_the_url(tmp_path, monkeypatch, url, expected_path):
    (tmp_path / "current").mkdir()
    monkeypatch.chdir(tmp_path / "current")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    store = open_store(url.format(tmp_path=tmp_path))
    assert store.url == f"sqlite://{tmp_path / expected_path}"
    assert (tmp_path / expected_path).stat().st_size > 0


def write_text_file(file):
    file.write_text("some notes\n" * 100)


def write_unrelated_database(file):
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("CREATE TABLE jobs (title)")


@pytest.mark.parametrize("write_file", [write_text_file, write_unrelated_database])
def test_open_store_rejects_a_file_that_is_not_a_store_without_changing_it(tmp_path, write_file):
    file = tmp_path / "other.db"
    write_file(file)
    original_content = file.read_bytes()
    with pytest.raises(InputError, match="can't open the store"):
        open_store(f"sqlite:///{file}")
    assert file.read_bytes() == original_content
