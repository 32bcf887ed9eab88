"""Spreadsheets as grids of text. A number keeps its stored value, and the zeros that it shows."""

import contextlib
import datetime
import functools
import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from c2c_fast.errors import InputError, import_extra, listed
from c2c_fast.io.headers import Grid, positions

# What a spreadsheet leaves in place of a code: an error, or the date that it took the code for.
ERROR_CELL = r"^#(N/A|[A-Z/0_]+[!?])$|^Err:\d+$"
DATE_CELL = r"^\d{4}-\d\d-\d\d( |$)|^\d\d:\d\d:\d\d$"

# Rows by their number from 1; and merged cells as (top row, bottom row, first column from 0).
_Sheet = tuple[Iterable[tuple[int, list[str]]], Iterable[tuple[int, int, int]]]
_Workbook = Iterator[dict[str, Callable[[], _Sheet]]]


class Number(str):
    """A stored number, written in full. `shown` has the zeros and marks that its format adds."""

    shown: str | None = None


def as_shown(cell: str) -> str:
    """Return a cell as a code."""
    return getattr(cell, "shown", None) or str(cell)


def read_sheets(path: Path, sheet: str | int | None) -> dict[str, Grid]:
    """Read every sheet, or the one with that name or position."""
    opener = {".xls": _open_xls, ".xlsb": _open_xlsb, ".ods": _open_ods}.get(path.suffix.lower())
    with contextlib.contextmanager(opener or _open_xlsx)(path) as sheets:
        names = list(sheets)
        if sheet is not None:
            numbers = list(map(str, range(len(names))))
            chosen = positions(names, str(sheet)) or positions(numbers, str(sheet))
            if not chosen:
                raise InputError(f"{str(path)!r} has no sheet {sheet!r}, only {listed(names, 20)}.")
            names = [names[chosen[0]]]
        return {name: _as_grid(*sheets[name]()) for name in names}


def _as_grid(rows: Iterable[tuple[int, list[str]]], merged: Iterable[tuple[int, int, int]]) -> Grid:
    grid = {number: cells for number, cells in rows if any(cell.strip() for cell in cells)}
    last_row = max(grid, default=0)
    for top, bottom, column in merged:
        cell = grid[top][column] if column < len(grid.get(top, [])) else ""
        for number in range(top, min(bottom, last_row) + 1):
            if cell and number in grid:
                grid[number] += [""] * (column + 1 - len(grid[number]))
                grid[number][column] = cell
    return grid


def _cell(value: object, number_format: str = "General") -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, int | float | Decimal):
        is_day = isinstance(value, datetime.datetime) and value.time() == datetime.time()
        return str(value)[: 10 if is_day else None]
    number = Number(repr(float(value)).removesuffix(".0"))
    if (shown := _formatted(float(value), number_format)) not in (None, number):
        number.shown = shown
    return number


@functools.cache
def _zero_pattern(number_format: str) -> tuple[list[str], int, int] | None:
    """Return a format such as 00-0000 in pieces, and its places before and after the point."""
    section = re.sub(r"\[.*?\]|_.", "", number_format.split(";")[0])
    pieces = re.findall(r'"[^"]*"|\\.|.', section)
    if "0" not in pieces or any(len(piece) == 1 and piece not in "0.-/ " for piece in pieces):
        return None
    point = pieces.index(".") if "." in pieces else len(pieces)
    return pieces, pieces[:point].count("0"), pieces[point:].count("0")


def _formatted(value: float, number_format: str) -> str | None:
    """Show a number in a format that only adds zeros and marks. None if it would be rounded."""
    if (pattern := _zero_pattern(number_format)) is None:
        return None
    pieces, before, after = pattern
    text = f"{value:.{after}f}"
    if value < 0 or float(text) != value:
        return None
    digits = text.replace(".", "").zfill(before + after)
    surplus = len(digits) - before - after
    places = iter([digits[: surplus + 1], *digits[surplus + 1 :]])
    return "".join(next(places) if piece == "0" else piece.strip('"\\') for piece in pieces)


