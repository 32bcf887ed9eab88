"""Confidence intervals that stay within what is possible."""

from typing import NamedTuple

import numpy as np

from c2c_fast.kernels import Array

# With fewer degrees of freedom, as for the mean of one row, only the bounds are known.
_LEAST_DOF = 0.5
_FEW_EVENTS = 5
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
    trials: Array | float = np.inf  # if it is a rate: the rows that it is worth


def interval(figure: Figure, confidence: float) -> tuple[Array, ...]:
    """Return the estimate, its standard error, the part from recoding, and the interval's ends.

    Near a bound the interval leans away from it, as one on the scale of square roots would.
    """
    from scipy.special import ndtri, stdtrit

    _, estimate, sampling, recoding, dof, floor, ceiling, trials = figure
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
    # A rate with few events shows too little variance, so it gets at least Wilson's interval.
    with np.errstate(divide="ignore", invalid="ignore"):
        pull = ndtri((1 + confidence) / 2) ** 2 / np.asarray(trials)
        half = np.sqrt(pull * (estimate * (1 - estimate) + pull / 4))
        ends = [(estimate + pull / 2 + side * half) / (1 + pull) for side in (-1, 1)]
        is_rare = np.minimum(estimate, 1 - estimate) * trials < _FEW_EVENTS
    is_rare &= np.isfinite(trials)
    low, high = (
        np.where(is_rare, wider(own, end.clip(0, 1)), own)
        for own, end, wider in zip((low, high), ends, (np.minimum, np.maximum), strict=True)
    )
    return estimate, np.sqrt(variance), np.sqrt(recoding + missing), low, high
