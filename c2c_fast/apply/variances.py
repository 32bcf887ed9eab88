"""The variance of each statistic, from sampling and from recoding. See `docs/estimates.md`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from c2c_fast.apply.cells import Table, number_rows
from c2c_fast.apply.design import SurveyDesign
from c2c_fast.apply.intervals import Figure
from c2c_fast.errors import logger
from c2c_fast.fit.state import ModelState
from c2c_fast.kernels import Array
from c2c_fast.kernels.cells import add_rows, mean_square
from c2c_fast.kernels.pairs import owners, ratio
from c2c_fast.priors.waves import Scale

_LEAST_CODES = 10


@dataclass(frozen=True, eq=False)
class Sample:
    """What the errors need to know of all rows together."""

    group_rows: Array  # those that have a weight
    n_clusters: int
    n_strata: int  # 0 if the design has none
    has_repeats: bool  # whether any cluster has several rows
    least: Array  # per value
    most: Array

    @classmethod
    def merge(cls, parts: Sequence["Sample"]) -> "Sample":
        return cls(
            np.sum([part.group_rows for part in parts], axis=0),
            sum(part.n_clusters for part in parts),
            sum(part.n_strata for part in parts),
            any(part.has_repeats for part in parts),
            np.min([part.least for part in parts], axis=0),
            np.max([part.most for part in parts], axis=0),
        )


class _Linear(NamedTuple):
    """A statistic changes as the total of h = `offset` + `slope` · value does, by row of results.

    `terms` are the places of the sums of 1, the value and its square, over the rows that have it.
    """

    terms: tuple[int, int, int]
    offset: Array
    slope: Array

    def by_slot(self, row: Array) -> "_Linear":
        return _Linear(self.terms, self.offset[row], self.slope[row])

    def total(self, sums: Array) -> Array:
        """Turn sums of the terms into the sum of h."""
        return np.asarray(
            self.offset * sums[:, self.terms[0]] + self.slope * sums[:, self.terms[1]]
        )

    def square(self, sums: Array) -> Array:
        """Turn sums of the terms into the sum of h²."""
        one, value, square = (sums[:, term] for term in self.terms)
        a, b = self.offset, self.slope
        return np.asarray(np.maximum(a * a * one + 2 * a * b * value + b * b * square, 0))


class Variances:
    """Makes the figures of a table.

    Its sums are, per term: Σ w p and Σ w² p, in turn; the same with p²; the units' products; and
    then Σ p times each replicate weight.
    """

    def __init__(
        self,
        model: ModelState,
        method: str,
        table: Table,
        sample: Sample,
        design: SurveyDesign,
        apart: Sequence[str],
    ) -> None:
        """The `by` columns that are `apart` are no evidence, so they cut rows up like samples."""
        self.table, self.sample, self.design = table, sample, design
        self.links, self.scorer = links, scorer = model.links, model.scorers[method]
        self.n_values = len(sample.least)
        n_terms = 1 + 3 * self.n_values
        plain, squared, products, replicated = np.split(
            table.sums, [2 * n_terms, 4 * n_terms, 5 * n_terms + 1], axis=1
        )
        self.first, self.row_squares = plain[:, ::2], table.add_up(squared[:, 1::2])
        self.unsure = self.first - squared[:, ::2]  # Σ w p (1 − p)
        self.totals, self.products = table.add_up(self.first), table.add_up(products)
        shape = (
            len(self.totals),
            1 + 2 * self.n_values,
            replicated.shape[1] // (1 + 2 * self.n_values),
        )
        self.replicated = table.add_up(replicated).reshape(shape)
        self.row, self.group = owners(table.start), links.group[table.link]
        self.domain = number_rows(table.by, np.zeros(len(table.link), np.int32))[0][
            table.start[:-1]
        ]
        self.cell = number_rows(table.by, self.group)[0]
        self.unit_weight = self._unit_of_table(plain, model.weight is not None)
        self.is_census = design.census or self.unit_weight is not None
        population = number_rows(table.by.select(apart), self.group)[0]
        group_weight = np.bincount(population, self.first[:, 0])[population]
        self.evidence_error = scorer.variance(links)[table.link] * group_weight
        same_link = number_rows(table.by.select(apart), table.link)[0]
        self.all_unsure = np.bincount(same_link, self.unsure[:, 0])[same_link]
        self.errors = scorer.prior.errors(links)
        self.is_error_unknown = bool(np.isnan(self.errors[table.link, 0]).any())

    def _unit_of_table(self, plain: Array, is_weighted: bool) -> float | None:
        """Return the weight of one person or thing if the rows are a table of sums, or None."""
        if not is_weighted or self.design.is_given or self.sample.has_repeats:
            return None
        weight = np.bincount(self.group, plain[:, 0], self.links.n_groups)
        # Rows that failed have left their group.
        rows = self.sample.group_rows * (weight > 0) * ~self.links.is_dead_end
        scale = Scale.of_rows(rows, weight, plain[:, 1].sum(), is_weighted)
        # Among few codes, a small sample may look like a table. Calling it a sample errs safely.
        is_clear = np.count_nonzero(rows) >= _LEAST_CODES or self.design.census
        is_clear |= self.sample.group_rows.sum() <= self.cell.max(initial=-1) + 1
        if not (scale.is_table and is_clear):
            return None
        logger.info(
            "The rows look like a table of sums, so their errors have no part for sampling."
        )
        return max(scale.weight, 1) if np.allclose(weight, weight.round(), 1e-12) else scale.weight

    def figures(self) -> Iterator[Figure]:
        """Yield the count and the share, and then each value's total and mean."""
        ones, count = np.ones(len(self.totals)), self.totals[:, 0]
        counted = self._total("count", _Linear((0, 0, 0), 0 * ones, ones), count, 0, np.inf)
        yield counted
        yield self._share(counted)
        ranges = zip(self.sample.least, self.sample.most, strict=True)
        for at, (least, most) in enumerate(ranges, 1):
            terms = at, at + self.n_values, at + 2 * self.n_values
            present, total = self.totals[:, at], self.totals[:, terms[1]]
            known = np.where((present == 0) & (count > 0), np.nan, total)
            yield self._total("total", _Linear(terms, 0 * ones, ones), known, least, most)
            inverse = 1 / np.where(present > 0, present, np.nan)
            yield self._mean(_Linear(terms, -total * inverse**2, inverse), least, most)

    def _total(self, name: str, h: _Linear, total: Array, least: float, most: float) -> Figure:
        floor, ceiling = 0 if least >= 0 else -np.inf, 0 if most <= 0 else np.inf
        bounds: tuple[Array | float, Array | float] = floor, ceiling
        if self.is_census and least >= 0 and self.scorer.prior.coverage is None:
            # A code has at least the rows that have no other, and at most all that could have it.
            own = self.first[:, h.terms[1]]
            is_certain = self.links.size[self.group] == 1
            possible = np.bincount(self.cell, own)[self.cell]
            bounds = self.table.add_up(own * is_certain), self.table.add_up(possible)
        sampling = self._sampling(h.square(self.products), total, self.replicated[:, h.terms[1]])
        return Figure(name, total, sampling, self._recoding(h), self._dof(), *bounds)

    def _share(self, count: Figure) -> Figure:
        def of_domain(by_row: Array) -> Array:
            matrix = np.ascontiguousarray(by_row if by_row.ndim > 1 else by_row[:, None])
            sums = np.zeros_like(matrix)
            add_rows(matrix, self.domain, sums)
            return np.asarray(sums[self.domain].reshape(by_row.shape))

        weight = of_domain(count.estimate)
        weight = np.where(weight > 0, weight, np.nan)
        share, mixed = count.estimate / weight, self.products[:, -1]
        squares = (
            self.products[:, 0] - 2 * share * mixed + share**2 * of_domain(mixed)
        ) / weight**2
        replicated = _divide(self.replicated[:, 0], of_domain(self.replicated[:, 0]))
        sampling, recoding = self._sampling(squares, 0, replicated), count.recoding / weight**2
        bounds = count.floor / weight, np.minimum(count.ceiling / weight, 1)
        return Figure("share", share, sampling, recoding, self._dof(), *bounds)

    def _mean(self, h: _Linear, least: float, most: float) -> Figure:
        at, value, _ = h.terms
        replicated = _divide(self.replicated[:, value], self.replicated[:, at])
        sampling = self._sampling(h.square(self.products), 0, replicated)
        # A mean has no more degrees of freedom than the rows or clusters that it rests on.
        squares = np.fmax(self.row_squares[:, at], self.products[:, at])
        dof = np.minimum(self._dof(), ratio(self.totals[:, at] ** 2, squares) - 1)
        if self.is_census:
            dof = self._dof()
        else:  # The population may reach further than the sample does, but keeps a natural limit.
            least, most = 0 if least >= 0 else -np.inf, 1 if least >= 0 and most <= 1 else np.inf
        mean = self.totals[:, value] * h.slope
        return Figure("mean", mean, sampling, self._recoding(h), dof, least, most)

    def _dof(self) -> float:
        if self.is_census:
            return np.inf
        if self.design.replicates:
            return float(self.replicated.shape[2] - 1)
        return self.sample.n_clusters - max(self.sample.n_strata, 1)

    def _sampling(self, squares: Array, total: Array | float, replicated: Array) -> Array:
        """Return the variance with the model held fixed, from the squares of the units' totals."""
        if self.is_census:
            return np.zeros(len(squares))
        if self.design.replicate_scale is not None:
            # A replicate in which a code has no rows has no mean for it.
            is_there = ~np.isnan(replicated)
            n_there = is_there.sum(axis=1, keepdims=True)
            gaps = replicated - ratio(np.nansum(replicated, axis=1, keepdims=True), n_there)
            return np.asarray(self.design.replicate_scale * np.nansum(gaps**2, axis=1))
        if not self.sample.n_strata:
            n = self.sample.n_clusters
            squares = (n * squares - total**2) / (n - 1 if n > 1 else np.nan)
        return np.maximum(squares, 0)

    def _recoding(self, h: _Linear) -> Array:
        """Return the variance from the prior, the evidence, unseen links and a census's chance."""
        table, own = self.table, h.by_slot(self.row)
        prior = self.scorer.prior
        # A share's relative error is 1 − share times that of its odds, which moves p by p (1 − p).
        loading = own.total(self.unsure) / np.maximum(1 - prior.probability[table.link], 1e-9)
        variance = np.empty(len(self.totals))
        mean_square(table.start, table.link, loading, self.errors, variance)
        # The prior's error has what is common to all rows of a link, and the evidence's the rest.
        squares = own.square(self.unsure)
        varying = np.maximum(squares - ratio(own.total(self.unsure) ** 2, self.all_unsure), 0)
        by_slot = varying * self.evidence_error + squares * (self.unit_weight or 0)
        if prior.coverage is not None:  # Rows leave by links never seen, and others arrive so.
            by_slot += 2 * ((1 - prior.coverage[self.group]) * own.total(self.first)) ** 2
        variance += table.add_up(by_slot)
        if self.is_census and self.unit_weight is None:
            variance += h.square(self.products)
        return variance


def _divide(top: Array, bottom: Array) -> Array:
    return np.asarray(top / np.where(bottom != 0, bottom, np.nan))
