"""Present rows to a user's estimator as scikit-learn's own users would."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from c2c_fast.encoding.fields import Encoder
from c2c_fast.encoding.rows import Rows
from c2c_fast.errors import import_extra
from c2c_fast.kernels import Array
from c2c_fast.methods.design import Design
from c2c_fast.methods.token_tables import as_sparse

_MOST_LEVELS = 256


def nested(estimator: Any) -> list[Any]:
    """Return an estimator and all those within it."""
    return [estimator, *(own for own in estimator.get_params().values() if hasattr(own, "fit"))]


def takes_raw(estimator: Any, features: Sequence[str]) -> bool:
    """Tell whether an estimator encodes columns itself, or picks them by name."""
    kinds = ("ColumnTransformer", "Encoder", "Vectorizer")
    lists = (own for own in estimator.get_params().values() if isinstance(own, list | tuple))
    return any(type(own).__name__.endswith(kinds) for own in nested(estimator)) or any(
        isinstance(name, str) and name in features for own in lists for name in own
    )


def _imputes(step: Any) -> bool:
    steps = [] if isinstance(step, str) else nested(step)
    return any(type(own).__name__.endswith("Imputer") for own in steps)


def _columns_with_nan(estimator: Any, empty: Any) -> Array:
    """Tell which columns of an `empty` input the estimator takes missing values in."""
    from sklearn.utils import _safe_indexing, get_tags  # The first is public, despite its name.

    steps, takes_nan = nested(estimator), np.zeros(empty.shape[1], bool)
    branches = [branch for own in steps for branch in getattr(own, "transformers", ())]
    in_branches = {id(own) for _, step, _ in branches if _imputes(step) for own in nested(step)}
    for _, step, columns in branches:
        if _imputes(step):
            places = type(empty)([range(empty.shape[1])], columns=empty.columns)
            chosen = columns(empty) if callable(columns) else columns
            takes_nan[_safe_indexing(places, chosen, axis=1).to_numpy().ravel()] = True
    leaves = [own for own in steps if len(nested(own)) == 1]
    imputes_all = any(_imputes(own) and id(own) not in in_branches for own in leaves)
    # Libraries without scikit-learn's tags, such as CatBoost, say nothing.
    allow = [
        hasattr(own, "__sklearn_tags__") and get_tags(own).input_tags.allow_nan for own in leaves
    ]
    return np.asarray(takes_nan | imputes_all | all(allow))


@dataclass(frozen=True, eq=False)
class Inputs:
    """What one estimator reads: the raw features, a matrix of them, or else the skills."""

    encoder: Encoder
    takes_nan: Array  # per column; elsewhere a missing number becomes the mean
    is_documents: bool  # It takes one column of text, as a vectoriser does.

    @classmethod
    def of(cls, estimator: Any, encoder: Encoder) -> "Inputs":
        raw = [column.name for column in encoder["raw"].columns]
        empty: Any = np.empty((0, Design.of(encoder, _MOST_LEVELS).width))
        if raw:
            pandas = import_extra("pandas", "pandas", "A pipeline that encodes columns itself")
            kinds = {
                own.name: object if own.kind == "text" else float for own in encoder["raw"].columns
            }
            empty = pandas.DataFrame(columns=raw).astype(kinds)
        first = next(own for own in nested(estimator) if len(nested(own)) == 1)
        has_branches = any(hasattr(own, "transformers") for own in nested(estimator))
        is_documents = type(first).__name__.endswith("Vectorizer") and not has_branches
        takes_nan = _columns_with_nan(estimator, empty) if empty.shape[1] else np.zeros(0, bool)
        return cls(encoder, takes_nan, is_documents and len(raw) == 1)

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(name for name, own in self.encoder.fields.items() if own.columns)

    def is_in(self, rows: Rows) -> Array:
        """Tell which rows have anything to give it."""
        if self.reads == ("raw",):
            present = rows.fields["raw"].select(pl.any_horizontal(pl.all().is_not_null()))
            return np.asarray(present.to_series())
        return rows.skills.sizes > 0 if self.reads == ("skills",) else rows.has_features

    def numbers(self, rows: Rows) -> Array:
        """Return the columns as floats, with text as NaN."""
        if self.reads != ("raw",):
            return Design.of(self.encoder, _MOST_LEVELS).matrix(rows)
        floats = rows.fields["raw"].with_columns(
            pl.selectors.string().first().cast(pl.Float64, strict=False)
        )
        return np.asarray(floats.to_numpy(order="c", writable=True))

    def present(self, rows: Rows, means: Array) -> Any:
        """Return the estimator's X."""
        if self.reads == ("skills",):
            return as_sparse(rows.skills, self.encoder.n_tokens("skills"))
        matrix = self.numbers(rows)
        matrix = np.where(np.isnan(matrix) & ~self.takes_nan, means, matrix)
        if self.reads != ("raw",):
            return matrix
        if self.is_documents:
            return rows.fields["raw"].to_series().fill_null("").to_list()
        columns = {
            own.name: np.where(own.is_null(), np.nan, own.to_numpy())
            if own.dtype == pl.String
            else numbers
            for own, numbers in zip(rows.fields["raw"], matrix.T, strict=True)
        }
        return import_extra("pandas", "pandas", "A pipeline").DataFrame(columns)
