"""`auto`'s prior: one model of the links' masses, fitted to every source at once.

Both waves count sums of the masses, dual-coded rows count them within a group, and published shares
or else a link's traits say what to expect. `docs/weights.md` describes the model.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.kernels import Array
from c2c_fast.kernels.margins import Gammas, Margin, absorb_margin
from c2c_fast.kernels.pairs import ratio, sort_by_key
from c2c_fast.priors.margins import Margins, Prior
from c2c_fast.priors.traits import link_traits
from c2c_fast.priors.uncertainty import Counts, MassPosterior, drift_variances, measure_noise
from c2c_fast.priors.unseen import estimate_coverage
from c2c_fast.priors.waves import Wave

_SWEEPS, _STEP = 24, 0.7
# A mass is Gamma around its typical size, and its rate is Gamma too, which makes a long tail.
_SHAPE, _TAIL = 0.7, 1.5
_RATES = _SHAPE * np.exp(np.linspace(-7, 2.5, 9) / np.sqrt(_TAIL))
_RIDGE = 5.0
# Surveys are clustered, and repeat their persons.
_CLUSTERING = 2.0
# Relative variances, until the data show others: of drift, and of published shares.
_USUAL_DRIFT, _USUAL_SHARE_ERROR = 0.04, 0.04
_LEAST_DOF = 5
# However far the waves drift, the wanted one is the best guess. The other bears any more than this.
_MOST_CODE_DRIFT = 0.05
# A published share is taken to rest on about this many rows of its code.
_PUBLISHED_ROWS = 2000
# For the errors: the drift to another population, and the most that dual-coded rows can show.
_FOREIGN_DRIFT, _MOST_DUAL_DRIFT = 0.25, 0.1
# With nothing to measure drift, that population's shares are groups² / this standard errors off.
_DOUBT = 2.0


class _Counted:
    """One wave's counts of the groups or of the codes, and their messages to the links."""

    def __init__(
        self, key: Array, n_keys: int, wave: Wave | None, is_used: Array, is_wanted: bool
    ) -> None:
        self.key, self.message = key, Gammas(*np.zeros((2, len(key))))
        self.link, self.start = sort_by_key(key, n_keys)
        self.is_counted = (np.bincount(key, is_used, n_keys) > 0) & (wave is not None)
        self.rows = self.is_counted * (0.0 if wave is None else wave.rows)
        self.sampling = _CLUSTERING * (wave.scale.design_effect if wave else 1)
        usual = self.rows.sum() / max(self.is_counted.sum(), 1)
        # Large codes drift less, in proportion: the variance grows with the size to the power 1.5.
        size = self.rows + max(0.5, 1e-3 * usual)
        self.drifting, self.is_wanted = np.sqrt(size * usual) / 2, is_wanted
        self.most_drift = _MOST_CODE_DRIFT * np.where(self.rows > 0, self.rows + 0.5, size)

    def dispersion(self, drift: float) -> Array:
        """Return each count's variance over its mean."""
        if self.is_wanted:
            return np.asarray(self.sampling + np.minimum(drift * self.drifting, self.most_drift))
        return np.asarray(
            self.sampling + max(drift, 2 * (drift - _MOST_CODE_DRIFT)) * self.drifting
        )

    def sizes(self) -> Array:
        """Return each key's share of the wave, divided equally among its links."""
        even = (self.rows + 0.5) / np.maximum(np.diff(self.start), 1) / (self.rows.sum() or np.nan)
        return np.asarray(np.where(self.is_counted, even, np.nan)[self.key])

    def margin(self, drift: float) -> Margin:
        """Return the counts that are worth as much, with no drift or design effect."""
        worth = self.is_counted / self.dispersion(drift)
        return Margin(self.start, self.link, self.rows * worth, self.rows.sum() * worth)

    def misfit(self, belief: Gammas, drift: float) -> Array:
        """Return the deviance that drift is to explain, and its degrees of freedom."""
        mass, (_, _, count, exposure) = belief.shape / belief.rate, self.margin(drift)
        expected = np.bincount(self.key, mass, len(count)) * exposure
        unsure = mass**2 / np.maximum(belief.shape - self.message.shape, 0.05)
        doubt = np.bincount(self.key, unsure, len(count)) * exposure**2
        deviance = 2 * (count * np.log(ratio(count, expected) + 1e-300) - count + expected)
        part = np.clip(expected - 0.5, 0, 1) * (1 - self.sampling / self.dispersion(drift))
        return np.array([deviance @ part, ratio(expected, expected + doubt) @ part])


