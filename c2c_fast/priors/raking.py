"""Rake a crosswalk's links to the totals of two waves."""

from dataclasses import dataclass

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.kernels import Array

_ROUNDS = 300
_FIRMEST = 0.99
# Raking hides most of a drift between the waves, so what is left of it counts this many times.
_HIDDEN_DRIFT = 5


def rake(links: Links, counts: Array, source_counts: Array, allow_for_drift: bool) -> Array:
    """Return shares per link that carry the groups' counts close to the codes' `counts`.

    Raking reads a true change between the waves as recoding. With `allow_for_drift`, the misfit
    that is left beyond sampling error loosens a second fit, towards plain frequencies.
    """
    waves = _Waves(links, counts, source_counts)
    shares = waves.fit(looseness=0)
    drift = waves.drift(shares) if allow_for_drift else 0
    return waves.fit(_HIDDEN_DRIFT * drift) if drift else shares


@dataclass
class _Waves:
    links: Links
    counts: Array  # per link, of its code
    source_counts: Array  # per group

    def __post_init__(self) -> None:
        self.group = self.links.group.astype(np.intp)
        self.code = self.links.code.astype(np.intp)
        self.listings = np.bincount(self.code)[self.code]
        self.target_counts = np.ones(len(self.links.targets) + 1)
        self.target_counts[self.code] = self.counts

    def fit(self, looseness: float) -> Array:
        """Scale groups to their counts, and codes towards theirs, in turn.

        Sampled totals disagree, and plain raking would diverge. So a code's factor is damped, and
        more so when it rests on few rows.
        """
        links, group, code, wanted = self.links, self.group, self.code, self.target_counts
        # A cluster of linked codes holds the same people in either scheme, so where its size
        # differs between the waves, that is a true change and says nothing about the links.
        cluster = links.cluster
        source_size = np.bincount(cluster, (self.source_counts / links.size)[group])
        target_size = np.bincount(cluster, self.counts / self.listings)
        own = cluster[links.start[:-1]]
        supply = self.source_counts * target_size[own] / source_size[own]
        damping = np.minimum(1 / (1 + 2 / wanted + looseness), _FIRMEST)
        table = links.shares(self.counts / self.listings ** (1 / (1 + looseness)))
        factor = np.ones(len(wanted))
        for _ in range(_ROUNDS):
            per_group = supply / np.bincount(group, table * factor[code])
            received = np.bincount(code, table * per_group[group], len(wanted))
            factor = (wanted / np.maximum(received, 1e-300)) ** damping
        return links.shares(table * factor[code])

    def drift(self, shares: Array) -> float:
        """Return the relative variance of the codes' totals that sampling does not explain."""
        carried = np.bincount(self.code, shares * self.source_counts[self.group])[:-1]
        is_linked = carried > 0
        carried = carried[is_linked]
        wanted = self.target_counts[:-1][is_linked]
        size_ratio = wanted.sum() / carried.sum()
        middle = (carried * size_ratio + wanted) / 2
        chi_square = ((carried * size_ratio - wanted) ** 2 / middle).sum()
        # Each wave's sampling adds to it, and the raking absorbs about half of that.
        return float(max(chi_square - (1 + size_ratio) * len(wanted) / 2, 0) / middle.sum())
