"""Apply a step to rows, block by block. Eager, lazy, the command line and Spark all come here."""

import logging
import math
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from c2c_fast.apply import names
from c2c_fast.apply.blocks import PAIRS_PER_BLOCK, Block, Part, block_factor, map_blocks
from c2c_fast.apply.diagnostics import DECIDERS, NO_MATCH, Diagnostics, deciders
from c2c_fast.apply.pruning import Pruning
from c2c_fast.apply.steps import Draw, Expand, Explain, Predict, Step
from c2c_fast.apply.totals import Totals
from c2c_fast.encoding.frames import Schema, as_names, empty_columns
from c2c_fast.encoding.misses import label_total
from c2c_fast.errors import logger, require_choice, require_integer
from c2c_fast.fit.state import ModelState
from c2c_fast.methods.registry import main_method
from c2c_fast.methods.scorer import Batch
from c2c_fast.parallel.machine import map_in_threads, require_memory
from c2c_fast.parallel.streams import ROWS_PER_PART, Frame, as_lazy, slices, stream, with_positions

_STREAMED_BLOCK_BYTES = 1 << 25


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
        self._most_rows = ROWS_PER_PART * block_factor(model, step.methods)
        if not step.visits_pairs:  # Then nothing needs to stay in the cache.
            self._most_rows *= 4

    def eager(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return the whole result, having announced misses before any work."""
        diagnostics = Diagnostics(self.model)
        parts = with_positions(slices(frame, self._most_rows))
        matched = list(map_in_threads(lambda part: self._match(*part, diagnostics), parts))
        diagnostics.announce()
        if self.step.expands:
            n_pairs = sum(int(self.model.links.size.take(part.group).sum()) for part in matched)
            require_memory(
                n_pairs * self._bytes_per_pair(),
                f"A result of {n_pairs:,} rows",
                "Stream it instead: pass a LazyFrame and call sink_parquet on the result. Or use "
                "`totals`, `predict` or `draw`, which do not expand.",
            )
        is_logged = logger.isEnabledFor(logging.INFO)
        results = list(self.step.finish(self._results(matched, diagnostics, 1, is_logged)))
        result = results[0] if len(results) == 1 else pl.concat(results, rechunk=False)
        diagnostics.announce()
        if is_logged:
            diagnostics.add(rows_out=result.height)
            logger.info("%s", diagnostics.summary(self.step.method))
        return result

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
        size = min(fitting, 1) if self.step.expands else 1
        matched = (self._match(*part, diagnostics) for part in parts)
        for result in self.step.finish(self._results(matched, diagnostics, size, audit)):
            diagnostics.add(rows_out=result.height)
            yield result

    def lazy(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """Return a lazy result, which warns once each time that it runs."""

        def results() -> Iterator[pl.DataFrame]:
            diagnostics = Diagnostics(self.model)
            for result in self.streamed(self.parts(frame), diagnostics):
                diagnostics.announce(totals=False)
                yield result

        return as_lazy(results, self.result_schema())

    def parts(
        self, frame: pl.LazyFrame, first: int = 0
    ) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
        """Stream a lazy frame's rows, with their positions from `first` on."""
        if not self.step.keeps_columns:
            frame = frame.select(pl.selectors.by_name(*self.columns or list(self.schema)[:1]))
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
        if source is not None and (is_missed := links.is_dead_end.take(group)).any():
            diagnostics.add_misses(label_total(frame.filter(is_missed), source))
        return Part(frame, position, group)

    def _results(
        self, matched: Iterable[Part], diagnostics: Diagnostics, size: float, audit: bool
    ) -> Iterator[pl.DataFrame]:
        step = self.step

        def work(block: Block, batch: Batch) -> pl.DataFrame:
            result = step.result(block, batch)
            if audit:
                decider = deciders(self.model, batch, step.method)
                by_decider = np.bincount(decider, minlength=len(DECIDERS)).tolist()
                diagnostics.add(**dict(zip(DECIDERS, by_decider, strict=True)))
                weight = self.model.weights_of(block.frame)
                diagnostics.add(
                    weight_in=weight.sum(),
                    weight_out=step.weight_out(block, batch, result),
                    weight_unmatched=weight.filter(decider == NO_MATCH).sum(),
                )
            return result

        size = size if step.visits_pairs else math.inf
        return map_blocks(work, matched, self.model, step.methods, diagnostics, size)


def apply(step: Step, frame: Frame) -> Frame:
    """Return a step's result, lazily if the rows are lazy."""
    if isinstance(frame, pl.LazyFrame):
        return Run(step, frame.collect_schema()).lazy(frame)
    return Run(step, frame.schema, empty_columns(frame)).eager(frame)


RESULTS = ("expand", "predict", "draw", "totals", "explain")


def make_step(
    model: ModelState,
    how: str,
    method: str | None = None,
    *,
    seed: int = 0,
    by: str | Sequence[str] = (),
    values: str | Sequence[str] = (),
    prune: str | None = None,
    threshold: float = 0.5,
) -> Step:
    """Return the step for one of the `RESULTS`."""
    require_choice("how", how, RESULTS)
    name = model.method(method)
    if how == "expand" and prune is not None:
        return Expand(
            model, model.method(method or main_method(model.scorers)), Pruning(prune, threshold)
        )
    if how == "expand":
        return Expand(model, name)
    if how == "draw":
        require_integer("seed", seed, 0)
        return Draw(model, name, seed)
    if how == "totals":
        return Totals(model, name, as_names(by, "by"), as_names(values, "values"))
    return Predict(model, name) if how == "predict" else Explain(model, name)
