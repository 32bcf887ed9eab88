"""A table as a sequence of parts, so that one fit serves memory, streams and Spark."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import polars as pl

from c2c_fast.parallel.streams import Frame, slices, stream
from c2c_fast.parallel.threads import map_in_threads

Result = TypeVar("Result")


class Partitions(Protocol):
    """Parts that can be gone through repeatedly. There is always one, if only an empty one."""

    def map(self, convert: Callable[[Any], Any]) -> "Partitions":
        """Convert each part."""

    def reduce(
        self, take: Callable[[Any], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """Summarise each part, and merge the summaries."""

    def collect(self) -> list[Any]:
        """Bring every part into memory."""


@dataclass(frozen=True)
class Source:
    """A table's schema, and a way to cut some of its columns into parts."""

    schema: Mapping[str, pl.DataType]
    partition: Callable[[Sequence[str]], Partitions]


def as_source(frame: Frame) -> Source:
    """Describe a frame as a source."""
    return Source(frame.collect_schema(), functools.partial(partition, frame))


def partition(frame: Frame, columns: Sequence[str]) -> Partitions:
    """Cut some columns of a frame into parts."""
    chosen = frame.select(pl.selectors.by_name(*dict.fromkeys(columns)))
    if isinstance(chosen, pl.LazyFrame):
        return _Streamed(chosen, set())
    return InMemory(slices(chosen))


@dataclass(frozen=True)
class InMemory:
    """Parts that are at hand."""

    parts: list[Any]

    def map(self, convert: Callable[[Any], Any]) -> Partitions:
        return InMemory(list(map_in_threads(convert, self.parts)))

    def reduce(
        self, take: Callable[[Any], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        return functools.reduce(merge, map_in_threads(take, self.parts))

    def collect(self) -> list[Any]:
        return self.parts


@dataclass(frozen=True)
class _Streamed:
    frame: pl.LazyFrame
    passes: set[int]
    convert: Callable[[pl.DataFrame], Any] = lambda part: part

    def map(self, convert: Callable[[Any], Any]) -> Partitions:
        return _Streamed(self.frame, self.passes, lambda part: convert(self.convert(part)))

    def reduce(
        self, take: Callable[[Any], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        parts = stream(self.frame, passes=self.passes)
        summaries = map_in_threads(lambda part: take(self.convert(part)), parts)
        return functools.reduce(merge, summaries)

    def collect(self) -> list[Any]:
        return list(map_in_threads(self.convert, stream(self.frame, passes=self.passes)))
