"""Present rows to a user's estimator as scikit-learn's own users would."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from c2c_fast.encoding.fields import TOKENS, Encoder
from c2c_fast.encoding.rows import Rows
from c2c_fast.errors import import_extra
from c2c_fast.kernels import Array
from c2c_fast.methods.design import Design
from c2c_fast.methods.token_tables import as_sparse

_MOST_LEVELS = 256
_RAW_TYPES = {"number": "float64", "boolean": "bool", "text": "object"}


def nested(estimator: Any) -> list[Any]:
    """Return an estimator and all those within it."""
    return [estimator, *(own for own in estimator.get_params().values() if hasattr(own, "fit"))]


def takes_raw(estimator: Any, features: Sequence[str]) -> bool:
    """Tell whether an estimator encodes columns itself, or picks them by name."""
    kinds, parameters = ("ColumnTransformer", "Encoder", "Vectorizer"), estimator.get_params()
    lists = (own for own in parameters.values() if isinstance(own, list | tuple))
    return (
        any(type(own).__name__.endswith(kinds) for own in nested(estimator))
        or any(name.endswith("cat_features") and own for name, own in parameters.items())
        or any(isinstance(name, str) and name in features for own in lists for name in own)
    )


def _follow_nan(step: Any, empty: Any) -> tuple[Array, Array]:
    """Tell for each column of an `empty` input whether a step absorbs its NaN, and lets it pass."""
    from sklearn.utils import _safe_indexing, get_tags  # The first is public, despite its name.

    every, none = np.ones(empty.shape[1], bool), np.zeros(empty.shape[1], bool)
    if step is None or isinstance(step, str):
        return (every, none) if step == "drop" else (none, every)
    if type(step).__name__.endswith(("Imputer", "Encoder")):
        return every, none
    if hasattr(step, "steps"):
        absorbed, passing, is_reordered = none, every, False
        for _, own in step.steps:
            picks = hasattr(own, "transformers")
            absorbs, passes = (none, none) if picks and is_reordered else _follow_nan(own, empty)
            absorbed, passing = absorbed | (passing & absorbs), passing & passes
            is_reordered |= picks
        return absorbed, passing
    members = [*getattr(step, "estimators", ()), *getattr(step, "transformer_list", ())]
    branches = [(own, np.arange(len(every))) for _, own in members]
    if hasattr(step, "transformers"):
        places = type(empty)([range(len(every))], columns=empty.columns)
        for _, own, columns in step.transformers:
            chosen = _safe_indexing(
                places, columns(empty) if callable(columns) else columns, axis=1
            )
            branches.append((own, chosen.to_numpy(np.intp).ravel()))
        unused = set(range(len(every))).difference(*(at.tolist() for _, at in branches))
        branches.append((step.remainder, np.array(sorted(unused), np.intp)))
    elif not branches and hasattr(step, "refit") and hasattr(step, "estimator"):
        return _follow_nan(step.estimator, empty)
    elif not branches:
        return none, every & (
            hasattr(step, "__sklearn_tags__") and get_tags(step).input_tags.allow_nan
        )
    absorbed, is_taken = every.copy(), every.copy()
    for own, at in branches:
        absorbs, passes = _follow_nan(own, _safe_indexing(empty, at, axis=1) if len(at) else empty)
        if len(at):
            absorbed[at] &= absorbs
            is_taken[at] &= absorbs | passes
    return absorbed, is_taken & ~absorbed


@dataclass(frozen=True, eq=False)
class Inputs:
    """What one estimator reads: the raw features, a matrix of them, or else the tokens."""

    encoder: Encoder
    takes_nan: Array  # per column; elsewhere a missing number becomes the mean
    is_documents: bool  # It takes one column of text, as a vectoriser does.

    @classmethod
    def of(cls, estimator: Any, encoder: Encoder) -> "Inputs":
        raw = [column.name for column in encoder["raw"].columns]
        empty: Any = np.empty((0, Design.of(encoder, _MOST_LEVELS).width))
        if raw:
            pandas = import_extra("pandas", "pandas", "A pipeline that encodes columns itself")
            kinds = {own.name: _RAW_TYPES[own.kind] for own in encoder["raw"].columns}
            kinds |= {own.name: "int64" for own in encoder["raw"].columns if "Int" in own.dtype}
            empty = pandas.DataFrame(columns=raw).astype(kinds)
        steps = nested(estimator)
        vectorises = any(type(own).__name__.endswith("Vectorizer") for own in steps)
        picks = any(hasattr(own, "transformers") for own in steps)
        absorbed, passing = _follow_nan(estimator, empty)
        return cls(encoder, absorbed | passing, vectorises and not picks and len(raw) == 1)

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(name for name, own in self.encoder.fields.items() if own.columns)

    def is_in(self, rows: Rows) -> Array:
        """Tell which rows have anything to give it."""
        if self.reads == ("raw",):
            present = rows.fields["raw"].select(pl.any_horizontal(pl.all().is_not_null()))
            return np.asarray(present.to_series())
        return rows.tokens.sizes > 0 if set(self.reads) <= set(TOKENS) else rows.has_features

    def numbers(self, rows: Rows) -> Array:
        """Return the columns as floats, with text as NaN."""
        if self.reads != ("raw",):
            return Design.of(self.encoder, _MOST_LEVELS).matrix(rows)
        blanked = pl.selectors.string().str.head(0)
        floats = rows.fields["raw"].with_columns(blanked).cast(pl.Float64, strict=False)
        return np.asarray(floats.to_numpy(order="c", writable=True))

    def present(self, rows: Rows, means: Array) -> Any:
        """Return the estimator's X."""
        if set(self.reads) <= set(TOKENS):
            return as_sparse(rows.tokens, self.encoder.n_tokens(*TOKENS))
        matrix = self.numbers(rows)
        matrix = np.where(np.isnan(matrix) & ~self.takes_nan, means, matrix)
        if self.reads != ("raw",):
            return matrix
        if self.is_documents:
            return rows.fields["raw"].to_series().fill_null("").to_list()
        columns = {}
        for at, (column, own) in enumerate(
            zip(self.encoder["raw"].columns, rows.fields["raw"], strict=True)
        ):
            if own.dtype == pl.String:
                columns[column.name] = np.where(own.is_null(), np.nan, own.to_numpy())
            else:
                is_exact = not own.has_nulls() and (
                    own.dtype.is_integer() or own.dtype == pl.Boolean
                )
                columns[column.name] = own.to_numpy() if is_exact else matrix[:, at]
        return import_extra("pandas", "pandas", "A pipeline").DataFrame(columns)
