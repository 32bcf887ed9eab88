"""Linear discriminant analysis."""

from dataclasses import dataclass

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.fields import FEATURES
from c2c_fast.encoding.rows import Rows
from c2c_fast.kernels import Array
from c2c_fast.kernels.gaussian import (
    Covariances,
    Discriminant,
    add_discriminants,
    fit_discriminants,
    marginalise,
)
from c2c_fast.methods.base import Method, Training, number_models
from c2c_fast.methods.design import Design
from c2c_fast.methods.moments import Moments
from c2c_fast.methods.scorer import AdditiveEvidence, Batch, Scorer, Term
from c2c_fast.parallel.memory import require_memory
from c2c_fast.parallel.threads import map_in_threads


@dataclass(frozen=True)
class LDA(Method):
    """Linear discriminant analysis, with one within-class covariance per group.

    It works on where the textbook method cannot: a feature that is constant or collinear in a
    group borrows its variance from the other classes, and missing values are marginalised out.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> train = {"code": ["x"] * 20 + ["y"] * 20, "age": range(20, 60)}
    >>> model = c2c.Recoder(None, features="age", methods=c2c.LDA()).fit(train)
    >>> model.predict({"age": [25, 55]})["g_new_c2c"].to_list()
    ['x', 'y']
    """

    name = "lda"
    reads, needs = FEATURES, ("features",)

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
        covariances = Covariances(covariance, scale, stand_in)
        discriminant = solve_discriminant(links, groups, means, pooled.mean, covariances)
        return training.scorer(LDAEvidence(number_models(training.has_model), design, discriminant))


def require_room(links: Links, width: int, n_folds: int = 0) -> None:
    """Refuse covariances that would not fit in memory, beside those of folds fitted at once."""
    whole = 2 * links.n_classes + 1.5 * links.n_groups
    fold = links.n_classes / 2 + 2.5 * links.n_groups
    require_memory(
        8 * width**2 * (whole + n_folds * fold),
        f"Fitting {width:,} feature columns for {links.n_classes:,} classes",
        "Use fewer features, or the method 'nb'.",
    )


def solve_discriminant(
    links: Links, groups: Array, means: Array, centres: Array, covariances: Covariances
) -> Discriminant:
    """Fit the chosen `groups` from the means of all links and the centres of all groups."""
    offset, width = means - centres[links.group], means.shape[1]
    first, last = links.start[groups], links.start[groups + 1]
    precision, slope = np.empty((len(groups), width, width)), np.zeros((width, len(links)))
    whole = Discriminant(centres[groups], precision, slope, np.zeros(len(links)))
    packed, scale, stand_in = covariances

    def solve(some: slice) -> None:
        own, out = (
            Covariances(packed[some], scale, stand_in[some]),
            whole._replace(precision=precision[some]),
        )
        fit_discriminants(own, first[some], last[some], offset, out)

    step = max(1, (1 << 24) // max(width, 1) ** 3)
    list(map_in_threads(solve, (slice(at, at + step) for at in range(0, len(groups), step))))
    return whole


@dataclass(frozen=True, eq=False)
class LDAEvidence(AdditiveEvidence):
    """A discriminant over the columns of a design."""

    design: Design
    discriminant: Discriminant

    def terms(self) -> dict[str, Term]:
        return {"features": lambda batch, chosen, out: self.add(batch, batch.rows, chosen, out)}

    def add(self, batch: Batch, rows: Rows, chosen: Array, out: Array) -> None:
        """Add the scores of the chosen rows."""
        values, model = self.design.matrix(rows), np.where(chosen, self.model_of[batch.group], -1)
        if add_discriminants(values, model, batch.pairs, self.discriminant, out):
            marginalise(values, model, batch.pairs, self.discriminant, out)
