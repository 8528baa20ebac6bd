"""Tune's numeric domains, divided into bins: a strategy chooses a bin, and the value is sampled within it."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable
from decimal import Decimal
from numbers import Real
from statistics import NormalDist
from typing import Any

import numpy as np
from ray.tune.search import sample

from archwright.core.errors import InputError
from archwright.search_spaces.values import MAX_VALUES

INITIAL_BIN_COUNT = 32
"""The number of bins before any refinement. With a larger value, `guided` explores too little."""
NORMAL_TAIL_STDS = 4
"""Normal domains are truncated this many standard deviations from the mean, so a quantized domain is finite."""

_QUANTIZATION_RELATIVE_TOLERANCE = 1e-14
"""A value within this tolerance of a multiple of the step is treated as that multiple."""

Transform = Callable[[float], float]


class NumericDomain:
    """A `Float` or `Integer` domain with the distribution of Tune's own sampler.

    Tune draws a real number that is uniform under a transform (identity, logarithm or normal CDF), and then quantizes
    it. Bins have about equal probability, and no value lies in two of them.

    Args:
        name: Identifies the domain in error messages.
        domain: Tune's domain.

    Raises:
        InputError: If the domain has no values or its sampler is unknown.
    """

    def __init__(self, name: str, domain: sample.Float | sample.Integer) -> None:
        # Stored format: Tune pickles this class's module, name and attribute names.
        self._domain = domain
        self._is_integer = isinstance(domain, sample.Integer)
        self._step: float = 1 if self._is_integer else 0  # A continuous domain has the step 0.
        sampler = domain.sampler or domain.default_sampler_cls()
        if isinstance(sampler, sample.Quantized):
            self._step = sampler.q
            sampler = sampler.get_sampler()
        self._transform, self._inverse_transform = _get_transforms(name, sampler)

        self._lower: float = domain.lower
        self._upper: float = domain.upper
        if isinstance(sampler, sample.Normal):
            self._lower = max(self._lower, sampler.mean - NORMAL_TAIL_STDS * sampler.sd)
            self._upper = min(self._upper, sampler.mean + NORMAL_TAIL_STDS * sampler.sd)
        if not -math.inf < self._lower <= self._upper < math.inf:
            raise InputError(f"{name} needs finite bounds with lower <= upper, got {domain.domain_str}")

        # Tune floors an integer and rounds a float.
        self._rounding_offset = 0.0 if self._is_integer else 0.5
        self._multiples = self._compute_multiples()
        """The integers k for which k * step is a value of the domain. Empty for a continuous domain."""
        if self._step and not self._multiples:
            raise InputError(f"{name} has no values: its bounds are {domain.domain_str} and its step is {self._step}")
        if self._is_integer:
            self._lower = self._multiples.start * self._step
            self._upper = self._multiples.stop * self._step
        self._max_bin_count = INITIAL_BIN_COUNT
        self.edges = self._compute_edges()

    @property
    def bin_count(self) -> int:
        """The current number of bins."""
        return len(self.edges) - 1

    def refine_bins(self) -> bool:
        """Double the bin count, up to the number of values and `MAX_VALUES`. Return whether `edges` changed."""
        previous_edges = self.edges
        self._max_bin_count = min(2 * self._max_bin_count, MAX_VALUES)
        self.edges = self._compute_edges()
        return self.edges != previous_edges

    def sample_value(self, rng: np.random.Generator, bin_index: int | None = None) -> float:
        """Sample from the whole domain, or conditionally on one bin."""
        if bin_index is None:
            lower = self._lower
            upper = self._upper
        else:
            lower = self.edges[bin_index]
            upper = self.edges[bin_index + 1]
        transformed_value = rng.uniform(self._transform(lower), self._transform(upper))
        value = self._inverse_transform(transformed_value)
        if self._step:
            multiple = self._quantize_to_multiple(value)
            clipped_multiple = min(max(multiple, self._multiples[0]), self._multiples[-1])
            return self._get_value_at_multiple(clipped_multiple)
        return float(min(max(value, self._lower), self._upper))

    def iterate_values(self) -> Iterable[float]:
        """Yield every value of a discrete domain, or the bin edges of a continuous one."""
        if self._step:
            return map(self._get_value_at_multiple, self._multiples)
        return map(float, self.edges)

    def get_bin_index(self, value: float) -> int:
        """Return the index of the bin that contains `value`."""
        interior_edges = self.edges[1:-1]
        return bisect_right(interior_edges, value)

    def normalize_value(self, value: Any) -> float | None:
        """Return `value` without the rounding error of Tune's quantization, or None if it is outside the domain."""
        if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
            return None
        number: Any = value
        if self._step and not self._is_integer:
            nearest_value = self._get_value_at_multiple(round(number / self._step))
            if math.isclose(number, nearest_value, rel_tol=_QUANTIZATION_RELATIVE_TOLERANCE):
                number = nearest_value
        is_excluded_bound = self._step == 1 and number == self._domain.upper
        if self._is_integer and (number % 1 != 0 or is_excluded_bound):
            return None
        if not self._domain.is_valid(number) and not self._is_bound(number):
            return None
        return self._cast_value(number)

    def _is_bound(self, value: float) -> bool:
        """Compare with a tolerance: a bound such as `0.1 * 3` differs from its multiple of the step by rounding."""
        return math.isclose(value, self._domain.lower) or math.isclose(value, self._domain.upper)

    def _compute_multiples(self) -> range:
        if not self._step:
            return range(0)
        if not self._is_integer:
            return range(self._quantize_to_multiple(self._lower), self._quantize_to_multiple(self._upper) + 1)
        first_multiple = int(-(-self._lower // self._step))  # Ceiling division, exact for large integers.
        upper_multiple = int(self._upper // self._step)
        if self._step == 1:  # Tune excludes an integer domain's upper bound only in this case.
            return range(first_multiple, upper_multiple)
        return range(first_multiple, upper_multiple + 1)

    def _compute_edges(self) -> list[float]:
        edge_count = self._max_bin_count + 1
        transformed_edges = np.linspace(self._transform(self._lower), self._transform(self._upper), edge_count)
        edges = [self._inverse_transform(edge) for edge in transformed_edges[1:-1].tolist()]
        if self._step:
            # Align the edges with the boundaries between quantized values. In a small domain, each value is one bin.
            multiples: Iterable[int] = self._multiples
            value_count = self._multiples.stop - self._multiples.start  # `len` overflows for a very large range.
            if value_count > self._max_bin_count:
                multiples = map(self._quantize_to_multiple, edges)
            edges = [(multiple - self._rounding_offset) * self._step for multiple in multiples]
        interior_edges = {edge for edge in edges if self._lower < edge < self._upper}
        return [self._lower, *sorted(interior_edges), self._upper]

    def _quantize_to_multiple(self, value: float) -> int:
        return math.floor(value / self._step + self._rounding_offset)

    def _get_value_at_multiple(self, multiple: int) -> float:
        # Decimal arithmetic makes 3 * 0.1 equal to 0.3.
        return self._cast_value(Decimal(str(self._step)) * multiple)

    def _cast_value(self, value: Any) -> float:
        return int(value) if self._is_integer else float(value)


def _get_transforms(name: str, sampler: sample.Sampler) -> tuple[Transform, Transform]:
    """Return the function under which the sampler is uniform, and its inverse."""
    if type(sampler).__module__ == sample.__name__:  # A user's subclass may sample in any way.
        if isinstance(sampler, sample.Uniform):
            return float, float
        if isinstance(sampler, sample.LogUniform):
            return math.log, math.exp
        if isinstance(sampler, sample.Normal):
            distribution = NormalDist(sampler.mean, sampler.sd)
            return distribution.cdf, distribution.inv_cdf
    raise InputError(f"{name}: ArchwrightSearch does not support the sampler {type(sampler).__qualname__}")
