"""Any scikit-learn classifier as a method: cloned and fitted for each set of candidates."""

import copy
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from c2c_fast.encoding.fields import FEATURES, TOKENS
from c2c_fast.encoding.rows import LabelledRows, Rows
from c2c_fast.encoding.text import as_texts, row_keys
from c2c_fast.errors import InputError, first_line, warn
from c2c_fast.kernels import Array
from c2c_fast.kernels.hashing import distinct_keys, mix, uniform
from c2c_fast.methods.base import Method, Training
from c2c_fast.methods.estimator_inputs import Inputs, nested, takes_raw
from c2c_fast.methods.groupwise import CandidateSets, GroupwiseVotes, column_means
from c2c_fast.methods.scorer import Scorer

_PLATT_FOLDS = 5


@dataclass(frozen=True, eq=False)
class _SetModel:
    """One set's classifier, or the reason that it has none."""

    estimator: Any
    slots: Array  # the candidate of each class label
    means: Array
    failure: str | None = None


@dataclass(frozen=True, eq=False)
class Estimator(Method):
    """A user's classifier. It sees the features or, if none are named, skills and text."""

    needs = ("features", *TOKENS)
    needs_rows = True
    estimator: Any

    def __post_init__(self) -> None:
        from sklearn.base import is_regressor

        if hasattr(self.estimator, "__sklearn_tags__") and is_regressor(self.estimator):
            raise InputError(f"{self.name} is a regressor, but a method must be a classifier.")

    @property
    def name(self) -> str:
        return type(self.estimator).__name__

    # By identity, since some estimators cannot be hashed.
    def __hash__(self) -> int:
        return id(self.estimator)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Estimator) and self.estimator is other.estimator

    def fields(self, features: Sequence[str]) -> tuple[str, ...]:
        if not features:
            return TOKENS
        return ("raw",) if takes_raw(self.estimator, features) else FEATURES

    def fit(self, training: Training) -> Scorer:
        from sklearn import config_context, get_config
        from threadpoolctl import threadpool_limits

        links, sets, config = training.links, training.once(CandidateSets.of), get_config()
        features = [column.name for column in training.encoder.named("features")]
        inputs = Inputs.of(self.estimator, training.encoder.only(self.fields(features)))
        weight_argument = _weight_argument(self.estimator) if training.is_weighted else None
        if training.is_weighted and weight_argument is None:
            warn(
                f"{self.name} takes no sample_weight, so it is fitted without the survey weights. "
                "Choose an estimator that takes them, or leave `weight` out."
            )
        is_routed = config["enable_metadata_routing"]

        def fit_set(group: int, rows: LabelledRows, slot: Array) -> _SetModel:
            # Inner folds take rows as they come, so these come shuffled, whatever order they had.
            keys = rows.content_keys()
            for column in rows.fields["raw"]:
                keys = mix(keys ^ row_keys(keys, column))
            order = np.argsort(uniform(distinct_keys(keys), training.seed, "estimator"))
            rows, (slots, labels) = rows.take(order), np.unique(slot[order], return_inverse=True)
            means = column_means(inputs.numbers(rows), rows.weight)
            codes = links.code_text.gather(links.start[group] + slots).to_list()
            with config_context(**config):  # It is per thread.
                estimator = _prepare(self.estimator, training.seed, codes, labels)
                weights = {weight_argument: rows.weight} if weight_argument else {}
                if weights and (is_routed or type(estimator).__name__ == "CalibratedClassifierCV"):
                    weights = ({} if is_routed else weights) | {"sample_weight": rows.weight}
                presented = inputs.present(rows, means)
                try:
                    return _SetModel(estimator.fit(presented, labels, **weights), slots, means)
                except (MemoryError, Warning):
                    raise
                except Exception as error:
                    if type(error).__name__ in (
                        "InvalidParameterError",
                        "UnsetMetadataPassedError",
                    ):
                        raise self._wrong_parameter(error) from error
                    return _SetModel(None, slots, means, _describe(error))

        # The sets already run in threads, and BLAS threads on top slow small fits sixfold.
        with threadpool_limits(1 if len(sets.group) > 1 else None, "blas"):
            models = tuple(sets.fit_each(training, fit_set))
        if models and all(each.failure for each in models):
            self._blame_parameters(inputs, training)
        return training.scorer(
            Classifiers(sets.model_of, training.class_prior, inputs, models, config)
        )

    def _wrong_parameter(self, error: Exception) -> InputError:
        return InputError(f"{self.name} cannot be fitted with its parameters: {error}")

    def _blame_parameters(self, inputs: Inputs, training: Training) -> None:
        """Raise if a stock estimator also fails on rows that no classifier should fail on."""
        if not all(type(own).__module__.startswith("sklearn") for own in nested(self.estimator)):
            return
        random, n_rows = np.random.default_rng(0), 1000
        rows = training.rows.take(random.integers(len(training.rows), size=n_rows))
        rows.numbers[:] = random.random(rows.numbers.shape)
        rows.levels[:] = random.integers(
            np.maximum(training.encoder["levels"].sizes, 1), size=rows.levels.shape
        )
        labels = np.arange(n_rows) % 2
        means = np.zeros(inputs.numbers(rows).shape[1])
        try:
            _prepare(self.estimator, 0, ["", ""], labels).fit(inputs.present(rows, means), labels)
        except np.linalg.LinAlgError:
            return  # Indicator columns are collinear, which is no fault of a parameter.
        except Exception as error:
            raise self._wrong_parameter(error) from error


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {first_line(error)}"


