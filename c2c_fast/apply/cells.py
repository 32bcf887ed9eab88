"""Results that add rows up. Rows fall into a *cell* per `by` value and group, which has a *slot*
for each of its candidates, so that nothing is ever expanded.
"""  # noqa: D205

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from c2c_fast.apply import names
from c2c_fast.apply.blocks import Block, Part
from c2c_fast.apply.steps import Step
from c2c_fast.encoding.frames import (
    Schema,
    column_of,
    gather,
    number_rows,
    read_weights,
    require_column,
    require_numeric,
)
from c2c_fast.encoding.text import require_scalar
from c2c_fast.errors import InputError, listed
from c2c_fast.kernels import Array
from c2c_fast.kernels.cells import Spread, add_rows, sum_cells, sum_slots
from c2c_fast.kernels.moments import copy_column
from c2c_fast.kernels.pairs import offsets, owners, ranges
from c2c_fast.methods.scorer import Batch
from c2c_fast.parallel.memory import require_memory
from c2c_fast.parallel.threads import map_in_threads

# Gives the result of some work on each block of some parts, in order.
Scoring = Callable[[Iterable[Part], Callable[[Block, Batch], Any]], Iterator[Any]]

LINK = "link"


@dataclass(frozen=True, eq=False)
class Slots:
    """A row of sums for each `by` value and link. They add up across parts and machines."""

    keys: pl.DataFrame  # the `by` values under stand-in names, and then the link
    sums: Array

    @classmethod
    def merge(cls, parts: Sequence["Slots"]) -> "Slots":
        """Add up the rows that have the same keys."""
        if len(parts) == 1:
            return parts[0]
        keys = pl.concat(part.keys for part in parts)
        number, first = number_rows(keys)
        sums = np.zeros((len(first), parts[0].sums.shape[1]))
        places = np.split(number, offsets(np.array([len(part.sums) for part in parts]))[1:-1])
        for part, place in zip(parts, places, strict=True):
            add_rows(part.sums, place, sums)
        return cls(gather(keys, first), sums)


@dataclass(frozen=True, eq=False)
class Table:
    """Slots in the order of a result, whose row `r` adds up the slots `start[r]:start[r + 1]`."""

    by: pl.DataFrame  # per slot
    link: Array
    sums: Array
    start: Array
    labels: pl.DataFrame  # per row of the result: its `by` values and its code

    def add_up(self, by_slot: Array) -> Array:
        """Sum values per slot for each row of the result."""
        return np.add.reduceat(by_slot, self.start[:-1], axis=0)


class Cells:
    """The cells of one part's rows, and the rows' weights and values."""

    def __init__(self, step: "Summary", part: Part) -> None:
        model, frame = step.model, part.frame
        self.links, self.scorer = model.links, model.scorers[step.method]
        self.weight = read_weights(frame, model.weight).to_numpy(writable=True)
        self.values = read_values(frame, step.values)
        by = pl.DataFrame({key: column_of(frame, name) for key, name in step.keys.items()})
        self.of_row, first = number_rows(by, part.group)
        # Rows with null probabilities go to a further slot, so that their weight is not lost.
        self.may_fail = model.on_fail == "na" and self.scorer.evidence is not None
        group = part.group[first]
        self.start = offsets(self.links.size[group] + self.may_fail)
        self.link = ranges(self.links.start[group], self.start)
        if self.may_fail:
            self.link[self.start[1:] - 1] = len(self.links) - 1
        self.of_slot = owners(self.start)
        self.by = gather(by, first[self.of_slot]) if by.width else by

    def spread(self, block: Block, batch: Batch) -> tuple[slice, Spread | None]:
        """Return which rows a block has, and where they go; None if they go as their cell does."""
        if self.scorer.evidence is None:
            return block.span, None
        slot, probability = self.start[self.of_row[block.span]], batch.predicted(self.scorer)
        return block.span, Spread(slot, batch.size, batch.start[:-1], probability.probability)

    def by_prior(self, span: slice) -> Spread:
        """Return where rows go that have no evidence."""
        cell = self.of_row[span]
        first, size = self.link[self.start[:-1]].astype(np.int64), np.diff(self.start)
        return Spread(self.start[cell], size[cell], first[cell], self.scorer.prior.probability)

    def slots(self, sums: Sequence[Array]) -> Slots:
        """Label some sums per slot, the first of which is their weight."""
        keys = pl.DataFrame([*self.by, pl.Series(LINK, self.link)])
        whole = np.hstack(sums)
        if not self.may_fail:
            return Slots(keys, whole)
        is_kept = np.ones(len(whole), bool)
        is_kept[self.start[1:] - 1] = whole[self.start[1:] - 1].any(axis=1)
        return Slots(keys.filter(is_kept), whole[is_kept])


