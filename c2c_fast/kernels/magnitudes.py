"""Histograms on a logarithmic axis, which merge exactly and hold no row's value."""

import numpy as np

from c2c_fast.kernels import Array, kernel

BINS_PER_DOUBLING = 4
# Bin ZERO + m holds positive numbers of magnitude m, and bin ZERO - m negative ones. Magnitudes
# run from 2**-64 to 2**64, and the last bin counts NaN.
ZERO = 128 * BINS_PER_DOUBLING
MISSING = 2 * ZERO + 1
_SMALLEST = (1023 - 64) * BINS_PER_DOUBLING


@kernel
def _magnitude(bits: int) -> int:
    """Read a float's exponent and the first two bits of its fraction."""
    return min(max(((bits >> 50) & 0x1FFF) - _SMALLEST, 1), ZERO)


@kernel
def count_magnitudes(values: Array, bits: Array, histogram: Array, moments: Array) -> None:
    """Count each column's values by bin, and add up the values and their squares."""
    for column in range(values.shape[1]):
        counts, total, squares = histogram[column], 0.0, 0.0
        for row in range(len(values)):
            value, size = values[row, column], _magnitude(bits[row, column])
            if np.isnan(value):
                counts[MISSING] += 1
                continue
            counts[np.uint64(ZERO + size * ((value > 0) - (value < 0)))] += 1
            total += value
            squares += value * value
        moments[column, 0] += total
        moments[column, 1] += squares


@kernel
def sum_magnitudes(values: Array, bits: Array, label: Array, sums: Array) -> None:
    """Count each class's values that are not 0, and add up their magnitudes, column by column."""
    for row in range(len(values)):
        for column in range(values.shape[1]):
            is_counted = abs(values[row, column]) > 0
            sums[label[row], column, 0] += is_counted
            sums[label[row], column, 1] += is_counted * _magnitude(bits[row, column])
