"""`auto`'s evidence from tokens: a row's skills, or its levels, sector and bands of numbers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.fields import Encoder
from c2c_fast.encoding.rows import LabelledRows, Rows, as_tokens
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import owners
from c2c_fast.kernels.sparse import (
    LogisticCases,
    Tokens,
    TokenTable,
    TokenTerm,
    add_dense,
    add_term,
    fit_logistic,
    sum_runs,
)
from c2c_fast.methods.auto.folds import FoldStatistics, LabelledBatch
from c2c_fast.methods.scorer import Batch
from c2c_fast.methods.token_tables import (
    Sparse,
    as_matrix,
    as_table,
    column_totals,
    count_tokens,
    table_by_link,
    token_columns,
)
from c2c_fast.parallel.threads import cached, map_in_threads

_BAND_EDGES = (-0.84, -0.25, 0.25, 0.84)  # the quintiles of normal scores
# How many rows' worth of a wider profile is mixed into each class's own.
_LEVEL_PULL, _GROUP_PULL, _MARKET_PULL = 16, 32, 4
# The inverse ridge penalties of the two regressions, between which stacking interpolates.
_COSTS = (1.0, 5.0)
_MOST_DENSE = 1 << 22
_EPOCHS, _MOST_REGRESSION_PAIRS = 6, 1 << 22


@dataclass(frozen=True, eq=False)
class Tokeniser:
    """Takes a row's skills; or else its levels, its sector and the band of each number."""

    of_skills: bool
    sizes: tuple[int, ...]  # the number of tokens in each of those columns
    band_edges: tuple[float, ...]

    @classmethod
    def of(
        cls, encoder: Encoder, of_skills: bool, band_edges: tuple[float, ...] = _BAND_EDGES
    ) -> "Tokeniser":
        bands = [len(band_edges) + 1] * len(encoder["numbers"].columns)
        others = (*encoder["levels"].sizes, *encoder["sector"].sizes, *bands)
        return cls(of_skills, (encoder.n_tokens("skills"),) if of_skills else others, band_edges)

    def __call__(self, rows: Rows) -> Tokens:
        if self.of_skills:
            return rows.skills
        band = np.zeros(rows.numbers.shape, np.int8) - np.isnan(rows.numbers)
        for edge in self.band_edges:
            band += rows.numbers > edge
        has_sector = len(self.sizes) > rows.levels.shape[1] + band.shape[1]
        columns = [rows.levels, rows.sector[:, None][:, :has_sector], band]
        return as_tokens(np.hstack(columns), self.sizes)


@dataclass(frozen=True, eq=False)
class TokenEvidence:
    """A score per token and link. A row's sum is multiplied by its number of tokens to a power."""

    tokeniser: Tokeniser
    term: TokenTerm
    intercept: Array
    power: float = -0.5

    @cached
    def _dense(self) -> Array | None:
        """The scores as tokens by links, if they are few. Most levels occur with most links."""
        table, column, base = self.term
        if self.tokeniser.of_skills or len(column) * base.shape[1] > _MOST_DENSE:
            return None
        dense = base[column]
        dense[owners(table.entry_start), table.owner] += table.value
        return np.asarray(dense)

    def add(self, batch: Batch, rows: Rows, chosen: Array, out: Array) -> None:
        """Add the scores of the chosen rows, whose numbers are normal scores."""
        tokens = self.tokeniser(rows)
        if self._dense is None:
            add_term(self.term, batch.by_group(chosen), tokens, batch.pairs, self.power, out)
        else:
            scale = np.maximum(np.arange(len(self.tokeniser.sizes) + 1), 1.0) ** self.power
            add_dense(self._dense, chosen, tokens, batch.pairs, scale, out)
        if self.intercept.any():
            chosen = chosen & (tokens.sizes > 0)
            np.add(
                out, batch.per_pair(self.intercept), out=out, where=np.repeat(chosen, batch.size)
            )


@dataclass(frozen=True, eq=False)
class TokenCounts:
    """The weight of each class's rows that have each token."""

    matrix: Sparse

    def __add__(self, other: "TokenCounts") -> "TokenCounts":
        return TokenCounts(self.matrix + other.matrix)

    def __sub__(self, other: "TokenCounts") -> "TokenCounts":
        rest = self.matrix - other.matrix
        rest.data[rest.data < 1e-9] = 0
        rest.eliminate_zeros()
        return TokenCounts(rest)


