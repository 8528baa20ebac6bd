"""The keys of a job's blobs. Their spellings are part of the stored format."""

METADATA_KEY = "facts"
"""The dataset's metadata, as JSON."""
ARCHIVE_KEY = "bundle"
"""The zip archive of a submitted job's files."""


def get_weights_key(trial_id: int) -> str:
    """Return the key of a finished trial's model weights."""
    return f"weights/{trial_id}"


def get_checkpoint_key(trial_id: int) -> str:
    """Return the key of a running trial's latest checkpoint."""
    return f"child/{trial_id}"


def get_shard_key(index: int) -> str:
    """Return the key of a parameter-server shard's checkpoint."""
    return f"shard/{index}"
