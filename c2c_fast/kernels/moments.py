"""Weighted first and second moments per class, in one pass.

Values are summed as distances from their class's first value. That keeps the sums accurate far
from zero, and exactly 0 for a constant.
"""

import numpy as np

from c2c_fast.kernels import Array, kernel


@kernel
def sum_marginals(values: Array, label: Array, weight: Array, out: Array) -> None:
    """Add (rows, weight, anchor, sum, sum of squares) per class and column, skipping NaN."""
    for row in range(len(label)):
        sums, w = out[label[row]], weight[row]
        for column in range(values.shape[1]):
            value = values[row, column]
            if np.isnan(value):
                continue
            if sums[column, 0] == 0:
                sums[column, 2] = value
            distance = value - sums[column, 2]
            sums[column, 0] += 1
            sums[column, 1] += w
            sums[column, 3] += w * distance
            sums[column, 4] += w * distance * distance


@kernel
def sum_scatter(
    values: Array,
    label: Array,
    weight: Array,
    rows: Array,
    total: Array,
    mean: Array,
    scatter: Array,
) -> None:
    """Write each class's mean and packed lower-triangular scatter, over rows with no NaN."""
    n_columns = values.shape[1]
    distance, sums = np.empty(n_columns), np.zeros(mean.shape)
    for row in range(len(label)):
        own, w, complete = label[row], weight[row], True
        for i in range(n_columns):
            complete &= not np.isnan(values[row, i])
        if not complete:
            continue
        for i in range(n_columns):
            if rows[own] == 0:
                mean[own, i] = values[row, i]
            distance[i] = values[row, i] - mean[own, i]
            sums[own, i] += w * distance[i]
        rows[own] += 1
        total[own] += w
        _add_outer(distance, w, scatter[own])
    for own in range(len(rows)):
        if rows[own] > 0:
            _add_outer(sums[own], -1 / total[own], scatter[own])
            for i in range(n_columns):
                mean[own, i] += sums[own, i] / total[own]


@kernel
def add_outers(vectors: Array, factor: Array, scatter: Array) -> None:
    """Add each class's `factor` times the outer product of its vector to its packed scatter."""
    for own in range(len(factor)):
        _add_outer(vectors[own], factor[own], scatter[own])


@kernel
def _add_outer(vector: Array, factor: float, packed: Array) -> None:
    position = 0
    for i in range(len(vector)):
        scaled, line = factor * vector[i], packed[position:]
        if scaled != 0:  # Most indicator columns are.
            for j in range(i + 1):
                line[j] += scaled * vector[j]
        position += i + 1


@kernel
def pool_classes(values: Array, label: Array, first: Array, last: Array, out: Array) -> None:
    """Add up the classes' rows of `values` over each range of links."""
    for group in range(len(first)):
        pooled = out[group]
        for link in range(first[group], last[group]):
            own = values[label[link]]
            for column in range(len(own)):
                pooled[column] += own[column]


@kernel
def copy_column(values: Array, matrix: Array, column: int) -> float:
    """Write a column of the matrix, and return its largest magnitude, NaN aside."""
    largest = 0.0
    for row in range(len(values)):
        matrix[row, column] = values[row]
        largest = abs(values[row]) if abs(values[row]) > largest else largest
    return largest