@dataclass(frozen=True, eq=False)
class LevelLearner:
    """Naive Bayes on levels, with each class's shares shrunk towards its group's."""

    names: ClassVar[tuple[str, ...]] = ("naive Bayes on levels and bands",)
    links: Links
    tokeniser: Tokeniser

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.tokeniser.sizes

    def sums(self, rows: LabelledRows) -> TokenCounts:
        tokens = self.tokeniser(rows)
        return TokenCounts(count_tokens(tokens, sum(self.sizes), rows, self.links.n_classes))

    def fit(self, sums: TokenCounts, statistics: FoldStatistics) -> list[TokenEvidence]:
        """Return a base learner for each of the `names`."""
        table = table_by_link(sums.matrix, self.links)
        mass = column_totals(table, self.sizes, len(self.links))
        return [self._shrunk(table, mass, self._group_shares(table, mass), _LEVEL_PULL)]

    def combine(self, bases: list[TokenEvidence], weights: Array) -> TokenEvidence:
        """Add the base learners up into one table, each times its stacking weight."""
        used = [(each, factor) for each, factor in zip(bases, weights, strict=True) if factor]
        return self._evidence(
            as_table(sum(f * as_matrix(each.term.table, len(self.links)) for each, f in used)),
            np.sum([factor * each.term.base for each, factor in used], axis=0),
            np.sum([factor * each.intercept for each, factor in used], axis=0),
        )

    def _group_shares(self, table: TokenTable, mass: Array) -> Array:
        """Return, for each entry, its token's share of its column in its group."""
        links, in_group = self.links, np.empty(len(table.value))
        sum_runs(table, links.group, in_group)
        column = token_columns(self.sizes)[owners(table.entry_start)]
        return np.asarray(in_group / links.sum_by_group(mass.T)[links.group[table.owner], column])

    def _shrunk(self, table: TokenTable, mass: Array, share: Array, pull: float) -> TokenEvidence:
        """Score ln(θ / share), where θ = (count + pull · share) / (mass + pull)."""
        value = np.log1p(table.value / (pull * share))
        return self._evidence(table._replace(value=value), -np.log1p(mass / pull))

    def _evidence(
        self, table: TokenTable, base: Array | None = None, intercept: Array | None = None
    ) -> TokenEvidence:
        base = np.zeros((len(self.sizes), len(self.links))) if base is None else base
        intercept = np.zeros(len(self.links)) if intercept is None else intercept
        term = TokenTerm(table, token_columns(self.sizes), base)
        return TokenEvidence(self.tokeniser, term, intercept)


@dataclass(frozen=True, eq=False)
class SkillLearner(LevelLearner):
    """Naive Bayes on skills, and logistic regressions, which allow for skills that go together."""

    names: ClassVar[tuple[str, ...]] = (
        "skill profiles shrunk to the group's",
        "skill profiles shrunk to the market's",
        "a tight regression on skills",
        "a loose regression on skills",
        "a flattening of the prior",
    )

    def fit(self, sums: TokenCounts, statistics: FoldStatistics) -> list[TokenEvidence]:
        table = table_by_link(sums.matrix, self.links)
        market = sums.matrix.sum(axis=0)
        mass = column_totals(table, self.sizes, len(self.links))
        per_row = max(market.sum() / (statistics.class_weight.sum() or 1), 1e-9)
        empty = TokenTable(np.zeros_like(table.entry_start), table.owner[:0], table.value[:0])
        return [
            self._shrunk(table, mass, self._group_shares(table, mass), _GROUP_PULL * per_row),
            self._shrunk(
                table,
                mass,
                market[owners(table.entry_start)] / market.sum(),
                _MARKET_PULL * per_row,
            ),
            *self._regressions(statistics),
            self._evidence(empty, intercept=-statistics.log_prior),
        ]

    def _regressions(self, statistics: FoldStatistics) -> Iterator[TokenEvidence]:
        """Fit the sample, with a coefficient for each skill that a class has had."""
        cases = statistics.as_batch(statistics.sample, _MOST_REGRESSION_PAIRS)
        table = table_by_link(self.sums(statistics.sample).matrix, self.links)
        skills = cases.rows.skills
        values = np.ones(self.sizes[0]), np.maximum(skills.sizes, 1.0) ** -0.5

        def fit(cost: float) -> TokenEvidence:
            fitted, intercept = regress(cases, skills, values, table, statistics.log_prior, cost)
            return self._evidence(fitted, intercept=intercept)

        return map_in_threads(fit, _COSTS)


def regress(
    cases: LabelledBatch,
    tokens: Tokens,
    values: tuple[Array, Array],
    entries: TokenTable,
    log_prior: Array,
    cost: float,
) -> tuple[TokenTable, Array]:
    """Return the coefficients and intercepts of a logistic regression, which may use the `entries`.

    A token's value in a row is the product of two `values`: one per token, and one per row.
    """
    table, intercept = (
        entries._replace(value=np.zeros(len(entries.value))),
        np.zeros(len(log_prior)),
    )
    order, weight = cases.batch.by_group(tokens.sizes > 0), cases.rows.weight
    own = LogisticCases(order, tokens, cases.batch.pairs, cases.true_link, cost * weight, *values)
    fit_logistic(own, log_prior, _EPOCHS, table, intercept)
    return table, intercept
