"""Reductions and choices over the flat array of (row, candidate) pairs."""

from typing import NamedTuple

import numpy as np

from c2c_fast.kernels import Array, kernel

_STRIDE = 16
# Probabilities this close are tied: equal means of different terms differ in their last digits.
TIE = 1e-12


class Pairs(NamedTuple):
    """Row `r` owns the pairs `start[r]:start[r + 1]`, whose links run from `first[r]` on."""

    first: Array
    start: Array


def offsets(sizes: Array) -> Array:
    """Turn the sizes of consecutive segments into their boundaries."""
    start = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=start[1:])
    return start


def cut_bounds(start: Array, n_segments: int) -> list[Array]:
    """Cut the boundaries of segments into those of parts, of which there is at least one."""
    firsts = range(0, max(len(start) - 1, 1), n_segments)
    return [start[first : first + n_segments + 1] for first in firsts]


def ranges(first: Array, start: Array) -> Array:
    """Concatenate the ranges that begin at `first` and have the segments' sizes."""
    out = np.empty(start[-1] + _STRIDE, np.uint32)
    _fill_ranges(first.astype(np.int64, copy=False), start, 1, out)
    return out[:-_STRIDE]


def owners(start: Array) -> Array:
    """Return the number of the segment that each element is in."""
    out = np.empty(start[-1] + _STRIDE, np.uint32)
    _fill_ranges(np.arange(len(start) - 1), start, 0, out)
    return out[:-_STRIDE]


@kernel
def _fill_ranges(first: Array, start: Array, step: int, out: Array) -> None:
    # Whole strides overshoot into the next segment, but are one vector store and no branch.
    for row in range(len(first)):
        for position in range(start[row], start[row + 1], _STRIDE):
            stride = out[position:]
            value = first[row] + step * (position - start[row])
            for slot in range(_STRIDE):
                stride[slot] = value + step * slot


@kernel
def find_links(group: Array, code: Array, link_start: Array, link_code: Array, out: Array) -> None:
    """Write the link from each row's group to its code, or -1."""
    for row in range(len(out)):
        low = link_start[group[row]]
        size = link_start[group[row] + 1] - link_start[group[row]]
        while size > 1:
            half = size >> 1
            low += half * (link_code[low + half] <= code[row])
            size -= half
        out[row] = low if link_code[low] == code[row] else -1


@kernel
def copy_ranges(values: Array, first: Array, start: Array, out: Array) -> None:
    """Fill each segment with the values from its `first` on."""
    for row in range(len(first)):
        segment, own = out[start[row] : start[row + 1]], values[first[row] :]
        for slot in range(len(segment)):
            segment[slot] = own[slot]


@kernel
def add_by_link(values: Array, pairs: Pairs, new_link: Array, new: Pairs, out: Array) -> None:
    """Add each pair's value to the same row's pair that has its `new_link`."""
    for row in range(len(pairs.first)):
        own = values[pairs.start[row] : pairs.start[row + 1]]
        links, shift = new_link[pairs.first[row] :], new.start[row] - new.first[row]
        for slot in range(len(own)):
            out[np.uint64(shift + links[slot])] += own[slot]


def sort_by_key(keys: Array, n_keys: int) -> tuple[Array, Array]:
    """Return a stable order of small integer keys, and the boundaries of each key in it."""
    start = offsets(np.bincount(keys, minlength=n_keys))
    order = np.empty(len(keys), np.uint32)
    _place(keys.astype(np.int32, copy=False), start[:-1].copy(), order)
    return order, start


@kernel
def _place(keys: Array, cursor: Array, order: Array) -> None:
    for row in range(len(keys)):
        order[cursor[keys[row]]] = row
        cursor[keys[row]] += 1


def softmax(scores: Array, start: Array, widest_gap: float = np.inf) -> Array:
    """Turn each row's log scores into probabilities, in place. See `_below_highest`."""
    _below_highest(scores, start, widest_gap)
    np.exp(scores, out=scores)  # NumPy's is vectorised; Numba's is not.
    normalise(scores, start)
    return scores


