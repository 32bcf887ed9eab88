"""Fit a study's revisions, and chain their models into a route for each wave."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from c2c_fast.apply import names
from c2c_fast.apply.diagnostics import Diagnostics
from c2c_fast.apply.run import Run
from c2c_fast.apply.steps import Draw
from c2c_fast.crosswalk import Crosswalk
from c2c_fast.crosswalk.groups import Links
from c2c_fast.crosswalk.levels import list_parents
from c2c_fast.crosswalk.titles import look_up, titles_of
from c2c_fast.crosswalk.unlisted import spell_like
from c2c_fast.encoding.codes import as_codes
from c2c_fast.encoding.frames import named
from c2c_fast.errors import InputError, listed
from c2c_fast.fit.chain import chain
from c2c_fast.fit.counts import require_coverage
from c2c_fast.fit.relabel import keeping, keeping_rows, renaming
from c2c_fast.fit.state import ModelState
from c2c_fast.kernels import Array
from c2c_fast.methods.auto import Auto
from c2c_fast.methods.base import Method
from c2c_fast.parallel.streams import Frame, as_lazy
from c2c_fast.parallel.threads import cached
from c2c_fast.recoder import Recoder
from c2c_fast.studies.panel import Panel
from c2c_fast.studies.periods import is_in_periods
from c2c_fast.studies.study import Route


@dataclass(frozen=True, eq=False)
class Revision:
    """The waves on each side of one revision, the nearest first."""

    recoder: Recoder
    frame: Frame
    time: str
    tally: pl.DataFrame  # the rows by period and code
    wanted: list[list[Any]]
    other: list[list[Any]]
    on_all: bool
    needs_errors: bool
    is_panel: bool

    def rows_of(self, *waves: list[Any]) -> Frame:
        periods = list(itertools.chain(*waves))
        return self.frame.filter(is_in_periods(self.time, self.frame.collect_schema(), periods))

    def tally_of(self, periods: list[Any]) -> pl.DataFrame:
        return self.tally.filter(is_in_periods("period", self.tally.schema, periods))

    @cached
    def train(self) -> Frame:
        return self.rows_of(*self.wanted[: None if self.on_all else 1])

    @cached
    def adapting(self) -> dict[str, Method]:
        """The methods whose evidence, or else error, is fitted to each wave that they recode."""
        return {
            name: method
            for name, method in self.recoder.named_methods.items()
            if (self.recoder.evidence or self.needs_errors)
            and any(isinstance(own, Auto) for own in method.components())
        }

    def adapted(self, rows: Frame) -> ModelState:
        """Return the model with those methods fitted for other rows."""
        refitted = replace(self.recoder, methods=self.adapting, min_match=0).fit(self.train, rows)
        scorers = dict(self.model.scorers)
        for name in self.adapting:
            own = refitted.scorers[name]
            if not self.recoder.evidence:  # A far wave keeps the weights, but has drifted further.
                prior = replace(scorers[name].prior, posterior=own.prior.posterior)
                own = replace(scorers[name], prior=prior)
            scorers[name] = own
        return replace(self.model, scorers=scorers)

    @cached
    def model(self) -> ModelState:
        """The fit for the nearest wave. Every wave is checked against its side of the crosswalk."""
        recoder = self.recoder
        if not self.wanted and not (recoder.crosswalk and recoder.crosswalk.share_kind):
            raise InputError(
                "No wave is in the scheme that it leads to, so there is nothing to learn from. The "
                f"periods are {listed(self.tally['period'].unique().sort(), 10)}. Check the period "
                "and `direction`; to pass through a scheme with no wave, use Crosswalk.then."
            )
        model = recoder.fit(self.train, self.rows_of(self.other[0]) if self.other else None)
        for side, waves in (("target", self.wanted), ("source", self.other)):
            for periods in waves:
                wave = self.tally_of(periods)
                codes, whose = named(wave["code"], model.target), f"rows of {periods[0]!r}"
                require_coverage(recoder, model.links, codes, wave["rows"], side, whose)
        return model

    @cached
    def panel(self) -> Panel | None:
        if not self.is_panel:
            return None
        seen = self.rows_of(*self.wanted, *self.other).lazy()
        return Panel.of(self.model, seen, self.time, self.wanted)


def find_routes(revisions: Sequence[Revision]) -> Iterator[Route]:
    """Yield the routes of all waves. The `revisions` are in order from the wanted scheme."""
    yield _unchanged(revisions[0])
    for n_crossed, last in enumerate(revisions, 1):
        crossed = revisions[:n_crossed][::-1]
        if not last.adapting:
            yield _route(
                list(itertools.chain(*last.other)), crossed, [own.model for own in crossed]
            )
            continue
        for number, periods in enumerate(last.other):
            rows, models = last.rows_of(periods), list[ModelState]()
            for revision in crossed:
                rows = _with_drawn_codes(models[-1], rows) if models else rows
                # The nearest wave is what the model was fitted for.
                models.append(revision.adapted(rows) if number or models else revision.model)
            yield _route(periods, crossed, models)


def _route(periods: list[Any], crossed: Sequence[Revision], models: list[ModelState]) -> Route:
    wave = crossed[0].tally_of(periods)
    first, *later = (
        revision.panel.added_to(model) if revision.panel else model
        for revision, model in zip(crossed, models, strict=True)
    )
    whole = first = keeping(first, wave["code"])
    rows = _count_rows(first.links, wave)
    for model in later:
        model = keeping(model, whole.links.targets.codes)
        _announce_dead_ends(whole.links, rows, model)
        whole = chain(whole, model)
    return Route(periods, len(crossed), whole, first, int(rows @ whole.links.size))


def _announce_dead_ends(so_far: Links, group_rows: Array, model: ModelState) -> None:
    """Say which codes that rows may get on their way lead no further."""
    codes, rows = so_far.code_text, group_rows[so_far.group]
    is_ended = model.links.is_dead_end[model.links.sources.find(codes)] & (rows > 0)
    is_ended &= codes.is_not_null().to_numpy()
    if is_ended.any():
        diagnostics = Diagnostics(model)
        diagnostics.add_misses(codes.filter(is_ended))
        diagnostics.announce(totals=False)


def _unchanged(revision: Revision) -> Route:
    """Keep the codes of the wanted scheme, and write those that the crosswalk lists as it does."""
    model, periods = revision.model, list(itertools.chain(*revision.wanted))
    wave, targets = revision.tally_of(periods), model.links.targets
    crosswalk, codes = revision.recoder.crosswalk, wave["code"]
    assert crosswalk is not None
    spelt = spell_like(codes, targets) if crosswalk.unlisted == "keep" else targets.respell(codes)
    model = renaming(model, as_codes(codes, targets.missing_codes), spelt)
    if crosswalk.has_parents:
        is_coarse = spelt.is_in(list_parents(targets.codes)["parent"].implode())
        if is_coarse.any():
            detailed = pl.concat([targets.codes, spelt.filter(~is_coarse)])
            model = chain(model, _fit_within(revision, detailed))
    return Route(periods, 0, model, model, int(_count_rows(model.links, wave) @ model.links.size))


def _fit_within(revision: Revision, detailed: pl.Series) -> ModelState:
    """Fit the wanted waves to themselves, so that their coarser rows get detailed codes."""
    links, titles = (
        pl.DataFrame({"old": detailed, "new": detailed}),
        titles_of(revision.model.links.targets),
    )
    if titles is not None:
        links = links.with_columns(new_title=look_up(detailed, titles))
    crosswalk, rows = (
        Crosswalk(links, "old", "new").with_parents(),
        revision.rows_of(*revision.wanted),
    )
    recoder = replace(revision.recoder, crosswalk=crosswalk, direction="backward", min_match=0)
    return recoder.fit(rows, rows)


def _count_rows(links: Links, wave: pl.DataFrame) -> Array:
    return np.bincount(links.sources.find(wave["code"]), wave["rows"], links.n_groups).astype(int)


def _with_drawn_codes(model: ModelState, rows: Frame) -> pl.LazyFrame:
    """Give rows codes of the next scheme, so that its model can be fitted to them."""
    model = keeping_rows(model, rows)
    run = Run(Draw(model, model.default_method, model.seed), rows.collect_schema())
    drawn = as_lazy(
        lambda: run.streamed(run.parts(rows.lazy()), Diagnostics(model)), run.result_schema()
    )
    return drawn.with_columns(pl.col(names.CODE).alias(str(model.source))).drop(
        run.step.added_names()
    )
