"""`RecodeClassifier`: a `Recoder` as a scikit-learn classifier."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from c2c_fast.apply import names
from c2c_fast.apply.run import apply
from c2c_fast.apply.steps import Probabilities
from c2c_fast.crosswalk import Crosswalk
from c2c_fast.encoding.frames import Table, as_eager, as_names, column_of, number_rows
from c2c_fast.encoding.text import as_text
from c2c_fast.errors import InputError, UnmatchedWarning, counted, listed, warn
from c2c_fast.fit.relabel import keeping_rows
from c2c_fast.kernels import Array
from c2c_fast.parallel.memory import require_memory
from c2c_fast.recoder import Recoder

__all__ = ["RecodeClassifier"]

_TARGET, _WEIGHT = "target_c2c", "weight_c2c"


class RecodeClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier whose classes are the wanted codes. It takes the arguments of `Recoder`.

    ``X`` is a table with the `source` column and the evidence, and ``y`` holds the wanted codes.
    The columns of an array are named ``x0``, ``x1`` and so on; unless `source` names one of
    them, its rows are all in one group.

    Parameters
    ----------
    features
        If it is None and no skills, sector or text are named, all columns that have no other role.
    force
        Predict in spite of an alarm.
    source, target, crosswalk, direction, methods, skills, sector, text, weight, id, seed
        As for `Recoder`.
    missing_codes, min_support, min_match, unmatched, on_fail, fail_warn
        As for `Recoder` too.

    Attributes
    ----------
    model_ : Model
        The fitted model, which has the other verbs and can be saved.
    classes_ : ndarray
        The codes in ``y`` and the crosswalk's other candidates, in the type of ``y``.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> import polars as pl
    >>> X, y = pl.DataFrame({"code": list("AAAB")}), ["x", "x", "y", "z"]
    >>> classifier = c2c.sklearn.RecodeClassifier(methods="freq").fit(X, y)
    >>> classifier.predict_proba(X[2:]).round(2).tolist()
    [[0.67, 0.33, 0.0], [0.0, 0.0, 1.0]]
    """

    def __init__(
        self,
        source: str | None = "code",
        target: str = "code",
        crosswalk: Crosswalk | None = None,
        direction: str = "backward",
        methods: Any = None,
        features: str | Sequence[str] | None = None,
        skills: str | None = None,
        sector: str | None = None,
        weight: str | None = None,
        id: str | None = None,
        missing_codes: Sequence[Any] = (),
        min_support: int = 1,
        min_match: float = 0.5,
        unmatched: str = "keep",
        on_fail: str = "freq",
        fail_warn: bool = True,
        seed: int = 0,
        text: str | Sequence[str] | None = None,
        force: bool = False,
    ) -> None:
        self.source, self.target, self.crosswalk = source, target, crosswalk
        self.direction, self.methods, self.features = direction, methods, features
        self.skills, self.sector, self.weight, self.id = skills, sector, weight, id
        self.missing_codes, self.min_support, self.min_match = missing_codes, min_support, min_match
        self.unmatched, self.on_fail, self.fail_warn = unmatched, on_fail, fail_warn
        self.seed, self.text, self.force = seed, text, force

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        apply_to: Table | None = None,
        counts: Table | None = None,
        known_totals: Table | None = None,
        examples: Table | None = None,
    ) -> Self:
        """Fit on rows and their codes.

        With a crosswalk, rows need no source code: leave the column out, or null, or equal to y.

        Parameters
        ----------
        X
            A table with the source code and the evidence, or an array.
        y
            The wanted code of each row.
        sample_weight
            Survey weights, in place of a `weight` column.
        apply_to, counts, known_totals, examples
            As in `Recoder.fit`.

        Returns
        -------
        RecodeClassifier
            The classifier itself.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> import polars as pl
        >>> X, y = pl.DataFrame({"code": list("AAAB")}), ["x", "x", "y", "z"]
        >>> classifier = c2c.sklearn.RecodeClassifier(methods="freq").fit(X, y)
        >>> classifier.classes_.tolist()
        ['x', 'y', 'z']
        """
        if y is None:
            raise InputError("RecodeClassifier requires y to be passed, but the target y is None.")
        rows, y = self._as_rows(X, reset=True), column_or_1d(y, warn=True)
        check_consistent_length(rows, y, sample_weight)
        labels, place = _number_labels(y)
        codes, options = as_text(pl.Series(labels.tolist())), self._options(rows, _is_table(X))
        target, source = codes.gather(place).rename(_TARGET), options["source"]
        if self.crosswalk and source in rows and as_text(column_of(rows, source)).equals(target):
            rows = rows.with_columns(pl.lit(None).alias(source))
        rows = rows.with_columns(target)
        if sample_weight is not None:
            if self.weight is not None:
                raise InputError("Pass the weights as `weight` or as `sample_weight`, not both.")
            rows = rows.with_columns(pl.Series(_WEIGHT, _as_weights(sample_weight)))
            options["weight"] = _WEIGHT
        if examples is not None:
            examples = as_eager(examples, "examples").rename({self.target: _TARGET}, strict=False)
        others = None if apply_to is None else self._as_rows(apply_to, reset=None)
        model = Recoder(**options).fit(rows, others, counts, known_totals, examples)
        # Later rows have neither of the two columns that were made here.
        self.model_ = dataclasses.replace(model, target=self.target, weight=self.weight)
        self._name_classes(labels, codes)
        by_class = np.bincount(
            np.searchsorted(self.classes_, labels)[place],
            model.weights_of(rows),
            len(self.classes_),
        )
        by_class *= np.isin(np.arange(len(by_class)), self._class_of)  # A missing code is none.
        self.class_prior_ = by_class / by_class.sum()
        return self

    def _as_rows(self, X: Any, reset: bool | None) -> pl.DataFrame:
        if _is_table(X):
            rows = as_eager(X, "X")
            # Columns go by name, so later rows may have them in another order, or have more.
            if reset:
                validate_data(self, X, skip_check_array=True)
            return rows
        kind = None if re.fullmatch(r"x\d+", self.source or "") else "numeric"  # Codes may be text.
        array = validate_data(self, X, reset=bool(reset), dtype=kind, ensure_all_finite="allow-nan")
        headings = getattr(self, "feature_names_in_", [f"x{at}" for at in range(array.shape[1])])
        return pl.DataFrame(
            pl.Series(name, own.tolist() if name == self.source else own.astype(np.float64))
            for name, own in zip(headings, array.T, strict=True)
        )

    def _options(self, rows: pl.DataFrame, is_table: bool) -> dict[str, Any]:
        options = {own.name: getattr(self, own.name) for own in dataclasses.fields(Recoder)}
        if not is_table and self.source not in rows.columns and self.crosswalk is None:
            options["source"] = None
        if self.features is None and not (
            self.skills or self.sector or as_names(self.text, "text")
        ):
            roles = self.source, self.target, self.weight, self.id
            options["features"] = [name for name in self._own_columns(rows) if name not in roles]
        return options | {"target": _TARGET}

    def _own_columns(self, rows: pl.DataFrame) -> list[str]:
        """Return the columns of X, which its index is not among."""
        return list(getattr(self, "feature_names_in_", rows.columns))

    def _name_classes(self, labels: Array, codes: pl.Series) -> None:
        """Give each of the model's codes its label in `y`, or else one of that type."""
        targets = self.model_.links.targets
        label_of = dict(zip(targets.find(codes).tolist(), labels.tolist(), strict=True))
        absent = [at for at in range(len(targets)) if at not in label_of]
        texts = targets.codes.gather(absent)
        made = texts.cast(pl.Series(labels.tolist()).dtype, strict=False)
        if made.has_nulls() or pl.Series([*label_of.values(), *made]).is_duplicated().any():
            raise InputError(
                f"y holds numbers, which cannot stand for all of the crosswalk's codes, such as "
                f"{listed(texts.filter(made.is_null() | made.is_duplicated()))}. Pass y as text."
            )
        label_of |= dict(zip(absent, made, strict=True))
        kind = None if labels.dtype.kind == "U" else labels.dtype
        self.classes_ = np.unique(np.array([*labels.tolist(), *made], kind))
        self._class_of = np.searchsorted(
            self.classes_, [label_of[at] for at in range(len(targets))]
        )

    def _pairs(self, X: Any) -> tuple[int, Array, Array, Array]:
        """Return the number of rows, and the row, class and probability of each coded pair."""
        check_is_fitted(self)
        rows = self._as_rows(X, reset=False)
        model = keeping_rows(self.model_, rows)
        pairs = apply(Probabilities(model, model.default_method), rows, self.force).lazy().collect()
        pairs = pairs.drop_nulls().filter(pl.col("probability") > 0)
        targets = self.model_.links.targets
        code = targets.find(pairs[names.CODE])
        if (is_new := code == len(targets)).any():
            raise InputError(
                f"The codes {listed(pairs[names.CODE].filter(is_new).unique())} stay as they are, "
                "but are none of the classes. Have them in y, or use model_.predict."
            )
        row, probability = pairs[names.INDEX].to_numpy(), pairs["probability"].to_numpy()
        if n_lost := rows.height - pairs[names.INDEX].n_unique():
            warn(
                f"{counted(n_lost, 'row')} can have no code, which a classifier cannot say, and "
                "took the classes' overall shares. model_.predict gives them a null code.",
                UnmatchedWarning,
            )
        return rows.height, row, self._class_of[code], probability

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each of the `classes_`, given that it has one.

        Parameters
        ----------
        X
            A table with the source code and the evidence, or an array.

        Returns
        -------
        ndarray
            A matrix of rows by classes.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> import polars as pl
        >>> X, y = pl.DataFrame({"code": list("AAAB")}), ["x", "x", "y", "z"]
        >>> classifier = c2c.sklearn.RecodeClassifier(methods="freq").fit(X, y)
        >>> classifier.predict_proba(X[2:]).round(2).tolist()
        [[0.67, 0.33, 0.0], [0.0, 0.0, 1.0]]
        """
        n_rows, row, own, probability = self._pairs(X)
        require_memory(
            8 * n_rows * len(self.classes_),
            f"A matrix of {n_rows:,} rows and {len(self.classes_):,} classes",
            "Pass fewer rows at a time, or use model_.expand, which lists only the candidates.",
        )
        matrix, total = (
            np.zeros((n_rows, len(self.classes_))),
            np.bincount(row, probability, n_rows),
        )
        matrix[row, own] = probability / total[row]
        matrix[total == 0] = self.class_prior_
        return matrix

    def predict(self, X: Any) -> Array:
        """Return each row's most probable class; of tied ones, the first.

        Parameters
        ----------
        X
            A table with the source code and the evidence, or an array.

        Returns
        -------
        ndarray
            One of the `classes_` for each row.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> import polars as pl
        >>> X, y = pl.DataFrame({"code": list("AAAB")}), ["x", "x", "y", "z"]
        >>> classifier = c2c.sklearn.RecodeClassifier(methods="freq").fit(X, y)
        >>> classifier.predict(X[2:]).tolist()
        ['x', 'z']
        """
        n_rows, row, own, probability = self._pairs(X)
        highest, best = np.zeros(n_rows), np.full(n_rows, len(self.classes_))
        np.maximum.at(highest, row, probability)
        is_highest = probability == highest[row]
        np.minimum.at(best, row[is_highest], own[is_highest])
        return np.asarray(self.classes_[np.where(highest > 0, best, self.class_prior_.argmax())])


def _number_labels(y: Array) -> tuple[Array, Array]:
    """Do as `np.unique` does, which takes seconds to sort a million Python strings."""
    if y.dtype.kind not in "OU" or set(map(type, y.tolist())) != {str}:
        check_classification_targets(y)
        return np.unique(y, return_inverse=True)
    number, first = number_rows(pl.DataFrame({"y": y.tolist()}))
    labels, place = np.unique(y[first], return_inverse=True)
    return labels, place[number]


def _is_table(X: Any) -> bool:
    headings = getattr(X, "column_names", getattr(X, "columns", None))
    return headings is not None and all(isinstance(name, str) for name in headings)


def _as_weights(given: Any) -> Array:
    weights = np.asarray(given, np.float64)
    if weights.ndim != 1:
        raise InputError("sample_weight must have one number for each row.")
    if not weights.any():
        raise InputError("Every sample_weight is zero. At least one must be positive.")
    return weights
