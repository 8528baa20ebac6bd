"""Prediction targets of supervised tasks: their loss and metrics."""