@kernel
def _below_highest(scores: Array, start: Array, widest_gap: float) -> None:
    """Subtract each row's highest score, and leave none further than `widest_gap` below it."""
    for row in range(len(start) - 1):
        segment = scores[start[row] : start[row + 1]]
        top = -np.inf
        for slot in range(len(segment)):
            top = segment[slot] if segment[slot] > top else top
        for slot in range(len(segment)):
            gap = segment[slot] - top
            segment[slot] = -widest_gap if gap < -widest_gap else gap  # NaN stays NaN.


@kernel
def normalise(values: Array, start: Array) -> None:
    """Scale each row's values to sum to 1, in place. A row of zeros gets equal shares."""
    for row in range(len(start) - 1):
        segment = values[start[row] : start[row + 1]]
        total = 0.0
        for slot in range(len(segment)):
            total += segment[slot]
        for slot in range(len(segment)):
            segment[slot] = 1 / len(segment) if total == 0 else segment[slot] / total


@kernel
def pick_best(values: Array, start: Array, out: Array) -> None:
    """Write the position of each row's largest value; of equal ones, the first."""
    for row in range(len(out)):
        segment = values[start[row] : start[row + 1]]
        best, top = 0, -np.inf
        for slot in range(len(segment)):
            if segment[slot] > top:
                best, top = slot, segment[slot]
        out[row] = start[row] + best


@kernel
def break_ties(values: Array, start: Array, uniform: Array, best: Array) -> None:
    """Move each row's `best` to one of the values that tie with it, with equal chances."""
    for row in range(len(best)):
        level = values[best[row]] - TIE
        n_tied = 0
        for pair in range(start[row], start[row + 1]):
            n_tied += values[pair] >= level
        to_pass = int(uniform[row] * n_tied)
        for pair in range(start[row], start[row + 1]):
            if values[pair] >= level:
                if to_pass == 0:
                    best[row] = pair
                to_pass -= 1


@kernel
def pick_random(probability: Array, start: Array, uniform: Array, out: Array) -> None:
    """Write the position at which each row's running sum passes its `uniform` number."""
    for row in range(len(out)):
        left, out[row] = uniform[row], start[row]
        for pair in range(start[row], start[row + 1]):
            if probability[pair] > 0:
                out[row] = pair
                left -= probability[pair]
                if left < 0:
                    break


@kernel
def add_scaled(values: Array, factor: float, out: Array) -> None:
    """Add `factor` times the values, with no temporary array."""
    for pair in range(len(out)):
        out[pair] += factor * values[pair]


@kernel
def mark_kept(
    values: Array, start: Array, above: float, all_best: bool, is_kept: Array, n_kept: Array
) -> None:
    """Mark each row's values over `above`, and its first best or `all_best`. NaN is kept."""
    for row in range(len(n_kept)):
        pairs = range(np.uint64(start[row]), np.uint64(start[row + 1]))
        top, count, wants_best = -np.inf, 0, True
        for pair in pairs:
            top = values[pair] if values[pair] > top else top
        for pair in pairs:
            is_best = wants_best & (values[pair] == top)
            wants_best &= all_best | (not is_best)
            is_kept[pair] = is_best | (not values[pair] <= above)
            count += is_kept[pair]
        n_kept[row] = count


@kernel
def count_sums_above(values: Array, start: Array, limit: float) -> int:
    """Count the rows whose values add up to more than a limit."""
    count = 0
    for row in range(len(start) - 1):
        total = 0.0
        for pair in range(np.uint64(start[row]), np.uint64(start[row + 1])):
            total += values[pair]
        count += total > limit
    return count


def safe_log(values: Array) -> Array:
    """Take logarithms, with −∞ for 0 and no warning."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(values))


def ratio(top: Array, bottom: Array | float) -> Array:
    """Divide where `bottom` is positive, and give 0 elsewhere."""
    is_positive = np.greater(bottom, 0)
    return np.where(is_positive, top / np.where(is_positive, bottom, 1), 0.0)
