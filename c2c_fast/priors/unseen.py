"""Where candidates are learnt from dual-coded rows, a group may have codes that no row showed."""

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import ratio
from c2c_fast.priors.waves import Wave


def estimate_coverage(links: Links, dual: Wave) -> Array:
    """Return, per group, the chance that a further row has a code that the group has had.

    That is the Good-Turing estimate, drawn towards what larger groups show when thinned.
    """
    from scipy.special import gammaln

    def log_ways(n: Array, k: int) -> Array:
        return np.asarray(
            np.where(n >= k, gammaln(n + 1) - gammaln(np.maximum(n - k, 0) + 1), -np.inf)
        )

    count = np.ceil(dual.rows / dual.scale.design_effect - 0.5).clip(1) * (dual.rows > 0)
    size, sizes, unseen = links.sum_by_group(count), 2 ** np.arange(7), []
    for n in sizes.tolist():
        is_larger = size[links.group] > n
        own, whole = count[is_larger], size[links.group][is_larger]
        chances = own / whole * np.exp(log_ways(whole - own, n) - log_ways(whole - 1, n))
        unseen.append((chances.sum() + 1 / (n + 1)) / ((size > n).sum() + 1))
    usual = np.interp(np.log(size.clip(1)), np.log(sizes), unseen) * np.minimum(
        ratio(np.array(64.0), size), 1
    )
    seen_once = links.count_by_group(count == 1) * (size > 1)
    return np.asarray(1 - (seen_once + 8 * usual) / (size * (size > 1) + 8))
