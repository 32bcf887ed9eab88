"""What a method is: settings that fit to a scorer, which gives a batch its probabilities."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.evidence import Encoder
from c2c_fast.encoding.rows import Rows
from c2c_fast.kernels import Array
from c2c_fast.kernels.hashing import uniform
from c2c_fast.kernels.pairs import (
    break_ties,
    copy_ranges,
    offsets,
    pick_best,
    ranges,
    softmax,
    sort_by_key,
)
from c2c_fast.parallel.threads import cached
from c2c_fast.persistence.arrays import require, require_array, require_index

if TYPE_CHECKING:
    from c2c_fast.methods.training import Training


class Method(ABC):
    """The settings of a method. Subclasses are frozen dataclasses: equal ones are fitted once."""

    # The kinds of evidence that it uses where they are named: "features", "skills", "sector".
    reads: ClassVar[tuple[str, ...]] = ()
    # The kinds of evidence of which it needs at least one.
    needs: ClassVar[tuple[str, ...]] = ()
    # Whether it is fitted on the rows themselves, and not on sums that merge.
    needs_rows: ClassVar[bool] = False

    @property
    @abstractmethod
    def name(self) -> str:
        """The name in results, unless the user gives another."""

    @abstractmethod
    def fit(self, training: "Training") -> "Scorer":
        """Learn from the training rows."""

    def parts(self) -> list["Method"]:
        """Return the methods that do its work: itself, unless it combines others."""
        return [self]

    def verify(self, training: "Training", sample: "Batch") -> None:  # noqa: B027
        """Raise if a self-check fails. `evaluate` calls this before it reports the method."""


@dataclass(frozen=True, eq=False)
class Scores:
    """A probability per pair, NaN for a row that failed, and what was behind them."""

    probability: Array
    informed: Array | None = None  # Per row, whether evidence decided; None where none is used.
    failed: Array | None = None  # Per row, filled in by `Batch.scored`.
    cause: str = "the scores were not finite numbers"


class Scorer(ABC):
    """A fitted method. Subclasses are frozen dataclasses of arrays, which is what gets saved."""

    # The rank among methods, from simple to complex, for the report's recommendation.
    complexity: ClassVar[int]
    # The entry in `method_c2c`, if it is not the method's name.
    label: ClassVar[str | None] = None
    random_ties: ClassVar[bool] = False

    @property
    def reads(self) -> tuple[str, ...]:
        """The kinds of evidence that rows must come with."""
        return ()

    @property
    def is_groupwise(self) -> bool:
        """Whether each group in a batch has a fixed cost, so that large batches pay."""
        return False

    @abstractmethod
    def score(self, batch: "Batch") -> Scores:
        """Give each pair a probability."""

    def explain(self, batch: "Batch") -> dict[str, Array]:
        """Return each pair's ``score``, and the terms that it is the sum of."""
        return {"score": safe_log(batch.scored(self).probability)}

    def check(self, links: Links, encoder: Encoder) -> None:
        """Validate a scorer that came from a file. One that can be saved overrides this."""
        require(False, "a method that cannot be checked")


