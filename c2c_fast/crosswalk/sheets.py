"""Find the crosswalk in a publisher's file, among sheets, titles and footnotes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from c2c_fast.crosswalk.columns import (
    SIDES,
    ColumnRef,
    holds_codes,
    looks_like_code,
    place_codes,
    require_code_columns,
    without_missing,
)
from c2c_fast.crosswalk.notes import mark_links
from c2c_fast.crosswalk.pairs import Origin
from c2c_fast.crosswalk.titles import TITLES
from c2c_fast.encoding.codes import as_number
from c2c_fast.encoding.misses import TOTAL
from c2c_fast.encoding.text import as_text
from c2c_fast.errors import InputError, counted, listed, logger
from c2c_fast.io import workbooks
from c2c_fast.io.delimited import TextFile
from c2c_fast.io.headers import Grid, find_header, missing_header, positions
from c2c_fast.io.paths import FileOptions, format_of, reading
from c2c_fast.io.read import require_codes
from c2c_fast.io.values import parse_columns, stored_name


def strip_marks(codes: pl.Series, marks: Sequence[str]) -> pl.Series:
    """Remove the marks from either end of each code."""
    if not marks:
        return codes
    any_mark = "|".join(re.escape(mark).replace("\\ ", " ") for mark in marks)
    return as_text(codes.str.replace_all(rf"^(?:(?:{any_mark})\s*)+|(?:\s*(?:{any_mark}))+$", ""))


@dataclass(frozen=True)
class _Found:
    """The links of one sheet, with their ``row``; the column of each role; and the header's row."""

    table: pl.DataFrame
    place: dict[str, int]
    header: int | None


