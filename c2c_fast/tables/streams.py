"""Frames as sequences of batches, and back."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from c2c_fast.errors import LimitError

ROWS_PER_PART = 1 << 17
MAX_ROWS = 2**32 - 1


def slices(frame: pl.DataFrame, n_rows: int = ROWS_PER_PART) -> list[pl.DataFrame]:
    """Cut a frame into at least one slice."""
    return [frame] if frame.height <= n_rows else list(frame.iter_slices(n_rows))


def stream(frame: pl.LazyFrame, n_rows: int = ROWS_PER_PART) -> Iterator[pl.DataFrame]:
    """Yield a lazy frame's rows in order, in at least one batch."""
    is_empty = True
    for batch in frame.collect_batches(chunk_size=n_rows):
        is_empty = False
        yield batch
    if is_empty:
        yield pl.DataFrame(schema=frame.collect_schema())


def with_positions(
    frames: Iterable[pl.DataFrame], first: int = 0
) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
    """Pair each frame with its rows' positions in the whole."""
    for frame in frames:
        last = first + frame.height
        if last > MAX_ROWS:
            raise LimitError(f"One run takes at most {MAX_ROWS:,} rows. Split them, or use Spark.")
        yield frame, pl.Series(np.arange(first, last, dtype=np.uint32))
        first = last


def as_lazy(batches: Callable[[], Iterator[pl.DataFrame]], schema: pl.Schema) -> pl.LazyFrame:
    """Return a lazy frame that calls `batches` each time it runs.

    Unlike `map_batches`, a source chooses the size of what it yields, so memory stays bounded
    however many candidates a row has.
    """

    def scan(
        columns: list[str] | None, predicate: pl.Expr | None, n_rows: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        # Polars hands a source these three jobs, to be done in this order.
        for batch in batches():
            if n_rows is not None:
                batch = batch.head(n_rows)
                n_rows -= batch.height
            if predicate is not None:
                batch = batch.filter(predicate)
            yield batch if columns is None else batch.select(pl.selectors.by_name(*columns))
            if n_rows == 0:
                return

    return register_io_source(scan, schema=schema, explain_name="c2c_fast")
