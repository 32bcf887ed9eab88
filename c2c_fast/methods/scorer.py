"""A fitted method is a `Scorer`: a prior, and perhaps evidence that moves it for each row."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import polars as pl

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.fields import FEATURES, Encoder
from c2c_fast.encoding.rows import Rows
from c2c_fast.encoding.text import row_keys
from c2c_fast.kernels import Array
from c2c_fast.kernels.hashing import uniform
from c2c_fast.kernels.pairs import (
    Pairs,
    break_ties,
    copy_ranges,
    offsets,
    pick_best,
    ranges,
    safe_log,
    softmax,
    sort_by_key,
)
from c2c_fast.parallel.threads import cached
from c2c_fast.priors.margins import Prior
from c2c_fast.priors.uncertainty import N_DRAWS


@dataclass(frozen=True, eq=False)
class Prediction:
    """A probability per pair, NaN for a row that failed, and what was behind them."""

    probability: Array
    informed: Array | None = None  # Per row, whether evidence decided; None where none is used.
    failed: Array | None = None  # Per row, filled in by `Batch.predicted`.
    cause: str = "the scores were not finite numbers"


class Evidence(ABC):
    """What a method has learnt from the rows' fields. It can sit on any prior."""

    # The rank among methods, from simple to complex, for the report's recommendation.
    complexity: ClassVar[int]
    # The entry in `method_c2c`, if it is not the method's name.
    label: ClassVar[str | None] = None
    random_ties: ClassVar[bool] = False

    @property
    def reads(self) -> tuple[str, ...]:
        """The fields that rows must come with."""
        return FEATURES

    @property
    def is_groupwise(self) -> bool:
        """Whether each group in a batch has a fixed cost, so that large batches pay."""
        return False

    def is_in(self, rows: Rows) -> Array:
        """Tell which rows have any of it."""
        return rows.has_features

    @abstractmethod
    def update(self, prior: Prior, batch: "Batch") -> Prediction:
        """Move the prior for each row. A row without evidence keeps it."""

    def explain(self, prior: Prior, batch: "Batch") -> dict[str, Array]:
        """Return each pair's ``score`` and its terms, if it is a sum."""
        return {}

    def words(self, batch: "Batch", texts: Sequence[pl.Series]) -> pl.Series | None:
        """Return the words of the rows' `texts` that speak most for each pair, if it can tell."""
        return None

    def columns(self, encoder: Encoder) -> set[str]:
        """Return the columns whose ties to the codes it has learnt."""
        return set(encoder.only(self.reads).columns)

    def rescaled(self, encoder: Encoder) -> set[str]:
        """Return the numeric columns that it takes on the scale of the rows to be recoded."""
        return set()

    def variance(self) -> Array | None:
        """Return its error per link, if it knows it: see `EvidenceNoise.variance`."""
        return None

    def redrawn(self, links: Links, random: np.random.Generator) -> "Evidence":
        """Return evidence that other training rows might have given."""
        return self


@dataclass(frozen=True, eq=False)
class Scorer:
    """A fitted method. Rows that its evidence does not inform get the `fallback`, if it has one."""

    prior: Prior
    evidence: Evidence | None = None
    fallback: Prior | None = None
    # Per link: the log of a factor that makes the totals meet known ones.
    log_factor: Array | None = None

    @property
    def complexity(self) -> int:
        return self.evidence.complexity if self.evidence else 1

    @property
    def label(self) -> str | None:
        return self.evidence.label if self.evidence else None

    @property
    def reads(self) -> tuple[str, ...]:
        return self.evidence.reads if self.evidence else ()

    @property
    def is_groupwise(self) -> bool:
        return self.evidence is not None and self.evidence.is_groupwise

    def coverage(self, batch: "Batch") -> Array:
        """Return the chance, for each row, that its true code is among its candidates."""
        is_open = ~batch.links.is_dead_end
        return np.asarray(
            (is_open * (1.0 if self.prior.coverage is None else self.prior.coverage))[batch.group]
        )

    def columns(self, encoder: Encoder) -> set[str]:
        """Return the columns that it uses as evidence."""
        return self.evidence.columns(encoder) if self.evidence else set()

    def rescaled(self, encoder: Encoder) -> set[str]:
        """Return those that it takes on the scale of the rows to be recoded."""
        return self.evidence.rescaled(encoder) if self.evidence else set()

    def variance(self, links: Links) -> Array:
        """Return the error of its evidence, per link."""
        own = self.evidence.variance() if self.evidence else None
        return np.zeros(len(links)) if own is None else own

    def redrawn(self, links: Links, random: np.random.Generator) -> "Scorer":
        """Return a draw from the posterior of the fit."""
        prior = self.prior.redrawn(links, int(random.integers(N_DRAWS)))
        return replace(
            self, prior=prior, evidence=self.evidence and self.evidence.redrawn(links, random)
        )

    def predict(self, batch: "Batch") -> Prediction:
        """Give each pair a probability."""
        if self.evidence is None:
            return Prediction(batch.per_pair(self.prior.probability))
        own = self.evidence.update(self.prior, batch)
        if self.fallback is not None and own.informed is not None:
            batch.assign(self.fallback, ~own.informed, own.probability)
        if self.log_factor is not None:
            scores = safe_log(own.probability) + batch.per_pair(self.log_factor)
            own = replace(own, probability=softmax(scores, batch.start))
        return own

    def explain(self, batch: "Batch") -> dict[str, Array]:
        """Return each pair's ``score``, and the terms that it is the sum of."""
        if self.evidence is None:
            return dict.fromkeys(("score", "prior"), batch.per_pair(self.prior.log))
        own, terms = batch.predicted(self), self.evidence.explain(self.prior, batch)
        if terms and self.fallback is not None and own.informed is not None:
            pairs = np.repeat(~own.informed & (batch.size > 1), batch.size)
            terms["score"][pairs] = terms["prior"][pairs] = self.fallback.log[batch.link[pairs]]
        if terms and self.log_factor is not None:
            terms["known_totals"] = batch.per_pair(self.log_factor)
            terms["score"] = terms["score"] + terms["known_totals"]
        return terms or {"score": safe_log(own.probability)}


