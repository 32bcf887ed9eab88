"""Choose a crosswalk's columns, and refuse cells that are not one code each."""

from collections.abc import Mapping, Sequence

import polars as pl

from c2c_fast.encoding.text import MISSING_SPELLINGS, as_text
from c2c_fast.errors import InputError, listed

ColumnRef = str | int | None
SIDES = ("old", "new")

# What publishers write beside a code of which only a part is meant.
PART_MARK = r"(?i)\b(ex|p|pt|part)\b"
_JUDGED_ROWS = 10_000


def looks_like_code(cells: pl.Series) -> pl.Series:
    """Tell codes such as "01.1A" and "US" from words such as "Farm work"."""
    is_phrase = cells.str.contains(r"\s") & cells.str.contains(r"\p{L}{3}")
    return (cells.str.contains(r"\d") & ~is_phrase) | cells.str.contains(r"^\S{1,3}$")


def holds_codes(cells: pl.Series) -> bool:
    """Tell whether most of some cells look like codes."""
    return 2 * looks_like_code(cells).sum() >= cells.count() > 0


def _other_look(cells: pl.Series) -> str | None:
    """Name what a column holds, if its cells are short but clearly no codes."""
    cells = cells.drop_nulls()
    is_rate = cells.str.contains(r"^(0?[.,]\d+|[01]([.,]0+)?|[\d.]+e-\d+|[\d., ]+%)$")
    if is_rate.all() and cells.str.contains(r"^0?[.,]\d*[1-9]|%").any():
        return "rates"
    is_mark = cells.str.contains(r"(?i)^\(?(ex|pt\.?|part)\)?$|^(p|[*#†]+)$")
    return "marks of a partial link" if len(cells) and is_mark.all() else None


def require_columns(**given: object) -> dict[str, ColumnRef]:
    """Check the arguments that name columns, and return those of the roles in use."""
    columns = {}
    for role, column in given.items():
        if column is not None and not isinstance(column, str | int):
            raise InputError(
                f"`{role}` must be one column, not {column!r}. If a code has several parts, join "
                "them in the crosswalk and in the rows alike: table.with_columns(key="
                f"pl.concat_str({column!r}, separator='-')), and pass c2c.Crosswalk(table, 'key')."
            )
        if column is not None or role in SIDES:
            columns[role] = column
    return columns


def place_codes(
    place: Mapping[str, int], columns: Mapping[int, pl.Series], headings: Sequence[str]
) -> dict[str, int]:
    """Give `old` and `new` a column where the user has not, if there is just one way to."""
    if len(set(place.values())) < len(place):
        raise InputError(f"Each role needs a column of its own, not {dict(place)}.")
    roles = [role for role in SIDES if role not in place]
    free = [at for at in columns if at not in place.values()]
    if len(free) > len(roles) > 0:
        texts = {
            at: as_text(columns[at].tail(_JUDGED_ROWS))
            for at in free
            if not columns[at].dtype.is_nested()
        }
        free = [
            at
            for at, text in texts.items()
            if holds_codes(text)
            and not _other_look(text)
            and not text.drop_nulls().str.contains("(?i)^([01]|yes|no|true|false)$").all()
        ]
    if roles and len(free) != len(roles):
        raise InputError(
            f"Which of the crosswalk's columns hold the old and the new codes? It has "
            f"{listed(headings, 20)}. Name them with `old` and `new`, by heading or by position "
            "from 0. If it is a matrix of old by new codes, unpivot it to a row per link."
        )
    return dict(place) | dict(zip(roles, free, strict=False))


def require_code_columns(table: pl.DataFrame, headings: Mapping[str, str]) -> None:
    """Refuse a publisher's column that holds something else than codes."""
    odd = {side: look for side in SIDES if (look := _other_look(table[side]))}
    if len(odd) == 1:  # If both look alike, that is how the codes are written.
        ((side, look),) = odd.items()
        raise InputError(
            f"The crosswalk's column {headings[side]!r} holds "
            f"{listed(table[side].drop_nulls().unique().sort())}, which look like {look} and not "
            "like codes. Name the column of codes by its position from 0. If the table is a "
            "matrix, unpivot it to a row per link."
        )


def require_unmarked(codes: pl.Series) -> pl.Series:
    """Refuse codes that still have a word such as "part" beside them."""
    is_marked = codes.str.contains(PART_MARK) & codes.str.contains(r"\d\)?\s|\s\(?\d")
    if len(marked := codes.filter(is_marked).unique(maintain_order=True)) and holds_codes(
        codes.str.replace_all(PART_MARK, "")
    ):
        raise InputError(
            f"The crosswalk has words beside its codes: {listed(marked)}. Name those in `strip`."
        )
    return codes


def without_missing(codes: pl.Series) -> pl.Series:
    """Empty the likes of "NA" among codes with digits. Among letters, it may be Namibia."""
    has_digit = codes.str.contains(r"\d")
    if has_digit.all():
        return codes
    is_missing = codes.str.to_lowercase().is_in(MISSING_SPELLINGS).fill_null(False)
    n_coded, n_others = has_digit.sum(), (~has_digit & ~is_missing).sum()
    return codes.set(is_missing, None) if n_coded > 2 * n_others else codes


def split_lists(table: pl.DataFrame, separator: str | None) -> pl.DataFrame:
    """Give each code of a cell's list a row, and refuse lists that `separator` does not part."""
    texts = [side for side in SIDES if table.schema[side] == pl.String]
    for side in texts:
        if separator and table[side].str.contains(separator, literal=True).any():
            if "share" in table.columns:
                raise InputError(
                    f"The crosswalk lists several {side} codes in a cell, and those cannot have "
                    "one share. Give each link its own row."
                )
            parts = pl.col(side).str.strip_chars(f"{separator} ").str.split(separator)
            table = table.with_columns(parts).explode(side)
    if any(table[side].str.contains(r"[,;|/+&\s]").any() for side in texts):
        cells = as_text(pl.concat([table[side] for side in texts]).unique(maintain_order=True))
        if len(lists := cells.filter(_is_list(cells, is_wary=not separator))):
            raise InputError(
                f"The crosswalk's cell {lists[0]!r} looks like a list. Part the codes of all "
                "lists by one mark, and name it as `code_separator`."
            )
    return table


def _is_list(cells: pl.Series, is_wary: bool) -> pl.Series:
    """Tell "22, 23" and "22/23" from codes that are written so, such as "8000/3"."""
    mark, word = r"(?:[,;|/+&\s]+(?:(?:and|or)\s+)?)", r"(?:[^,;|/+&\s]*\d[^,;|/+&\s]*|\p{Lu}{1,3})"
    is_parted = cells.str.contains(rf"^{word}(?:{mark}{word})+{mark}?$").fill_null(False)
    if not is_parted.any():
        return is_parted
    sizes = cells.filter(~is_parted).str.len_chars().unique().drop_nulls().to_list()
    parts = cells.str.replace_all(mark, " ").str.strip_chars().str.split(" ")
    are_whole = parts.list.eval(pl.element().str.len_chars().is_in(sizes)).list.all()
    is_clear = cells.str.contains(r", |[;|\n]|\s(and|or)\s")
    return is_parted & (is_clear | (are_whole & cells.str.contains(r"\d") & is_wary))
