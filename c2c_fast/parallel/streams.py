"""Frames as sequences of batches, and back."""

import atexit
import contextlib
import queue
import threading
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from c2c_fast.errors import LimitError, ReadError, first_line

Frame = pl.DataFrame | pl.LazyFrame

ROWS_PER_PART = 1 << 17
MAX_ROWS = 2**32 - 1


def slices(frame: pl.DataFrame, n_rows: int = ROWS_PER_PART) -> list[pl.DataFrame]:
    """Cut a frame into at least one slice."""
    return [frame] if frame.height <= n_rows else list(frame.iter_slices(n_rows))


@contextlib.contextmanager
def _reading_to_end() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ReadError(
            f"The rows could not be read to their end ({first_line(error)!r}). Check that their "
            "files are whole, and copy them again if they are damaged."
        ) from error


def collect(frame: pl.LazyFrame) -> pl.DataFrame:
    """Read a user's lazy frame into memory."""
    with _reading_to_end():
        return frame.collect()


def _batches(frame: pl.LazyFrame, n_rows: int) -> Iterator[pl.DataFrame]:
    """Hand over what a sink gets. `collect_batches` would end without a word when Polars panics."""
    handed: queue.SimpleQueue[pl.DataFrame | BaseException | None] = queue.SimpleQueue()
    room, is_unwanted = threading.Semaphore(1), threading.Event()

    def hand_over(batch: pl.DataFrame) -> bool:
        if not is_unwanted.is_set():
            room.acquire()
            handed.put(batch)
        return is_unwanted.is_set()

    def sink() -> None:
        try:
            handed.put(frame.sink_batches(hand_over, chunk_size=n_rows, lazy=False))
        except BaseException as error:
            handed.put(error)
        atexit.unregister(finish)

    def stop() -> None:
        is_unwanted.set()
        room.release()

    def finish() -> None:
        stop()
        thread.join()  # Polars aborts if it calls back while the interpreter shuts down.

    thread = threading.Thread(target=sink, daemon=True)
    atexit.register(finish)
    thread.start()
    try:
        while (item := handed.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            room.release()
            yield item
    finally:
        stop()


def stream(
    frame: pl.LazyFrame, n_rows: int = ROWS_PER_PART, passes: set[int] | None = None
) -> Iterator[pl.DataFrame]:
    """Yield all of a lazy frame's rows in order, in at least one batch, or raise.

    `passes` collects the number of rows of each pass over one table, which must all agree.
    """
    n_read = 0
    with _reading_to_end():
        for batch in _batches(frame, n_rows):
            n_read += batch.height
            yield batch
    if not n_read:
        yield pl.DataFrame(schema=frame.collect_schema())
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
