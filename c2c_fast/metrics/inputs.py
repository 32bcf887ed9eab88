"""Accept truths, predictions and probabilities in the forms that users hold them."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from c2c_fast.encoding.codes import CodeList
from c2c_fast.encoding.frames import as_eager, column_of, require_column
from c2c_fast.encoding.text import as_text
from c2c_fast.errors import C2CError, InputError, first_line, listed
from c2c_fast.kernels import Array

IN_SAMPLE = "No data were given, so this is the error on the training rows, which flatters it."


def is_table(values: Any) -> bool:
    """Tell a table or a matrix from a single column."""
    if isinstance(values, list | tuple):
        return bool(values) and np.ndim(values[0]) > 0
    return isinstance(values, dict | pl.LazyFrame) or len(getattr(values, "shape", ())) == 2


def as_series(values: Any, argument: str) -> pl.Series:
    """Return a list, an array or a Polars, pandas or Arrow column as a series."""
    if isinstance(values, str) or not hasattr(values, "__len__") or is_table(values):
        raise InputError(f"{argument} must be one value per row, not {type(values).__name__}.")
    if isinstance(values, np.ndarray) and values.dtype == object:
        values = [None if value != value else value for value in values]
    if isinstance(values, list | tuple):
        return pl.Series(argument, values, strict=False)
    return (values if isinstance(values, pl.Series) else pl.Series(values)).rename(argument)


def as_probabilities(values: Any, truth: pl.Series) -> dict[str, Array]:
    """Return each class's probabilities, by its name.

    A bare matrix has its columns in the order of the sorted classes, as in scikit-learn.
    """
    if isinstance(values, np.ndarray | list | tuple):
        matrix = np.asarray(values, np.float64)
        return dict(zip(_name_columns(matrix.shape[1], truth), matrix.T, strict=True))
    frame = as_eager(values, "The probabilities")
    if others := [name for name, dtype in frame.schema.items() if not dtype.is_numeric()]:
        raise InputError(
            f"Probabilities are numbers, but {listed(others)} is not. Pass a column per class only."
        )
    return {column.name: column.cast(pl.Float64).to_numpy() for column in frame}


def _name_columns(n_columns: int, truth: pl.Series) -> list[str]:
    numbered = [str(column) for column in range(n_columns)]
    if (
        truth.dtype.is_integer()
        and pl.Series([truth.min(), truth.max()]).is_in(range(n_columns)).all()
    ):
        return numbered
    classes = truth.unique()
    ordered = (classes if truth.dtype.is_numeric() else as_text(classes)).sort()
    names = as_text(ordered).drop_nulls().to_list()
    if len(names) != n_columns and not set(names) <= set(numbered):
        raise InputError(
            f"The probabilities have {n_columns} columns, but the truth has the classes "
            f"{listed(names)}. Pass a frame with a column named for each class."
        )
    if set(names) == set(numbered) and names != numbered:
        raise InputError(
            "The classes are numbers written as text, so a matrix could have '10' before or after "
            "'2'. Pass a frame with a column named for each class, or the truth as numbers."
        )
    return names if len(names) == n_columns else numbered


def require_same_length(truth: pl.Series, n_rows: int, what: str) -> None:
    """Raise unless there is a truth for each row."""
    if len(truth) != n_rows:
        raise InputError(
            f"There are {len(truth):,} true values but {n_rows:,} {what}. Pass one of each per row."
        )


def read_truth(frame: pl.DataFrame | None, target: Any) -> pl.Series:
    """Return the true values, which `target` is or names."""
    if target is None:
        raise InputError("Pass the true values as `target`, or the name of their column.")
    if frame is None or not isinstance(target, str):
        return as_series(target, "target")
    require_column(frame.schema, target, "`target`")
    return column_of(frame, target)


def select_inputs(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Return the columns that a model was fitted on."""
    for name in names:
        require_column(frame.schema, name, "an input of the model")
    return pl.DataFrame([frame[name] for name in names])


def match_classes(truth: pl.Series, predicted: pl.Series) -> tuple[CodeList, Array, Array]:
    """Return the classes of both sides, and each side's numbers. 1, "01" and true are one class."""
    require_same_length(truth, len(predicted), "predictions")
    if truth.dtype != predicted.dtype:
        truth = comparable(truth, as_text(predicted.unique()))
        predicted = comparable(predicted, as_text(truth.unique()))
    first, second = sorted(
        (truth.unique(), predicted.unique()), key=lambda side: side.dtype.is_numeric()
    )
    known = CodeList.of(as_text(first))
    classes = CodeList.of(pl.concat([known.codes, as_text(second.filter(~known.contains(second)))]))
    return classes, classes.find(truth), classes.find(predicted)


def comparable(labels: pl.Series, others: pl.Series) -> pl.Series:
    """Turn Booleans into 0 and 1, if that is how the `others`, as text, are written."""
    is_zero_one = others.drop_nulls().is_in(["0", "1"]).all()
    return labels.cast(pl.Int8) if labels.dtype == pl.Boolean and is_zero_one else labels


def no_data(what: str) -> InputError:
    """Word the error for a model that cannot reach its training rows."""
    return InputError(
        f"{what} does not have its training rows at hand. Pass `data` to score it on."
    )


@contextlib.contextmanager
def predicting(what: str) -> Iterator[None]:
    """Turn whatever another library's model raises into an error that says whose it is."""
    try:
        yield
    except (C2CError, MemoryError, Warning):
        raise
    except Exception as error:
        raise InputError(
            f"{what} could not predict these rows: {first_line(error)}. Check that it is fitted, "
            "and that the rows are like its training rows; or pass its predictions."
        ) from error
