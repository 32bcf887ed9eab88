"""The first pass over the rows: count both waves by code, and refuse ones that do not fit."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from c2c_fast.crosswalk.columns import without_missing
from c2c_fast.crosswalk.groups import ONLY_GROUP, Links
from c2c_fast.crosswalk.pairs import orient, sides
from c2c_fast.encoding.codes import as_codes, tally_codes
from c2c_fast.encoding.frames import (
    Schema,
    Table,
    as_eager,
    column_of,
    named,
    read_weights,
    require_numeric,
)
from c2c_fast.encoding.misses import describe_misses
from c2c_fast.errors import InputError, UnmatchedCodeError, counted
from c2c_fast.fit.settings import Settings
from c2c_fast.kernels import Array
from c2c_fast.parallel.partitions import Partitions


@dataclass(frozen=True, eq=False)
class ClassCounts:
    """The links, and the training rows and their weight by class. The weights have mean 1."""

    links: Links
    class_rows: Array
    class_weight: Array
    mean_weight: float
    notes: tuple[str, ...]

    def labels(self, frame: pl.DataFrame, settings: Settings) -> Array:
        """Return each training row's class, or -1 if that class is not trained."""
        group = None
        if self.links.dual_coded:
            group = self.links.match_groups(frame, settings.source)[0]
        label = _labels(
            self.links, group, self.links.targets.find(column_of(frame, settings.target))
        )
        return np.where((label >= 0) & (self.class_rows.take(label) > 0), label, -1)


def _labels(links: Links, group: Array | None, code: Array) -> Array:
    return (
        np.where(code < len(links.targets), code, -1) if group is None else links.find(group, code)
    )


def count_classes(
    settings: Settings, parts: Partitions, schema: Schema, whole: ClassCounts | None = None
) -> ClassCounts:
    """Count the training rows, and refuse ones that do not fit the crosswalk.

    The rows of a fold come with the classes of the `whole`, which has passed those checks.
    """
    keys = {"target": settings.target}
    if settings.source in schema and settings.source != settings.target:
        keys["source"] = str(settings.source)
    tally = tally_codes(parts, keys, settings.weight)
    if tally.height and not tally["counted"].sum():
        raise InputError(
            f"Every weight in column {settings.weight!r} is 0. Correct them, or omit `weight`."
        )
    if settings.source is None:
        tally = tally.with_columns(source=pl.lit(ONLY_GROUP))
    dual_coded = (
        "source" in tally.columns and as_codes(tally["source"], settings.missing_codes).count() > 0
    )
    if settings.crosswalk is None:
        links = _learn_links(settings, tally, dual_coded)
    elif whole is not None:
        links = whole.links
    else:
        links = orient(
            settings.crosswalk.pairs, settings.direction, settings.missing_codes, dual_coded
        ).padded_for(tally["source"] if dual_coded else None, tally["target"])
        for side in ("target", "source") if dual_coded else ("target",):
            values = named(tally[side], keys[side])
            require_coverage(settings, links, values, tally["rows"], side, "training rows")
    return _sum_classes(settings, links, tally)


def _sum_classes(settings: Settings, links: Links, tally: pl.DataFrame) -> ClassCounts:
    group = None
    if links.dual_coded:
        group = links.sources.find(named(tally["source"], settings.source or ""))
    label = _labels(links, group, links.targets.find(named(tally["target"], settings.target)))
    by_class = (
        tally.with_columns(label=label)
        .group_by("label")
        .agg(pl.col("counted", "weight").sum())
        .filter(pl.col("label") >= 0, pl.col("counted") >= settings.min_support)
        .sort("label")
    )
    class_rows = np.zeros(links.n_classes, np.int64)
    class_weight = np.zeros(links.n_classes)
    class_rows[by_class["label"].to_numpy()] = by_class["counted"].to_numpy()
    class_weight[by_class["label"].to_numpy()] = by_class["weight"].to_numpy()
    n_rows, n_used = int(tally["rows"].sum()), int(class_rows.sum())
    mean_weight = float(class_weight.sum() / n_used) if n_used else 1.0
    note = (
        f"{n_rows - n_used:,} of {counted(n_rows, 'training row')} took no part: they have a "
        "missing or unlinked code or weight 0, or their class is under `min_support`."
    )
    notes = (note,) if n_rows > n_used else ()
    return ClassCounts(links, class_rows, class_weight / mean_weight, mean_weight, notes)


