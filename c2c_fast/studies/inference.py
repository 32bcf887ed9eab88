"""Standard errors for regressions on recoded rows."""

import itertools
import numbers
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from c2c_fast.apply import names
from c2c_fast.encoding.frames import Table, as_frame, require_column
from c2c_fast.errors import InputError, listed, warn
from c2c_fast.kernels import Array
from c2c_fast.parallel.streams import collect


def correct_df(result: Any, original: int | Table) -> pl.DataFrame:
    """Correct a statsmodels fit on expanded rows, which counts each candidate as an observation.

    Standard errors are multiplied by √(df of the expanded fit / df of the original rows).

    Parameters
    ----------
    result
        A fit weighted by the probabilities, with ordinary standard errors.
    original
        The number of original rows, or the expanded table to count them in. Those that the fit
        left out for missing values are taken off.

    Returns
    -------
    DataFrame
        A row per ``term``: ``estimate``, ``std_error``, ``statistic``, ``df``, ``p_value``, and the
        95% interval from ``low`` to ``high``.

    Raises
    ------
    InputError
        For a fit with clustered or robust errors, or a fixed scale, which this would make wrong.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> import statsmodels.formula.api as smf
    >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "z"]})
    >>> rows = {"code": list("AABB"), "pay": [1.0, 2.0, 3.0, 6.0]}
    >>> model = c2c.Recoder(crosswalk=crosswalk).fit({"code": list("xyz")})
    >>> table = model.expand(rows).to_pandas()
    >>> fit = smf.wls("pay ~ 1", table, weights=table["wei_auto_c2c"]).fit()
    >>> round(c2c.correct_df(fit, table)["std_error"].item(), 2)
    1.08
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
    data, n_used = result.model.data, len(result.model.exog)
    left_out = list(getattr(data, "missing_row_idx", ()))
    if isinstance(original, int | numbers.Real):
        return _check_number(int(float(original)), getattr(data, "frame", None), left_out)
    rows = as_frame(original, "original").lazy()
    require_column(rows.collect_schema(), names.INDEX, "the index of expanded rows")
    index = collect(rows.select(names.INDEX)).to_series().to_numpy()
    if len(index) not in (n_used, n_used + len(left_out)):
        raise InputError(
            f"The table has {len(index):,} rows but the fit used {n_used:,}. Pass only the rows "
            "that it used."
        )
    return len(np.unique(np.delete(index, left_out if len(index) > n_used else [])))


def _check_number(given: int, frame: Any, left_out: list[int]) -> int:
    """Return the number of original rows that a fit used, if its `frame` bears out the `given`."""
    counts = []
    if frame is not None and names.INDEX in frame:
        index = np.asarray(frame[names.INDEX])
        counts.append((len(np.unique(index)), len(np.unique(np.delete(index, left_out)))))
    if frame is not None and names.REPEATS in frame:  # Stacked results repeat their indices.
        part = 1 / np.asarray(frame[names.REPEATS])
        counts.append((round(part.sum()), round(np.delete(part, left_out).sum())))
    for whole, used in counts:
        if given in (whole, used):
            return used
    if counts or left_out:
        found = f"rests on {counts[-1][1]:,} original rows" if counts else "left some rows out"
        raise InputError(
            f"The fit {found}, so {given:,} may count rows that it did not use, such as those with "
            "a missing outcome. In place of a number, pass the expanded table of the fit."
        )
    return given


def pool_draws(results: Iterable[Any]) -> pl.DataFrame:
    """Combine statsmodels fits, one for each imputation of `Model.draw`, by Rubin's rules.

    The degrees of freedom are Barnard and Rubin's.

    Parameters
    ----------
    results
        The fits, of which there are at least two.

    Returns
    -------
    DataFrame
        The columns of `correct_df`, for the terms that all fits have. A rare code's own term may be
        missing from some, and is left out. So, with a warning, are terms that are measured against
        different reference levels.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> import statsmodels.formula.api as smf
    >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "z"]})
    >>> rows = {"code": list("AABB"), "pay": [1.0, 2.0, 3.0, 6.0]}
    >>> model = c2c.Recoder(crosswalk=crosswalk).fit({"code": list("xyz")})
    >>> drawn = model.draw(rows, imputations=5).partition_by("imputation_c2c")
    >>> fits = [smf.ols("pay ~ I(g_new_c2c == 'z')", one.to_pandas()).fit() for one in drawn]
    >>> c2c.pool_draws(fits)["estimate"].round(2).to_list()
    [1.5, 3.0]
    """
    fits = list(results) if isinstance(results, Iterable) else []
    if len(fits) < 2:
        raise InputError("Pass the fits of at least two imputations: draw(imputations=20).")
    listings, all_estimates, all_errors = zip(*map(_coefficients, fits), strict=True)
    common = set(listings[0]).intersection(*listings)
    if unlike := common & _terms_of_unlike_references(fits):
        warn(
            f"The fits differ in a reference level, so {listed(sorted(unlike))} cannot be pooled. "
            "To pool them, name a common code as the reference: C(code, Treatment('...'))."
        )
    terms = [term for term in listings[0] if term in common - unlike]
    if not terms:
        raise InputError("The fits have no term in common. Fit one formula to every imputation.")
    places = [list(map({term: at for at, term in enumerate(own)}.get, terms)) for own in listings]
    estimates, errors = (
        [values[own] for values, own in zip(figures, places, strict=True)]
        for figures in (all_estimates, all_errors)
    )
    n_draws = len(fits)
    complete = float(np.mean([getattr(fit, "df_resid_inference", fit.df_resid) for fit in fits]))
    between = (1 + 1 / n_draws) * np.var(estimates, axis=0, ddof=1)
    total = np.mean(np.square(errors), axis=0) + between
    lost = between / total
    observed = (complete + 1) / (complete + 3) * complete * (1 - lost)
    dof = 1 / (lost**2 / (n_draws - 1) + 1 / observed)
    return _table(terms, np.mean(estimates, axis=0), np.sqrt(total), dof, None)


def _terms_of_unlike_references(fits: list[Any]) -> set[str]:
    """Return the contrasts of factors whose reference differs, and the terms that stand for it."""
    references, resting = defaultdict[str, set[Any]](set), defaultdict[str, set[str]](set)
    for fit in fits:
        data = fit.model.data
        design: Any = getattr(data, "model_spec", None) or getattr(data, "design_info", None)
        for term, parts in getattr(design, "term_codings", {}).items():
            for factor, coding in (own for part in parts for own in part.contrast_matrices.items()):
                levels = design.factor_infos[factor].categories
                references[factor.name()].update(
                    itertools.compress(levels, ~coding.matrix.any(axis=1))
                )
                margin = set(term.factors) - {factor}
                for other, columns in design.term_slices.items():
                    if other == term or set(other.factors) == margin:
                        resting[factor.name()].update(design.column_names[columns])
    return {term for name, own in references.items() if len(own) > 1 for term in resting[name]}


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
