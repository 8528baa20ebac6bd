"""Optimizers, learning-rate schedules and norm constraints, for models and for the controller."""
