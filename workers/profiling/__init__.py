"""Measurement of the costs of a model: parameters, FLOPs and latency."""
