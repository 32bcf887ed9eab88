"""Groups and their candidates: one table, and the flat arrays that kernels take from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from c2c_fast.encoding.codes import CodeList
from c2c_fast.encoding.frames import column_of
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import find_links, normalise, offsets, owners, ranges, sort_by_key
from c2c_fast.parallel.threads import cached

# The source code of every row when there is no source column.
ONLY_GROUP = "all"


@dataclass(frozen=True, eq=False)
class Links:
    """A `table` with a row per link: its ``group``, its candidate's ``code`` and the group's ``k``.

    Group `g` has the links `start[g]:start[g + 1]`, in order of code.

    One more group than there are source codes takes the rows whose code is unknown. It, and each
    code with no counterpart, has one link to the null code `len(targets)`. So every row has a
    candidate, and no step needs a special case to keep it.

    Training rows are summed by *class*: their link if they are dual-coded, or else their code.
    """

    sources: CodeList
    targets: CodeList
    table: pl.DataFrame
    dual_coded: bool

    @classmethod
    def of(
        cls, source: pl.Series, target: pl.Series, missing_codes: Sequence[str], dual_coded: bool
    ) -> "Links":
        """Build links from pairs of codes. A null stays only if it is alone."""
        no_rate = pl.zeros(len(source), eager=True)
        return cls.of_rates(source, target, no_rate, missing_codes, dual_coded, False)[0]

    @classmethod
    def of_rates(
        cls,
        source: pl.Series,
        target: pl.Series,
        rate: pl.Series,
        missing_codes: Sequence[str],
        dual_coded: bool,
        has_remainders: bool,
    ) -> tuple["Links", Array]:
        """Build links, with each one's rate. With `has_remainders`, a null with a rate stays."""
        sources = CodeList.of(source, missing_codes)
        targets = CodeList.of(target, missing_codes)
        pairs = pl.DataFrame(
            {"group": sources.vocabulary.exact(source), "code": targets.vocabulary.exact(target)}
        ).with_columns(rate=rate)
        is_kept = (pl.col("code") >= 0) | ((pl.col("rate") > 0) & has_remainders)
        real = (
            pairs.lazy()
            .filter(is_kept, pl.col("group") >= 0)
            .with_columns(pl.col("code").replace(-1, len(targets)))
            .group_by("group", "code")
            .sum()
        )
        groups = pl.LazyFrame({"group": np.arange(len(sources) + 1, dtype=np.int32)})
        table = groups.join(real, "group", "left").sort("group", "code").collect(engine="in-memory")
        links = cls.of_table(
            sources, targets, table.drop("rate").fill_null(len(targets)), dual_coded
        )
        return links, table["rate"].fill_null(0).to_numpy(writable=True)

    @classmethod
    def of_table(
        cls, sources: CodeList, targets: CodeList, table: pl.DataFrame, dual_coded: bool
    ) -> "Links":
        """Build links from the sorted columns ``group`` and ``code``."""
        k = pl.len().over("group").cast(pl.Int32)
        return cls(sources, targets, table.set_sorted("group").with_columns(k=k), dual_coded)

    def with_counts(self, count: Array) -> pl.DataFrame:
        """Return the table with each link's ``count``, and the shares ``naive`` and ``freq``."""
        naive = pl.col("open") / pl.col("open").sum().over("group")
        total = pl.col("count").sum().over("group")
        freq = pl.when(total > 0).then(pl.col("count") / total).otherwise(naive)
        table = self.table.lazy().with_columns(count=count, open=~self.is_remainder)
        return table.with_columns(naive=naive, freq=freq).drop("open").collect(engine="in-memory")

    def padded_for(
        self, sources: pl.Series | None = None, targets: pl.Series | None = None
    ) -> "Links":
        """Decide on lost zeros for each side whose column is given."""
        return replace(
            self,
            sources=self.sources if sources is None else self.sources.padded_for(sources),
            targets=self.targets if targets is None else self.targets.padded_for(targets),
        )

    def __len__(self) -> int:
        return self.table.height

    @property
    def n_groups(self) -> int:
        return len(self.sources) + 1

    @property
    def n_classes(self) -> int:
        return len(self) if self.dual_coded else len(self.targets) + 1

    @cached
    def group(self) -> Array:
        """Each link's group."""
        return self.table["group"].to_numpy(writable=True)

    @cached
    def code(self) -> Array:
        """Each link's candidate."""
        return self.table["code"].to_numpy(writable=True)

    @cached
    def size(self) -> Array:
        """Each group's number of links."""
        return np.bincount(self.group)

    @cached
    def start(self) -> Array:
        return offsets(self.size)

    @cached
    def cluster(self) -> Array:
        """Each link's cluster: a number that it shares with the links that it is connected to."""
        from scipy.sparse import coo_array, csgraph

        n_nodes = self.n_groups + len(self.targets)
        is_real = self.code < len(self.targets)
        ends = self.group[is_real], self.code[is_real] + self.n_groups
        graph = coo_array((np.ones(len(ends[0])), ends), (n_nodes, n_nodes))
        return np.asarray(csgraph.connected_components(graph, directed=False)[1][self.group])

    @cached
    def label(self) -> Array:
        """Each link's class."""
        return np.arange(len(self), dtype=np.int32) if self.dual_coded else self.code

    @cached
    def is_dead_end(self) -> Array:
        """Whether each group leads only to the null code."""
        return np.asarray(self.code[self.start[:-1]] == len(self.targets))

    @cached
    def is_remainder(self) -> Array:
        """Whether each link takes what a group's published rates leave, to the null code."""
        return np.asarray((self.code == len(self.targets)) & (self.size[self.group] > 1))

    @property
    def shares_codes(self) -> bool:
        """Whether any code is a candidate of several groups."""
        return bool((np.bincount(self.code)[: len(self.targets)] > 1).any())

    @cached
    def code_text(self) -> pl.Series:
        """Each link's target code, or null."""
        return self.targets.with_null.gather(self.code)

    def match_groups(self, frame: pl.DataFrame, source: str | None) -> tuple[Array, Array]:
        """Return each row's group, and the rows that matched only by letter case or padding."""
        if source is None:
            return np.zeros(frame.height, np.int32), np.empty(0, np.int64)
        return self.sources.match(column_of(frame, source))

    def find(self, group: Array, code: Array) -> Array:
        """Return the link from each group to each real code, or -1 if there is none."""
        link = np.empty(len(group), np.int32)
        real = np.where(code < len(self.targets), code, -1)
        find_links(group, real, self.start, self.code, link)
        return link

    def memberships(self, label: Array, is_wanted: Array) -> tuple[Array, Array]:
        """Pair rows of these classes with each link to their class, in the wanted groups."""
        wanted = np.flatnonzero(is_wanted[self.group]).astype(np.int32)
        order, class_start = sort_by_key(self.label[wanted], self.n_classes)
        start = offsets(np.diff(class_start)[label])
        return owners(start), wanted[order][ranges(class_start[label], start)]

    def sum_by_group(self, values: Array) -> Array:
        """Add up values per link within each group."""
        return np.add.reduceat(values, self.start[:-1], axis=0)

    def count_by_group(self, is_counted: Array) -> Array:
        """Count the links of each group for which a mask is true."""
        return self.sum_by_group(is_counted.astype(np.int64))

    def shares(self, amounts: Array) -> Array:
        """Scale amounts per link to sum to 1 in each group; all zeros give equal shares."""
        shares = amounts.astype(np.float64)
        normalise(shares, self.start)
        return shares
