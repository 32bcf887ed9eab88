"""Find named columns in the first rows of a sheet, below any title."""

from collections.abc import Sequence

from c2c_fast.errors import InputError, listed, suggestion

Grid = Sequence[Sequence[str | None]]

ROWS_SEARCHED = 100


def plain(name: str | None) -> str:
    """Reduce a heading to what matters: not letter case, nor stray spaces and line breaks."""
    return " ".join((name or "").split()).casefold()


def positions(heading: Sequence[str | None], name: str) -> list[int]:
    """Return the columns called `name`: exactly if there are any, or else as people type it."""
    exact = [column for column, cell in enumerate(heading) if cell == name]
    return exact or [column for column, cell in enumerate(heading) if plain(cell) == plain(name)]


def find_header(grid: Grid, names: Sequence[str]) -> int | None:
    """Return the first row that holds all of the names."""
    for row, cells in enumerate(grid[:ROWS_SEARCHED]):
        if any(map(plain, cells)) and all(positions(cells, name) for name in names):
            return row
    return None


def missing_header(grid: Grid, names: Sequence[str], where: str) -> InputError:
    """Word the error for names that `find_header` did not find."""

    def likeness(cells: Sequence[str | None]) -> tuple[int, int]:
        return sum(bool(positions(cells, name)) for name in names), sum(map(bool, cells))

    heading = [cell for cell in max(grid[:ROWS_SEARCHED], key=likeness, default=[]) if cell]
    if not heading:
        return InputError(f"{where} is empty. It needs a header row with {listed(names, 20)}.")
    absent = [name for name in names if not positions(heading, name)] or list(names)
    hint = " If that is several columns, name the separator." if len(heading) == 1 else ""
    return InputError(
        f"{where} has no column {listed(absent, 20)}.{suggestion(absent[0], heading)} "
        f"Its columns seem to be {listed(heading, 20)}.{hint}"
    )
