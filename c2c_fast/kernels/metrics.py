"""Reduce each row's probabilities to the few numbers that the metrics need."""

from typing import NamedTuple

import numpy as np

from c2c_fast.kernels import Array, kernel
from c2c_fast.kernels.pairs import Pairs


class Truths(NamedTuple):
    """Per row: its true link or -1; its `best` pair, or -1 if it is guessed at random."""

    true_link: Array
    best: Array
    coverage: Array  # the chance that the true code is a candidate
    weight: Array
    squares: Array  # of the weights of the rows that it stands for


class Summaries(NamedTuple):
    """Sums over rows."""

    expected: Array  # the weight that each link gets
    chance: Array  # per link: the sum of the squares of its rows' own surpluses
    calibration: Array  # (weight, confidence, hits) × levels of confidence
    histogram: Array  # of all probabilities


@kernel
def reduce_rows(
    probability: Array, pairs: Pairs, truths: Truths, out: Array, summaries: Summaries
) -> None:
    """Write (weight, p, hit, squares, confidence) per row. A row of NaN gets weight 0."""
    first, start = pairs
    true_link, best, coverage, weight, squared_weight = truths
    expected, chance, calibration, histogram = summaries
    n_levels, n_bins = calibration.shape[1], len(histogram)
    for row in range(len(weight)):
        shares, w = probability[start[row] : start[row + 1]], weight[row]
        if np.isnan(shares[0]):
            out[:, row] = np.nan
            out[0, row] = 0
            continue
        totals, noise, squares = expected[first[row] :], chance[first[row] :], 0.0
        for slot in range(len(shares)):
            squares += shares[slot] ** 2
            totals[slot] += w * shares[slot]
            noise[slot] += squared_weight[row] * shares[slot] ** 2
            histogram[max(min(int(shares[slot] * n_bins), n_bins - 1), 0)] += w
        true_slot = true_link[row] - first[row]
        p = shares[true_slot] if true_link[row] >= 0 else 0.0
        if true_link[row] >= 0:
            noise[true_slot] += squared_weight[row] * (1 - 2 * p)
        hit, confidence = p, squares
        if best[row] >= 0:
            hit = 1.0 if true_link[row] >= 0 and best[row] - start[row] == true_slot else 0.0
            confidence = probability[best[row]]
        confidence *= coverage[row]
        out[0, row] = w
        out[1, row] = p
        out[2, row] = hit
        out[3, row] = squares
        out[4, row] = confidence
        level = max(min(int(confidence * n_levels + 1e-9), n_levels - 1), 0)
        calibration[0, level] += w
        calibration[1, level] += w * confidence
        calibration[2, level] += w * hit


@kernel
def add_truths(probability: Array, own: int, true_class: Array, p: Array) -> None:
    """Add one class's probabilities to the p of its own rows, and NaN where they are invalid."""
    for row in range(len(p)):
        value = probability[row]
        is_valid = (value >= 0) & (value <= 1 + 1e-6)
        p[row] += (value if true_class[row] == own else 0.0) if is_valid else np.nan


@kernel
def keep_best(probability: Array, own: int, top: Array, best: Array) -> None:
    """Make one class the `best` of the rows in which it is above their `top` so far."""
    for row in range(len(top)):
        best[row] = own if probability[row] > top[row] else best[row]
        top[row] = max(probability[row], top[row])


@kernel
def cluster_differences(
    ours: Array, theirs: Array, weight: Array, unit: Array, by_unit: Array
) -> tuple[float, float, float, int]:
    """Return the mean difference, the units' squared residuals, the weight and the units."""
    summed, total = 0.0, 0.0
    for row in range(len(weight)):
        difference = weight[row] * (np.float64(ours[row]) - theirs[row])
        if not np.isnan(difference):
            by_unit[unit[row], 0] += difference
            by_unit[unit[row], 1] += weight[row]
            summed += difference
            total += weight[row]
    mean, squares, n_units = np.float64(summed) / total, 0.0, 0
    for own in range(len(by_unit)):
        squares += (by_unit[own, 0] - mean * by_unit[own, 1]) ** 2
        n_units += by_unit[own, 1] > 0
    return float(mean), squares, total, n_units
