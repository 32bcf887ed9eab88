"""A fitted `Auto`."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.evidence import Encoder
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import softmax
from c2c_fast.kernels.tuning import lift_lowest
from c2c_fast.methods.auto.numbers import NumberEvidence, RankScale
from c2c_fast.methods.auto.profiles import TokenEvidence
from c2c_fast.methods.base import Batch, Scorer, Scores
from c2c_fast.persistence.arrays import require_array

# No candidate's score is further below the best: a ratio of about 60,000.
_WIDEST_GAP = 11.0


@dataclass(frozen=True, eq=False)
class AutoScorer(Scorer):
    """Each kind of evidence is already scaled by the trust in it."""

    complexity: ClassVar[int] = 3
    log_prior: Array
    scale: RankScale
    numbers: NumberEvidence | None
    levels: TokenEvidence | None
    skills: TokenEvidence | None

    @property
    def reads(self) -> tuple[str, ...]:
        return ("features", "skills", "sector")

    def _add_terms(self, batch: Batch, features: Array, skills: Array) -> Array:
        """Add the evidence to one array of pairs or two, and return which rows had any."""
        rows = self.scale.rescale(batch.rows)
        informed = (rows.has_features | (rows.skills.sizes > 0) | (rows.sector >= 0)) & (
            batch.size > 1
        )
        for evidence, out in (
            (self.numbers, features),
            (self.levels, features),
            (self.skills, skills),
        ):
            if evidence is not None:
                evidence.add(batch, rows, informed, out)
        return np.asarray(informed)

    def score(self, batch: Batch) -> Scores:
        scores = batch.per_pair(self.log_prior)
        informed = self._add_terms(batch, scores, scores)
        lift_lowest(scores, batch.start, _WIDEST_GAP)
        return Scores(softmax(scores, batch.start), informed)

    def explain(self, batch: Batch) -> dict[str, Array]:
        prior = batch.per_pair(self.log_prior)
        (features, skills) = np.zeros((2, batch.start[-1]))
        self._add_terms(batch, features, skills)
        unlifted = prior + features + skills
        score = unlifted.copy()
        lift_lowest(score, batch.start, _WIDEST_GAP)
        return {
            "score": score,
            "prior": prior,
            "features": features,
            "skills": skills,
            "floor": score - unlifted,
        }

    def check(self, links: Links, encoder: Encoder) -> None:
        require_array(self.log_prior, np.float64, len(links))
        self.scale.check(encoder)
        for evidence in (self.numbers, self.levels, self.skills):
            if evidence is not None:
                evidence.check(links, encoder)
