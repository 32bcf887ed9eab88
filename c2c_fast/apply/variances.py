"""The variance of each statistic, from sampling and from recoding. See `docs/estimates.md`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from c2c_fast.apply.cells import Table
from c2c_fast.apply.design import SurveyDesign
from c2c_fast.apply.intervals import Figure
from c2c_fast.encoding.frames import number_rows
from c2c_fast.errors import logger
from c2c_fast.fit.state import ModelState
from c2c_fast.kernels import Array
from c2c_fast.kernels.cells import add_rows, mean_square
from c2c_fast.kernels.pairs import owners, ratio
from c2c_fast.priors.waves import Scale

# A table of sums has this part of the groups. If `by` does not tell its cells apart, it has this
# many codes too, and within a code its weights have this relative variance.
_LEAST_PART, _LEAST_CODES, _LEAST_UNEVENNESS = 1 / 3, 10, 0.25


@dataclass(frozen=True, eq=False)
class Sample:
    """What the errors need to know of all rows together."""

    group_rows: Array  # those that have a weight
    n_clusters: int
    n_strata: int  # 0 if the design has none
    has_clusters: bool  # or an id
    least: Array  # per value
    most: Array

    @classmethod
    def merge(cls, parts: Sequence["Sample"]) -> "Sample":
        return cls(
            np.sum([part.group_rows for part in parts], axis=0),
            sum(part.n_clusters for part in parts),
            sum(part.n_strata for part in parts),
            any(part.has_clusters for part in parts),
            np.min([part.least for part in parts], axis=0),
            np.max([part.most for part in parts], axis=0),
        )


class SlotSums(NamedTuple):
    """Sums per slot, with a column for each of the terms in `kernels/cells.py`."""

    weighted: Array  # Σ w p
    twice_weighted: Array  # Σ w² p
    squared: Array  # Σ w p²
    by_cluster: Array  # These two are the products that `square_units` describes.
    by_stratum: Array
    replicated: Array  # Σ p times each replicate weight, for the terms up to the values

    @classmethod
    def split(cls, sums: Array, n_values: int) -> "SlotSums":
        """Take apart those that stand side by side."""
        widths = [1 + 3 * n_values] * 3 + [2 + 3 * n_values] * 2
        return cls(*np.split(sums, np.cumsum(widths), axis=1))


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
    """Makes the figures of a table of `SlotSums`."""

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
        sums = SlotSums.split(table.sums, self.n_values)
        self.first, self.unsure = sums.weighted, sums.weighted - sums.squared  # Σ w p (1 − p)
        self.totals, self.by_cluster = table.add_up(self.first), table.add_up(sums.by_cluster)
        self.products = self.by_cluster + table.add_up(sums.by_stratum)
        by_term = np.split(table.add_up(sums.replicated), 1 + 2 * self.n_values, axis=1)
        self.replicated = np.stack(by_term, axis=1)
        self.row, self.group = owners(table.start), links.group[table.link]
        one_group = np.zeros(len(table.link), np.int32)
        self.domain = number_rows(table.by, one_group)[0][table.start[:-1]]
        self.cell = number_rows(table.by, self.group)[0]
        self.unit_weight = self._unit_of_table(sums) if model.weight else None
        self.is_census = design.census or self.unit_weight is not None
        population = number_rows(table.by.select(apart), self.group)[0]
        group_weight = np.bincount(population, self.first[:, 0])[population]
        self.evidence_error = scorer.variance(links)[table.link] * group_weight
        same_link = number_rows(table.by.select(apart), table.link)[0]
        self.all_unsure = np.bincount(same_link, self.unsure[:, 0])[same_link]
        self.errors = scorer.prior.errors(links)
        self.is_error_unknown = bool(np.isnan(self.errors[table.link, 0]).any())

    def _unit_of_table(self, sums: SlotSums) -> float | None:
        """Return the weight of one person or thing if the rows are a table of sums, or None.

        To take a sample for a table would lose its sampling error, so any doubt makes it a sample.
        """
        if self.design.is_given or self.sample.has_clusters:
            return None
        weight, squares = (
            np.bincount(self.group, own[:, 0], self.links.n_groups)
            for own in (sums.weighted, sums.twice_weighted)
        )
        # Rows that failed have left their group.
        rows = self.sample.group_rows * (weight > 0) * ~self.links.is_dead_end
        scale = Scale.of_rows(rows, weight, squares.sum(), is_weighted=True)
        if not scale.is_table:
            return None
        n_codes = np.count_nonzero(rows)
        is_whole = n_codes >= _LEAST_PART * np.count_nonzero(~self.links.is_dead_end)
        has_row_per_cell = self.sample.group_rows.sum() <= self.cell.max() + 1
        # A sample that is stratified by code has large weights too, but like ones within a code.
        unevenness = np.median((squares * rows)[rows > 0] / weight[rows > 0] ** 2) - 1
        has_cells = n_codes >= _LEAST_CODES and unevenness > _LEAST_UNEVENNESS * (
            1 - 2 / rows.max()
        )
        if not (self.design.census or (is_whole and (has_row_per_cell or has_cells))):
            return None
        logger.info("The rows look like a table of sums, so their errors leave out sampling.")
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
        n_units = self._count_units(weight, of_domain(self.by_cluster[:, -1]))
        # A code that has all of its group shows no variance, as a rate without events does.
        trials = np.where(share < 1, np.inf, n_units)
        return Figure("share", share, sampling, recoding, self._dof(n_units), *bounds, trials)

    def _mean(self, h: _Linear, least: float, most: float) -> Figure:
        at, value, _ = h.terms
        replicated = _divide(self.replicated[:, value], self.replicated[:, at])
        sampling = self._sampling(h.square(self.products), 0, replicated)
        n_units = self._count_units(self.totals[:, at], self.by_cluster[:, at])
        is_rate = least >= 0 and most <= 1
        if not self.is_census:  # The population may reach further, up to a natural limit.
            least, most = 0 if least >= 0 else -np.inf, 1 if is_rate else np.inf
        is_binary = is_rate and np.allclose(*self.totals[:, h.terms[1:]].T)
        mean, trials = self.totals[:, value] * h.slope, n_units if is_binary else np.inf
        dof = self._dof(n_units)
        return Figure("mean", mean, sampling, self._recoding(h), dof, least, most, trials)

    def _count_units(self, weight: Array, squares: Array) -> Array:
        """Return how many rows or clusters of equal weight a ratio rests on."""
        return np.full(len(weight), np.inf) if self.is_census else ratio(weight**2, squares)

    def _dof(self, n_units: Array | float = np.inf) -> Array:
        """Return the design's degrees of freedom, or those of a ratio's units if they are fewer."""
        whole = self.sample.n_clusters - max(self.sample.n_strata, 1)
        whole = self.replicated.shape[2] - 1 if self.design.replicates else whole
        # With strata, the clusters' squares are scaled up for the means that were taken off.
        lost = 1 if not self.sample.n_strata else np.clip(3 - 2 * np.asarray(n_units), 0, 1)
        return np.asarray(np.minimum(np.inf if self.is_census else whole, n_units - lost))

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
