"""A report as one HTML page, with charts that Vega-Lite draws as static SVG."""

from importlib import resources
from typing import Any

import polars as pl

from c2c_fast.errors import import_extra
from c2c_fast.evaluate import text
from c2c_fast.evaluate.tables import Tables
from c2c_fast.methods.registry import BASELINES

_GROUPS_SHOWN = 8


def render(report: Tables) -> str:
    """Fill in the template, which escapes every value but the charts."""
    jinja = import_extra("jinja2", "report", "The HTML report")
    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template = jinja.Environment(autoescape=True, undefined=jinja.StrictUndefined).from_string(
        source
    )
    model = _main_model(report)
    changes = _changes(report, model)
    return str(
        template.render(
            report=report,
            scope=text.scope(report.groups, report.design),
            methods=list(
                zip(report.overall.rows(named=True), report.summary.rows(named=True), strict=True)
            ),
            charts=draw_charts(report) if report.best else None,
            has_totals=report.overall["totals_error"].count() > 0,
            model=model,
            helped=changes.filter(pl.col("total") < 0).head(_GROUPS_SHOWN).rows(named=True),
            hurt=changes.filter(pl.col("total") > 0).reverse().head(_GROUPS_SHOWN).rows(named=True),
            number=text.number,
            difference=text.difference,
        )
    )


def _main_model(report: Tables) -> str | None:
    """Return the recommended method or, if that is a baseline, the best one that is not."""
    ranked = report.overall.drop_nulls("log_loss").sort("log_loss")["method"]
    return next((name for name in [report.recommended, *ranked] if name not in BASELINES), None)


def _changes(report: Tables, model: str | None) -> pl.DataFrame:
    """Return the groups by what a model adds to their summed log loss, the most helped first."""
    own, freq = (report.groups.filter(method=name) for name in (model or "freq", "freq"))
    return (
        own.with_columns(freq=freq["log_loss"])
        .with_columns(total=(pl.col("log_loss") - pl.col("freq")) * pl.col("n_test"))
        .drop_nulls("total")
        .sort("total", "group")
    )


_WIDTH, _MOST_LINES = 340, 6
BLUE, ORANGE, GREY = "#3b6ea8", "#d9730d", "#8a8f98"


def altair() -> Any:
    """Return the chart library."""
    return import_extra("altair", "report", "Drawing a chart")


def chart_of(table: pl.DataFrame) -> Any:
    """Start a chart of a table."""
    return altair().Chart({"values": table.to_dicts()})


def as_svg(chart: Any) -> str:
    """Draw a chart. Vega escapes the text in it."""
    convert = import_extra("vl_convert", "report", "Drawing a chart")
    styled = chart.configure_view(stroke=None).configure_axis(
        gridColor="#eee", titleFontWeight="normal"
    )
    return str(convert.vegalite_to_svg(styled.to_dict(validate=False), allowed_base_urls=[]))


def draw_charts(report: Tables) -> dict[str, str]:
    """Return each chart by name."""
    ranked = report.overall.drop_nulls("log_loss").sort("log_loss")["method"].to_list()
    shown = list(dict.fromkeys([report.recommended, "freq", *(m for m in ranked if m != "naive")]))[
        :_MOST_LINES
    ]
    charts = {
        "methods": _methods(report),
        "calibration": _calibration(
            report.calibration.filter(pl.col("method").is_in(shown)), shown
        ),
        "review": _review(report.review.filter(pl.col("method").is_in(shown)), shown),
        "candidates": _candidates(report.groups.filter(method="freq")),
        "weights": _weights(report.weights.filter(pl.col("method").is_in(shown)), shown),
    }
    return {name: as_svg(chart) for name, chart in charts.items()}


