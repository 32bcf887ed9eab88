"""Name the likely cause of codes that did not match. Nothing here changes a match."""

import re

import polars as pl

from c2c_fast.encoding.codes import CodeList, as_codes, as_number
from c2c_fast.encoding.frames import column_of
from c2c_fast.encoding.text import MISSING_SPELLINGS
from c2c_fast.errors import counted, listed

TOTAL = r"(?i)^((grand|sub)\W?)?(totals?|totale|sum|summe|suma|(ins)?gesamt|razem|ogółem)\b"

CAUSES = {
    "missing": "no code",
    "no_counterpart": "a code that the crosswalk lists with no counterpart",
    "other_side": "a code that fits only the other side of the crosswalk; "
    "check `direction`, and whether the data mix two versions of the scheme",
    "total": "a label that looks like a total of other rows; remove such rows, or their weight "
    "counts twice",
    "range": "a code within a range that the crosswalk lists, such as 2210-2219; "
    "give each code of the range a row of the crosswalk",
    "wildcard": "a code that fits a wildcard in the crosswalk, such as 23XX; "
    "give each such code a row of the crosswalk",
    "number_format": "a code that differs in leading zeros or decimals, as if it had been saved "
    "as a number; keep codes as text",
    "punctuation": "a code that differs in punctuation (dots, hyphens or spaces); "
    "write codes the same way in the data and the crosswalk",
    "coarser": "a code at a coarser level than the known codes; Crosswalk.with_parents() or "
    "--with-parents spreads such rows over the detailed codes",
    "finer": "a code at a finer level than the known codes; cut the data's codes to that level",
    "unknown": "an unknown code; add it to the crosswalk or the training rows, "
    "list it in `missing_codes`, or pass unlisted='keep' if the crosswalk lists only changes",
}


def _bare(codes: pl.Series) -> pl.Series:
    return codes.str.replace_all(r"[^\p{L}\p{N}]", "").str.to_lowercase()


def _starts(codes: pl.Series) -> pl.DataFrame:
    """List every proper prefix of each code."""
    length = pl.int_ranges(1, pl.col("code").str.len_chars().clip(1, 32))
    return (
        pl.DataFrame({"code": codes})
        .with_columns(length=length)
        .explode("length")
        .select("code", prefix=pl.col("code").str.head(pl.col("length")))
    )


def _in_ranges(codes: pl.Series, known: pl.Series) -> pl.Series:
    """Tell which codes lie within a known one such as "2210-2219", whose ends are equally long."""
    is_within, length = codes.is_null() & False, codes.str.len_chars()
    for listing in known.filter(known.str.contains(r"\d.*(-|\x{2013}|to|\.\.).*\d")):
        for mark in re.finditer(r"\s*(-|\u2013|to|\.\.)\s*", listing):
            low, high = listing[: mark.start()], listing[mark.end() :]
            if len(low) == len(high) and low < high:
                is_within |= (codes >= low) & (codes <= high) & (length == len(low))
    return is_within


def _fit_wildcards(codes: pl.Series, known: pl.Series) -> pl.Series:
    stems = known.str.extract(r"^(.*\d[.-]?)[Xx*?_%#]+$").drop_nulls()
    return codes.is_in(
        _starts(codes).filter(pl.col("prefix").is_in(stems.implode()))["code"].implode()
    )


def likely_causes(values: pl.Series, known: CodeList, other_side: CodeList) -> pl.Series:
    """Return a key of `CAUSES` for each value that gave its row no candidate."""
    codes = as_codes(values, known.missing_codes)
    bare, known_bare = _bare(codes), _bare(known.codes)
    finer = _starts(bare.unique()).filter(pl.col("prefix").is_in(known_bare.implode()))["code"]
    starts = _starts(known_bare)["prefix"].implode()
    is_full = bare.str.len_chars().is_in(known_bare.str.len_chars().unique().implode())
    tests = {
        "missing": codes.is_null(),
        "no_counterpart": known.contains(values),
        "total": codes.str.contains(TOTAL),
        "range": _in_ranges(codes, known.codes),
        "wildcard": _fit_wildcards(codes, known.codes),
        "other_side": other_side.contains(values),
        "number_format": as_number(codes).is_in(as_number(known.codes).drop_nulls().implode()),
        "punctuation": bare.is_in(known_bare.implode()),
        "coarser": bare.is_in(starts) | (is_full & bare.str.strip_chars_end("0").is_in(starts)),
        "finer": bare.is_in(finer.implode()),
    }
    passed = [pl.when(test).then(pl.lit(cause)) for cause, test in tests.items()]
    is_blank = codes.str.to_lowercase().is_in(MISSING_SPELLINGS)
    otherwise = pl.when(is_blank).then(pl.lit("missing")).otherwise(pl.lit("unknown"))
    return pl.select(cause=pl.coalesce(*passed, otherwise))["cause"]


def label_total(missed: pl.DataFrame, source: str) -> pl.Series:
    """Return the codes of missed rows. A last one with none takes a "Total" from another column."""
    codes = column_of(missed, source)
    if codes.dtype != pl.String or codes[-1]:
        return codes
    cells = pl.Series([cell for cell in missed.row(-1) if isinstance(cell, str)], dtype=pl.String)
    return codes.head(-1).append(cells.filter(cells.str.contains(TOTAL)).append(codes.tail(1))[:1])


def describe_misses(
    values: pl.Series, rows: pl.Series, known: CodeList, other_side: CodeList, totals: bool = True
) -> str:
    """Describe missed values, and how many `rows` have each, in a line per likely cause."""
    causes = (
        pl.DataFrame({"code": as_codes(values), "rows": rows})
        .with_columns(likely_causes(values, known, other_side))
        .sort("rows", "code", descending=[True, False])
        .group_by("cause", maintain_order=True)
        .agg(pl.col("rows").sum(), pl.col("code").drop_nulls().unique(maintain_order=True))
        .sort("rows", descending=True, maintain_order=True)
    )
    return "\n".join(
        f"- {counted(n_rows, 'row') if totals else 'Rows'}"
        f"{f' ({listed(codes)})' if codes else ''} with {CAUSES[cause]}."
        for cause, n_rows, codes in causes.iter_rows()
    )
