"""What methods share that fit one model, on its rows, to each distinct set of candidates."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from c2c_fast.encoding.rows import LabelledRows, Rows
from c2c_fast.errors import counted
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import normalise, offsets, owners, ranges, ratio, sort_by_key
from c2c_fast.methods.base import Training
from c2c_fast.methods.moments import Marginals
from c2c_fast.methods.scorer import Batch, Evidence, Prediction
from c2c_fast.parallel.progress import track
from c2c_fast.parallel.threads import map_in_threads
from c2c_fast.priors.margins import Prior

Result = TypeVar("Result")

# An exact search takes time with the square of a group's rows, so by default it is cut short.
MAX_COMPARED, UNLIMITED = 2000, 2**53


@dataclass(frozen=True, eq=False)
class CandidateSets:
    """The distinct sets of candidates that get a model, and their training rows."""

    model_of: Array  # per group: its set, or -1
    group: Array  # per set: the first group that has it
    member_start: Array  # per set
    member_row: Array  # positions in `Training.rows`
    member_slot: Array  # the place of the member's code among the candidates

    @classmethod
    def of(cls, training: Training) -> "CandidateSets":
        links = training.links
        numbers = dict[bytes, int]()
        groups = list[int]()
        model_of = np.full(links.n_groups, -1, np.int32)
        for group in np.flatnonzero(training.has_model).tolist():
            classes = links.label[links.start[group] : links.start[group + 1]].tobytes()
            model_of[group] = numbers.setdefault(classes, len(numbers))
            if model_of[group] == len(groups):
                groups.append(group)
        first = np.array(groups, np.int64)
        link_start = offsets(links.size[first])
        link = ranges(links.start[first], link_start)
        class_start = offsets(np.bincount(training.rows.label, minlength=links.n_classes))
        row_start = offsets(np.diff(class_start)[links.label[link]])
        slot = (link - links.start[links.group[link]]).astype(np.int32)
        member_row = ranges(class_start[links.label[link]], row_start)
        return cls(model_of, first, row_start[link_start], member_row, slot[owners(row_start)])

    def search_limit(self, training: Training, name: str, max_compared: float, k: int) -> int:
        """Return how many rows a search for `k` neighbours may compare, and note where it binds."""
        limit = int(min(max(max_compared, k), UNLIMITED))
        if n_large := int((np.diff(self.member_start) > limit).sum()):
            training.margins.note(
                f"In {counted(n_large, 'group')} of over {limit:,} training rows, {name} may miss "
                "a nearer neighbour, since it compares only about that many with each row. "
                "max_compared=math.inf makes it exact, and slower."
            )
        return limit

    def fit_each(
        self, training: Training, fit: Callable[[int, LabelledRows, Array], Result]
    ) -> list[Result]:
        """Call `fit` with each set's group, rows and slots, spreading the sets over threads."""

        def fit_one(number: int) -> Result:
            members = slice(*self.member_start[number : number + 2])
            rows = training.rows.take(self.member_row[members])
            return fit(int(self.group[number]), rows, self.member_slot[members])

        n_sets = len(self.group)
        return list(track(map_in_threads(fit_one, range(n_sets)), n_sets, "Fitting groups"))


def column_means(matrix: Array, weight: Array) -> Array:
    """Return the weighted mean of the values that each column has, or 0."""
    return np.asarray(column_moments(matrix, weight).mean[0])


def column_moments(matrix: Array, weight: Array) -> Marginals:
    """Return the moments of each column, with all rows as one class."""
    return Marginals.of(matrix, np.zeros(len(matrix), np.int32), weight, 1)


@dataclass(frozen=True, eq=False)
class Votes(Evidence):
    """A classifier's probabilities, which rest on the prior that it was `trained_on`."""

    model_of: Array
    trained_on: Prior

    @abstractmethod
    def cast(self, batch: Batch, chosen: Array) -> Prediction:
        """Return the chosen rows' probabilities, and say which of them have any."""

    def update(self, prior: Prior, batch: Batch) -> Prediction:
        own = self.cast(batch, (self.model_of[batch.group] >= 0) & self.is_in(batch.rows))
        if prior is not self.trained_on:
            factor = ratio(prior.probability, self.trained_on.probability)
            np.multiply(own.probability, batch.per_pair(factor), out=own.probability)
            normalise(own.probability, batch.start)
        if own.informed is not None and not own.informed.all():
            batch.assign(prior, ~own.informed, own.probability)
        return own


class GroupwiseVotes(Votes):
    """Hands the rows of each set of candidates to that set's model."""

    @property
    def is_groupwise(self) -> bool:
        return True

    @abstractmethod
    def vote(self, number: int, rows: Rows, votes: Array) -> str | None:
        """Add set `number`'s votes, as rows by candidates, or return why it has none."""

    def cast(self, batch: Batch, chosen: Array) -> Prediction:
        out, voters = np.zeros(batch.start[-1]), np.flatnonzero(chosen)
        order, start = sort_by_key(self.model_of[batch.group[voters]], 0)

        def cast_set(number: int) -> str | None:
            rows = voters[order[start[number] : start[number + 1]]]
            votes = np.zeros((len(rows), batch.size[rows[0]]))
            cause = self.vote(number, batch.rows.take(rows), votes)
            normalise(votes.ravel(), np.arange(len(rows) + 1) * votes.shape[1])
            out[batch.start[rows, None] + np.arange(votes.shape[1])] = np.nan if cause else votes
            return cause

        causes = list(
            filter(None, map_in_threads(cast_set, np.flatnonzero(np.diff(start)).tolist()))
        )
        return Prediction(out, chosen, cause=causes[0]) if causes else Prediction(out, chosen)


def stack(parts: list[Array], dtype: type, *shape: int) -> Array:
    """Concatenate arrays whose elements have a `shape`, of which there may be none."""
    return np.concatenate([np.empty((0, *shape), dtype), *parts], dtype=dtype, casting="unsafe")
