"""Users' classifiers as base learners of `auto`."""

from dataclasses import dataclass, replace

import numpy as np

from c2c_fast.encoding.rows import Rows
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import ratio
from c2c_fast.methods.auto.folds import FoldStatistics
from c2c_fast.methods.auto.numbers import AnyRows
from c2c_fast.methods.base import Method, Training
from c2c_fast.methods.scorer import Batch, Prediction, Scorer


@dataclass(frozen=True, eq=False)
class ClassifierEvidence:
    """The log of a classifier's probability over its own prior's, times a stacking weight."""

    scorer: Scorer
    weight: float = 1.0
    # This share of the prior is mixed in, since a classifier may give a true code 0.
    floor: float = 0.02

    def add(self, batch: Batch, rows: Rows, chosen: Array, out: Array) -> Prediction:
        """Add the scores of the chosen rows. Those on which it fails get nothing."""
        own = Batch(batch.links, batch.group, lambda: unscaled(rows), batch.group)
        predicted, prior = own.predicted(self.scorer), own.per_pair(self.scorer.prior.probability)
        odds = np.where(prior > 0, ratio(predicted.probability, prior), 1)
        is_told = chosen if predicted.informed is None else chosen & predicted.informed
        term = self.weight * np.log(self.floor + (1 - self.floor) * odds)
        np.add(out, term, out=out, where=np.repeat(is_told, batch.size))
        return replace(predicted, informed=is_told)


def unscaled(rows: AnyRows) -> AnyRows:
    """Return rows with their numbers as they were before `RankScale`."""
    return rows.with_fields(numbers=rows.fields["unscaled"])


@dataclass(frozen=True, eq=False)
class ClassifierLearner:
    """Fits a method on the sample's rows."""

    method: Method
    training: Training

    @property
    def names(self) -> tuple[str, ...]:
        return (self.method.name,)

    def fit(self, _: None, statistics: FoldStatistics) -> list[ClassifierEvidence]:
        """Return a base learner for each of the `names`."""
        return [
            ClassifierEvidence(self.training.on_rows(unscaled(statistics.sample)).fit(self.method))
        ]

    def combine(self, bases: list[ClassifierEvidence], weights: Array) -> ClassifierEvidence:
        """Give the base learner its stacking weight."""
        return replace(bases[0], weight=float(weights[0]))
