"""The default method: one prior from every source, plus evidence as far as it is borne out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from c2c_fast.encoding.rows import LabelledRows
from c2c_fast.errors import InputError, counted, require_integer, require_number
from c2c_fast.kernels import Array
from c2c_fast.methods.auto.classifiers import ClassifierLearner
from c2c_fast.methods.auto.evidence import READS, StackedEvidence
from c2c_fast.methods.auto.folds import FoldStatistics, Sample
from c2c_fast.methods.auto.noise import EvidenceNoise
from c2c_fast.methods.auto.numbers import AnyRows, NumberLearner, RankScale
from c2c_fast.methods.auto.profiles import LevelLearner, SkillLearner, Tokeniser
from c2c_fast.methods.auto.references import COSINE, MODEL, References, match_references, match_text
from c2c_fast.methods.auto.stacking import HeldOut, fit_stacking
from c2c_fast.methods.auto.text import TextEvidence, TextLearner
from c2c_fast.methods.auto.transfer import check_transfer
from c2c_fast.methods.base import Method, Training
from c2c_fast.methods.design import Design
from c2c_fast.methods.lda import require_room
from c2c_fast.methods.scorer import Scorer
from c2c_fast.parallel.threads import map_in_threads
from c2c_fast.priors.margins import Prior

_N_FOLDS = 5
# Folds are held out until they add up to this many rows, or to this many candidates.
_ENOUGH_ROWS, _MOST_PAIRS = 20_000, 1 << 20
_MOST_LEVELS = 8
# Fewer training rows than this cannot say how far to trust titles.
_FEW_ROWS = 300
# Rows often repeat an entry of an index, which cross-validation among its entries cannot show.
_VERBATIM = 0.25

# The built-in ones by the field of `StackedEvidence` that each fills, and users' by their place.
# All have `names`, `fit` and `combine`, and the built-in ones `sums`.
Learners = dict[str | int, Any]
_DOUBT = "less trust in titles or examples"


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

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> train = {"code": ["x"] * 20 + ["y"] * 20, "age": range(20, 60)}
    >>> model = c2c.Recoder(None, features="age", methods=c2c.Auto(learners=["knn"])).fit(train)
    >>> model.predict({"age": [25, 55]})["g_new_c2c"].to_list()
    ['x', 'y']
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
        references, matched = _references(training), tuple[TextEvidence, ...]()
        if can_stack := bool(training.encoder.only(READS).columns) and training.has_model.any():
            sample, fold = self._sample(training)
        else:
            none = training.encoder.encode(pl.DataFrame(schema=training.encoder.columns))
            sample = LabelledRows.of(none, np.zeros(0, np.int32), np.zeros(0), np.zeros(0))
        unweighed = _unweighed(sample, training) if any(references) else []
        if is_matched := any(own.any() for own in unweighed):
            prior, matched = match_text(training, prior, references, unweighed, self.sample_rows)
            references = [
                {name: each.within(~taken) for name, each in own.items()}
                for own, taken in zip(references, unweighed, strict=True)
            ]
            for own in matched:  # A few training rows can still take some of that trust back.
                references[own.column][_DOUBT] = TextEvidence.summed([own], [-1])
        if can_stack:
            stacked = self._stack(training, prior, (sample, fold), references, matched)
        elif is_matched:
            noise = _noise(training, prior, sample)
            stacked = StackedEvidence(RankScale.of(sample.numbers), noise=noise)
        else:
            note(f"auto's weights come from {prior.origin}.")
            return Scorer(prior)
        return Scorer(prior, replace(stacked, texts=stacked.texts + matched))

    def _sample(self, training: Training) -> tuple[LabelledRows, Array]:
        seed, most_rows = training.seed, self.sample_rows  # Only these may travel to Spark.
        drawn = training.summed(lambda rows: Sample.of(rows, seed, most_rows))
        return drawn.shuffled(seed, _N_FOLDS)

    def _stack(
        self,
        training: Training,
        prior: Prior,
        folded: tuple[LabelledRows, Array],
        references: References,
        matched: Sequence[TextEvidence],
    ) -> StackedEvidence:
        """Weigh the base learners on held-out training rows, and note what came of it."""
        (sample, fold), note = folded, training.margins.note
        transfer = check_transfer(training, prior, sample, fold, self.drift != math.inf)
        adapt = transfer.of_training or _unchanged
        scale = RankScale.of((sample := adapt(sample)).numbers)
        built_in = _choose_learners(training, references, with_skills=not transfer.mutes_skills)
        sums = training.summed(lambda rows: _Sums.of(scale.rescale(adapt(rows)), built_in))
        learners = built_in | {
            at: ClassifierLearner(own, training) for at, own in enumerate(self.learners)
        }
        sample = scale.rescale(sample, keep=bool(self.learners))
        for groups in training.telling_groups():
            statistics = FoldStatistics(
                training.links, training.class_rows, training.class_weight, sample, groups
            )
            held_out = _hold_out(learners, sums, statistics, fold, matched)
            weights, before, after = fit_stacking(held_out) if held_out else (np.zeros(0), 0, 0)
            if weights.any():
                break

        evidence = StackedEvidence(
            scale, adaptation=transfer.of_rows, noise=_noise(training, prior, sample)
        )
        n_rows = int(training.class_rows.sum())
        tuned_on = f"a sample of {len(sample):,} of " if len(sample) < n_rows else ""
        tested = f"cross-validation on {tuned_on}the {counted(n_rows, 'training row')}"
        if not weights.any():
            subject = "further evidence" if matched else "the evidence"
            note(f"auto's weights come from {prior.origin}. In {tested}, {subject} did not help.")
            return evidence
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
        numbers, levels, skills = map(parts.get, ("numbers", "levels", "skills"))
        return replace(
            evidence,
            numbers=numbers,
            levels=levels,
            skills=skills,
            classifiers=tuple(part for kind, part in parts.items() if kind not in built_in),
            texts=tuple(part for part in parts.values() if isinstance(part, TextEvidence)),
        )


def _noise(training: Training, prior: Prior, sample: LabelledRows) -> EvidenceNoise | None:
    return EvidenceNoise.of(training, prior, sample, Design.of(training.encoder, _MOST_LEVELS))


def _references(training: Training) -> References:
    """Return what each column of text can be compared with, beside the training rows."""
    references: References = []
    for column, lexicon in enumerate(training.encoder.lexicons):
        match = match_references(training, column, lexicon)
        references.append({} if match is None else {COSINE: match})
    if training.examples is None or len(training.examples) < _FEW_ROWS:
        return references
    if (index := training.on_examples()).has_model.any():
        # Their own prior is left behind, so that they do not count as frequencies.
        auto, covered = Auto(), index.has_model[index.links.group]
        prior = index.prior("auto", None)
        for own in auto._stack(index, prior, auto._sample(index), _references(index), ()).texts:
            if own.table.value.any():
                cosine = references[own.column][COSINE]
                parts = own.within(covered), cosine.within(covered), cosine.within(~covered)
                references[own.column][MODEL] = TextEvidence.summed(parts, [1, _VERBATIM, 1])
    return references


def _unweighed(sample: LabelledRows, training: Training) -> list[Array]:
    """Per column of text, mark the links for which training rows cannot weigh the references."""
    links = training.links
    has_model, has_choice = training.has_model[links.group], links.size[links.group] > 1
    is_telling = np.isin(sample.label, links.label[has_model])
    return [
        has_choice & (~has_model | (np.count_nonzero(own.sizes * is_telling) < _FEW_ROWS))
        for own in sample.texts
    ]


def _unchanged(rows: AnyRows) -> AnyRows:
    return rows


def _choose_learners(training: Training, references: References, with_skills: bool) -> Learners:
    links, encoder, learners = training.links, training.encoder, Learners()
    if encoder["numbers"].columns:
        design = Design.of(encoder, _MOST_LEVELS)
        require_room(links, design.width, min(_N_FOLDS, pl.thread_pool_size()))
        learners["numbers"] = NumberLearner(links, design)
    for kind, learner in (("levels", LevelLearner), ("skills", SkillLearner))[: 1 + with_skills]:
        if sum((tokeniser := Tokeniser.of(encoder, kind == "skills")).sizes):
            learners[kind] = learner(links, tokeniser)
    for at, (column, lexicon) in enumerate(
        zip(encoder["text"].columns, encoder.lexicons, strict=True)
    ):
        if len(lexicon):
            learners[f"text {at}"] = TextLearner(links, at, column.name, lexicon, references[at])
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
    learners: Learners,
    sums: _Sums,
    statistics: FoldStatistics,
    fold: Array,
    matched: Sequence[TextEvidence],
) -> list[HeldOut]:
    """Score folds of the sample, each by what the other training rows say beyond `matched`."""
    # Text can tell a code that no row had, so such codes are judged too. Its folds cost more.
    has_text = any(isinstance(own, TextLearner) for own in learners.values())
    n_folds = min(_N_FOLDS, -(-_ENOUGH_ROWS // (5 if has_text else 1) * _N_FOLDS // len(fold)))

    def score_fold(number: int) -> HeldOut | None:
        held = statistics.sample.take(np.flatnonzero(fold == number))
        rest = statistics.without(fold == number)
        cases = rest.as_batch(held, _MOST_PAIRS // n_folds, untrained=has_text)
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
        log_prior = batch.per_pair(np.where(rest.is_trained | has_text, rest.log_prior, -np.inf))
        for match in matched:
            match.add(batch, rows, np.ones(len(batch), bool), log_prior)
        # A row that several groups share counts once in all.
        weight = rows.weight * cases.n_distinct / rows.weight.sum()
        return HeldOut(log_prior, terms, batch.start, cases.true_pair, weight, rows.unit)

    return list(filter(None, map_in_threads(score_fold, range(n_folds))))
