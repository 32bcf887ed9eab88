"""The prediction error of scikit-learn models and statsmodels results."""

import re
from typing import Any

import numpy as np
import polars as pl

from c2c_fast.encoding.frames import as_eager
from c2c_fast.encoding.text import as_text, as_texts
from c2c_fast.errors import InputError, listed, warn
from c2c_fast.kernels import Array
from c2c_fast.metrics import error_measures as measures
from c2c_fast.metrics.inputs import (
    IN_SAMPLE,
    as_series,
    no_data,
    predicting,
    read_truth,
    require_same_length,
    select_inputs,
)


def sklearn_error(model: Any, data: Any, target: Any, error_type: str) -> measures.PredictionError:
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


def _read_inputs(model: Any, data: Any, target: Any) -> tuple[Any, pl.Series]:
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


def statsmodels_error(
    result: Any, data: Any, target: Any, error_type: str
) -> measures.PredictionError:
    """Score a statsmodels result. Binary and multinomial models are classifiers."""
    classes = _statsmodels_classes(result.model)
    measures.choose_measure(error_type, is_classifier=bool(classes))
    if data is not None:
        predicted, truth = _statsmodels_predictions(result, data, target)
    elif result.model.endog is None:
        raise no_data("This statsmodels result")
    else:
        warn(IN_SAMPLE)
        predicted = np.asarray(result.predict())
        truth = pl.Series(np.ravel(result.model.endog))
        classes = [str(number) for number in range(len(classes))]
    if not classes:
        return measures.error_of_numbers(pl.Series(predicted), truth, error_type)
    if predicted.ndim == 1:
        predicted = np.column_stack([1 - predicted, predicted])
    probabilities = dict(zip(classes, predicted.T, strict=True))
    return measures.error_of_probabilities(probabilities, truth, error_type)


def _statsmodels_classes(model: Any) -> list[str]:
    """Return a classifier's classes in the order that it numbers them, or nothing."""
    kinds = {each.__name__ for each in (*type(model).__mro__, type(getattr(model, "family", None)))}
    if "OrderedModel" in kinds:
        return list(as_texts(list(model.labels)))
    if "MultinomialModel" in kinds:
        return [_level(name) for name in model._ynames_map.values()]
    is_zero_one = model.endog is None or np.isin(model.endog, (0, 1)).all()
    if not (kinds & {"BinaryModel", "Binomial"} and is_zero_one):
        return []
    # Of a response with two levels, a formula models the first.
    has_levels = isinstance(model.endog_names, list)
    return [_level(name) for name in reversed(model.endog_names)] if has_levels else ["0", "1"]


def _level(name: str) -> str:
    return re.sub(r"^.*\[(.*)\]$", r"\1", name)


def _statsmodels_predictions(result: Any, data: Any, target: Any) -> tuple[Array, pl.Series]:
    model = result.model
    if any(getattr(model, name, None) is not None for name in ("offset", "exposure")):
        raise InputError(
            "This model has an offset or exposure, which new rows need too. Predict with "
            "result.predict(data, offset=...), and pass those predictions."
        )
    formula = getattr(model, "formula", None)
    if isinstance(data, np.ndarray) and not formula:
        with predicting("The model"):
            return np.asarray(result.predict(data)), read_truth(None, target)
    frame = as_eager(data, "data")
    if not formula:
        with predicting("The model"):
            names = model.exog_names[: model.exog.shape[1]]
            constants = dict.fromkeys({"const", "Intercept"} - set(frame.columns), 1.0)
            inputs = select_inputs(frame.with_columns(**constants), names)
            predicted = np.asarray(result.predict(inputs.cast(pl.Float64).to_numpy()))
        return predicted, read_truth(frame, model.endog_names if target is None else target)
    table, response = frame.to_pandas(), str(formula).split("~")[0].strip()
    with predicting(f"The formula {formula!r}"):
        predicted = np.asarray(result.predict(table).reindex(table.index))
        if target is None and not response.isidentifier():  # Such as log(y).
            target = _rebuild_response(model, response, table)
    return predicted, read_truth(frame, response if target is None else target)


def _rebuild_response(model: Any, response: str, table: Any) -> Array:
    """Work out a formula's response on new rows, with what its transforms learnt in training."""
    classes = _statsmodels_classes(model)
    if classes and classes != ["0", "1"]:
        rebuilt, values = (
            type(model).from_formula(f"{response} ~ 1", table),
            np.full(len(table), np.nan),
        )
        values[rebuilt.data.row_labels] = rebuilt.endog
        return values
    from statsmodels.formula.api import ols

    # Only a formula's right side can be applied to other rows, so the response goes there too.
    itself = ols(
        f"I(1.0 * ({response})) ~ 0 + I(({response}) * 1.0)", model.data.frame, eval_env=0
    ).fit()
    values = np.asarray(itself.predict(table).reindex(table.index))
    return np.rint(values) if classes else values
