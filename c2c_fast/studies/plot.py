"""`plot_breaks`: series with their bands, and a line at each revision."""

import textwrap
from typing import Any

import polars as pl

from c2c_fast.apply import names
from c2c_fast.encoding.frames import Table, as_eager, require_column
from c2c_fast.errors import require_integer
from c2c_fast.evaluate.page import GREY, ORANGE, altair
from c2c_fast.studies.breaks import BREAK_COLUMNS
from c2c_fast.studies.periods import in_order

# A saved page holds the data in a script, which "<" could end. So this character stands in for it
# there, and the chart turns it back.
_LESS_THAN = "\ue000"
_MOST_CHARACTERS = 36


def _as_label(parts: tuple[Any, ...], title: str | None = None) -> str:
    """Spell out control characters, which abort the library that draws."""
    text = ", ".join("(none)" if part is None else str(part) for part in parts)
    if title:
        text += f": {textwrap.shorten(title, _MOST_CHARACTERS, placeholder='…')}"
    shown = "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
    return shown.replace("<", _LESS_THAN)


def plot_breaks(table: Table, top: int = 6) -> Any:
    """Return an Altair chart of the first `top` series in a table from `breaks`.

    Each has its interval as a band, and a dashed line before the first period of each new scheme.

    Parameters
    ----------
    table
        The result of `breaks`.
    top
        The number of series to show.

    Returns
    -------
    altair.Chart
        It shows in a notebook, and its ``save`` method writes SVG, PNG or HTML.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> crosswalk = c2c.Crosswalk(c2c.datasets.trans())
    >>> series = c2c.harmonize(c2c.datasets.occup(), crosswalks={2010: crosswalk}, how="estimate")
    >>> c2c.plot_breaks(c2c.breaks(series), top=4).save("breaks.svg")
    """
    require_integer("top", top, 1)
    alt, series = altair(), as_eager(table, "table")
    for name in BREAK_COLUMNS:
        require_column(series.schema, name, "a column of c2c.breaks")
    keys = ["code", *series.columns[: series.columns.index("code")]]
    first = series.select(pl.selectors.by_name(*keys)).unique(maintain_order=True).head(top)
    shown = first.with_row_index("rank").join(series, keys, nulls_equal=True)
    place = {period: at for at, period in enumerate(in_order(series["period"]))}
    points = [
        {name: row[name] for name in ("rank", "before", "after", "low", "high", "is_revision")}
        | {
            "code": _as_label(tuple(row[key] for key in keys), row.get(names.TITLE)),
            "place": place[row["period"]],
        }
        | {"period": _as_label((row["period"],))}
        for row in shown.iter_rows(named=True)
    ]
    x = alt.X(
        "period:O",
        sort=alt.EncodingSortField("place", "min"),
        title=None,
        axis=alt.Axis(labelOverlap=True),
    )
    is_share = series["high"].fill_null(0).is_between(0, 1).all() and "variable" not in keys
    axis = alt.Axis(format="~%" if is_share else "~s")
    drawn = ["before", "after"] if series["before"].count() else ["after"]
    colours = alt.Scale(domain=drawn, range=[GREY, ORANGE][-len(drawn) :])
    legend = alt.Legend(title="Harmonising") if len(drawn) > 1 else None
    band = (
        alt.Chart()
        .mark_area(color=ORANGE, opacity=0.2)
        .encode(x, alt.Y("low:Q", title=None, axis=axis, scale=alt.Scale(zero=False)), y2="high:Q")
    )
    lines = (
        alt.Chart()
        .transform_fold(drawn, ["series", "value"])
        .mark_line(point=True)
        .encode(x, y="value:Q", color=alt.Color("series:N", scale=colours, legend=legend))
    )
    revisions = (
        alt.Chart()
        .transform_filter("datum.is_revision")
        .mark_rule(color=GREY, strokeDash=[4, 4], xOffset=-110 / len(place))
        .encode(x)
    )
    restored = {
        name: rf"replace(datum.{name}, regexp('\ue000', 'g'), '\u003c')"
        for name in ("code", "period")
    }
    return (
        alt.layer(band, lines, revisions, data={"values": points})
        .properties(width=220, height=130)
        .facet(
            alt.Facet("code:N", sort=alt.EncodingSortField("rank", "min"), title=None), columns=3
        )
        .transform_calculate(**restored)
        .resolve_scale(y="independent")
    )
