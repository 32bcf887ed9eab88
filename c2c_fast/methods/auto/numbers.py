"""`auto`'s evidence from numbers: a discriminant on normal scores, with shrunk class means."""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import TypeVar

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.rows import LabelledRows, Rows
from c2c_fast.kernels import Array
from c2c_fast.kernels.gaussian import Covariances, Discriminant
from c2c_fast.kernels.pairs import ratio
from c2c_fast.kernels.tuning import interpolate
from c2c_fast.methods.auto.folds import FoldStatistics
from c2c_fast.methods.base import number_models
from c2c_fast.methods.design import Design
from c2c_fast.methods.lda import LDAEvidence, solve_discriminant
from c2c_fast.methods.moments import Marginals, Moments
from c2c_fast.parallel.threads import map_in_threads

AnyRows = TypeVar("AnyRows", bound=Rows)

N_KNOTS = 65
# A group's covariance is shrunk as if it had this many more rows with the covariance of all.
_BORROWED_ROWS = 30


@dataclass(frozen=True, eq=False)
class RankScale:
    """Replaces each number by the normal score of its rank, which tames skew and outliers."""

    knots: Array  # features × knots
    scores: Array

    @classmethod
    def of(cls, numbers: Array) -> "RankScale":
        knots, scores = (np.zeros((numbers.shape[1], N_KNOTS)) for _ in range(2))
        normal = NormalDist()
        levels = np.array([normal.cdf(z) for z in np.linspace(-3.5, 3.5, N_KNOTS)])
        for column, ordered in enumerate(map_in_threads(np.sort, numbers.T)):
            ordered = ordered[: np.searchsorted(ordered, np.nan)]
            if len(ordered):
                knots[column] = ordered[(levels * len(ordered)).astype(np.intp)]
                ranks = sum(
                    np.searchsorted(ordered, knots[column], side) for side in ("left", "right")
                )
                scores[column] = [
                    normal.inv_cdf(rank) for rank in np.asarray(ranks) / 2 / len(ordered)
                ]
        return cls(knots, scores)

    def rescale(self, rows: AnyRows, keep: bool = False) -> AnyRows:
        """Return the rows with normal scores for numbers. It can `keep` those as ``unscaled``."""
        numbers = np.empty(rows.numbers.shape)
        interpolate(rows.numbers, self.knots, self.scores, numbers)
        return rows.with_fields(numbers=numbers, **({"unscaled": rows.numbers} if keep else {}))


@dataclass(frozen=True, eq=False)
class NumberLearner:
    """A discriminant over the numeric features and the commonest levels of the others."""

    names = ("a discriminant on the features",)
    links: Links
    design: Design

    def sums(self, rows: LabelledRows) -> Moments:
        return Moments.of(self.design.matrix(rows), rows.label, rows.weight, self.links.n_classes)

    def fit(self, sums: Moments, statistics: FoldStatistics) -> list[LDAEvidence]:
        """Return a base learner for each of the `names`."""
        links = self.links
        marginals = sums.marginals
        groups = np.flatnonzero(statistics.has_model)
        means, pooled = marginals.by_link(links)
        scale = _within_variance(marginals)
        offset = means - pooled.mean[links.group]
        rows = marginals.rows[links.label]
        spread = _between_variance(
            links, offset, rows * statistics.is_telling[links.group, None], scale
        )
        means = pooled.mean[links.group] + offset * rows * spread / (rows * spread + scale)

        own, dof = sums.scatter.covariance(
            links.label, links.start[groups], links.start[groups + 1]
        )
        classes = np.arange(links.n_classes, dtype=np.int32)
        shared, all_dof = sums.scatter.covariance(
            classes, np.array([0]), np.array([links.n_classes])
        )
        independent = np.diag(scale)[np.tril_indices(len(scale))]
        shared = _blend(shared, all_dof, independent)
        stand_in = np.tile(scale, (len(groups), 1))
        covariances = Covariances(_blend(own, dof, shared), scale, stand_in)
        discriminant = solve_discriminant(links, groups, means, pooled.mean, covariances)
        return [LDAEvidence(number_models(statistics.has_model), self.design, discriminant)]

    def combine(self, bases: list[LDAEvidence], weights: Array) -> LDAEvidence:
        """Scale the base learner by its stacking weight."""
        own, factor = bases[0].discriminant, weights[0]
        scaled = Discriminant(
            own.centre, own.precision * factor, own.slope * factor, own.intercept * factor
        )
        return replace(bases[0], discriminant=scaled)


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
