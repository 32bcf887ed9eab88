"""Random forests: scikit-learn grows the trees, and a kernel walks them."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from c2c_fast.encoding.fields import FEATURES
from c2c_fast.encoding.rows import LabelledRows, Rows
from c2c_fast.errors import require_integer
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import offsets, owners
from c2c_fast.kernels.trees import Nodes, vote_by_forest
from c2c_fast.methods.base import Method, Training
from c2c_fast.methods.design import Design
from c2c_fast.methods.groupwise import CandidateSets, GroupwiseVotes, column_means, stack
from c2c_fast.methods.scorer import Scorer

_SMALL_GROUP = 10_000  # rows × classes


class _Forest(NamedTuple):
    frame: Array
    roots: Array
    column: Array
    threshold: Array
    right: Array
    n_votes: Array
    vote_slot: Array
    vote_share: Array


@dataclass(frozen=True)
class RandomForest(Method):
    """Bootstrap trees that try the square root of the number of features at each split.

    Survey weights are the rows' chances in the bootstrap, and a missing value is the group's mean.

    Parameters
    ----------
    n_trees
        The number of trees per group.
    min_leaf
        The fewest rows in a leaf. With 1, many true codes get probability 0.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> train = {"code": ["x"] * 20 + ["y"] * 20, "age": range(20, 60)}
    >>> model = c2c.Recoder(None, features="age", methods=c2c.RandomForest(20)).fit(train)
    >>> model.predict({"age": [25, 55]})["g_new_c2c"].to_list()
    ['x', 'y']
    """

    name = "rf"
    reads, needs = FEATURES, ("features",)
    needs_rows = True
    n_trees: int = 50
    min_leaf: int = 5

    def __post_init__(self) -> None:
        require_integer("n_trees", self.n_trees, 1)
        require_integer("min_leaf", self.min_leaf, 1)

    def fit(self, training: Training) -> Scorer:
        design = Design.of(training.encoder)
        sets = training.once(CandidateSets.of)

        def grow(group: int, rows: LabelledRows, slot: Array) -> _Forest:
            matrix = design.matrix(rows)
            origin = np.nan_to_num(np.fmin.reduce(matrix, axis=0))
            frame = np.stack([origin, column_means(matrix, rows.weight)])
            seeds = np.random.MT19937([training.seed, group])
            slots, label = np.unique(slot, return_inverse=True)
            trees = self._grow_trees(_points(matrix, frame), label, rows.weight, seeds)
            return _flatten(trees, slots, frame)

        forests = sets.fit_each(training, grow)
        nodes = Nodes(
            stack([own.column for own in forests], np.int32),
            stack([own.threshold for own in forests], np.float64),
            stack([own.right for own in forests], np.int32),
            offsets(stack([own.n_votes for own in forests], np.int64)),
            stack([own.vote_slot for own in forests], np.int32),
            stack([own.vote_share for own in forests], np.float32),
        )
        frame = stack([own.frame[None] for own in forests], np.float64, 2, design.width)
        roots = stack([own.roots[None] for own in forests], np.int32, self.n_trees)
        start = offsets(np.array([len(own.column) for own in forests], np.int64))
        return training.scorer(
            Forests(sets.model_of, training.class_prior, design, frame, roots, start, nodes)
        )

    def _grow_trees(
        self, points: Array, label: Array, weight: Array, seeds: np.random.MT19937
    ) -> list[Any]:
        """Grow single trees: scikit-learn's forest spends longer on checks than on small trees."""
        from sklearn import config_context
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        # Squared error on class indicators is the Gini impurity, and skips the checks of labels.
        n_classes = int(label.max()) + 1
        is_small = len(label) * n_classes < _SMALL_GROUP
        kind = DecisionTreeRegressor if is_small else DecisionTreeClassifier
        target = np.eye(n_classes)[label] if is_small else label
        random = np.random.RandomState(seeds)
        grower = kind(max_features="sqrt", min_samples_leaf=self.min_leaf, random_state=random)
        bounds, trees = np.cumsum(weight)[:-1] / weight.sum(), []
        with config_context(assume_finite=True, skip_parameter_validation=True):
            for _ in range(self.n_trees):
                drawn = np.searchsorted(bounds, np.sort(random.random(len(label))))
                times = np.bincount(drawn, minlength=len(label)).astype(np.float64)
                trees.append(grower.fit(points, target, times, check_input=False).tree_)
        return trees


def _points(matrix: Array, frame: Array) -> Array:
    """Fill in the means, and move to an origin at which single precision loses little."""
    origin, mean = frame
    shifted = np.where(np.isnan(matrix), mean, matrix) - origin
    return np.asarray(np.clip(shifted, -1e38, 1e38), np.float32)


def _flatten(trees: list[Any], slots: Array, frame: Array) -> _Forest:
    start = offsets(np.array([tree.node_count for tree in trees]))
    column = np.maximum(np.concatenate([tree.feature for tree in trees]), -1)
    right = np.concatenate([tree.children_right for tree in trees]) + start[owners(start)]
    shares = np.concatenate([tree.value for tree in trees]).reshape(len(column), -1)
    shares[column >= 0] = 0
    node, own = np.nonzero(shares)
    return _Forest(
        frame,
        start[:-1],
        column.astype(np.int32),
        np.concatenate([tree.threshold for tree in trees]),
        right.astype(np.int32),
        np.bincount(node, minlength=len(column)),
        slots[own],
        shares[node, own].astype(np.float32),
    )


@dataclass(frozen=True, eq=False)
class Forests(GroupwiseVotes):
    """A forest per set, end to end. Node numbers count from the set's first node."""

    complexity: ClassVar[int] = 5
    design: Design
    frame: Array  # sets × (origin, mean) × columns
    roots: Array  # sets × trees
    node_start: Array
    nodes: Nodes

    def vote(self, number: int, rows: Rows, votes: Array) -> None:
        points = _points(self.design.matrix(rows), self.frame[number])
        vote_by_forest(points, self.roots[number], self.nodes, self.node_start[number], votes)
