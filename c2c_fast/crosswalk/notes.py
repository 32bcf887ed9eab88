"""Tell a sheet's links from the titles, headers and footnotes around them, by their look."""

import re

import polars as pl

from c2c_fast.crosswalk.columns import PART_MARK, SIDES, holds_codes, looks_like_code
from c2c_fast.encoding.misses import TOTAL
from c2c_fast.errors import InputError, listed

_HEADING = (
    r"(?i)(\b|_)(old|new|from|to|before|after|source|target|code|name|class|category|rev|v\d)s?"
    r"(\b|[_\d])|\p{L}.*(19|20)\d\d$|^(19|20)\d\d\D+$"
)
_YEAR = r"^(19[4-9]|20[0-4])\d$"
_DATE = r"^(\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4})( |$)"
_NOTE = r"(?i)^(notes?|sources?)\s*:"


def _shape(cells: pl.Series) -> pl.Series:
    digits = cells.str.replace_all(r"\d", "9")
    return digits.str.replace_all(r"\p{Lu}", "A").str.replace_all(r"\p{Ll}", "a")


def _is_code(cells: pl.Series) -> pl.Series:
    """Tell which cells look like a code of their own column, or like a part of one."""
    is_code = looks_like_code(cells) & ~cells.str.contains(r"^\(\w\w?\)$")
    is_lettered = is_code & cells.str.contains(r"\p{L}")
    if is_lettered.any():
        # A label such as "isco88" has a shape, or an alphabet, that no other cell has.
        is_label = cells.str.contains(_HEADING)
        for letter in (r"\p{Ll}", r"\p{L}"):
            if cells.filter(is_code).str.contains(letter).sum() <= 2:
                is_label |= cells.str.contains(f"{letter}{{3}}")
        distinct = cells.unique()
        is_alone = cells.is_in(distinct.filter(_shape(distinct).is_unique()).implode())
        is_code &= ~(is_lettered & is_label & is_alone)
    is_part = cells.str.contains(PART_MARK) & cells.str.contains(r"^(\S+\s+){0,2}\S*\d\S*(\s\S+)?$")
    return (is_code | is_part).fill_null(False)


def mark_links(table: pl.DataFrame, is_below_header: bool, header: bool | None) -> pl.Series:
    """Tell which rows of the columns old and new are links, or codes with no counterpart.

    A row with two cells is left out only if neither looks like a code of its column. Unless the
    rows are known to be below their header, `header` says whether they have one.
    """
    cells = [table[side] for side in SIDES]
    is_pair = cells[0].is_not_null() & cells[1].is_not_null()
    pairs = table.filter(is_pair)
    coded = [side for side in SIDES if holds_codes(pairs[side].tail(max(pairs.height - 1, 1)))]

    def either(pattern: str) -> pl.Series:
        return (cells[0].str.contains(pattern) | cells[1].str.contains(pattern)).fill_null(False)

    is_code = pl.DataFrame([_is_code(table[side]) for side in coded] or [is_pair.clone() & False])
    has_code, is_named = is_code.max_horizontal(), is_pair & (len(coded) < 2)
    if "new" not in coded:  # It may go on from the old code above.
        is_named |= cells[1].is_not_null()
    if "old" not in coded:  # Here the codes are words, and only a long lone one is prose.
        length = cells[0].str.len_chars()
        is_named |= (length <= length.filter(is_pair).top_k(1) * 2).fill_null(False)
    is_whole = is_pair & (is_code.min_horizontal() if coded else is_named)
    is_note = either(_NOTE) | ~either(r"[\p{L}\p{N}]") | (~is_pair & either(r"^\*.*\p{L}{3}"))
    is_note |= either(_DATE) & either(r"^\D*\p{L}{4}\D*$") & (len(coded) == 2)
    is_link = is_pair & ~is_note & (has_code | is_whole)
    if not is_link.any():
        return is_link
    row = pl.int_range(table.height, eager=True)
    first, last = (int(at) for at in is_link.arg_true()[[0, -1]])
    # A title may hold a number, but then the header stands between it and the first whole link.
    labels = (is_pair & ~is_link).head((is_link & is_whole).arg_max() or first).arg_true()
    start = labels[-1] + 1 if len(labels) and not is_below_header and header is not False else 0
    first = start + int(is_link.slice(start).arg_max() or 0)
    if header is False and not is_below_header:
        first = int(is_pair.arg_true()[0])
    elif _is_header(table.slice(first), coded, header, not (is_below_header or start)):
        start = first = first + 1
    is_prose = table.select(
        pl.all_horizontal(pl.col(SIDES).str.contains(r"\s").fill_null(True))
    ).to_series()
    is_footer = (row > last) & (~is_pair | either(r"\s") | either(TOTAL))
    is_words = is_prose | is_footer | (is_pair & (row < first))
    return (row >= start) & ~is_note & (has_code | is_named | ~is_words)


def _is_header(table: pl.DataFrame, coded: list[str], header: bool | None, is_first: bool) -> bool:
    """Judge the first row that could be a link. It `is_first` if no header stands above it."""
    cells = table.select(SIDES).row(0)
    are_years = [bool(re.search(_YEAR, cell)) for cell in cells]
    are_labels = pl.Series(cells).str.contains(_HEADING).to_list()
    is_dated = cells[0] != cells[1] and all(are_years) and not table["old"].is_duplicated()[0]
    top = table.head(1000)
    is_odd = [bool(_shape(top[side]).is_unique()[0]) for side in coded]
    if is_dated and all(is_odd) and table.height > 2:
        return True
    if header or not is_first:
        return is_first
    if not coded:
        if any(are_labels):
            return True
        is_repeated = any(table.select(pl.col(SIDES).is_duplicated()).row(0))
        is_in_doubt = cells[0] != cells[1] and not is_repeated
    elif (any(are_years) and any(are_labels) and any(is_odd)) or (
        cells[0] != cells[1] and all(_is_only_text(top[side]) for side in coded)
    ):
        return True
    else:
        is_worded = [bool(re.search(r"[^\W\d]{3}", top[side][0])) for side in coded]
        is_in_doubt = is_dated or (table.height > 1 and any(map(min, is_odd, is_worded)))
    if is_in_doubt:
        raise InputError(
            f"The crosswalk's first row, {listed(cells)}, could be a header or a link. "
            "Name the columns by their headings, or pass header=True or header=False."
        )
    return False


def _is_only_text(cells: pl.Series) -> bool:
    """Tell whether the first cell has letters, and none of the codes below it has."""
    has_letters = cells[1:].filter(looks_like_code(cells[1:])).str.contains(r"\p{L}")
    return bool(re.search(r"[^\W\d]", cells[0])) and len(has_letters) > 0 and not has_letters.any()
