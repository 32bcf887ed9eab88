"""Groups and their candidates, as the flat arrays that every method shares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from c2c_fast.encoding.codes import CodeList
from c2c_fast.encoding.text import Vocabulary
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import find_links, normalise, offsets, owners, ranges, sort_by_key
from c2c_fast.parallel.threads import cached
from c2c_fast.persistence.arrays import require, require_index, require_offsets

# The source code of every row when there is no source column.
ONLY_GROUP = "all"


@dataclass(frozen=True, eq=False)
class Links:
    """Group `g` has the links `start[g]:start[g + 1]`, and link `l` leads to target `code[l]`.

    One more group than there are source codes takes the rows whose code is unknown. It, and each
    code with no counterpart, has one link to the null code `len(targets)`. So every row has a
    candidate, and no step needs a special case to keep it.

    Training rows are summed by *class*: their link if they are dual-coded, or else their code.
    """

    sources: CodeList
    targets: CodeList
    start: Array
    code: Array
    dual_coded: bool

    @classmethod
    def of(
        cls, source: pl.Series, target: pl.Series, missing_codes: Sequence[str], dual_coded: bool
    ) -> "Links":
        """Build links from pairs of codes, where null means no counterpart."""
        sources = CodeList.of(source, missing_codes)
        targets = CodeList.of(target, missing_codes)
        group = sources.vocabulary.exact(source)
        code = targets.vocabulary.exact(target)
        real = (group >= 0) & (code >= 0)
        lonely = np.flatnonzero(np.bincount(group[real], minlength=len(sources) + 1) == 0)
        width = np.int64(len(targets) + 1)
        keys = np.unique(np.append(group[real] * width + code[real], lonely * width + len(targets)))
        start = offsets(np.bincount(keys // width))
        return cls(sources, targets, start, (keys % width).astype(np.int32), dual_coded)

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
        return len(self.code)

    @property
    def n_groups(self) -> int:
        return len(self.start) - 1

    @property
    def n_classes(self) -> int:
        return len(self) if self.dual_coded else len(self.targets) + 1

    @cached
    def size(self) -> Array:
        """Each group's number of links."""
        return np.diff(self.start)

    @cached
    def group(self) -> Array:
        """Each link's group."""
        return owners(self.start).view(np.int32)

    @cached
    def label(self) -> Array:
        """Each link's class."""
        return np.arange(len(self), dtype=np.int32) if self.dual_coded else self.code

    @cached
    def is_dead_end(self) -> Array:
        """Whether each group leads only to the null code."""
        return np.asarray(self.code[self.start[:-1]] == len(self.targets))

    @cached
    def code_text(self) -> pl.Series:
        """Each link's target code, or null."""
        return self.targets.with_null.gather(self.code)

    def match_groups(self, frame: pl.DataFrame, source: str | None) -> tuple[Array, Array]:
        """Return each row's group, and the rows that matched only by letter case or padding."""
        if source is None:
            return np.zeros(frame.height, np.int32), np.empty(0, np.int64)
        return self.sources.match(frame[source])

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

    def check(self) -> None:
        """Validate links that came from a file."""
        for side in (self.sources, self.targets):
            check_vocabulary(side.vocabulary)
        require_offsets(self.start, len(self.sources) + 1, len(self), least=1)
        require_index(self.code, np.int32, len(self), below=len(self.targets) + 1)


def check_vocabulary(vocabulary: Vocabulary) -> None:
    """Validate a vocabulary that came from a file."""
    texts = vocabulary.texts
    require(not texts.has_nulls() and texts.n_unique() == len(texts), "a list with repeated codes")
