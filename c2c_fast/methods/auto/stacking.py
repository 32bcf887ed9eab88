"""Stacking: the weights of base learners that give the least held-out log loss."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import add_scaled, softmax
from c2c_fast.kernels.tuning import add_derivatives
from c2c_fast.metrics.formulas import mean_difference
from c2c_fast.parallel.threads import map_in_threads

# A weak pull towards 0, which keeps the weights finite when the classes are separable.
_RIDGE = 0.5
_MOST_STEPS = 30


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Some held-out rows, scored by models that did not see them."""

    log_prior: Array
    terms: Array  # base learners × pairs
    start: Array
    true_pair: Array
    weight: Array
    unit: Array

    def probability(self, weights: Array) -> Array:
        scores = self.log_prior.copy()
        for term, factor in zip(self.terms, weights, strict=True):
            add_scaled(term, factor, scores)
        return softmax(scores, self.start)

    def losses(self, probability: Array) -> Array:
        return np.asarray(-np.log(probability[self.true_pair] + 1e-300))

    def measure(self, weights: Array) -> Array:
        """Return the summed log loss, then its gradient, then its Hessian, in one vector."""
        probability, n_terms = self.probability(weights), len(weights)
        out = np.zeros(1 + n_terms + n_terms**2)
        out[0] = (self.losses(probability) * self.weight).sum()
        gradient = out[1 : 1 + n_terms]
        hessian = out[1 + n_terms :].reshape(n_terms, n_terms)
        add_derivatives(
            probability, self.start, self.true_pair, self.weight, self.terms, gradient, hessian
        )
        return out


def fit_stacking(folds: Sequence[HeldOut]) -> tuple[Array, float, float]:
    """Return a weight of 0 or more per base learner, and the mean log loss without and with them.

    Newton's method on a convex loss: importing SciPy's optimiser would add a seventh to a small
    job. The weights are all 0 unless the gain is beyond chance.
    """
    n_terms = len(folds[0].terms)
    total = sum(float(fold.weight.sum()) for fold in folds)

    def measure(weights: Array) -> tuple[float, Array, Array]:
        sums = np.sum(list(map_in_threads(lambda fold: fold.measure(weights), folds)), axis=0)
        hessian = sums[1 + n_terms :].reshape(n_terms, n_terms) + _RIDGE * np.eye(n_terms)
        return (
            sums[0] + _RIDGE / 2 * weights @ weights,
            sums[1 : 1 + n_terms] + _RIDGE * weights,
            hessian,
        )

    weights = np.zeros(n_terms)
    loss, gradient, hessian = measure(weights)
    prior_loss = loss
    for _ in range(_MOST_STEPS):
        step = _best_step(weights, gradient, hessian)
        if -gradient @ step < 1e-4 * total:
            break
        while (attempt := measure(weights + step))[0] > loss and np.abs(step).max() > 1e-6:
            step /= 2
        weights, (loss, gradient, hessian) = weights + step, attempt
    before, after = (
        np.concatenate([fold.losses(fold.probability(factors)) for fold in folds])
        for factors in (0 * weights, weights)
    )
    weight = np.concatenate([fold.weight for fold in folds])
    unit = np.unique(np.concatenate([fold.unit for fold in folds]), return_inverse=True)[1]
    gain, error = mean_difference(before, after, weight, unit)
    # A fitted gain is about z² / 2 and its error about z, so this asks for z above 2.5.
    if not gain > 1.25 * error:
        weights, gain = 0 * weights, 0
    return weights, prior_loss / total, prior_loss / total - gain


def _best_step(weights: Array, gradient: Array, hessian: Array) -> Array:
    """Minimise the quadratic model a coordinate at a time, keeping every factor at 0 or more."""
    step = np.zeros(len(weights))
    for _ in range(50):
        for term in range(len(weights)):
            slope = gradient[term] + hessian[term] @ step
            step[term] = max(step[term] - slope / hessian[term, term], -weights[term])
    return step
