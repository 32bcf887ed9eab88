"""Gaussian evidence: linear discriminants and independent normal densities."""

from typing import NamedTuple

import numpy as np

from c2c_fast.kernels import Array, kernel
from c2c_fast.kernels.pairs import Pairs

# A variance below this share of its scale is rounding error, or as good as none.
NEGLIGIBLE = 1e-9


class Discriminant(NamedTuple):
    """A linear score per link, and what is needed to adapt it to rows with missing values."""

    centre: Array  # models × columns
    precision: Array  # models × columns × columns
    slope: Array  # columns × links
    intercept: Array


class Covariances(NamedTuple):
    """A packed lower triangle per model, and the variances that stand in where it has none."""

    packed: Array
    scale: Array  # per column
    stand_in: Array  # models × columns


class Densities(NamedTuple):
    """Normal log densities, height − sharpness · (value − mean)², as columns by links."""

    mean: Array
    sharpness: Array
    height: Array


@kernel
def _factorise(lower: Array, size: int, scale: Array, stand_in: Array) -> None:
    """Replace a matrix's lower triangle by its Cholesky factor.

    A column that is constant, or fixed by the columns before it, gets the variance `stand_in`.
    """
    for i in range(size):
        for j in range(i + 1):
            rest = lower[i, j]
            for m in range(j):
                rest -= lower[i, m] * lower[j, m]
            if j < i:
                lower[i, j] = rest / lower[j, j]
            else:
                regular = rest > NEGLIGIBLE * max(lower[i, i], scale[i])
                lower[i, i] = np.sqrt(rest if regular else stand_in[i])


@kernel
def _solve(lower: Array, size: int, vector: Array) -> float:
    """Overwrite `vector` with lower⁻¹ · vector, and return its squared length."""
    length = 0.0
    for i in range(size):
        rest = vector[i]
        for j in range(i):
            rest -= lower[i, j] * vector[j]
        vector[i] = rest / lower[i, i]
        length += vector[i] ** 2
    return length


@kernel
def fit_discriminants(
    covariances: Covariances, first: Array, last: Array, offset: Array, out: Discriminant
) -> None:
    """Invert each group's packed covariance, and write its links' linear discriminants.

    `offset` holds each link's class mean less its group's centre.
    """
    covariance, scale, stand_in = covariances
    _, precision, slope, intercept = out
    size, line = offset.shape[1], np.empty(offset.shape[1])
    lower, inverse = np.empty((size, size)), np.empty((size, size))
    for group in range(len(first)):
        for i in range(size):
            for j in range(i + 1):
                lower[i, j] = covariance[group, i * (i + 1) // 2 + j]
        _factorise(lower, size, scale, stand_in[group])
        for i in range(size):
            for j in range(size):
                inverse[i, j] = i == j
            _solve(lower[i:, i:], size - i, inverse[i, i:])
            for j in range(i + 1):
                total = 0.0
                for m in range(i, size):
                    total += inverse[i, m] * inverse[j, m]
                precision[group, i, j] = precision[group, j, i] = total
        for link in range(first[group], last[group]):
            line[:] = 0.0
            for i in range(size):
                for j in range(size):
                    line[j] += precision[group, i, j] * offset[link, i]
            for i in range(size):
                slope[i, link] = line[i]
                intercept[link] -= 0.5 * line[i] * offset[link, i]


@kernel
def add_discriminants(
    values: Array, model: Array, pairs: Pairs, discriminant: Discriminant, out: Array
) -> int:
    """Add each pair's discriminant, taking a missing value to be its group's centre.

    `model` is each row's index into `centre`, or -1 to skip it. Returns the number of missing
    values, for which `marginalise` must follow.
    """
    first, start = pairs
    centre, _, slope, intercept = discriminant
    n_missing = 0
    for row in range(len(model)):
        if model[row] < 0:
            continue
        scores = out[start[row] : start[row + 1]]
        own = intercept[first[row] :]
        for slot in range(len(scores)):
            scores[slot] += own[slot]
        for column in range(values.shape[1]):
            distance = values[row, column] - centre[model[row], column]
            if np.isnan(distance):
                n_missing += 1
                continue
            own = slope[column, first[row] :]
            for slot in range(len(scores)):
                scores[slot] += distance * own[slot]
    return n_missing


@kernel
def marginalise(
    values: Array, model: Array, pairs: Pairs, discriminant: Discriminant, out: Array
) -> None:
    """Correct `add_discriminants` to the discriminant of the values that each row has.

    With precision P, missing columns M and d = row − class mean, the squared distance over the
    other columns is dᵀPd less (Pd)_Mᵀ (P_MM)⁻¹ (Pd)_M, so only an M × M system is solved.
    """
    first, start = pairs
    centre, precision, slope, _ = discriminant
    size = values.shape[1]
    missing, lower = np.empty(size, np.int64), np.empty((size, size))
    pull, gap, diagonal = np.empty(size), np.empty(size), np.empty(size)
    for row in range(len(model)):
        group, n_missing = model[row], 0
        for column in range(size):
            if group >= 0 and np.isnan(values[row, column]):
                missing[n_missing] = column
                n_missing += 1
        if n_missing == 0:
            continue
        for i in range(n_missing):
            line = precision[group, missing[i]]
            for j in range(i + 1):
                lower[i, j] = line[missing[j]]
            diagonal[i], pull[i] = line[missing[i]], 0.0
            for column in range(size):
                if not np.isnan(values[row, column]):
                    pull[i] += line[column] * (values[row, column] - centre[group, column])
        _factorise(lower, n_missing, diagonal, diagonal)
        for slot in range(start[row + 1] - start[row]):
            for i in range(n_missing):
                gap[i] = pull[i] - slope[missing[i], first[row] + slot]
            out[start[row] + slot] += 0.5 * _solve(lower, n_missing, gap)


@kernel
def add_densities(values: Array, pairs: Pairs, densities: Densities, out: Array) -> None:
    """Add the log density of each value that a row has."""
    first, start = pairs
    mean, sharpness, height = densities
    for row in range(len(first)):
        scores, link = out[start[row] : start[row + 1]], first[row]
        for column in range(values.shape[1]):
            value = values[row, column]
            if np.isnan(value):
                continue
            at = mean[column, link:]
            sharp = sharpness[column, link:]
            top = height[column, link:]
            for slot in range(len(scores)):
                scores[slot] += top[slot] - sharp[slot] * (value - at[slot]) ** 2
