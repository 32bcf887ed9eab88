"""The titles of a crosswalk's codes."""

from dataclasses import replace

import polars as pl

from c2c_fast.crosswalk.columns import SIDES
from c2c_fast.encoding.codes import CodeList, as_codes
from c2c_fast.encoding.text import as_text

TITLES = ("old_title", "new_title")

# For each side that has any: a table of ``code`` and ``title``.
Titles = dict[str, pl.DataFrame]


def gather_titles(table: pl.DataFrame) -> Titles:
    """Take the titles from a table of links. A code's several titles are joined."""
    titles = {}
    for side, column in zip(SIDES, TITLES, strict=True):
        if column in table.columns:
            own = pl.DataFrame({"code": as_codes(table[side]), "title": as_text(table[column])})
            own = own.drop_nulls().unique(maintain_order=True)
            if not own["code"].is_unique().all():
                own = own.group_by("code").agg(pl.col("title").str.join("; "))
            if own.height:
                titles[side] = own
    return titles


def look_up(codes: pl.Series, titles: pl.DataFrame) -> pl.Series:
    """Return each code's title, or null."""
    return codes.to_frame("code").join(titles, "code", "left", maintain_order="left")["title"]


def titled(codes: CodeList, titles: pl.DataFrame | None) -> CodeList:
    """Give a list of codes their titles."""
    return codes if titles is None else replace(codes, titles=look_up(codes.codes, titles))


def titles_of(codes: CodeList) -> pl.DataFrame | None:
    """Return the titles that a list of codes has."""
    if codes.titles is None:
        return None
    return pl.DataFrame({"code": codes.codes, "title": codes.titles})
