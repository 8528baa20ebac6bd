"""The training loop that all model tasks share, with its checkpoints and device support."""
