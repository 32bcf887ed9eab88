"""From command-line options to the objects of the Python interface."""

import dataclasses
import re
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from c2c_fast.apply.request import Request
from c2c_fast.crosswalk import Crosswalk
from c2c_fast.errors import InputError, listed, require_choice
from c2c_fast.methods.auto import Auto
from c2c_fast.methods.base import Method
from c2c_fast.methods.ensemble import Ensemble
from c2c_fast.methods.registry import METHODS
from c2c_fast.recoder import Recoder

# Numbers as high as this are headings, such as a year, and not positions.
_MOST_POSITIONS = 100


def is_official(name: str) -> bool:
    """Tell a pair of schemes, as in nace2:nace21, from a file."""
    return bool(re.fullmatch(r"[\w-]{2,}:[\w-]+", name)) and not Path(name).exists()


def read_crosswalk(path: str, given: SimpleNamespace) -> Crosswalk:
    """Read a crosswalk as the options describe it."""
    old, new, share, old_title, new_title = (
        int(text) if text and text.isdecimal() and int(text) < _MOST_POSITIONS else text
        for text in (given.old, given.new, given.share, given.old_title, given.new_title)
    )
    if is_official(path):
        crosswalk = Crosswalk.official(*path.split(":"))
    else:
        crosswalk = Crosswalk.read(
            path, old, new, share, given.sheet, given.blank, header=given.header,
            strip=given.strip or (), missing_codes=given.missing_codes or (),
            encoding=given.crosswalk_encoding, separator=given.crosswalk_separator,
            decimal=given.crosswalk_decimal, quoted=given.crosswalk_quoted,
            code_separator=given.code_separator, share_kind=given.share_kind,
            old_title=old_title, new_title=new_title, unlisted=given.unlisted,
        )  # fmt: skip
    return crosswalk.with_parents() if given.with_parents else crosswalk


def _number(text: str, what: str) -> float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise InputError(f"{what} must be a number, not {text!r}.") from None


def _method(recipe: str) -> Method:
    """Read a name with settings, such as "knn:k=5"."""
    name, *settings = recipe.split(":")
    require_choice("A method's name", name, METHODS)
    method: Any = METHODS[name]
    known = [
        each.name
        for each in dataclasses.fields(method)
        if each.name not in ("distance", "rule", "learners")
    ]
    for key, _, value in (setting.partition("=") for setting in settings):
        if not known:
            raise InputError(f"The method {name!r} has no settings, but was given {key!r}.")
        require_choice(f"A setting of {name}", key, known)
        method = dataclasses.replace(method, **{key: _number(value, key)})
    return method  # type: ignore[no-any-return]


def _methods(given: SimpleNamespace) -> dict[str, Method] | None:
    if not given.ensemble and (given.ensemble_weights or given.how != "probability"):
        raise InputError("--how and --ensemble-weights go with --ensemble.")
    if given.methods is None and not given.ensemble and not given.learners:
        return None
    methods: dict[str, Method] = {}
    if given.ensemble:
        weights = given.ensemble_weights and [
            _number(each, "A weight") for each in given.ensemble_weights
        ]
        methods["ensemble"] = Ensemble(
            [_method(each) for each in given.ensemble], given.how, weights
        )
    listing = ("auto",) if given.methods is None and given.learners else given.methods or ()
    recipes = {recipe: _method(recipe) for recipe in listing}
    if given.learners:
        autos = {recipe: own for recipe, own in recipes.items() if isinstance(own, Auto)}
        if not autos:
            raise InputError("--learners goes with the method auto.")
        learners = [_method(each) for each in given.learners]
        recipes |= {
            recipe: dataclasses.replace(own, learners=learners) for recipe, own in autos.items()
        }
    uses = Counter(method.name for method in recipes.values())
    return methods | {
        recipe if uses[method.name] > 1 else method.name: method
        for recipe, method in recipes.items()
    }


def recoder_options(given: SimpleNamespace) -> dict[str, Any]:
    """Return the options of `Recoder` that `harmonize` takes too."""
    if given.skills and given.skills_table:
        raise InputError("Pass the skills as --skills or as --skills-table, not both.")
    if strays := set(given.categorical or ()) - set(given.features or ()):
        raise InputError(
            f"--categorical names {listed(sorted(strays))}, which --features does not."
        )
    same = (
        "sector",
        "weight",
        "id",
        "min_support",
        "min_match",
        "unmatched",
        "on_fail",
        "fail_warn",
        "seed",
    )
    return {name: getattr(given, name) for name in same} | {
        "methods": _methods(given),
        "features": given.features or (),
        "text": given.text or (),
        "skills": "skills" if given.skills_table else given.skills,
        "missing_codes": given.missing_codes or (),
    }


def make_recoder(given: SimpleNamespace) -> Recoder:
    """Return the `Recoder` that the options describe."""
    options = recoder_options(given)
    crosswalk = read_crosswalk(given.crosswalk, given) if given.crosswalk else None
    return Recoder(given.source or None, given.target, crosswalk, given.direction, **options)


def make_request(given: SimpleNamespace) -> Request:
    """Return the result that the options ask for."""
    options = (each.name for each in dataclasses.fields(Request) if each.name != "how")
    return Request(given.result, **{name: getattr(given, name) for name in options})
