"""Benchmarks of speed, accuracy and fault tolerance. Run them from a checkout, as `python -m benchmarks.NAME`."""
