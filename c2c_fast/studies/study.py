"""Carry a study's rows across its fitted revisions, batch by batch."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from c2c_fast.apply import names
from c2c_fast.apply.diagnostics import Diagnostics
from c2c_fast.apply.pruning import Pruning, main_column
from c2c_fast.apply.run import Run
from c2c_fast.apply.steps import Candidates
from c2c_fast.encoding.codes import as_codes
from c2c_fast.encoding.frames import column_of, gather
from c2c_fast.encoding.text import Vocabulary
from c2c_fast.errors import counted, logger
from c2c_fast.fit.state import ModelState
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import offsets
from c2c_fast.parallel.machine import cached, map_in_threads, require_memory
from c2c_fast.parallel.streams import ROWS_PER_PART, stream, with_positions
from c2c_fast.studies.periods import is_in_periods


@dataclass(frozen=True)
class Panel:
    """The code that each person has on the other side of a revision."""

    id: str
    ids: Vocabulary
    code: Array  # per id; the last entry is the null code, for persons not seen there


@dataclass(frozen=True)
class Route:
    """Some periods, and the model of each revision that they cross, from the wanted end."""

    periods: list[Any]
    models: tuple[ModelState, ...]


@dataclass
class Crossing:
    """One run's way across one revision. Results have the columns of `Candidates`."""

    run: Run
    panel: Panel | None
    diagnostics: Diagnostics
    panel_counts: list[Counter[str]]

    def candidates(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the candidates of rows, indexed by their place in `rows`."""
        model = self.run.model
        place = pl.Series(np.arange(rows.height, dtype=np.uint32))
        if self.panel is None:
            return self._modelled(rows, place)
        code = self.panel.code[self.panel.ids.find(column_of(rows, self.panel.id))]
        link = model.links.find(model.links.match_groups(rows, model.source)[0], code)
        is_own = link >= 0
        n_seen = int((code < len(model.links.targets)).sum())
        self.panel_counts.append(Counter(own=int(is_own.sum()), changed=n_seen - int(is_own.sum())))
        own = certain(model, place.filter(is_own), model.links.code_text.gather(link[is_own]))
        return in_order([own, self._modelled(rows.filter(~is_own), place.filter(~is_own))])

    def _modelled(self, rows: pl.DataFrame, place: pl.Series) -> pl.DataFrame:
        return pl.concat(self.run.streamed([(rows, place)], self.diagnostics))


def certain(model: ModelState, place: pl.Series, codes: pl.Series) -> pl.DataFrame:
    """Give each row one code, with probability 1 by every method."""
    return pl.DataFrame({names.INDEX: place, names.CODE: codes}).with_columns(
        pl.lit(1, pl.Int32).alias(names.REPEATS),
        *(pl.lit(1.0).alias(names.weight_column(name)) for name in model.scorers),
    )


def in_order(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Merge the candidates of different rows."""
    whole = pl.concat(parts)
    return whole if whole[names.INDEX].is_sorted() else whole.sort(names.INDEX, maintain_order=True)


def carry(rows: pl.DataFrame, crossings: Sequence[Crossing]) -> pl.DataFrame:
    """Cross revisions in turn: probabilities multiply along a path, and add up by final code."""
    result = crossings[0].candidates(rows)
    shares = names.weight_columns(result.columns)
    for crossing in crossings[1:]:
        paths, ended = (
            result.filter(test)
            for test in (pl.col(names.CODE).is_not_null(), pl.col(names.CODE).is_null())
        )
        onward = rows[paths[names.INDEX]].with_columns(
            paths[names.CODE].rename(str(crossing.run.model.source))
        )
        step = crossing.candidates(onward)
        before = gather(paths, step[names.INDEX].to_numpy())
        longer = step.with_columns(
            before[names.INDEX], *(step[name] * before[name] for name in shares)
        )
        # A null share, from on_fail="na", must stay null in the sum.
        sums = pl.col(shares).fill_null(np.nan).sum().fill_nan(None)
        result = (
            pl.concat([longer, ended])
            .group_by(names.INDEX, names.CODE)
            .agg(sums)
            .sort(names.INDEX, names.CODE, nulls_last=True)
            .with_columns(pl.len().over(names.INDEX).cast(pl.Int32).alias(names.REPEATS))
            .select(result.columns)
        )
    return result


_MOST_PAIRS = 1 << 22
_SAMPLED_ROWS = 500


@dataclass(frozen=True)
class Study:
    """Schemes are numbered by their distance from the wanted one, into which model 0 leads."""

    input_schema: pl.Schema
    n_rows: int
    code: str
    time: str
    routes: list[Route]
    models: list[ModelState]
    panels: list[Panel | None]
    pruning: Pruning | None

    @property
    def batch_rows(self) -> int:
        """The number of rows whose paths across the revisions fit in a bounded memory."""
        widest = max(int(model.links.size.max()) for model in self.models)
        most_paths = widest ** min(len(self.models), 2)
        return int(np.clip(_MOST_PAIRS // most_paths, 256, ROWS_PER_PART))

    def batches(self, frame: pl.LazyFrame) -> Iterator[pl.DataFrame]:
        """Stream the rows that the study was fitted on."""
        return stream(frame, self.batch_rows, passes={self.n_rows})

    def schema(self) -> pl.Schema:
        """Return the result's schema."""
        return next(self.results([pl.DataFrame(schema=self.input_schema)], is_lazy=True)).schema

    def require_room(self, frame: pl.DataFrame) -> None:
        """Refuse a result that would not fit in memory, judging by a sample of the rows."""
        if frame.height <= self.batch_rows:
            return
        step = max(frame.height // _SAMPLED_ROWS, 1)
        sample = frame.gather_every(step)
        result = self._harmonize(sample, pl.int_range(sample.height, eager=True), self._crossings())
        require_memory(
            result.estimated_size() * step,
            f"A result of about {result.height * step:,} rows",
            "Stream it instead: pass a LazyFrame and call sink_parquet on the result.",
        )

    def results(
        self, frames: Iterable[pl.DataFrame], is_lazy: bool, overall: Diagnostics | None = None
    ) -> Iterator[pl.DataFrame]:
        """Yield the result for each frame, and announce misses as they come or at the end."""
        crossings, model = self._crossings(), self.models[0]

        def harmonize(part: tuple[pl.DataFrame, pl.Series]) -> pl.DataFrame:
            result = self._harmonize(*part, crossings)
            if overall is not None:
                share = result[names.weight_column(model.default_method)]
                weight, is_null = model.weights_of(result) * share, result[names.CODE].is_null()
                overall.add(
                    rows_in=part[0].height,
                    rows_out=result.height,
                    unmatched=(is_null & (result[names.REPEATS] == 1)).sum(),
                    weight_in=model.weights_of(part[0]).sum(),
                    weight_out=weight.sum(),
                    weight_unmatched=weight.filter(is_null).sum(),
                )
            return result

        for result in map_in_threads(harmonize, with_positions(frames)):
            if is_lazy:
                for crossing in crossings:
                    crossing.diagnostics.announce(totals=False)
            yield result
        for crossing in crossings:
            crossing.diagnostics.announce()
            if counts := sum(crossing.panel_counts, Counter[str]()):
                logger.info(
                    "Panel: %s took the person's own code. For %s no link allows it: a change of "
                    "job, recoded like anyone else.",
                    counted(counts["own"], "row"),
                    counted(counts["changed"], "row"),
                )

    @cached
    def _runs(self) -> dict[ModelState, Run]:
        """A run for each model, whose tables then serve every batch."""
        models = dict.fromkeys(itertools.chain(self.models, *(own.models for own in self.routes)))
        return {own: Run(Candidates(own, own.default_method), self.input_schema) for own in models}

    def _crossings(self) -> list[Crossing]:
        return [
            Crossing(self._runs[model], panel, Diagnostics(model), [])
            for model, panel in zip(self.models, self.panels, strict=True)
        ]

    def _harmonize(
        self, frame: pl.DataFrame, position: pl.Series, crossings: list[Crossing]
    ) -> pl.DataFrame:
        used = dict.fromkeys(name for crossing in crossings for name in crossing.run.columns)
        rows = pl.DataFrame([frame[name] for name in used])
        parts = []
        for route in self.routes:
            is_in = is_in_periods(self.time, frame.schema, route.periods)
            place = frame.select(is_in).to_series().arg_true()
            own = rows if len(place) == frame.height else rows[place]
            if not route.models:
                parts.append(
                    certain(self.models[0], place, self._respell(column_of(own, self.code)))
                )
            elif len(place):
                path = [
                    replace(each, run=self._runs[model])
                    for each, model in zip(crossings, route.models, strict=False)
                ]
                carried = carry(own, path[::-1])
                parts.append(carried.with_columns(place[carried[names.INDEX]].rename(names.INDEX)))
        added = in_order(parts)
        if self.pruning is not None:
            start = offsets(np.bincount(added[names.INDEX].to_numpy()))
            column = main_column(added.columns)
            _, added = self.pruning.apply(added, start, column)
        indexed = frame.with_columns(position.rename(names.INDEX))
        return indexed[added[names.INDEX]].hstack(added.drop(names.INDEX))

    def _respell(self, codes: pl.Series) -> pl.Series:
        """Write codes of the wanted scheme as the crosswalk does, where it lists them."""
        targets = self.models[0].links.targets
        spelt = targets.with_null.gather(targets.find(codes))
        return (
            spelt.fill_null(as_codes(codes, targets.missing_codes)) if spelt.has_nulls() else spelt
        )
