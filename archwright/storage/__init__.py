"""Persistence of jobs in SQLite or Redis."""
