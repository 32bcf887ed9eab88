"""The simple rules that make a prior, and the table of all rules."""

from collections.abc import Callable

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.errors import InputError
from c2c_fast.kernels import Array
from c2c_fast.priors.margins import Margins, Prior
from c2c_fast.priors.posterior import fit_prior

# Added to each count, so that a code that no row had is rare and not impossible.
PSEUDOCOUNT = 0.5
_ROUNDS, _FIRMEST = 300, 0.99


# It takes the margins, and any settings of its own.
Rule = Callable[..., Prior]


def _naive(margins: Margins) -> Prior:
    return Prior(margins.groups["naive"].to_numpy(writable=True))


def _freq(margins: Margins) -> Prior:
    return Prior(margins.groups["freq"].to_numpy(writable=True))


def _smoothed(margins: Margins, *_: object) -> Prior:
    counts = (margins.counts + PSEUDOCOUNT) * ~margins.links.is_remainder
    return Prior(margins.links.shares(counts), origin="smoothed frequencies")


def _share(margins: Margins) -> Prior:
    if margins.share is None:
        raise InputError(
            "The method 'share' needs a crosswalk with published shares. "
            "Name their column: Crosswalk(table, share=...)."
        )
    return Prior(margins.links.shares(margins.share))


def _balanced(margins: Margins) -> Prior:
    """Adjust frequencies, so that a code that several groups list is not counted twice."""
    links = margins.links
    if links.dual_coded or not links.shares_codes:
        return _smoothed(margins)
    counts = (margins.counts + PSEUDOCOUNT) * ~links.is_remainder
    if margins.sources is not None:
        return Prior(rake(links, counts, margins.sources.rows + PSEUDOCOUNT))
    margins.note(
        "Codes that several groups list were divided equally among them. Pass the rows to be "
        "recoded as `apply_to`, and the weights will fit the totals of both waves."
    )
    return Prior(links.shares(counts / np.bincount(links.code)[links.code]))


def rake(links: Links, counts: Array, source_counts: Array) -> Array:
    """Return shares per link that carry the groups' counts close to the codes' `counts`.

    Groups are scaled to their counts, and codes towards theirs, in turn. Sampled totals disagree,
    and plain raking would diverge. So a code's factor is damped, the more the fewer rows it has.
    """
    group, code = links.group.astype(np.intp), links.code.astype(np.intp)
    even, wanted = counts / np.bincount(code)[code], np.ones(len(links.targets) + 1)
    wanted[code[counts > 0]] = counts[counts > 0]
    # A cluster of linked codes holds the same people in either scheme, so where its size differs
    # between the waves, that is a true change and says nothing about the links.
    source_size = np.bincount(links.cluster, (source_counts / links.size)[group])
    own = links.cluster[links.start[:-1]]
    supply = source_counts * np.bincount(links.cluster, even)[own] / source_size[own]
    damping = np.minimum(1 / (1 + 2 / wanted), _FIRMEST)
    table, factor = links.shares(even), np.ones(len(wanted))
    for _ in range(_ROUNDS):
        per_group = supply / np.bincount(group, table * factor[code])
        received = np.bincount(code, table * per_group[group], len(wanted))
        factor = (wanted / np.maximum(received, 1e-300)) ** damping
    return links.shares(table * factor[code])


RULES: dict[str, Rule] = {
    "naive": _naive,
    "freq": _freq,
    "share": _share,
    "balanced": _balanced,
    "auto": fit_prior,
}
# Cross-validation with a crosswalk alone takes frequencies as the truth, so every prior must too.
FREQUENCY_RULES = RULES | {"share": _freq, "balanced": _smoothed, "auto": _smoothed}
