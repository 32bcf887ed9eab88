"""A report in words, for the terminal."""

import textwrap
from collections.abc import Sequence

import polars as pl

from c2c_fast.errors import counted
from c2c_fast.evaluate.tables import Tables
from c2c_fast.methods.registry import BASELINES

_WIDTH = 96
_HEADINGS = {
    "log_loss": "log loss",
    "brier_multi": "Brier, all codes",
    "zero_rate": "truth ruled out",
    "totals_error": "error in totals",
}
_THRESHOLDS = [0.0, 0.5, 0.7, 0.8, 0.9, 0.95]


def recommend(overall: pl.DataFrame, best: str | None, recommended: str | None) -> str:
    """Say which method to use, and warn of those that are no better than a guess."""
    if best is None or recommended is None:
        return "No group could be scored, so no method can be recommended. It takes more rows."
    rows = {row["method"]: row for row in overall.drop_nulls("log_loss").iter_rows(named=True)}
    own, naive = rows[recommended], rows["naive"]
    advice = f"Use {recommended}: "
    if recommended == best:
        advice += f"it has the least log loss ({own['log_loss']:.3f})"
        if best != "freq" and own["log_loss_se"] is not None:
            advice += f", {-own['log_loss_diff']:.3f} ± {own['log_loss_se']:.3f} below that of freq"
    else:
        advice += (
            f"it is the simplest method within noise of the best, {best} "
            f"(log loss {own['log_loss']:.3f} against {rows[best]['log_loss']:.3f})"
        )
    poor = [
        name
        for name, row in rows.items()
        if name not in BASELINES
        and any(row[each] >= naive[each] for each in ("log_loss", "brier_multi"))
    ]
    warning = (
        f" Warning: {', '.join(poor)} did no better than naive, which is an equal split, by log "
        "loss or by the Brier score over all codes."
    )
    return f"{advice}.{warning if poor else ''}"


def number(value: float | None, form: str = ".4f") -> str:
    """Format a figure that may be missing."""
    return "-" if value is None else format(value, form)


def difference(row: dict[str, float | None], metric: str) -> str:
    """Format a difference from freq with its standard error."""
    return f"{number(row[f'{metric}_diff'], '+.4f')} ± {number(row[f'{metric}_se'])}"


def _table(title: str, heading: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    lines = [heading, *rows] if any(heading) else rows
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        "",
        title,
        *(
            "  " + "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
            for name, *cells in lines
        ),
    ]


def scope(groups: pl.DataFrame, design: str) -> str:
    """Say how rows were held out, and how many groups that scored."""
    own = groups.filter(method="freq")
    return f"{design}. {own['accuracy'].count():,} of {counted(own.height, 'group')} scored."


def describe(report: Tables, remarks: Sequence[str]) -> str:
    """Lay out the whole report."""
    groups, summary, overall, design = report.groups, report.summary, report.overall, report.design
    means, totals = summary.rows(named=True), overall.rows(named=True)
    baseline = groups.filter(method="freq")
    lines = [scope(groups, design)]
    for title, metric in (
        ("ACCURACY (higher is better)", "accuracy"),
        ("BRIER SCORE (of the true code, 0 to 1; lower is better)", "brier"),
        ("MEAN P(TRUE CLASS) (higher is better)", "mean_prob"),
    ):
        rows = [
            [a["method"], number(a[metric]), number(b[metric])]
            for a, b in zip(means, totals, strict=True)
        ]
        lines += _table(title, ["", "group mean", "all rows"], rows)
    models = [row for row in means if row["method"] not in BASELINES]
    wins = [
        [row["method"], number(row["beats_naive"], ".1%"), number(row["beats_freq"], ".1%")]
        for row in models
    ]
    lines += _table(
        "ACCURACY vs BASELINES (share of groups won)",
        ["", "beats naive", "beats freq"] if wins else [],
        wins,
    )
    lines += _table(
        "SKIPPED GROUPS", [], [[row["method"], number(row["skipped"], ".1%")] for row in means]
    )
    reasons = (
        baseline.filter(pl.col("status") != "ok")["status"]
        .value_counts()
        .sort("count", "status", descending=True)
    )
    lines += [f"    {counted(n, 'group')}: {reason}" for reason, n in reasons.iter_rows()]
    proper = ["log_loss", "brier_multi", "zero_rate"]
    proper += ["totals_error"] if overall["totals_error"].count() else []
    lines += _table(
        "PROPER SCORES (all rows; lower is better; choose on these)",
        ["", *map(_HEADINGS.__getitem__, proper), "log loss minus freq"],
        [
            [row["method"], *(number(row[each]) for each in proper), difference(row, "log_loss")]
            for row in totals
        ],
    )
    if report.recommended is not None:
        shown = report.review.filter(
            pl.col("threshold").is_in(_THRESHOLDS), method=report.recommended
        )
        lines += _table(
            f"REVIEW ({report.recommended}: code rows this sure, and review the rest)",
            ["confidence", "coded", "accuracy"],
            [
                [f"{own:.2f}", number(coded, ".1%"), number(right, ".1%")]
                for _, own, coded, right in shown.rows()
            ],
        )
    for remark in remarks:
        lines += ["", textwrap.fill(remark.replace("`", ""), _WIDTH)]
    return "\n".join(lines)
