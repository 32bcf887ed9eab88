"""Weighted counts and sums by code, without the expanded rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from c2c_fast.apply import names
from c2c_fast.apply.blocks import Block
from c2c_fast.apply.steps import Step
from c2c_fast.encoding.frames import (
    Schema,
    column_of,
    gather,
    read_weights,
    require_column,
    require_numeric,
)
from c2c_fast.encoding.text import require_scalar
from c2c_fast.errors import InputError, listed
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import add_to_cells, offsets, owners, ranges
from c2c_fast.methods.scorer import Batch

_GROUP = "group_c2c"


@dataclass(frozen=True, eq=False)
class Totals(Step):
    """Rows fall into a cell per `by` value and group, and each cell is spread over its codes."""

    keeps_columns: ClassVar[bool] = False
    by: tuple[str, ...] = ()
    values: tuple[str, ...] = ()

    def added_names(self) -> list[str]:
        return [names.CODE, names.TOTAL]

    def columns_needed(self, schema: Schema) -> list[str]:
        for name in self.by:
            require_scalar(name, require_column(schema, name, "`by`"))
        for name in self.values:
            require_numeric(schema, name, "one of `values`")
        if both := set(self.by) & set(self.values):
            raise InputError(f"{listed(both)} is in both `by` and `values`. Keep it in one.")
        weight = self.model.weight
        if weight is not None:
            require_numeric(schema, weight, "the model's `weight`")
        return [*self.by, *self.values, *([weight] if weight else [])]

    @property
    def _keys(self) -> list[str]:
        """Stand-ins for the names in `by`, which could be ours or look like patterns."""
        return [f"by {number}" for number in range(len(self.by))]

    def result(self, block: Block, batch: Batch) -> pl.DataFrame:
        frame, scorer = block.frame, self.model.scorers[self.method]
        weight = read_weights(frame, self.model.weight).rename(names.TOTAL)
        values = (
            column_of(frame, name).cast(pl.Float64).fill_nan(0).fill_null(0) for name in self.values
        )
        sums = [(each * weight).rename(f"value {number}") for number, each in enumerate(values)]
        by = {key: column_of(frame, name) for key, name in zip(self._keys, self.by, strict=True)}
        keys = pl.DataFrame(by | {_GROUP: pl.Series(batch.group)})
        if scorer.evidence is not None:
            return self._spread_rows(batch, keys, [weight, *sums])
        cells = keys.hstack([weight, *sums]).group_by(keys.columns).sum()
        spread, link, _ = self._list_codes(cells)
        share = pl.Series(scorer.prior.probability[link])
        return self._add_up(
            [spread.with_columns(spread[each.name] * share for each in [weight, *sums])]
        )

    def _list_codes(self, cells: pl.DataFrame) -> tuple[pl.DataFrame, Array, Array]:
        """Repeat each cell for each of its codes. Also return those links and their boundaries."""
        links, group = self.model.links, cells[_GROUP].to_numpy()
        start = offsets(links.size[group])
        link = ranges(links.start[group], start)
        repeated = gather(cells, owners(start)).with_columns(pl.Series(_GROUP, links.code[link]))
        return repeated.rename({_GROUP: names.CODE}), link, start

    def _spread_rows(
        self, batch: Batch, keys: pl.DataFrame, amounts: list[pl.Series]
    ) -> pl.DataFrame:
        probability = batch.predicted(self.model.scorers[self.method]).probability
        # A row with null probabilities goes to the null code, so that its weight is not lost.
        is_null = np.isnan(probability[batch.start[:-1]])
        group = np.where(is_null, self.model.links.n_groups - 1, batch.group)
        rows = keys.with_columns(pl.Series(_GROUP, group)).with_row_index(names.INDEX)
        cells = rows.group_by(keys.columns).agg(names.INDEX)
        spread, _, start = self._list_codes(cells.drop(names.INDEX))
        members = cells[names.INDEX]
        cell_first = np.empty(len(batch), np.int64)
        cell_first[members.explode().to_numpy()] = np.repeat(
            start[:-1], members.list.len().to_numpy()
        )
        for amount in amounts:
            out = np.zeros(start[-1])
            add_to_cells(probability, batch.start, cell_first, amount.to_numpy(writable=True), out)
            spread = spread.with_columns(pl.Series(amount.name, out))
        return self._add_up([spread])

    def _add_up(self, tables: list[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat(tables).group_by([*self._keys, names.CODE]).sum()

    def finish(self, results: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        held: list[pl.DataFrame] = []
        for result in results:
            held.append(result)
            if sum(table.height for table in held) > max(2 * held[0].height, 1 << 20):
                held = [self._add_up(held)]
        table = self._add_up(held).sort([*self._keys, names.CODE], nulls_last=True)
        codes = self.model.links.targets.with_null.gather(table[names.CODE])
        table = table.with_columns(codes.rename(names.CODE))
        table.columns = [*self.by, names.CODE, names.TOTAL, *self.values]
        yield table

    def weight_out(self, block: Block, batch: Batch, result: pl.DataFrame) -> float:
        return float(result[names.TOTAL].sum())
