"""Apply a study's fitted revisions to its rows, batch by batch."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from c2c_fast.encoding.codes import as_codes
from c2c_fast.engine import names
from c2c_fast.engine.fitted import Fitted
from c2c_fast.engine.pruning import Pruning
from c2c_fast.engine.run import Run
from c2c_fast.engine.steps import Candidates
from c2c_fast.errors import counted, logger
from c2c_fast.kernels.pairs import offsets
from c2c_fast.studies.periods import is_in_periods
from c2c_fast.studies.revisions import Crossing, Panel, carry, certain, in_order
from c2c_fast.tables.memory import require_memory
from c2c_fast.tables.streams import ROWS_PER_PART, stream, with_positions
from c2c_fast.tables.threads import map_in_threads

_MOST_PAIRS = 1 << 22
_SAMPLED_ROWS = 500


@dataclass(frozen=True)
class Study:
    """Schemes are numbered by their distance from the wanted one, into which model 0 leads."""

    input_schema: pl.Schema
    n_rows: int
    code: str
    time: str
    waves: list[list[Any]]  # each scheme's periods
    models: list[Fitted]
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

    def results(self, frames: Iterable[pl.DataFrame], is_lazy: bool) -> Iterator[pl.DataFrame]:
        """Yield the result for each frame, and announce misses as they come or at the end."""
        crossings = self._crossings()
        parts = with_positions(frames)
        for result in map_in_threads(lambda part: self._harmonize(*part, crossings), parts):
            if is_lazy:
                for crossing in crossings:
                    crossing.account.announce(totals=False)
            yield result
        for crossing in crossings:
            crossing.account.announce()
            if counts := sum(crossing.panel_counts, Counter[str]()):
                logger.info(
                    "Panel: %s took the person's own code. For %s no link allows it: a change of "
                    "job, recoded like anyone else.",
                    counted(counts["own"], "row"),
                    counted(counts["changed"], "row"),
                )

    def _crossings(self) -> list[Crossing]:
        return [
            Crossing(Run(Candidates(model, model.default_method), self.input_schema), panel)
            for model, panel in zip(self.models, self.panels, strict=True)
        ]

    def _harmonize(
        self, frame: pl.DataFrame, position: pl.Series, crossings: list[Crossing]
    ) -> pl.DataFrame:
        used = dict.fromkeys(name for crossing in crossings for name in crossing.run.columns)
        rows = pl.DataFrame([frame[name] for name in used])
        parts = []
        for scheme, periods in enumerate(self.waves[: len(crossings) + 1]):
            place = (
                frame.select(is_in_periods(self.time, frame.schema, periods)).to_series().arg_true()
            )
            own = rows if len(place) == frame.height else rows[place]
            if scheme == 0:
                parts.append(certain(self.models[0], place, self._respell(own[self.code])))
            elif len(place):
                carried = carry(own, crossings[scheme - 1 :: -1])
                parts.append(carried.with_columns(place[carried[names.INDEX]].rename(names.INDEX)))
        added = in_order(parts)
        if self.pruning is not None:
            start = offsets(np.bincount(added[names.INDEX].to_numpy()))
            column = names.weight_column(self.models[0].default_method)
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
