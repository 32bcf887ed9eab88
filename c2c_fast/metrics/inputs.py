"""Accept truths, predictions and probabilities in the forms that users hold them."""

from typing import Any

import numpy as np
import polars as pl

from c2c_fast.encoding.text import distinct_text
from c2c_fast.errors import InputError, listed
from c2c_fast.tables.frames import as_eager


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


def as_probabilities(values: Any, truth: pl.Series) -> pl.DataFrame:
    """Return a column of probabilities per class, named for it.

    A bare matrix has its columns in the order of the sorted classes, as in scikit-learn.
    """
    if not isinstance(values, np.ndarray | list | tuple):
        frame = as_eager(values, "The probabilities")
    else:
        matrix, classes = np.asarray(values, np.float64), truth.unique().drop_nulls().sort()
        names = [distinct_text(classes[at : at + 1]).item() for at in range(len(classes))]
        if len(names) != matrix.shape[1]:
            numbered = [str(column) for column in range(matrix.shape[1])]
            if not set(names) <= set(numbered):
                raise InputError(
                    f"The probabilities have {matrix.shape[1]} columns, but the truth has the "
                    f"classes {listed(names)}. Pass a frame with a column named for each class."
                )
            names = numbered
        frame = pl.DataFrame(dict(zip(names, matrix.T, strict=True)))
    if others := [name for name, dtype in frame.schema.items() if not dtype.is_numeric()]:
        raise InputError(
            f"Probabilities are numbers, but {listed(others)} is not. Pass a column per class only."
        )
    return frame.cast(pl.Float64)


def require_same_length(truth: pl.Series, n_rows: int, what: str) -> None:
    """Raise unless there is a truth for each row."""
    if len(truth) != n_rows:
        raise InputError(
            f"There are {len(truth):,} true values but {n_rows:,} {what}. Pass one of each per row."
        )
