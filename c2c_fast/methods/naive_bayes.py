"""Naive Bayes."""

from dataclasses import dataclass

import numpy as np

from c2c_fast.encoding.fields import FEATURES
from c2c_fast.encoding.rows import as_tokens
from c2c_fast.kernels import Array
from c2c_fast.kernels.gaussian import NEGLIGIBLE, Densities, add_densities
from c2c_fast.kernels.pairs import owners
from c2c_fast.kernels.sparse import TokenTerm, add_term
from c2c_fast.methods.base import Method, Training, number_models
from c2c_fast.methods.moments import Marginals
from c2c_fast.methods.scorer import AdditiveEvidence, Batch, Scorer, Term
from c2c_fast.methods.token_tables import column_totals, count_tokens, table_by_link, token_columns

# The share that stands in for a level that a class never had.
_UNSEEN_SHARE = 0.001


@dataclass(frozen=True)
class NaiveBayes(Method):
    """Naive Bayes: a normal density per numeric feature, and class shares for the others.

    A class with one row, or one value, borrows its variance. Missing values are skipped.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> train = {"code": ["x"] * 20 + ["y"] * 20, "age": range(20, 60)}
    >>> model = c2c.Recoder(None, features="age", methods=c2c.NaiveBayes()).fit(train)
    >>> model.predict({"age": [25, 55]})["g_new_c2c"].to_list()
    ['x', 'y']
    """

    name = "nb"
    reads, needs = FEATURES, ("features",)

    def fit(self, training: Training) -> Scorer:
        mean, variance, is_used = _fit_numbers(training)
        by_link = mean, is_used * 0.5 / variance, is_used * -0.5 * np.log(variance)
        densities = Densities(*(np.ascontiguousarray(each.T) for each in by_link))
        n_levels, model_of = training.encoder["levels"].sizes, number_models(training.has_model)
        levels = _fit_levels(training, n_levels) if n_levels else None
        return training.scorer(NaiveBayesEvidence(model_of, densities, n_levels, levels))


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


def _fit_levels(training: Training, n_levels: tuple[int, ...]) -> TokenTerm:
    links, n_classes = training.links, training.links.n_classes
    counts = training.summed(
        lambda rows: count_tokens(as_tokens(rows.levels, n_levels), sum(n_levels), rows, n_classes)
    )
    table, column = table_by_link(counts, links), token_columns(n_levels)
    observed = column_totals(table, n_levels, len(links))
    share = table.value / observed[column[owners(table.entry_start)], table.owner]
    # A class that never had the feature at all finds each level equally likely.
    base = np.log(np.where(observed > 0, _UNSEEN_SHARE, 1 / np.maximum(n_levels, 1)[:, None]))
    return TokenTerm(table._replace(value=np.log(share / _UNSEEN_SHARE)), column, base)


@dataclass(frozen=True, eq=False)
class NaiveBayesEvidence(AdditiveEvidence):
    """Normal densities of the numbers, and log shares of the levels."""

    densities: Densities
    n_levels: tuple[int, ...]
    levels: TokenTerm | None

    def terms(self) -> dict[str, Term]:
        return {"features": self._add_features}

    def _add_features(self, batch: Batch, chosen: Array, out: Array) -> None:
        add_densities(batch.rows.numbers, batch.pairs, self.densities, out)
        if self.levels is not None:
            tokens = as_tokens(batch.rows.levels, self.n_levels)
            add_term(self.levels, np.flatnonzero(chosen), tokens, batch.pairs, 0.0, out)
