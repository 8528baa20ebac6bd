"""The readers of the `text` and `translation` tasks."""
