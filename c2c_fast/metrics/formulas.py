"""Every per-row loss, as a Polars expression over a few numbers per row.

``p`` is the probability of the true code, ``hit`` is 1 if the best code is the true one, and
``squares`` is the sum of the row's squared probabilities. ``residual`` is truth less prediction.
"""

import math

import numpy as np
import polars as pl

from c2c_fast.kernels import Array
from c2c_fast.kernels.metrics import cluster_differences
from c2c_fast.kernels.pairs import safe_log

# A probability below this counts as zero, and the log loss is clipped to it.
FLOOR = 1e-6

_p, _residual = pl.col("p"), pl.col("residual")
# NumPy's logarithm is vectorised, and several times as fast as that of Polars.
_log_p = _p.map_batches(
    lambda p: pl.Series(safe_log(p.to_numpy()), nan_to_null=p.has_nulls()), pl.Float64
)

METRICS = {
    "accuracy": pl.col("hit"),
    "brier": (1 - _p) ** 2,
    "mean_prob": _p,
    # Expanding the square also charges for a true code that is no candidate.
    "brier_multi": pl.col("squares") - 2 * _p + 1,
    "log_loss": -_p.clip(FLOOR).log(),
    "zero_rate": (_p < FLOOR).cast(pl.Float64),
}

# Each error measure's term for a row. The first of each kind is its default.
REGRESSION_ERRORS = {"mse": _residual**2, "sse": _residual**2, "mad": _residual.abs()}
CLASSIFIER_ERRORS = {
    "LL": _log_p,
    "mLL": _log_p,
    "dev": -2 * _log_p,
    "mse": METRICS["brier"],
    "sse": METRICS["brier"],
    "class_error": 1 - METRICS["accuracy"],
}
# The others are averaged.
SUMMED_ERRORS = ("sse", "LL", "dev")


def mean_difference(ours: Array, theirs: Array, weight: Array, unit: Array) -> tuple[float, float]:
    """Return the weighted mean of `ours - theirs` and its standard error, clustered by unit.

    Rows where either is NaN are left out. With too few rows the results are NaN.
    """
    by_unit = np.zeros((int(unit.max(initial=0)) + 1, 2))
    mean, squares, total, n_units = cluster_differences(ours, theirs, weight, unit, by_unit)
    if n_units < 2:
        return mean, math.nan
    return mean, math.sqrt(squares * n_units / (n_units - 1)) / total