class Batch:
    """Rows to score, each with its group. It remembers what scorers share."""

    def __init__(
        self,
        links: Links,
        group: Array,
        encode: Callable[[], Rows],
        position: Array,
        ids: Callable[[], pl.Series | None] = lambda: None,
        seed: int = 0,
        stand_in: Prior | None = None,
        frame: Callable[[], pl.DataFrame] = pl.DataFrame,
    ) -> None:
        """Rows on which a method fails get the `stand_in`, or else NaN."""
        self.links, self.group, self.seed = links, group, seed
        self.position, self.ids, self.frame = position, ids, frame
        self._encode, self._stand_in = encode, stand_in
        self.predictions: dict[Scorer, Prediction] = {}

    def __len__(self) -> int:
        return len(self.group)

    @cached
    def rows(self) -> Rows:
        return self._encode()

    @cached
    def keys(self) -> Array:
        """The hash of each row's id or position."""
        return row_keys(self.position, self.ids())

    @cached
    def has_id(self) -> Array:
        ids = self.ids()
        return np.zeros(len(self), bool) if ids is None else ids.is_not_null().to_numpy()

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

    @property
    def pairs(self) -> Pairs:
        return Pairs(self.first, self.start)

    @cached
    def link(self) -> Array:
        """Each pair's link."""
        return ranges(self.first, self.start)

    def regrouped(self, row: Array, group: Array) -> "Batch":
        """Return some of the rows, perhaps several times, in other groups."""

        def ids() -> pl.Series | None:
            return None if (own := self.ids()) is None else own.gather(row)

        position, seed = self.position[row], self.seed
        return Batch(
            self.links, group, lambda: self.rows.take(row), position, ids, seed, self._stand_in
        )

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

    def assign(self, prior: Prior, chosen: Array, probability: Array) -> None:
        """Give the chosen rows a prior's probabilities."""
        pairs = np.repeat(chosen, self.size)
        probability[pairs] = prior.probability[self.link[pairs]]

    def predicted(self, scorer: Scorer) -> Prediction:
        """Predict the batch, once, and fill in the rows that failed."""
        if scorer not in self.predictions:
            self.predictions[scorer] = self.predict(scorer)
        return self.predictions[scorer]

    def predict(self, scorer: Scorer) -> Prediction:
        """Do as `predicted` does, but remember nothing."""
        own = scorer.predict(self)
        if not (failed := np.isnan(own.probability[self.start[:-1]])).any():
            return own
        if self._stand_in is not None:
            self.assign(self._stand_in, failed, own.probability)
        informed = ~failed if own.informed is None else own.informed & ~failed
        return replace(own, informed=informed, failed=failed)

    def best(self, scorer: Scorer, lottery: str | None = None) -> Array:
        """Return the pair of each row's best code. Naming a `lottery` breaks ties at random."""
        probability = self.predicted(scorer).probability
        best = np.empty(len(self), np.int64)
        pick_best(probability, self.start, best)
        if lottery or (scorer.evidence and scorer.evidence.random_ties):
            break_ties(
                probability, self.start, uniform(self.keys, self.seed, lottery or "tie"), best
            )
        return best


# Adds one term of the score, for the rows in a mask, to an array of pairs.
Term = Callable[[Batch, Array, Array], None]


@dataclass(frozen=True, eq=False)
class AdditiveEvidence(Evidence):
    """Probabilities are the softmax of the log prior plus some terms."""

    complexity: ClassVar[int] = 2
    model_of: Array  # per group: its number among the groups that have a model, or -1

    @abstractmethod
    def terms(self) -> dict[str, Term]:
        """Name the terms."""

    def _informed(self, batch: Batch) -> Array:
        return np.asarray((self.model_of.take(batch.group) >= 0) & self.is_in(batch.rows))

    def update(self, prior: Prior, batch: Batch) -> Prediction:
        scores, informed = batch.per_pair(prior.log), self._informed(batch)
        for add in self.terms().values():
            add(batch, informed, scores)
        return Prediction(softmax(scores, batch.start), informed)

    def explain(self, prior: Prior, batch: Batch) -> dict[str, Array]:
        terms, informed = {"prior": batch.per_pair(prior.log)}, self._informed(batch)
        for name, add in self.terms().items():
            terms[name] = np.zeros(batch.start[-1])
            add(batch, informed, terms[name])
        return {"score": functools.reduce(np.add, terms.values()), **terms}
