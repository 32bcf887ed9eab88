"""`harmonize`: all waves of a study in one encoding."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np
import polars as pl

from c2c_fast.apply import names
from c2c_fast.apply.diagnostics import Diagnostics
from c2c_fast.apply.pruning import Pruning
from c2c_fast.apply.run import Run
from c2c_fast.apply.steps import Draw
from c2c_fast.crosswalk import Crosswalk
from c2c_fast.encoding.codes import tally_codes
from c2c_fast.encoding.frames import EagerTable, Table, as_frame, named, require_column
from c2c_fast.encoding.text import Vocabulary, as_text
from c2c_fast.errors import C2CError, InputError, listed, require_choice, suggestion
from c2c_fast.fit.counts import require_coverage
from c2c_fast.fit.state import ModelState
from c2c_fast.methods.auto import Auto
from c2c_fast.methods.base import Method
from c2c_fast.parallel.machine import cached
from c2c_fast.parallel.partitions import partition
from c2c_fast.parallel.streams import Frame, as_lazy, collect, slices
from c2c_fast.recoder import Recoder
from c2c_fast.studies.periods import assign_schemes, is_in_periods, pool_periods
from c2c_fast.studies.study import Panel, Route, Study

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
        Dates are pooled into waves of 20,000 rows, or of a year if that has fewer.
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
    n_rows = dict(tally.group_by("period").agg(pl.col("rows").sum()).rows())
    crossed: list[_Revision] = []
    models, panels = [], []
    for scheme, key in enumerate(revisions[:n_crossed]):
        recoder = Recoder(code, code, crosswalks[key], direction, **options)
        wanted, other = (
            pool_periods(own, n_rows) for own in (waves[scheme][::-1], waves[scheme + 1])
        )
        crossed.append(_Revision(recoder, frame, time, wanted, other, on_all=train == "all"))
        try:
            models.append(crossed[-1].fit(tally))
            panels.append(crossed[-1].link_persons(models[-1]) if panel else None)
        except C2CError as error:
            raise type(error)(f"At the revision of {key!r}: {error}") from error
    routes = [Route(waves[0], ())]
    for scheme in range(n_crossed):
        routes += _find_routes(crossed[: scheme + 1], models)
    return Study(schema, sum(n_rows.values()), code, time, routes, models, panels, pruning)


def _find_routes(revisions: Sequence["_Revision"], models: Sequence[ModelState]) -> list[Route]:
    """Return the models by which each wave beyond the last of some revisions crosses them."""
    last, own = revisions[-1], tuple(models[: len(revisions)])
    if not last.adapting:
        return [Route(list(itertools.chain(*last.other)), own)]
    routes = []
    for number, periods in enumerate(last.other):
        rows, adapted = last.rows_of(periods), list(own)
        for at in reversed(range(len(revisions))):
            if number or revisions[at] is not last:  # The nearest wave is what it was fitted for.
                adapted[at] = revisions[at].adapt(own[at], rows)
            if at:
                rows = _with_drawn_codes(adapted[at], rows)
        routes.append(Route(periods, tuple(adapted)))
    return routes


def _with_drawn_codes(model: ModelState, rows: Frame) -> pl.LazyFrame:
    """Give rows codes of the next scheme, so that its model can be fitted to them."""
    run = Run(Draw(model, model.default_method, model.seed), rows.collect_schema())
    drawn = as_lazy(
        lambda: run.streamed(run.parts(rows.lazy()), Diagnostics(model)), run.result_schema()
    )
    return drawn.with_columns(pl.col(names.CODE).alias(str(model.source)))


@dataclass(frozen=True, eq=False)
class _Revision:
    """The waves on each side of one revision, the nearest first."""

    recoder: Recoder
    frame: Frame
    time: str
    wanted: list[list[Any]]
    other: list[list[Any]]
    on_all: bool

    def rows_of(self, *waves: list[Any]) -> Frame:
        periods = list(itertools.chain(*waves))
        return self.frame.filter(is_in_periods(self.time, self.frame.collect_schema(), periods))

    @cached
    def train(self) -> Frame:
        return self.rows_of(*self.wanted[: None if self.on_all else 1])

    @cached
    def adapting(self) -> dict[str, Method]:
        """The methods whose evidence is fitted to each wave that they recode."""
        return {
            name: method
            for name, method in self.recoder.named_methods.items()
            if self.recoder.evidence and any(isinstance(own, Auto) for own in method.components())
        }

    def adapt(self, model: ModelState, rows: Frame) -> ModelState:
        """Return the model with those methods fitted for other rows."""
        refitted = replace(self.recoder, methods=self.adapting, min_match=0).fit(self.train, rows)
        return replace(
            model, scorers=model.scorers | {name: refitted.scorers[name] for name in self.adapting}
        )

    def fit(self, tally: pl.DataFrame) -> ModelState:
        """Fit the revision, and check every wave against its side of the crosswalk."""
        recoder = self.recoder
        if not self.wanted and not (recoder.crosswalk and recoder.crosswalk.share_kind):
            raise InputError(
                "No wave is in the scheme that it leads to, so there is nothing to learn from. "
                f"The periods are {listed(tally['period'].unique().sort(), 10)}. Check the period "
                "and `direction`; to pass through a scheme with no wave, use Crosswalk.then."
            )
        model = recoder.fit(self.train, self.rows_of(self.other[0]) if self.other else None)
        for side, waves in (("target", self.wanted), ("source", self.other)):
            for periods in waves:
                wave = tally.filter(is_in_periods("period", tally.schema, periods))
                codes, whose = named(wave["code"], model.target), f"rows of {periods[0]!r}"
                require_coverage(recoder, model.links, codes, wave["rows"], side, whose)
        return model

    def link_persons(self, model: ModelState) -> Panel:
        """Find each person's code in their nearest wave on the wanted side."""
        roles = {"id": str(model.id), "period": self.time, "code": model.target}
        seen = self.rows_of(*self.wanted, *self.other).lazy()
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
        nearest_first = [table.filter(period=period) for period in itertools.chain(*self.wanted)]
        nearest = pl.concat([table.clear(), *nearest_first]).unique("id", keep="first")
        targets = model.links.targets
        codes = np.append(targets.find(nearest["code"]), len(targets))
        return Panel(str(model.id), Vocabulary(nearest["id"]), codes)
