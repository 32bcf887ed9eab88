"""Searches of the flattened trees that scikit-learn built: forests and k-d trees."""

from typing import NamedTuple

import numpy as np

from c2c_fast.kernels import Array, kernel

# From this many columns on, boxes say little of where a point belongs, and prune little.
WIDE = 12


class Nodes(NamedTuple):
    """The nodes of decision trees. A node's left child is the next, and a leaf has `column` -1."""

    column: Array
    threshold: Array
    right: Array  # counted from its forest's first node
    vote_start: Array
    vote_slot: Array
    vote_share: Array


class Points(NamedTuple):
    """Training rows. A point stands for `copies` equal rows, whose weights sum to `weight`."""

    values: Array  # columns × points, so that leaves vectorise
    copies: Array
    slot: Array  # the place of the rows' code among the candidates
    weight: Array


class KDTree(NamedTuple):
    """Node `n` has the children 2n + 1 and 2n + 2, and holds the points `span[n]` in `box[n]`."""

    box: Array  # nodes × (lowest, highest, mean) × columns
    span: Array


@kernel
def vote_by_forest(points: Array, roots: Array, nodes: Nodes, first: int, out: Array) -> None:
    """Add the class shares of the leaf that each point reaches in each tree, from node `first`."""
    column, threshold = nodes.column[first:], nodes.threshold[first:]
    right, vote_start = nodes.right[first:], nodes.vote_start[first:]
    vote_slot, vote_share = nodes.vote_slot, nodes.vote_share
    for root in roots:  # Trees outermost, so that one tree stays in the cache.
        for row in range(len(points)):
            node = root
            while column[node] >= 0:
                node = node + 1 if points[row, column[node]] <= threshold[node] else right[node]
            for vote in range(vote_start[node], vote_start[node + 1]):
                out[row, vote_slot[vote]] += vote_share[vote]


@kernel
def _distance_to_box(point: Array, box: Array) -> float:
    total = 0.0
    for column in range(len(point)):
        total += max(box[0, column] - point[column], point[column] - box[1, column], 0.0) ** 2
    return total


@kernel
def _nearer_child(point: Array, box: Array, node: int) -> int:
    """Return the child of a node whose mean is nearer."""
    left, right, lead = box[2 * node + 1, 2], box[2 * node + 2, 2], 0.0
    for column in range(len(point)):
        lead += (point[column] - left[column]) ** 2 - (point[column] - right[column]) ** 2
    return 2 * node + 1 + (lead > 0)


@kernel
def find_leaves(queries: Array, box: Array, out: Array) -> None:
    """Write the leaf in which each query's search starts."""
    for row in range(len(queries)):
        out[row] = 0
        while 2 * out[row] + 2 < len(box):
            out[row] = _nearer_child(queries[row], box, out[row])


@kernel
def bound_points(values: Array, first: int, last: int, tree: KDTree) -> None:
    """Fill a tree that halves the points `first:last` in the order that they have."""
    box, span = tree
    span[0, 0], span[0, 1] = first, last
    for node in range(len(span) // 2):
        low, high = span[node, 0], span[node, 1]
        span[2 * node + 1, 0], span[2 * node + 2, 1] = low, high
        span[2 * node + 1, 1] = span[2 * node + 2, 0] = (low + high) // 2
    for node in range(len(span)):
        for column in range(len(values)):
            least, most, total = np.inf, -np.inf, 0.0
            for value in values[column, span[node, 0] : span[node, 1]]:
                least, most, total = min(least, value), max(most, value), total + value
            box[node, 0, column], box[node, 1, column] = least, most
            box[node, 2, column] = total / max(span[node, 1] - span[node, 0], 1)


@kernel
def vote_by_neighbours(
    queries: Array,
    order: Array,
    k: int,
    max_compared: int,
    tree: KDTree,
    stored: Points,
    out: Array,
) -> None:
    """Add the weights of each query's `k` nearest rows; those tied for last share the places.

    The search starts in the query's own cell, and ends with the leaf that passes `max_compared`.
    """
    box, span = tree
    points, copies, slot, weight = stored
    nearest = np.empty(k)
    stack = np.empty(128, np.int64)
    reach = np.empty(128)
    met = np.empty(span[0, 1] - span[0, 0], np.int64)
    met_at, in_leaf = np.empty(len(met)), np.empty(len(met))
    slack = 1 + 1e-9  # Distances that are equal on paper differ by rounding.
    for row in order:
        query, n_met, n_compared, depth = queries[row], 0, 0, 1
        nearest[:] = np.inf
        stack[0], reach[0] = 0, 0.0
        while depth > 0 and n_compared < max_compared:
            depth -= 1
            node = stack[depth]
            if reach[depth] > nearest[k - 1] * slack:
                continue
            if 2 * node + 2 < len(box):
                left = 2 * node + 1
                to_left = _distance_to_box(query, box[left])
                to_right = _distance_to_box(query, box[left + 1])
                is_right = to_right < to_left
                if len(query) >= WIDE:
                    is_right = _nearer_child(query, box, node) > left
                stack[depth], stack[depth + 1] = left + 1 - is_right, left + is_right
                reach[depth] = to_left if is_right else to_right
                reach[depth + 1] = to_right if is_right else to_left  # The nearer one is on top.
                depth += 2
                continue
            low = span[node, 0]
            distances = in_leaf[: span[node, 1] - span[node, 0]]
            distances[:] = 0.0
            n_compared += len(distances)
            for column in range(len(query)):
                values, own = points[column, low:], query[column]
                for place in range(len(distances)):
                    distances[place] += (own - values[place]) ** 2
            for point in range(low, low + len(distances)):
                distance = distances[point - low]
                if distance <= nearest[k - 1] * slack and n_met < len(met):
                    met[n_met], met_at[n_met] = point, distance
                    n_met += 1
                    for _ in range(min(copies[point], k)):
                        place = k - 1
                        while place > 0 and nearest[place - 1] > distance:
                            nearest[place] = nearest[place - 1]
                            place -= 1
                        nearest[place] = min(distance, nearest[place])
        inner = nearest[k - 1] / slack
        outer = nearest[k - 1] * slack
        n_tied = 0
        places_left = k
        for i in range(n_met):
            if met_at[i] < inner:
                places_left -= copies[met[i]]
            elif met_at[i] <= outer:
                n_tied += copies[met[i]]
        for i in range(n_met):
            if met_at[i] <= outer:
                share = 1.0 if met_at[i] < inner else places_left / n_tied
                out[row, slot[met[i]]] += share * weight[met[i]]
