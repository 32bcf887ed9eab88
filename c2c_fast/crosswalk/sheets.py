"""Find the crosswalk in a publisher's file, among sheets, titles and footnotes."""

import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from c2c_fast.crosswalk.notes import without_header, without_notes
from c2c_fast.crosswalk.pairs import Column, choose_columns
from c2c_fast.encoding.text import as_text
from c2c_fast.errors import InputError, counted, listed
from c2c_fast.files.delimited import TextFile
from c2c_fast.files.headers import ROWS_SEARCHED, Grid, find_header, missing_header, positions
from c2c_fast.files.read import FileOptions, format_of, read_sheets, reading, scan_typed
from c2c_fast.files.values import parse_columns


def read_links(
    path: Path,
    old: Column,
    new: Column,
    share: Column,
    blank: str | None,
    header: bool | None,
    options: FileOptions,
) -> pl.DataFrame:
    """Return a file's columns old, new and perhaps share."""
    with reading(path):
        if format_of(path) == "text":
            file = TextFile.open(path, options.encoding, options.separator)
            grids, separator = {"": file.grid()}, file.separator
        elif format_of(path) == "excel":
            sheets = read_sheets(path, options.sheet)
            grids = {name: cells.rows() for name, cells in sheets.items()}
            separator = None
        else:
            return _fill(choose_columns(scan_typed(path).collect(), old, new, share), blank)
    found = {name: _find_links(grid, old, new, share, header) for name, grid in grids.items()}
    tables = {name: table for name, table in found.items() if table is not None and table.height}
    if not tables:
        raise _nothing_found(path, list(grids.values()), old, new, share)
    if len({frozenset(table.drop("row").rows()) for table in tables.values()}) > 1:
        raise InputError(
            f"Several sheets of {str(path)!r} hold different crosswalks: {listed(tables)}. "
            "Choose one with `sheet`."
        )
    table = next(iter(tables.values()))
    if separator not in (None, " "):
        _require_no_surplus(path, grids[""], table)
    unlinked = table.filter(pl.col("old").is_null())
    if blank is None and unlinked.height:
        raise InputError(
            f"{str(path)!r} has {counted(unlinked.height, 'row')} with an empty old code, first in "
            f"row {unlinked['row'][0]} (new code {unlinked['new'][0]!r}). Pass blank='fill' if "
            "that means the same code as above, or blank='none' if it means no predecessor."
        )
    table = _fill(table.drop("row"), blank)
    if share is None:
        return table
    # Only proportions matter, but 50% and 0.5 may stand in one column.
    is_percent = table["share"].str.ends_with("%")
    bare = table.lazy().with_columns(pl.col("share").str.strip_chars_end("% "))
    table = parse_columns(bare, {"share": "number"}, options.decimal, separator != ";").collect()
    return table.with_columns(pl.col("share") / pl.when(is_percent).then(100).otherwise(1))


def _fill(table: pl.DataFrame, blank: str | None) -> pl.DataFrame:
    return table.with_columns(as_text(table["old"]).forward_fill()) if blank == "fill" else table


def _nothing_found(path: Path, grids: Sequence[Grid], *columns: Column) -> InputError:
    names = [column for column in columns if isinstance(column, str)]
    if names and all(find_header(grid, names) is None for grid in grids):
        tops = [row for grid in grids for row in grid[: ROWS_SEARCHED // len(grids) + 1]]
        return missing_header(tops, names, repr(str(path)))
    return InputError(
        f"{str(path)!r} has no row with both an old and a new code. Name the two columns with "
        "`old` and `new`, by heading or by position from 0, and check the separator."
    )


def _find_links(
    grid: Grid, old: Column, new: Column, share: Column, has_header: bool | None
) -> pl.DataFrame | None:
    if old is None and new is None and find_header(grid, ["old", "new"]) is not None:
        old, new = "old", "new"
    given = {"old": old, "new": new} | ({} if share is None else {"share": share})
    names = [column for column in given.values() if isinstance(column, str)]
    header = find_header(grid, names) if names else -1
    if header is None:
        return None
    place = _place_columns(grid, header, given)
    body = grid[header + 1 :]
    cells = {
        role: as_text(
            pl.Series([row[at] if at < len(row) else None for row in body], dtype=pl.String)
        )
        for role, at in place.items()
    }
    table = pl.DataFrame(cells).with_row_index("row", header + 2)
    table = table.filter(pl.any_horizontal(pl.col("old", "new").is_not_null()))
    if table.drop_nulls(["old", "new"]).is_empty():
        return None
    if names:
        heading = [grid[header][place[side] % len(grid[header])] for side in ("old", "new")]
        is_repeat = (pl.col("old") == heading[0]) & (pl.col("new") == heading[1])
        return without_notes(table.filter(~is_repeat.fill_null(False)))
    return without_notes(without_header(table, has_header, by_position=old is not None))


def _place_columns(grid: Grid, header: int, given: dict[str, Column]) -> dict[str, int]:
    """Give each role a column. Two roles with one name take its first and second column."""
    place = {role: column for role, column in given.items() if isinstance(column, int)}
    width = max(map(len, grid), default=0)
    filled = [at for at in range(width) if any(at < len(row) and row[at] for row in grid)]
    for role, column in sorted(given.items(), key=lambda item: item[1] is None):
        choices = (
            positions(grid[header], column)
            if isinstance(column, str)
            else [*filled, width, width + 1]
        )
        unused = [at for at in choices if at not in place.values()]
        if isinstance(column, str) and len(choices) != list(given.values()).count(column):
            raise InputError(
                f"The heading {column!r} stands in the columns {choices}, counting from 0. "
                "Give `old` and `new` as two different positions."
            )
        place.setdefault(role, (unused or choices)[0])
    if len(set(place.values())) < len(place) or min(place.values()) < 0:
        raise InputError(f"old, new and share must be different columns from 0 on, not {given}.")
    return {role: place[role] for role in given}


def _require_no_surplus(path: Path, grid: Grid, table: pl.DataFrame) -> None:
    """Refuse links with more cells than the row above the first, as an unquoted separator gives."""
    numbers = table["row"].to_list()
    above = next((cells for cells in reversed(grid[: numbers[0] - 1]) if len(cells) > 1), None)
    width = len(above or grid[numbers[0] - 1])
    for number in numbers:
        if any(grid[number - 1][width:]):
            raise InputError(
                f"Row {number} of {str(path)!r} has more than the table's {width} cells: "
                f"{listed(grid[number - 1], 8)}. Quote the cells that hold the separator."
            )


def strip_marks(codes: pl.Series, marks: Sequence[str]) -> pl.Series:
    """Remove the marks from either end of each code."""
    any_mark = "|".join(re.escape(mark).replace("\\ ", " ") for mark in marks)
    return as_text(codes).str.replace_all(rf"^(?:{any_mark})+|(?:{any_mark})+$", "")
