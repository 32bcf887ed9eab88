"""Linear discriminant analysis."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.evidence import Encoder
from c2c_fast.kernels import Array
from c2c_fast.kernels.gaussian import add_discriminants, fit_discriminants, marginalise
from c2c_fast.methods.base import AdditiveScorer, Batch, Method, Scorer, Term, number_groups
from c2c_fast.methods.design import Design
from c2c_fast.methods.moments import Moments
from c2c_fast.methods.training import Training
from c2c_fast.parallel.memory import require_memory
from c2c_fast.parallel.threads import map_in_threads
from c2c_fast.persistence.arrays import require_array


@dataclass(frozen=True)
class LDA(Method):
    """Linear discriminant analysis, with one within-class covariance per group.

    It works on where the textbook method cannot: a feature that is constant or collinear in a
    group borrows its variance from the other classes, and missing values are marginalised out.
    """

    name = "lda"
    reads = needs = ("features",)

    def fit(self, training: Training) -> Scorer:
        links, design = training.links, Design.of(training.encoder)
        require_room(links, design.width)
        n_classes = links.n_classes
        moments = training.summed(
            lambda rows: Moments.of(design.matrix(rows), rows.label, rows.weight, n_classes)
        )
        groups = np.flatnonzero(training.has_model)
        means, pooled = moments.marginals.by_link(links)
        covariance, dof = moments.scatter.covariance(
            links.label, links.start[groups], links.start[groups + 1]
        )
        scale = moments.marginals.typical_variance()
        # As if one more row, with the typical spread, had been seen.
        stand_in = scale / (1 + dof[:, None])
        discriminant = Discriminant.solve(
            links, groups, means, pooled.mean, covariance, scale, stand_in
        )
        return LDAScorer(
            training.log_prior, number_groups(training.has_model), design, discriminant
        )


def require_room(links: Links, width: int) -> None:
    """Refuse covariances that would not fit in memory."""
    require_memory(
        8 * width**2 * (2 * links.n_classes + 1.5 * links.n_groups),
        f"Fitting {width:,} feature columns for {links.n_classes:,} classes",
        "Use fewer features, or the method 'nb'.",
    )


@dataclass(frozen=True, eq=False)
class Discriminant:
    """A linear score per link, and what is needed to adapt it to rows with missing values."""

    centre: Array  # fitted groups × columns
    precision: Array  # fitted groups × columns × columns
    slope: Array  # columns × links
    intercept: Array

    @classmethod
    def solve(
        cls,
        links: Links,
        groups: Array,
        means: Array,
        centres: Array,
        covariance: Array,
        scale: Array,
        stand_in: Array,
    ) -> "Discriminant":
        """Fit the chosen `groups` from the means of all links and the centres of all groups."""
        offset, width = means - centres[links.group], means.shape[1]
        first, last = links.start[groups], links.start[groups + 1]
        precision = np.empty((len(groups), width, width))
        slope, intercept = np.zeros(means.shape), np.zeros(len(links))

        def solve_some(some: slice) -> None:
            fit_discriminants(
                covariance[some], scale, stand_in[some], first[some], last[some], offset,
                precision[some], slope, intercept,
            )  # fmt: skip

        step = max(1, (1 << 24) // max(width, 1) ** 3)
        list(
            map_in_threads(solve_some, (slice(at, at + step) for at in range(0, len(groups), step)))
        )
        return cls(centres[groups], precision, np.ascontiguousarray(slope.T), intercept)

    def add(self, values: Array, fitted: Array, batch: Batch, out: Array) -> None:
        """Add the scores of the rows whose number in `fitted` is not -1."""
        rows = values, fitted, batch.first, batch.start, self.centre
        if add_discriminants(*rows, self.slope, self.intercept, out):
            marginalise(*rows, self.precision, self.slope, out)

    def check(self, links: Links, fitted: Array, width: int) -> None:
        """Validate a discriminant that came from a file."""
        n_fitted = int(fitted.max()) + 1
        require_array(self.centre, np.float64, n_fitted, width)
        require_array(self.precision, np.float64, n_fitted, width, width)
        require_array(self.slope, np.float64, width, len(links))
        require_array(self.intercept, np.float64, len(links))


@dataclass(frozen=True, eq=False)
class LDAScorer(AdditiveScorer):
    """A fitted `LDA`."""

    complexity: ClassVar[int] = 2
    design: Design
    discriminant: Discriminant

    @property
    def reads(self) -> tuple[str, ...]:
        return LDA.reads

    def terms(self) -> dict[str, Term]:
        return {"features": self._add_features}

    def _add_features(self, batch: Batch, chosen: Array, out: Array) -> None:
        fitted = np.where(chosen, self.fitted.take(batch.group), -1)
        self.discriminant.add(self.design.matrix(batch.rows), fitted, batch, out)

    def check(self, links: Links, encoder: Encoder) -> None:
        super().check(links, encoder)
        self.design.check(encoder)
        self.discriminant.check(links, self.fitted, self.design.width)
