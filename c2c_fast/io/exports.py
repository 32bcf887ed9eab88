"""Files for colleagues: Excel workbooks and Stata files, with text kept as text."""

import datetime
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from c2c_fast.errors import InputError, LimitError, first_line, import_extra, listed, warn
from c2c_fast.io.paths import reading
from c2c_fast.io.typed import read_facts
from c2c_fast.parallel.memory import require_memory

# The most rows and columns of each format. Excel's first row is the header.
_SIZES = {".xlsx": (1_048_575, 16_384), ".dta": (2_147_483_619, 32_767)}
_MOST_CHARACTERS, _MOST_STATA_BYTES = 32_767, 2045
_STATA_CELL_BYTES = 80
_FIRST_EXCEL_YEAR = 1901


def require_size(path: Path, n_rows: int, n_columns: int = 0) -> None:
    """Refuse a table that a file of this name cannot hold."""
    kind = path.suffix.lower()
    remedy = "Write .parquet or .csv, or choose a smaller result, such as totals or estimates."
    for found, most, what in zip(
        (n_rows, n_columns), _SIZES.get(kind, ()), ("rows", "columns"), strict=False
    ):
        if found > most:
            raise LimitError(f"{str(path)!r} can hold {most:,} {what}, and not {found:,}. {remedy}")
    if kind == ".dta":
        require_memory(_STATA_CELL_BYTES * n_rows * n_columns, f"Writing {str(path)!r}", remedy)


def has_limit(path: Path | None) -> bool:
    """Tell whether a file's format limits its size."""
    return path is not None and path.suffix.lower() in _SIZES


def _exactly(column: pl.Series) -> pl.Series:
    """Both formats hold numbers as doubles. What a double would change is written as text."""
    if column.dtype == pl.Float32:
        return column.cast(pl.String).cast(pl.Float64)
    if column.dtype.is_integer() or column.dtype.is_decimal():
        digits = column.cast(pl.String).str.replace_all(r"\D", "").str.strip_chars_start("0")
        if (digits.str.len_bytes() > 15).any():
            return column.cast(pl.String)
        fits = column.dtype.is_integer() and not (column.cast(pl.Float64).abs() > 2e9).any()
        return column.cast(pl.Int32 if fits else pl.Float64)
    has_zone = isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone
    if has_zone or isinstance(column.dtype, pl.Categorical | pl.Enum | pl.Time | pl.Null):
        return column.cast(pl.String)
    return column


def _require_short(sizes: pl.Series, most: int, unit: str) -> None:
    if (sizes > most).any():
        raise LimitError(
            f"Column {sizes.name!r} has a text of over {most:,} {unit}, which this format cannot "
            "hold. Cut it, leave the column out, or write .parquet."
        )


def write_workbook(batches: Iterable[pl.DataFrame], path: Path, named: Path) -> None:
    """Stream flat tables to one sheet. No text is ever taken for a formula, number or link."""
    xlsxwriter = import_extra("xlsxwriter", "excel", "Writing an Excel file")
    options = {"constant_memory": True, "nan_inf_to_errors": True, "use_zip64": True}
    with path.open("wb") as file, xlsxwriter.Workbook(file, options) as book:
        sheet, n_rows = book.add_worksheet(), 0
        plain = book.add_format({"num_format": "@"})
        day, moment = (
            book.add_format({"num_format": f"yyyy-mm-dd{own}"}) for own in ("", " hh:mm:ss")
        )

        def write(row: int, column: int, value: Any) -> None:
            if isinstance(value, datetime.date) and value.year >= _FIRST_EXCEL_YEAR:
                style = moment if isinstance(value, datetime.datetime) else day
                sheet.write_datetime(row, column, value, style)
            elif isinstance(value, int) or (isinstance(value, float) and not math.isnan(value)):
                sheet.write(row, column, value)
            elif isinstance(value, str | datetime.date):
                sheet.write_string(row, column, str(value), plain)

        for number, batch in enumerate(batches):
            require_size(named, n_rows + batch.height, batch.width)
            batch = pl.DataFrame(list(map(_exactly, batch)))
            for column in batch.select(pl.selectors.string()):
                _require_short(column.str.len_chars(), _MOST_CHARACTERS, "characters")
            if number == 0:
                sheet.freeze_panes(1, 0)
                for at, column in enumerate(batch):
                    sizes = [len(column.name), *map(len, map(str, column.head(200)))]
                    sheet.set_column(
                        at, at, min(max(sizes) + 2, 12 if column.dtype.is_float() else 50)
                    )
                    write(0, at, column.name)
            for row, cells in enumerate(batch.iter_rows(), n_rows + 1):
                for at, value in enumerate(cells):
                    write(row, at, value)
            n_rows += batch.height


@dataclass(frozen=True)
class Labels:
    """The labels of a Stata file's columns, and of their values."""

    columns: dict[str, str] = field(default_factory=dict)
    values: dict[str, dict[Any, str]] = field(default_factory=dict)

    @classmethod
    def read(cls, paths: Sequence[Path], encoding: str | None = None) -> "Labels":
        """Gather those of any Stata files. A value that they label differently has none."""
        columns, values = dict[str, str](), dict[str, dict[Any, set[str]]]()
        for path in (path for path in paths if path.suffix.lower() == ".dta"):
            with reading(path):
                facts = read_facts(path, encoding)
            columns |= {name: own for name, own in facts.column_names_to_labels.items() if own}
            for name, labels in facts.variable_value_labels.items():
                # Stata's lettered missing values were read as null.
                for value in (value for value in labels if not isinstance(value, str)):
                    values.setdefault(name, {}).setdefault(value, set()).add(labels[value])
        if unlike := [
            name for name, own in values.items() if any(len(each) > 1 for each in own.values())
        ]:
            warn(
                f"The files label some values of {listed(unlike)} differently, so those values "
                "have no label. Check that they mean the same in each file."
            )
        agreed = {
            name: {value: min(each) for value, each in own.items() if len(each) == 1}
            for name, own in values.items()
        }
        return cls(columns, agreed)


def write_stata(batches: Iterable[pl.DataFrame], path: Path, named: Path, labels: Labels) -> None:
    """Write flat tables as one file of Stata 15, which takes them into memory."""
    pyreadstat = import_extra("pyreadstat", "readstat", "Writing a Stata file")
    held, n_rows = [], 0
    for batch in batches:
        require_size(named, n_rows := n_rows + batch.height, batch.width)
        held.append(batch)
    table = pl.DataFrame(list(map(_exactly, pl.concat(held))))
    for column in table.select(pl.selectors.string()):
        _require_short(column.str.len_bytes(), _MOST_STATA_BYTES, "bytes")
    for column in table.select(pl.selectors.float()):
        if column.is_infinite().any():
            raise InputError(
                f"Column {column.name!r} has infinite values, which Stata cannot hold. "
                "Make them null."
            )
    numeric = table.select(pl.selectors.numeric()).columns
    values = {name: own for name, own in labels.values.items() if own and name in numeric}

    try:
        pyreadstat.write_dta(
            table, path, column_labels=labels.columns, variable_value_labels=values
        )
    except (pyreadstat.PyreadstatError, pyreadstat.ReadstatError) as error:
        raise InputError(
            f"Stata cannot hold this table: {first_line(error)}. A column's name has up to 32 "
            "letters, digits and underscores, starts with no digit, and is no reserved word. "
            f"The columns are {listed(table.columns, 50)}."
        ) from error
