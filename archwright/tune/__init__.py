"""Archwright's search in an existing Ray Tune script: `TuneConfig(search_alg=ArchwrightSearch(), ...)`."""

from archwright.tune.search import ArchwrightSearch

__all__ = ["ArchwrightSearch"]
