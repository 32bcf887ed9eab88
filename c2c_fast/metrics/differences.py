"""Differences between two methods on the same rows, with standard errors."""

import math

import numpy as np

from c2c_fast.kernels import Array
from c2c_fast.kernels.judging import cluster_differences


def mean_difference(ours: Array, theirs: Array, weight: Array, unit: Array) -> tuple[float, float]:
    """Return the weighted mean of `ours - theirs` and its standard error, clustered by unit.

    Rows where either is NaN are left out. With too few rows the results are NaN.
    """
    by_unit = np.zeros((int(unit.max(initial=0)) + 1, 2))
    mean, squares, total, n_units = cluster_differences(ours, theirs, weight, unit, by_unit)
    if n_units < 2:
        return mean, math.nan
    return mean, math.sqrt(squares * n_units / (n_units - 1)) / total
