"""The first pass over the rows: count both waves by code, and refuse ones that do not fit."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from c2c_fast.crosswalk.catalog import suggest_schemes
from c2c_fast.crosswalk.columns import without_missing
from c2c_fast.crosswalk.groups import ONLY_GROUP, Links
from c2c_fast.crosswalk.levels import Parents
from c2c_fast.crosswalk.pairs import sides
from c2c_fast.crosswalk.unlisted import is_unlisted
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
from c2c_fast.encoding.text import MISSING_SPELLINGS
from c2c_fast.errors import InputError, UnmatchedCodeError, counted
from c2c_fast.fit.settings import Settings
from c2c_fast.kernels import Array
from c2c_fast.parallel.partitions import Partitions
from c2c_fast.priors.waves import Scale, Wave


@dataclass(frozen=True, eq=False)
class ClassCounts:
    """The links, and what the training rows count. The classes' weights have mean 1."""

    links: Links
    share: Array | None  # per detailed link, from the crosswalk
    parents: Parents | None
    class_rows: Array
    class_weight: Array
    mean_weight: float
    targets: Wave | None  # the rows that have only the wanted code
    dual: Wave | None  # and those that have both
    notes: tuple[str, ...]

    def labels(self, frame: pl.DataFrame, settings: Settings) -> Array:
        """Return each training row's class, or -1 if that class is not trained."""
        source = None
        if settings.source and settings.source != settings.target and settings.source in frame:
            source = column_of(frame, settings.source)
        label = _locate(self.links, column_of(frame, settings.target), source, settings)[0]
        return np.where((label >= 0) & (self.class_rows.take(label) > 0), label, -1)


def _locate(
    links: Links, target: pl.Series, source: pl.Series | None, settings: Settings
) -> tuple[Array, Array, Array]:
    """Return each row's class; its code if that is all it has; and its link if it has both."""
    code = links.targets.find(target)
    code[code == len(links.targets)] = -1
    none = np.broadcast_to(np.int32(-1), code.shape)
    if settings.source is None:  # With one group, a code's number is its link's.
        return code, none, code
    if source is None:
        return code, code, none
    group = links.sources.find(source)
    link, single = links.find(group, code), none.copy()
    strays = np.flatnonzero(group == len(links.sources))
    is_blank = (
        as_codes(source.gather(strays), settings.missing_codes)
        .str.to_lowercase()
        .fill_null("")
        .is_in(MISSING_SPELLINGS)
    )
    single[strays[is_blank]] = code[strays[is_blank]]
    if not links.dual_coded:
        return np.where(link >= 0, code, single), single, link
    if settings.crosswalk is None:  # Learnt links are not all, so a code alone shows no link.
        return link, single, link
    # A row with one code has a link too, if no other leads to its code.
    only = np.full(len(links.targets) + 1, -1, np.int32)
    only[links.code] = np.where(np.bincount(links.code)[links.code] == 1, np.arange(len(links)), -1)
    return np.where(single >= 0, only[single], link), single, link


