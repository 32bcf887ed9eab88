"""Open a file of any supported format, or a glob or folder of them, as one lazy table."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import polars as pl

from c2c_fast.encoding.text import is_text
from c2c_fast.errors import InputError, listed
from c2c_fast.io import workbooks
from c2c_fast.io.delimited import TextFile
from c2c_fast.io.headers import (
    distinct_names,
    find_header,
    missing_header,
    plain,
    positions,
    require_header,
)
from c2c_fast.io.paths import (
    FileOptions,
    address_of,
    find_files,
    format_of,
    partition_columns,
    reading,
)
from c2c_fast.io.typed import scan_typed
from c2c_fast.io.unpack import unpacked
from c2c_fast.io.values import Kinds, parse_columns, stored_name

Name = TypeVar("Name", Path, str)

_TYPED = ""
_UNTYPED = (pl.Null(), pl.List(pl.Null))


@dataclass(frozen=True)
class Files:
    """The files of one table. The cells of text files and spreadsheets are still text."""

    name: str
    frames: dict[Path, pl.LazyFrame]
    separators: dict[Path, str | None]  # of those whose cells are text; None for a spreadsheet
    decimal: str | None
    from_folders: list[str]  # the columns that only the folders' names hold

    @classmethod
    def open(
        cls, pattern: str, kinds: Kinds, options: FileOptions, optional: Collection[str] = ()
    ) -> "Files":
        """Open files that have the columns in `kinds`, which get exactly those names."""
        paths = find_files(pattern)
        is_one = paths == [Path(pattern).expanduser()]
        keys = pl.DataFrame() if is_one else partition_columns(paths)
        required = [name for name in kinds if name not in optional]
        in_files = [name for name in required if not positions(keys.columns, name)]
        frames, separators = {}, dict[Path, str | None]()
        names, from_folders = list(kinds), list[str]()
        for number, path in enumerate(paths):
            with reading(pattern if is_one else path):
                frame, separator = _scan(path, pattern, in_files, kinds, options)
                if separator != _TYPED:
                    separators[path] = separator
                heading = frame.collect_schema().names()
                from_folders = [key for key in keys.columns if not positions(heading, key)]
                frame = frame.with_columns(
                    pl.lit(keys[number, key], keys.schema[key]).alias(key) for key in from_folders
                )
                frames[path] = _with_names(frame, names, required, path)
            # Later files take the first one's spelling of every heading.
            names = frames[paths[0]].collect_schema().names()
        return cls(pattern, frames, separators, options.decimal, from_folders)

    def stored_numbers(self, column: str) -> pl.Series:
        """Return the distinct cells of a column that a spreadsheet holds as plain numbers."""
        name = stored_name(column)
        held = [frame for frame in self.frames.values() if name in frame.collect_schema()]
        parts = [frame.select(pl.selectors.by_name(name)).collect().to_series() for frame in held]
        return pl.concat([pl.Series(column, dtype=pl.Float64), *parts]).drop_nulls().unique()

    def lossless_kinds(self) -> dict[str, str | None]:
        """Return a kind for each column, under which parsing it changes no meaning."""
        heading = next(iter(self.frames.values())).collect_schema()
        return {name: "lossless" for name in heading if not name.endswith(stored_name(""))}

    def parsed(self, kinds: Kinds) -> dict[Path, pl.LazyFrame]:
        """Return each file's rows, all in one schema, with the columns in `kinds` parsed."""
        first, *others = self.frames
        stored = pl.selectors.ends_with(stored_name(""))
        for other in others:
            left, right = (
                set(self.frames[path].drop(stored).collect_schema()) for path in (first, other)
            )
            if left != right:
                raise _mismatch([first, other], min(left ^ right), "only one has it")
        with reading(self.name):
            texts = {path: self.frames[path] for path in self.separators}
            parsed = parse_columns(texts, kinds, self.decimal, set(self.separators.values()))
            frames = self.frames | {path: frame.drop(stored) for path, frame in parsed.items()}
            return unify(frames) if others else frames


def _scan(
    path: Path, pattern: str, names: Sequence[str], kinds: Kinds, options: FileOptions
) -> tuple[pl.LazyFrame, str | None]:
    """Return a file's rows and its separator, which is None for a spreadsheet, or `_TYPED`."""
    if address_of(path):
        return pl.scan_parquet(pattern), _TYPED
    with unpacked(path) as own, reading(own):
        if format_of(own) == "text":
            file = TextFile.open(own, names, options)
            return file.scan(names), file.separator
        if format_of(own) == "workbook":
            return _read_sheet(own, names, kinds, options), None
        return scan_typed(own, options.encoding), _TYPED


def heading_of(path: Path, options: FileOptions) -> Sequence[str]:
    """Return the names in the first row of a text file, or those of a typed file's columns."""
    with reading(path):
        if format_of(path) == "text":
            return TextFile.open(path, (), options).top().get(1, [])
        return scan_typed(path, options.encoding).collect_schema().names()