def _library(name: str) -> Any:
    return import_extra(name, "excel", "Reading a spreadsheet")


def _open_xlsx(path: Path) -> _Workbook:
    openpyxl = _library("openpyxl")

    def read(sheet: Any) -> _Sheet:
        sheet.reset_dimensions()  # A file may state a wrong size, at which reading would stop.
        rows = (
            (number, [_cell(cell.value, cell.number_format or "") for cell in cells])
            for number, cells in enumerate(sheet.iter_rows(), 1)
            if cells
        )
        with sheet._get_source() as source:  # A sheet that streams does not list its merges.
            spans = re.findall(rb"mergeCell\s+ref=.(\w+:\w+)", source.read())
        bounds = (openpyxl.utils.range_boundaries(span.decode()) for span in spans)
        return rows, [(top, bottom, left - 1) for left, top, _, bottom in bounds]

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # Of styles, which are not saved.
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        yield {sheet.title: functools.partial(read, sheet) for sheet in book.worksheets}


def _open_xls(path: Path) -> _Workbook:
    xlrd = _library("xlrd")
    book = xlrd.open_workbook(path, io.StringIO(), formatting_info=True, ragged_rows=True)

    def text(cell: Any) -> str:
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return str(xlrd.error_text_from_code[cell.value])
        if cell.ctype == xlrd.XL_CELL_DATE:
            return _cell(xlrd.xldate_as_datetime(cell.value, book.datemode))
        style = book.format_map.get(book.xf_list[cell.xf_index].format_key)
        value = bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value
        return _cell(value, (style and style.format_str) or "")

    def read(sheet: Any) -> _Sheet:
        rows = enumerate((list(map(text, cells)) for cells in sheet.get_rows()), 1)
        return rows, [(top + 1, end, left) for top, end, left, _ in sheet.merged_cells]

    yield {sheet.name: functools.partial(read, sheet) for sheet in book.sheets()}


def _open_xlsb(path: Path) -> _Workbook:
    """No library gives this format's number formats, so its numbers show no zeros."""
    calamine = _library("python_calamine")

    def read(name: str) -> _Sheet:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        rows = ([_cell(getattr(cell, "value", cell)) for cell in cells] for cells in values)
        merged = [(a[0] + 1, z[0] + 1, a[1]) for a, z in sheet.merged_cell_ranges]
        return enumerate(rows, 1), merged

    with path.open("rb") as file:
        book = calamine.CalamineWorkbook.from_filelike(file)
        yield {name: functools.partial(read, name) for name in book.sheet_names}


def _open_ods(path: Path) -> _Workbook:
    def times(element: Any, what: str) -> int:
        return int(element.get_attribute(f"table:number-{what}") or 1)

    def text(cell: Any) -> str:
        shown = "\n".join(part.inner_text for part in cell.get_elements("text:p"))
        value = _cell(shown if cell.type in (None, "string") else cell.value)
        if isinstance(value, Number) and shown != value and re.fullmatch(r"[\d./ -]+", shown):
            digits = (re.sub(r"\D", "", each).strip("0") for each in (shown, value))
            value.shown = shown if next(digits) == next(digits) else None
        return value

    def read(table: Any) -> _Sheet:
        rows: list[tuple[int, list[str]]] = []
        merged, number = [], 1
        for row in table.get_elements("descendant::table:table-row"):
            cells: list[str] = []
            column = 0
            for cell in row.children:  # Empty cells repeat to the edge, so they are only counted.
                if value := text(cell):
                    cells += [""] * (column - len(cells)) + [value] * times(
                        cell, "columns-repeated"
                    )
                    if (n_merged := times(cell, "rows-spanned")) > 1:
                        merged.append((number, number + n_merged - 1, column))
                column += times(cell, "columns-repeated")
            n_rows = times(row, "rows-repeated")
            rows += [(number + copy, list(cells)) for copy in range(n_rows if cells else 0)]
            number += n_rows
        return rows, merged

    tables: Sequence[Any] = _library("odfdo").Document(path).body.tables
    yield {table.name: functools.partial(read, table) for table in tables}
