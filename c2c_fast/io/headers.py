"""Find named columns in the first rows of a sheet, below any title."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

from c2c_fast.errors import InputError, listed, suggestion

# The cells of each row, by its number from 1. An empty cell is "", and empty rows may be absent.
Grid = Mapping[int, Sequence[str]]

ROWS_SEARCHED = 100


def plain(name: str) -> str:
    """Reduce a heading to what matters: not letter case, nor stray spaces and line breaks."""
    return " ".join(name.split()).casefold()


def positions(heading: Sequence[str], name: str) -> list[int]:
    """Return the columns called `name`: exactly if there are any, or else as people type it."""
    exact = [column for column, cell in enumerate(heading) if cell == name]
    return exact or [column for column, cell in enumerate(heading) if plain(cell) == plain(name)]


def distinct_names(heading: Sequence[str]) -> list[str]:
    """Tell repeated headings apart, as Polars does."""
    seen: dict[str, int] = {}
    names = []
    for name in heading:
        seen[name] = seen.get(name, -2) + 1
        names.append(name if seen[name] < 0 else f"{name}_duplicated_{seen[name]}")
    return names


def find_header(grid: Grid, names: Sequence[str]) -> int | None:
    """Return the number of the first row that holds all of the names."""
    for row, cells in itertools.islice(grid.items(), ROWS_SEARCHED):
        if any(map(plain, cells)) and all(positions(cells, name) for name in names):
            return row
    return None


def require_header(grid: Grid, names: Sequence[str], path: Path) -> int:
    """Return what `find_header` finds, or raise."""
    header = find_header(grid, names)
    if header is None:
        raise missing_header([grid], names, path)
    return header


def missing_header(grids: Sequence[Grid], names: Sequence[str], path: Path) -> InputError:
    """Word the error for names that `find_header` did not find."""

    def likeness(cells: Sequence[str]) -> tuple[int, int]:
        return sum(bool(positions(cells, name)) for name in names), sum(map(bool, cells))

    rows = (cells for grid in grids for cells in itertools.islice(grid.values(), ROWS_SEARCHED))
    heading = [cell for cell in max(rows, key=likeness, default=[]) if cell]
    if not heading:
        return InputError(f"{str(path)!r} is empty. It needs a header with {listed(names, 20)}.")
    absent = [name for name in names if not positions(heading, name)] or list(names)
    hint = " If that is several columns, name the separator." if len(heading) == 1 else ""
    if "\N{REPLACEMENT CHARACTER}" in "".join(heading):
        hint = " It is not UTF-8: name its encoding, such as cp1252."
    return InputError(
        f"{str(path)!r} has no column {listed(absent, 20)}.{suggestion(absent[0], heading)} "
        f"Its columns seem to be {listed(heading, 20)}.{hint}"
    )
