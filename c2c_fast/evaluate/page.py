"""A report as one HTML page."""

from importlib import resources
from typing import Any

import polars as pl

from c2c_fast.errors import import_extra
from c2c_fast.evaluate import text
from c2c_fast.evaluate.charts import draw_charts
from c2c_fast.evaluate.report import Report
from c2c_fast.methods.registry import BASELINES

_GROUPS_SHOWN = 8


def render(report: Report) -> str:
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
            model=model,
            helped=changes.filter(pl.col("total") < 0).head(_GROUPS_SHOWN).rows(named=True),
            hurt=changes.filter(pl.col("total") > 0).reverse().head(_GROUPS_SHOWN).rows(named=True),
            number=text.number,
            difference=text.difference,
        )
    )


def _main_model(report: Report) -> Any:
    """Return the recommended method or, if that is a baseline, the best one that is not."""
    ranked = report.overall.drop_nulls("log_loss").sort("log_loss")["method"]
    return next((name for name in [report.recommended, *ranked] if name not in BASELINES), None)


def _changes(report: Report, model: str | None) -> pl.DataFrame:
    """Return the groups by what a model adds to their summed log loss, the most helped first."""
    own, freq = (report.groups.filter(method=name) for name in (model or "freq", "freq"))
    return (
        own.with_columns(freq=freq["log_loss"])
        .with_columns(total=(pl.col("log_loss") - pl.col("freq")) * pl.col("n_test"))
        .drop_nulls("total")
        .sort("total", "group")
    )
