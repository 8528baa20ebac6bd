"""The lease's duration, the selection of a store, and the stored spellings of blob keys."""

import pytest

from archwright import InputError
from archwright.storage import blob_keys
from archwright.storage.base import get_lease_seconds, open_store


@pytest.mark.parametrize(("value", "expected_seconds"), [("", 10), ("2.5", 2.5), ("0.1", 0.1), ("3600", 3600)])
def test_get_lease_seconds_reads_the_environment(monkeypatch, value, expected_seconds):
    monkeypatch.setenv("ARCHWRIGHT_LEASE_SECONDS", value)
    assert get_lease_seconds() == expected_seconds


@pytest.mark.parametrize("value", ["0", "-1", "3601", "nan", "inf", "10s"])
def test_get_lease_seconds_rejects_an_invalid_value(monkeypatch, value):
    monkeypatch.setenv("ARCHWRIGHT_LEASE_SECONDS", value)
    with pytest.raises(
        InputError, match=f"^ARCHWRIGHT_LEASE_SECONDS must be a number from 0.1 to 3600, got '{value}'$"
    ):
        get_lease_seconds()


def test_open_store_rejects_an_unknown_scheme_without_quoting_the_url():
    with pytest.raises(InputError, match=r"^a store's URL must start with sqlite:///, redis:// or rediss://$"):
        open_store("postgres://user:s3cret@127.0.0.1/jobs")


def test_blob_keys_keep_their_stored_spellings():
    assert blob_keys.METADATA_KEY == "facts"
    assert blob_keys.ARCHIVE_KEY == "bundle"
    assert blob_keys.get_weights_key(-2) == "weights/-2"
    assert blob_keys.get_checkpoint_key(7) == "child/7"
    assert blob_keys.get_shard_key(0) == "shard/0"
