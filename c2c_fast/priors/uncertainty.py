"""How far `auto`'s shares may be from the truth, as draws of their errors.

The fit is linearised around its result. A draw invents true masses, drift and sampling noise, lets
the linearised fit respond to them, and keeps the error that is left. See `docs/estimates.md`.
"""

import zlib
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.kernels import Array
from c2c_fast.kernels.margins import LinearMargin, respond_to_margin
from c2c_fast.kernels.pairs import ratio, sort_by_key
from c2c_fast.parallel.memory import require_memory

N_DRAWS = 256
_SWEEPS = 24
_MOST_DRIFT = 0.5  # A relative variance: beyond it, errors are no longer linear.
# The factors by which clustering may raise the sampling variance, and the variances of drift.
_CLUSTERINGS, _DRIFTS = np.geomspace(1, 8, 10)[:, None], np.geomspace(1e-5, 4, 40)
_CLUSTERING_SPREAD, _DRIFT_SPREAD = 0.35, 2.2  # Of their logarithms, before the data.
_LEAST_ROWS, _MOST_COMPARED = 10, 2000


class Posterior(Protocol):
    """Knows the error of a prior."""

    def draw_errors(self) -> Array:
        """Return the relative errors of the links' masses, as links by `N_DRAWS`."""


class Counts(NamedTuple):
    """Per group or code: what the fit took its count to be worth, and its relative variance."""

    worth: Array
    noise: Array


@dataclass(frozen=True, eq=False)
class MassPosterior:
    """The fitted masses, and the noise in all that they were fitted to."""

    links: Links
    mass: Array
    by_link: Counts  # all that is known of a link alone: its traits, share or dual-coded rows
    by_group: Counts
    by_code: Counts
    drift: Array  # per code: the relative variance of its change between the waves
    doubt: (
        Array  # per link: a relative error that all links have together, as one standard deviation
    )
    clustering: float = 1.0  # the factor in the variances of the counts

    @classmethod
    def of_shares(cls, links: Links, share: Array, worth: Array) -> "MassPosterior":
        """Describe shares that no count has checked, each `worth` some rows."""
        groups, codes = np.zeros(links.n_groups), np.zeros(len(links.targets) + 1)
        by_link = Counts(worth, 1 / worth)
        by_group, by_code = Counts(groups, groups), Counts(codes, codes)
        return cls(links, share, by_link, by_group, by_code, codes, np.zeros(len(links)))

    def draw_errors(self) -> Array:
        links = self.links
        require_draws_room(links)
        # Seeded by the counts, so that the errors of two revisions are independent.
        digits = np.round(self.by_code.worth, 1), np.round(self.by_link.worth, 1)
        random = np.random.default_rng(zlib.crc32(np.concatenate(digits).tobytes()))

        def normal(variance: Array) -> Array:
            draws = random.standard_normal((len(variance), N_DRAWS), np.float32)
            draws *= np.sqrt(variance, dtype=np.float32)[:, None]
            return draws

        drift, errors = normal(self.drift), normal(self.by_link.noise)
        errors += drift[links.code]
        # The wanted wave has not drifted, so for its counts the drift is noise.
        noises = normal(self.by_group.noise), normal(self.by_code.noise) - drift
        margins = self._linear(links.group, self.by_group), self._linear(links.code, self.by_code)
        for _ in range(_SWEEPS):
            for margin, noise in zip(margins, noises, strict=True):
                respond_to_margin(margin, noise, errors)
        errors += self.doubt[:, None] * normal(np.ones(1))
        return errors

    def _linear(self, key: Array, counts: Counts) -> LinearMargin:
        link, start = sort_by_key(key, len(counts.worth))
        part = ratio(self.mass, np.bincount(key, self.mass)[key])
        return LinearMargin(start, link, part, part / self.by_link.worth, counts.worth)


def require_draws_room(links: Links) -> None:
    """Refuse draws that would not fit in memory."""
    require_memory(
        24 * N_DRAWS * len(links),
        f"The error in the weights of {len(links):,} links",
        "Fit the parts of the crosswalk that you need one at a time, or use `totals`.",
    )


def _drift_factors(links: Links, mass: Array) -> Array:
    """Large codes drift less, in proportion."""
    size = np.bincount(links.code, mass * ~links.is_dead_end[links.group], len(links.targets) + 1)
    return np.asarray(np.sqrt(ratio(np.array(size[:-1].mean()), size)))


def drift_variances(links: Links, mass: Array, variance: float) -> Array:
    """Return each code's relative variance of drift, given that of a code of average size."""
    linear = variance * _drift_factors(links, mass)
    return np.asarray(linear / (1 + linear / _MOST_DRIFT))


def measure_noise(
    links: Links, mass: Array, unit: Array, waves: list[Counts], guess: float, is_known: bool
) -> tuple[float, float]:
    """Return the factor of clustering and the variance of drift, as two waves show them.

    A `unit` of links, such as a cluster, holds the same people in both `waves`, which count it. So
    its change is noise. The drift is thought to be near a `guess`, unless that `is_known`.
    """
    mass = mass * ~links.is_dead_end[links.group]
    size = np.bincount(unit, mass)
    of_code = np.bincount(links.code, mass)[links.code]
    drifting = np.bincount(unit, mass * of_code * _drift_factors(links, mass)[links.code])
    rows = sum(wave.worth for wave in waves)
    used = np.flatnonzero((rows >= _LEAST_ROWS) & (size > 0) & (size < 0.999 * size.sum()))
    used = used[:: 1 + len(used) // _MOST_COMPARED]
    before, after = ((wave.worth[used] + 0.5) / wave.worth.sum() for wave in waves)
    # A unit's own change moves the whole too, which hides a part of it.
    change = np.log(before / after) ** 2 / (1 - size[used] / size.sum())
    drifts = np.array([guess]) if is_known else _DRIFTS
    variance = _CLUSTERINGS[..., None] * sum(wave.noise[used] for wave in waves)
    variance = variance + drifts[:, None] * drifting[used] / size[used] ** 2
    deviance = (np.log(variance) + change / variance).sum(axis=2)
    deviance += (np.log(_CLUSTERINGS) / _CLUSTERING_SPREAD) ** 2
    if not is_known:  # The tail is so long that the mean is above the guess.
        deviance += (np.log(drifts / (guess / 5)) / _DRIFT_SPREAD) ** 2
    weight = np.exp((deviance.min() - deviance) / 2)
    weight /= weight.sum()
    return float((weight * _CLUSTERINGS).sum()), float((weight * drifts).sum())
