"""A crosswalk's table of links: how it is cleaned, and how a direction orients it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from c2c_fast.crosswalk.columns import ColumnRef, place_codes, without_missing
from c2c_fast.crosswalk.groups import Links
from c2c_fast.crosswalk.shares import SHARE_KINDS, as_factors, as_rates, settle_shares
from c2c_fast.crosswalk.titles import TITLES
from c2c_fast.encoding.codes import CodeList, as_codes
from c2c_fast.encoding.frames import require_column, require_numeric
from c2c_fast.errors import InputError, listed, require_choice, warn
from c2c_fast.io.headers import positions
from c2c_fast.kernels import Array

# The side that rows have, and the side that they get.
DIRECTIONS = {"backward": ("old", "new"), "forward": ("new", "old")}


@dataclass(frozen=True)
class Origin:
    """Where links were read: each role's heading, and the numbered rows that were left out."""

    headings: Mapping[str, str]
    file: str | None = None
    sheet: str | None = None
    dropped: tuple[tuple[int, str], ...] = ()
    made: str = ""  # in words, for one that was not read

    def __str__(self) -> str:
        parts = {"file": self.file, "sheet": self.sheet, **self.headings}
        read = ", ".join(f"{what} {name!r}" for what, name in parts.items() if name is not None)
        return self.made or (read if self.file else f"a table with the columns {read}")


def sides(direction: str) -> tuple[str, str]:
    """Return the crosswalk's source and target column for a direction."""
    require_choice("direction", direction, DIRECTIONS)
    return DIRECTIONS[direction]


def with_rates(
    pairs: pl.DataFrame,
    kind: str | None,
    direction: str,
    missing_codes: Sequence[str] = (),
    by_link: bool = False,
) -> tuple[Links, Array | None]:
    """Return the groups and candidates for a direction, and each link's published rate."""
    source, target = sides(direction)
    if kind is not None:
        is_end = pl.any_horizontal(pl.col(source, target).is_null())
        rates = as_rates(pairs, kind, target if kind == target else source)
        pairs = pl.concat([rates, pairs.filter(is_end).with_columns(share=0.0)])
    groups, codes = (as_codes(pairs[side], missing_codes) for side in (source, target))
    if kind is None:
        return Links.of(groups, codes, missing_codes, by_link), None
    return Links.of_rates(groups, codes, pairs["share"], missing_codes, by_link, kind != target)


def compose(
    first: pl.DataFrame, second: pl.DataFrame, first_kind: str | None, second_kind: str | None
) -> tuple[pl.DataFrame, str | None]:
    """Return the links across two revisions, and the kind of their shares."""
    kind = None
    if first_kind and second_kind:
        first, second, kind = as_factors(first, second, (first_kind, second_kind))
    first, second = first.rename({"new": "via"}), second.rename({"old": "via"})
    known = CodeList.of(second["via"]).padded_for(first["via"])
    first = first.with_columns(via=known.respell(first["via"]))
    paths = first.join(second, "via", "full", coalesce=True, suffix="_later", maintain_order="left")
    is_continued = pl.col("new").is_not_null().any().over("via")
    stranded = paths.filter(pl.col("old").is_not_null() & ~is_continued)["via"].drop_nulls()
    if len(stranded):
        warn(
            f"The later crosswalk does not continue {listed(stranded.unique().sort())}. "
            "The links to those codes stay, with no counterpart."
        )
    if kind is None:
        return paths.select("old", "new").unique(), None
    # A path that ends half-way keeps the share that it had.
    sizing, passing = ("share_later", "share") if kind == "new" else ("share", "share_later")
    along = pl.col(sizing).fill_null(0), pl.col(passing).fill_null(1)
    share = (pl.col("share") * pl.col("share_later")).sum()
    return paths.with_columns(along).group_by("old", "new").agg(share), kind


def choose_columns(
    table: pl.DataFrame, columns: Mapping[str, ColumnRef]
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Select the columns old and new, and any share and titles. Also return their own names."""
    names = table.columns
    if len(names) < 2:
        raise InputError(
            f"A crosswalk needs an old and a new column, but has only {listed(names)}."
        )
    place = {}
    for role, column in columns.items():
        if isinstance(column, int):
            if not -len(names) <= column < len(names):
                raise InputError(
                    f"{role}={column} is no position in a table of {len(names)} columns. "
                    "Positions count from 0."
                )
            place[role] = column % len(names)
        elif column is not None:
            if not (found := positions(names, column)):
                require_column(table.schema, column, f"`{role}`")
            place[role] = found[0]
    for role in ("old", "new", *TITLES):
        if found := [at for at in positions(names, role) if at not in place.values()]:
            place.setdefault(role, found[0])
    place = place_codes(place, dict(enumerate(table)), names)
    chosen = {role: names[place[role]] for role in dict.fromkeys([*columns, *place])}
    if "share" in chosen:
        require_numeric(table.schema, chosen["share"], "`share`")
    return pl.DataFrame({role: table[name] for role, name in chosen.items()}), chosen


def clean(table: pl.DataFrame, kind: str | None) -> tuple[pl.DataFrame, pl.DataFrame, str | None]:
    """Return the distinct links as text, those listed more than once, and the kind of shares."""
    old, new = pl.col("old"), pl.col("new")
    table = table.drop(TITLES, strict=False)
    listing = table.with_columns(without_missing(as_codes(table[side])) for side in ("old", "new"))
    listing = listing.filter(old.is_not_null() | new.is_not_null())
    if listing.drop_nulls(["old", "new"]).is_empty():
        raise InputError(
            "The crosswalk has no row with both an old and a new code. Check which columns "
            "`old` and `new` name."
        )
    if kind is not None:
        require_choice("share_kind", kind, SHARE_KINDS)
    if "share" in listing.columns:
        pairs, kind = settle_shares(listing, kind)
    elif kind is not None:
        raise InputError("`share_kind` goes with `share`, which names the column of shares.")
    else:
        pairs = listing.unique().sort("old", "new", nulls_last=True)
    if pairs.height == listing.height and "share" not in listing.columns:
        return pairs, pairs.clear().with_columns(times=pl.Series(dtype=pl.UInt32)), kind
    repeated = listing.group_by("old", "new").len("times").filter(pl.col("times") > 1)
    return pairs, repeated.sort("old", "new"), kind
