"""Breaks in series: the jump in each code's share at a revision, against its standard error."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from c2c_fast.apply import names
from c2c_fast.apply.estimate import COLUMNS
from c2c_fast.apply.intervals import Figure, interval
from c2c_fast.apply.pruning import main_column
from c2c_fast.encoding.codes import CodeList
from c2c_fast.encoding.frames import Table, as_frame, named, require_column, require_numeric
from c2c_fast.encoding.text import as_text
from c2c_fast.errors import InputError, listed, warn
from c2c_fast.parallel.streams import collect
from c2c_fast.studies.periods import assign_schemes, in_order

BREAK_COLUMNS = (
    *("code", "period", "before", "after", "jump_before", "jump_after"),
    *("se", "low", "high", "is_revision", "z"),
)
_STATISTICS = ("share", "mean", "count", "total")


def breaks(
    harmonized: Table,
    code: str = "code",
    time: str = "year",
    *,
    weight: str | None = None,
    column: str | None = None,
    revisions: Iterable[Any] | None = None,
) -> pl.DataFrame:
    """Return each code's series, with those first that jump most clearly at a revision.

    Parameters
    ----------
    harmonized
        A result of `harmonize`, or stacked results of a `Model`. Estimates have no ``before``,
        but their errors cover recoding. Their `by` columns stay; to judge another statistic than
        the share, filter them to it. For rows, the errors are those of a simple sample
        whose codes were observed.
    code, time
        The columns of original codes and of periods.
    weight
        The rows' survey weights.
    column
        The rows' probabilities; by default those of the first method that is no baseline.
    revisions
        The first period of each new scheme. By default they are found from the table.

    Returns
    -------
    DataFrame
        A row per ``code`` and ``period``, with the shares ``before`` and ``after`` harmonising.
        ``se``, ``low`` and ``high`` belong to the latter, and ``is_revision`` marks the first
        period of a new scheme. ``z`` is the code's jump at a revision, in standard errors; of
        several, the largest. ``jump_before`` and ``jump_after`` are that jump in the two shares.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> crosswalk = c2c.Crosswalk(c2c.datasets.trans())
    >>> series = c2c.harmonize(c2c.datasets.occup(), crosswalks={2010: crosswalk}, how="estimate")
    >>> c2c.breaks(series).select("period", "is_revision").head(4).rows()
    [(2006, False), (2008, False), (2010, True), (2012, False)]
    """
    table = as_frame(harmonized, "harmonized").lazy()
    schema = table.collect_schema()
    require_column(schema, time, "`time`")
    require_column(schema, names.CODE, "the harmonised code")
    if set(COLUMNS) <= set(schema):
        series, keys, found = _from_estimates(collect(table), time)
    else:
        series, keys, found = _from_rows(table, code, time, weight, column)
    if revisions is not None:
        several = isinstance(revisions, Iterable) and not isinstance(revisions, str)
        schemes = assign_schemes(
            named(series["period"], time), revisions if several else [revisions]
        )
        found = [periods[0] for periods in schemes[1] if periods][1:]
    if not found:
        warn(
            "No revision was found between the periods, so there is no jump to judge. Pass the "
            "first period of each new scheme as `revisions`."
        )
    result = _judge(series, keys, in_order(named(series["period"], time)), found)
    if names.TITLE not in schema:
        return result
    titles = collect(table.select(names.TITLE, code=names.CODE).drop_nulls().unique("code"))
    return result.join(titles, "code", "left", maintain_order="left")


def _from_estimates(table: pl.DataFrame, time: str) -> tuple[pl.DataFrame, list[str], list[Any]]:
    """Return the series, the columns that tell them apart beside the code, and the revisions."""
    keys = [
        name
        for name in table.columns
        if name not in (time, names.CODE, names.TITLE, names.REVISIONS, *COLUMNS)
    ]
    if taken := set(keys) & {*BREAK_COLUMNS, "empty", "place", "sampling"}:
        raise InputError(f"The result has a column {listed(taken)} of its own. Rename yours.")
    statistic = next((own for own in _STATISTICS if own in table["statistic"]), "share")
    crossed = (
        pl.col(names.REVISIONS) if names.REVISIONS in table else pl.col("se_recoding").ne_missing(0)
    )
    scheme = dict(table.group_by(period=pl.selectors.by_name(time)).agg(crossed.max()).rows())
    pairs = itertools.pairwise(in_order(named(table[time], time)))
    keys += ["variable"] * (statistic in ("mean", "total"))
    series = table.filter(statistic=statistic).select(
        pl.selectors.by_name(*keys),
        "se",
        "low",
        "high",
        code=names.CODE,
        period=pl.selectors.by_name(time),
        before=pl.lit(None, pl.Float64),
        after="estimate",
        sampling=pl.col("se") ** 2 - pl.col("se_recoding") ** 2,
        empty=pl.lit(None if statistic == "mean" else 0.0, pl.Float64),
    )
    if series.select(pl.selectors.by_name(*keys, "code", "period")).is_duplicated().any():
        raise InputError(
            f"A code has several estimates for one period of {time!r}. Add the column that tells "
            "them apart, or keep one."
        )
    return series, keys, [later for earlier, later in pairs if scheme[earlier] != scheme[later]]


def _from_rows(
    rows: pl.LazyFrame, code: str, time: str, weight: str | None, column: str | None
) -> tuple[pl.DataFrame, list[str], list[Any]]:
    schema = rows.collect_schema()
    if names.TOTAL in schema:
        raise InputError("Totals have no errors to judge jumps by. Use how='estimate'.")
    require_column(schema, code, "`code`")
    if column is None and names.weight_columns(schema):
        column = main_column(schema)

    def factor(name: str | None, role: str) -> pl.Expr:
        if name is None:
            return pl.lit(1.0)
        require_numeric(schema, name, role)
        return pl.selectors.by_name(name).as_expr().cast(pl.Float64)

    p, w = factor(column, "`column`"), factor(weight, "`weight`")
    if names.IMPUTATION in schema:
        p /= collect(rows.select(pl.col(names.IMPUTATION).n_unique())).item()
    own = {"period": pl.selectors.by_name(time), "old": pl.selectors.by_name(code)}
    sums = {"rows": p, "after": w * p, "squares": w * w * p}
    flows = collect(rows.select(**own, code=names.CODE, **sums).group_by(*own, "code").sum())
    known = CodeList.of(flows["code"])
    old = known.respell(flows["old"])
    is_recased = as_text(flows["old"]).str.strip_chars_start("0") != old.str.strip_chars_start("0")
    whole = pl.col("after").sum().over("period")
    flows = flows.with_columns(is_recased=is_recased)
    flows = flows.with_columns(pl.col("squares") / whole**2, old=old, after=pl.col("after") / whole)
    # An old code that does not lead to the new code of the same number is another thing altogether.
    is_related = pl.col("old").eq_missing(pl.col("code")).any().over("period", "old")
    is_related |= ~pl.col("old").is_in(known.codes.implode())
    before = flows.filter(is_related).select("period", code="old", before="after")
    share, squares = pl.col("after"), pl.col("squares")
    variance = squares * (1 - 2 * share) + share**2 * squares.sum().over("period")
    series = (
        pl.concat([flows.drop("old", "rows", "is_recased"), before], how="diagonal")
        .group_by("code", "period")
        .sum()
        .with_columns(variance=variance.clip(0))
    )
    estimate, sampling = (series[name].to_numpy() for name in ("after", "variance"))
    _, se, _, low, high = interval(
        Figure("share", estimate, sampling, 0 * sampling, 1e9, 0, 1), 0.95
    )
    series = series.select(
        "code",
        "period",
        "before",
        "after",
        se=se,
        low=low,
        high=high,
        sampling="variance",
        empty=0.0,
    )
    return series, [], _find_revisions(flows, in_order(named(flows["period"], time)))


def _find_revisions(flows: pl.DataFrame, periods: list[Any]) -> list[Any]:
    """A revision is where recoding starts or ends, or where codes end for good and others begin."""
    place = (
        pl.Series(periods, dtype=flows["period"].dtype).to_frame("period").with_row_index("place")
    )
    codes = (
        flows.drop_nulls("code")
        .join(place, "period")
        .group_by("place", "old")
        .agg(
            pl.col("rows", "after").sum(),
            pl.col("is_recased").all(),
            is_recoded=(pl.col("old") != pl.col("code")).any(),
        )
    )
    at, share = pl.col("place"), pl.col("after")
    facts = codes.with_columns(
        is_last=at == at.max().over("old"), is_first=at == at.min().over("old")
    )
    by_place = facts.group_by("place").agg(
        pl.col("is_recoded").any() | pl.col("is_recased").all(),
        ending=share.filter("is_last").sum(),
        beginning=share.filter("is_first").sum(),
        rare=share.filter(pl.col("rows") < 2.5).sum(),  # Such codes come and go by chance.
    )
    return [
        periods[later["place"]]
        for earlier, later in itertools.pairwise(by_place.sort("place").rows(named=True))
        if earlier["is_recoded"] != later["is_recoded"]
        or (
            later["is_recoded"]
            and min(earlier["ending"], later["beginning"])
            > min(0.005 + 2 * max(earlier["rare"], later["rare"]), 0.9)
        )
    ]


def _judge(
    series: pl.DataFrame, keys: list[str], periods: list[Any], revisions: Sequence[Any]
) -> pl.DataFrame:
    places = pl.DataFrame(
        {
            "period": pl.Series(periods, dtype=series["period"].dtype),
            "is_revision": [period in revisions for period in periods],
        }
    )
    listing = series.select(pl.selectors.by_name(*keys, "code")).unique().sort(pl.all())
    grid = listing.with_row_index("place").join(places, how="cross", maintain_order="left_right")
    grid = grid.join(
        series, [*keys, "code", "period"], "left", nulls_equal=True, maintain_order="left"
    )
    if series["empty"].count():  # A code that a period lacks has a share of 0 there, but no mean.
        grid = grid.with_columns(
            pl.when(pl.col("empty").is_not_null())
            .then(pl.col("after", "se", "low", "high"))
            .otherwise(0)
        )
    if series["before"].count():
        grid = grid.with_columns(pl.col("before").fill_null(0))
    # A code with no rows shows no variance, but would have had some at the two periods' mean.
    per_unit = (pl.col("sampling").sum() / pl.col("after").abs().sum()).over([*keys, "period"])
    grid = grid.with_columns(sampling=per_unit * (series["empty"].count() > 0))
    level = (pl.col("after") + pl.col("after").shift()).abs() / 2
    noise = sum(
        pl.col("se").shift(lag).pow(2).clip(level * pl.col("sampling").shift(lag).fill_nan(0))
        for lag in (0, 1)
    )
    jumps = {
        f"jump_{side}": pl.when("is_revision").then(pl.col(side).diff().abs().over("place"))
        for side in ("before", "after")
    }
    return (
        grid.with_columns(**jumps)
        .with_columns(z=(pl.col("jump_after") / noise**0.5).over("place").fill_nan(None))
        .with_columns(pl.col("z", *jumps).sort_by("z", "jump_after").last().over("place"))
        .sort("z", "jump_after", descending=True, nulls_last=True, maintain_order=True)
        .select(pl.selectors.by_name(*keys, *BREAK_COLUMNS))
    )