class _Traits:
    """Expects masses by a regression on the links' traits, which it learns as it goes."""

    def __init__(self, links: Links, is_used: Array, guess: Array) -> None:
        traits = link_traits(links)
        self.design = np.column_stack([np.ones(len(links)), traits - traits[is_used].mean(axis=0)])
        self.is_used, used = is_used, self.design[is_used]
        self.coefficients = np.append(np.log(guess[is_used]).mean(), np.zeros(traits.shape[1]))
        self.ridge = np.append(1e-6, np.full(traits.shape[1], _RIDGE))
        information = used.T @ used * _SHAPE * _TAIL / (_SHAPE + _TAIL)
        self.inverse = np.linalg.inv(information + np.diag(self.ridge))

    def update(self, data: Gammas, belief: Gammas) -> Gammas:
        """Return the Gamma that, with the data, has the moments of the true posterior."""
        rate = _RATES[:, None] * np.exp(-self.design @ self.coefficients) + data.rate
        shape = _SHAPE + data.shape
        weight = ((_TAIL + _SHAPE) * np.log(_RATES) - _RATES * _TAIL / _SHAPE)[
            :, None
        ] - shape * np.log(rate)
        weight = np.exp(weight - weight.max(axis=0))
        weight /= weight.sum(axis=0)
        means = shape / rate
        mean = (weight * means).sum(axis=0)
        variance = (weight * ((means - mean) ** 2 + means**2 / shape)).sum(axis=0)
        slope = _TAIL * (1 - _RATES @ weight / _SHAPE) * self.is_used
        self.coefficients += self.inverse @ (slope @ self.design - self.ridge * self.coefficients)
        new_shape = np.maximum(mean**2 / variance, data.shape + 0.3)
        return Gammas(new_shape - data.shape, new_shape / mean - data.rate)


def _published_worth(share: Array, error: float) -> Array:
    return np.asarray(1 / (error + 1 / (_PUBLISHED_ROWS * share.clip(1e-6)))).clip(0.05)


class _Published:
    """Expects masses in the published proportions, and learns how closely they hold."""

    def __init__(self, share: Array, key: Array) -> None:
        self.share, self.key, self.error = np.maximum(share, 1e-6), key, _USUAL_SHARE_ERROR

    def update(self, data: Gammas, belief: Gammas) -> Gammas:
        """Return a Gamma around each link's share of its code's present size."""
        mass, key = belief.shape / belief.rate, self.key
        shape = _published_worth(self.share, self.error)
        part = shape / np.bincount(key, shape)[key]
        expected = self.share * np.bincount(key, part * mass / self.share)[key]
        told = data.shape / (data.shape + shape) * (1 - part) * shape * self.error
        deviance = 2 * shape * (mass / expected - 1 - np.log(mass / expected)) * shape * self.error
        self.error = (deviance.sum() * self.error + _USUAL_SHARE_ERROR) / (told.sum() + 1)
        return Gammas(shape, shape / expected)


def _wanted_waves(margins: Margins) -> list[Wave | None]:
    """Return what the wanted wave may be: with the dual-coded rows, or without them.

    Dual-coded rows that are unlike the others were chosen by group, from this wave or beside it.
    """
    targets, dual = margins.targets, margins.dual
    if margins.given or not (targets and dual):
        return [margins.given or targets]
    own = np.bincount(margins.links.code, dual.rows, len(targets.rows))
    whole = replace(targets, rows=targets.rows + own)
    part = own.sum() / whole.rows.sum()
    chi_squared = ratio((own - part * whole.rows) ** 2, part * (1 - part) * whole.rows).sum()
    dof = np.count_nonzero(whole.rows) * dual.scale.design_effect
    return [whole] if chi_squared < _CLUSTERING * (dof + 3) else [targets, whole]


def _dual_message(links: Links, dual: Wave | None, mass: Array) -> Gammas:
    """Dual-coded rows may have been chosen by group, so each group has its own exposure."""
    if dual is None:
        return Gammas(*np.zeros((2, len(links))))
    count = dual.rows / dual.scale.design_effect
    in_group, size = links.sum_by_group(count), links.sum_by_group(mass)
    return Gammas(count, ((in_group + 1) / (size + size.sum() / in_group.sum()))[links.group])


