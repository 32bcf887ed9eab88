"""What `auto` has learnt: its base learners, each times its stacking weight."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import polars as pl

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.fields import FEATURES, TOKENS, Encoder
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import softmax
from c2c_fast.methods.auto.classifiers import ClassifierEvidence
from c2c_fast.methods.auto.noise import EvidenceNoise, Tilt
from c2c_fast.methods.auto.numbers import RankScale
from c2c_fast.methods.auto.profiles import TokenEvidence
from c2c_fast.methods.auto.text import TextEvidence, deciding_words
from c2c_fast.methods.auto.transfer import Adaptation
from c2c_fast.methods.lda import LDAEvidence
from c2c_fast.methods.scorer import Batch, Evidence, Prediction
from c2c_fast.priors.margins import Prior

READS = (*FEATURES, *TOKENS, "sector")


@dataclass(frozen=True, eq=False)
class StackedEvidence(Evidence):
    """Base learners on normal scores. Those that `auto` gave no weight are None."""

    complexity: ClassVar[int] = 3
    scale: RankScale
    numbers: LDAEvidence | None = None
    levels: TokenEvidence | None = None
    skills: TokenEvidence | None = None
    classifiers: tuple[ClassifierEvidence, ...] = ()
    adaptation: Adaptation | None = None
    # No candidate's score is further below the best: a ratio of about 60,000.
    widest_gap: float = 11.0
    noise: EvidenceNoise | None = None
    texts: tuple[TextEvidence, ...] = ()
    tilt: Tilt | None = None  # only in a draw from the posterior

    @property
    def reads(self) -> tuple[str, ...]:
        return (*READS, *(name for own in self.classifiers for name in own.scorer.reads))

    @property
    def is_groupwise(self) -> bool:
        return any(own.scorer.is_groupwise for own in self.classifiers)

    def columns(self, encoder: Encoder) -> set[str]:
        muted = self.adaptation.muted(encoder) if self.adaptation else set()
        return super().columns(encoder) - muted

    def rescaled(self, encoder: Encoder) -> set[str]:
        places = self.adaptation.numbers if self.adaptation else ()
        return {encoder["numbers"].columns[at].name for at in places}

    def variance(self) -> Array | None:
        return self.noise.variance if self.noise else None

    def redrawn(self, links: Links, random: np.random.Generator) -> "StackedEvidence":
        return replace(self, tilt=self.noise.draw(links, random)) if self.noise else self

    def _add_terms(self, batch: Batch, features: Array, skills: Array, text: Array) -> Prediction:
        """Add the evidence to one array of pairs or three. Return the first, and who had any."""
        rows = self.adaptation(batch.rows) if self.adaptation else batch.rows
        rows, has_choice = self.scale.rescale(rows, keep=True), batch.size > 1
        n_tokens = sum((own.sizes for own in rows.texts), rows.skills.sizes)
        informed = (rows.has_features | (n_tokens > 0) | (rows.sector >= 0)) & has_choice
        for evidence, out in (
            (self.numbers, features),
            (self.levels, features),
            (self.skills, skills),
            (self.tilt, features),
            *((own, text) for own in self.texts),
        ):
            if evidence is not None:
                evidence.add(batch, rows, informed, out)
        result = Prediction(features, informed)
        for classifier in self.classifiers:
            out = skills if "skills" in classifier.scorer.reads else features
            own = classifier.add(batch, rows, has_choice, out)
            informed |= has_choice if own.informed is None else own.informed
            if own.failed is not None:  # `on_fail` decides, as for any method.
                features[np.repeat(own.failed, batch.size)] = np.nan
                result = replace(result, cause=f"in a learner, {own.cause}")
        return result

    def update(self, prior: Prior, batch: Batch) -> Prediction:
        scores = batch.per_pair(prior.log)
        result = self._add_terms(batch, scores, scores, scores)
        return replace(result, probability=softmax(scores, batch.start, self.widest_gap))

    def explain(self, prior: Prior, batch: Batch) -> dict[str, Array]:
        log_prior = batch.per_pair(prior.log)
        features, skills, text = np.zeros((3, batch.start[-1]))
        self._add_terms(batch, features, skills, text)
        unlifted = log_prior + features + skills + text
        highest = np.fmax.reduceat(unlifted, batch.start[:-1]).repeat(batch.size)
        score = np.maximum(unlifted, highest - self.widest_gap)
        return {
            "score": score,
            "prior": log_prior,
            "features": features,
            "skills": skills,
            **({"text": text} if batch.rows.texts else {}),
            "floor": score - unlifted,
        }

    def words(self, batch: Batch, texts: Sequence[pl.Series]) -> pl.Series | None:
        scored = [own.score_words(batch, texts[own.column]) for own in self.texts]
        return deciding_words(scored, batch.start[-1]) if texts else None
