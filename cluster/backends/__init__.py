"""Execution backends: where the shards, replicas and workers of a job run."""
