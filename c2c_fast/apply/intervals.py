"""Confidence intervals that stay within what is possible."""

from typing import NamedTuple

import numpy as np

from c2c_fast.kernels import Array

# With fewer degrees of freedom, as for the mean of one row, only the bounds are known.
_LEAST_DOF = 0.5
_INVERSE_DOF = np.linspace(0, 1 / _LEAST_DOF, 257)


class Figure(NamedTuple):
    """One statistic for each row of a table, with its two variances and its bounds."""

    statistic: str
    estimate: Array
    sampling: Array
    recoding: Array
    dof: Array | float  # of the sampling variance
    floor: Array | float
    ceiling: Array | float


def interval(figure: Figure, confidence: float) -> tuple[Array, ...]:
    """Return the estimate, its standard error, the part from recoding, and the interval's ends.

    Near a bound the interval leans away from it, as one on the scale of square roots would.
    """
    from scipy.special import stdtrit

    _, estimate, sampling, recoding, dof, floor, ceiling = figure
    missing = 0 * estimate
    variance = sampling + recoding + missing
    with np.errstate(divide="ignore", invalid="ignore"):
        # Satterthwaite's rule; the variance from recoding counts as known.
        inverse_dof = np.nan_to_num(sampling / variance) ** 2 / np.maximum(dof, _LEAST_DOF)
        quantiles = np.log(stdtrit(np.minimum(1 / _INVERSE_DOF, 1e9), (1 + confidence) / 2))
        reach = np.exp(np.interp(inverse_dof, _INVERSE_DOF, quantiles)) * np.sqrt(variance)
        below, above = (
            np.maximum(gap, 1e-9 * reach) for gap in (estimate - floor, ceiling - estimate)
        )
        lean = np.clip(np.nan_to_num(reach / 4 * (1 / below - 1 / above)), -0.5, 0.5) * reach
    reach = np.where(np.less(dof, _LEAST_DOF), np.inf + 0 * reach, reach)
    low = np.minimum(np.maximum(estimate + lean - reach, floor), estimate)
    high = np.maximum(np.minimum(estimate + lean + reach, ceiling), estimate)
    return estimate, np.sqrt(variance), np.sqrt(recoding + missing), low, high
