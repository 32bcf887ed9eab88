"""Formats that name and type their columns: Parquet, Arrow, Stata, SPSS and SAS."""

import datetime
import functools
import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl

from c2c_fast.errors import ReadError, import_extra
from c2c_fast.io.paths import format_of
from c2c_fast.io.scratch import scratch_file

_CELLS_PER_CHUNK = 1 << 23
_READERS = {".dta": "dta", ".sav": "sav", ".zsav": "sav", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
_STORED_TYPES = {
    "int8": pl.Int8,
    "int16": pl.Int16,
    "int32": pl.Int32,
    "float": pl.Float32,
    "double": pl.Float64,
    "string": pl.String,
}
_STATA_EPOCH = datetime.datetime(1960, 1, 1)
_STATA_MONTHS = {"m": 1, "q": 3, "h": 6}


def scan_typed(path: Path, encoding: str | None) -> pl.LazyFrame:
    """Scan a file's stored values, and never their labels."""
    if format_of(path) == "parquet":
        frame = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        # The footer counts the rows twice, and a scan believes only the row groups.
        last = frame.with_row_index("row_c2c", 1).select(pl.col("row_c2c").max())
        _require_rows(last.collect().item() or 0, frame.select(pl.len()).collect().item())
        return frame
    if format_of(path) == "ipc":
        return pl.scan_ipc(path, glob=False, hive_partitioning=False)
    return _scan_statistical(path, encoding)


def _require_rows(n_found: int, n_stated: int) -> None:
    if n_found < n_stated:
        raise ReadError(f"It has {n_found:,} of its {n_stated:,} rows. Copy it again.")


def _reader(path: Path, encoding: str | None) -> Callable[..., Any]:
    pyreadstat = import_extra("pyreadstat", "readstat", "Reading Stata, SPSS and SAS files")
    kind = _READERS[path.suffix.lower()]
    if kind == "xport" and path.stat().st_size % 80:
        raise ReadError("It ends within a record of 80 bytes, so it is cut short. Copy it again.")
    with path.open("rb") as file:  # Only transport files and old Stata files state no encoding.
        is_stated = kind != "xport" and not re.match(rb"[f-s]|.{28}117", file.read(31), re.S)
    return functools.partial(
        getattr(pyreadstat, f"read_{kind}"),
        path,
        output_format="polars",
        encoding=None if is_stated else encoding,
        disable_datetime_conversion=kind == "dta",
    )


def read_facts(path: Path, encoding: str | None) -> Any:
    """Return what a Stata, SPSS or SAS file says of its columns."""
    return _reader(path, encoding)(metadataonly=True)[1]


def _scan_statistical(path: Path, encoding: str | None) -> pl.LazyFrame:
    """Read once, in chunks. Those of a large file wait on disk, for the passes to come."""
    read = _reader(path, encoding)
    facts = read_facts(path, encoding)
    size = max(_CELLS_PER_CHUNK // max(facts.number_columns, 1), 1)
    chunks, n_rows = list[pl.LazyFrame](), 0
    for first in itertools.count(0, size):
        read_chunk = functools.partial(read, row_offset=first, row_limit=size)
        chunk = read_chunk()[0]
        if times := [name for name, dtype in chunk.schema.items() if dtype == pl.Time]:
            # As a time of day, a duration would wrap at 24 hours. So it stays in seconds.
            seconds = read_chunk(usecols=times, disable_datetime_conversion=True)[0]
            chunk = chunk.with_columns(seconds)
        chunk = chunk.cast(
            {
                name: _STORED_TYPES[stored]
                for name, stored in facts.readstat_variable_types.items()
                if not chunk.schema[name].is_temporal()
            }
        )
        if chunk.height or not chunks:
            chunks.append(chunk.lazy() if chunk.height < size else _parked(chunk))
        n_rows += chunk.height
        if chunk.height < size:
            break
    _require_rows(n_rows, facts.number_rows or 0)
    formats = facts.original_variable_types if path.suffix.lower() == ".dta" else {}
    return pl.concat(chunks, how="vertical_relaxed").with_columns(
        _stata_date(pl.selectors.by_name(name).as_expr(), unit[1] or "d").alias(name)
        for name, shown in formats.items()
        if (unit := re.match(r"%-?(?:t([cdwmqhy])|d)", shown or ""))
    )


def _parked(chunk: pl.DataFrame) -> pl.LazyFrame:
    chunk.write_ipc(path := scratch_file(".arrow"), compression="lz4")
    return pl.scan_ipc(path, glob=False)


def _stata_date(count: pl.Expr, unit: str) -> pl.Expr:
    """Stata counts its periods from 1960, but for years. A period becomes its first day."""
    count = count.floor().cast(pl.Int64)
    if unit == "c":
        return pl.lit(_STATA_EPOCH, pl.Datetime("ms")) + pl.duration(milliseconds=count)
    if unit == "d":
        return _STATA_EPOCH.date() + pl.duration(days=count)
    if unit == "w":  # Every year has 52, and the last takes the days that are left.
        return pl.date(1960 + count // 52, 1, 1) + pl.duration(weeks=count % 52)
    months = 12 * (count - 1960) if unit == "y" else count * _STATA_MONTHS[unit]
    return pl.date(1960 + months // 12, months % 12 + 1, 1)