def _weight_argument(estimator: Any) -> str | None:
    """Return the keyword under which `fit` takes weights."""
    from sklearn import get_config
    from sklearn.utils.metadata_routing import get_routing_for_object

    if get_config()["enable_metadata_routing"] and get_routing_for_object(estimator).consumes(
        "fit", ["sample_weight"]
    ):
        return "sample_weight"
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        inner = _weight_argument(last)
        return inner and f"{name}__{inner}"
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):  # A search passes them on.
        return _weight_argument(estimator.estimator)
    if hasattr(estimator, "estimators"):  # So do voting and stacking, to every member.
        takes = all(
            _weight_argument(each) == "sample_weight"
            for _, each in estimator.estimators
            if each != "drop"
        )
    else:
        takes = "sample_weight" in inspect.signature(estimator.fit).parameters
    return "sample_weight" if takes else None


def _prepare(template: Any, seed: int, codes: list[str], labels: Array) -> Any:
    """Clone an estimator for classes that are numbered from 0 and stand for the `codes`."""
    from sklearn.base import clone

    try:
        estimator = clone(template)
    except RuntimeError:  # CatBoost copies its lists, which scikit-learn takes for a change.
        estimator = copy.deepcopy(template)
    changes = dict[str, Any]()
    for name, value in estimator.get_params().items():
        if name.endswith("random_state") and value is None:
            changes[name] = seed % 2**32
        elif name.endswith("class_weight") and isinstance(value, dict):
            by_code = dict(zip(as_texts(value), value.values(), strict=True))
            changes[name] = {label: by_code.get(code, 1) for label, code in enumerate(codes)}
    if changes:
        estimator.set_params(**changes)
    return estimator if _gives_probabilities(estimator) else _with_platt(estimator, labels)


def _gives_probabilities(estimator: Any) -> bool:
    """Stacking, and what wraps it, shows its `predict_proba` only once it is fitted."""
    if hasattr(estimator, "final_estimator"):
        return estimator.final_estimator is None or _gives_probabilities(estimator.final_estimator)
    if hasattr(estimator, "steps"):
        return _gives_probabilities(estimator.steps[-1][1])
    is_search = hasattr(estimator, "refit") and hasattr(estimator, "estimator")
    return hasattr(estimator, "predict_proba") or (
        is_search and _gives_probabilities(estimator.estimator)
    )


def _with_platt(estimator: Any, labels: Array) -> Any:
    from sklearn import get_config
    from sklearn.calibration import CalibratedClassifierCV

    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return estimator.set_params(**{name: _with_platt(last, labels)})
    if not hasattr(estimator, "decision_function"):
        raise InputError(
            f"{type(estimator).__name__} has neither predict_proba nor decision_function, so it "
            "cannot give probabilities. Choose a classifier that has one of them."
        )
    if (
        get_config()["enable_metadata_routing"]
        and "sample_weight" in inspect.signature(estimator.fit).parameters
    ):
        estimator.set_fit_request(sample_weight=True)  # The wrapper is ours, and so is the request.
    smallest = int(np.bincount(labels).min())
    if smallest > 1:
        return CalibratedClassifierCV(estimator, cv=min(smallest, _PLATT_FOLDS), ensemble=False)
    everything = np.arange(len(labels))  # A class of one row cannot be held out.
    return CalibratedClassifierCV(estimator, cv=[(everything, everything)], ensemble=True)


@dataclass(frozen=True, eq=False)
class Classifiers(GroupwiseVotes):
    """A fitted classifier per set. It can be pickled, but not saved."""

    complexity: ClassVar[int] = 6
    inputs: Inputs
    models: tuple[_SetModel, ...]
    config: dict[str, Any]  # scikit-learn's, as it was in fitting

    @property
    def reads(self) -> tuple[str, ...]:
        return self.inputs.reads

    def is_in(self, rows: Rows) -> Array:
        return self.inputs.is_in(rows)

    def vote(self, number: int, rows: Rows, votes: Array) -> str | None:
        from sklearn import config_context

        model = self.models[number]
        if model.failure:
            return model.failure
        try:
            with config_context(**self.config):
                shares = model.estimator.predict_proba(self.inputs.present(rows, model.means))
            labels = getattr(model.estimator, "classes_", np.arange(len(model.slots)))
            votes[:, model.slots[np.asarray(labels, np.intp)]] = shares
        except (MemoryError, Warning):
            raise
        except Exception as error:
            return _describe(error)
        votes[~(np.isfinite(votes) & (votes >= 0)).all(axis=1)] = np.nan
        return None
