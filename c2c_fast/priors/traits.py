"""What a link looks like, from which the model learns its typical mass."""

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.kernels import Array

_COMPARED_LETTERS = 16


def link_traits(links: Links) -> Array:
    """Return a matrix of links by traits."""
    group, code = links.group, links.code
    ways_out, ways_in = np.log(links.size[group]), np.log(np.bincount(code)[code])
    prefix = _common_prefix(links)
    traits = (
        ways_out,
        ways_in,
        ways_out * ways_in,
        ways_out * ways_in == 0,
        prefix,
        prefix == 1,
        prefix == np.maximum.reduceat(prefix, links.start[:-1])[group],
        np.log1p(_neighbours(links)),
        np.log(_matching(group, code, np.exp(-ways_out - ways_in)) + 0.01),
    )
    return np.column_stack(traits)


def _common_prefix(links: Links) -> Array:
    """Return the share of the longer of its two codes that each link's codes start with alike."""
    sides = []
    for codes, index in ((links.sources, links.group), (links.targets, links.code)):
        texts = np.array(codes.with_null.fill_null("").to_list(), f"U{_COMPARED_LETTERS}")
        sides.append(texts.view(np.uint32).reshape(len(texts), -1)[index])
    source, target = sides
    length = np.maximum(((source > 0) | (target > 0)).sum(axis=1), 1)
    return np.asarray(np.minimum(np.cumprod(source == target, axis=1).sum(axis=1), length) / length)


def _neighbours(links: Links) -> Array:
    """Count the links between codes next to a link's own: revisions move codes in blocks."""
    width = len(links.targets) + 5
    keys = links.group.astype(np.int64) * width + links.code
    ends = (
        np.searchsorted(keys, keys + step * width + 3)
        - np.searchsorted(keys, keys + step * width - 2)
        for step in (-2, -1, 1, 2)
    )
    return np.asarray(sum(ends))


def _matching(group: Array, code: Array, mass: Array) -> Array:
    """Return the masses that the links would have if all codes were of one size."""
    for _ in range(20):
        for key in (group, code):
            mass = mass / np.bincount(key, mass)[key]
    return mass
