"""Frames as sequences of batches, and back."""

import contextlib
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from c2c_fast.errors import LimitError, ReadError, first_line

ROWS_PER_PART = 1 << 17
MAX_ROWS = 2**32 - 1
_END = "end_c2c"
_UNFINISHED = "The rows could not be read to their end"
_REMEDY = "Check that their files are whole, and copy them again if they are damaged."


def slices(frame: pl.DataFrame, n_rows: int = ROWS_PER_PART) -> list[pl.DataFrame]:
    """Cut a frame into at least one slice."""
    return [frame] if frame.height <= n_rows else list(frame.iter_slices(n_rows))


@contextlib.contextmanager
def _reading_to_end() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ReadError(f"{_UNFINISHED} ({first_line(error)!r}). {_REMEDY}") from error


def collect(frame: pl.LazyFrame) -> pl.DataFrame:
    """Read a user's lazy frame into memory."""
    with _reading_to_end():
        return frame.collect()


def stream(
    frame: pl.LazyFrame, n_rows: int = ROWS_PER_PART, passes: set[int] | None = None
) -> Iterator[pl.DataFrame]:
    """Yield all of a lazy frame's rows in order, in at least one batch, or raise.

    `passes` collects the number of rows of each pass over one table, which must all agree.
    """
    # When Polars panics, its batches just stop. So a last row of ours has to arrive too.
    marked = pl.concat([frame, pl.LazyFrame({_END: [True]})], how="diagonal")
    n_read, has_ended = 0, False
    with _reading_to_end():
        for batch in marked.collect_batches(chunk_size=n_rows):
            has_ended = batch.height > 0 and batch[_END][-1] is not None
            rows = batch.head(batch.height - has_ended).drop(_END)
            n_read += rows.height
            if rows.height or (has_ended and not n_read):
                yield rows
    if not has_ended:
        raise ReadError(f"{_UNFINISHED}, but stopped after {n_read:,}. {_REMEDY}")
    if passes is not None:
        passes.add(n_read)
        if len(passes) > 1:
            raise ReadError(
                f"The table gave {min(passes):,} rows in one pass and {max(passes):,} in another. "
                "If its source can be read only once, or is being written to, collect it first."
            )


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
