"""Apply a step to rows, block by block. Eager, lazy, the command line and Spark all come here."""

import functools
import itertools
import logging
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
import polars as pl

from c2c_fast.apply import names
from c2c_fast.apply.alarms import check_table, sound_alarms
from c2c_fast.apply.blocks import PAIRS_PER_BLOCK, Block, Part, block_factor, map_blocks
from c2c_fast.apply.cells import Mergeable, Summary
from c2c_fast.apply.diagnostics import NO_MATCH, Diagnostics
from c2c_fast.apply.steps import Inspect, RowStep, Step
from c2c_fast.encoding.frames import Schema, empty_columns
from c2c_fast.encoding.misses import label_total
from c2c_fast.errors import logger
from c2c_fast.fit.state import ModelState
from c2c_fast.kernels import Array
from c2c_fast.kernels.hashing import look_up
from c2c_fast.methods.scorer import Batch
from c2c_fast.parallel.memory import require_memory
from c2c_fast.parallel.streams import ROWS_PER_PART, Frame, as_lazy, collect, stream, with_positions
from c2c_fast.parallel.threads import map_in_threads

_STREAMED_BLOCK_BYTES = 1 << 25

AnyFrame = TypeVar("AnyFrame", pl.DataFrame, pl.LazyFrame)


class Run:
    """A step, checked against the schema of some rows."""

    def __init__(self, step: Step, schema: Schema, empty: Collection[str] = ()) -> None:
        """`empty` names the columns that are all null, whose type then does not matter."""
        model = step.model
        self.step, self.model, self.schema = step, model, schema
        names.require_unrecoded(schema, step.added_names())
        model.require_columns(schema, step.methods, empty)
        own = (name for name in step.columns_needed(schema) if name and name in schema)
        self.columns = list(dict.fromkeys([*model.columns_for(step.methods, schema), *own]))
        self._copies = step.copies if isinstance(step, RowStep) else 1
        self._most_rows = ROWS_PER_PART * block_factor(model, step.methods)
        if not step.visits_pairs:  # Then nothing needs to stay in the cache.
            self._most_rows *= 4

    def eager(self, frame: pl.DataFrame, force: bool) -> pl.DataFrame:
        """Return the whole result. If misses are an error, that comes before any work."""
        diagnostics = Diagnostics(self.model)
        parts = self.cut(frame)
        matched = list(map_in_threads(lambda part: self._match(*part, diagnostics), parts))
        diagnostics.raise_if_asked()
        self.require_room(sum(self.count_results(part.group) for part in matched))
        is_logged = logger.isEnabledFor(logging.INFO)
        results = list(self._results(matched, diagnostics, 1, is_logged))
        result = results[0] if len(results) == 1 else pl.concat(results, rechunk=False)
        sound_alarms(diagnostics, self.step.methods, force)
        diagnostics.announce()
        if is_logged:
            diagnostics.add(rows_out=result.height)
            logger.info("%s", diagnostics.summary(self.step.method))
        return result

    def count_results(self, group: Array) -> int:
        """Return how many rows the result has for rows of these groups, if that is more."""
        if self.step.expands:
            return int(self.model.links.size.take(group).sum())
        return len(group) * self._copies if self._copies > 1 else 0

    def require_room(self, n_rows: int) -> None:
        """Refuse a result that would not fit in memory."""
        require_memory(
            n_rows * self._bytes_per_pair(),
            f"A result of {n_rows:,} rows",
            "Stream it instead: pass a LazyFrame and call sink_parquet on the result. Or use "
            "`totals`, `estimate` or `predict`, which do not expand.",
        )

    def streamed(
        self,
        parts: Iterable[tuple[pl.DataFrame, pl.Series]],
        diagnostics: Diagnostics,
        audit: bool = False,
    ) -> Iterator[pl.DataFrame]:
        """Yield the result for frames and their rows' positions, in bounded memory.

        With `audit`, the diagnostics also measure weight and who decided each row.
        """
        fitting = _STREAMED_BLOCK_BYTES / PAIRS_PER_BLOCK / self._bytes_per_pair()
        size = min(fitting / self._copies, 1) if self.step.expands or self._copies > 1 else 1
        matched = (self._match(*part, diagnostics) for part in parts)
        for result in self._results(matched, diagnostics, size, audit):
            diagnostics.add(rows_out=result.height)
            yield result

    def lazy(self, frame: pl.LazyFrame, force: bool) -> pl.LazyFrame:
        """Return a lazy result, which warns once each time that it runs.

        Only all rows together can raise an alarm, which comes in place of the last batch.
        """

        def results() -> Iterator[pl.DataFrame]:
            diagnostics = Diagnostics(self.model)
            stream = self.streamed(self.parts(frame), diagnostics)
            for result, following in itertools.pairwise(itertools.chain(stream, [None])):
                if following is None:
                    sound_alarms(diagnostics, self.step.methods, force)
                diagnostics.announce(totals=False)
                assert result is not None
                yield result

        return as_lazy(results, self.result_schema())

    def inspect(self, frame: Frame, diagnostics: Diagnostics) -> None:
        """Score rows for the diagnostics alone, and make no result."""

        def score(_: Block, batch: Batch) -> None:
            for name in self.step.methods:
                batch.predicted(self.model.scorers[name])

        parts = self.parts(frame) if isinstance(frame, pl.LazyFrame) else self.cut(frame)
        matched = (self._match(*part, diagnostics) for part in parts)
        list(self._score(diagnostics, 1, True, matched, score))

    def sums(self, frame: pl.DataFrame, diagnostics: Diagnostics) -> Mergeable:
        """Return what a `Summary` keeps of some rows, to be merged with that of others."""
        assert isinstance(self.step, Summary)
        matched = (self._match(*part, diagnostics) for part in self.cut(frame))
        return self.step.sum_parts(matched, functools.partial(self._score, diagnostics, 1, False))

    def _narrow(self, frame: AnyFrame) -> AnyFrame:
        if self.step.keeps_columns:
            return frame
        return frame.select(pl.selectors.by_name(*self.columns or list(self.schema)[:1]))

    def cut(self, frame: pl.DataFrame) -> Iterable[tuple[pl.DataFrame, pl.Series]]:
        """Cut rows into parts, with their positions."""
        is_sorted = isinstance(self.step, Summary) and self.step.units(self.schema)
        return self.step.cut(self._narrow(frame) if is_sorted else frame, self._most_rows)

    def parts(
        self, frame: pl.LazyFrame, first: int = 0
    ) -> Iterable[tuple[pl.DataFrame, pl.Series]]:
        """Stream a lazy frame's rows, with their positions from `first` on."""
        frame = self._narrow(frame)
        if self.step.needs_all_rows(frame):
            return self.cut(collect(frame))
        n_rows = self._most_rows * 16 // max(len(frame.collect_schema()), 16)
        return with_positions(stream(frame, max(n_rows, 1024)), first)

    def result_schema(self, position: pl.DataType | None = None) -> pl.Schema:
        """Return the result's schema, from a run on no rows."""
        part = pl.DataFrame(schema=dict(self.schema)), pl.Series(dtype=position or pl.UInt32)
        return next(self.streamed([part], Diagnostics(self.model))).schema

    def _bytes_per_pair(self) -> int:
        kept = self.schema.values() if self.step.keeps_columns else []
        return (
            sum(8 if dtype.is_numeric() else 16 for dtype in kept) + 32 + 8 * len(self.step.methods)
        )

    def _match(self, frame: pl.DataFrame, position: pl.Series, diagnostics: Diagnostics) -> Part:
        links, source = self.model.links, self.model.source
        group, respelt = links.match_groups(frame, source)
        diagnostics.add(rows_in=frame.height, respelt=len(respelt))
        look_up(links.is_dead_end, group, is_missed := np.empty(len(group), bool))
        if source is not None and is_missed.any():
            diagnostics.add_misses(label_total(frame.filter(is_missed), source))
        return Part(frame, position, group)

    def _results(
        self, matched: Iterable[Part], diagnostics: Diagnostics, size: float, audit: bool
    ) -> Iterator[pl.DataFrame]:
        step, score = self.step, functools.partial(self._score, diagnostics, size, audit)
        if isinstance(step, Summary):
            table = step.conclude(step.sum_parts(matched, score))
            if audit:
                diagnostics.add(weight_out=step.weight_in(table))
            yield table
            return
        assert isinstance(step, RowStep)

        def work(block: Block, batch: Batch) -> pl.DataFrame:
            result = step.result(block, batch)
            if audit:
                diagnostics.add(weight_out=step.weight_out(block, batch, result))
            return result

        yield from score(matched, work)

    def _score(
        self,
        diagnostics: Diagnostics,
        size: float,
        audit: bool,
        matched: Iterable[Part],
        work: Callable[[Block, Batch], Any],
    ) -> Iterator[Any]:
        step = self.step

        def watched(block: Block, batch: Batch) -> Any:
            result = work(block, batch)
            # The chained models of a study share their diagnostics, and raise no alarms.
            if block.encoder.columns and diagnostics.model is self.model:
                diagnostics.add_evidence(batch, block.encoder)
            if audit:
                decider = diagnostics.add_outcome(self.model, batch, step.method)
                weight = self.model.weights_of(block.frame)
                unmatched = weight.filter(decider == NO_MATCH).sum()
                diagnostics.add(weight_in=weight.sum(), weight_unmatched=unmatched)
            return result

        size = size if step.visits_pairs else math.inf
        return map_blocks(watched, matched, self.model, step.methods, diagnostics, size)


def _run_for(step: Step, frame: Frame) -> Run:
    empty = empty_columns(frame) if isinstance(frame, pl.DataFrame) else ()
    return Run(step, frame.collect_schema(), empty)


def apply(step: Step, frame: Frame, force: bool) -> Frame:
    """Return a step's result, lazily if the rows are lazy."""
    run = _run_for(step, frame)
    return run.lazy(frame, force) if isinstance(frame, pl.LazyFrame) else run.eager(frame, force)


def check(model: ModelState, method: str, frame: Frame) -> pl.DataFrame:
    """Return the comparison of some rows with the model's profile."""
    diagnostics = Diagnostics(model)
    _run_for(Inspect(model, method), frame).inspect(frame, diagnostics)
    return check_table(diagnostics, [method], method)
