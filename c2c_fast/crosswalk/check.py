"""Describe a crosswalk's structure, and how well it covers some rows."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from c2c_fast.crosswalk.catalog import suggest_schemes
from c2c_fast.crosswalk.groups import Links
from c2c_fast.crosswalk.pairs import with_rates
from c2c_fast.crosswalk.unlisted import is_unlisted
from c2c_fast.encoding.codes import as_codes, tally_codes
from c2c_fast.encoding.frames import named
from c2c_fast.encoding.misses import CAUSES, likely_causes
from c2c_fast.errors import counted, listed
from c2c_fast.parallel.partitions import partition
from c2c_fast.parallel.streams import Frame

KINDS = ("one-to-one", "split", "merge", "many-to-many")


@dataclass(frozen=True, eq=False, repr=False)
class CrosswalkCheck:
    """What `Crosswalk.check` found. Print it for a summary.

    Attributes
    ----------
    clusters
        A row per set of codes that links connect: its ``kind``, and lists ``old`` and ``new``.
    repeated
        The links that were listed more than once, and how many ``times``.
    no_counterpart
        The ``side`` and ``code`` of each code that links to nothing.
    coverage
        With rows: their ``rows``, ``weight``, ``row_share``, ``weight_share`` and distinct
        ``codes`` by ``status``, which is ``matched`` or the likely cause of a miss.
    misses
        With rows: each ``code`` that has no candidate, its ``rows``, ``weight`` and ``cause``.
    origin
        The file, sheet and columns that were read.
    dropped
        The number and ``text`` of each ``row`` of the file that was left out, as a title or note.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "y"]})
    >>> found = crosswalk.check({"code": ["A", "B", "x"]})
    >>> found.misses.select("code", "cause").rows()
    [('x', 'other_side')]
    """

    clusters: pl.DataFrame
    repeated: pl.DataFrame
    no_counterpart: pl.DataFrame
    coverage: pl.DataFrame | None
    misses: pl.DataFrame | None
    origin: str
    dropped: pl.DataFrame

    def __repr__(self) -> str:
        lines = [f"Read from {self.origin}"] if self.origin else []
        if self.dropped.height:
            lines.append(f"Left out as titles or notes: {counted(self.dropped.height, 'row')}")
            lines += [f"  row {row}: {listed([text])}" for row, text in self.dropped.rows()]
        lines.append("Clusters of linked codes")
        for kind in KINDS:
            part = self.clusters.filter(kind=kind)
            n_old, n_new = (int(part[side].list.len().sum()) for side in ("old", "new"))
            lines.append(f"  {kind:<13}{part.height:>7,}  ({n_old:,} old, {n_new:,} new codes)")
        repeats = [f"{old} -> {new}" for old, new, _ in self.repeated.rows()]
        lines.append(_with_examples("Repeated links, counted once", repeats))
        for side in ("old", "new"):
            codes = self.no_counterpart.filter(side=side)["code"].to_list()
            lines.append(_with_examples(f"{side.title()} codes with no counterpart", codes))
        if self.coverage is not None and self.misses is not None:
            lines.append("Coverage")
            for row in self.coverage.iter_rows(named=True):
                size = f"{row['row_share']:.1%} of rows, {row['weight_share']:.1%} of weight"
                line = f"  {counted(row['rows'], 'row')} ({size}; {counted(row['codes'], 'code')})"
                codes = self.misses.filter(cause=row["status"])["code"].drop_nulls().to_list()
                cause = f"with {CAUSES[row['status']]}" if row["status"] in CAUSES else "matched"
                lines.append(f"{line} {cause}" + (f": {listed(codes)}" if codes else ""))
            strays = self.misses.filter(pl.col("cause") != "no_counterpart")
            lines[-1] += suggest_schemes(strays["code"], strays["rows"])
        return "\n".join(lines)


def _with_examples(title: str, values: list[str]) -> str:
    return f"{title}: {len(values):,}" + (f" ({listed(values)})" if values else "")


def list_clusters(pairs: pl.DataFrame) -> pl.DataFrame:
    """Return the connected sets of codes, each with its kind."""
    links, _ = with_rates(pairs, None, "backward")
    real = pl.DataFrame(
        {
            "old": links.sources.with_null.gather(links.group),
            "new": links.code_text,
            "cluster": links.cluster,
        }
    ).drop_nulls()
    many_old, many_new = (pl.col(side).list.len() > 1 for side in ("old", "new"))
    kind = (many_new + 2 * many_old).replace_strict(dict(enumerate(KINDS)))
    return (
        real.group_by("cluster", maintain_order=True)
        .agg(pl.col("old", "new").unique().sort())
        .select(kind.alias("kind"), "old", "new")
    )


def list_without_counterpart(pairs: pl.DataFrame) -> pl.DataFrame:
    """Return the codes, of either side, that link to no code."""
    return pl.concat(
        pairs.filter(pl.col(side).is_not_null() & pl.col(other).is_null().all().over(side)).select(
            side=pl.lit(side), code=side
        )
        for side, other in (("old", "new"), ("new", "old"))
    )


def measure_coverage(
    links: Links, rows: Frame, source: str, weight: str | None, keeps_unlisted: bool
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the coverage by status, and the codes that were missed."""
    used = [name for name in (source, weight) if name]
    tally = tally_codes(partition(rows, used), {"source": source}, weight)
    values = named(tally["source"], source)
    links = links.padded_for(sources=values)
    is_missed = links.is_dead_end[links.sources.find(values)]
    if keeps_unlisted:
        is_missed &= ~is_unlisted(values, links.sources).to_numpy()
    causes = likely_causes(values, links.sources, links.targets).to_numpy()
    by_code = (
        tally.with_columns(
            code=as_codes(values),
            cause=pl.Series(np.where(is_missed, causes, "matched").tolist(), dtype=pl.String),
        )
        .group_by("code", "cause")
        .agg(pl.col("rows", "weight").sum())
        .sort("rows", "code", descending=[True, False])
    )
    coverage = (
        by_code.group_by(status="cause", maintain_order=True)
        .agg(pl.col("rows", "weight").sum(), codes=pl.col("code").count())
        .with_columns(
            row_share=pl.col("rows") / pl.col("rows").sum(),
            weight_share=pl.col("weight") / pl.col("weight").sum(),
        )
        .sort("rows", descending=True, maintain_order=True)
    )
    misses = by_code.filter(pl.col("cause") != "matched").select("code", "rows", "weight", "cause")
    return coverage, misses
