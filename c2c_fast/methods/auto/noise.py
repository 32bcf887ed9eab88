"""The error in `auto`'s evidence: a class's profile is known only as well as its rows show it."""

from dataclasses import dataclass

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.rows import LabelledRows, Rows
from c2c_fast.kernels import Array
from c2c_fast.kernels.gaussian import Discriminant, add_discriminants
from c2c_fast.kernels.pairs import ratio
from c2c_fast.methods.base import Training
from c2c_fast.methods.design import Design
from c2c_fast.methods.moments import Marginals
from c2c_fast.methods.scorer import Batch
from c2c_fast.priors.margins import Prior
from c2c_fast.priors.uncertainty import MassPosterior

# What the other classes show of a class's profile is worth this many rows of its own.
_BORROWED_ROWS = 4
# A profile drifts by this part of the variance of its code's size.
_DRIFT_PART = 0.25
# A variance that no number of rows removes, since the learners' forms are never quite right.
_MISFIT = 0.001
_MOST_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Tilt:
    """A linear score per link, which moves each class's means a little."""

    design: Design
    line: Discriminant

    def add(self, batch: Batch, rows: Rows, chosen: Array, out: Array) -> None:
        """Add the scores of the chosen rows."""
        group = np.where(chosen, batch.group, -1)
        add_discriminants(self.design.matrix(rows), group, batch.pairs, self.line, out)


@dataclass(frozen=True, eq=False)
class EvidenceNoise:
    """How far the classes' profiles may be off."""

    # Per link. Rows of its group that weigh W in all, with weights w, values h and probabilities p,
    # have the total Σ w h p. The evidence adds W · variance · Σ w h² p (1 − p) to its variance,
    # with h centred.
    variance: Array
    design: Design
    spread: Array  # per class: the error of its means, in standard deviations within classes
    means: Array  # classes × columns
    whitening: Array  # turns distances from the means into uncorrelated ones

    @classmethod
    def of(
        cls, training: Training, prior: Prior, sample: LabelledRows, design: Design
    ) -> "EvidenceNoise | None":
        """Measure it on a `sample` whose numbers are normal scores."""
        if not isinstance(posterior := prior.posterior, MassPosterior):
            return None
        links, margins, mass = training.links, training.margins, posterior.mass
        waves = [margins.dual] if links.dual_coded else [margins.dual, margins.targets]
        worth = sum(wave.rows.sum() / wave.scale.design_effect for wave in waves if wave)
        rows = (
            ratio(training.class_weight, training.class_weight.sum()) * worth / posterior.clustering
        )
        lasting = np.zeros(links.n_classes)
        lasting[links.label] = _MISFIT + _DRIFT_PART * posterior.drift[links.code]
        error = 1 / (rows + _BORROWED_ROWS) + lasting
        own = ratio(
            (np.bincount(links.label, mass, len(error)) * error)[links.label],
            links.sum_by_group(mass)[links.group],
        )
        # A likely code gains or loses through the errors of its rivals, more than its own.
        share = prior.probability
        rivals = ratio(links.sum_by_group(share * own)[links.group] - share * own, 1 - share)
        # Many columns must not add up to more noise than the classes have differences.
        spread = np.sqrt(1 / (rows + max(_BORROWED_ROWS, design.width)) + lasting)
        variance = (1 - share) * own + share * np.maximum(rivals, 0)
        return cls(variance, design, spread, *_describe_classes(sample, design, links.n_classes))

    def draw(self, links: Links, random: np.random.Generator) -> Tilt:
        """Return one error that the evidence might have."""
        slope = self.spread[:, None] * random.standard_normal(self.means.shape) @ self.whitening
        slope, means = slope[links.label], self.means[links.label]
        centre = links.sum_by_group(means) / links.size[:, None]
        intercept = (slope * (centre[links.group] - means)).sum(axis=1)
        no_precision = np.empty((0, 0, 0))
        return Tilt(self.design, Discriminant(centre, no_precision, slope.T.copy(), intercept))


def _describe_classes(sample: LabelledRows, design: Design, n_classes: int) -> tuple[Array, Array]:
    """Return the classes' means, and the inverse root of their common covariance."""
    values = design.matrix(sample)
    sums = Marginals.of(values, sample.label, sample.weight, n_classes)
    overall = ratio((sums.mean * sums.rows).sum(axis=0), sums.rows.sum(axis=0))
    means = (sums.mean * sums.rows + overall) / (sums.rows + 1)
    within = np.nan_to_num(values[:_MOST_ROWS] - means[sample.label[:_MOST_ROWS]])
    sizes, axes = np.linalg.eigh(within.T @ within / max(len(within), 1))
    # Indicators add up to 1, which leaves directions with no variance at all.
    return means, (axes * ratio(np.ones(len(sizes)), np.sqrt(sizes * (sizes > 1e-3)))) @ axes.T
