"""The default method: one prior from every source, plus evidence as far as it is borne out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from c2c_fast.encoding.rows import LabelledRows
from c2c_fast.errors import InputError, counted, require_integer, require_number
from c2c_fast.kernels import Array
from c2c_fast.methods.auto.classifiers import ClassifierLearner
from c2c_fast.methods.auto.evidence import READS, StackedEvidence
from c2c_fast.methods.auto.folds import FoldStatistics, Sample
from c2c_fast.methods.auto.noise import EvidenceNoise
from c2c_fast.methods.auto.numbers import AnyRows, NumberLearner, RankScale
from c2c_fast.methods.auto.profiles import LevelLearner, SkillLearner, Tokeniser
from c2c_fast.methods.auto.stacking import HeldOut, fit_stacking
from c2c_fast.methods.auto.transfer import check_transfer
from c2c_fast.methods.base import Method, Training
from c2c_fast.methods.design import Design
from c2c_fast.methods.lda import require_room
from c2c_fast.methods.scorer import Scorer
from c2c_fast.parallel.machine import map_in_threads

_N_FOLDS = 5
# Folds are held out until they add up to this many rows, or to this many candidates.
_ENOUGH_ROWS, _MOST_PAIRS = 20_000, 1 << 20
_MOST_LEVELS = 8

# The built-in ones by the field of `StackedEvidence` that each fills, and users' by their place.
# All have `names`, `fit` and `combine`, and the built-in ones `sums`.
Learners = dict[str | int, Any]


@dataclass(frozen=True)
class Auto(Method):
    """A prior from all counts and shares, moved by evidence as far as cross-validation supports.

    With useless evidence the prior is the result. `Model.notes` says what was used, how far the
    waves drift, and which evidence does not carry over to the rows to be recoded.

    Parameters
    ----------
    learners
        Further evidence: anything that `Recoder` takes as a method, such as a scikit-learn
        classifier. Each is weighed like the built-in evidence, on the same prior.
    drift
        How far a code of average size differs between the waves, as 0.2 for 20%. By default it is
        measured. With ``math.inf`` the rows to be recoded are another population: their totals are
        ignored, and a number is rescaled only if most of it is out of the training range.
    sample_rows
        The most training rows that tuning and `learners` hold in memory. Counts and means use all.
    """

    name = "auto"
    reads = READS
    learners: Sequence[Any] = ()  # names, methods and estimators, until `Recoder` resolves them
    drift: float | None = None
    sample_rows: int = 100_000

    def __post_init__(self) -> None:
        if not isinstance(self.learners, list | tuple):
            raise InputError(f"learners must be a list of methods, not {self.learners!r}.")
        object.__setattr__(self, "learners", tuple(self.learners))
        require_integer("sample_rows", self.sample_rows, 10)
        if self.drift is not None:
            require_number("drift", self.drift, ends="[]")

    def components(self) -> list[Method]:
        return [self, *(own for learner in self.learners for own in learner.components())]

    def fit(self, training: Training) -> Scorer:
        prior, note = training.prior("auto", self.drift), training.margins.note
        if not training.encoder.only(READS).columns or not training.has_model.any():
            note(f"auto's weights come from {prior.origin}.")
            return Scorer(prior)
        seed, most_rows = training.seed, self.sample_rows
        drawn = training.summed(lambda rows: Sample.of(rows, seed, most_rows))
        sample, fold = drawn.shuffled(seed, _N_FOLDS)
        transfer = check_transfer(training, prior, sample, fold, self.drift != math.inf)
        adapt = transfer.of_training or _unchanged
        scale = RankScale.of((sample := adapt(sample)).numbers)
        built_in = _choose_learners(training, with_skills=not transfer.mutes_skills)
        sums = training.summed(lambda rows: _Sums.of(scale.rescale(adapt(rows)), built_in))
        learners = built_in | {
            at: ClassifierLearner(own, training) for at, own in enumerate(self.learners)
        }
        sample = scale.rescale(sample, keep=bool(self.learners))
        for groups in training.telling_groups():
            statistics = FoldStatistics(
                training.links, training.class_rows, training.class_weight, sample, groups
            )
            held_out = _hold_out(learners, sums, statistics, fold)
            weights, before, after = fit_stacking(held_out) if held_out else (np.zeros(0), 0, 0)
            if weights.any():
                break

        noise = EvidenceNoise.of(training, prior, sample, Design.of(training.encoder, _MOST_LEVELS))
        evidence = StackedEvidence(scale, adaptation=transfer.of_rows, noise=noise)
        n_rows = int(training.class_rows.sum())
        tuned_on = f"a sample of {len(sample):,} of " if len(sample) < n_rows else ""
        tested = f"cross-validation on {tuned_on}the {counted(n_rows, 'training row')}"
        if not weights.any():
            note(
                f"auto's weights come from {prior.origin}. In {tested}, the evidence did not help."
            )
            return Scorer(prior, evidence)
        names = [name for learner in learners.values() for name in learner.names]
        terms = [f"{name} ({f:.2f})" for name, f in zip(names, weights, strict=True) if f]
        note(
            f"auto starts from {prior.origin}, and adds with these factors: {', '.join(terms)}. "
            f"In {tested}, that took the log loss from {before:.3f} to {after:.3f}."
        )
        parts: dict[str | int, Any] = {}
        for kind, learner in learners.items():
            own, weights = np.split(weights, [len(learner.names)])
            if own.any():
                parts[kind] = learner.combine(learner.fit(sums.by_kind.get(kind), statistics), own)
        classifiers = tuple(part for kind, part in parts.items() if kind not in built_in)
        fitted = {str(kind): part for kind, part in parts.items() if kind in built_in}
        return Scorer(prior, replace(evidence, classifiers=classifiers, **fitted))


def _unchanged(rows: AnyRows) -> AnyRows:
    return rows


def _choose_learners(training: Training, with_skills: bool) -> Learners:
    links, encoder, learners = training.links, training.encoder, Learners()
    if encoder["numbers"].columns:
        design = Design.of(encoder, _MOST_LEVELS)
        require_room(links, design.width)
        learners["numbers"] = NumberLearner(links, design)
    for kind, learner in (("levels", LevelLearner), ("skills", SkillLearner))[: 1 + with_skills]:
        if sum((tokeniser := Tokeniser.of(encoder, kind == "skills")).sizes):
            learners[kind] = learner(links, tokeniser)
    return learners


@dataclass(frozen=True, eq=False)
class _Sums:
    by_kind: dict[str | int, Any]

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
        own = {kind: whole - learners[kind].sums(held) for kind, whole in sums.by_kind.items()}
        bases = [
            base for kind, learner in learners.items() for base in learner.fit(own.get(kind), rest)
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
