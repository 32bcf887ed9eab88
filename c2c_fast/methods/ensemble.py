"""Methods combined by their mean probability or by a vote."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.evidence import Encoder
from c2c_fast.errors import InputError, require_choice, require_number
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import add_scaled
from c2c_fast.methods.base import Batch, Method, Scorer, Scores
from c2c_fast.methods.training import Training
from c2c_fast.persistence.arrays import require

HOW = ("probability", "majority")


def mixing_weights(weights: Iterable[float] | None, n_members: int) -> tuple[float, ...]:
    """Check a weight per member, and scale them to sum to 1."""
    given = (
        [1.0] * n_members
        if weights is None
        else list(weights)
        if isinstance(weights, Iterable)
        else [weights]
    )
    for weight in given:
        require_number("Each weight", weight)
    if len(given) != n_members or not any(given):
        raise InputError(
            f"weights must be {n_members} numbers, one each and not all 0, not {given}."
        )
    return tuple(float(weight / sum(given)) for weight in given)


def mix(members: Sequence[Array], weights: Sequence[float]) -> Array:
    """Return the weighted mean of arrays of probabilities."""
    mixed = np.zeros(len(members[0]))
    for member, weight in zip(members, weights, strict=True):
        if weight:
            add_scaled(member, weight, mixed)
    return mixed


@dataclass(frozen=True)
class Ensemble(Method):
    """Several methods as one. Its ties are broken at random, by the seed and the row's id.

    Parameters
    ----------
    members
        Anything that `Recoder` takes as a method, or the names of its other methods. A member that
        is also listed alone is fitted and scored once.
    how
        ``"probability"`` averages the members' probabilities. With ``"majority"`` each member
        votes for its best code, and the vote shares are the probabilities.
    weights
        A weight per member; equal by default.
    """

    name = "ensemble"
    members: Sequence[Any]
    how: str = "probability"
    weights: Sequence[float] | None = None

    def __post_init__(self) -> None:
        require_choice("how", self.how, HOW)
        if not isinstance(self.members, list | tuple) or not self.members:
            raise InputError(
                f"members must be a list of one or more methods, not {self.members!r}."
            )
        object.__setattr__(self, "members", tuple(self.members))
        if self.weights is not None:
            object.__setattr__(self, "weights", mixing_weights(self.weights, len(self.members)))

    def parts(self) -> list[Method]:
        return [part for member in self.members for part in member.parts()]

    def fit(self, training: Training) -> Scorer:
        weights = mixing_weights(self.weights, len(self.members))
        return EnsembleScorer(tuple(map(training.fit, self.members)), self.how, weights)


@dataclass(frozen=True, eq=False)
class EnsembleScorer(Scorer):
    """A fitted `Ensemble`."""

    complexity: ClassVar[int] = 7
    random_ties: ClassVar[bool] = True
    members: tuple[Scorer, ...]
    how: str
    weights: tuple[float, ...]

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(kind for member in self.members for kind in member.reads)

    @property
    def is_groupwise(self) -> bool:
        return any(member.is_groupwise for member in self.members)

    def score(self, batch: Batch) -> Scores:
        scores = [batch.scored(member) for member in self.members]
        if self.how == "probability":
            probability = mix([each.probability for each in scores], self.weights)
        else:
            ballots = [_ballot(batch, member, seat) for seat, member in enumerate(self.members)]
            probability = mix(ballots, self.weights)
        informed = [each.informed for each in scores if each.informed is not None]
        failures = [(each.failed, each.cause) for each in scores if each.failed is not None]
        any_informed = np.logical_or.reduce(informed) if informed else None
        if not failures:
            return Scores(probability, any_informed)
        failed = np.logical_or.reduce([rows for rows, _ in failures])
        return Scores(probability, any_informed, failed, f"in a member, {failures[0][1]}")

    def check(self, links: Links, encoder: Encoder) -> None:
        is_whole = self.how in HOW and 0 < len(self.members) == len(self.weights)
        require(is_whole, "an incomplete ensemble")
        for member in self.members:
            member.check(links, encoder)


def _ballot(batch: Batch, member: Scorer, seat: int) -> Array:
    """Return 1 for each row's best code and 0 for the others, keeping the NaN of a failure."""
    ballot = batch.scored(member).probability * 0
    ballot[batch.best(member, f"vote {seat}")] += 1
    return ballot
