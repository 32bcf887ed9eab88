"""Standard errors for regressions on recoded rows. Neither way covers error in the weights."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from c2c_fast.apply import names
from c2c_fast.encoding.frames import Table, as_frame, require_column
from c2c_fast.errors import InputError, listed
from c2c_fast.kernels import Array


def correct_df(result: Any, original: int | Table) -> pl.DataFrame:
    """Correct a statsmodels fit on expanded rows, which counts each candidate as an observation.

    Standard errors are multiplied by √(df of the expanded fit / df of the original rows). Returns
    a row per ``term``: ``estimate``, ``std_error``, ``statistic``, ``df``, ``p_value``, and the 95%
    interval from ``low`` to ``high``.

    Parameters
    ----------
    result
        A fit weighted by the probabilities, with ordinary standard errors.
    original
        The number of original rows in the fit, or the expanded table to count them in.

    Raises
    ------
    InputError
        For a fit with clustered or robust errors, or a fixed scale, which this would make wrong.
    """
    terms, estimate, error = _coefficients(result)
    if getattr(result, "cov_type", "nonrobust") != "nonrobust":
        raise InputError(
            f"The fit has cov_type={result.cov_type!r}. Errors clustered by index_c2c or by person "
            "are right as they are, and correcting them would count the expansion twice. Use "
            "those, or pass a fit with ordinary errors."
        )
    dof = _count_original(result, original) - np.linalg.matrix_rank(result.model.exog)
    if not 0 < dof <= result.df_resid + 0.5:
        raise InputError(
            f"That leaves {dof:,} degrees of freedom, but the expanded fit has "
            f"{result.df_resid:,.0f}. Pass the number of rows before they were expanded."
        )
    if getattr(result, "scale", 1) == 1 and dof < result.df_resid - 0.5:
        raise InputError(
            "The fit has a fixed scale, as logit and Poisson models do, so its errors do not rest "
            "on degrees of freedom. Cluster them by index_c2c, or use c2c.pool_draws."
        )
    return _table(
        terms,
        estimate,
        error * np.sqrt(result.df_resid / dof),
        np.full(len(terms), dof),
        result,
    )


def _count_original(result: Any, original: int | Table) -> int:
    if isinstance(original, int | numbers.Real):
        return int(float(original))
    rows = as_frame(original, "original").lazy()
    require_column(rows.collect_schema(), names.INDEX, "the index of expanded rows")
    n_rows, n_original = rows.select(pl.len(), pl.col(names.INDEX).n_unique()).collect().row(0)
    if n_rows != len(result.model.exog):
        raise InputError(
            f"The table has {n_rows:,} rows but the fit used {len(result.model.exog):,}. "
            "Pass only the rows that it used, or their original number."
        )
    return int(n_original)


def pool_draws(results: Iterable[Any]) -> pl.DataFrame:
    """Combine statsmodels fits on several `Model.draw` results by Rubin's rules.

    The degrees of freedom are Barnard and Rubin's. Returns the columns of `correct_df`.
    """
    fits = list(results) if isinstance(results, Iterable) else []
    if len(fits) < 2:
        raise InputError("Pass the fits of at least two draws, each made with another seed.")
    terms, estimates, errors = zip(*map(_coefficients, fits), strict=True)
    if any(own != terms[0] for own in terms):
        differing = set().union(*terms) - set(terms[0]).intersection(*terms)
        raise InputError(
            f"The fits differ in their terms, such as {listed(sorted(differing))}: a rare code is "
            "missing from some draws. Merge rare codes, or fix the levels in the formula."
        )
    n_draws = len(fits)
    complete = float(np.mean([fit.df_resid for fit in fits]))
    between = (1 + 1 / n_draws) * np.var(estimates, axis=0, ddof=1)
    total = np.mean(np.square(errors), axis=0) + between
    lost = between / total
    observed = (complete + 1) / (complete + 3) * complete * (1 - lost)
    dof = 1 / (lost**2 / (n_draws - 1) + 1 / observed)
    return _table(terms[0], np.mean(estimates, axis=0), np.sqrt(total), dof, None)


def _coefficients(result: Any) -> tuple[list[str], Array, Array]:
    if (
        not all(hasattr(result, name) for name in ("params", "bse", "df_resid"))
        or np.ndim(result.params) != 1
    ):
        raise InputError(
            f"Pass the statsmodels result of a fit with one response, not {type(result).__name__}."
        )
    terms = getattr(result.params, "index", result.model.exog_names)
    return list(map(str, terms)), np.asarray(result.params), np.asarray(result.bse)


def _table(
    terms: list[str], estimate: Array, error: Array, dof: Array, result: Any
) -> pl.DataFrame:
    from scipy import stats

    law = stats.t(dof) if getattr(result, "use_t", True) else stats.norm()
    statistic, margin = estimate / error, law.ppf(0.975) * error
    return pl.DataFrame(
        {
            "term": terms,
            "estimate": estimate,
            "std_error": error,
            "statistic": statistic,
            "df": dof.astype(np.float64),
            "p_value": 2 * law.sf(np.abs(statistic)),
            "low": estimate - margin,
            "high": estimate + margin,
        }
    )
