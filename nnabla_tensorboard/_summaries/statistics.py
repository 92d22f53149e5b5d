"""An array's statistics, for norms and layer records."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np


class Statistics(NamedTuple):
    """All but `non_finite` are of the finite values, and NaN if there are none."""

    low: float
    high: float
    mean: float
    spread: float  # The standard deviation.
    norm: float  # L2.
    non_finite: int


def measure(values: np.ndarray) -> Statistics:
    finite = values[np.isfinite(values)].astype(np.float64)
    if not finite.size:
        return Statistics(math.nan, math.nan, math.nan, math.nan, math.nan, values.size)
    norm = math.sqrt(np.einsum("i,i", finite, finite))
    return Statistics(finite.min(), finite.max(), finite.mean(), finite.std(), norm, values.size - finite.size)
