"""Tasks: what an architecture is trained on, and how it is scored."""
