"""Give a study's rows their result, each period by the model of its route to the wanted scheme."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from c2c_fast.apply import names
from c2c_fast.apply.cells import Summary
from c2c_fast.apply.diagnostics import Diagnostics
from c2c_fast.apply.estimate import Estimate
from c2c_fast.apply.request import Request
from c2c_fast.apply.run import Run
from c2c_fast.apply.steps import Step
from c2c_fast.fit.state import ModelState
from c2c_fast.parallel.streams import ROWS_PER_PART, Frame, slices, stream, with_positions
from c2c_fast.parallel.threads import cached, map_in_threads
from c2c_fast.studies.periods import is_in_periods

_MOST_PAIRS = 1 << 21
_POSITION = "position_c2c"


@dataclass(frozen=True)
class Route:
    """Some periods, and one model for all the revisions that they cross."""

    periods: list[Any]
    n_revisions: int
    model: ModelState
    first: ModelState  # that of the first revision alone, which tells why a code does not match
    n_results: int = 0  # the number of its rows' candidates


@dataclass(frozen=True)
class Study:
    """The fitted routes of a table, and the result that is wanted."""

    input_schema: pl.Schema
    n_rows: int
    time: str
    periods: list[Any]  # in order
    routes: list[Route]
    request: Request
    added: list[pl.Expr]  # columns that only the models read
    is_panel: bool

    def schema(self) -> pl.Schema:
        """Return the result's schema."""
        return next(self.results(pl.DataFrame(schema=self.input_schema))).schema

    def count_results(self) -> int:
        """Return how many rows the result has at least."""
        if isinstance(step := self._runs[0].step, Summary):
            return 0
        if step.expands and not (self.request.prune or self.is_panel):
            return sum(route.n_results for route in self.routes)
        return self.n_rows * (self.request.imputations or 1)

    def require_room(self) -> None:
        """Refuse a result that would not fit in memory."""
        self._runs[0].require_room(self.count_results() - self.n_rows)

    def results(
        self, frame: Frame, warns_early: bool = False, overall: Diagnostics | None = None
    ) -> Iterator[pl.DataFrame]:
        """Yield the result, and announce misses as they come or at the end.

        `overall` gets the account of all routes.
        """
        accounts: dict[int, Diagnostics] = {}
        for route in self.routes:
            accounts.setdefault(route.n_revisions, Diagnostics(route.first, total=overall))
        by_route = [accounts[route.n_revisions] for route in self.routes]
        accounts.pop(0, None)  # Rows that have the wanted codes keep them, whatever they are.
        is_summary = isinstance(self._runs[0].step, Summary)
        make = self._summary if is_summary else self._rows
        for result in make(frame, by_route, overall is not None):
            for account in accounts.values() if warns_early else ():
                account.announce(totals=False)
            yield result
        for account in accounts.values():
            account.announce()

    @cached
    def _runs(self) -> list[Run]:
        """A run for each route, whose tables then serve every batch."""
        schema = pl.DataFrame(schema=self.input_schema).with_columns(self.added).schema
        return [Run(self._step(route), schema) for route in self.routes]

    def _step(self, route: Route) -> Step:
        step = self.request.step(route.model)
        if isinstance(step, Summary):
            step = replace(step, by=tuple(dict.fromkeys((self.time, *step.by))))
        if isinstance(step, Estimate):
            design = replace(step.design, period=self.time)
            step = replace(
                step,
                design=design,
                is_recoded=route.n_revisions > 0 or bool(route.model.links.size.max() > 1),
            )
        return step

    def _is_in(self, route: Route) -> pl.Expr:
        return is_in_periods(self.time, self.input_schema, route.periods)

    def _summary(
        self, frame: Frame, accounts: list[Diagnostics], audit: bool
    ) -> Iterator[pl.DataFrame]:
        tables = []
        for route, run, account in zip(self.routes, self._runs, accounts, strict=True):
            rows = frame.lazy().with_columns(self.added).filter(self._is_in(route))
            (table,) = run.streamed(run.parts(rows), account, audit)
            if isinstance(run.step, Estimate):
                table = table.with_columns(pl.lit(route.n_revisions).alias(names.REVISIONS))
            tables.append(table)
        table, dtype = pl.concat(tables), self.input_schema[self.time]
        order = pl.DataFrame({"period": pl.Series(self.periods, dtype=dtype)}).with_row_index()
        places = table[self.time].to_frame("period").join(order, "period", maintain_order="left")
        yield table[np.argsort(places["index"].to_numpy(), kind="stable")]

    def _rows(
        self, frame: Frame, accounts: list[Diagnostics], audit: bool
    ) -> Iterator[pl.DataFrame]:
        widest = max(int(route.model.links.size.max()) for route in self.routes)
        copies = widest if self._runs[0].step.expands else self.request.imputations or 1
        n_rows = int(np.clip(4 * _MOST_PAIRS // copies, 256, ROWS_PER_PART))

        def recode(part: tuple[pl.DataFrame, pl.Series]) -> pl.DataFrame:
            rows, position = part[0].with_columns(self.added), part[1]
            results: list[pl.DataFrame] = []
            for route, run, account in zip(self.routes, self._runs, accounts, strict=True):
                is_in = rows.select(self._is_in(route)).to_series()
                if is_in.any() or (not results and route is self.routes[-1]):
                    own = rows.filter(is_in), position.filter(is_in)
                    result = pl.concat(run.streamed([own], account, audit), rechunk=False)
                    places = (
                        result[names.INDEX]
                        if names.INDEX in result
                        else own[1].gather(names.source_rows(result))
                    )
                    results.append(result.with_columns(places.rename(_POSITION)))
            result = pl.concat(results, rechunk=False)
            if len(results) > 1 and not result[_POSITION].is_sorted():
                result = result.sort(_POSITION, maintain_order=True)
            extra = [name for name in rows.columns if name not in self.input_schema]
            result = result.drop(pl.selectors.by_name(_POSITION, *extra))
            return _drop_ruled_out(result) if self.is_panel and names.REPEATS in result else result

        batches: Iterable[pl.DataFrame] = (
            stream(frame, n_rows, passes={self.n_rows})
            if isinstance(frame, pl.LazyFrame)
            else slices(frame, n_rows)
        )
        return map_in_threads(recode, with_positions(batches))


def _drop_ruled_out(expanded: pl.DataFrame) -> pl.DataFrame:
    """Leave out the candidates that a person's own code has excluded for every method."""
    shares = pl.selectors.by_name(*names.weight_columns(expanded.columns)).as_expr()
    kept = expanded.filter(pl.any_horizontal(shares.ne_missing(0)))
    return kept.with_columns(pl.len().over(names.INDEX).cast(pl.Int32).alias(names.REPEATS))