def fit_prior(margins: Margins, drift: float | None) -> Prior:
    """Return the posterior mean of each link's share. `drift` is measured if it is None."""
    links, share, has_targets = margins.links, margins.share, margins.given or margins.targets
    if margins.is_share_reversed and not links.shares_codes and share is not None:
        # Rates that are all 1 say nothing of how a group divides.
        margins, share = replace(margins, share=None, is_share_reversed=False), None
    sources = None if drift == math.inf else margins.sources
    is_informed = has_targets or margins.dual or (sources and margins.is_share_reversed)
    if share is not None and not is_informed:
        return _published_prior(margins, links.shares(share))
    if not is_informed:
        sources = None  # The sizes of groups alone cannot say how they divide.
    if links.is_dead_end.all():
        return Prior(links.shares(np.ones(len(links))), origin="no links")
    # Only measured drift can choose between two readings of the wanted wave.
    waves = _wanted_waves(margins)[: None if sources and drift is None else 1]
    fits = (_propagate(margins, sources, targets, drift) for targets in waves)
    fit = min(fits, key=lambda fit: fit.drift_variance)
    if drift is None and has_targets and sources:
        margins.note(_describe_drift(math.sqrt(fit.drift_variance), fit.dof))
    elif (
        drift is None and has_targets and not margins.dual and share is None and links.shares_codes
    ):
        margins.note(
            "Some codes are candidates of several groups. Pass the rows to be recoded as "
            "`apply_to`, and auto's weights will fit the totals of both waves."
        )
    coverage = None
    if margins.are_links_learnt and margins.dual:
        coverage = estimate_coverage(links, margins.dual)
    origin = _describe_sources(margins, sources)
    posterior = _describe_noise(margins, fit, sources, drift)
    return Prior(links.shares(fit.mass), posterior=posterior, coverage=coverage, origin=origin)


def _published_prior(margins: Margins, share: Array) -> Prior:
    origin, worth = "the crosswalk's published shares", _published_worth(share, _USUAL_SHARE_ERROR)
    if margins.is_share_reversed:
        origin += ", turned round as if all codes were of one size"
        worth = np.minimum(worth, _SHAPE + share)
    else:
        margins.note("No rows check the published shares, so intervals take them to be 20% off.")
    return Prior(
        share, posterior=MassPosterior.of_shares(margins.links, share, worth), origin=origin
    )


class _Fit(NamedTuple):
    mass: Array
    shape: Array  # of what is known of each link alone
    exposures: tuple[Array, Array]  # of the groups' and the codes' counts
    targets: Wave | None
    drift_variance: float
    dof: float  # that measured the drift


def _describe_noise(
    margins: Margins, fit: _Fit, sources: Wave | None, drift: float | None
) -> MassPosterior:
    """The fit's own allowances are cautious, which suits weights. Intervals need measured ones."""
    links, mass, dual, targets = margins.links, fit.mass, margins.dual, fit.targets
    clustering = 1.0
    variance = _USUAL_DRIFT if drift is None else min(drift, 1e3) ** 2
    variance = _FOREIGN_DRIFT if drift == math.inf else variance
    if sources and (wanted := targets or dual):
        unit = links.cluster if targets else links.group
        waves = [
            _count_units(unit, links.group, sources),
            _count_units(unit, links.code if targets else np.arange(len(links)), wanted),
        ]
        guess = fit.drift_variance if drift is None else variance
        clustering, variance = measure_noise(links, mass, unit, waves, guess, drift is not None)
        if not targets and drift is None:  # They may have been chosen by group.
            variance = min(variance, _MOST_DUAL_DRIFT)

    doubt = np.zeros(len(links))
    if sources and targets and drift is None and fit.dof < _LEAST_DOF:
        # Then the rows may well be another population, which no linear error can reach.
        foreign = links.shares(_propagate(margins, None, targets, drift).mass)
        doubt = (foreign / links.shares(mass) - 1) * _DOUBT / max(len(links.sources), 2) ** 2

    def counts(key: Array, exposure: Array, wave: Wave | None) -> Counts:
        size = np.bincount(key, mass, len(exposure))
        worth = wave.rows.sum() / wave.scale.design_effect if wave else 0
        return Counts(size * exposure, ratio(np.array(clustering), size * worth))

    # Normalising adds a row's worth to each group, as in a Dirichlet distribution.
    worth = fit.shape + links.shares(mass)
    extra = (clustering - 1) * dual.rows / dual.scale.design_effect if dual else 0
    return MassPosterior(
        links,
        mass,
        Counts(worth, (worth + extra) / worth**2),
        counts(links.group, fit.exposures[0], sources),
        counts(links.code, fit.exposures[1], targets),
        drift_variances(links, mass, variance),
        doubt,
        clustering,
    )


