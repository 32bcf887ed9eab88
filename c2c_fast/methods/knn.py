"""Nearest neighbours on standardised features."""

import itertools
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from c2c_fast.encoding.fields import FEATURES
from c2c_fast.encoding.rows import LabelledRows, Rows
from c2c_fast.errors import require_integer
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import offsets, ratio
from c2c_fast.kernels.trees import KDTree, Points, bound_points, vote_by_neighbours
from c2c_fast.methods.base import Method, Training
from c2c_fast.methods.design import Design
from c2c_fast.methods.groupwise import CandidateSets, GroupwiseVotes, column_moments, stack
from c2c_fast.methods.scorer import Scorer
from c2c_fast.parallel.threads import cached


def _leaf_size(width: int) -> int:
    # With many columns a tree prunes little, and long leaves are the faster to search.
    return 32 if width < 12 else 512


@dataclass(frozen=True)
class KNN(Method):
    """The vote of the `k` nearest training rows, or of a quarter of a small group's rows.

    Features are standardised within the group, and a missing value is the group's mean. Rows that
    tie for the last places share them. The model stores its training rows.
    """

    name = "knn"
    reads, needs = FEATURES, ("features",)
    needs_rows = True
    k: int = 10

    def __post_init__(self) -> None:
        require_integer("k", self.k, 1)

    def fit(self, training: Training) -> Scorer:
        from sklearn import config_context, neighbors

        design, sets = Design.of(training.encoder), training.once(CandidateSets.of)

        def arrange(group: int, rows: LabelledRows, slot: Array) -> tuple[Array, Points]:
            matrix = design.matrix(rows)
            scaling = _fit_scaling(matrix, rows.weight)
            points = _standardise(matrix, scaling)
            # Equal rows are adjacent. Merging them keeps a search among many ties short.
            differs = (points[1:] != points[:-1]).any(axis=1) | (slot[1:] != slot[:-1])
            first = np.flatnonzero(np.append(True, differs))
            with config_context(assume_finite=True):
                order = neighbors.KDTree(points[first], _leaf_size(design.width)).get_arrays()[1]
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

    @cached
    def _trees(self) -> list[KDTree]:
        trees, width = [], self.design.width
        for first, last in itertools.pairwise(self.point_start.tolist()):
            n_nodes = 2 ** max((last - first - 1) // _leaf_size(width), 1).bit_length() - 1
            trees.append(KDTree(np.empty((n_nodes, 2, width)), np.empty((n_nodes, 2), np.int64)))
            bound_points(self.points.values, first, last, trees[-1])
        return trees

    def vote(self, number: int, rows: Rows, votes: Array) -> None:
        queries = _standardise(self.design.matrix(rows), self.scaling[number])
        vote_by_neighbours(queries, self.k[number], self._trees[number], self.points, votes)
