"""A crosswalk's table of links: how it is cleaned, and how a direction orients it."""

from collections.abc import Sequence

import polars as pl

from c2c_fast.encoding.codes import as_codes
from c2c_fast.encoding.links import Links
from c2c_fast.errors import InputError, listed, require_choice
from c2c_fast.files.headers import positions
from c2c_fast.tables.frames import require_column, require_numeric

Column = str | int | None

# The side that rows have, and the side that they get.
SIDES = {"backward": ("old", "new"), "forward": ("new", "old")}


def sides(direction: str) -> tuple[str, str]:
    """Return the crosswalk's source and target column for a direction."""
    require_choice("direction", direction, SIDES)
    return SIDES[direction]


def orient(
    pairs: pl.DataFrame, direction: str, missing_codes: Sequence[str] = (), dual_coded: bool = False
) -> Links:
    """Return the groups and candidates for a direction."""
    source, target = (as_codes(pairs[side], missing_codes) for side in sides(direction))
    return Links.of(source, target, missing_codes, dual_coded)


def choose_columns(table: pl.DataFrame, old: Column, new: Column, share: Column) -> pl.DataFrame:
    """Select the columns that names or positions point to, as old, new and perhaps share."""
    names = table.columns
    if len(names) < 2:
        raise InputError(
            f"A crosswalk needs an old and a new column, but has only {listed(names)}."
        )
    chosen = {}
    for role, column in (("old", old), ("new", new), ("share", share)):
        if isinstance(column, int):
            if not -len(names) <= column < len(names):
                raise InputError(
                    f"{role}={column} is no position in a table of {len(names)} columns. "
                    "Positions count from 0."
                )
            chosen[role] = names[column]
        elif column is not None:
            found = positions(names, column)
            chosen[role] = names[found[0]] if found else column
            require_column(table.schema, chosen[role], f"`{role}`")
    for role in ("old", "new"):
        if found := [n for n in positions(names, role) if names[n] not in chosen.values()]:
            chosen.setdefault(role, names[found[0]])
    for role in ("old", "new"):
        unused = [name for name in names if name not in chosen.values()]
        chosen.setdefault(role, (unused or names)[0])
    if len(set(chosen.values())) < len(chosen):
        raise InputError(f"old, new and share must be different columns, not {chosen}.")
    if share is not None:
        require_numeric(table.schema, chosen["share"], "`share`")
    return pl.DataFrame(
        {role: table[chosen[role]] for role in ("old", "new", "share") if role in chosen}
    )


def clean(table: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the distinct links as text, and the links that were listed more than once."""
    old, new = pl.col("old"), pl.col("new")
    listing = table.with_columns(as_codes(table["old"]), as_codes(table["new"])).filter(
        old.is_not_null() | new.is_not_null()
    )
    if listing.drop_nulls(["old", "new"]).is_empty():
        raise InputError(
            "The crosswalk has no row with both an old and a new code. Check which columns "
            "`old` and `new` name."
        )
    if "share" in listing.columns:
        listing = listing.with_columns(pl.col("share").cast(pl.Float64).fill_nan(None))
    pairs = listing.unique().sort("old", "new", nulls_last=True)
    if "share" in pairs.columns:
        is_real = old.is_not_null() & new.is_not_null()
        share = pl.col("share")
        # Publishers often leave the share of a code that does not split empty.
        pairs = pairs.with_columns(share.fill_null(pl.when(is_real & old.is_unique()).then(1.0)))
        _refuse(pairs, is_real & pl.struct(old, new).is_duplicated(), "two different shares")
        is_usable = (share.is_finite() & (share >= 0)).fill_null(False)
        _refuse(pairs, is_real & ~is_usable, "a negative, missing or infinite share")
        pairs = pairs.unique(["old", "new"], keep="first", maintain_order=True)
    repeated = listing.group_by("old", "new").len("times").filter(pl.col("times") > 1)
    return pairs, repeated.sort("old", "new")


def _refuse(pairs: pl.DataFrame, is_faulty: pl.Expr, fault: str) -> None:
    faulty = pairs.filter(is_faulty).select(pl.format("{} -> {}", "old", "new")).to_series()
    if len(faulty):
        raise InputError(
            f"The crosswalk gives {fault} for the link {listed(faulty.unique().sort())}. "
            "Give each link one share of 0 or more, or leave `share` out."
        )
