"""From each method's sums to the tables of a `Report`."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import ratio
from c2c_fast.metrics.formulas import METRICS, mean_difference
from c2c_fast.parallel.threads import map_in_threads

OK = "ok"
# A group with one of these two statuses keeps its naive figures, which need no rows.
NO_TEST_ROWS, FEW_TRAINING_ROWS = "no test rows", "fewer than 5 training rows"
# The metrics whose differences get standard errors.
COMPARED = ("log_loss", "brier_multi", "accuracy")


@dataclass(frozen=True)
class MetricSums:
    """One method's sums over some test cases."""

    complexity: int
    by_group: pl.DataFrame  # weighted sums of the metrics, by the group's number
    losses: Array  # COMPARED × cases
    surplus: Array  # per code: expected weight less true weight
    chance: Array  # per code: the variance that the test rows' own luck gives that surplus
    calibration: Array  # (weight, confidence, hits) × levels of confidence
    histogram: Array

    @classmethod
    def merge(cls, parts: Sequence["MetricSums"]) -> "MetricSums":
        if len(parts) == 1:
            return parts[0]
        return cls(
            parts[0].complexity,
            pl.concat(part.by_group for part in parts).group_by("number").sum().sort("number"),
            np.hstack([part.losses for part in parts]),
            np.sum([part.surplus for part in parts], axis=0),
            np.sum([part.chance for part in parts], axis=0),
            np.sum([part.calibration for part in parts], axis=0),
            np.sum([part.histogram for part in parts], axis=0),
        )


def misplaced_in_rows(splits: Sequence[MetricSums]) -> float:
    """Return the weight that the test rows' totals have under the wrong code."""
    return float(sum(np.abs(split.surplus).sum() for split in splits) / 2)


def misplaced_beyond_chance(splits: Sequence[MetricSums]) -> float:
    """Return the part of that which is the model's, and would remain among many new rows.

    Splits are not pooled, since each one's training rows are the others' test rows, and their
    errors would cancel.
    """
    squares = np.sum([split.surplus**2 for split in splits], axis=0)
    chance = np.sum([split.chance for split in splits], axis=0)
    lasting = 1 - ratio(np.sqrt(chance).sum(), ratio(squares, np.sqrt(chance)).sum())
    return misplaced_in_rows(splits) * float(np.sqrt(lasting.clip(0)))


@dataclass(frozen=True, eq=False, repr=False)
class Tables:
    """The figures of a `Report`, which describes them."""

    groups: pl.DataFrame
    summary: pl.DataFrame
    overall: pl.DataFrame
    calibration: pl.DataFrame
    weights: pl.DataFrame
    review: pl.DataFrame
    best: str | None
    recommended: str | None
    design: str
    notes: tuple[str, ...]


def build_tables(
    groups: pl.DataFrame,
    figures: dict[str, MetricSums],
    misplaced: Sequence[float | None],
    weight: Array,
    unit: Array,
    design: str,
    notes: tuple[str, ...],
) -> Tables:
    """Make the tables. Each case has a `weight`, and a `unit` that standard errors cluster by."""
    sums = pl.concat(
        own.by_group.with_columns(method=pl.lit(name)) for name, own in figures.items()
    )
    methods = pl.DataFrame({"method": list(figures)})
    by_group = _by_group(groups.join(methods, how="cross", maintain_order="left_right"), sums)
    comparison = _Comparison(figures, weight, unit)
    overall = comparison.with_differences(_overall(methods, sums, misplaced))
    best, recommended = comparison.choose(overall)
    return Tables(
        by_group,
        _summary(by_group),
        overall,
        *_distributions(figures),
        pl.concat(itertools.starmap(_review, figures.items())),
        best,
        recommended,
        design,
        notes,
    )


def _by_group(grid: pl.DataFrame, sums: pl.DataFrame) -> pl.DataFrame:
    even = 1 / pl.col("k")
    is_naive = (pl.col("method") == "naive") & pl.col("status").is_in(
        [NO_TEST_ROWS, FEW_TRAINING_ROWS]
    )
    guess = pl.when(is_naive).then(even)
    naive = grid.with_columns(p=guess, hit=guess, squares=guess).select(**METRICS)
    has_failed = (pl.col("status") == OK) & pl.col("weight").is_null()
    # Rows of a skipped group may count among all rows, but are too few to speak for the group.
    sums = sums.join(grid.filter(status=OK), "number", "semi")
    return grid.join(sums, ["number", "method"], "left", maintain_order="left").select(
        "group",
        pl.selectors.by_name("title", require_all=False),
        "method",
        "k",
        "n_train",
        pl.col("n_test").fill_null(0).cast(pl.Int64),
        pl.when(has_failed).then(pl.lit("the method failed")).otherwise("status").alias("status"),
        *((pl.col(metric) / pl.col("weight")).fill_null(naive[metric]) for metric in METRICS),
    )


