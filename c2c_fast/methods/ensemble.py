"""Methods combined by their mean probability or by a vote."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from c2c_fast.encoding.fields import Encoder
from c2c_fast.errors import InputError, require_choice, require_number
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import TIE, add_scaled, normalise
from c2c_fast.methods.base import Method, Training
from c2c_fast.methods.scorer import Batch, Evidence, Prediction, Scorer
from c2c_fast.priors.margins import Prior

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


def _mix(members: Sequence[Array], weights: Sequence[float]) -> Array:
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

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> train = {"code": ["x"] * 20 + ["y"] * 20, "age": range(20, 60)}
    >>> model = c2c.Recoder(None, features="age", methods=c2c.Ensemble(["lda", "nb"])).fit(train)
    >>> model.predict({"age": [25, 55]})["g_new_c2c"].to_list()
    ['x', 'y']
    """

    name = "ensemble"
    members: Sequence[Any]  # names, methods and estimators, until `Recoder` resolves them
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

    def components(self) -> list[Method]:
        return [own for member in self.members for own in member.components()]

    def fit(self, training: Training) -> Scorer:
        weights = mixing_weights(self.weights, len(self.members))
        members = tuple(map(training.fit, self.members))
        return Scorer(training.prior("freq"), Combination(members, self.how, weights))


@dataclass(frozen=True, eq=False)
class Combination(Evidence):
    """The members of an ensemble, each on a prior of its own."""

    complexity: ClassVar[int] = 7
    random_ties: ClassVar[bool] = True
    members: tuple[Scorer, ...]
    how: str
    weights: tuple[float, ...]

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(name for member in self.members for name in member.reads)

    @property
    def is_groupwise(self) -> bool:
        return any(member.is_groupwise for member in self.members)

    def rescaled(self, encoder: Encoder) -> set[str]:
        return {name for member in self.members for name in member.rescaled(encoder)}

    def update(self, prior: Prior, batch: Batch) -> Prediction:
        scores = [batch.predicted(member) for member in self.members]
        if self.how == "probability":
            probability = _mix([each.probability for each in scores], self.weights)
        else:
            ballots = [_ballot(batch, member, seat) for seat, member in enumerate(self.members)]
            probability = _mix(ballots, self.weights)
        informed = [each.informed for each in scores if each.informed is not None]
        failures = [(each.failed, each.cause) for each in scores if each.failed is not None]
        any_informed = np.logical_or.reduce(informed) if informed else None
        if not failures:
            return Prediction(probability, any_informed)
        failed = np.logical_or.reduce([rows for rows, _ in failures])
        return Prediction(probability, any_informed, failed, f"in a member, {failures[0][1]}")


def _ballot(batch: Batch, member: Scorer, seat: int) -> Array:
    """Return 1 for each row's best code and 0 for the others, keeping the NaN of a failure.

    Among tied codes a row's id draws one. A row without an id splits the vote, so that its place
    among the rows does not matter.
    """
    probability = batch.predicted(member).probability
    best, ballot = batch.best(member, f"vote {seat}"), probability * 0
    if not batch.has_id.all():
        level = np.where(batch.has_id, np.inf, probability[best] - TIE)
        ballot += probability >= np.repeat(level, batch.size)
    ballot[best] = probability[best] * 0 + 1
    normalise(ballot, batch.start)
    return np.asarray(ballot)
