"""Every per-row loss, as a Polars expression over a few numbers per row.

``p`` is the probability of the true code, ``hit`` is 1 if the best code is the true one, and
``squares`` is the sum of the row's squared probabilities. ``residual`` is truth less prediction.
"""

import polars as pl

# A probability below this counts as zero, and the log loss is clipped to it.
FLOOR = 1e-6

_p, _residual = pl.col("p"), pl.col("residual")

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
    "LL": _p.log(),
    "mLL": _p.log(),
    "dev": -2 * _p.log(),
    "mse": METRICS["brier"],
    "sse": METRICS["brier"],
    "class_error": 1 - METRICS["accuracy"],
}
# The others are averaged.
SUMMED_ERRORS = ("sse", "LL", "dev")
