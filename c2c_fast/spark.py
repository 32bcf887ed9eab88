"""Fit and apply models on Spark. The statistics are those of one machine, run per partition."""

import functools
import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import polars as pl

from c2c_fast.apply import names
from c2c_fast.apply.cells import Summary
from c2c_fast.apply.diagnostics import Diagnostics
from c2c_fast.apply.expectations import with_expectations
from c2c_fast.apply.request import Request
from c2c_fast.apply.run import Run
from c2c_fast.apply.steps import Candidates, Expand, Step
from c2c_fast.encoding.frames import Table, as_frame, column_of, require_column
from c2c_fast.errors import InputError, import_extra, listed, require_choice
from c2c_fast.fit.plan import fit_sources
from c2c_fast.fit.relabel import keeping
from c2c_fast.fit.state import ModelState
from c2c_fast.model import Model
from c2c_fast.parallel.partitions import Partitions, Source, as_source
from c2c_fast.parallel.streams import ROWS_PER_PART
from c2c_fast.recoder import Recoder

__all__ = ["apply", "estimate", "fit", "totals"]

pa = import_extra("pyarrow", "spark", "Running on Spark")
sql = import_extra("pyspark.sql", "spark", "Running on Spark")
functions = import_extra("pyspark.sql.functions", "spark", "Running on Spark")
arrow_types = import_extra("pyspark.sql.pandas.types", "spark", "Running on Spark")

SparkFrame = Any
Result = TypeVar("Result")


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
) -> SparkFrame:
    """Return `Model.expand`, `predict` or `draw` of a Spark DataFrame, as another.

    The user's columns keep their Spark types. ``index_c2c`` is unique but not consecutive. A draw
    needs the model's `id`, and then equals the draw on one machine.
    """
    state = _model_for(model, df)
    require_choice("how", how, ("expand", "predict", "draw"))
    schema = _polars_schema(df)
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
    is_repeated = names.INDEX in result_schema
    ours = sorted(step.added_names(), key=lambda name: name != names.INDEX)
    added = {name: result_schema[name] for name in ours}
    output = sql.types.StructType([*df.schema.fields, *_spark_fields(added)])
    layout, n_own = _arrow_schema(output), len(df.columns)

    def recode(run: Run, batch: Any, diagnostics: Diagnostics) -> Iterator[Any]:
        frame, position = _as_polars(batch, run.columns), batch.column(n_own)
        if how == "draw" and column_of(frame, str(run.model.id)).has_nulls():
            raise InputError(
                f"Column {run.model.id!r} is null in some rows, but a draw on Spark needs an id."
            )
        places = pl.Series(np.arange(batch.num_rows) if is_repeated else position)
        done = 0
        for result in run.streamed([(frame, places)], diagnostics):
            # Arrow repeats the user's columns, so that no type of theirs passes through Polars.
            if is_repeated:
                own = batch.take(result[names.INDEX].to_arrow()).columns
            else:
                row = done + names.source_rows(result)
                own, done = batch.take(row).columns[:n_own], int(row.max(initial=done - 1)) + 1
            ours = [
                result[name].to_arrow().cast(layout.field(name).type)
                for name in layout.names[len(own) :]
            ]
            yield pa.RecordBatch.from_arrays(own + ours, names=layout.names)

    indexed = df.withColumn("position_c2c", functions.monotonically_increasing_id())
    return _map_batches(indexed, step, schema, recode, output)


def totals(
    model: Model,
    df: SparkFrame,
    by: str | Sequence[str] = (),
    values: str | Sequence[str] = (),
    method: str | None = None,
    level: int | None = None,
) -> SparkFrame:
    """Return `Model.totals` of a Spark DataFrame, as another."""
    state = _model_for(model, df)
    step = Request("totals", method, by=by, values=values, level=level).step(state)
    schema = _polars_schema(df)
    run = Run(step, schema)
    columns = run.result_schema()
    n_keys = columns.names().index(names.TOTAL)
    keys, sums = columns.names()[:n_keys], columns.names()[n_keys:]
    own = keys[: keys.index(names.CODE)]
    added = _spark_fields(dict(list(columns.items())[len(own) :]))
    output = sql.types.StructType([*(df.schema[name] for name in own), *added])
    layout = _arrow_schema(output)

    def add_up(run: Run, batch: Any, diagnostics: Diagnostics) -> Iterator[Any]:
        part = _as_polars(batch, run.columns), pl.Series(np.arange(batch.num_rows))
        for result in run.streamed([part], diagnostics):
            yield from result.to_arrow().cast(layout).to_batches()

    partial = _map_batches(
        df.select(*map(_column, run.columns or df.columns[:1])), step, schema, add_up, output
    )
    summed = (functions.sum(_column(name)).alias(name) for name in sums)
    return partial.groupBy(*map(_column, keys)).agg(*summed)


