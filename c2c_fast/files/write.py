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
        temporary.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def sink_table(frame: pl.LazyFrame, destination: Path, named: Path) -> None:
    """Stream a table to `destination`, in the format that the ending of `named` gives."""
    kind = format_of(named, WRITABLE)
    if kind == "parquet":
        frame.sink_parquet(destination)
    elif kind == "ipc":
        frame.sink_ipc(destination)
    else:
        flat = frame.with_columns(pl.selectors.list().cast(pl.List(pl.String)).list.join(";"))
        nested = flat.select(pl.selectors.nested()).collect_schema().names()
        if nested:
            raise InputError(
                f"Column {nested[0]!r} is nested, which text cannot hold. Write Parquet."
            )
        flat.sink_csv(
            destination, separator="\t" if named.suffix.lower() in (".tsv", ".tab") else ","
        )


def write_table(frame: pl.DataFrame | pl.LazyFrame, path: Path) -> None:
    """Write a table in the format that the path's ending gives."""
    with replacing(path) as temporary:
        sink_table(frame.lazy(), temporary, path)
