"""Amounts that the user supplies, by link: counts of codes, and a crosswalk's shares."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from c2c_fast.crosswalk.pairs import sides
from c2c_fast.encoding.links import Links
from c2c_fast.engine.settings import Settings
from c2c_fast.errors import InputError
from c2c_fast.kernels import Array
from c2c_fast.tables.frames import Table, as_eager, read_weights, require_numeric


def read_counts(counts: Table, links: Links) -> Array:
    """Return a user's count for each link's code."""
    if isinstance(counts, Mapping) and not any(map(np.ndim, counts.values())):
        counts = pl.DataFrame({"code": list(counts), "count": list(counts.values())}, strict=False)
    table = as_eager(counts, "counts")
    if table.width < 2:
        raise InputError(
            "counts must be a table of codes and then their counts, or a dict of them."
        )
    code, count = (
        ("code", "count") if {"code", "count"} <= set(table.columns) else table.columns[:2]
    )
    require_numeric(table.schema, count, "the counts")
    amounts = read_weights(table, count).to_numpy()
    by_code = np.bincount(links.targets.find(table[code]), amounts, len(links.targets) + 1)
    by_code[-1] = 0
    if not by_code.any():
        raise InputError(
            f"No code with a count in column {code!r} of `counts` is a candidate. They must be "
            "the codes that rows get: check `direction`."
        )
    if amounts.sum() < 1.01 and (amounts % 1).any():  # Shares, which smoothing would swamp.
        by_code *= 10**6
    return np.asarray(by_code[links.code])


def read_shares(settings: Settings, links: Links) -> Array | None:
    """Return the crosswalk's amount for each link, if it has any."""
    if settings.crosswalk is None or "share" not in (pairs := settings.crosswalk.pairs).columns:
        return None
    source, target = sides(settings.direction)
    link = links.find(links.sources.find(pairs[source]), links.targets.find(pairs[target]))
    return np.bincount(link[link >= 0], pairs["share"].to_numpy()[link >= 0], len(links))
