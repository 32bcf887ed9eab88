"""Open a file of any supported format, or many through a glob, as one lazy table."""

import contextlib
import csv
import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from c2c_fast.errors import C2CError, InputError, first_line, import_extra, listed, require_choice
from c2c_fast.files.delimited import TextFile
from c2c_fast.files.headers import ROWS_SEARCHED, Grid, find_header, missing_header, positions
from c2c_fast.files.values import parse_columns

FORMATS = {
    "parquet": (".parquet", ".pq"),
    "ipc": (".arrow", ".ipc", ".feather"),
    "text": (".csv", ".tsv", ".tab", ".txt"),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "readstat": (".dta", ".sav", ".zsav", ".sas7bdat", ".xpt"),
}


@dataclass(frozen=True)
class FileOptions:
    """What a user says of a file in place of what would be detected."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        if self.decimal is not None:
            require_choice("decimal", self.decimal, (".", ","))


def format_of(path: Path, formats: Sequence[str] = tuple(FORMATS)) -> str:
    """Return the key of `FORMATS` that a file's ending names."""
    for name in formats:
        if path.suffix.lower() in FORMATS[name]:
            return name
    endings = ", ".join(ending for name in formats for ending in FORMATS[name])
    raise InputError(f"The name {str(path)!r} must end in one of {endings}, to give its format.")


def find_files(pattern: str | os.PathLike[str]) -> list[Path]:
    """Return the file of that name or, if there is none, the files that match it as a glob."""
    path = Path(pattern).expanduser()
    if path.is_dir():
        raise InputError(f"{str(path)!r} is a folder. Name its files: '{path / '*.parquet'}'.")
    matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if not matches:
        raise InputError(f"There is no file {str(path)!r}. Check the name and the folder.")
    return matches


@contextlib.contextmanager
def reading(what: object, errors: tuple[type[Exception], ...] = (Exception,)) -> Iterator[None]:
    """Turn whatever a file library raises into an error that names the file and a remedy."""
    try:
        yield
    except (C2CError, MemoryError):
        raise
    except errors as error:
        cause = first_line(error)
        remedy = "Check that it is whole, and in the format that its ending names."
        if isinstance(error, UnicodeError) or "utf-8" in cause.lower():
            remedy = "Name its encoding, such as cp1252."
        elif isinstance(error, csv.Error) or "fields" in cause or "CSV" in cause:
            remedy = (
                "Check its separator and its quotes. A cell that holds either must be quoted, with "
                "no space before the opening quote, and with its own quotes doubled."
            )
        raise InputError(f"Could not read {str(what)!r}: {cause!r}. {remedy}") from error


def read_sheets(path: Path, sheet: str | int | None) -> dict[str, pl.DataFrame]:
    """Read every sheet, or the one with that name or position, with all cells as text."""
    workbook = import_extra("fastexcel", "excel", "Reading a spreadsheet").read_excel(path)
    names = workbook.sheet_names
    if sheet is not None:
        chosen = positions(names, str(sheet)) or [
            n for n in range(len(names)) if str(n) == str(sheet)
        ]
        if not chosen:
            raise InputError(f"{str(path)!r} has no sheet {sheet!r}, only {listed(names, 20)}.")
        names = [names[chosen[0]]]
    return {name: _read_cells(workbook, name) for name in names}


def _read_cells(workbook: Any, sheet: str) -> pl.DataFrame:
    """Read cells as text. That rounds numbers to nine decimals, so they are read again."""
    text: pl.DataFrame = workbook.load_sheet(sheet, header_row=None, dtypes="string").to_polars()
    numbers = workbook.load_sheet(sheet, header_row=None, dtypes="float").to_polars()
    return text.with_columns(
        pl.when(cells.cast(pl.Float64, strict=False) != exact)
        .then(exact.cast(pl.String))
        .otherwise(cells)
        .alias(cells.name)
        for cells, exact in zip(text, numbers, strict=True)
    )


def scan_typed(path: Path) -> pl.LazyFrame:
    """Scan a file whose format names and types its columns."""
    if format_of(path) == "parquet":
        return pl.scan_parquet(path, glob=False)
    if format_of(path) == "ipc":
        return pl.scan_ipc(path, glob=False)
    readstat = import_extra("polars_readstat", "readstat", "Reading Stata, SPSS and SAS files")
    frame: pl.LazyFrame = readstat.scan_readstat(str(path), preserve_order=True)
    return frame