def _learn_links(settings: Settings, tally: pl.DataFrame, dual_coded: bool) -> Links:
    if not dual_coded:
        raise InputError(
            f"With no crosswalk, candidates come from training rows that carry both "
            f"{settings.source!r} and {settings.target!r}, but no row has a {settings.source!r}. "
            "Pass a `crosswalk`, or train on dual-coded rows."
        )
    pairs = (
        tally.with_columns(
            without_missing(as_codes(tally[key], settings.missing_codes))
            for key in ("source", "target")
        )
        .drop_nulls(["source", "target"])
        .group_by("source", "target")
        .agg(pl.col("counted").sum())
        .filter(pl.col("counted") >= settings.min_support)
    )
    if pairs.is_empty():
        raise InputError(
            f"No code in column {settings.target!r} has the {settings.min_support} or more "
            "training rows that a candidate needs. Check the column, or lower `min_support`."
        )
    links = Links.of(pairs["source"], pairs["target"], settings.missing_codes, dual_coded=True)
    return links.padded_for(tally["source"], tally["target"])


def count_sources(
    settings: Settings, links: Links, parts: Partitions, schema: Schema
) -> tuple[Links, Array]:
    """Return links that match the rows to be recoded, and each group's weight in those rows."""
    source = str(settings.source)
    tally = tally_codes(
        parts, {"source": source}, settings.weight if settings.weight in schema else None
    )
    values = named(tally["source"], source)
    links = links.padded_for(sources=values)
    if settings.crosswalk is not None:
        require_coverage(settings, links, values, tally["rows"], "source", "rows to be recoded")
    group = links.sources.find(values)
    is_matched = ~links.is_dead_end[group]
    weight = np.bincount(group, tally["weight"].to_numpy() * is_matched, links.n_groups)
    n_rows = int(tally["counted"].filter(is_matched).sum())
    return links, np.asarray(weight * (n_rows / (weight.sum() or 1)))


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


def require_coverage(
    settings: Settings, links: Links, values: pl.Series, rows: pl.Series, side: str, whose: str
) -> None:
    """Raise if too few rows match their `side`, or if the other side fits clearly better."""
    own, other = links.sources, links.targets
    own_name, other_name = sides(settings.direction)
    if side == "target":
        own, other, own_name, other_name = other, own, other_name, own_name
    has_code = as_codes(values, settings.missing_codes).is_not_null()
    values, rows = values.filter(has_code), rows.filter(has_code)
    is_missed = pl.Series(own.find(values) == len(own))
    n_rows = int(rows.sum())
    n_missed = int(rows.filter(is_missed).sum())
    if not settings.min_match or not n_missed:
        return
    n_other_missed = int(rows.filter(~other.contains(values)).sum())
    too_few = n_rows - n_missed < settings.min_match * n_rows
    # Most codes of a revision are valid on both sides, so even a small excess is telling.
    least_excess = max(0.02 * n_rows, 1 if too_few else 3)
    other_fits = n_missed > 3 * n_other_missed and n_missed - n_other_missed >= least_excess
    if not too_few and not other_fits:
        return
    found = (
        f"In column {values.name!r}, {1 - n_missed / n_rows:.0%} of the {whose} match the "
        f"crosswalk's {own_name} codes"
    )
    if other_fits:
        opposite = "forward" if settings.direction == "backward" else "backward"
        raise UnmatchedCodeError(
            f"{found}, but {1 - n_other_missed / n_rows:.0%} match its {other_name} codes. "
            f"direction={settings.direction!r} gives {' rows '.join(sides(settings.direction))} "
            f"codes: use direction={opposite!r}, or swap the waves or the crosswalk's columns. "
            "min_match=0 turns this check off."
        )
    causes = describe_misses(values.filter(is_missed), rows.filter(is_missed), own, other)
    raise UnmatchedCodeError(
        f"{found} (direction={settings.direction!r}), and min_match is {settings.min_match:g}.\n"
        f"{causes}\nCorrect the codes, or lower min_match."
    )
