"""One number for the error of predictions: of numbers, of probabilities or of bare classes."""

import math
from collections.abc import Mapping
from typing import Literal

import numpy as np
import polars as pl

from c2c_fast.encoding.codes import CodeList
from c2c_fast.encoding.text import as_text
from c2c_fast.errors import InputError, counted, listed, require_choice
from c2c_fast.kernels import Array
from c2c_fast.kernels.metrics import add_truths, keep_best
from c2c_fast.metrics.formulas import CLASSIFIER_ERRORS, REGRESSION_ERRORS, SUMMED_ERRORS
from c2c_fast.metrics.inputs import comparable, match_classes, require_same_length
from c2c_fast.parallel.streams import ROWS_PER_PART
from c2c_fast.parallel.threads import map_in_threads

_ROWS_AT_ONCE, _CACHED_CELLS = 4 * ROWS_PER_PART, 1 << 17
ERROR_TYPES = ("default", *{**REGRESSION_ERRORS, **CLASSIFIER_ERRORS})


class PredictionError(float):
    """A number that shows which `measure` it is, of how many rows, and how many had no truth."""

    measure: str
    n_rows: int
    n_left_out: int

    def __repr__(self) -> str:
        left_out = f" ({counted(self.n_left_out, 'row')} with no truth left out)"
        return f"{self.measure} = {float(self):.7g}{left_out if self.n_left_out else ''}"

    __str__ = __repr__


def choose_measure(error_type: str, is_classifier: bool) -> str:
    """Return the measure that `error_type` means for a kind of model, or refuse it."""
    require_choice("error_type", error_type, ERROR_TYPES)
    known = CLASSIFIER_ERRORS if is_classifier else REGRESSION_ERRORS
    if error_type == "default":
        return next(iter(known))
    if error_type not in known:
        kind = "a classifier" if is_classifier else "a regression"
        hint = "" if is_classifier else " For a classifier, pass a probability column per class."
        raise InputError(
            f"error_type={error_type!r} does not fit {kind}. Use {listed(known, 9)}.{hint}"
        )
    return error_type


def _sum_terms(rows: pl.LazyFrame, measure: str, is_classifier: bool) -> tuple[float, int]:
    engine: Literal["in-memory", "auto"] = "in-memory" if is_classifier else "auto"
    term = (CLASSIFIER_ERRORS if is_classifier else REGRESSION_ERRORS)[measure]
    if "weight" in rows.collect_schema():
        term = term * pl.col("weight") / pl.col("weight").mean()
    total, n_rows = rows.select(total=term.sum(), n_rows=pl.len()).collect(engine=engine).row(0)
    return total, n_rows


def _as_error(total: float, n_rows: int, measure: str, n_given: int) -> PredictionError:
    if not n_rows:
        raise InputError("No row has a true value, so there is nothing to score.")
    error = PredictionError(total if measure in SUMMED_ERRORS else total / n_rows)
    error.measure = measure
    error.n_rows = n_rows
    error.n_left_out = n_given - n_rows
    return error


def reduce_errors(
    rows: pl.LazyFrame, measure: str, is_classifier: bool, n_given: int
) -> PredictionError:
    """Sum or average a measure over rows with the columns of `formulas`, and perhaps a weight."""
    return _as_error(*_sum_terms(rows, measure, is_classifier), measure, n_given)


def _refuse_missing(n_missing: int) -> None:
    if n_missing:
        raise InputError(
            f"The prediction is missing or invalid for {counted(n_missing, 'row')} with a true "
            "value. Probabilities run from 0 to 1. Fill in missing features, or leave those rows "
            "out."
        )


