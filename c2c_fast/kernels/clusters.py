"""The sets of codes that links connect."""

import numpy as np

from c2c_fast.kernels import Array, kernel


def find_clusters(source: Array, target: Array) -> Array:
    """Give each link a number that it shares with the links that it is connected to."""
    left = source.astype(np.int64)
    right = target + (left.max(initial=0) + 1)
    _join(left, right, np.arange(right.max(initial=0) + 1))
    return left


@kernel
def _root(parent: Array, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def _join(left: Array, right: Array, parent: Array) -> None:
    for link in range(len(left)):
        parent[_root(parent, right[link])] = _root(parent, left[link])
    for link in range(len(left)):
        left[link] = _root(parent, left[link])
