"""Methods that give every row of a group the same probabilities."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.evidence import Encoder
from c2c_fast.errors import InputError
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import pick_best
from c2c_fast.methods.base import Batch, Method, Scorer, Scores, safe_log
from c2c_fast.methods.training import Training
from c2c_fast.persistence.arrays import require, require_array
from c2c_fast.priors.raking import rake

# Added to each count, so that a code that no row had is rare and not impossible.
PSEUDOCOUNT = 0.5


@dataclass(frozen=True, eq=False)
class PriorScorer(Scorer):
    """A fixed probability per link."""

    complexity: ClassVar[int] = 1
    probability: Array

    def score(self, batch: Batch) -> Scores:
        return Scores(batch.per_pair(self.probability))

    def explain(self, batch: Batch) -> dict[str, Array]:
        return dict.fromkeys(("score", "prior"), batch.per_pair(safe_log(self.probability)))

    def best_links(self, links: Links) -> Array:
        """Return each group's likeliest link."""
        best = np.empty(links.n_groups, np.int64)
        pick_best(self.probability, links.start, best)
        return best

    def check(self, links: Links, encoder: Encoder) -> None:
        require_array(self.probability, np.float64, len(links))
        require(np.allclose(links.sum_by_group(self.probability), 1), "shares that do not sum to 1")


@dataclass(frozen=True)
class Naive(Method):
    """Equal shares for all candidates."""

    name = "naive"

    def fit(self, training: Training) -> Scorer:
        return PriorScorer(training.links.shares(np.ones(len(training.links))))


@dataclass(frozen=True)
class Freq(Method):
    """Shares in proportion to the candidates' counts."""

    name = "freq"

    def fit(self, training: Training) -> Scorer:
        return PriorScorer(training.freq)


@dataclass(frozen=True)
class Share(Method):
    """The crosswalk's own amounts."""

    name = "share"

    def fit(self, training: Training) -> Scorer:
        if training.share is None:
            raise InputError(
                "The method 'share' needs a crosswalk with published shares. "
                "Name their column: Crosswalk(table, share=...)."
            )
        if training.assumes_freq:
            return training.fit(Freq())
        return PriorScorer(training.links.shares(training.share))


@dataclass(frozen=True)
class Balanced(Method):
    """Frequencies adjusted so that a code that several groups list is not counted twice."""

    name = "balanced"

    def fit(self, training: Training) -> Scorer:
        return PriorScorer(balanced(training))


def smoothed(training: Training) -> Array:
    """Return frequency shares in which no candidate has 0."""
    return training.links.shares(training.counts + PSEUDOCOUNT)


def balanced(training: Training, allow_for_drift: bool = False) -> Array:
    """Return shares that fit the totals of both waves.

    With `allow_for_drift`, they are fitted more loosely the more the waves contradict each other.
    """
    links = training.links
    listings = np.bincount(links.label)[links.label]
    is_shared = (listings > 1) & ~links.is_dead_end[links.group]
    if training.assumes_freq or not is_shared.any():
        return smoothed(training)
    counts = training.counts + PSEUDOCOUNT
    if training.source_counts is None:
        training.note(
            "Codes that several groups list were divided equally among them. Pass the rows to be "
            "recoded as `apply_to`, and the weights will fit the totals of both waves."
        )
        return links.shares(counts / listings)
    return rake(links, counts, training.source_counts + PSEUDOCOUNT, allow_for_drift)
