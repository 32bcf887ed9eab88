"""`auto`'s evidence from tokens: a row's skills, or its levels, sector and bands of numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.evidence import Encoder
from c2c_fast.encoding.rows import LabelledRows, Rows, Tokens
from c2c_fast.kernels import Array
from c2c_fast.kernels.sparse import fit_logistic, sum_runs
from c2c_fast.methods.auto.folds import FoldStatistics
from c2c_fast.methods.base import Batch
from c2c_fast.methods.token_tables import Sparse, TokenTable, TokenTerm, count_tokens, fields_of
from c2c_fast.parallel.threads import map_in_threads
from c2c_fast.persistence.arrays import require, require_array

_BAND_EDGES = (-0.84, -0.25, 0.25, 0.84)  # the quintiles of normal scores
# How many rows' worth of a wider profile is mixed into each class's own.
_LEVEL_PULL, _GROUP_PULL, _MARKET_PULL = 16, 32, 4
# The inverse ridge penalties of the two regressions, between which the trust interpolates.
_COSTS = (1.0, 5.0)
_EPOCHS, _MOST_REGRESSION_PAIRS = 6, 1 << 22


def field_sizes(encoder: Encoder, of_skills: bool) -> tuple[int, ...]:
    """Return the number of tokens in each field."""
    if of_skills:
        return (len(encoder.skill_names),)
    sector = (len(encoder.sector_names),) if encoder.sector else ()
    return (*encoder.n_levels, *sector, *[len(_BAND_EDGES) + 1] * len(encoder.numeric))


def _tokens(rows: Rows, sizes: tuple[int, ...], of_skills: bool) -> Tokens:
    if of_skills:
        return rows.skills
    band = np.zeros(rows.numbers.shape, np.int8) - np.isnan(rows.numbers)
    for edge in _BAND_EDGES:
        band += rows.numbers > edge
    has_sector = len(sizes) > rows.levels.shape[1] + band.shape[1]
    return Tokens.of_columns(
        np.hstack([rows.levels, rows.sector[:, None][:, :has_sector], band]), sizes
    )


@dataclass(frozen=True, eq=False)
class TokenEvidence:
    """A score per token and link. A row's sum is divided by the root of its number of tokens."""

    of_skills: bool
    sizes: tuple[int, ...]
    term: TokenTerm
    intercept: Array

    def add(self, batch: Batch, rows: Rows, chosen: Array, out: Array) -> None:
        """Add the scores of the chosen rows, whose numbers are normal scores."""
        tokens = _tokens(rows, self.sizes, self.of_skills)
        chosen = chosen & (tokens.sizes > 0)
        self.term.add(tokens, batch.by_group(chosen), batch, out, power=-0.5)
        if self.intercept.any():
            np.add(
                out, batch.per_pair(self.intercept), out=out, where=np.repeat(chosen, batch.size)
            )

    def check(self, links: Links, encoder: Encoder) -> None:
        """Validate evidence that came from a file."""
        require(self.sizes == field_sizes(encoder, self.of_skills), "evidence of other features")
        self.term.check(links, sum(self.sizes))
        require_array(self.intercept, np.float64, len(links))


@dataclass(frozen=True, eq=False)
class _Counts:
    matrix: Sparse

    def __add__(self, other: "_Counts") -> "_Counts":
        return _Counts(self.matrix + other.matrix)

    def __sub__(self, other: "_Counts") -> "_Counts":
        rest = self.matrix - other.matrix
        rest.data[rest.data < 1e-9] = 0
        rest.eliminate_zeros()
        return _Counts(rest)


