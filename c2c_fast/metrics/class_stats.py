"""Accuracy, sensitivity, specificity and AUC."""

from typing import Any

import numpy as np
import polars as pl

from c2c_fast.encoding.codes import CodeList
from c2c_fast.errors import InputError, listed
from c2c_fast.kernels import Array
from c2c_fast.metrics.inputs import (
    as_probabilities,
    as_series,
    comparable,
    is_table,
    match_classes,
    require_same_length,
)


def class_stats(
    truth: Any, predicted: Any, probabilities: Any = None, positive: Any = None
) -> pl.DataFrame:
    """Return the accuracy, and a class's sensitivity, specificity and AUC against the rest.

    Two classes give one row, for the positive one. More give a row each. ``accuracy`` is always
    that of all predictions. Rows with no truth are left out, and no prediction counts as wrong.

    Parameters
    ----------
    truth, predicted
        A class per row.
    probabilities
        For the AUC, in which ties count half: those of the positive class, or a column per class.
    positive
        The only class to report. Of two classes it is by default the later in sorted order.

    Returns
    -------
    DataFrame
        A row for each class that is reported.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> c2c.class_stats([0, 0, 1, 1], [0, 1, 1, 1], [0.1, 0.6, 0.6, 0.9]).drop("n").row(0)
    ('1', 0.75, 1.0, 0.5, 0.875)
    """
    truth = as_series(truth, "truth")
    predicted = as_series(predicted, "predicted")
    classes, actual, guess = match_classes(truth, predicted)
    is_known = actual < len(classes)
    if not is_known.any():
        raise InputError("`truth` has no class in any row, so there is nothing to score.")
    reported = _reported_classes(classes, truth, positive)
    scores = _scores_by_class(probabilities, truth, classes, reported)
    actual = actual[is_known]
    guess = guess[is_known]
    n_rows = int(is_known.sum())
    n_true, n_guessed, n_right = (
        np.bincount(each, minlength=len(classes))[reported]
        for each in (actual, guess, actual[actual == guess])
    )
    auc = [
        _auc(scores[own].filter(is_known), actual == own) if own in scores else None
        for own in reported
    ]
    with np.errstate(invalid="ignore"):
        return pl.DataFrame(
            {
                "class": classes.codes.gather(reported),
                "n": n_true,
                "accuracy": float((actual == guess).mean()),
                "sensitivity": n_right / n_true,
                "specificity": 1 - (n_guessed - n_right) / (n_rows - n_true),
                "auc": pl.Series(auc, dtype=pl.Float64),
            }
        ).fill_nan(None)


def _reported_classes(classes: CodeList, truth: pl.Series, positive: Any) -> list[int]:
    if positive is not None:
        own = int(classes.find(comparable(pl.Series([positive]), classes.codes))[0])
        if own == len(classes):
            raise InputError(
                f"positive={positive!r} is none of the classes {listed(classes.codes)}."
            )
        return [own]
    if len(classes) > 2:
        return list(range(len(classes)))
    if truth.dtype.is_numeric() and truth.drop_nulls().n_unique() == 2:
        return [int(classes.find(pl.Series([truth.max()]))[0])]
    return [len(classes) - 1]


def _scores_by_class(
    probabilities: Any, truth: pl.Series, classes: CodeList, reported: list[int]
) -> dict[int, pl.Series]:
    if probabilities is None:
        return {}
    if is_table(probabilities):
        by_name = as_probabilities(probabilities, truth)
        numbers = classes.find(pl.Series(list(by_name))).tolist()
        columns = dict(zip(numbers, map(pl.Series, by_name.values()), strict=True))
        if not set(columns) & set(reported):
            raise InputError(
                f"The probabilities' columns, {listed(by_name)}, must be named for the "
                f"classes {listed(classes.codes)}."
            )
    elif len(reported) > 1:
        raise InputError(
            "With more than two classes, pass a column of probabilities per class, or name "
            "`positive`."
        )
    else:
        columns = {
            reported[0]: as_series(probabilities, "probabilities").cast(pl.Float64, strict=False)
        }
    for column in columns.values():
        require_same_length(truth, len(column), "probabilities")
        if column.fill_nan(None).has_nulls():
            raise InputError("Some probabilities are missing or no numbers. Leave those rows out.")
    return columns


def _auc(scores: pl.Series, is_positive: Array) -> float | None:
    n_positive, n_negative = int(is_positive.sum()), int((~is_positive).sum())
    if not n_positive or not n_negative:
        return None
    # Means that are equal on paper can differ in their last digit.
    rank_sum = float(scores.round_sig_figs(15).rank("average").filter(is_positive).sum())
    return (rank_sum - n_positive * (n_positive + 1) / 2) / (n_positive * n_negative)
