"""What `auto` has learnt: its base learners, each times its stacking weight."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from c2c_fast.encoding.fields import FEATURES
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import softmax
from c2c_fast.kernels.tuning import lift_lowest
from c2c_fast.methods.auto.numbers import RankScale
from c2c_fast.methods.auto.profiles import TokenEvidence
from c2c_fast.methods.lda import LDAEvidence
from c2c_fast.methods.scorer import Batch, Evidence, Prediction
from c2c_fast.priors.rules import Prior

READS = (*FEATURES, "skills", "sector")


@dataclass(frozen=True, eq=False)
class StackedEvidence(Evidence):
    """Base learners on normal scores. Those that `auto` gave no weight are None."""

    complexity: ClassVar[int] = 3
    scale: RankScale
    numbers: LDAEvidence | None = None
    levels: TokenEvidence | None = None
    skills: TokenEvidence | None = None
    # No candidate's score is further below the best: a ratio of about 60,000.
    widest_gap: float = 11.0

    @property
    def reads(self) -> tuple[str, ...]:
        return READS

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

    def update(self, prior: Prior, batch: Batch) -> Prediction:
        scores = batch.per_pair(prior.log)
        informed = self._add_terms(batch, scores, scores)
        lift_lowest(scores, batch.start, self.widest_gap)
        return Prediction(softmax(scores, batch.start), informed)

    def explain(self, prior: Prior, batch: Batch) -> dict[str, Array]:
        log_prior = batch.per_pair(prior.log)
        (features, skills) = np.zeros((2, batch.start[-1]))
        self._add_terms(batch, features, skills)
        unlifted = log_prior + features + skills
        score = unlifted.copy()
        lift_lowest(score, batch.start, self.widest_gap)
        return {
            "score": score,
            "prior": log_prior,
            "features": features,
            "skills": skills,
            "floor": score - unlifted,
        }
