"""The prediction error of scikit-learn models."""

from typing import Any

import numpy as np
import polars as pl

from c2c_fast.encoding.text import as_text, as_texts
from c2c_fast.errors import InputError, listed
from c2c_fast.metrics import error_measures as measures
from c2c_fast.metrics.inputs import (
    as_series,
    no_data,
    predicting,
    read_truth,
    require_same_length,
    select_inputs,
)
from c2c_fast.tables.frames import Table, as_eager


def sklearn_error(
    model: Any, data: Table, target: Any, error_type: str
) -> measures.PredictionError:
    """Score a fitted scikit-learn regressor or classifier."""
    from sklearn.base import is_classifier
    from sklearn.utils import _safe_indexing  # Public, despite its name.

    name = type(model).__name__
    measures.choose_measure(error_type, is_classifier(model))
    if data is None:
        raise no_data(name)
    inputs, given = _read_inputs(model, data, target)
    require_same_length(
        given, inputs.shape[0] if hasattr(inputs, "shape") else len(inputs), "rows of data"
    )
    # A row with no truth often lacks features too, which the model would refuse.
    has_truth = as_text(given).is_not_null()
    truth = given.filter(has_truth)
    if len(truth) < len(given):
        inputs = _safe_indexing(inputs, has_truth.arg_true().to_numpy())
    gives_probabilities = is_classifier(model) and hasattr(model, "predict_proba")
    with predicting(name):
        predicted = (
            model.predict_proba(inputs) if gives_probabilities else np.ravel(model.predict(inputs))
        )
    if gives_probabilities:
        columns = dict(
            zip(as_texts(model.classes_.tolist()), predicted.T.astype(float), strict=True)
        )
        error = measures.error_of_probabilities(columns, truth, error_type)
    elif is_classifier(model):
        error = measures.error_of_classes(
            as_series(predicted, "predicted"), truth, error_type, name
        )
    else:
        error = measures.error_of_numbers(pl.Series(predicted), truth, error_type)
    error.n_left_out = len(given) - len(truth)
    return error


def _read_inputs(model: Any, data: Table, target: Any) -> tuple[Any, pl.Series]:
    is_column = len(getattr(data, "shape", ())) == 1
    if isinstance(data, np.ndarray | list) or hasattr(data, "tocsr") or is_column:
        return data, read_truth(None, target)
    frame = as_eager(data, "data")
    truth = read_truth(frame, target)
    if hasattr(model, "feature_names_in_"):
        names = list(model.feature_names_in_)
        inputs = select_inputs(frame, names)
        return data[names] if hasattr(data, "iloc") else inputs, truth
    inputs = frame.drop(target) if isinstance(target, str) else frame
    if inputs.width != getattr(model, "n_features_in_", inputs.width):
        raise InputError(
            f"The model was fitted on {model.n_features_in_} unnamed columns, but the data have "
            f"{listed(inputs.columns, 10)}. Select its columns, in order, and the target."
        )
    return inputs.to_numpy(), truth