@dataclass(frozen=True)
class SheetReader:
    """Reads the links of a text file or a spreadsheet, as the user has described it."""

    path: Path
    columns: Mapping[str, ColumnRef]
    header: bool | None
    blank: str | None
    marks: Sequence[str]
    options: FileOptions

    def read(self) -> tuple[pl.DataFrame, Origin]:
        """Return the columns old, new and perhaps share, and where they came from."""
        names = [column for column in self.columns.values() if isinstance(column, str)]
        file, is_ended = None, True
        with reading(self.path):
            if format_of(self.path) == "text":
                file = TextFile.open(self.path, names, self.options)
                # Bytes that are no UTF-8 do no harm in the columns that are not read.
                rows = list(file.rows(errors="replace"))
                filled = {line: cells for line, cells, _ in rows if "".join(cells).strip()}
                grids: dict[str, Grid] = {"": filled}
                is_ended = not rows or rows[-1][2]
            else:
                grids = workbooks.read_sheets(self.path, self.options.sheet)
        sheet, found = self._choose_sheet(grids, names)
        grid, table = grids[sheet], found.table
        top = grid[found.header or table["row"][0]]
        headings = {
            role: (found.header and " ".join("".join(top[at : at + 1]).split())) or f"column {at}"
            for role, at in found.place.items()
        }
        if file is not None:
            _require_aligned(file, grid, found, is_ended)
        for side in SIDES:
            self._require_codes(grid, found, side, headings[side], is_sheet=file is None)
        for role in set(TITLES) & set(table.columns):
            self._require_decoded(table[role], table["row"].to_list(), "title")
        require_code_columns(table, headings)
        kept = {found.header, *table["row"].to_list()}
        dropped = [(row, " | ".join(filter(None, grid[row]))) for row in grid if row not in kept]
        if dropped:
            logger.info("Left out %s of titles and notes.", counted(len(dropped), "row"))
        table = table.with_columns(without_missing(table[side]) for side in SIDES)
        self._require_blank_meaning(table)
        if "share" in found.place:
            table = self._parse_shares(
                table, grid, found.place["share"], file.separator if file else None
            )
        return table.drop("row"), Origin(headings, self.path.name, sheet or None, tuple(dropped))

    def _choose_sheet(self, grids: Mapping[str, Grid], names: Sequence[str]) -> tuple[str, _Found]:
        columns = self.columns
        is_open = columns["old"] is None and columns["new"] is None
        if is_open and any(find_header(grid, SIDES) for grid in grids.values()):
            columns, names = {**columns, "old": "old", "new": "new"}, [*names, *SIDES]
        for role in TITLES if names else ():
            if role not in columns and any(
                find_header(own, [*names, role]) for own in grids.values()
            ):
                columns, names = {**columns, role: role}, [*names, role]
        fitting = {name: grid for name, grid in grids.items() if find_header(grid, names)}
        if names and not fitting:
            raise missing_header(list(grids.values()), names, self.path)
        tables = {}
        for name, grid in fitting.items():
            try:
                if (found := self._find(grid, columns, names)) is not None:
                    tables[name] = found
            except InputError as error:
                if len(fitting) == 1:
                    raise
                raise InputError(
                    f"Choose one of the sheets {listed(fitting, 20)} with `sheet`, or name the "
                    f"columns. In {name!r}: {error}"
                ) from error
        if not tables:
            raise InputError(
                f"{str(self.path)!r} has no row with both an old and a new code. Name the two "
                "columns with `old` and `new`, by heading or by position from 0, and check the "
                "separator."
            )
        if (
            len(tables) > 1
            and len(
                {
                    frozenset(f.table.drop("row", *TITLES, strict=False).rows())
                    for f in tables.values()
                }
            )
            > 1
        ):
            raise InputError(
                f"Several sheets of {str(self.path)!r} hold different crosswalks: "
                f"{listed(tables)}. Choose one with `sheet`."
            )
        return next(iter(tables.items()))

    def _find(
        self, grid: Grid, columns: Mapping[str, ColumnRef], names: Sequence[str]
    ) -> _Found | None:
        header = find_header(grid, names) if names else None
        body = {number: cells for number, cells in grid.items() if number > (header or 0)}
        wide = [cells for cells in body.values() if len(cells) - cells.count("") > 1]
        if not wide:
            return None
        place = _place_named(grid, header, columns)
        if not all(side in place for side in SIDES):
            sample = wide[min(len(wide) - 1, 1) :][-1000:]
            filled = sorted(
                {at for cells in sample for at, cell in enumerate(cells) if cell.strip()}
            )
            full = (cells for cells in wide if 2 * sum(map(bool, cells)) >= len(filled))
            headings = grid[header] if header else next(full, wide[0])
            place = place_codes(place, {at: _column(sample, at) for at in filled}, headings)
        rows = list(body.values())
        table = pl.DataFrame({"row": list(body)} | {r: _column(rows, place[r]) for r in columns})
        table = table.with_columns(strip_marks(table[side], self.marks) for side in SIDES)
        table = table.filter(pl.any_horizontal(pl.col(SIDES).is_not_null()))
        if header is not None:
            table = _without_repeats(table, grid[header], place)
        if table.drop_nulls(SIDES).is_empty():
            return None
        links = table.filter(mark_links(table, header is not None, self.header))
        if links.drop_nulls(SIDES).is_empty():
            return None
        if header is None:
            above = table.drop_nulls(SIDES).filter(pl.col("row") < links["row"][0])
            header = above["row"][-1] if above.height else None
            links = _without_repeats(links, grid[header], place) if header else links
        return _Found(links, {role: place[role] for role in columns}, header)

    def _require_decoded(self, cells: pl.Series, rows: Sequence[int], what: str) -> None:
        if len(garbled := cells.str.contains("\N{REPLACEMENT CHARACTER}").arg_true()):
            raise InputError(
                f"The {what} in row {rows[garbled[0]]:,} of {str(self.path)!r} is not "
                f"{self.options.encoding or 'UTF-8'}. Name the file's encoding, as in "
                "encoding='cp1252' or --crosswalk-encoding cp1252."
            )

    def _require_codes(
        self, grid: Grid, found: _Found, side: str, heading: str, is_sheet: bool
    ) -> None:
        codes, rows = found.table[side].rename(heading), found.table["row"].to_list()
        self._require_decoded(codes, rows, "code")
        require_codes(codes, rows, self.path, *[workbooks.DATE_CELL] * is_sheet)
        if codes.str.contains(TOTAL)[-1] and not codes.is_duplicated()[-1] and side == "old":
            raise InputError(
                f"Row {rows[-1]:,} of {str(self.path)!r} could be a link or a total. Remove it if "
                "it is a total, and move it up if it is a link."
            )
        if is_sheet:
            value = as_number(codes)
            is_plain = _stored(grid, rows, found.place[side]).is_not_null()
            is_padded = (codes != value) & value.is_in(codes.filter(is_plain).implode())
            if len(twins := is_padded.arg_true()):
                raise InputError(
                    f"Column {heading!r} of {str(self.path)!r} has the number {value[twins[0]]} "
                    f"and the code {codes[twins[0]]!r}, which may or may not be one code. Format "
                    "the column as text, and type each code in full."
                )

    def _require_blank_meaning(self, table: pl.DataFrame) -> None:
        unlinked = table.filter(pl.col("old").is_null() & pl.col("new").is_not_null())
        if self.blank is None and unlinked.height:
            raise InputError(
                f"{str(self.path)!r} has {counted(unlinked.height, 'row')} with an empty old code, "
                f"first in row {unlinked['row'][0]} (new code {unlinked['new'][0]!r}). For an "
                "official table, look in the catalogue first: c2c.schemes() lists it, and "
                "Crosswalk.official reads it. In the US Census Bureau's workbooks, neither reading "
                "of such rows is right. Otherwise pass "
                "blank='fill' if that means the same code as above, or blank='none' if it means "
                "no predecessor."
            )
        old = table["old"]
        is_heading = ~looks_like_code(old) & table["new"].is_null() & old.is_null().shift(-1)
        if self.blank == "fill" and holds_codes(old) and is_heading.any():
            row, word = table.filter(is_heading).row(0)[:2]
            raise InputError(
                f"Row {row:,} of {str(self.path)!r} has {word!r}, which looks like a heading and "
                "would be filled down as a code. Write the old code in the row below it."
            )

    def _parse_shares(
        self, table: pl.DataFrame, grid: Grid, column: int, separator: str | None
    ) -> pl.DataFrame:
        # 50% and 0.5 may stand in one column.
        is_percent = table["share"].str.ends_with("%")
        bare = table.lazy().with_columns(
            pl.col("share").str.strip_chars_end("% "),
            _stored(grid, table["row"].to_list(), column).rename(stored_name("share")),
        )
        parsed = parse_columns(
            {self.path: bare}, {"share": "number"}, self.options.decimal, {separator}
        )
        share = parsed[self.path].select("share").collect().to_series()
        return table.with_columns(share=share / pl.when(is_percent).then(100).otherwise(1))


