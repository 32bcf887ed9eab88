"""Write to a temporary name and rename, so that a failure leaves the old file whole."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from c2c_fast.errors import InputError
from c2c_fast.files.read import format_of
from c2c_fast.files.scratch import unfinished

WRITABLE = ("parquet", "ipc", "text")


def require_writable(path: Path) -> None:
    """Raise unless a file of this name can be made."""
    if not path.resolve().parent.is_dir():
        raise InputError(f"The folder of {str(path)!r} does not exist. Create it first.")
    if path.exists() and not path.is_file():
        raise InputError(f"{str(path)!r} is not an ordinary file. Name a file to write.")


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path that replaces `path` if the block ends without an error."""
    target = Path(path).expanduser().resolve()
    require_writable(target)
    temporary = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        unfinished.add(temporary)
        temporary.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
        unfinished.discard(temporary)


def sink_table(frame: pl.LazyFrame, destination: Path, named: Path) -> None:
    """Stream a table to `destination`, in the format that the ending of `named` gives."""
    kind = format_of(named, WRITABLE)
    if kind == "parquet":
        # On repeated rows, level 1 of zstd is a sixth faster than the default and no larger.
        frame.sink_parquet(destination, compression_level=1)
    elif kind == "ipc":
        frame.sink_ipc(destination)
    else:
        separator = "\t" if named.suffix.lower() in (".tsv", ".tab") else ","
        as_flat(frame).sink_csv(destination, separator=separator)


def as_flat(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Join lists with semicolons, for a text file."""
    lists = pl.selectors.list(
        pl.selectors.string(include_categorical=True) | pl.selectors.numeric()
    )
    flat = frame.with_columns(lists.cast(pl.List(pl.String)).list.join(";"))
    for name, dtype in flat.collect_schema().items():
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            raise InputError(f"Column {name!r} is {dtype}, which text cannot hold. Write Parquet.")
    return flat


def write_table(frame: pl.DataFrame | pl.LazyFrame, path: Path) -> None:
    """Write a table in the format that the path's ending gives."""
    with replacing(path) as temporary:
        sink_table(frame.lazy(), temporary, path)