def _read_sheet(
    path: Path, names: Sequence[str], kinds: Kinds, options: FileOptions
) -> pl.LazyFrame:
    sheets = workbooks.read_sheets(path, options.sheet)
    headers = {name: row for name, grid in sheets.items() if (row := find_header(grid, names))}
    if not headers:
        raise missing_header(list(sheets.values()), names, path)
    if len(headers) > 1:
        raise InputError(
            f"Several sheets of {str(path)!r} have these columns: {listed(headers)}. "
            "Choose one with --rows-sheet."
        )
    ((name, header),) = headers.items()
    top = sheets[name][header]
    body = {number: cells for number, cells in sheets[name].items() if number > header}
    if names and find_header({1: body.get(header + 1, [])}, names):  # Merged over two rows.
        del body[header + 1]
    filled = sorted(
        {at for cells in (top, *body.values()) for at, cell in enumerate(cells) if cell}
    )
    heading = ["".join(top[at : at + 1]) or f"column_{at - filled[0]}" for at in filled]
    used = {plain(name): name for name in kinds}
    columns = []
    for at, title in zip(filled, distinct_names(heading), strict=True):
        cells = [row[at] if at < len(row) else "" for row in body.values()]
        own = used.get(plain(title))
        is_code = own is not None and kinds[own] == "code"
        shown = map(workbooks.as_shown, cells)
        texts = [
            (text if is_code or re.match("0[0-9]", text) else str(cell)) or None
            for cell, text in zip(cells, shown, strict=True)
        ]
        columns.append(pl.Series(title, texts, pl.String))
        if is_code:
            require_codes(columns[-1], list(body), path, workbooks.DATE_CELL)
        if own is not None and stored_name(own) not in [column.name for column in columns]:
            stored = [
                float(cell) if isinstance(cell, workbooks.Number) and text == cell else None
                for cell, text in zip(cells, texts, strict=True)
            ]
            columns.append(pl.Series(stored_name(own), stored, pl.Float64))
    return pl.LazyFrame(columns)


def require_codes(cells: pl.Series, rows: Sequence[int], path: Path, *others: str) -> None:
    """Refuse a column of codes in which a spreadsheet has left an error, or one of the `others`."""
    faulty = cells.str.contains("|".join([workbooks.ERROR_CELL, *others])).arg_true()
    if len(faulty):
        raise InputError(
            f"Row {rows[faulty[0]]:,} of {str(path)!r} has {cells[faulty[0]]!r} for a code in "
            f"column {cells.name!r}: an error, or a code that a spreadsheet took for a date. "
            "Format the column as text, and correct or empty such cells."
        )


def _with_names(
    frame: pl.LazyFrame, names: Sequence[str], required: Sequence[str], path: Path
) -> pl.LazyFrame:
    heading = frame.collect_schema().names()
    require_header({1: heading}, required, path)
    renamed, present = {}, set(heading)
    for name in names:
        found = [name] if name in present else [heading[at] for at in positions(heading, name)]
        if len(found) > 1 or (name in required and f"{found[0]}_duplicated_0" in present):
            raise InputError(f"{str(path)!r} has more than one column {name!r}. Rename the others.")
        renamed.update({old: name for old in found if old not in names})
    return frame.rename(renamed)


def family_of(dtype: pl.DataType) -> object:
    """Types of one family may be widened to a common one."""
    if isinstance(dtype, pl.List):
        return pl.List, family_of(dtype.inner)  # type: ignore[arg-type]
    if isinstance(dtype, pl.Date | pl.Datetime):
        return pl.Datetime, getattr(dtype, "time_zone", None)
    return "number" if dtype.is_numeric() else "text" if is_text(dtype) else dtype.base_type()


def unify(frames: Mapping[Name, pl.LazyFrame]) -> dict[Name, pl.LazyFrame]:
    """Give tables one schema, where that changes no value."""
    schemas = {path: frame.collect_schema() for path, frame in frames.items()}
    casts: dict[Name, list[pl.Expr]] = {path: [] for path in frames}
    names = next(iter(schemas.values())).names()
    for name in names:
        examples = {schema[name]: path for path, schema in schemas.items()}
        typed = {dtype: path for dtype, path in examples.items() if dtype not in _UNTYPED}
        if len(examples) == 1:
            continue
        if len(set(map(family_of, typed))) > 1:
            raise _mismatch(typed.values(), name, f"it is {' and '.join(map(str, typed))}")
        empty = (pl.DataFrame(schema={name: pl.String if is_text(t) else t}) for t in examples)
        common = pl.concat(empty, how="vertical_relaxed").schema[name]
        for path, schema in schemas.items():
            own, column = schema[name], pl.selectors.by_name(name).as_expr()
            # By way of its digits, single-precision 1.11 stays 1.11.
            exact = column.cast(pl.String) if own == pl.Float32 != common else column
            cast = exact.cast(common, strict=False)
            casts[path].append(cast)
            if own not in (common, *_UNTYPED) and not is_text(own):
                is_kept = cast.cast(own, strict=False).eq_missing(column).all()
                if not frames[path].select(is_kept).collect().item():
                    why = f"as {common}, the values in {str(path)!r} would change"
                    raise _mismatch(typed.values(), name, why)
    ordered = pl.selectors.by_name(*names)
    return {path: frame.with_columns(casts[path]).select(ordered) for path, frame in frames.items()}


def _mismatch(paths: Collection[Path | str], column: str, how: str) -> InputError:
    return InputError(
        f"The tables {listed(map(str, paths))} differ in the column {column!r}: {how}. "
        "Tables that are read together need it alike: give it one type in all."
    )
