"""Weighted counts and sums by code."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from c2c_fast.apply import names
from c2c_fast.apply.blocks import Part
from c2c_fast.apply.cells import Cells, Mergeable, Scoring, Summary, Sums


@dataclass(frozen=True, eq=False)
class Totals(Summary):
    """A row per `by` value and code, with its weight and a sum for each of the `values`."""

    def added_names(self) -> list[str]:
        return [*self.code_names, names.TOTAL]

    def sum_part(self, part: Part, score: Scoring) -> Mergeable:
        cells = Cells(self, part)
        sums = Sums(cells, 1 + 2 * len(self.values), 1, with_squares=False)
        for span, spread in score([part], cells.spread):
            sums.add(span, spread, cells.weight[None, span])
        return Mergeable(cells.slots(sums.result()))

    def conclude(self, sums: Mergeable) -> pl.DataFrame:
        table = self.in_order(sums.slots)
        (count,), present, totals = np.split(table.add_up(table.sums).T, [1, 1 + len(self.values)])
        totals = np.where((present == 0) & (count > 0), np.nan, totals)
        columns = (
            pl.Series(str(at), own, nan_to_null=True) for at, own in enumerate([count, *totals])
        )
        result = table.labels.hstack(list(columns))
        result.columns = [*self.by, *self.code_names, names.TOTAL, *self.values]
        return result

    def weight_in(self, result: pl.DataFrame) -> float:
        return float(result[names.TOTAL].sum())
