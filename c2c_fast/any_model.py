"""`prediction_error`: one way to score any model."""

from typing import Any

from c2c_fast.encoding.frames import Table, as_eager
from c2c_fast.errors import warn
from c2c_fast.evaluate.scoring import judge_rows
from c2c_fast.metrics import error_measures as measures
from c2c_fast.metrics.inputs import (
    IN_SAMPLE,
    as_probabilities,
    as_series,
    is_table,
    no_data,
    read_truth,
    require_same_length,
)
from c2c_fast.metrics.other_models import sklearn_error, statsmodels_error
from c2c_fast.model import Model, training_tables

_TRUTH = "truth_c2c"


def prediction_error(
    model: Any,
    data: Table | None = None,
    target: Any = None,
    error_type: str = "default",
    *,
    method: str | None = None,
) -> measures.PredictionError:
    """Return a model's error on some data, as a float that shows which measure it is.

    Parameters
    ----------
    model
        A `Model`, a fitted scikit-learn estimator or a statsmodels result. Or the predictions
        themselves: numbers, or a frame with a probability column per class. A bare matrix has its
        columns in the order of the sorted classes, as in scikit-learn.
    data
        Rows with the columns that the model was fitted on. Without them, a model that can still
        reach its training rows is scored on those, with a warning.
    target
        The column of true values, or the values. Rows that have none are left out and counted.
    error_type
        For a regression ``mse`` (the default), ``sse`` or ``mad``. For a classifier ``LL`` (the
        default), ``mLL``, ``dev``, ``mse``, ``sse`` or ``class_error``.
    method
        Which of a `Model`'s methods to score.

    Returns
    -------
    float
        The error. It has the attributes ``measure``, ``n_rows`` and ``n_left_out``.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> c2c.prediction_error([1.0, 3.0], target=[2.0, 3.0])
    mse = 0.5
    >>> c2c.prediction_error({"x": [1.0, 0.5], "y": [0.0, 0.5]}, target=["y", "x"])
    LL = -inf
    """
    if isinstance(model, Model):
        return _model_error(model, data, target, error_type, method)
    if hasattr(model, "get_params"):
        return sklearn_error(model, data, target, error_type)
    if hasattr(model, "model") and hasattr(model, "predict") and hasattr(model, "params"):
        return statsmodels_error(model, data, target, error_type)
    if isinstance(target, str):
        table = as_eager(model if data is None else data, "data")
        truth = read_truth(table, target)
        model = table.drop(target) if data is None else model
    else:
        truth = read_truth(None, data if target is None else target)
    if is_table(model):
        return measures.error_of_probabilities(as_probabilities(model, truth), truth, error_type)
    predicted = as_series(model, "The predictions")
    if predicted.dtype.is_float() or (predicted.dtype.is_numeric() and error_type != "class_error"):
        return measures.error_of_numbers(predicted, truth, error_type)
    return measures.error_of_classes(predicted, truth, error_type, "A list of classes")


def _model_error(
    model: Model, data: Table | None, target: Any, error_type: str, method: str | None
) -> measures.PredictionError:
    measure = measures.choose_measure(error_type, is_classifier=True)
    if data is None:
        if (data := training_tables.get(model, lambda: None)()) is None:
            raise no_data("This model")
        warn(IN_SAMPLE)
    frame = as_eager(data, "data")
    if target is not None and not isinstance(target, str):
        truth = as_series(target, _TRUTH)
        require_same_length(truth, frame.height, "rows of data")
        frame, target = frame.with_columns(truth), _TRUTH
    rows = judge_rows(model, frame, target or model.target, model.method(method))
    return measures.reduce_errors(rows.lazy(), measure, True, frame.height)
