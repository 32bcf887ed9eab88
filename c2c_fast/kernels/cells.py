"""Weighted sums over the rows of cells, spread over the cells' candidates.

Each row adds its weight times these *terms*: 1; then for each value whether it is there; then each
value; then each square. A missing value is NaN, and adds nothing. Sums may take only the first few.
Both `weights` and `values` have a row for each kind, and a column for each row of data.
"""

from typing import NamedTuple

import numpy as np

from c2c_fast.kernels import Array, kernel


class Spread(NamedTuple):
    """Row `r` goes to `size[r]` slots from `slot[r]` on, by the `probability` from `first[r]` on.

    A row of NaN goes whole to the slot after those.
    """

    slot: Array
    size: Array
    first: Array
    probability: Array

    def of_rows(self, span: slice) -> "Spread":
        return Spread(self.slot[span], self.size[span], self.first[span], self.probability)


class OpenUnit(NamedTuple):
    """The sums of a cluster or stratum whose last row has not come yet."""

    sums: Array  # outputs × terms
    weight: Array  # per domain
    is_touched: Array  # per output
    touched: Array  # their number, and then those outputs


@kernel
def _fill_terms(values: Array, row: int, terms: Array) -> None:
    terms[0], n_values = 1.0, len(values)
    for at in range(n_values):
        is_there = not np.isnan(values[at, row])
        value = values[at, row] if is_there else 0.0
        terms[1 + at], terms[1 + n_values + at] = is_there, value
        terms[1 + 2 * n_values + at] = value * value


@kernel
def sum_weights(cell: Array, weight: Array, out: Array) -> None:
    """Add to each cell its rows, those with a positive weight, their weights and the squares."""
    for row in range(len(cell)):
        at, own = np.uint32(cell[row]), weight[row]
        out[at, 0] += 1.0
        out[at, 1] += own > 0
        out[at, 2] += own
        out[at, 3] += own * own


@kernel
def _sum_cells_once(cell: Array, weight: Array, values: Array, out: Array) -> None:
    """With one kind of weight, a pass for each value has no inner loop, and is thrice as fast."""
    n_values, n_terms = len(values), out.shape[1]
    for row in range(len(cell)):
        out[np.uint32(cell[row]), 0, 0] += weight[row]
    for own in range(n_values):
        present, total, squares = 1 + own, 1 + n_values + own, 1 + 2 * n_values + own
        for row in range(len(cell)):
            at, value = np.uint32(cell[row]), values[own, row]
            if not np.isnan(value):
                out[at, present, 0] += weight[row]
                out[at, total, 0] += value * weight[row]
                if squares < n_terms:
                    out[at, squares, 0] += value * value * weight[row]


@kernel
def sum_cells(cell: Array, weights: Array, values: Array, out: Array) -> None:
    """Add each row to its cell. `out` is cells by terms by kinds of `weights`."""
    if len(weights) == 1 and out.shape[1] > 2 * len(values):
        _sum_cells_once(cell, weights[0], values, out)
        return
    terms, own = np.empty(1 + 3 * len(values)), np.empty(len(weights))
    for row in range(len(cell)):
        _fill_terms(values, row, terms)
        for kind in range(len(own)):
            own[kind] = weights[kind, row]
        at = np.uint32(cell[row])
        for term in range(out.shape[1]):
            factor = terms[term]
            for kind in range(len(own)):
                out[at, term, kind] += factor * own[kind]


@kernel
def sum_slots(rows: Spread, weights: Array, values: Array, out: Array, squared: Array) -> None:
    """Add each row to its slots, times its probabilities. `squared`, unless empty, takes squares.

    The columns of both are terms by kinds of `weights`, flattened.
    """
    terms, amounts = np.empty(1 + 3 * len(values)), np.empty(out.shape[1])
    n_weights = len(weights)
    for row in range(len(rows.slot)):
        _fill_terms(values, row, terms)
        for kind in range(n_weights):
            amounts[kind] = weights[kind, row]
        for term in range(1, len(amounts) // n_weights):
            for kind in range(n_weights):
                amounts[np.uint32(term * n_weights + kind)] = terms[term] * amounts[kind]
        first, size = rows.first[row], rows.size[row]
        has_failed = np.isnan(rows.probability[first])
        for place in range(size if has_failed else 0, size + has_failed):
            slot = rows.slot[row] + place
            share = 1.0 if has_failed else rows.probability[first + place]
            for at in range(len(amounts)):
                out[slot, at] += share * amounts[at]
            if len(squared):
                for at in range(len(amounts)):
                    squared[slot, at] += share * share * amounts[at]


@kernel
def square_units(
    rows: Spread,
    weight: Array,
    values: Array,
    factor: Array,
    output: Array,
    domain: Array,
    unit: OpenUnit,
    out: Array,
) -> None:
    """Sum consecutive rows up to one that has a `factor`, and add that times the sums' products.

    Slots add up by their `output`, each of which is in a `domain`. The columns of `out` follow the
    terms: count²; present², present · total and total² for each value; and count · domain's weight.
    """
    terms, n_values = np.empty(1 + 3 * len(values)), len(values)
    sums, touched = unit.sums, unit.touched
    for row in range(len(rows.slot)):
        _fill_terms(values, row, terms)
        first, size = rows.first[row], rows.size[row]
        has_failed = np.isnan(rows.probability[first])
        unit.weight[domain[output[rows.slot[row]]]] += weight[row]
        for place in range(size if has_failed else 0, size + has_failed):
            own = output[rows.slot[row] + place]
            amount = weight[row] * (1.0 if has_failed else rows.probability[first + place])
            touched[touched[0] + 1] = own
            touched[0] += not unit.is_touched[own]
            unit.is_touched[own] = True
            for term in range(sums.shape[1]):
                sums[own, term] += amount * terms[term]
        if factor[row] == 0:
            continue
        for place in range(1, touched[0] + 1):
            own = touched[place]
            count = factor[row] * sums[own, 0]
            out[own, 0] += count * sums[own, 0]
            out[own, 1 + 3 * n_values] += count * unit.weight[domain[own]]
            for at in range(1, 1 + n_values):
                present, total = sums[own, at], sums[own, at + n_values]
                out[own, at] += factor[row] * present * present
                out[own, at + n_values] += factor[row] * present * total
                out[own, at + 2 * n_values] += factor[row] * total * total
                sums[own, at] = sums[own, at + n_values] = 0.0
            sums[own, 0], unit.is_touched[own] = 0.0, False
        for place in range(1, touched[0] + 1):
            unit.weight[domain[touched[place]]] = 0.0
        touched[0] = 0


@kernel
def add_rows(rows: Array, place: Array, out: Array) -> None:
    """Add each row of a matrix to the row of `out` at its `place`."""
    for row in range(len(place)):
        own = place[row]
        for column in range(out.shape[1]):
            out[own, column] += rows[row, column]


@kernel
def mean_square(start: Array, link: Array, loading: Array, draws: Array, out: Array) -> None:
    """Write, for each segment, the mean square over the draws of Σ loading · the link's draw."""
    total = np.empty(draws.shape[1])
    for segment in range(len(out)):
        total[:] = 0.0
        for slot in range(start[segment], start[segment + 1]):
            own, factor = draws[link[slot]], loading[slot]
            for draw in range(len(total)):
                total[draw] += factor * own[draw]
        squares = 0.0
        for draw in range(len(total)):
            squares += total[draw] ** 2
        out[segment] = squares / len(total)
