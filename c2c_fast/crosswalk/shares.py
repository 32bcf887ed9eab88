"""What a crosswalk's shares are: amounts, or rates that sum to 1 over the old or the new codes."""

import polars as pl

from c2c_fast.errors import InputError, listed

SHARE_KINDS = ("old", "new", "amounts")
# A sum of rates within this of 1 is rounding.
_ROUNDING = 0.02
_SHARE = pl.col("share")


def _sums(table: pl.DataFrame, side: str) -> pl.DataFrame:
    return table.drop_nulls(side).group_by(code=side).agg(_SHARE.sum())


def _is_near(value: pl.Expr, whole: float) -> pl.Expr:
    return (value / whole - 1).abs() <= _ROUNDING + 1e-9


def _fit(listing: pl.DataFrame, side: str, whole: float) -> float:
    """Return the part of a side's codes whose shares sum to `whole`, with or without repeats."""
    sums = pl.concat(_sums(table, side) for table in (listing, listing.unique()))
    fits = sums.group_by("code").agg(_is_near(_SHARE, whole).any())["share"]
    return int(fits.sum()) / max(len(fits), 1)


def _examples(sums: pl.DataFrame) -> str:
    return listed(f"{code}: {total:.4g}" for code, total in sums.sort("code").rows())


def _classify(listing: pl.DataFrame, kind: str | None) -> tuple[str, float]:
    """Return what the shares are, and what a code's shares sum to if they are rates."""
    stated = listing.drop_nulls("share")
    if kind == "amounts" or stated.is_empty():
        return kind or "old", 1
    whole = 100 if (stated["share"] > 1 + _ROUNDING).any() else 1
    if kind is not None:
        return kind, whole if _fit(stated, kind, 100) >= _fit(stated, kind, 1) else 1
    old, new = (_fit(stated, side, whole) for side in ("old", "new"))
    if whole == 100 and max(old, new) <= 0.5:
        return "amounts", 1
    if new > old and new >= 0.5:
        return "new", whole
    if old < 0.1:
        raise InputError(
            "The crosswalk's shares are at most 1, but those of its old codes do not sum to 1: "
            f"{_examples(_sums(stated, 'old'))}. If a code has several columns, join them. "
            "Otherwise pass share_kind='old' or 'new' for that side's rates, or 'amounts'."
        )
    return "old", whole


def settle_shares(listing: pl.DataFrame, kind: str | None) -> tuple[pl.DataFrame, str]:
    """Return a row per link, with percentages as rates, and the kind of its shares."""
    listing = listing.with_columns(_SHARE.cast(pl.Float64).fill_nan(None))
    kind, whole = _classify(listing, kind)
    listing = listing.with_columns(_SHARE / whole)
    side = "old" if kind == "amounts" else kind
    if kind != "amounts":  # A link may be listed once for each of its pieces.
        once = pl.struct(listing.columns).is_first_distinct()
        every, distinct = _SHARE.sum().over(side), (_SHARE * once).sum().over(side)
        adds_up = _is_near(every, 1) & ((every - 1).abs() <= (distinct - 1).abs() + 1e-9)
        is_repeated = pl.struct("old", "new").is_duplicated()
        if listing.select(is_repeated.any()).item():
            listing = listing.with_columns(
                pl.when(adds_up & is_repeated)
                .then(_SHARE.sum().over("old", "new"))
                .otherwise(_SHARE)
                .alias("share")
            )
    pairs = listing.unique().sort("old", "new", nulls_last=True)
    is_real = pl.col("old").is_not_null() & pl.col("new").is_not_null()
    # Publishers often leave the share of a code that does not split empty.
    pairs = pairs.with_columns(
        _SHARE.fill_null(pl.when(is_real & pl.col(side).is_unique()).then(1.0))
    )
    _refuse(pairs, is_real & pl.struct("old", "new").is_duplicated(), "two different shares")
    is_usable = (_SHARE.is_finite() & (_SHARE >= 0)).fill_null(~is_real)
    _refuse(pairs, ~is_usable, "a negative, missing or infinite share")
    pairs = pairs.group_by("old", "new", maintain_order=True).agg(
        pl.when(_SHARE.count() > 0).then(_SHARE.sum()).alias("share")
    )
    excess = _sums(pairs, side).filter(_SHARE > 1, ~_is_near(_SHARE, 1))
    if kind != "amounts" and excess.height:
        raise InputError(
            f"The rates of some {side} codes sum to more than 1: {_examples(excess)}. If a code "
            "has several columns, such as region and zone, join them. If the shares are to be "
            "normalised, pass share_kind='amounts'."
        )
    return pairs, kind


def _refuse(pairs: pl.DataFrame, is_faulty: pl.Expr, fault: str) -> None:
    faulty = pairs.filter(is_faulty).select(pl.format("{} -> {}", "old", "new")).to_series()
    if len(faulty):
        raise InputError(
            f"The crosswalk gives {fault} for the link {listed(faulty.unique().sort())}. "
            "Give each link one share of 0 or more, or leave `share` out."
        )


def as_rates(pairs: pl.DataFrame, kind: str, side: str) -> pl.DataFrame:
    """Return rates that sum to 1 over each code of a side. What they leave goes to a null code."""
    other = "new" if side == "old" else "old"
    pairs = pairs.drop_nulls(side).with_columns(_SHARE.fill_null(0))
    if kind == side:
        rest = _sums(pairs, side).filter(_SHARE < 1, ~_is_near(_SHARE, 1))
        rest = rest.select(pl.col("code").alias(side), share=1 - _SHARE)
        pairs = pl.concat([pairs, rest], how="diagonal")
    total = _SHARE.sum().over(side)
    even = pl.col(other).is_not_null() / pl.col(other).count().over(side)
    return pairs.with_columns(
        share=pl.when(total > 0).then(_SHARE / total).otherwise(even.fill_nan(1))
    )


def as_factors(
    first: pl.DataFrame, second: pl.DataFrame, kinds: tuple[str, str]
) -> tuple[pl.DataFrame, pl.DataFrame, str]:
    """Return two revisions' links with shares that multiply along a path, and their kind."""
    if set(kinds) == {"old", "new"}:
        raise InputError(
            "One crosswalk has its old codes' rates and the other its new codes', and those do not "
            "multiply. Leave `share` out of one, or use c2c.harmonize."
        )
    if "new" in kinds:
        return as_rates(first, kinds[0], "new"), as_rates(second, kinds[1], "new"), "new"
    return first, as_rates(second, kinds[1], "old"), kinds[0]
