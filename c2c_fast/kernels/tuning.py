"""Kernels of `auto`: normal scores, and the fit of its trust in each kind of evidence."""

import numpy as np

from c2c_fast.kernels import Array, kernel


@kernel
def interpolate(values: Array, knots: Array, scores: Array, out: Array) -> None:
    """Map each column through its `knots` to its `scores`, linearly, and flat beyond the ends."""
    for row in range(len(values)):
        for column in range(values.shape[1]):
            value, low, size = values[row, column], 0, knots.shape[1] - 1
            while size > 1:
                half = size >> 1
                low += half * (knots[column, low + half] <= value)
                size -= half
            width = knots[column, low + 1] - knots[column, low]
            part = min(max((value - knots[column, low]) / width, 0.0), 1.0) if width > 0 else 0.0
            score = scores[column, low] + part * (scores[column, low + 1] - scores[column, low])
            out[row, column] = np.nan if np.isnan(value) else score


@kernel
def add_derivatives(
    probability: Array,
    start: Array,
    true_pair: Array,
    weight: Array,
    terms: Array,
    gradient: Array,
    hessian: Array,
) -> None:
    """Add the derivatives of the log loss by the factors of `terms`, which is terms by pairs."""
    mean = np.empty(len(terms))
    for row in range(len(weight)):
        shares = probability[start[row] : start[row + 1]]
        for i in range(len(terms)):
            left, total = terms[i, start[row] :], 0.0
            for slot in range(len(shares)):
                total += shares[slot] * left[slot]
            mean[i] = total
            gradient[i] += weight[row] * (total - terms[i, true_pair[row]])
            for j in range(i + 1):
                right, total = terms[j, start[row] :], 0.0
                for slot in range(len(shares)):
                    total += shares[slot] * left[slot] * right[slot]
                hessian[i, j] += weight[row] * (total - mean[i] * mean[j])
                hessian[j, i] = hessian[i, j]


@kernel
def lift_lowest(scores: Array, start: Array, widest_gap: float) -> None:
    """Raise each score to at least its row's highest less `widest_gap`."""
    for row in range(len(start) - 1):
        segment, top = scores[start[row] : start[row + 1]], -np.inf
        for slot in range(len(segment)):
            top = max(top, segment[slot])
        for slot in range(len(segment)):
            segment[slot] = max(segment[slot], top - widest_gap)
