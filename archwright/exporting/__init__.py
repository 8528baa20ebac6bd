"""Exporting a trained model as files that can be used without Archwright."""
