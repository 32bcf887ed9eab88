"""Naive Bayes."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.evidence import Encoder
from c2c_fast.encoding.rows import Tokens
from c2c_fast.kernels import Array
from c2c_fast.kernels.gaussian import NEGLIGIBLE, add_densities
from c2c_fast.methods.base import AdditiveScorer, Batch, Method, Scorer, Term, number_groups
from c2c_fast.methods.moments import Marginals
from c2c_fast.methods.token_tables import TokenTable, TokenTerm, count_tokens, fields_of
from c2c_fast.methods.training import Training
from c2c_fast.persistence.arrays import require, require_array

# The share that stands in for a level that a class never had.
_UNSEEN_SHARE = 0.001


@dataclass(frozen=True)
class NaiveBayes(Method):
    """Naive Bayes: a normal density per numeric feature, and class shares for the others.

    A class with one row, or one value, borrows its variance. Missing values are skipped.
    """

    name = "nb"
    reads = needs = ("features",)

    def fit(self, training: Training) -> Scorer:
        mean, variance, is_used = _fit_numbers(training)
        return NaiveBayesScorer(
            training.log_prior,
            number_groups(training.has_model),
            np.ascontiguousarray(mean.T),
            np.ascontiguousarray((is_used * 0.5 / variance).T),
            np.ascontiguousarray((is_used * -0.5 * np.log(variance)).T),
            training.encoder.n_levels,
            _fit_levels(training) if training.encoder.n_levels else None,
        )


def _fit_numbers(training: Training) -> tuple[Array, Array, Array]:
    """Return each link's means and variances, and whether its group can use each feature."""
    links, n_classes = training.links, training.links.n_classes
    sums = training.summed(
        lambda rows: Marginals.of(rows.numbers, rows.label, rows.weight, n_classes)
    )
    mean, groups = sums.by_link(links)
    rows, scale = sums.rows[links.label], sums.typical_variance()
    variance = np.where(rows > 0, sums.variance[links.label], groups.variance[links.group])
    variance = np.where(variance > NEGLIGIBLE * scale, variance, scale / np.maximum(rows, 1))
    # A feature that is constant in a group would otherwise favour its larger classes.
    varies = (groups.variance > NEGLIGIBLE * scale) & training.has_model[:, None]
    return mean, variance, varies[links.group]


def _fit_levels(training: Training) -> TokenTerm:
    links, n_levels, n_classes = training.links, training.encoder.n_levels, training.links.n_classes
    counts = training.summed(
        lambda rows: count_tokens(
            Tokens.of_columns(rows.levels, n_levels), sum(n_levels), rows, n_classes
        )
    )
    table, field = TokenTable.by_link(counts, links), fields_of(n_levels)
    observed = table.totals(field, len(n_levels), len(links))
    share = table.value / observed[field[table.token], table.owner]
    # A class that never had the feature at all finds each level equally likely.
    base = np.log(np.where(observed > 0, _UNSEEN_SHARE, 1 / np.maximum(n_levels, 1)[:, None]))
    return TokenTerm(replace(table, value=np.log(share / _UNSEEN_SHARE)), field, base)


@dataclass(frozen=True, eq=False)
class NaiveBayesScorer(AdditiveScorer):
    """A fitted `NaiveBayes`. The densities' parameters are numeric features by links."""

    complexity: ClassVar[int] = 2
    mean: Array
    sharpness: Array
    height: Array
    n_levels: tuple[int, ...]
    levels: TokenTerm | None

    @property
    def reads(self) -> tuple[str, ...]:
        return NaiveBayes.reads

    def terms(self) -> dict[str, Term]:
        return {"features": self._add_features}

    def _add_features(self, batch: Batch, chosen: Array, out: Array) -> None:
        rows = batch.rows
        add_densities(
            rows.numbers, batch.first, batch.start, self.mean, self.sharpness, self.height, out
        )
        if self.levels is not None:
            tokens = Tokens.of_columns(rows.levels, self.n_levels)
            self.levels.add(tokens, np.flatnonzero(chosen), batch, out)

    def check(self, links: Links, encoder: Encoder) -> None:
        super().check(links, encoder)
        for parameter in (self.mean, self.sharpness, self.height):
            require_array(parameter, np.float64, len(encoder.numeric), len(links))
        require(self.n_levels == encoder.n_levels, "a method that was fitted on other features")
        if self.levels is not None:
            self.levels.check(links, sum(self.n_levels))
