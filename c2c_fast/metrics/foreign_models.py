"""The prediction error of scikit-learn and statsmodels models."""

from typing import Any

import numpy as np
import polars as pl

from c2c_fast.encoding.text import as_text, as_texts
from c2c_fast.errors import InputError, listed, warn
from c2c_fast.metrics import error_measures as measures
from c2c_fast.metrics.inputs import as_series
from c2c_fast.tables.frames import Table, as_eager, require_column

IN_SAMPLE = (
    "No data were given, so this is the error on the training rows, which flatters the model."
)


def no_data(what: str) -> InputError:
    """Word the error for a model that cannot reach its training rows."""
    return InputError(
        f"{what} does not have its training rows at hand. Pass `data` to score it on."
    )


def _read_truth(frame: pl.DataFrame, target: Any) -> pl.Series:
    if not isinstance(target, str):
        return as_series(target, "target")
    require_column(frame.schema, target, "`target`")
    return frame[target]


def _select(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    for name in names:
        require_column(frame.schema, name, "an input of the model")
    return pl.DataFrame([frame[name] for name in names])


def sklearn_error(
    model: Any, data: Table, target: Any, error_type: str
) -> measures.PredictionError:
    """Score a fitted scikit-learn regressor or classifier."""
    from sklearn.base import is_classifier
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    name = type(model).__name__
    measures.choose_measure(error_type, is_classifier(model))
    try:
        check_is_fitted(model)
    except NotFittedError as error:
        raise InputError(f"{name} has not been fitted. Call its fit method first.") from error
    if data is None:
        raise no_data(name)
    if target is None:
        raise InputError(
            f"{name} does not know its response. Pass `target`: a column's name, or the values."
        )
    inputs, truth = _sklearn_inputs(model, data, target)
    if not is_classifier(model):
        return measures.error_of_numbers(
            pl.Series(np.ravel(model.predict(inputs))), truth, error_type
        )
    if not hasattr(model, "predict_proba"):
        return measures.error_of_classes(
            lambda: as_series(model.predict(inputs), "predicted"), truth, error_type, name
        )
    columns = dict(
        zip(as_texts(model.classes_.tolist()), model.predict_proba(inputs).T, strict=True)
    )
    return measures.error_of_probabilities(
        pl.DataFrame(columns).cast(pl.Float64), truth, error_type
    )


def _sklearn_inputs(model: Any, data: Table, target: Any) -> tuple[Any, pl.Series]:
    if isinstance(data, np.ndarray | list) or hasattr(data, "tocsr"):
        return data, as_series(target, "target")
    frame = as_eager(data, "data")
    truth = _read_truth(frame, target)
    if hasattr(model, "feature_names_in_"):
        inputs = _select(frame, names := list(model.feature_names_in_))
        return data[names] if hasattr(data, "iloc") else inputs, truth
    inputs = frame.drop(target) if isinstance(target, str) else frame
    if inputs.width != getattr(model, "n_features_in_", inputs.width):
        raise InputError(
            f"The model was fitted on {model.n_features_in_} unnamed columns, but the data have "
            f"{listed(inputs.columns, 10)}. Select its columns, in order, and the target."
        )
    return inputs.to_numpy(), truth


def statsmodels_error(
    result: Any, data: Table, target: Any, error_type: str
) -> measures.PredictionError:
    """Score a statsmodels result. Binary and multinomial models are classifiers."""
    model = result.model
    kinds = {each.__name__ for each in (*type(model).__mro__, type(getattr(model, "family", None)))}
    has_classes = bool(kinds & {"MultinomialModel", "OrderedModel"})
    is_binary = bool(kinds & {"BinaryModel", "Binomial"}) and not has_classes
    is_binary = is_binary and (model.endog is None or bool(np.isin(model.endog, (0, 1)).all()))
    measures.choose_measure(error_type, has_classes or is_binary)
    classes = [str(each) for each in getattr(model, "_ynames_map", {}).values()] or getattr(
        model, "labels", []
    )
    if data is None:
        if model.endog is None:
            raise no_data("This statsmodels result")
        warn(IN_SAMPLE)
        predicted, truth = np.asarray(result.predict()), pl.Series(np.asarray(model.endog))
        classes = range(predicted.shape[-1]) if has_classes else classes
    else:
        predicted, truth = _statsmodels_predictions(result, as_eager(data, "data"), target)
    if is_binary:
        truth = truth.cast(pl.Int8) if truth.dtype == pl.Boolean else truth
        predicted, classes = np.column_stack([1 - predicted, predicted]), [0, 1]
    elif not has_classes:
        return measures.error_of_numbers(pl.Series(predicted), truth, error_type)
    names = as_text(pl.Series(list(classes))).str.replace(r"^.*\[(.*)\]$", "$1")
    return measures.error_of_probabilities(
        pl.DataFrame(dict(zip(names, predicted.T, strict=True))), truth, error_type
    )


def _statsmodels_predictions(
    result: Any, frame: pl.DataFrame, target: Any
) -> tuple[Any, pl.Series]:
    model = result.model
    formula = getattr(model, "formula", None)
    response = formula.split("~")[0].strip() if isinstance(formula, str) else model.endog_names
    if not formula:
        names = model.exog_names[: model.exog.shape[1]]
        constants = {
            name: 1.0 for name in names if name in ("const", "Intercept") and name not in frame
        }
        inputs = _select(frame.with_columns(**constants), names).cast(pl.Float64).to_numpy()
        return np.asarray(result.predict(inputs)), _read_truth(
            frame, response if target is None else target
        )
    table = frame.to_pandas()
    try:
        predicted = np.asarray(result.predict(table).reindex(table.index))
        if (
            target is None and not response.isidentifier()
        ):  # A transformed response, such as log(y).
            rebuilt = type(model).from_formula(f"{response} ~ 1", table)
            truth = np.full(len(table), np.nan)
            truth[rebuilt.data.row_labels] = rebuilt.endog
            return predicted, pl.Series(truth)
    except Exception as error:
        raise InputError(
            f"The formula {formula!r} cannot be evaluated on data with the columns "
            f"{listed(frame.columns, 20)}: {str(error).splitlines()[0]}"
        ) from error
    return predicted, _read_truth(frame, response if target is None else target)
