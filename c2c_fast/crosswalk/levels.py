"""Coarser levels of a scheme: the first letters and digits of its codes."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.codes import as_number
from c2c_fast.kernels import Array

_LAST_RANK = 1000
_SIGN = r"[\p{L}\p{N}]"


def cut_codes(codes: pl.Series, length: int) -> pl.Series:
    """Cut codes to their first letters and digits, with any marks between them."""
    start = rf"^(?:[^\p{{L}}\p{{N}}]*{_SIGN}){{1,{length}}}"
    return codes.str.extract(start, 0).fill_null(codes)


def list_parents(codes: pl.Series) -> pl.DataFrame:
    """Pair each ``child`` with the ways to write a ``parent`` of it: 24, 241, 2400 and 2410."""
    sizes = codes.str.count_matches(_SIGN)
    listing = [pl.DataFrame(schema={"child": pl.String, "parent": pl.String, "rank": pl.Int32})]
    for length in range(1, int(sizes.to_numpy().max(initial=0))):
        child = codes.filter(sizes > length)
        start = cut_codes(child, length)
        rest = pl.select(pl.lit(child).str.slice(start.str.len_chars())).to_series()
        padded = start + rest.str.replace_all(r"\d", "0")
        # 2400 is all of 24, and not only 240. But 2000 is 20 if there is such a thing, as in SIC.
        rank = pl.lit(length if length > 1 else _LAST_RANK, pl.Int32)
        for parent in (start, padded):
            listing.append(pl.DataFrame({"child": child, "parent": parent}).with_columns(rank=rank))
    is_widest = pl.col("rank") == pl.col("rank").min().over("parent")
    # A listed code keeps its meaning, also without its zeros. Zeros alone usually mean no code.
    taken = pl.concat([codes, as_number(codes)]).implode()
    is_free = ~pl.col("parent").is_in(taken) & pl.col("parent").str.contains(r"[\p{L}1-9]")
    return pl.concat(listing).filter(is_widest, is_free).drop("rank")


@dataclass(frozen=True, eq=False)
class Parents:
    """Links with further groups, for coarser codes, and how they stand to the `detailed` ones."""

    links: Links
    detailed: Links
    own_link: Array  # per detailed link: its number among all
    family: pl.DataFrame  # a ``parent`` group, and a detailed group that is its ``child``
    inherited: pl.DataFrame  # a parent's ``link``, and a detailed link that it comes ``via``

    @classmethod
    def of(cls, detailed: Links) -> "Parents":
        sources = detailed.sources
        family = list_parents(sources.codes).filter(~pl.col("parent").is_in(sources.missing_codes))
        own = pl.DataFrame(
            {
                "child": sources.with_null.gather(detailed.group),
                "code": detailed.code_text,
                "rate": detailed.is_remainder * 1.0,
            }
        ).with_row_index("via")
        both = pl.concat([own.with_columns(parent="child"), own.join(family, "child")])
        links, _ = Links.of_rates(
            both["parent"], both["code"], both["rate"], sources.missing_codes, False, True
        )
        own_codes = replace(links.sources, detailed=sources).padded_for(pl.Series(dtype=pl.String))
        links = replace(links, sources=own_codes, targets=detailed.targets)
        ends = pl.DataFrame(
            {"group": links.sources.find(both["parent"]), "code": detailed.code[both["via"]]}
        )
        numbered = links.table.with_row_index("link")
        link = ends.join(numbered, ends.columns, "left", maintain_order="left")["link"]
        inherited = pl.DataFrame([link, both["via"]])[len(detailed) :].drop_nulls()
        groups = {
            "parent": links.sources.find(family["parent"]),
            "child": sources.find(family["child"]),
        }
        own_link = link[: len(detailed)].to_numpy()
        return cls(links, detailed, own_link, pl.DataFrame(groups), inherited)

    @property
    def own_group(self) -> Array:
        """Each detailed group's number among all."""
        return np.asarray(self.links.group[self.own_link[self.detailed.start[:-1]]])

    def inherit(self, amounts: Array) -> Array:
        """Give all links amounts: the detailed links' own, and their sums for the parents'."""
        link, via = (self.inherited[name].to_numpy() for name in ("link", "via"))
        whole = np.bincount(link, amounts[via], len(self.links)).astype(np.float64)
        whole[self.own_link] = amounts
        return whole

    def pass_down(self, rows: Array) -> Array:
        """Return counts by detailed group. A parent's go to its children, by their own counts."""
        parent, child = (self.family[name].to_numpy() for name in ("parent", "child"))
        own = rows[self.own_group]
        part = (own[child] + 0.5) / np.bincount(parent, own[child] + 0.5)[parent]
        return np.asarray(own + np.bincount(child, rows[parent] * part, len(own)))
