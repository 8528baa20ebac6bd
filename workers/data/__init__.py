"""Data readers: from the files that `task.data` names to a `Dataset` with its splits and metadata."""
