"""Nearest neighbours on standardised features."""

import itertools
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from c2c_fast.encoding.fields import FEATURES
from c2c_fast.encoding.rows import LabelledRows, Rows
from c2c_fast.errors import require_integer, require_number
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import offsets, ratio, sort_by_key
from c2c_fast.kernels.trees import (
    WIDE,
    KDTree,
    Points,
    bound_points,
    find_leaves,
    vote_by_neighbours,
)
from c2c_fast.methods.base import Method, Training
from c2c_fast.methods.design import Design
from c2c_fast.methods.groupwise import (
    MAX_COMPARED,
    CandidateSets,
    GroupwiseVotes,
    column_moments,
    stack,
)
from c2c_fast.methods.scorer import Scorer
from c2c_fast.parallel.threads import cached

_LONG_LEAF, _SHORT_LEAF = 256, 32


def _leaf_size(width: int) -> int:
    return _SHORT_LEAF if width < WIDE else _LONG_LEAF


def _tree_order(points: Array) -> Array:
    """Return an order in which each half of the points is close together, and so on down."""
    from sklearn import config_context, neighbors

    if points.shape[1] < WIDE:
        with config_context(assume_finite=True):
            return np.asarray(neighbors.KDTree(points, _SHORT_LEAF).get_arrays()[1])
    if len(points) <= _LONG_LEAF:
        return np.arange(len(points))
    # No one of many columns tells much, so cut across the first principal axis.
    sample = points[:: 1 + len(points) // 1024]
    sample = sample - sample.mean(axis=0)
    axis = sample[np.einsum("ij,ij->i", sample, sample).argmax()]
    for _ in range(8):
        axis = np.einsum("i,ij->j", np.einsum("ij,j->i", sample, axis), sample)
        axis /= np.abs(axis).max() or 1
    order = np.argsort(np.einsum("ij,j->i", points, axis), kind="stable")
    halves = np.split(order, [len(points) // 2])
    return np.concatenate([half[_tree_order(points[half])] for half in halves])


@dataclass(frozen=True)
class KNN(Method):
    """The vote of the `k` nearest training rows, or of a quarter of a small group's rows.

    Features are standardised within the group, and a missing value is the group's mean. Rows that
    tie for the last places share them. The model stores its training rows.

    Parameters
    ----------
    k
        The number of neighbours.
    max_compared
        About the most training rows that a row is compared with. They are those in the nearest
        cells of a tree. With ``math.inf`` the search is always exact.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> train = {"code": ["x"] * 20 + ["y"] * 20, "age": range(20, 60)}
    >>> model = c2c.Recoder(None, features="age", methods=c2c.KNN(k=5)).fit(train)
    >>> model.predict({"age": [25, 55]})["g_new_c2c"].to_list()
    ['x', 'y']
    """

    name = "knn"
    reads, needs = FEATURES, ("features",)
    needs_rows = True
    k: int = 10
    max_compared: float = MAX_COMPARED

    def __post_init__(self) -> None:
        require_integer("k", self.k, 1)
        require_number("max_compared", self.max_compared, 1, ends="[]")

    def fit(self, training: Training) -> Scorer:
        design, sets = Design.of(training.encoder), training.once(CandidateSets.of)

        def arrange(group: int, rows: LabelledRows, slot: Array) -> tuple[Array, Points]:
            matrix = design.matrix(rows)
            scaling = _fit_scaling(matrix, rows.weight)
            points = _standardise(matrix, scaling)
            # Equal rows are adjacent. Merging them keeps a search among many ties short.
            differs = (points[1:] != points[:-1]).any(axis=1) | (slot[1:] != slot[:-1])
            first = np.flatnonzero(np.append(True, differs))
            order = _tree_order(points[first])
            copies, weight = np.diff(first, append=len(rows)), np.add.reduceat(rows.weight, first)
            kept = first[order]
            return scaling[None], Points(points[kept], copies[order], slot[kept], weight[order])

        arranged = sets.fit_each(training, arrange)
        parts = [points for _, points in arranged]
        return training.scorer(
            Neighbours(
                sets.model_of,
                training.class_prior,
                design,
                stack([scaling for scaling, _ in arranged], np.float64, 2, design.width),
                np.minimum(-(-np.diff(sets.member_start) // 4), min(self.k, 2**62)),
                offsets(np.array([len(own.slot) for own in parts], np.int64)),
                Points(
                    stack([own.values for own in parts], np.float64, design.width).T.copy(),
                    stack([own.copies for own in parts], np.int64),
                    stack([own.slot for own in parts], np.int32),
                    stack([own.weight for own in parts], np.float64),
                ),
                sets.search_limit(training, self.name, self.max_compared, self.k),
            )
        )


def _fit_scaling(matrix: Array, weight: Array) -> Array:
    """Return each column's mean and the inverse of its standard deviation, or 0 if it has none."""
    moments = column_moments(matrix, weight)
    return np.vstack([moments.mean, np.sqrt(ratio(moments.weight, moments.squares))])


def _standardise(matrix: Array, scaling: Array) -> Array:
    """Centre and scale each column. A missing value becomes the mean."""
    scaled = (matrix - scaling[0]) * scaling[1]
    scaled[np.isnan(scaled)] = 0
    return np.asarray(scaled)


@dataclass(frozen=True, eq=False)
class Neighbours(GroupwiseVotes):
    """Each set's points. Any order gives the same votes, and that of a k-d tree gives them fast."""

    complexity: ClassVar[int] = 4
    design: Design
    scaling: Array  # sets × (mean, 1 / deviation) × columns
    k: Array
    point_start: Array
    points: Points
    max_compared: int

    @cached
    def _trees(self) -> list[KDTree]:
        trees, width = [], self.design.width
        for first, last in itertools.pairwise(self.point_start.tolist()):
            n_nodes = 2 ** max((last - first - 1) // _leaf_size(width), 1).bit_length() - 1
            trees.append(KDTree(np.empty((n_nodes, 3, width)), np.empty((n_nodes, 2), np.int64)))
            bound_points(self.points.values, first, last, trees[-1])
        return trees

    def vote(self, number: int, rows: Rows, votes: Array) -> None:
        queries = _standardise(self.design.matrix(rows), self.scaling[number])
        tree, k = self._trees[number], self.k[number]
        leaf = np.zeros(len(queries), np.int32)
        if self.design.width >= WIDE:  # In order of leaf, like rows find their points in the cache.
            find_leaves(queries, tree.box, leaf)
        order = sort_by_key(leaf, 0)[0]
        vote_by_neighbours(queries, order, k, self.max_compared, tree, self.points, votes)
