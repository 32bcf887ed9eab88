"""Nearest neighbours on standardised features."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.evidence import Encoder
from c2c_fast.encoding.rows import LabelledRows, Rows
from c2c_fast.errors import require_integer
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import offsets, owners
from c2c_fast.kernels.trees import vote_by_neighbours
from c2c_fast.methods.base import Method, Scorer, ratio
from c2c_fast.methods.design import Design
from c2c_fast.methods.groupwise import (
    CandidateSets,
    GroupwiseScorer,
    check_sets,
    column_moments,
    stack,
)
from c2c_fast.methods.training import Training
from c2c_fast.persistence.arrays import require_array, require_index, require_offsets


class _Tree(NamedTuple):
    scaling: Array
    k: int
    box: Array
    span: Array
    points: Array
    copies: Array
    slot: Array
    weight: Array


@dataclass(frozen=True)
class KNN(Method):
    """The vote of the `k` nearest training rows, or of a quarter of a small group's rows.

    Features are standardised within the group, and a missing value is the group's mean. Rows that
    tie for the last places share them. The model stores its training rows.
    """

    name = "knn"
    reads = needs = ("features",)
    needs_rows = True
    k: int = 10

    def __post_init__(self) -> None:
        require_integer("k", self.k, 1)

    def fit(self, training: Training) -> Scorer:
        from sklearn import config_context
        from sklearn.neighbors import KDTree

        design = Design.of(training.encoder)
        sets = training.once(CandidateSets.of)

        # With many columns a tree prunes little, and long leaves are the faster to search.
        leaf_size = 32 if design.width < 12 else 512

        def build(group: int, rows: LabelledRows, slot: Array) -> _Tree:
            matrix = design.matrix(rows)
            scaling = _fit_scaling(matrix, rows.weight)
            points = _standardise(matrix, scaling)
            # Equal rows are adjacent. Merging them keeps a search among many ties short.
            differs = (points[1:] != points[:-1]).any(axis=1) | (slot[1:] != slot[:-1])
            first = np.flatnonzero(np.append(True, differs))
            with config_context(assume_finite=True):
                _, order, nodes, bounds = KDTree(points[first], leaf_size).get_arrays()
            return _Tree(
                scaling[None],
                min(self.k, math.ceil(len(rows) / 4)),
                np.swapaxes(bounds, 0, 1),
                np.column_stack([nodes["idx_start"], nodes["idx_end"]]),
                points[first[order]],
                np.diff(first, append=len(rows))[order],
                slot[first[order]],
                np.add.reduceat(rows.weight, first)[order],
            )

        trees, width = sets.fit_each(training, build), design.width
        return KNNScorer(
            training.freq,
            sets.fitted,
            design,
            scaling=stack([tree.scaling for tree in trees], np.float64, 2, width),
            k=np.array([tree.k for tree in trees], np.int64),
            node_start=offsets(np.array([len(tree.box) for tree in trees], np.int64)),
            box=np.ascontiguousarray(stack([tree.box for tree in trees], np.float64, 2, width)),
            span=stack([tree.span for tree in trees], np.int64, 2),
            point_start=offsets(np.array([len(tree.points) for tree in trees], np.int64)),
            stored=np.ascontiguousarray(
                stack([tree.points for tree in trees], np.float64, width).T
            ),
            copies=stack([tree.copies for tree in trees], np.int64),
            slot=stack([tree.slot for tree in trees], np.int32),
            weight=stack([tree.weight for tree in trees], np.float64),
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
class KNNScorer(GroupwiseScorer):
    """A k-d tree per set, end to end, in the layout of `vote_by_neighbours`."""

    complexity: ClassVar[int] = 4
    design: Design
    scaling: Array  # sets × (mean, 1 / deviation) × columns
    k: Array
    node_start: Array
    box: Array
    span: Array
    point_start: Array
    stored: Array
    copies: Array
    slot: Array
    weight: Array

    def vote(self, number: int, rows: Rows, votes: Array) -> None:
        nodes = slice(*self.node_start[number : number + 2])
        first, last = self.point_start[number : number + 2]
        queries = _standardise(self.design.matrix(rows), self.scaling[number])
        vote_by_neighbours(
            queries, self.k[number], self.box[nodes], self.span[nodes], first, last,
            self.stored, self.copies, self.slot, self.weight, votes,
        )  # fmt: skip

    def check(self, links: Links, encoder: Encoder) -> None:
        self.design.check(encoder)
        sizes = check_sets(links, self.freq, self.fitted)
        width = self.design.width
        require_array(self.scaling, np.float64, len(sizes), 2, width)
        n_nodes, n_points = len(self.box), len(self.copies)
        require_offsets(self.node_start, len(sizes), n_nodes, least=1)
        require_offsets(self.point_start, len(sizes), n_points, least=1)
        require_array(self.box, np.float64, n_nodes, 2, width)
        require_array(self.stored, np.float64, width, n_points)
        require_array(self.weight, np.float64, n_points)
        require_index(self.copies, np.int64, n_points, below=2**30, least=1)
        require_index(self.k, np.int64, len(sizes), below=int(self.copies.sum()) + 1, least=1)
        require_index(self.slot, np.int32, n_points, below=sizes[owners(self.point_start)])
        n_own = np.diff(self.point_start)[owners(self.node_start)]
        require_index(self.span, np.int64, n_nodes, 2, below=n_own[:, None] + 1)
