"""Tell a sheet's links from the titles, headers and footnotes around them, by their look."""

import re

import polars as pl

from c2c_fast.errors import InputError, counted, listed, logger

_WORD = r"\p{L}{3}"
_SIDES = ("old", "new")


def _is_coded(table: pl.DataFrame, side: str) -> bool:
    """Tell codes such as "01.1A" from names such as "Electronics"."""
    linked = table.drop_nulls(_SIDES)[side]
    return 2 * linked.tail(max(1, len(linked) - 1)).str.contains(_WORD).sum() < len(linked)


def without_header(table: pl.DataFrame, header: bool | None, by_position: bool) -> pl.DataFrame:
    """Drop the titles and any header, when there are no column names to look for."""
    coded = [side for side in _SIDES if _is_coded(table, side)]
    first = int(table.select(pl.all_horizontal(pl.col(_SIDES).is_not_null()).arg_max()).item())
    if header is None and coded:
        first = int((~table[coded[0]].str.contains(_WORD)).fill_null(False).arg_max() or 0)
        header = _is_short_header(table.slice(first))
    elif header is None:
        old, new = table.select(_SIDES).row(first)
        is_repeated = table.select(pl.col(_SIDES).is_duplicated()).row(first)
        header = old != new and not any(is_repeated)
        if header and by_position:
            raise InputError(
                f"The crosswalk's first row, {listed([old, new])}, could be a header or a link. "
                "Name the columns by their headings, or pass header=False if there are none."
            )
    if header:
        logger.info("Took %s for the crosswalk's header.", listed(table.select(_SIDES).row(first)))
    return table.slice(first + header)


def _is_short_header(table: pl.DataFrame) -> bool:
    """Recognise two years, or labels such as "v1" and "v2" above codes that have no letters."""
    old, new = (cell or "" for cell in table.select(_SIDES).row(0))
    are_years = all(re.fullmatch(r"19[4-9]\d|20[0-4]\d", cell) for cell in (old, new))
    has_letters = table.select(pl.col(_SIDES).str.contains(r"\p{L}"))
    is_only_text = (
        table.height > 2 and all(has_letters.row(0)) and not any(has_letters.slice(1).sum().row(0))
    )
    return is_only_text or (are_years and old != new and not table["old"].is_duplicated()[0])


def without_notes(table: pl.DataFrame) -> pl.DataFrame:
    """Drop section titles, legends and footnotes: words where codes should be."""
    coded = [side for side in _SIDES if _is_coded(table, side)]
    is_alone = pl.any_horizontal(pl.col(_SIDES).is_null())
    text = pl.coalesce(_SIDES)
    is_prose = {
        side: pl.col(side).str.contains(_WORD) & pl.col(side).str.contains(r"\s") for side in _SIDES
    }
    is_note = text.str.contains(r"(?i)^(notes?|sources?)\s*:") | (
        is_alone & text.str.starts_with("*")
    )
    if len(coded) == len(_SIDES):
        is_link = ~is_alone & ~pl.any_horizontal(pl.col(_SIDES).str.contains(_WORD))
        is_below = pl.col("row") > pl.col("row").filter(is_link).max()
        is_note |= pl.all_horizontal(prose.fill_null(True) for prose in is_prose.values())
        is_note |= is_below & (is_prose["old"] | (is_alone & text.str.contains(_WORD)))
    else:
        longest = (
            table.drop_nulls(_SIDES)
            .select(pl.max_horizontal(pl.col(_SIDES).str.len_chars().max()))
            .item()
        )
        is_note |= is_alone & text.str.contains(r"\s") & (text.str.len_chars() > 2 * (longest or 0))
    is_note = is_note.fill_null(False)
    dropped = table.filter(is_note).select(text).to_series()
    if len(dropped):
        logger.info("Left out %s of notes: %s.", counted(len(dropped), "row"), listed(dropped, 3))
    return table.filter(~is_note)
