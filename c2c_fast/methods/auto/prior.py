"""`auto`'s starting point: the best prior that the inputs allow."""

import numpy as np

from c2c_fast.kernels import Array
from c2c_fast.methods.training import Training
from c2c_fast.priors.rules import PSEUDOCOUNT, balanced, smoothed

# Dual-coded counts are joined by this many rows' worth of the next best prior.
_BORROWED_ROWS = 1.0
# Published shares leave this much to the training rows, so that no candidate has 0.
_DOUBT = 1e-3


def choose_prior(training: Training) -> tuple[Array, str]:
    """Return a positive probability per link, and where it came from."""
    links = training.links
    if training.assumes_freq:
        return smoothed(training), "smoothed frequencies"
    by_code = training.given_counts
    if by_code is None:
        by_class = training.class_weight
        by_code = (np.bincount(links.code, by_class) if links.dual_coded else by_class)[links.code]
    prior = links.shares(by_code + PSEUDOCOUNT)
    if training.share is not None:
        prior = (1 - _DOUBT) * _published(training, training.share, by_code) + _DOUBT * prior
    if links.dual_coded:
        source = "the dual-coded counts" if len(links.sources) > 1 else "the classes' counts"
        return links.shares(training.link_weight + _BORROWED_ROWS * prior), source
    if training.share is not None:
        return prior, "the crosswalk's published shares"
    shares = balanced(training, allow_for_drift=True)
    is_plain = np.array_equal(shares, smoothed(training))
    return shares, "smoothed frequencies" if is_plain else "balanced frequencies"


def _published(training: Training, share: Array, by_code: Array) -> Array:
    """Return the shares; rates that were published for the other direction are turned round."""
    links = training.links
    is_real = links.code < len(links.targets)

    def sum_to_one(key: Array) -> bool:
        sums = np.bincount(key[is_real], share[is_real])[key[is_real]]
        return bool(np.allclose(sums, 1, atol=0.02) or np.allclose(sums, 100, atol=2))

    if sum_to_one(links.code) and not sum_to_one(links.group):
        return links.shares(share * (by_code + PSEUDOCOUNT))
    return links.shares(share)
