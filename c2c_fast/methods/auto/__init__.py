"""The default method: the best prior at hand, plus evidence as far as held-out rows bear it out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from c2c_fast.encoding.rows import LabelledRows
from c2c_fast.errors import counted, require_integer
from c2c_fast.kernels import Array
from c2c_fast.methods.auto.evidence import READS, StackedEvidence
from c2c_fast.methods.auto.folds import FoldStatistics, Sample
from c2c_fast.methods.auto.numbers import NumberLearner, RankScale
from c2c_fast.methods.auto.profiles import LevelLearner, SkillLearner, Tokeniser
from c2c_fast.methods.auto.stacking import HeldOut, fit_stacking
from c2c_fast.methods.base import Method, Training
from c2c_fast.methods.design import Design
from c2c_fast.methods.lda import require_room
from c2c_fast.methods.scorer import Scorer
from c2c_fast.parallel.machine import map_in_threads

_N_FOLDS = 5
# Folds are held out until they add up to this many rows, or to this many candidates.
_ENOUGH_ROWS, _MOST_PAIRS = 20_000, 1 << 20
_MOST_LEVELS = 8

# By the field of `StackedEvidence` that each fills. All have `names`, `sums`, `fit` and `combine`.
Learners = dict[str, Any]


@dataclass(frozen=True)
class Auto(Method):
    """The best prior at hand, moved by features and skills as far as cross-validation supports.

    The prior is the first of these that the inputs allow: dual-coded counts, published shares,
    balanced frequencies, smoothed frequencies. With useless evidence the prior is the result, and
    no candidate ever gets probability 0. `Model.notes` says what it chose.

    Parameters
    ----------
    sample_rows
        The most training rows that tuning holds in memory. Counts and means use all rows.
    """

    name = "auto"
    reads = READS
    sample_rows: int = 100_000

    def __post_init__(self) -> None:
        require_integer("sample_rows", self.sample_rows, 10)

    def fit(self, training: Training) -> Scorer:
        prior, margins = training.prior("auto"), training.margins
        source = prior.origin
        if not training.encoder.only(READS).columns or not training.has_model.any():
            margins.note(f"auto uses {source}.")
            return Scorer(prior)
        seed, most_rows = training.seed, self.sample_rows
        drawn = training.summed(lambda rows: Sample.of(rows, seed, most_rows))
        sample, fold = drawn.shuffled(seed, _N_FOLDS)
        scale = RankScale.of(sample.numbers)
        learners = _choose_learners(training)
        statistics = FoldStatistics(
            training.links, margins.class_rows, margins.class_weight, scale.rescale(sample)
        )
        sums = training.summed(lambda rows: _Sums.of(scale.rescale(rows), learners))
        held_out = _hold_out(learners, sums, statistics, fold)
        weights, before, after = fit_stacking(held_out) if held_out else (np.zeros(0), 0, 0)

        n_rows = int(margins.class_rows.sum())
        tuned_on = f"a sample of {len(sample):,} of " if len(sample) < n_rows else ""
        tested = f"cross-validation on {tuned_on}the {counted(n_rows, 'training row')}"
        if not weights.any():
            margins.note(f"auto uses {source} alone: in {tested}, the evidence did not help.")
            return Scorer(prior, StackedEvidence(scale))
        names = [name for learner in learners.values() for name in learner.names]
        terms = [f"{name} ({f:.2f})" for name, f in zip(names, weights, strict=True) if f]
        margins.note(
            f"auto starts from {source}, and adds with these factors: {', '.join(terms)}. "
            f"In {tested}, that took the log loss from {before:.3f} to {after:.3f}."
        )
        evidence = {}
        for kind, learner in learners.items():
            own, weights = np.split(weights, [len(learner.names)])
            if own.any():
                evidence[kind] = learner.combine(learner.fit(sums.by_kind[kind], statistics), own)
        return Scorer(prior, StackedEvidence(scale, **evidence))


def _choose_learners(training: Training) -> Learners:
    links, encoder, learners = training.links, training.encoder, Learners()
    if encoder["numbers"].columns:
        design = Design.of(encoder, _MOST_LEVELS)
        require_room(links, design.width)
        learners["numbers"] = NumberLearner(links, design)
    for kind, learner in (("levels", LevelLearner), ("skills", SkillLearner)):
        if sum((tokeniser := Tokeniser.of(encoder, kind == "skills")).sizes):
            learners[kind] = learner(links, tokeniser)
    return learners


@dataclass(frozen=True, eq=False)
class _Sums:
    by_kind: dict[str, Any]

    @classmethod
    def of(cls, rows: LabelledRows, learners: Learners) -> "_Sums":
        return cls({kind: learner.sums(rows) for kind, learner in learners.items()})

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums({kind: own + other.by_kind[kind] for kind, own in self.by_kind.items()})


def _hold_out(
    learners: Learners, sums: _Sums, statistics: FoldStatistics, fold: Array
) -> list[HeldOut]:
    """Score folds of the sample, each by what all the other training rows say."""
    n_folds = min(_N_FOLDS, -(-_ENOUGH_ROWS * _N_FOLDS // len(fold)))

    def score_fold(number: int) -> HeldOut | None:
        held = statistics.sample.take(np.flatnonzero(fold == number))
        rest = statistics.without(fold == number)
        cases = rest.as_batch(held, _MOST_PAIRS // n_folds)
        if not cases.n_distinct or not learners:
            return None
        bases = [
            base
            for kind, learner in learners.items()
            for base in learner.fit(sums.by_kind[kind] - learner.sums(held), rest)
        ]
        batch, rows = cases.batch, cases.rows
        terms = np.zeros((len(bases), batch.start[-1]))
        for base, term in zip(bases, terms, strict=True):
            base.add(batch, rows, np.ones(len(batch), bool), term)
        log_prior = batch.per_pair(np.where(rest.is_trained, rest.log_prior, -np.inf))
        # A row that several groups share counts once in all.
        weight = rows.weight * cases.n_distinct / rows.weight.sum()
        return HeldOut(log_prior, terms, batch.start, cases.true_pair, weight, rows.unit)

    return list(filter(None, map_in_threads(score_fold, range(n_folds))))
