"""Make the recoded totals meet published ones, with a factor per code.

Of all probabilities with those totals, that gives the nearest to the method's own in relative
entropy. Newton's method finds the factors, in a pass over the rows for each step.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.frames import Table
from c2c_fast.errors import InputError, listed
from c2c_fast.fit.counts import read_amounts
from c2c_fast.fit.state import ModelState
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import offsets, softmax
from c2c_fast.methods.scorer import Batch, Scorer
from c2c_fast.methods.token_tables import Sparse
from c2c_fast.parallel.partitions import Partitions
from c2c_fast.parallel.streams import slices
from c2c_fast.priors.margins import Prior

_TOLERANCE = 1e-3
_MOST_POOLED_STEPS, _MOST_PASSES = 200, 30
_NEVER = -700.0  # the log factor of a code whose total is 0
_PAIRS_PER_SLICE = 1 << 22


@dataclass(frozen=True, eq=False)
class _Sums:
    """The weight that each link gets, and Σ weight · p pᵀ over the codes."""

    by_link: Array
    products: Sparse

    @classmethod
    def of(cls, batch: Batch, scorer: Scorer, weight: Array, is_bound: Array) -> "_Sums":
        """The products are the main cost, and are taken only for the codes that are bound."""
        from scipy.sparse import csr_array

        links, prediction = batch.links, batch.predicted(scorer)
        probability = prediction.probability
        probability = probability if prediction.failed is None else np.nan_to_num(probability)
        amounts = probability * np.repeat(weight, batch.size)
        kept = np.flatnonzero(is_bound[links.code].take(batch.link))
        start = offsets(links.count_by_group(is_bound[links.code])[batch.group])
        code, shape = links.code[batch.link[kept]], (len(batch), len(is_bound))
        plain, weighted = (
            csr_array((values[kept], code, start), shape) for values in (probability, amounts)
        )
        return cls(np.bincount(batch.link, amounts, len(links)), plain.T @ weighted)

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(self.by_link + other.by_link, self.products + other.products)


def read_known_totals(totals: Table, links: Links, whole: float) -> Array:
    """Return each code's total, or NaN if it is free. Shares are taken of the `whole` weight."""
    codes, amounts = read_amounts(totals, "known_totals")
    code = links.targets.padded_for(codes).find(codes)
    is_stray = (code == len(links.targets)) & (amounts > 0)
    if is_stray.any():
        raise InputError(
            f"known_totals has the codes {listed(codes.filter(is_stray))}, which no row can get. "
            "Leave them out, or check `direction`."
        )
    if amounts.sum() < 1 + _TOLERANCE and (amounts % 1).any() and whole > 2:
        amounts = amounts * whole
    size = len(links.targets) + 1
    by_code = np.where(
        np.bincount(code, minlength=size) > 0, np.bincount(code, amounts, size), np.nan
    )
    by_code[-1] = np.nan
    return by_code


def _with_factors(scorer: Scorer, links: Links, log_factor: Array) -> Scorer:
    if scorer.evidence is not None:
        return replace(scorer, log_factor=log_factor[links.code])
    probability = softmax(scorer.prior.log + log_factor[links.code], links.start)
    return Scorer(replace(scorer.prior, probability=probability))


def _solve(
    measure: Callable[[Array, Array], _Sums],
    links: Links,
    wanted: Array,
    log_factor: Array,
    most_steps: int,
) -> Array:
    """Return the log factors with which the measured totals are the `wanted` ones, or raise."""
    from scipy.sparse import diags_array, linalg

    bound = np.flatnonzero(wanted > 0)
    before: Array = np.zeros(len(wanted))
    for step in range(most_steps + 1):
        sums = measure(log_factor, wanted > 0)
        totals = np.bincount(links.code, sums.by_link, len(wanted))
        miss = np.nan_to_num(np.abs(totals - wanted) / (wanted + 1e-9 * totals.sum()))
        if (
            miss.max() < _TOLERANCE / 100
            or np.allclose(totals, before, 1e-8, 0)
            or step == most_steps
        ):
            break
        gap, before = (wanted - totals)[bound], totals
        # The damping keeps steps short, and spreads a rounding of the totals over all codes.
        diagonal = totals[bound] + np.abs(gap) / 2 + 1e-4 * wanted[bound]
        curvature = diags_array(diagonal) - sums.products.tocsr()[bound][:, bound]
        log_factor = log_factor + np.bincount(
            bound, linalg.spsolve(curvature.tocsc(), gap), len(wanted)
        )
    if miss.max() > _TOLERANCE:
        worst = np.argsort(-miss, kind="stable")[: np.count_nonzero(miss > _TOLERANCE)].tolist()
        found = (
            f"{links.targets.codes[at]}: {totals[at]:,.6g} for {wanted[at]:,.6g}" for at in worst
        )
        raise InputError(
            f"The rows to be recoded cannot meet the known totals. The nearest is {listed(found)}. "
            "Check that the totals are of these rows and in the unit of their weights, that the "
            "method gives those codes a chance, or leave the codes out."
        )
    return log_factor


def meet_totals(model: ModelState, method: str, parts: Partitions, totals: Table) -> Scorer:
    """Return a method's scorer, adjusted so that its totals of some rows are the known ones."""
    links, scorer, encoder = model.links, model.scorers[method], model.encoder_for([method])
    n_rows = max(_PAIRS_PER_SLICE // int(links.size.max()), 1)

    def measure(log_factor: Array, is_bound: Array) -> _Sums:
        own = _with_factors(scorer, links, log_factor)

        def take_slice(frame: pl.DataFrame) -> _Sums:
            group = links.match_groups(frame, model.source)[0]
            batch = model.batch(lambda: frame, group, np.arange(len(group)), encoder)
            return _Sums.of(batch, own, model.weights_of(frame).to_numpy(), is_bound)

        def take(part: pl.DataFrame) -> _Sums:
            return functools.reduce(_Sums.__add__, map(take_slice, slices(part, n_rows)))

        return parts.reduce(take, _Sums.__add__)

    # With each group's mean probabilities, totals that cannot be met show without further passes.
    none = np.zeros(len(links.targets) + 1)
    by_link = measure(none, none > 0).by_link
    wanted, weight = read_known_totals(totals, links, by_link.sum()), links.sum_by_group(by_link)
    mean, every = Scorer(Prior(links.shares(by_link))), np.arange(links.n_groups)

    def measure_pooled(log_factor: Array, is_bound: Array) -> _Sums:
        batch = model.batch(pl.DataFrame, every, every, encoder)
        return _Sums.of(batch, _with_factors(mean, links, log_factor), weight, is_bound)

    log_factor = _solve(
        measure_pooled, links, wanted, np.where(wanted == 0, _NEVER, 0), _MOST_POOLED_STEPS
    )
    if scorer.evidence is not None:
        log_factor = _solve(measure, links, wanted, log_factor, _MOST_PASSES)
    return _with_factors(scorer, links, log_factor)
