"""Kernels of `auto`: normal scores, and the fit of its stacking weights."""

import numpy as np

from c2c_fast.kernels import Array, kernel

_LANES = 64


@kernel
def interpolate(values: Array, knots: Array, scores: Array, out: Array) -> None:
    """Map each column through its `knots` to its `scores`, linearly, and flat beyond the ends.

    The number of knots is one more than a power of two.
    """
    value, low = np.empty(_LANES), np.empty(_LANES, np.uint64)
    for first in range(0, len(values), _LANES):
        n_lanes = min(_LANES, len(values) - first)
        for column in range(values.shape[1]):
            own, their = knots[column], scores[column]
            for lane in range(n_lanes):
                value[lane], low[lane] = values[first + lane, column], 0
            # Many searches step together, so that none waits for its own last comparison.
            half = (len(own) - 1) >> 1
            while half:
                for lane in range(n_lanes):
                    low[lane] += np.uint64(half * (own[low[lane] + np.uint64(half)] <= value[lane]))
                half >>= 1
            for lane in range(n_lanes):
                left, right = low[lane], low[lane] + np.uint64(1)
                part = (value[lane] - own[left]) / max(own[right] - own[left], 1e-300)
                part = 0.0 if part < 0 else 1.0 if part > 1 else part  # NaN stays NaN.
                out[first + lane, column] = their[left] + part * (their[right] - their[left])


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
