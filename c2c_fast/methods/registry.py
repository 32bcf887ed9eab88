"""The methods' names, and how users' ways of listing methods become `Method` objects."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from c2c_fast.errors import InputError, require_choice
from c2c_fast.methods.auto import Auto
from c2c_fast.methods.base import Method, PriorOnly
from c2c_fast.methods.centroid import DISTANCES, Centroid
from c2c_fast.methods.ensemble import Ensemble
from c2c_fast.methods.estimator import Estimator
from c2c_fast.methods.forest import RandomForest
from c2c_fast.methods.knn import KNN
from c2c_fast.methods.lda import LDA
from c2c_fast.methods.naive_bayes import NaiveBayes
from c2c_fast.methods.skill_knn import SkillKNN

METHODS: dict[str, Method] = {
    method.name: method
    for method in (
        *map(PriorOnly, ("naive", "freq", "share", "balanced")),
        Auto(),
        LDA(),
        NaiveBayes(),
        KNN(),
        RandomForest(),
        SkillKNN(),
        *map(Centroid, DISTANCES),
    )
}
BASELINES = ("naive", "freq")


def resolve_methods(given: Any) -> dict[str, Method]:
    """Return the methods by name, in the order given."""
    if given is None:
        return {"auto": METHODS["auto"]}
    if isinstance(given, set | frozenset):
        raise InputError("methods must be a list: the first one decides, and a set has no first.")
    if isinstance(given, Mapping):
        pairs = [(name, _resolve(method, given, (name,))) for name, method in given.items()]
    else:
        several = given if isinstance(given, list | tuple) else [given]
        pairs = [(method.name, method) for method in (_resolve(each, {}, ()) for each in several)]
    methods: dict[str, Method] = {}
    for name, method in pairs:
        if not isinstance(name, str) or not name or not name.isprintable():
            raise InputError(f"A method's name must be plain text, not {name!r}.")
        if methods.setdefault(name, method) != method:
            raise InputError(
                f"Two different methods are called {name!r}, and each needs a column of its own. "
                "Give them names: methods={'first': ..., 'second': ...}."
            )
        if name in BASELINES and method != METHODS[name]:
            raise InputError(f"The name {name!r} is kept for the baseline. Choose another.")
    return methods


def _resolve(given: Any, named: Mapping[str, Any], within: tuple[str, ...]) -> Method:
    if isinstance(given, str):
        require_choice("A method's name", given, METHODS)
        return METHODS[given]

    def resolve_all(members: Sequence[Any]) -> list[Method]:
        return [
            _resolve(named[member], named, (*within, member))
            if isinstance(member, str) and member in named and member not in within
            else _resolve(member, named, within)
            for member in members
        ]

    if isinstance(given, Ensemble):
        return replace(given, members=resolve_all(given.members))
    if isinstance(given, Auto):
        return replace(given, learners=resolve_all(given.learners))
    if isinstance(given, Method):
        return given
    if isinstance(given, type):
        raise InputError(f"Pass an instance, {given.__name__}(), and not the class itself.")
    if hasattr(given, "fit") and hasattr(given, "get_params"):
        return Estimator(given)
    raise InputError(
        f"{given!r} is no method. Pass a name such as 'lda', an object such as c2c.KNN(k=5), "
        "or a scikit-learn classifier."
    )


def main_method(names: Iterable[str]) -> str:
    """Return the first method that is no baseline, or else freq. Pruning goes by it."""
    return next((name for name in names if name not in BASELINES), "freq")