@dataclass(frozen=True, eq=False)
class LevelLearner:
    """Naive Bayes on levels, with each class's shares shrunk towards its group's."""

    of_skills: ClassVar[bool] = False
    names: ClassVar[tuple[str, ...]] = ("naive Bayes on levels and bands",)
    links: Links
    sizes: tuple[int, ...]

    def sums(self, rows: LabelledRows) -> _Counts:
        tokens = _tokens(rows, self.sizes, self.of_skills)
        return _Counts(count_tokens(tokens, sum(self.sizes), rows, self.links.n_classes))

    def fit(self, sums: _Counts, known: FoldStatistics) -> list[TokenEvidence]:
        """Return a reading of the evidence for each of the `names`."""
        table = TokenTable.by_link(sums.matrix, self.links)
        mass = table.totals(fields_of(self.sizes), len(self.sizes), len(self.links))
        return [self._shrunk(table, mass, self._group_shares(table, mass), _LEVEL_PULL)]

    def combine(self, readings: list[TokenEvidence], trust: Array) -> TokenEvidence:
        """Add the readings up into one table, each times the trust in it."""
        used = [(each, factor) for each, factor in zip(readings, trust, strict=True) if factor]
        return self._evidence(
            TokenTable.of(sum(f * each.term.table.as_sparse(len(self.links)) for each, f in used)),
            np.sum([factor * each.term.base for each, factor in used], axis=0),
            np.sum([factor * each.intercept for each, factor in used], axis=0),
        )

    def _group_shares(self, table: TokenTable, mass: Array) -> Array:
        """Return, for each entry, its token's share of its field in its group."""
        links, in_group = self.links, np.empty(len(table.value))
        sum_runs(table.entry_start, table.owner, table.value, links.group, in_group)
        field = fields_of(self.sizes)[table.token]
        return np.asarray(in_group / links.sum_by_group(mass.T)[links.group[table.owner], field])

    def _shrunk(self, table: TokenTable, mass: Array, share: Array, pull: float) -> TokenEvidence:
        """Score ln(θ / share), where θ = (count + pull · share) / (mass + pull)."""
        value = np.log1p(table.value / (pull * share))
        return self._evidence(replace(table, value=value), -np.log1p(mass / pull))

    def _evidence(
        self, table: TokenTable, base: Array | None = None, intercept: Array | None = None
    ) -> TokenEvidence:
        base = np.zeros((len(self.sizes), len(self.links))) if base is None else base
        intercept = np.zeros(len(self.links)) if intercept is None else intercept
        term = TokenTerm(table, fields_of(self.sizes), base)
        return TokenEvidence(self.of_skills, self.sizes, term, intercept)


@dataclass(frozen=True, eq=False)
class SkillLearner(LevelLearner):
    """Naive Bayes on skills, and logistic regressions, which allow for skills that go together."""

    of_skills: ClassVar[bool] = True
    names: ClassVar[tuple[str, ...]] = (
        "skill profiles shrunk to the group's",
        "skill profiles shrunk to the market's",
        "a tight regression on skills",
        "a loose regression on skills",
        "a flattening of the prior",
    )

    def fit(self, sums: _Counts, known: FoldStatistics) -> list[TokenEvidence]:
        table = TokenTable.by_link(sums.matrix, self.links)
        market = sums.matrix.sum(axis=0)
        mass = table.totals(fields_of(self.sizes), 1, len(self.links))
        per_row = max(market.sum() / (known.class_weight.sum() or 1), 1e-9)
        empty = TokenTable(np.zeros_like(table.entry_start), table.owner[:0], table.value[:0])
        return [
            self._shrunk(table, mass, self._group_shares(table, mass), _GROUP_PULL * per_row),
            self._shrunk(table, mass, market[table.token] / market.sum(), _MARKET_PULL * per_row),
            *self._regressions(known),
            self._evidence(empty, intercept=-known.log_prior),
        ]

    def _regressions(self, known: FoldStatistics) -> Iterator[TokenEvidence]:
        """Fit the sample, with a coefficient for each skill that a class has had."""
        cases = known.as_batch(known.sample, _MOST_REGRESSION_PAIRS)
        table = TokenTable.by_link(self.sums(known.sample).matrix, self.links)
        batch, skills = cases.batch, cases.rows.skills
        order = batch.by_group(skills.sizes > 0)

        def regress(cost: float) -> TokenEvidence:
            value = np.zeros(len(table.value))
            intercept = np.zeros(len(self.links))
            fit_logistic(
                order, skills.start, skills.ids, batch.first, batch.start, cases.true_link,
                cost * cases.rows.weight, known.log_prior, table.entry_start, table.owner,
                _EPOCHS, value, intercept,
            )  # fmt: skip
            return self._evidence(replace(table, value=value), intercept=intercept)

        return map_in_threads(regress, _COSTS)