def _count_units(unit: Array, key: Array, wave: Wave) -> Counts:
    """Sum a wave, which counts the links' `key`, by their unit."""
    rows = np.bincount(unit, wave.rows[key] / np.bincount(key)[key])
    return Counts(rows, wave.scale.design_effect / (rows + 0.5))


def _propagate(
    margins: Margins, sources: Wave | None, targets: Wave | None, drift: float | None
) -> _Fit:
    links, share = margins.links, margins.share
    is_used = ~links.is_dead_end[links.group]
    is_real = links.code < len(links.targets)
    groups = _Counted(links.group, links.n_groups, sources, is_used, is_wanted=False)
    codes = _Counted(links.code, len(links.targets) + 1, targets, is_real, is_wanted=True)
    guess = _first_guess(margins, groups, codes)
    key = links.code if margins.is_share_reversed else links.group
    expecting = _Traits(links, is_used, guess) if share is None else _Published(share, key)
    has_waves = sources is not None and targets is not None
    variance = _USUAL_DRIFT if drift is None or not has_waves else min(drift, 1e3) ** 2
    prior, dof = Gammas(np.ones(len(links)), 1 / guess), 0.0
    belief = Gammas(prior.shape.copy(), prior.rate.copy())
    for sweep in range(_SWEEPS):
        # One wave alone is the best guess at the other, however far they drift.
        counted = [own.margin(variance * has_waves) for own in (groups, codes)]
        # With no wave to size the groups, the dual-coded rows' own sizes serve.
        dual = _dual_message(
            links, margins.dual, belief.shape / belief.rate if sources or targets else guess
        )
        belief = _product(prior, dual, groups.message, codes.message)
        for own, margin in zip((groups, codes), counted, strict=True):
            absorb_margin(margin, belief, own.message, _STEP if sweep else 1.0)
        data = _product(dual, groups.message, codes.message)
        wanted = expecting.update(data, belief)
        prior = Gammas(*(old + _STEP * (new - old) for old, new in zip(prior, wanted, strict=True)))
        belief = _product(prior, data)
        if has_waves and drift is None and sweep >= 3:
            deviance, dof = groups.misfit(belief, variance) + codes.misfit(belief, variance)
            variance = (deviance * variance + _USUAL_DRIFT) / (dof + 1)
    exposures = counted[0].exposure, counted[1].exposure
    # Rates that run the other way divide each code, and leave its size open.
    shape = np.minimum(prior.shape, _SHAPE) if margins.is_share_reversed else prior.shape
    return _Fit(belief.shape / belief.rate, shape + dual.shape, exposures, targets, variance, dof)


def _product(*factors: Gammas) -> Gammas:
    return Gammas(*np.sum(factors, axis=0))


def _first_guess(margins: Margins, groups: _Counted, codes: _Counted) -> Array:
    links, guess = margins.links, np.fmin(groups.sizes(), codes.sizes())
    if margins.dual is not None:
        own = (margins.dual.rows + 0.5) / (margins.dual.rows.sum() + 0.5 * len(links))
        guess = np.where(np.isnan(guess), own, guess)
    guess = np.nan_to_num(guess, nan=1 / len(links))
    if margins.share is None:
        return np.asarray(guess)
    side = codes if margins.is_share_reversed else groups
    even = side.sizes()
    size = np.bincount(side.key, np.where(np.isnan(even), guess, even))
    return np.asarray(size[side.key] * np.maximum(margins.share, 1e-6))


def _describe_drift(drift: float, dof: float) -> str:
    if dof < _LEAST_DOF and drift < 1:
        return (
            f"So few codes cannot show how far the waves drift, so about {drift:.0%} was assumed. "
            "If the rows to be recoded are of another population, say so with Auto(drift=)."
        )
    return f"Beyond sampling, a code of average size drifts by about {drift:.0%} between the waves."


def _describe_sources(margins: Margins, sources: Wave | None) -> str:
    used = [
        margins.dual and margins.dual.describe("dual-coded rows"),
        "`counts`"
        if margins.given
        else margins.targets and margins.targets.describe("training rows"),
        sources and sources.describe("rows to be recoded"),
        margins.share is not None and "the crosswalk's published shares",
    ]
    *others, last = [text for text in used if text] or ["the links alone"]
    return f"{', '.join(others)} and {last}" if others else last