def scan_table(
    paths: Sequence[Path],
    columns: Mapping[str, str | None],
    options: FileOptions,
    optional: Sequence[str] = (),
) -> pl.LazyFrame:
    """Scan files as one table that has the `columns`, under exactly those names.

    `columns` gives each one's kind, for `parse_columns`. Other columns are left as they are.
    The `optional` ones may be absent.
    """
    required = [name for name in columns if name not in optional]
    frames: list[pl.LazyFrame] = []
    for path in paths:
        with reading(path):
            frame, separator = _scan_file(path, required, options)
            # Later files take the first one's spelling of every heading.
            names = frames[0].collect_schema().names() if frames else list(columns)
            frame = _with_names(frame, names, required, path)
            if format_of(path) in ("text", "excel"):
                kinds = {
                    name: kind for name, kind in columns.items() if name in frame.collect_schema()
                }
                frame = parse_columns(
                    _without_blank_rows(frame), kinds, options.decimal, separator != ";"
                )
            frames.append(frame)
            _require_same_columns(frames[0], frame, paths[0], path)
    return pl.concat(frames, how="diagonal_relaxed") if len(frames) > 1 else frames[0]


def _scan_file(
    path: Path, names: Sequence[str], options: FileOptions
) -> tuple[pl.LazyFrame, str | None]:
    """Return a file's table, and its separator if it has one."""
    if format_of(path) == "text":
        file = TextFile.open(path, options.encoding, options.separator)
        return file.scan(names), file.separator
    return _scan_sheet(path, names, options) if format_of(path) == "excel" else scan_typed(
        path
    ), None


def _scan_sheet(path: Path, names: Sequence[str], options: FileOptions) -> pl.LazyFrame:
    sheets = read_sheets(path, options.sheet)
    tops: dict[str, Grid] = {
        name: cells.head(ROWS_SEARCHED).rows() for name, cells in sheets.items()
    }
    headers = {
        name: row for name, top in tops.items() if (row := find_header(top, names)) is not None
    }
    if not headers:
        raise missing_header(next(iter(tops.values())), names, repr(str(path)))
    if len(headers) > 1:
        raise InputError(
            f"Several sheets of {str(path)!r} have these columns: {listed(headers)}. "
            "Choose one with --sheet."
        )
    ((name, header),) = headers.items()
    heading: list[str] = []
    for position, cell in enumerate(tops[name][header]):
        title = cell or f"column_{position}"
        heading.append(f"{title}_duplicated_{position}" if title in heading else title)
    cells = sheets[name].slice(header + 1).cast(pl.String)
    return cells.rename(dict(zip(cells.columns, heading, strict=True))).lazy()


def _without_blank_rows(frame: pl.LazyFrame) -> pl.LazyFrame:
    names = frame.collect_schema().names()
    if len(names) == 1:  # There a blank line is a row whose code is missing.
        return frame
    is_filled = pl.nth(0).str.contains(r"\S") | pl.any_horizontal(
        pl.nth(range(1, len(names))) != ""
    )
    return frame.filter(is_filled)


def _with_names(
    frame: pl.LazyFrame, names: Sequence[str], required: Sequence[str], path: Path
) -> pl.LazyFrame:
    heading = frame.collect_schema().names()
    if find_header([heading], required) is None:
        raise missing_header([heading], required, repr(str(path)))
    renamed = {}
    for name in names:
        found = [heading[column] for column in positions(heading, name)]
        if len(found) > 1 or (
            name in required
            and any(h.startswith(f"{f}_duplicated_") for f in found for h in heading)
        ):
            raise InputError(f"{str(path)!r} has more than one column {name!r}. Rename the others.")
        renamed.update(dict.fromkeys(found, name))
    return frame.rename(renamed)


def _require_same_columns(first: pl.LazyFrame, other: pl.LazyFrame, *paths: Path) -> None:
    left, right = first.collect_schema(), other.collect_schema()
    differing = [
        name
        for name in {**left, **right}
        if name not in left
        or name not in right
        or (
            pl.Null not in (left[name], right[name])
            and left[name].is_numeric() != right[name].is_numeric()
        )
    ]
    if differing:
        raise InputError(
            f"The files {listed(map(str, paths))} differ in the columns {listed(differing)}. "
            "Files read together need the same columns, of the same kinds."
        )