class Batch:
    """Rows to score, each with its group. It remembers what scorers share."""

    def __init__(
        self,
        links: Links,
        group: Array,
        encode: Callable[[], Rows],
        make_keys: Callable[[], Array],
        seed: int = 0,
        fallback: Array | None = None,
    ) -> None:
        """`fallback` holds, per link, the probabilities for rows on which a method fails."""
        self.links, self.group, self.seed = links, group, seed
        self._encode, self._make_keys, self._fallback = encode, make_keys, fallback
        self._scores: dict[int, tuple[Scorer, Scores]] = {}

    def __len__(self) -> int:
        return len(self.group)

    @cached
    def rows(self) -> Rows:
        return self._encode()

    @cached
    def keys(self) -> Array:
        """The hash of each row's id or position."""
        return self._make_keys()

    @cached
    def size(self) -> Array:
        """Each row's number of candidates."""
        return self.links.size.take(self.group)

    @cached
    def first(self) -> Array:
        """Each row's first link."""
        return self.links.start.take(self.group)

    @cached
    def start(self) -> Array:
        """The boundaries of each row's pairs."""
        return offsets(self.size)

    @cached
    def link(self) -> Array:
        """Each pair's link."""
        return ranges(self.first, self.start)

    def per_pair(self, per_link: Array) -> Array:
        """Copy values per link to each pair."""
        out = np.empty(self.start[-1])
        copy_ranges(per_link, self.first, self.start, out)
        return out

    def link_at(self, pair: Array) -> Array:
        """Return the link of one pair per row."""
        return np.asarray(pair - self.start[:-1] + self.first)

    def by_group(self, chosen: Array) -> Array:
        """Return the chosen rows in order of group, which keeps a group's table in the cache."""
        rows = np.flatnonzero(chosen)
        if len(rows) < self.links.n_groups:
            return rows
        return np.asarray(rows[sort_by_key(self.group[rows], self.links.n_groups)[0]])

    def scored(self, scorer: Scorer) -> Scores:
        """Score the batch, once, and fill in the rows that failed."""
        if id(scorer) not in self._scores:
            scores = scorer.score(self)
            failed = np.isnan(scores.probability[self.start[:-1]])
            if failed.any():
                if self._fallback is not None:
                    pairs = np.repeat(failed, self.size)
                    scores.probability[pairs] = self._fallback[self.link[pairs]]
                informed = ~failed if scores.informed is None else scores.informed & ~failed
                scores = replace(scores, informed=informed, failed=failed)
            self._scores[id(scorer)] = scorer, scores
        return self._scores[id(scorer)][1]

    def best(self, scorer: Scorer, lottery: str | None = None) -> Array:
        """Return the pair of each row's best code. Naming a `lottery` breaks ties at random."""
        probability = self.scored(scorer).probability
        best = np.empty(len(self), np.int64)
        pick_best(probability, self.start, best)
        if lottery or scorer.random_ties:
            break_ties(
                probability, self.start, uniform(self.keys, self.seed, lottery or "tie"), best
            )
        return best


# Adds one term of the score, for the rows in a mask, to an array of pairs.
Term = Callable[[Batch, Array, Array], None]


@dataclass(frozen=True, eq=False)
class AdditiveScorer(Scorer):
    """Probabilities are the softmax of a log prior plus terms of evidence."""

    log_prior: Array  # per link
    fitted: Array  # per group: its number among the groups that have a model, or -1

    @abstractmethod
    def terms(self) -> dict[str, Term]:
        """Name the terms."""

    def has_evidence(self, rows: Rows) -> Array:
        return rows.has_features

    def _informed(self, batch: Batch) -> Array:
        return np.asarray((self.fitted.take(batch.group) >= 0) & self.has_evidence(batch.rows))

    def score(self, batch: Batch) -> Scores:
        scores = batch.per_pair(self.log_prior)
        informed = self._informed(batch)
        for add_term in self.terms().values():
            add_term(batch, informed, scores)
        return Scores(softmax(scores, batch.start), informed)

    def explain(self, batch: Batch) -> dict[str, Array]:
        terms = {"prior": batch.per_pair(self.log_prior)}
        informed = self._informed(batch)
        for name, add_term in self.terms().items():
            terms[name] = np.zeros(batch.start[-1])
            add_term(batch, informed, terms[name])
        return {"score": functools.reduce(np.add, terms.values()), **terms}

    def check(self, links: Links, encoder: Encoder) -> None:
        require_array(self.log_prior, np.float64, len(links))
        require_index(self.fitted, np.int32, links.n_groups, below=links.n_groups, least=-1)


def safe_log(values: Array) -> Array:
    """Take logarithms, with −∞ for 0 and no warning."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(values))


def ratio(top: Array, bottom: Array | float) -> Array:
    """Divide where `bottom` is positive, and give 0 elsewhere."""
    is_positive = np.greater(bottom, 0)
    return np.where(is_positive, top / np.where(is_positive, bottom, 1), 0.0)


def number_groups(has_model: Array) -> Array:
    """Number the groups that have a model from 0, and give the others -1."""
    return np.where(has_model, np.cumsum(has_model) - 1, -1).astype(np.int32)