def _require_aligned(file: TextFile, grid: Grid, found: _Found, is_ended: bool) -> None:
    """Refuse links whose cells may have slipped into other columns."""
    rows, used = found.table["row"].to_list(), sorted(found.place.values())
    top = grid[found.header or rows[0]]
    width, read_to = len(top), None
    if file.separator == " " and used[-1] < len(used):  # Then titles of any length may follow.
        is_code = [*looks_like_code(pl.Series(top)), False]
        read_to = width = width if found.header else max(is_code.index(False), len(used))
    for line in rows:
        if len(cells := grid[line][:read_to]) != width:
            file.require_fit(line, cells, width, is_ended or line != max(grid))


def _column(rows: Sequence[Sequence[str]], at: int) -> pl.Series:
    cells = [workbooks.as_shown(row[at]) if at < len(row) else "" for row in rows]
    return as_text(pl.Series(cells, dtype=pl.String))


def _stored(grid: Grid, rows: Sequence[int], at: int) -> pl.Series:
    """Return the cells that a spreadsheet holds and shows as plain numbers."""
    cells = (cell for row in rows for cell in grid[row][at : at + 1] or [""])
    return pl.Series(
        [float(c) if isinstance(c, workbooks.Number) and not c.shown else None for c in cells],
        dtype=pl.Float64,
    )


def _without_repeats(
    table: pl.DataFrame, heading: Sequence[str], place: Mapping[str, int]
) -> pl.DataFrame:
    """Drop the header where it stands again, as at the top of each printed page."""
    same = (pl.col(side).eq_missing(_column([heading], place[side])[0]) for side in SIDES)
    return table.filter(~pl.all_horizontal(same))


def _place_named(grid: Grid, header: int | None, given: Mapping[str, ColumnRef]) -> dict[str, int]:
    """Give the named roles a column. Two roles with one name take its first and second column."""
    place = {role: column for role, column in given.items() if isinstance(column, int)}
    if min(place.values(), default=0) < 0:
        raise InputError(f"Positions count from 0, so they cannot be {place}.")
    if place:
        margin = min(next(at for at, cell in enumerate(cells) if cell) for cells in grid.values())
        place = {role: margin + at for role, at in place.items()}
    for role, name in given.items():
        if isinstance(name, str) and header is not None:
            choices = positions(grid[header], name)
            if len(choices) != list(given.values()).count(name):
                raise InputError(
                    f"The heading {name!r} stands in the columns {choices}, counting from 0. "
                    "Give `old` and `new` as two different positions."
                )
            place[role] = next((at for at in choices if at not in place.values()), choices[0])
    return place_codes(place, {}, ()) if all(side in place for side in SIDES) else place