def estimate(
    model: Model,
    df: SparkFrame,
    by: str | Sequence[str] = (),
    values: str | Sequence[str] = (),
    **options: Any,
) -> SparkFrame:
    """Return `Model.estimate` of a Spark DataFrame, as another. It takes the same options.

    The job runs at the call, and only sums reach the driver. With strata or clusters, rows are
    shuffled so that each is in one partition, whose columns in use a worker then holds in memory.
    """
    state = _model_for(model, df)
    step = Request("estimate", by=by, values=values, **options).step(state)
    assert isinstance(step, Summary)
    schema = _polars_schema(df)
    rows = df.select(*map(_column, Run(step, schema).columns or df.columns[:1]))
    if units := step.units(schema):
        rows = rows.repartition(*map(_column, units))
    shared = df.sparkSession.sparkContext.broadcast(step)

    def take(part: pl.DataFrame) -> Any:
        diagnostics = Diagnostics(shared.value.model)
        sums = Run(shared.value, schema).sums(part, diagnostics)
        diagnostics.announce(totals=False)
        return sums

    parts = _SparkParts(rows, n_rows=math.inf if units else ROWS_PER_PART)
    table = step.conclude(parts.reduce(take, lambda *both: type(both[0]).merge(both)))
    n_keys = len(step.by)
    added = _spark_fields(dict(list(table.schema.items())[n_keys:]))
    output = sql.types.StructType([*(df.schema[name] for name in step.by), *added])
    return df.sparkSession.createDataFrame(table.to_arrow().cast(_arrow_schema(output)), output)


def fit(
    recoder: Recoder,
    df: SparkFrame,
    apply_to: SparkFrame | Table | None = None,
    counts: Table | None = None,
    known_totals: Table | None = None,
    examples: Table | None = None,
) -> Model:
    """Fit a `Recoder` on a Spark DataFrame, from sums that each partition takes.

    No rows are collected, but for the bounded sample that `auto` tunes on. Fitting goes over the
    data up to four times, so cache a frame that is costly to compute.
    """
    if unfit := [part.name for part in recoder.components if part.needs_rows]:
        raise InputError(
            f"{listed(unfit)} must see the training rows themselves, which Spark does not collect. "
            "Fit on a sample, with recoder.fit(df.sample(0.01).toArrow()), and apply that model "
            "on Spark."
        )
    others = None
    if apply_to is not None:
        is_spark = _is_spark(apply_to)
        others = _as_source(apply_to) if is_spark else as_source(as_frame(apply_to, "apply_to"))
    train = _as_source(df)
    state = fit_sources(recoder, train, others, counts, known_totals, examples)
    return Model.of(with_expectations(state, train, others))


def _model_for(model: object, df: SparkFrame) -> ModelState:
    if not isinstance(model, Model):
        raise InputError(f"model must be a fitted Model, not {type(model).__name__}. Fit it first.")
    if model.unlisted != "keep":
        return model
    require_column(_polars_schema(df), source := str(model.source), "`source`")
    return keeping(model, pl.DataFrame(df.select(_column(source)).distinct().toArrow()).to_series())


def _is_spark(table: Any) -> bool:
    return isinstance(table, sql.DataFrame)


def _column(name: str) -> Any:
    return functions.col("`" + name.replace("`", "``") + "`")


def _as_polars(table: Any, columns: Iterable[str]) -> pl.DataFrame:
    return pl.DataFrame(table.select(list(columns) or table.column_names[-1:]))


