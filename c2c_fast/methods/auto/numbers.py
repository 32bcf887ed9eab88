"""`auto`'s evidence from numbers: a discriminant on normal scores, with shrunk class means."""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import TypeVar

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.evidence import Encoder
from c2c_fast.encoding.rows import LabelledRows, Rows
from c2c_fast.kernels import Array
from c2c_fast.kernels.tuning import interpolate
from c2c_fast.methods.auto.folds import FoldStatistics
from c2c_fast.methods.base import Batch, number_groups, ratio
from c2c_fast.methods.design import Design
from c2c_fast.methods.lda import Discriminant
from c2c_fast.methods.moments import Marginals, Moments
from c2c_fast.persistence.arrays import require_array, require_index

AnyRows = TypeVar("AnyRows", bound=Rows)

_N_KNOTS = 65
# A group's covariance is shrunk as if it had this many more rows with the covariance of all.
_BORROWED_ROWS = 30


@dataclass(frozen=True, eq=False)
class RankScale:
    """Replaces each number by the normal score of its rank, which tames skew and outliers."""

    knots: Array  # features × knots
    scores: Array

    @classmethod
    def of(cls, numbers: Array) -> "RankScale":
        knots, scores = (np.zeros((numbers.shape[1], _N_KNOTS)) for _ in range(2))
        normal = NormalDist()
        levels = np.array([normal.cdf(z) for z in np.linspace(-3.5, 3.5, _N_KNOTS)])
        for column, values in enumerate(numbers.T):
            ordered = np.sort(values[~np.isnan(values)])
            if len(ordered):
                knots[column] = ordered[(levels * len(ordered)).astype(np.intp)]
                ranks = sum(
                    np.searchsorted(ordered, knots[column], side) for side in ("left", "right")
                )
                scores[column] = [
                    normal.inv_cdf(rank) for rank in np.asarray(ranks) / 2 / len(ordered)
                ]
        return cls(knots, scores)

    def rescale(self, rows: AnyRows) -> AnyRows:
        """Return the rows with normal scores for numbers."""
        numbers = np.empty(rows.numbers.shape)
        interpolate(rows.numbers, self.knots, self.scores, numbers)
        return replace(rows, numbers=numbers)

    def check(self, encoder: Encoder) -> None:
        """Validate a scale that came from a file."""
        for array in (self.knots, self.scores):
            require_array(array, np.float64, len(encoder.numeric), _N_KNOTS)


@dataclass(frozen=True, eq=False)
class NumberEvidence:
    """A fitted discriminant over the numeric features and the commonest levels of the others."""

    design: Design
    fitted: Array
    discriminant: Discriminant

    def add(self, batch: Batch, rows: Rows, chosen: Array, out: Array) -> None:
        """Add the scores of the chosen rows, whose numbers are normal scores."""
        fitted = np.where(chosen, self.fitted[batch.group], -1)
        self.discriminant.add(self.design.matrix(rows), fitted, batch, out)

    def check(self, links: Links, encoder: Encoder) -> None:
        """Validate evidence that came from a file."""
        self.design.check(encoder)
        require_index(self.fitted, np.int32, links.n_groups, below=links.n_groups, least=-1)
        self.discriminant.check(links, self.fitted, self.design.width)


@dataclass(frozen=True, eq=False)
class NumberLearner:
    """Takes the sums for `NumberEvidence`, and fits it."""

    names = ("a discriminant on the features",)
    links: Links
    design: Design

    def sums(self, rows: LabelledRows) -> Moments:
        return Moments.of(self.design.matrix(rows), rows.label, rows.weight, self.links.n_classes)

    def fit(self, sums: Moments, known: FoldStatistics) -> list[NumberEvidence]:
        """Return a reading of the evidence for each of the `names`."""
        links = self.links
        marginals = sums.marginals
        groups = np.flatnonzero(known.has_model)
        means, pooled = marginals.by_link(links)
        scale = _within_variance(marginals)
        offset = means - pooled.mean[links.group]
        rows = marginals.rows[links.label]
        spread = _between_variance(links, offset, rows, scale)
        means = pooled.mean[links.group] + offset * rows * spread / (rows * spread + scale)

        own, dof = sums.scatter.covariance(
            links.label, links.start[groups], links.start[groups + 1]
        )
        classes = np.arange(links.n_classes, dtype=np.int32)
        shared, all_freedom = sums.scatter.covariance(
            classes, np.array([0]), np.array([links.n_classes])
        )
        independent = np.diag(scale)[np.tril_indices(len(scale))]
        shared = _blend(shared, all_freedom, independent)
        stand_in = np.tile(scale, (len(groups), 1))
        discriminant = Discriminant.solve(
            links, groups, means, pooled.mean, _blend(own, dof, shared), scale, stand_in
        )
        return [NumberEvidence(self.design, number_groups(known.has_model), discriminant)]

    def combine(self, readings: list[NumberEvidence], trust: Array) -> NumberEvidence:
        """Scale the reading by the trust in it."""
        own, factor = readings[0].discriminant, trust[0]
        scaled = Discriminant(
            own.centre, own.precision * factor, own.slope * factor, own.intercept * factor
        )
        return replace(readings[0], discriminant=scaled)


def _blend(covariance: Array, dof: Array, fallback: Array) -> Array:
    own_share = (dof / (dof + _BORROWED_ROWS))[:, None]
    return np.asarray(own_share * covariance + (1 - own_share) * fallback)


def _within_variance(marginals: Marginals) -> Array:
    """Return each column's variance within classes, which normal scores keep below about 1."""
    dof = np.maximum(marginals.rows - 1, 0)
    return np.asarray(((marginals.variance * dof).sum(axis=0) + 1) / (dof.sum(axis=0) + 1))


def _between_variance(links: Links, offset: Array, rows: Array, within: Array) -> Array:
    """Estimate how much class means truly differ within groups, as in an analysis of variance."""
    in_group = links.sum_by_group(rows)
    n_contrasts = np.maximum(links.count_by_group(rows > 0) - 1, 0).sum(axis=0)
    exposure = (in_group - ratio(links.sum_by_group(rows**2), in_group)).sum(axis=0)
    return np.maximum(ratio((rows * offset**2).sum(axis=0) - n_contrasts * within, exposure), 0)