def _methods(report: Tables) -> Any:
    alt = altair()
    gap = pl.col("log_loss_diff")
    error = pl.col("log_loss_se").fill_null(0)
    table = report.overall.drop_nulls("log_loss").sort("log_loss")
    base = chart_of(
        table.select(
            "method",
            gap=gap,
            low=gap - 2 * error,
            high=gap + 2 * error,
            chosen=pl.col("method") == report.recommended,
        )
    ).encode(
        y=alt.Y("method:N", sort=None, title=None),
        color=alt.Color(
            "chosen:N", scale=alt.Scale(domain=[True, False], range=[ORANGE, BLUE]), legend=None
        ),
    )
    title = "Log loss compared with freq (lower is better)"
    bars = base.mark_rule(strokeWidth=2).encode(x=alt.X("low:Q", title=title), x2="high:Q")
    points = base.mark_point(filled=True, size=70, opacity=1).encode(x="gap:Q")
    zero = chart_of(pl.DataFrame({"gap": [0]})).mark_rule(color=GREY).encode(x="gap:Q")
    return (zero + bars + points).properties(width=_WIDTH, height=alt.Step(24))


def _by_method(shown: list[str | None]) -> Any:
    return altair().Color(
        "method:N", sort=shown, title=None, legend=altair().Legend(orient="top", columns=3)
    )


def _calibration(levels: pl.DataFrame, shown: list[str | None]) -> Any:
    alt = altair()
    x, y = (
        axis(f"{name}:Q", scale=alt.Scale(domain=[0, 1]), title=title)
        for axis, name, title in (
            (alt.X, "confidence", "Probability of the best code"),
            (alt.Y, "accuracy", "Share right"),
        )
    )
    ideal = chart_of(pl.DataFrame({"confidence": [0, 1], "accuracy": [0, 1]})).mark_line(
        color=GREY, strokeDash=[4, 4]
    )
    lines = (
        chart_of(levels.filter(pl.col("share") >= 0.002))
        .mark_line(point=True)
        .encode(color=_by_method(shown))
    )
    return (ideal.encode(x, y) + lines.encode(x, y)).properties(width=_WIDTH, height=_WIDTH - 60)


def _review(review: pl.DataFrame, shown: list[str | None]) -> Any:
    alt, percent = altair(), altair().Axis(format="%")
    base = chart_of(review.filter(pl.col("coded") >= 0.01)).encode(
        x=alt.X(
            "coded:Q", title="Share of rows coded", axis=percent, scale=alt.Scale(domain=[0, 1])
        ),
        y=alt.Y(
            "accuracy:Q", title="Share of those right", axis=percent, scale=alt.Scale(zero=False)
        ),
        color=_by_method(shown),
    )
    marked = base.transform_filter(
        alt.FieldOneOfPredicate("threshold", [0.5, 0.7, 0.9])
    ).transform_filter(alt.FieldEqualPredicate(shown[0], "method"))
    labels = marked.mark_text(dx=12, dy=-8).encode(text="threshold:Q")
    chart = base.mark_line() + marked.mark_point(filled=True, opacity=1) + labels
    return chart.properties(width=_WIDTH, height=_WIDTH - 60)


def _candidates(groups: pl.DataFrame) -> Any:
    alt, k = altair(), pl.col("k")
    low = pl.when(k < 4).then(k).otherwise(2 ** k.log(2).floor()).cast(pl.Int64)
    label = (
        pl.when(pl.col("low") < 4)
        .then(pl.format("{}", "low"))
        .otherwise(pl.format("{}-{}", "low", 2 * pl.col("low") - 1))
    )
    counts = groups.group_by(low=low).len("groups").sort("low").with_columns(label=label)
    bars = chart_of(counts).mark_bar(color=BLUE)
    return bars.encode(
        x=alt.X("label:N", sort=None, title="Candidates", axis=alt.Axis(labelAngle=0)),
        y=alt.Y("groups:Q", title="Groups", axis=alt.Axis(tickMinStep=1)),
    ).properties(width=_WIDTH, height=220)


def _weights(bins: pl.DataFrame, shown: list[str | None]) -> Any:
    alt = altair()
    lines = chart_of(bins.with_columns(middle=(pl.col("low") + pl.col("high")) / 2)).mark_line()
    return lines.encode(
        x=alt.X("middle:Q", title="Probability of a candidate"),
        y=alt.Y(
            "share:Q",
            title="Share of candidates (square-root scale)",
            scale=alt.Scale(type="sqrt"),
            axis=alt.Axis(format="%"),
        ),
        color=_by_method(shown),
    ).properties(width=_WIDTH, height=_WIDTH - 60)
