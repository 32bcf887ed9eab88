"""Fit and apply models on Spark. The statistics are those of one machine, run per partition."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from c2c_fast.apply import names
from c2c_fast.apply.alarms import sound_alarms
from c2c_fast.apply.cells import Summary
from c2c_fast.apply.diagnostics import Diagnostics
from c2c_fast.apply.expectations import with_expectations
from c2c_fast.apply.request import Request
from c2c_fast.apply.run import Run
from c2c_fast.apply.steps import Candidates, Draw, Expand
from c2c_fast.encoding.frames import Table, as_frame, column_of, require_column
from c2c_fast.errors import InputError, listed, require_choice
from c2c_fast.fit.plan import fit_sources
from c2c_fast.fit.relabel import keeping
from c2c_fast.fit.state import ModelState
from c2c_fast.model import Model
from c2c_fast.parallel.partitions import as_source
from c2c_fast.parallel.streams import ROWS_PER_PART
from c2c_fast.recoder import Recoder
from c2c_fast.spark.frames import (
    SparkFrame,
    as_arrow,
    column,
    functions,
    is_spark,
    map_in_arrow,
    narrowed,
    pa,
    polars_schema,
    result_type,
)
from c2c_fast.spark.parts import SparkParts, spark_source

__all__ = ["apply", "estimate", "fit", "totals"]


def apply(
    model: Model,
    df: SparkFrame,
    how: str = "expand",
    *,
    method: str | None = None,
    seed: int = 0,
    prune: str | None = None,
    threshold: float = 0.5,
    imputations: int | None = None,
    top: int = 1,
    force: bool = False,
) -> SparkFrame:
    """Return `Model.expand`, `predict` or `draw` of a Spark DataFrame, as another.

    The rows are checked at the call, in one pass over the columns that the model reads.

    Parameters
    ----------
    model
        A fitted model.
    df
        The rows to be recoded.
    how
        ``"expand"``, ``"predict"`` or ``"draw"``. A draw needs the model's `id`, and then equals
        the draw on one machine.
    method, seed, prune, threshold, imputations, top, force
        As in those methods of `Model`.

    Returns
    -------
    pyspark.sql.DataFrame
        The user's columns keep their Spark types. ``index_c2c`` is unique but not consecutive.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> model = c2c.Recoder(None, methods=[]).fit({"code": ["x", "y", "y"]})
    >>> c2c.spark.apply(model, spark.range(1), "predict").first()["g_new_c2c"]
    'y'
    """
    state = _model_for(model, df)
    require_choice("how", how, ("expand", "predict", "draw"))
    schema = polars_schema(df)
    if how == "draw" and model.id not in schema:
        raise InputError(
            "On Spark a row has no fixed position, so a draw needs an id. Fit the model with "
            "`id`, and keep that column in the rows."
        )
    step = Request(how, method, seed, prune, threshold, imputations, top).step(state)
    if isinstance(step, Expand):
        step = Candidates(state, step.method, step.pruning)
    run = Run(step, schema)
    result_schema = run.result_schema(pl.Int64())
    is_repeated, n_own = names.INDEX in result_schema, len(schema)
    added = sorted(step.added_names(), key=lambda name: name != names.INDEX)
    headings = [*schema, *added]
    _check(run, df, force)

    def recode(batch: Any) -> Iterator[Any]:
        frame, position = _as_polars(batch, run.columns), batch.column(n_own)
        places = pl.Series(np.arange(batch.num_rows) if is_repeated else position)
        done = 0
        for result in run.streamed([(frame, places)], Diagnostics(run.model)):
            # Arrow repeats the user's columns, so that no type of theirs passes through Polars.
            if is_repeated:
                own = batch.take(result[names.INDEX].to_arrow()).columns
            else:
                row = done + names.source_rows(result)
                own, done = batch.take(row).columns[:n_own], int(row.max(initial=done - 1)) + 1
            ours = [as_arrow(result[name]) for name in headings[len(own) :]]
            yield pa.RecordBatch.from_arrays(own + ours, names=headings)

    indexed = df.withColumn("position_c2c", functions.monotonically_increasing_id())
    output = result_type(df, schema, {name: result_schema[name] for name in added})
    return _map_batches(indexed, recode, output)


def totals(
    model: Model,
    df: SparkFrame,
    by: str | Sequence[str] = (),
    values: str | Sequence[str] = (),
    method: str | None = None,
    level: int | None = None,
    *,
    force: bool = False,
) -> SparkFrame:
    """Return `Model.totals` of a Spark DataFrame, as another. The rows are checked at the call.

    Parameters
    ----------
    model
        A fitted model.
    df
        The rows to be recoded.
    by, values, method, level, force
        As in `Model.totals`.

    Returns
    -------
    pyspark.sql.DataFrame
        The columns of `Model.totals`, in no order of rows.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> model = c2c.Recoder(None, methods=[]).fit({"code": ["x", "y", "y", "y"]})
    >>> dict(sorted(c2c.spark.totals(model, spark.range(8)).collect()))
    {'x': 2.0, 'y': 6.0}
    """
    step = Request("totals", method, by=by, values=values, level=level).step(_model_for(model, df))
    assert isinstance(step, Summary)
    run = Run(step, polars_schema(df))
    columns = run.result_schema()
    added = {name: dtype for name, dtype in columns.items() if name not in step.by}
    _check(run, df, force)

    def add_up(batch: Any) -> Iterator[Any]:
        part = _as_polars(batch, run.columns), pl.Series(np.arange(batch.num_rows))
        for result in run.streamed([part], Diagnostics(run.model)):
            own = [result[n].rechunk().to_arrow().cast(batch[n].type) for n in step.by]
            ours = [as_arrow(result[name]) for name in added]
            yield pa.RecordBatch.from_arrays(own + ours, names=result.columns)

    partial = _map_batches(narrowed(df, run.columns), add_up, result_type(df, step.by, added))
    summed = (functions.sum(column(name)).alias(name) for name in (names.TOTAL, *step.values))
    return partial.groupBy(*map(column, (*step.by, *step.code_names))).agg(*summed)


def estimate(
    model: Model,
    df: SparkFrame,
    by: str | Sequence[str] = (),
    values: str | Sequence[str] = (),
    *,
    force: bool = False,
    **options: Any,
) -> SparkFrame:
    """Return `Model.estimate` of a Spark DataFrame, as another.

    The job runs at the call, and only sums reach the driver. With strata or clusters, rows are
    shuffled so that each is in one partition, whose columns in use a worker then holds in memory.

    Parameters
    ----------
    model
        A fitted model.
    df
        The rows to be recoded.
    by, values, force, **options
        As in `Model.estimate`.

    Returns
    -------
    pyspark.sql.DataFrame
        The columns of `Model.estimate`.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> model = c2c.Recoder(None).fit({"code": ["x"]})
    >>> c2c.spark.estimate(model, spark.range(8)).first()["estimate"]
    8.0
    """
    step = Request("estimate", by=by, values=values, **options).step(_model_for(model, df))
    assert isinstance(step, Summary)
    run = Run(step, polars_schema(df))
    rows = narrowed(df, run.columns)
    if units := step.units(run.schema):
        rows = rows.repartition(*map(column, units))
    parts = SparkParts(rows, n_rows=math.inf if units else ROWS_PER_PART)
    sums = _watched(run, parts, force, run.sums, lambda *both: type(both[0]).merge(both))
    table = step.conclude(sums)
    added = {name: dtype for name, dtype in table.schema.items() if name not in step.by}
    return df.sparkSession.createDataFrame(table.rows(), result_type(df, step.by, added))


def fit(
    recoder: Recoder,
    df: SparkFrame,
    apply_to: SparkFrame | Table | None = None,
    counts: Table | None = None,
    known_totals: Table | None = None,
    examples: Table | None = None,
) -> Model:
    """Fit a `Recoder` on a Spark DataFrame, from sums that each partition takes.

    No rows are collected, but for the bounded samples that `auto` tunes on and that set the alarms.
    Fitting goes over the data several times, so cache a frame that is costly to compute.

    Parameters
    ----------
    recoder
        What to fit. Its methods must not need the rows themselves, as ``knn`` and ``rf`` do.
    df
        The training rows.
    apply_to, counts, known_totals, examples
        As in `Recoder.fit`. `apply_to` may be a Spark DataFrame too.

    Returns
    -------
    Model
        An ordinary model, which also works without Spark.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> c2c.spark.fit(c2c.Recoder(None, "id", methods=[]), spark.range(3))
    <Model: 1 group, 3 codes; methods naive, freq>
    """
    if unfit := [part.name for part in recoder.components if part.needs_rows]:
        raise InputError(
            f"{listed(unfit)} must see the training rows themselves, which Spark does not collect. "
            "Fit on a sample, with recoder.fit(df.sample(0.01).toPandas()), and apply that model "
            "on Spark."
        )
    train, others = spark_source(df), None
    if is_spark(apply_to):
        others = spark_source(apply_to)
    elif apply_to is not None:
        others = as_source(as_frame(apply_to, "apply_to"))
    state = fit_sources(recoder, train, others, counts, known_totals, examples)
    return Model.of(with_expectations(state, train, others))


def _model_for(model: object, df: SparkFrame) -> ModelState:
    if not isinstance(model, Model):
        raise InputError(f"model must be a fitted Model, not {type(model).__name__}. Fit it first.")
    if model.unlisted != "keep":
        return model
    require_column(polars_schema(df), source := str(model.source), "`source`")
    parts = SparkParts(narrowed(df, [source]).distinct())
    return keeping(model, parts.reduce(lambda part: part.to_series(), pl.Series.append))


def _watched(
    run: Run,
    parts: SparkParts,
    force: bool,
    take: Callable[[pl.DataFrame, Diagnostics], Any],
    merge: Callable[[Any, Any], Any],
) -> Any:
    """Reduce the parts, and then give the alarms and warnings of all rows on the driver."""

    def take_both(part: pl.DataFrame) -> tuple[Any, Diagnostics]:
        diagnostics = Diagnostics(run.model)
        return take(part, diagnostics), diagnostics

    def merge_both(left: Any, right: Any) -> tuple[Any, Diagnostics]:
        return merge(left[0], right[0]), Diagnostics(run.model).merge(left[1]).merge(right[1])

    result, counted = parts.reduce(take_both, merge_both)
    diagnostics = Diagnostics(run.model).merge(counted)
    diagnostics.raise_if_asked()
    sound_alarms(diagnostics, run.step.methods, force)
    diagnostics.announce()
    return result


def _check(run: Run, df: SparkFrame, force: bool) -> None:
    """Go over the rows at once, since a lazy result can neither warn nor raise on the driver."""
    model, step = run.model, run.step

    def inspect(part: pl.DataFrame, diagnostics: Diagnostics) -> None:
        if isinstance(step, Draw) and column_of(part, str(model.id)).has_nulls():
            raise InputError(
                f"Column {model.id!r} is null in some rows, but a draw on Spark needs an id."
            )
        run.inspect(part, diagnostics)

    _watched(run, SparkParts(narrowed(df, run.columns)), force, inspect, lambda *_: None)


def _as_polars(batch: Any, columns: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame(batch.select(columns or batch.column_names[-1:]))


def _map_batches(
    df: SparkFrame, convert: Callable[[Any], Iterator[Any]], output: Any
) -> SparkFrame:
    return map_in_arrow(df, lambda batches: (own for b in batches for own in convert(b)), output)