def _arrow_schema(schema: Any) -> Any:
    return arrow_types.to_arrow_schema(schema, timezone="UTC")


def _polars_schema(df: SparkFrame) -> pl.Schema:
    if not _is_spark(df):
        raise InputError(
            f"df must be a Spark DataFrame, not {type(df).__name__}. Use the model's own methods."
        )
    types = {}
    for field in _arrow_schema(df.schema):
        # Nested types other than lists are only ever passed through.
        is_opaque = pa.types.is_nested(field.type) and not pa.types.is_list(field.type)
        types[field.name] = pl.Object() if is_opaque else pl.Series(pa.array([], field.type)).dtype
    return pl.Schema(types)


def _spark_fields(schema: dict[str, pl.DataType]) -> list[Any]:
    plain = pl.DataFrame(schema=schema).cast({pl.Categorical: pl.String})
    return list(arrow_types.from_arrow_schema(plain.to_arrow().schema).fields)


def _map_in_arrow(
    df: SparkFrame, convert: Callable[[Iterable[Any]], Iterator[Any]], output: Any
) -> SparkFrame:
    """PySpark's own `mapInArrow` fails on a column with a dot in its name."""
    columns = df.columns
    numbered = df.toDF(*(f"column{position}" for position in range(len(columns))))
    return numbered.mapInArrow(
        lambda batches: convert(each.rename_columns(columns) for each in batches), output
    )


def _map_batches(
    df: SparkFrame,
    step: Step,
    schema: pl.Schema,
    convert: Callable[[Run, Any, Diagnostics], Iterator[Any]],
    output: Any,
) -> SparkFrame:
    shared = df.sparkSession.sparkContext.broadcast(step)  # A worker process unpickles it once.

    def run_partition(batches: Iterable[Any]) -> Iterator[Any]:
        run = Run(shared.value, schema)
        diagnostics = Diagnostics(run.model)
        for batch in batches:
            for result in convert(run, batch, diagnostics):
                diagnostics.announce(totals=False)
                yield result

    return _map_in_arrow(df, run_partition, output)


def _as_source(df: SparkFrame) -> Source:
    return Source(
        _polars_schema(df), lambda columns: _SparkParts(df.select(*map(_column, columns)))
    )


def _regroup(batches: Iterable[Any], least_rows: float) -> Iterator[pl.DataFrame]:
    """Join Spark's small batches, since each part's sums cost a merge."""
    held, n_rows = [], 0
    for batch in batches:
        held.append(batch)
        if (n_rows := n_rows + batch.num_rows) >= least_rows:
            yield pl.DataFrame(pa.Table.from_batches(held))
            held, n_rows = [], 0
    if held:
        yield pl.DataFrame(pa.Table.from_batches(held))


@dataclass(frozen=True)
class _SparkParts:
    df: SparkFrame
    convert: Callable[[pl.DataFrame], Any] = lambda part: part
    n_rows: float = ROWS_PER_PART  # the least in a part, unless its partition ends

    def map(self, convert: Callable[[Any], Any]) -> Partitions:
        earlier = self.convert
        return _SparkParts(self.df, lambda part: convert(earlier(part)), self.n_rows)

    def reduce(
        self, take: Callable[[Any], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        convert, n_rows = self.convert, self.n_rows

        def merge_any(left: Result | None, right: Result | None) -> Result | None:
            return right if left is None else left if right is None else merge(left, right)

        def summarise(batches: Iterable[Any]) -> Iterator[Any]:
            summary = functools.reduce(
                merge_any, (take(convert(part)) for part in _regroup(batches, n_rows)), None
            )
            yield pa.record_batch({"summary": [pickle.dumps(summary)]})

        summaries = _map_in_arrow(self.df, summarise, "summary binary").rdd.map(
            lambda row: pickle.loads(row[0])
        )
        total: Result | None = summaries.treeAggregate(None, merge_any, merge_any)
        return (
            take(convert(pl.DataFrame(schema=_polars_schema(self.df)))) if total is None else total
        )

    def joined(self) -> Partitions:
        return self

    def collect(self) -> list[Any]:
        raise InputError(
            "A method asked for the training rows, which Spark does not collect. Fit it on a "
            "sample."
        )
