"""`harmonize`: all waves of a study in one encoding."""

import dataclasses
from collections.abc import Mapping
from typing import Any, overload

import numpy as np
import polars as pl

from c2c_fast.apply import names
from c2c_fast.apply.pruning import Pruning
from c2c_fast.crosswalk import Crosswalk
from c2c_fast.encoding.codes import tally_codes
from c2c_fast.encoding.frames import EagerTable, Table, as_frame, named, require_column
from c2c_fast.encoding.text import Vocabulary, as_text
from c2c_fast.errors import C2CError, InputError, listed, require_choice, suggestion
from c2c_fast.fit.counts import require_coverage
from c2c_fast.fit.state import ModelState
from c2c_fast.parallel.partitions import partition
from c2c_fast.parallel.streams import Frame, as_lazy, collect, slices
from c2c_fast.recoder import Recoder
from c2c_fast.studies.periods import assign_schemes, is_in_periods
from c2c_fast.studies.study import Panel, Study

_OPTIONS = [
    each.name
    for each in dataclasses.fields(Recoder)
    if each.name not in ("source", "target", "crosswalk", "direction")
]


@overload
def harmonize(
    data: pl.LazyFrame,
    code: str = ...,
    time: str = ...,
    crosswalks: Mapping[Any, Crosswalk] | None = ...,
    direction: str = ...,
    *,
    train: str = ...,
    panel: bool = ...,
    prune: str | None = ...,
    threshold: float = ...,
    **options: Any,
) -> pl.LazyFrame: ...
@overload
def harmonize(
    data: EagerTable,
    code: str = ...,
    time: str = ...,
    crosswalks: Mapping[Any, Crosswalk] | None = ...,
    direction: str = ...,
    *,
    train: str = ...,
    panel: bool = ...,
    prune: str | None = ...,
    threshold: float = ...,
    **options: Any,
) -> pl.DataFrame: ...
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
) -> Frame:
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
    study = fit_study(
        frame, code, time, crosswalks, direction,
        train=train, panel=panel, prune=prune, threshold=threshold, options=options,
    )  # fmt: skip
    if isinstance(frame, pl.LazyFrame):
        return as_lazy(lambda: study.results(study.batches(frame), is_lazy=True), study.schema())
    study.require_room(frame)
    return pl.concat(study.results(slices(frame, study.batch_rows), is_lazy=False), rechunk=False)


def fit_study(
    frame: Frame,
    code: str,
    time: str,
    crosswalks: Mapping[Any, Crosswalk] | None,
    direction: str,
    *,
    train: str,
    panel: bool,
    prune: str | None,
    threshold: float,
    options: Mapping[str, Any],
) -> Study:
    """Check the arguments of `harmonize`, and fit a model for each revision that rows cross."""
    schema = frame.collect_schema()
    require_column(schema, code, "`code`")
    require_column(schema, time, "`time`")
    names.require_unrecoded(schema, [names.INDEX, names.CODE])
    require_choice("train", train, ("nearest", "all"))
    pruning = None if prune is None else Pruning(prune, threshold)
    for name in options.keys() - set(_OPTIONS):
        raise InputError(f"harmonize has no option {name!r}.{suggestion(name, _OPTIONS)}")
    if not isinstance(crosswalks, Mapping) or not crosswalks:
        raise InputError(
            "Pass crosswalks={first period of the new scheme: Crosswalk}, one per revision."
        )
    if panel and options.get("id") is None:
        raise InputError("panel=True needs `id`, the column that identifies a person.")

    tally = tally_codes(partition(frame, [time, code]), {"period": time, "code": code}, None)
    revisions, waves = assign_schemes(named(tally["period"], time), crosswalks)
    if direction == "backward":  # Count from the wanted end.
        revisions, waves = revisions[::-1], [periods[::-1] for periods in waves[::-1]]
    # A revision beyond the last wave is not crossed, but one model is needed for the columns.
    n_crossed = max(1, *(scheme for scheme, periods in enumerate(waves) if periods))
    models, panels = [], []
    for scheme, key in enumerate(revisions[:n_crossed]):
        recoder = Recoder(code, code, crosswalks[key], direction, **options)
        sides = _Sides(frame, time, wanted=waves[scheme][::-1], other=waves[scheme + 1])
        try:
            models.append(sides.fit(recoder, tally, on_all=train == "all"))
            panels.append(sides.link_persons(models[-1]) if panel else None)
        except C2CError as error:
            raise type(error)(f"At the revision of {key!r}: {error}") from error
    return Study(schema, int(tally["rows"].sum()), code, time, waves, models, panels, pruning)


@dataclasses.dataclass(frozen=True)
class _Sides:
    """The periods on each side of one revision, the nearest first."""

    frame: Frame
    time: str
    wanted: list[Any]
    other: list[Any]

    def rows_of(self, periods: list[Any]) -> Frame:
        return self.frame.filter(is_in_periods(self.time, self.frame.collect_schema(), periods))

    def fit(self, recoder: Recoder, tally: pl.DataFrame, on_all: bool) -> ModelState:
        """Fit the revision, and check every wave against its side of the crosswalk."""
        has_shares = recoder.crosswalk is not None and "share" in recoder.crosswalk.pairs
        if not self.wanted and not has_shares:
            raise InputError(
                "No wave is in the scheme that it leads to, so there is nothing to learn from. "
                f"The periods are {listed(tally['period'].unique().sort(), 10)}. Check the period "
                "and `direction`; to pass through a scheme with no wave, use Crosswalk.then."
            )
        train = self.rows_of(self.wanted if on_all else self.wanted[:1])
        model = recoder.fit(train, self.rows_of(self.other[:1]) if self.other else None)
        for side, periods in (("target", self.wanted), ("source", self.other)):
            for period in periods:
                wave = tally.filter(period=period)
                codes, whose = named(wave["code"], model.target), f"rows of {period!r}"
                require_coverage(recoder, model.links, codes, wave["rows"], side, whose)
        return model

    def link_persons(self, model: ModelState) -> Panel:
        """Find each person's code in their nearest wave on the wanted side."""
        roles = {"id": str(model.id), "period": self.time, "code": model.target}
        seen = self.rows_of(self.wanted + self.other).lazy()
        table = collect(
            seen.select(pl.selectors.by_name(name).alias(role) for role, name in roles.items())
        )
        table = table.with_columns(as_text(table["id"])).drop_nulls("id")
        repeats = table.filter(pl.struct("id", "period").is_duplicated())
        if repeats.height:
            raise InputError(
                f"Column {model.id!r} repeats within a wave, as {repeats['id'][0]!r} does in "
                f"{repeats['period'][0]!r}, so a person's code there is unclear. Keep a row per "
                "person and wave, or pass panel=False."
            )
        nearest_first = [table.filter(period=period) for period in self.wanted]
        nearest = pl.concat([table.clear(), *nearest_first]).unique("id", keep="first")
        targets = model.links.targets
        codes = np.append(targets.find(nearest["code"]), len(targets))
        return Panel(str(model.id), Vocabulary(nearest["id"]), codes)