class Sums:
    """Adds up the first terms of a part's rows, times some weights and the probabilities."""

    def __init__(self, cells: Cells, n_terms: int, n_weights: int, with_squares: bool) -> None:
        n_slots, width = len(cells.link), n_terms * n_weights
        require_memory(
            64 * n_slots * width,
            f"A table of {n_slots:,} combinations of `by`, code and candidate",
            "Use `by` columns with fewer values, or fewer `values`.",
        )
        self.cells, self.with_squares = cells, with_squares
        self.by_cell = np.zeros((len(cells.start) - 1, n_terms, n_weights))
        self.by_slot = np.zeros((n_slots, width))
        self.squared = np.zeros((n_slots * with_squares, width))

    def add(self, span: slice, spread: Spread | None, weights: Array) -> None:
        """Add a block's rows."""
        values = np.ascontiguousarray(self.cells.values[:, span])
        if spread is None:
            sum_cells(self.cells.of_row[span], weights, values, self.by_cell)
        else:
            sum_slots(spread, weights, values, self.by_slot, self.squared)

    def result(self) -> list[Array]:
        """Return the sums per slot with the probabilities, and perhaps with their squares."""
        cells = self.cells
        if cells.scorer.evidence is not None:
            return [self.by_slot, self.squared][: 1 + self.with_squares]
        share = cells.scorer.prior.probability[cells.link][:, None]
        sums = self.by_cell[cells.of_slot].reshape(self.by_slot.shape) * share
        return [sums, sums * share] if self.with_squares else [sums]


def read_values(frame: pl.DataFrame, columns: Sequence[str]) -> Array:
    """Return some numeric columns, as columns by rows, with NaN where they are missing."""
    values = np.empty((len(columns), frame.height))
    for name, own in zip(columns, values, strict=True):
        column = column_of(frame, name).cast(pl.Float64).to_numpy()
        if copy_column(column, own.reshape(-1, 1), 0) == np.inf:
            raise InputError(
                f"Column {name!r}, named in `values`, has infinite values. Replace them with null, "
                "which counts as missing."
            )
    return values


@dataclass(frozen=True, eq=False)
class Summary(Step):
    """A result with a few rows per `by` value and code, made from sums that merge."""

    keeps_columns: ClassVar[bool] = False
    by: tuple[str, ...] = ()
    values: tuple[str, ...] = ()

    @property
    def keys(self) -> dict[str, str]:
        """Stand-ins for the names in `by`, which could be ours or look like patterns."""
        return {f"by {number}": name for number, name in enumerate(self.by)}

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

    def units(self, schema: Schema) -> list[str]:
        """Return the columns whose equal values must be on one machine."""
        return []

    @abstractmethod
    def sum_part(self, part: Part, score: Scoring) -> "Mergeable":
        """Take the sums of one part."""

    @abstractmethod
    def conclude(self, sums: Any) -> pl.DataFrame:
        """Make the result from the sums of all rows."""

    @abstractmethod
    def weight_in(self, result: pl.DataFrame) -> float:
        """Measure the survey weight that the result holds."""

    def sum_parts(self, parts: Iterable[Part], score: Scoring) -> "Mergeable":
        """Take the sums of all parts, merging them whenever they have doubled."""
        held: list[Mergeable] = []
        for sums in map_in_threads(lambda part: self.sum_part(part, score), parts):
            held.append(sums)
            if sum(own.slots.sums.size for own in held) > max(2 * held[0].slots.sums.size, 1 << 21):
                held = [type(sums).merge(held)]
        return type(held[0]).merge(held)

    def in_order(self, slots: Slots) -> Table:
        """Sort slots by their `by` values and code."""
        links, keys = self.model.links, [*self.keys, names.CODE]
        code = pl.Series(names.CODE, links.code[slots.keys[LINK].to_numpy()])
        table = slots.keys.with_columns(code).with_row_index("slot")
        table = table.sort([*keys, LINK], nulls_last=True)
        first = number_rows(table.select(keys))[1]
        labels = gather(table.select(keys), first)
        labels = labels.with_columns(names.code_columns(links.targets, labels[names.CODE]))
        return Table(
            table.select(list(self.keys)),
            table[LINK].to_numpy(writable=True),
            slots.sums[table["slot"].to_numpy()],
            np.append(first, table.height),
            labels,
        )


@dataclass(frozen=True, eq=False)
class Mergeable:
    """What a `Summary` keeps of some rows."""

    slots: Slots

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Add up those of different rows."""
        return cls(Slots.merge([part.slots for part in parts]))
