"""Write to a temporary name and rename, so that a failure leaves the old file whole."""

import contextlib
import gzip
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from c2c_fast.encoding.text import is_text
from c2c_fast.errors import InputError, first_line
from c2c_fast.io.exports import Labels, write_stata, write_workbook
from c2c_fast.io.paths import FORMATS, address_of, format_of
from c2c_fast.io.scratch import scratch_file, unfinished_beside
from c2c_fast.io.unpack import bare
from c2c_fast.parallel.streams import as_lazy

_WRITABLE = ("parquet", "ipc", "text", "excel", "stata")
_TABBED = (".tsv", ".tab")
_FORMULA = r"^[=@]|^[-+](?s:.*)[(|!]"


def written_format(path: Path) -> str:
    """Return the format that an output's name asks for. Text may be gzipped."""
    if address_of(path):
        return format_of(path, ["parquet"])
    return format_of(bare(path), ["text"]) if _is_gzipped(path) else format_of(path, _WRITABLE)


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def require_writable(path: Path) -> None:
    """Raise unless a file of this name can be made."""
    if address_of(path):
        if path.suffix.lower() not in FORMATS["parquet"]:
            raise InputError(f"Only a .parquet file can be written to {address_of(path)!r}.")
    elif not path.resolve().parent.is_dir():
        raise InputError(f"The folder of {str(path)!r} does not exist. Create it first.")
    elif path.exists() and not path.is_file():
        raise InputError(f"{str(path)!r} is not an ordinary file. Name a file to write.")


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path that replaces `path` if the block ends without an error."""
    require_writable(target := Path(path).expanduser())
    if address := address_of(target):
        yield (temporary := scratch_file(".parquet"))
        try:
            pl.scan_parquet(temporary, glob=False).sink_parquet(address, compression_level=1)
        except (pl.exceptions.PolarsError, OSError) as error:
            raise OSError(f"Could not write {address!r}: {first_line(error)}") from error
        finally:
            temporary.unlink()
        return
    with unfinished_beside(target := target.resolve()) as temporary:
        temporary.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        temporary.replace(target)


class TableWriter:
    """Writes tables. In CSV and TSV, text that a spreadsheet would run gets a leading quote."""

    def __init__(self, exact_text: bool = False, labels: Labels | None = None) -> None:
        self.exact_text, self.labels, self.n_escaped = exact_text, labels or Labels(), 0

    def write(
        self, batches: Iterable[pl.DataFrame], schema: pl.Schema, path: Path, named: Path
    ) -> None:
        """Stream batches to `path`, in the format that the ending of `named` gives."""
        kind = written_format(named)
        if kind == "parquet":
            # On repeated rows, level 1 of zstd is a sixth faster than the default and no larger.
            as_lazy(lambda: iter(batches), schema).sink_parquet(path, compression_level=1)
        elif kind == "ipc":
            as_lazy(lambda: iter(batches), schema).sink_ipc(path)
        elif kind == "excel":
            write_workbook(map(_as_flat, batches), path, named)
        elif kind == "stata":
            write_stata(map(_as_flat, batches), path, named, self.labels)
        else:
            separator = "\t" if bare(named).suffix.lower() in _TABBED else ","
            with path.open("wb") as file:
                if not _is_gzipped(named):
                    return self.write_text(batches, file, separator)
                with gzip.GzipFile(bare(named).name, "wb", 4, file, mtime=0) as packed:
                    self.write_text(batches, packed, separator)
        return None

    def write_text(self, batches: Iterable[pl.DataFrame], file: Any, separator: str) -> None:
        """Stream batches as delimited text, with lists joined by semicolons."""
        for number, batch in enumerate(batches):
            flat = _as_flat(batch)
            if not self.exact_text:
                flat = flat.with_columns(self._escape(each) for each in flat if is_text(each.dtype))
                if number == 0:
                    flat.columns = self._escape(pl.Series(flat.columns)).to_list()
            flat.write_csv(file, include_header=number == 0, separator=separator)

    def _escape(self, cells: pl.Series) -> pl.Series:
        text = cells.cast(pl.String)
        would_run = text.str.contains(_FORMULA).fill_null(False)
        self.n_escaped += (n_cells := int(would_run.sum()))
        return ("'" + text).zip_with(would_run, text).rename(cells.name) if n_cells else cells


def _as_flat(frame: pl.DataFrame) -> pl.DataFrame:
    lists = pl.selectors.list(
        pl.selectors.string(include_categorical=True) | pl.selectors.numeric()
    )
    flat = frame.with_columns(lists.cast(pl.List(pl.String)).list.join(";"))
    for name, dtype in flat.schema.items():
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            raise InputError(
                f"Column {name!r} is {dtype}, which this format cannot hold. Write Parquet."
            )
    return flat