def _summary(by_group: pl.DataFrame) -> pl.DataFrame:
    n_methods = by_group["method"].n_unique()

    def beats(baseline: str) -> pl.Series:
        theirs = by_group.filter(method=baseline)["accuracy"].gather(
            np.arange(by_group.height) // n_methods
        )
        return by_group["accuracy"] > theirs + 1e-12

    return (
        by_group.with_columns(beats_naive=beats("naive"), beats_freq=beats("freq"))
        .group_by("method", maintain_order=True)
        .agg(
            pl.col(*METRICS, "beats_naive", "beats_freq").mean(),
            skipped=pl.col("accuracy").is_null().mean(),
        )
    )


def _overall(
    methods: pl.DataFrame, sums: pl.DataFrame, misplaced: Sequence[float | None]
) -> pl.DataFrame:
    return methods.join(
        sums.group_by("method").sum(), "method", "left", maintain_order="left"
    ).select(
        "method",
        pl.col("n_test").fill_null(0).cast(pl.Int64),
        pl.col(*METRICS) / pl.col("weight"),
        totals_error=pl.lit(pl.Series(misplaced, dtype=pl.Float64)) / pl.col("weight"),
        confidence=pl.col("confidence") / pl.col("weight"),
    )


def _distributions(figures: dict[str, MetricSums]) -> tuple[pl.DataFrame, pl.DataFrame]:
    calibration, weights = [], []
    for name, own in figures.items():
        tenths = own.calibration.reshape(3, 10, -1).sum(axis=2)
        weight, confidence, hits = tenths[:, tenths[0] > 0]
        levels = {
            "confidence": confidence / weight,
            "accuracy": hits / weight,
            "share": weight / weight.sum(),
        }
        calibration.append(
            pl.DataFrame({"method": pl.Series([name] * len(weight), dtype=pl.String), **levels})
        )
        edges = np.linspace(0, 1, len(own.histogram) + 1)
        share = own.histogram / (own.histogram.sum() or 1)
        weights.append(
            pl.DataFrame({"method": name, "low": edges[:-1], "high": edges[1:], "share": share})
        )
    return pl.concat(calibration), pl.concat(weights)


def _review(name: str, sums: MetricSums) -> pl.DataFrame:
    weight, _, hits = np.cumsum(sums.calibration[:, ::-1], axis=1)[:, ::-1]
    return pl.DataFrame(
        {
            "method": name,
            "threshold": np.arange(len(weight)) / len(weight),
            "coded": ratio(weight, weight[0]),
            "accuracy": np.where(weight > 0, ratio(hits, weight), np.nan),
        },
        nan_to_null=True,
    )


@dataclass(frozen=True)
class _Comparison:
    figures: dict[str, MetricSums]
    weight: Array
    unit: Array
    _known: dict[tuple[str, str, str], tuple[float, float]] = field(default_factory=dict)

    def gap(self, name: str, other: str, metric: str) -> tuple[float, float]:
        """Return how much higher a method's metric is than another's, and the standard error."""
        if name == other and len(self.weight):
            return 0.0, 0.0
        if (other, name, metric) in self._known:
            difference, error = self._known[other, name, metric]
            return -difference, error
        ours, theirs = (self.figures[each].losses[COMPARED.index(metric)] for each in (name, other))
        self._known[name, other, metric] = mean_difference(ours, theirs, self.weight, self.unit)
        return self._known[name, other, metric]

    def with_differences(self, overall: pl.DataFrame) -> pl.DataFrame:
        """Add each method's differences from `freq`."""
        cells = list(itertools.product(COMPARED, self.figures))
        gaps = list(map_in_threads(lambda cell: self.gap(cell[1], "freq", cell[0]), cells))
        by_metric = np.reshape(gaps, (len(COMPARED), -1, 2))
        return overall.with_columns(
            pl.Series(f"{metric}_{ending}", values, nan_to_null=True)
            for metric, own in zip(COMPARED, by_metric, strict=True)
            for ending, values in zip(("diff", "se"), own.T, strict=True)
        )

    def choose(self, overall: pl.DataFrame) -> tuple[str | None, str | None]:
        """Return the method with the least log loss, and the simplest within noise of it."""
        # A method that left some rows unscored may have left the hard ones.
        complete = overall.filter(pl.col("n_test") == pl.col("n_test").max()).drop_nulls("log_loss")
        ranked = complete.sort("log_loss", maintain_order=True)["method"].to_list()
        if not ranked:
            return None, None

        def is_close(name: str) -> bool:
            gaps = (self.gap(name, ranked[0], metric) for metric in ("log_loss", "brier_multi"))
            return not any(difference > 2 * error + 1e-7 for difference, error in gaps)

        # Equal shares are no simpler to use than frequencies, and are far more often wrong.
        by_simplicity = sorted(
            ranked, key=lambda name: (name != "freq", self.figures[name].complexity)
        )
        return ranked[0], next(filter(is_close, by_simplicity))
