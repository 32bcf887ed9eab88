"""Differences between two methods on the same rows, with standard errors."""

import math

import numpy as np

from c2c_fast.kernels import Array


def mean_difference(ours: Array, theirs: Array, weight: Array, unit: Array) -> tuple[float, float]:
    """Return the weighted mean of `ours - theirs` and its standard error, clustered by unit.

    Rows where either is NaN are left out. With too few rows the results are NaN.
    """
    difference = np.subtract(ours, theirs, dtype=np.float64)
    if np.isnan(difference).any():
        known = ~np.isnan(difference)
        difference = difference[known]
        weight = weight[known]
        unit = unit[known]
    total = weight.sum()
    if total == 0:
        return math.nan, math.nan
    mean = float((difference * weight).sum() / total)
    by_unit = np.bincount(unit, (difference - mean) * weight)
    is_present = np.zeros(len(by_unit), bool)
    is_present[unit] = True
    n_units = int(np.count_nonzero(is_present))
    if n_units < 2:
        return mean, math.nan
    return mean, math.sqrt(np.square(by_unit).sum() * n_units / (n_units - 1)) / float(total)
