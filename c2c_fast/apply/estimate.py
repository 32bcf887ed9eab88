"""Estimates by code: the pass over the rows. `variances.py` turns its sums into errors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from c2c_fast.apply.blocks import Part
from c2c_fast.apply.cells import Cells, Mergeable, Scoring, Slots, Summary, Sums
from c2c_fast.apply.design import (
    SurveyDesign,
    Units,
    UnitSquares,
    cut_between_units,
    read_replicate,
)
from c2c_fast.apply.intervals import interval
from c2c_fast.apply.steps import unknown_error
from c2c_fast.apply.variances import Sample, SlotSums, Variances
from c2c_fast.encoding.frames import Schema, gather
from c2c_fast.errors import InputError, listed, warn
from c2c_fast.kernels import Array
from c2c_fast.parallel.streams import collect

COLUMNS = ("statistic", "variable", "estimate", "se", "se_recoding", "low", "high", "in_model")
_REPLICATED_ROWS = 2056  # No power of two, at which stride the cache would thrash.


def as_levels(name: str) -> str:
    """Return the name of a copy of a `by` column that a model reads as text."""
    return f"{name} (as levels)"


@dataclass(frozen=True, eq=False)
class EstimateSums(Mergeable):
    """The `SlotSums`, side by side, and a few facts of the whole sample."""

    sample: Sample

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        slots = Slots.merge([part.slots for part in parts])
        return cls(slots, Sample.merge([part.sample for part in parts]))


@dataclass(frozen=True, eq=False)
class Estimate(Summary):
    """A row per `by` value, code and statistic, with its standard error and interval."""

    design: SurveyDesign = field(default_factory=SurveyDesign)
    confidence: float = 0.95
    is_recoded: bool = True  # A study's wave may have the wanted codes already.

    def __post_init__(self) -> None:
        if taken := set(self.by) & set(COLUMNS):
            raise InputError(f"The result has a column {listed(taken)} of its own. Rename yours.")

    def added_names(self) -> list[str]:
        return self.code_names

    def columns_needed(self, schema: Schema) -> list[str]:
        return [*super().columns_needed(schema), *self.design.columns(schema, self.model.weight)]

    def units(self, schema: Schema) -> list[str]:
        strata, clusters = self.design.levels(schema, self.model.id)
        return strata or clusters

    def needs_all_rows(self, frame: pl.LazyFrame) -> bool:
        units = self.units(frame.collect_schema())
        if units != [self.model.id] or self.design.is_given:
            return bool(units)
        ids = pl.selectors.by_name(*units).as_expr().drop_nulls()
        return bool(collect(frame.select(ids.n_unique() < ids.len())).item())

    def cut(self, frame: pl.DataFrame, n_rows: int) -> Iterable[tuple[pl.DataFrame, pl.Series]]:
        if not self.needs_all_rows(frame.lazy()):
            return super().cut(frame, n_rows)
        return cut_between_units(frame, Units.of(frame, self.design, self.model.id), n_rows)

    def sum_part(self, part: Part, score: Scoring) -> EstimateSums:
        cells, frame, n_values = Cells(self, part), part.frame, len(self.values)
        units = Units.of(frame, self.design, self.model.id)
        squares = UnitSquares(cells, frame, units, self.design)
        moments = Sums(cells, 1 + 3 * n_values, 2, with_squares=True)
        names_in_use = self.design.replicate_columns(frame.schema, self.model.weight)
        replicates = [read_replicate(frame, name) for name in names_in_use]
        replicated = Sums(cells, 1 + 2 * n_values, len(replicates), with_squares=False)
        for span, spread in score([part], cells.spread):
            moments.add(span, spread, np.stack([cells.weight[span], cells.weight[span] ** 2]))
            squares.add(span, spread)
            # A few rows at a time, so that their many weights stay in the cache.
            for low in range(span.start, span.stop if replicates else 0, _REPLICATED_ROWS):
                few = slice(low, min(low + _REPLICATED_ROWS, span.stop))
                own = spread and spread.of_rows(slice(low - span.start, few.stop - span.start))
                replicated.add(few, own, np.stack([each[few] for each in replicates], dtype=float))
        plain, squared = moments.result()
        by_cluster, by_stratum = squares.result(plain[:, 1::2], squared[:, 1::2])
        sums = SlotSums(
            plain[:, ::2],
            plain[:, 1::2],
            squared[:, ::2],
            by_cluster,
            by_stratum,
            *replicated.result(),
        )
        sample = Sample(
            np.bincount(part.group, cells.weight > 0, self.model.links.n_groups),
            squares.n_clusters,
            squares.n_strata,
            units.cluster is not None,
            np.fmin.reduce(cells.values, axis=1, initial=np.inf),
            np.fmax.reduce(cells.values, axis=1, initial=-np.inf),
        )
        return EstimateSums(cells.slots(sums), sample)

    def conclude(self, sums: EstimateSums) -> pl.DataFrame:
        model, table = self.model, self.in_order(sums.slots)
        used = model.scorers[self.method].columns(model.encoder) | {model.source}
        in_model = {name for name in self.by if name in used or as_levels(name) in used}
        apart = [key for key, name in self.keys.items() if name not in in_model]
        _require_digits(self.values, sums.sample)
        variances = Variances(model, self.method, table, sums.sample, self.design, apart)
        figures = list(variances.figures())
        variables = [None, None, *(name for name in self.values for _ in range(2))]
        is_by_covered = set(self.by) <= {*in_model, self.design.period}
        is_covered = [
            not self.is_recoded or (is_by_covered and name in {None, *used}) for name in variables
        ]
        columns = [
            np.column_stack(own).ravel()
            for own in zip(*(interval(own, self.confidence) for own in figures), strict=True)
        ]
        row, kind = np.divmod(np.arange(len(columns[0])), len(figures))
        result = gather(table.labels, row).hstack(
            [
                pl.Series("statistic", [own.statistic for own in figures]).gather(kind),
                pl.Series("variable", variables, pl.String).gather(kind),
                *map(_as_column, COLUMNS[2:7], columns),
                pl.Series("in_model", is_covered).gather(kind),
            ]
        )
        if variances.is_error_unknown:
            warn(
                f"{unknown_error(self.method)} So the errors and intervals of codes that depend "
                "on its weights are null."
            )
        result.columns = [*self.by, *self.code_names, *COLUMNS]
        return result

    def weight_in(self, result: pl.DataFrame) -> float:
        return float(result["estimate"].filter(result["statistic"] == "count").sum())


def _require_digits(values: Sequence[str], sample: Sample) -> None:
    """Sums of squares would round away the variance of values that differ so little."""
    for name, least, most in zip(values, sample.least, sample.most, strict=True):
        if 0 < most - least < 1e-4 * abs(least):
            raise InputError(
                f"Column {name!r} lies between {float(least)!r} and {float(most)!r}, which is too "
                "narrow for its size to give exact errors. Subtract a constant from it."
            )


def _as_column(name: str, values: Array) -> pl.Series:
    return pl.Series(name, np.where(np.isfinite(values), values, np.nan), nan_to_null=True)
