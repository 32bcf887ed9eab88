"""Put a study's periods in order, and into the schemes that its revisions divide."""

import bisect
import datetime
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from c2c_fast.errors import InputError, listed

_ENOUGH_ROWS, _MOST_WAVES = 20_000, 50


def assign_schemes(
    periods: pl.Series, revisions: Iterable[Any]
) -> tuple[list[Any], list[list[Any]]]:
    """Return the revisions in order, and the periods of each scheme, both from the oldest on."""
    distinct = periods.unique().to_list()
    if not distinct:
        raise InputError("The table has no rows, and so no periods. Check its source and filters.")
    if any(period is None or period != period for period in distinct):
        raise InputError(f"Every row needs a period in column {periods.name!r}. Fill it in.")
    place = _ordering(periods.dtype, periods.name, distinct)
    try:
        keys = sorted(revisions, key=place)
        starts = list(map(place, keys))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The periods {listed(revisions)} cannot be compared with column {periods.name!r}, "
            f"which is {periods.dtype} and holds {listed(distinct, 3)}. Write them as it does."
        ) from error
    schemes: list[list[Any]] = [[] for _ in range(len(keys) + 1)]
    for period in sorted(distinct, key=place):
        schemes[bisect.bisect_right(starts, place(period))].append(period)
    return keys, schemes


def in_order(periods: pl.Series) -> list[Any]:
    """Return the distinct periods, from the oldest on."""
    return assign_schemes(periods, [])[1][0]


def _ordering(dtype: pl.DataType, column: str, periods: list[Any]) -> Callable[[Any], Any]:
    """Return a sort key for the column's periods, and for those that the user names."""
    if dtype.is_numeric():
        return float
    if dtype.is_temporal():  # By the clock of the column's own time zone.
        return _moment
    if isinstance(dtype, pl.Enum):
        return dtype.categories.to_list().index
    texts = list(map(str, periods))
    has_one_pattern = len({re.sub(r"\d+", "9", text) for text in texts}) == 1
    if not has_one_pattern or any(
        re.search(r"(?<!\d)\d{1,2}\D+\d{4}", text) and _numbers(text)[0] < 100 for text in texts
    ):
        raise InputError(
            f"The order of the periods in column {column!r} is unclear: {listed(sorted(texts))}. "
            "Write them with the year first, as in 2010Q1, or as numbers, dates or a pl.Enum."
        )
    return _numbers


def _moment(period: Any) -> datetime.datetime:
    text = re.sub(r"^(\d{4})$", r"\1-01-01", str(period))
    return datetime.datetime.fromisoformat(text).replace(tzinfo=None)


def _numbers(period: Any) -> tuple[int, ...]:
    """Read "2010Q1" as (2010, 1), so that wave 9 comes before wave 10."""
    numbers = tuple(map(int, re.findall(r"\d+", str(period))))
    if not numbers:
        raise ValueError(period)
    return numbers


def is_in_periods(time: str, schema: pl.Schema, periods: list[Any]) -> pl.Expr:
    """Test whether a row is of one of the periods."""
    return (
        pl.selectors.by_name(time)
        .is_in(pl.Series(periods, dtype=schema[time]).implode())
        .alias("is_in")
    )


def pool_periods(periods: Sequence[Any], n_rows: Mapping[Any, int]) -> list[list[Any]]:
    """Group periods, in order, into waves. A day, or a very short period, is no wave alone."""
    is_dated = all(re.match(r"\d{4}-\d\d-\d\d", str(period)) for period in periods)
    if not is_dated and len(periods) <= _MOST_WAVES:
        return [[period] for period in periods]
    enough = max(_ENOUGH_ROWS, sum(n_rows[period] for period in periods) / _MOST_WAVES)
    waves, size = list[list[Any]](), 0
    for period in periods:
        is_far = (
            bool(waves) and is_dated and abs(_moment(period) - _moment(waves[-1][0])).days >= 365
        )
        if not waves or size >= enough or is_far:
            waves.append([])
            size = 0
        waves[-1].append(period)
        size += n_rows[period]
    if len(waves) > 1 and 4 * size < sum(n_rows[period] for period in waves[-2]):
        gap = _moment(waves[-1][0]) - _moment(waves[-2][-1]) if is_dated else datetime.timedelta()
        if abs(gap.days) < 365:  # A remainder is too small to stand alone.
            waves[-2:] = [waves[-2] + waves[-1]]
    return waves
