"""The reader of the `images` task."""