def count_classes(
    settings: Settings, parts: Partitions, schema: Schema, whole: ClassCounts | None = None
) -> ClassCounts:
    """Count the training rows, and refuse ones that do not fit the crosswalk.

    The rows of a fold come with the counts of the `whole`, which has passed those checks.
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
    n_dual = 0
    if "source" in tally.columns:
        has_source = without_missing(
            as_codes(tally["source"], settings.missing_codes)
        ).is_not_null()
        n_dual = int(tally["rows"].filter(has_source).sum())
    share = parents = None
    if settings.crosswalk is None:
        links = _learn_links(settings, tally, n_dual > 0)
    elif whole is not None:
        links, share, parents = whole.links, whole.share, whole.parents
    else:
        # Evidence is learnt per link if most rows show their link, and otherwise per code.
        by_link = 3 * n_dual >= 2 * tally["rows"].sum() > 0
        links, share, parents = settings.crosswalk.orient(
            settings.direction, settings.missing_codes, by_link, tally["target"]
        )
        links = links.padded_for(tally["source"] if n_dual else None, tally["target"])
        for side in ("target", "source") if n_dual else ("target",):
            values = named(tally[side], keys[side])
            require_coverage(settings, links, values, tally["rows"], side, "training rows")
    source = named(tally["source"], settings.source or "") if n_dual else None
    return _sum_classes(settings, links, share, parents, tally, source)


def _sum_classes(
    settings: Settings,
    links: Links,
    share: Array | None,
    parents: Parents | None,
    tally: pl.DataFrame,
    source: pl.Series | None,
) -> ClassCounts:
    label, code, link = _locate(links, named(tally["target"], settings.target), source, settings)
    rows, weight, squares = (tally[name].to_numpy() for name in ("counted", "weight", "squares"))
    # Rows of one code that cannot be a class still count for the prior.
    unit = np.where(label >= 0, label, np.where(code >= 0, links.n_classes + code, -1))
    is_used = (unit >= 0) & (np.bincount(unit + 1, rows)[unit + 1] >= settings.min_support)

    def total(key: Array, amounts: Array, size: int) -> Array:
        is_own = is_used & (key >= 0)
        return np.bincount(key[is_own], amounts[is_own], size).astype(np.float64)

    def wave(key: Array, size: int) -> Wave | None:
        sums, own_squares = total(key, weight, size), total(key, squares, size).sum()
        is_weighted = settings.weight is not None
        return Wave.of(sums, Scale.of_rows(total(key, rows, size), sums, own_squares, is_weighted))

    class_rows = total(label, rows, links.n_classes).astype(np.int64)
    class_weight = total(label, weight, links.n_classes)
    mean_weight = float(class_weight.sum() / class_rows.sum()) if class_rows.any() else 1.0
    n_rows, n_used = int(tally["rows"].sum()), int(rows[is_used].sum())
    remarks = {
        "took no part: they have a missing or unlinked code or weight 0, or their class is under "
        "`min_support`": n_rows - n_used,
        "count for the prior but not for the evidence, which is learnt by group: they have no "
        "source code": n_used - int(class_rows.sum()),
    }
    notes = [
        f"{n:,} of {counted(n_rows, 'training row')} {why}." for why, n in remarks.items() if n
    ]
    targets, dual = wave(code, len(links.targets) + 1), wave(link, len(links))
    return ClassCounts(
        links,
        share,
        parents,
        class_rows,
        class_weight / mean_weight,
        mean_weight,
        targets,
        dual,
        tuple(notes),
    )


def _learn_links(settings: Settings, tally: pl.DataFrame, has_dual: bool) -> Links:
    if not has_dual and settings.source is None:
        raise InputError(
            f"With source=None the codes come from training rows, but none has a "
            f"{settings.target!r}. Pass labelled rows, or a coding index, as `train`."
        )
    if not has_dual:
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
) -> tuple[Links, Wave | None]:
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
    rows, weight, squares = (
        np.bincount(group, tally[name].to_numpy() * is_matched, links.n_groups)
        for name in ("counted", "weight", "squares")
    )
    return links, Wave.of(
        weight, Scale.of_rows(rows, weight, squares.sum(), settings.weight in schema)
    )


def read_amounts(counts: Table, argument: str) -> tuple[pl.Series, Array]:
    """Return the codes and amounts of a user's table or dict."""
    if isinstance(counts, Mapping) and not any(map(np.ndim, counts.values())):
        counts = pl.DataFrame({"code": list(counts), "count": list(counts.values())}, strict=False)
    table = as_eager(counts, argument)
    if table.width < 2:
        raise InputError(
            f"{argument} must be a table of codes and then their counts, or a dict of them."
        )
    code, count = (
        ("code", "count") if {"code", "count"} <= set(table.columns) else table.columns[:2]
    )
    require_numeric(table.schema, count, "the counts")
    return column_of(table, code), read_weights(table, count).to_numpy()


def read_counts(counts: Table, links: Links) -> Wave | None:
    """Return a user's counts by code."""
    codes, amounts = read_amounts(counts, "counts")
    by_code = np.bincount(
        links.targets.padded_for(codes).find(codes), amounts, len(links.targets) + 1
    )
    by_code[-1] = 0
    if not by_code.any():
        raise InputError(
            f"No code with a count in column {codes.name!r} of `counts` is a candidate. They must "
            "be the codes that rows get: check `direction`."
        )
    scale = Scale.of_table(by_code)
    if (by_code % 1).any() or by_code.max() > 1e15:  # Shares, or thousands: the unit is unknown.
        return Wave.of(by_code, scale)
    return Wave.of(by_code, Scale(1.0, min(scale.weight, 1.0), is_table=True))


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
    if settings.crosswalk is not None and settings.crosswalk.unlisted == "keep":
        is_missed &= ~is_unlisted(values, own)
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
    missed = values.filter(is_missed), rows.filter(is_missed)
    if other_fits:
        opposite = "forward" if settings.direction == "backward" else "backward"
        raise UnmatchedCodeError(
            f"{found}, but {1 - n_other_missed / n_rows:.0%} match its {other_name} codes. "
            f"direction={settings.direction!r} gives {' rows '.join(sides(settings.direction))} "
            f"codes: use direction={opposite!r}, or swap the waves or the crosswalk's columns. "
            f"min_match=0 turns this check off.{suggest_schemes(*missed)}"
        )
    causes = describe_misses(*missed, own, other) + suggest_schemes(*missed)
    raise UnmatchedCodeError(
        f"{found} (direction={settings.direction!r}), and min_match is {settings.min_match:g}.\n"
        f"{causes}\nCorrect the codes, or lower min_match. If the crosswalk lists only the "
        "changes, give it unlisted='keep'."
    )
