"""What is known of the links without evidence, and the rules that make a prior of it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from c2c_fast.crosswalk.groups import Links
from c2c_fast.errors import InputError
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import safe_log
from c2c_fast.parallel.machine import cached
from c2c_fast.priors.raking import rake

# Added to each count, so that a code that no row had is rare and not impossible.
PSEUDOCOUNT = 0.5
# Dual-coded counts are joined by this many rows' worth of the next best prior.
_BORROWED_ROWS = 1.0
# Published shares leave this much to the training rows, so that no candidate has 0.
_DOUBT = 1e-3


@dataclass(frozen=True, eq=False)
class Prior:
    """Each link's share of its group."""

    probability: Array
    # The logarithms that evidence adds to, if a method states them up to a constant per group.
    log_weight: Array | None = None
    origin: str = ""  # in words, for the notes of a fit

    @cached
    def log(self) -> Array:
        return safe_log(self.probability) if self.log_weight is None else self.log_weight


@dataclass(frozen=True, eq=False)
class Margins:
    """The counts that priors are made from. Training weights have mean 1."""

    links: Links
    class_rows: Array
    class_weight: Array
    given_counts: Array | None  # per link, from the user
    source_counts: Array | None  # per group, in the rows to be recoded
    share: Array | None  # per link, from the crosswalk
    notes: list[str]

    @cached
    def link_weight(self) -> Array:
        return np.asarray(self.class_weight[self.links.label])

    @property
    def counts(self) -> Array:
        """Per link: the user's own counts, or else the training weight."""
        return self.link_weight if self.given_counts is None else self.given_counts

    @cached
    def groups(self) -> pl.DataFrame:
        """The table of groups, with the counts and the baselines."""
        return self.links.with_counts(self.counts)

    def note(self, text: str) -> None:
        """Leave the user a remark, once."""
        if text not in self.notes:
            self.notes.append(text)


Rule = Callable[[Margins], Prior]


def _naive(margins: Margins) -> Prior:
    return Prior(margins.groups["naive"].to_numpy(writable=True))


def _freq(margins: Margins) -> Prior:
    return Prior(margins.groups["freq"].to_numpy(writable=True))


def _smoothed(margins: Margins) -> Prior:
    return Prior(margins.links.shares(margins.counts + PSEUDOCOUNT), origin="smoothed frequencies")


def _share(margins: Margins) -> Prior:
    if margins.share is None:
        raise InputError(
            "The method 'share' needs a crosswalk with published shares. "
            "Name their column: Crosswalk(table, share=...)."
        )
    return Prior(margins.links.shares(margins.share))


def _balanced(margins: Margins, allow_for_drift: bool = False) -> Prior:
    """Adjust frequencies, so that a code that several groups list is not counted twice."""
    links, counts = margins.links, margins.counts + PSEUDOCOUNT
    listings = np.bincount(links.label)[links.label]
    if not ((listings > 1) & ~links.is_dead_end[links.group]).any():
        return _smoothed(margins)
    if margins.source_counts is None:
        margins.note(
            "Codes that several groups list were divided equally among them. Pass the rows to be "
            "recoded as `apply_to`, and the weights will fit the totals of both waves."
        )
        shares = links.shares(counts / listings)
    else:
        shares = rake(links, counts, margins.source_counts + PSEUDOCOUNT, allow_for_drift)
    return Prior(shares, origin="balanced frequencies")


def _best(margins: Margins) -> Prior:
    """Take the best source at hand."""
    links, by_code = margins.links, margins.given_counts
    if by_code is None:
        by_class = margins.class_weight
        by_code = (np.bincount(links.code, by_class) if links.dual_coded else by_class)[links.code]
    prior = links.shares(by_code + PSEUDOCOUNT)
    if margins.share is not None:
        prior = (1 - _DOUBT) * _published(links, margins.share, by_code) + _DOUBT * prior
    if links.dual_coded:
        origin = "the dual-coded counts" if len(links.sources) > 1 else "the classes' counts"
        return Prior(links.shares(margins.link_weight + _BORROWED_ROWS * prior), origin=origin)
    if margins.share is not None:
        return Prior(prior, origin="the crosswalk's published shares")
    return _balanced(margins, allow_for_drift=True)


def _published(links: Links, share: Array, by_code: Array) -> Array:
    """Return the shares; rates that were published for the other direction are turned round."""
    is_real = links.code < len(links.targets)

    def sum_to_one(key: Array) -> bool:
        sums = np.bincount(key[is_real], share[is_real])[key[is_real]]
        return bool(np.allclose(sums, 1, atol=0.02) or np.allclose(sums, 100, atol=2))

    if sum_to_one(links.code) and not sum_to_one(links.group):
        return links.shares(share * (by_code + PSEUDOCOUNT))
    return links.shares(share)


RULES: dict[str, Rule] = {
    "naive": _naive,
    "freq": _freq,
    "share": _share,
    "balanced": _balanced,
    "auto": _best,
}
# Cross-validation with a crosswalk alone takes frequencies as the truth, so every prior must too.
FREQUENCY_RULES = RULES | {"share": _freq, "balanced": _smoothed, "auto": _smoothed}
