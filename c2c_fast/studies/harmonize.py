"""`harmonize`: all waves of a study in one encoding."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from c2c_fast.crosswalk import Crosswalk
from c2c_fast.encoding.codes import as_codes
from c2c_fast.encoding.tally import tally_codes
from c2c_fast.encoding.text import Vocabulary, as_text
from c2c_fast.engine import names
from c2c_fast.engine.fitted import Fitted
from c2c_fast.engine.inventory import require_coverage
from c2c_fast.engine.pruning import Pruning
from c2c_fast.engine.recoder import Recoder
from c2c_fast.engine.run import Run
from c2c_fast.engine.steps import Candidates
from c2c_fast.errors import (
    C2CError,
    InputError,
    counted,
    listed,
    logger,
    require_choice,
    suggestion,
)
from c2c_fast.kernels.pairs import offsets
from c2c_fast.studies.periods import assign_schemes
from c2c_fast.studies.revisions import Crossing, Panel, carry, certain, in_order
from c2c_fast.tables.frames import Frame, Table, as_frame, require_column
from c2c_fast.tables.memory import require_memory
from c2c_fast.tables.partitions import partition
from c2c_fast.tables.streams import ROWS_PER_PART, as_lazy, slices, stream, with_positions
from c2c_fast.tables.threads import map_in_threads

_PAIRS_PER_BATCH = 1 << 20
_OPTIONS = [
    each.name
    for each in dataclasses.fields(Recoder)
    if each.name not in ("source", "target", "crosswalk", "direction")
]


def harmonize(
    data: Table,
    code: str = "code",
    time: str = "year",
    crosswalks: Mapping[Any, Crosswalk] | None = None,
    direction: str = "backward",
    *,
    train: str = "nearest",
    panel: bool = False,
    prune: str | None = None,
    threshold: float = 0.5,
    **options: Any,
) -> Any:
    """Put all waves of a study in one encoding, as expanded rows in the columns of `Model.expand`.

    Every input row keeps total weight 1, and its position as ``index_c2c``. A wave that is in the
    wanted scheme already keeps its code. A LazyFrame gives a LazyFrame; the fit runs at the call.

    Parameters
    ----------
    data
        One long table of all waves.
    code, time
        Its columns of codes and of periods. Periods may be of any type that sorts.
    crosswalks
        The first period of each new scheme, and the crosswalk from the scheme before it.
    direction
        ``"backward"`` gives every row the newest codes, and ``"forward"`` the oldest.
    train
        Learn each revision from the ``"nearest"`` wave of the scheme wanted, or from ``"all"``.
    panel
        Let a person (`id`) seen on both sides of a revision take their own code from the other
        side, when the crosswalk allows that link.
    prune, threshold
        Drop candidates as `c2c.prune` would.
    **options
        Those of `Recoder`, such as ``methods``, ``features``, ``weight`` and ``id``.
    """
    frame = as_frame(data, "data")
    pruning = None if prune is None else Pruning(prune, threshold)
    study = Study(frame, code, time, crosswalks, direction, train, panel, pruning, options)
    if isinstance(frame, pl.LazyFrame):
        return as_lazy(
            lambda: study.results(stream(frame, study.batch_rows), is_lazy=True), study.schema()
        )
    study.require_room()
    return pl.concat(study.results(slices(frame, study.batch_rows), is_lazy=False), rechunk=False)


class Study:
    """A fitted model per revision. Schemes are numbered by their distance from the wanted one."""

    def __init__(
        self,
        frame: Frame,
        code: str,
        time: str,
        crosswalks: Mapping[Any, Crosswalk] | None,
        direction: str,
        train: str,
        panel: bool,
        pruning: Pruning | None,
        options: Mapping[str, Any],
    ) -> None:
        self.frame, self.code, self.time, self.pruning = frame, code, time, pruning
        self.input_schema = frame.collect_schema()
        require_column(self.input_schema, code, "`code`")
        require_column(self.input_schema, time, "`time`")
        names.require_unrecoded(self.input_schema, [names.INDEX, names.CODE])
        require_choice("train", train, ("nearest", "all"))
        for name in options.keys() - set(_OPTIONS):
            raise InputError(f"harmonize has no option {name!r}.{suggestion(name, _OPTIONS)}")
        if not isinstance(crosswalks, Mapping) or not crosswalks:
            raise InputError(
                "Pass crosswalks={first period of the new scheme: Crosswalk}, one per revision."
            )
        if panel and options.get("id") is None:
            raise InputError("panel=True needs `id`, the column that identifies a person.")
        self.tally = tally_codes(
            partition(frame, [time, code]), {"period": time, "code": code}, None
        )
        revisions, self.waves = assign_schemes(self.tally["period"].rename(time), crosswalks)
        if direction == "backward":  # From the wanted end on.
            revisions, self.waves = revisions[::-1], [periods[::-1] for periods in self.waves[::-1]]
        self.models: list[Fitted] = []
        self.panels: list[Panel | None] = []
        # A revision beyond the last wave is not crossed, but one model is needed for the columns.
        n_crossed = max(1, *(scheme for scheme, periods in enumerate(self.waves) if periods))
        for scheme, key in enumerate(revisions[:n_crossed]):
            recoder = Recoder(code, code, crosswalks[key], direction, **options)
            self.models.append(self._fit(recoder, scheme, key, train))
            self.panels.append(self._link_panel(str(recoder.id), scheme) if panel else None)
        widest = max(int(model.links.size.max()) for model in self.models)
        self.batch_rows = int(
            np.clip(4 * _PAIRS_PER_BATCH // widest ** min(len(self.models), 2), 256, ROWS_PER_PART)
        )

    def _rows_of(self, periods: list[Any]) -> Frame:
        wanted = pl.Series(periods, dtype=self.input_schema[self.time])
        return self.frame.filter(pl.col(self.time).is_in(wanted.implode()))

    def _fit(self, recoder: Recoder, scheme: int, key: Any, train: str) -> Fitted:
        """Fit the revision that leads into a scheme."""
        ours, theirs = self.waves[scheme], self.waves[scheme + 1]
        if not ours and "share" not in (
            recoder.crosswalk.pairs.columns if recoder.crosswalk else ()
        ):
            raise InputError(
                f"No wave is in the scheme that the revision of {key!r} leads to, so there is "
                "nothing to learn from. The periods are "
                f"{listed(self.tally['period'].unique().sort(), 10)}. Check the period and "
                "`direction`; to pass through a scheme with no wave, compose crosswalks with "
                "Crosswalk.then."
            )
        try:
            taught = self._rows_of(ours if train == "all" else ours[-1:])
            fitted = recoder.fit(taught, self._rows_of(theirs[:1]) if theirs else None)._fitted
            for side, periods in (("target", ours), ("source", theirs)):
                for period in periods:
                    wave = self.tally.filter(period=period)
                    codes = wave["code"].rename(self.code)
                    require_coverage(
                        recoder, fitted.links, codes, wave["rows"], side, f"rows of {period!r}"
                    )
        except C2CError as error:
            raise type(error)(f"At the revision of {key!r}: {error}") from error
        return fitted

    def _link_panel(self, id: str, scheme: int) -> Panel:
        seen = self._rows_of(self.waves[scheme] + self.waves[scheme + 1]).lazy()
        table = seen.select(id=id, period=self.time, code=self.code).collect()
        table = table.with_columns(as_text(table["id"])).drop_nulls("id")
        repeats = table.filter(pl.struct("id", "period").is_duplicated())
        if repeats.height:
            raise InputError(
                f"Column {id!r} repeats within a wave, as {repeats['id'][0]!r} does in "
                f"{repeats['period'][0]!r}, so a person's code there is unclear. Keep a row per "
                "person and wave, or pass panel=False."
            )
        distance = {period: place for place, period in enumerate(reversed(self.waves[scheme]))}
        nearest = (
            table.with_columns(
                pl.col("period").replace_strict(distance, default=None, return_dtype=pl.Int64)
            )
            .drop_nulls("period")
            .sort("period")
            .unique("id", keep="first")
        )
        targets = self.models[scheme].links.targets
        return Panel(
            id, Vocabulary(nearest["id"]), np.append(targets.find(nearest["code"]), len(targets))
        )

    def schema(self) -> pl.Schema:
        """Return the result's schema."""
        return next(self.results([pl.DataFrame(schema=self.input_schema)], is_lazy=True)).schema

    def require_room(self) -> None:
        """Refuse a result that would not fit in memory, judging by a sample of the rows."""
        n_rows = int(self.tally["rows"].sum())
        if n_rows > ROWS_PER_PART:
            sample = self.frame.lazy().gather_every(n_rows // 500).collect()
            result = self._harmonize(
                sample, pl.int_range(sample.height, eager=True), self._crossings()
            )
            require_memory(
                result.estimated_size() * n_rows / sample.height,
                f"A result of about {result.height * n_rows // sample.height:,} rows",
                "Stream it instead: pass a LazyFrame and call sink_parquet on the result.",
            )

    def _crossings(self) -> list[Crossing]:
        runs = (
            Run(Candidates(model, model.default_method), self.input_schema) for model in self.models
        )
        return [Crossing(run, panel) for run, panel in zip(runs, self.panels, strict=True)]

    def results(self, frames: Iterable[pl.DataFrame], is_lazy: bool) -> Iterator[pl.DataFrame]:
        """Yield the result for each frame, and announce misses as they come or at the end."""
        crossings = self._crossings()
        for result in map_in_threads(
            lambda part: self._harmonize(*part, crossings), with_positions(frames)
        ):
            for crossing in crossings if is_lazy else []:
                crossing.account.announce(totals=False)
            yield result
        for crossing in crossings:
            crossing.account.announce()
            if counts := +sum(crossing.panel_counts, Counter[str]()):
                logger.info(
                    "Panel: %s took the person's own code. For %s no link allows it: a change of "
                    "job, recoded like anyone else.",
                    counted(counts["own"], "row"), counted(counts["changed"], "row"),
                )  # fmt: skip

    def _harmonize(
        self, frame: pl.DataFrame, position: pl.Series, crossings: list[Crossing]
    ) -> pl.DataFrame:
        rows = pl.DataFrame([frame[name] for name in crossings[0].run.columns])
        parts, wanted = [], self.models[0]
        for scheme, periods in enumerate(self.waves[: len(crossings) + 1]):
            place = (
                frame[self.time]
                .is_in(pl.Series(periods, dtype=frame[self.time].dtype).implode())
                .arg_true()
            )
            own = rows if len(place) == frame.height else rows[place]
            if scheme == 0:
                targets, codes = wanted.links.targets, own[self.code]
                spelt = targets.with_null.gather(targets.find(codes))
                parts.append(
                    certain(
                        wanted,
                        place,
                        spelt.fill_null(as_codes(codes, targets.missing_codes))
                        if spelt.has_nulls()
                        else spelt,
                    )
                )
            elif len(place):
                carried = carry(own, crossings[scheme - 1 :: -1])
                parts.append(
                    carried.with_columns(place.gather(carried[names.INDEX]).rename(names.INDEX))
                )
        added = in_order(parts)
        if self.pruning is not None:
            start = offsets(np.bincount(added[names.INDEX].to_numpy()))
            added = self.pruning.apply(added, start, names.weight_column(wanted.default_method))[1]
        return frame.with_columns(position.rename(names.INDEX))[added[names.INDEX]].hstack(
            added.drop(names.INDEX)
        )