def error_of_numbers(predicted: pl.Series, truth: pl.Series, error_type: str) -> PredictionError:
    """Score a regression."""
    measure = choose_measure(error_type, is_classifier=False)
    require_same_length(truth, len(predicted), "predictions")
    if not (truth.dtype.is_numeric() or truth.dtype in (pl.Boolean, pl.Null)):
        raise InputError(
            f"The predictions are numbers but the truth is {truth.dtype}. For a classifier, pass "
            "a frame with a probability column per class."
        )
    rows = pl.LazyFrame({"truth": truth, "predicted": predicted}).cast(pl.Float64)
    residual = pl.col("truth") - pl.col("predicted")
    if not truth.has_nulls() and not predicted.has_nulls():
        error = reduce_errors(rows.select(residual=residual), measure, False, len(truth))
        if not math.isnan(error):  # Looking for NaN first would cost a second pass.
            return error
    rows = rows.fill_nan(None).drop_nulls("truth")
    _refuse_missing(rows.select(pl.col("predicted").null_count()).collect().item())
    return reduce_errors(rows.select(residual=residual), measure, False, len(truth))


def error_of_probabilities(
    probabilities: Mapping[str, Array], truth: pl.Series, error_type: str
) -> PredictionError:
    """Score a classifier from a column per class. A class with no column has probability 0."""
    measure = choose_measure(error_type, is_classifier=True)
    names = as_text(pl.Series(list(probabilities), dtype=pl.String))
    if names.has_nulls() or names.is_duplicated().any():
        raise InputError(
            f"The columns {listed(probabilities)} do not each name a class of their own, once they "
            "are trimmed. Rename them."
        )
    columns = [
        column
        for _, column in sorted(
            zip(names, probabilities.values(), strict=True), key=lambda each: each[0]
        )
    ]
    require_same_length(truth, len(columns[0]) if columns else 0, "rows of probabilities")
    classes, truth = CodeList.of(names), comparable(truth, names)
    step = max(_CACHED_CELLS // max(len(columns), 1), 4096)  # A matrix is read column by column.

    def sum_part(first: int) -> tuple[float, int, int]:
        own, span = truth.slice(first, _ROWS_AT_ONCE), slice(first, first + _ROWS_AT_ONCE)
        true_class, p = classes.find(own), np.zeros(len(own))
        for low in range(0, len(p), step):
            tile = slice(low, low + step)
            for number, column in enumerate(columns):
                add_truths(column[span][tile], number, true_class[tile], p[tile])
        rows = pl.DataFrame({"p": p})
        if measure == "class_error":
            top, best = np.full(len(own), -1.0), np.zeros(len(own), np.int32)
            for number, column in enumerate(columns):
                keep_best(column[span], number, top, best)
            rows = rows.with_columns(hit=(best == true_class) * 1.0)
        n_listed = int(np.count_nonzero(true_class < len(classes)))
        rows = rows if n_listed == len(own) else rows.filter(as_text(own).is_not_null())
        _refuse_missing(int(np.count_nonzero(np.isnan(rows["p"].to_numpy()))))
        return *_sum_terms(rows.lazy(), measure, True), n_listed

    parts = map_in_threads(sum_part, range(0, max(len(truth), 1), _ROWS_AT_ONCE))
    total, n_rows, n_listed = map(sum, zip(*parts, strict=True))
    if n_rows and not n_listed:
        raise InputError(
            f"No true value, such as {listed(truth.drop_nulls().head(3))}, is one of the classes "
            f"{listed(names)}. Name each probability column for its class."
        )
    return _as_error(total, n_rows, measure, len(truth))


def error_of_classes(
    predicted: pl.Series, truth: pl.Series, error_type: str, what: str
) -> PredictionError:
    """Score a classifier that gives no probabilities."""
    if choose_measure(error_type, is_classifier=True) != "class_error":
        raise InputError(
            f"{what} gives no probabilities, which error_type={error_type!r} needs. Use "
            "error_type='class_error', or calibrate it with sklearn's CalibratedClassifierCV."
        )
    classes, actual, guess = match_classes(truth, predicted)
    hit = (actual == guess)[actual < len(classes)].astype(np.float64)
    return reduce_errors(pl.LazyFrame({"hit": hit}), "class_error", True, len(truth))
