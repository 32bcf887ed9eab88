"""Breaks in series: each code's share by period, before and after harmonising."""

from typing import Any

import polars as pl

from c2c_fast.apply import names
from c2c_fast.apply.pruning import main_column
from c2c_fast.encoding.codes import CodeList
from c2c_fast.encoding.frames import Table, as_eager, as_frame, require_column, require_numeric
from c2c_fast.encoding.text import as_text
from c2c_fast.errors import require_integer
from c2c_fast.evaluate.page import altair, chart_of


def breaks(
    harmonized: Table,
    code: str = "code",
    time: str = "year",
    *,
    weight: str | None = None,
    column: str | None = None,
) -> pl.DataFrame:
    """Return each code's share of each period, before and after harmonising, largest jumps first.

    The columns are ``code``, ``period``, the shares ``before`` and ``after``, and the code's
    largest change between consecutive periods, ``jump_before`` and ``jump_after``. A large
    ``jump_after`` at a revision is a break that harmonising did not mend.

    Parameters
    ----------
    harmonized
        The result of `harmonize`, or stacked results of `predict` or `draw`.
    code, time
        The columns of original codes and of periods.
    weight
        The column of survey weights.
    column
        The probabilities to use; by default those of the first method that is no baseline.
    """
    rows = as_frame(harmonized, "harmonized").lazy()
    schema, amount = rows.collect_schema(), pl.lit(1.0)
    for name, role in ((code, "`code`"), (time, "`time`"), (names.CODE, "the harmonised code")):
        require_column(schema, name, role)
    if column is None and names.weight_columns(schema):
        column = main_column(schema)
    for factor, role in ((column, "`column`"), (weight, "`weight`")):
        if factor is not None:
            require_numeric(schema, factor, role)
            amount = amount * pl.col(factor)
    flows = (
        rows.select(period=time, before=code, after=names.CODE, amount=amount)
        .group_by("period", "before", "after")
        .sum()
        .collect()
    )
    share = pl.col("amount") / pl.col("amount").sum().over("period")
    known = CodeList.of(flows["after"])
    before = known.with_null.gather(known.find(flows["before"])).fill_null(as_text(flows["before"]))
    flows = flows.with_columns(before=before, amount=share)
    sides = ("before", "after")
    long = (
        pl.concat(
            [flows.select("period", code=side, **{side: pl.col("amount")}) for side in sides],
            how="diagonal",
        )
        .group_by("code", "period")
        .sum()
    )
    grid = long.select("code").unique().join(long.select("period").unique(), how="cross")
    return (
        grid.join(long, ["code", "period"], "left", nulls_equal=True)
        .with_columns(pl.col(sides).fill_null(0))
        .sort("code", "period")
        .with_columns(pl.col(sides).diff().abs().max().over("code").name.prefix("jump_"))
        .sort("jump_after", "jump_before", descending=True, maintain_order=True)
    )


def plot_breaks(table: Table, top: int = 6) -> Any:
    """Return an Altair chart of the first `top` codes in a table from `breaks`.

    It shows in a notebook, and its ``save`` method writes SVG, PNG or HTML.
    """
    require_integer("top", top, 1)
    alt, shares = altair(), as_eager(table, "table")
    for name in ("code", "period", "before", "after"):
        require_column(shares.schema, name, "a column of c2c.breaks")
    shares = shares.with_columns(pl.col("code").fill_null("(no code)"))
    codes = shares["code"].unique(maintain_order=True).head(top)
    lines = (
        shares.filter(pl.col("code").is_in(codes.implode()))
        .sort("period")
        .with_columns(pl.col("period").cast(pl.String))
        .unpivot(["before", "after"], index=["code", "period"], variable_name="series")
    )
    colours = alt.Scale(domain=["before", "after"], range=["#8a8f98", "#d9730d"])
    return (
        chart_of(lines)
        .mark_line(point=True)
        .encode(
            x=alt.X("period:O", sort=None, title=None),
            y=alt.Y("value:Q", title="Share", axis=alt.Axis(format="%")),
            color=alt.Color("series:N", scale=colours, title="Harmonising"),
            facet=alt.Facet("code:N", sort=codes.to_list(), columns=3, title=None),
        )
        .properties(width=180, height=120)
    )
