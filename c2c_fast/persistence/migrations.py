"""From each released format to the next. A migration knows only the two formats, and no class."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from c2c_fast.kernels import Array
from c2c_fast.persistence.records import State, require


def _keep(old: State, keys: str) -> State:
    return {key: old[key] for key in keys.split()}


class _From1:
    """Format 1 mirrored the classes of 0.1.0, in which each scorer held its own prior."""

    def __init__(self, old: State) -> None:
        self.objects: dict[int, State] = {}
        self.old, self.scorers, self.places = self.resolve(old), list[State](), dict[int, int]()
        self.start = self.old["links"]["start"]

    def resolve(self, value: Any) -> Any:
        """Put each shared object in the places that refer to it."""
        if not isinstance(value, dict):
            return list(map(self.resolve, value)) if isinstance(value, list) else value
        if isinstance(value.get("same_as"), int):
            return self.objects[value["same_as"]]
        resolved = {key: self.resolve(each) for key, each in value.items()}
        if isinstance(value.get("object"), int):
            self.objects[value["object"]] = resolved
        return resolved

    def model(self) -> State:
        old, links, encoder = self.old, self.old["links"], self.old["encoder"]
        fields: State = {"numbers": [], "levels": []}
        for own in encoder["features"]:
            column = _keep(own, "name kind dtype") | {"texts": own["levels"]["texts"]}
            fields["numbers" if own["kind"] == "number" else "levels"].append(column)
        for name, known in (("skills", "skill_names"), ("sector", "sector_names")):
            column = {"name": encoder[name], "kind": "text", "dtype": ""} | encoder[known]
            fields[name] = [] if encoder[name] is None else [column]
        sides = {side: links[side] | links[side]["vocabulary"] for side in ("sources", "targets")}
        methods = {
            name: self.scorer(
                own, re.finditer(r"prior_weight=(?:np\.\w+\()?([^,)]+)", old["recipes"][name])
            )
            for name, own in old["scorers"].items()
        }
        return {
            **old,
            "links": links | sides,
            "fields": fields,
            "scorers": self.scorers,
            "methods": methods,
        }

    def shares(self, log_weight: Array) -> Array:
        first, size = self.start[:-1], np.diff(self.start)
        require(len(log_weight) == self.start[-1], "a prior of the wrong size")
        weight = np.exp(log_weight - np.repeat(np.maximum.reduceat(log_weight, first), size))
        return np.asarray(weight / np.repeat(np.add.reduceat(weight, first), size))

    def scorer(self, old: State, prior_weights: Iterator[re.Match[str]]) -> int:
        """Return a scorer's place in the list. Only its recipe has a centroid's prior weight."""
        members = [self.scorer(member, prior_weights) for member in old.get("members", ())]
        power = float(next(prior_weights)[1]) if old["class"] == "CentroidScorer" else 1.0
        if old["object"] not in self.places:
            freq = self.old["scorers"]["freq"]["probability"]
            new: State = {"prior": {"probability": old.get("probability", old.get("freq", freq))}}
            if "log_prior" in old:
                shares = self.shares(old["log_prior"])
                new["prior"] = {"probability": shares, "log_weight": old["log_prior"]}
                # With `counts`, 0.1.0 gave rows without evidence the training shares, and not freq.
                usual = self.shares(np.where(freq > 0, power * np.log(freq + (freq == 0)), -np.inf))
                tolerance = 1e-9 if power == 1 else 5e-3  # A recipe rounds a short float.
                if old["class"] != "AutoScorer" and not np.allclose(shares, usual, tolerance, 0):
                    new["fallback"] = {"probability": freq}
            self.places[old["object"]] = len(self.scorers)
            self.scorers.append(new | {"evidence": self.evidence(old | {"members": members})})
        return self.places[old["object"]]

    def evidence(self, old: State | None) -> State | None:
        if old is None or old["class"] == "PriorScorer":
            return None
        new = old | {"model_of": old.get("fitted"), **old.get("design", {})}
        match old["class"]:
            case "LDAScorer" | "NumberEvidence":
                return new | dict(old["discriminant"]) | {"tag": "discriminant"}
            case "NaiveBayesScorer":
                return new | {"tag": "naive_bayes", "levels": self.term(old["levels"])}
            case "CentroidScorer":
                return (
                    new
                    | dict(old["profiles"])
                    | {"tag": "centroid", "sector": self.term(old["sector"])}
                )
            case "KNNScorer":
                return new | {"tag": "neighbours", "values": old["stored"]}
            case "ForestScorer":
                return new | {"tag": "forests"}
            case "SkillKNNScorer":
                members = {
                    key: old[f"member_{key}"] for key in ("start", "sector", "slot", "weight")
                }
                return (
                    new
                    | dict(old["index"])
                    | members
                    | {"tag": "skill_neighbours", "n_skills": old["member_size"]}
                )
            case "EnsembleScorer":
                return new | {"tag": "ensemble"}
            case "TokenEvidence":
                constants = {"band_edges": [-0.84, -0.25, 0.25, 0.84], "power": -0.5}
                return new | constants | {"tag": "tokens", "term": self.term(old["term"])}
            case _:
                parts = {key: self.evidence(old[key]) for key in ("numbers", "levels", "skills")}
                return dict(old["scale"]) | parts | {"tag": "stacked", "widest_gap": 11.0}

    def term(self, old: State | None) -> State | None:
        return old and old["table"] | {"column": old["field"], "base": old["base"]}


# By the format that each starts from.
MIGRATIONS: dict[int, Callable[[State], State]] = {1: lambda old: _From1(old).model()}
