"""Refuse rows that do not fit the crosswalk, or that fit its other side."""

import polars as pl

from c2c_fast.crosswalk.groups import Links
from c2c_fast.crosswalk.pairs import sides
from c2c_fast.encoding.codes import as_codes
from c2c_fast.encoding.misses import describe_misses
from c2c_fast.errors import UnmatchedCodeError
from c2c_fast.fit.settings import Settings


def require_coverage(
    settings: Settings, links: Links, values: pl.Series, rows: pl.Series, side: str, whose: str
) -> None:
    """Raise if too few rows match their `side`, or if the other side fits clearly better."""
    own, other = links.sources, links.targets
    own_name, other_name = sides(settings.direction)
    if side == "target":
        own, other, own_name, other_name = other, own, other_name, own_name
    has_code = as_codes(values, settings.missing_codes).is_not_null()
    values, rows = values.filter(has_code), rows.filter(has_code)
    is_missed = pl.Series(own.find(values) == len(own))
    n_rows = int(rows.sum())
    n_missed = int(rows.filter(is_missed).sum())
    if not settings.min_match or not n_missed:
        return
    n_other_missed = int(rows.filter(~other.contains(values)).sum())
    too_few = n_rows - n_missed < settings.min_match * n_rows
    # Most codes of a revision are valid on both sides, so even a small excess is telling.
    least_excess = max(0.02 * n_rows, 1 if too_few else 3)
    other_fits = n_missed > 3 * n_other_missed and n_missed - n_other_missed >= least_excess
    if not too_few and not other_fits:
        return
    found = (
        f"In column {values.name!r}, {1 - n_missed / n_rows:.0%} of the {whose} match the "
        f"crosswalk's {own_name} codes"
    )
    if other_fits:
        opposite = "forward" if settings.direction == "backward" else "backward"
        raise UnmatchedCodeError(
            f"{found}, but {1 - n_other_missed / n_rows:.0%} match its {other_name} codes. "
            f"direction={settings.direction!r} gives {' rows '.join(sides(settings.direction))} "
            f"codes: use direction={opposite!r}, or swap the waves or the crosswalk's columns. "
            "min_match=0 turns this check off."
        )
    causes = describe_misses(values.filter(is_missed), rows.filter(is_missed), own, other)
    raise UnmatchedCodeError(
        f"{found} (direction={settings.direction!r}), and min_match is {settings.min_match:g}.\n"
        f"{causes}\nCorrect the codes, or lower min_match."
    )
