"""Crosswalks that list only the changes: any other code stays as it is."""

import polars as pl

from c2c_fast.encoding.codes import CodeList, as_codes
from c2c_fast.encoding.misses import likely_causes
from c2c_fast.errors import InputError

UNLISTED = ("unmatched", "keep")


def is_unlisted(values: pl.Series, listed: CodeList) -> pl.Series:
    """Tell which values are codes that a list lacks, and not listed codes that are misspelt."""
    return likely_causes(values, listed, listed).is_in(["unknown", "coarser", "finer"])


def find_unlisted(values: pl.Series, listed: CodeList) -> pl.Series:
    """Return those codes."""
    values = values.unique()
    return spell_like(values, listed).filter(is_unlisted(values, listed)).unique().sort()


def spell_like(values: pl.Series, listed: CodeList) -> pl.Series:
    """Write a column's distinct values as a list writes its codes, with any lost zeros."""
    text, codes = listed.respell(values), listed.codes
    is_stray = ~text.is_in(codes.implode())
    if values.dtype.is_float() and (is_stray & text.str.contains(".", literal=True)).any():
        raise InputError(
            f"Column {values.name!r} holds decimal numbers, which do not show how an unlisted code "
            "is written: 1.1 may be 01.10. Make the column text."
        )
    widths = codes.str.len_chars().unique()
    has_zeros = not values.dtype.is_numeric() and as_codes(values).str.starts_with("0").any()
    if has_zeros or len(widths) != 1 or not codes.str.contains(r"^\d+$").all():
        return text
    return text.str.pad_start(widths[0], "0").zip_with(text.str.contains(r"^\d+$"), text)


def with_unchanged(pairs: pl.DataFrame, kind: str | None, codes: pl.Series) -> pl.DataFrame:
    """Link each of some codes to itself."""
    same = pl.DataFrame({"old": codes, "new": codes}).drop_nulls().unique()
    same = same.join(pairs, ["old", "new"], "anti")
    if kind is not None:  # A code takes what its published rates leave.
        side = "new" if kind == "new" else "old"
        taken = same.join(pairs.group_by(side).agg(pl.col("share").sum()), side, "left")
        same = taken.with_columns(share=(1 - pl.col("share").fill_null(0)).clip(0))
    return pl.concat([pairs, same], how="diagonal")


def add_unchanged(
    pairs: pl.DataFrame, kind: str | None, direction: str, wanted: pl.Series | None
) -> pl.DataFrame:
    """Add the codes that are known to stay: the crosswalk's, and the training rows' `wanted` ones.

    Others are added when rows turn up with them.
    """
    old, new = pairs["old"].drop_nulls(), pairs["new"].drop_nulls()
    source, target = (old, new) if direction == "backward" else (new, old)
    codes = [target.filter(~target.is_in(source.implode()))]
    if wanted is not None:
        listed = CodeList.of(pl.concat([old, new])).padded_for(wanted)
        codes.append(find_unlisted(wanted, listed))
        if direction == "forward":  # A code that others have joined may have been there before.
            seen = listed.with_null.gather(listed.find(wanted))
            codes.append(seen.filter(~seen.is_in(old.implode())))
    return with_unchanged(pairs, kind, pl.concat(codes))
