"""The reader of the `table` task."""
