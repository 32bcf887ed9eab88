"""A Spark DataFrame as partitions, whose summaries and errors come back to the driver."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import polars as pl

from c2c_fast.errors import C2CError, InputError
from c2c_fast.parallel.partitions import Partitions, Source
from c2c_fast.parallel.streams import ROWS_PER_PART
from c2c_fast.spark.frames import SparkFrame, map_in_arrow, narrowed, pa, polars_schema

Result = TypeVar("Result")

# Workers merge the summaries down to this many, which is all that the driver ever holds.
_MOST_COLLECTED = 4
_SUMMARY = "summary binary"


def spark_source(df: SparkFrame) -> Source:
    """Describe a Spark DataFrame as a source."""
    return Source(polars_schema(df), lambda columns: SparkParts(narrowed(df, columns)))


@dataclass(frozen=True)
class SparkParts:
    """The partitions of a Spark DataFrame. Each `reduce` runs a job."""

    df: SparkFrame
    convert: Callable[[pl.DataFrame], Any] = lambda part: part
    n_rows: float = ROWS_PER_PART  # the least in a part, unless its partition ends

    def map(self, convert: Callable[[Any], Any]) -> Partitions:
        earlier = self.convert
        return SparkParts(self.df, lambda part: convert(earlier(part)), self.n_rows)

    def reduce(
        self, take: Callable[[Any], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        convert, n_rows = self.convert, self.n_rows

        def summarise(batches: Iterable[Any]) -> Iterator[Any]:
            return _sent((take(convert(part)) for part in _regroup(batches, n_rows)), merge)

        def combine(batches: Iterable[Any]) -> Iterator[Any]:
            return _sent(_received(cell.as_py() for own in batches for cell in own[0]), merge)

        summaries = map_in_arrow(self.df, summarise, _SUMMARY).repartition(_MOST_COLLECTED)
        rows = summaries.mapInArrow(combine, _SUMMARY).collect()
        total: list[Result] = _merged(_received(row[0] for row in rows), merge)
        return total[0] if total else take(convert(pl.DataFrame(schema=polars_schema(self.df))))

    def collect(self) -> list[Any]:
        raise InputError(
            "A method asked for the training rows, which Spark does not collect. Fit it on a "
            "sample."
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


def _merged(summaries: Iterable[Result], merge: Callable[[Result, Result], Result]) -> list[Result]:
    """Return one summary, or none if there is none."""
    total: list[Result] = []
    for summary in summaries:
        total = [merge(total[0], summary) if total else summary]
    return total


def _sent(summaries: Iterable[Any], merge: Callable[[Any, Any], Any]) -> Iterator[Any]:
    """Merge and pickle. An error travels as a summary, since Spark would turn it into its own."""
    try:
        outcomes = _merged(summaries, merge)
    except C2CError as error:
        outcomes = [error]
    for outcome in outcomes:
        yield pa.record_batch({"summary": [pickle.dumps(outcome)]})


def _received(pickles: Iterable[bytes]) -> Iterator[Any]:
    for outcome in map(pickle.loads, pickles):
        if isinstance(outcome, C2CError):
            raise outcome
        yield outcome
