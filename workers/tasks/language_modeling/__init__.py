"""The `text` task: language modeling by word or by character."""
