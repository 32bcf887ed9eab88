"""The sample of training rows that `auto` tunes on, and its folds."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.rows import LabelledRows
from c2c_fast.kernels import Array
from c2c_fast.kernels.hashing import distinct_keys, uniform
from c2c_fast.kernels.pairs import offsets, owners
from c2c_fast.methods.scorer import Batch
from c2c_fast.parallel.threads import cached
from c2c_fast.priors.rules import PSEUDOCOUNT


@dataclass(frozen=True, eq=False)
class LabelledBatch:
    """Labelled rows as a batch, once for each group that they belong to."""

    batch: Batch
    rows: LabelledRows
    true_link: Array
    n_distinct: int  # rows, before they were repeated

    @property
    def true_pair(self) -> Array:
        return np.asarray(self.true_link - self.batch.first + self.batch.start[:-1])


@dataclass(frozen=True, eq=False)
class FoldStatistics:
    """The counts of the rows that are learnt from, and the sample of them."""

    links: Links
    class_rows: Array
    class_weight: Array
    sample: LabelledRows
    is_telling: Array  # per group: whether evidence is judged in it

    def without(self, is_held: Array) -> "FoldStatistics":
        """Leave out some rows of the sample."""
        label, n_classes = self.sample.label[is_held], self.links.n_classes
        rows = self.class_rows - np.bincount(label, minlength=n_classes)
        weight = self.class_weight - np.bincount(label, self.sample.weight[is_held], n_classes)
        sample = self.sample.take(np.flatnonzero(~is_held))
        return replace(self, class_rows=rows, class_weight=weight * (rows > 0), sample=sample)

    @cached
    def is_trained(self) -> Array:
        """Whether each link's class has rows."""
        return np.asarray(self.class_rows[self.links.label] > 0)

    @cached
    def has_model(self) -> Array:
        return self.links.count_by_group(self.is_trained) > 1

    @cached
    def log_prior(self) -> Array:
        return np.log(self.links.shares(self.class_weight[self.links.label] + PSEUDOCOUNT))

    def as_batch(
        self, rows: LabelledRows, most_pairs: int, untrained: bool = False
    ) -> LabelledBatch:
        """Take the first rows, up to `most_pairs` candidates in all.

        Classes and groups that are `untrained` take part only if that is asked for.
        """
        links = self.links
        is_wanted = (links.size > 1 if untrained else self.has_model) & self.is_telling
        usable = np.flatnonzero((self.class_rows[rows.label] > 0) | untrained)
        by_class = np.bincount(links.label, (links.size * is_wanted)[links.group], links.n_classes)
        n_rows = np.searchsorted(np.cumsum(by_class[rows.label[usable]]), most_pairs, "right")
        member, link = links.memberships(rows.label[usable[: max(int(n_rows), 1)]], is_wanted)
        taken = rows.take(usable[member])
        batch = Batch(links, links.group[link], lambda: taken, member)
        return LabelledBatch(batch, taken, link, int(np.count_nonzero(np.bincount(member))))


# Rows are copies if they agree on this many items, where there are this many different rows.
_DETAILED, _VARIED = 3, 100


class _Drawn(NamedTuple):
    rows: LabelledRows
    priority: Array
    copies: Array

    def take(self, index: Array) -> "_Drawn":
        return _Drawn(self.rows.take(index), self.priority[index], self.copies[index])

    def up_to(self, limit: float) -> "_Drawn":
        is_kept = self.priority <= limit
        return self if is_kept.all() else self.take(np.flatnonzero(is_kept))


@dataclass(frozen=True, eq=False)
class Sample:
    """The distinct rows with the lowest random priorities, and their copies. Samples add up."""

    pieces: tuple[_Drawn, ...]
    most_rows: int
    limit: float = np.inf  # No higher priority can be among the lowest.

    @classmethod
    def of(cls, rows: LabelledRows, seed: int, most_rows: int) -> "Sample":
        priority = uniform(rows.content_keys() ^ rows.unit, seed, "sample")
        if rows.unit.any():  # A unit is drawn whole.
            by_unit = uniform(rows.unit, seed, "sample") + priority * 2.0**-24
            priority = np.where(rows.unit > 0, by_unit, priority)
        return cls((_Drawn(rows, priority, np.ones(len(rows), np.int64)),), most_rows)

    def __add__(self, other: "Sample") -> "Sample":
        limit = min(self.limit, other.limit)
        added = (own.up_to(limit) for own in other.pieces)
        both = Sample((*self.pieces, *added), self.most_rows, limit)
        n_rows = sum(len(own.priority) for own in both.pieces)
        return both._merged() if n_rows > 3 * self.most_rows else both

    def _merged(self) -> "Sample":
        """Keep each of the lowest priorities once, in one piece."""
        ordered = np.sort(np.concatenate([own.priority for own in self.pieces]))
        lowest = ordered[np.diff(ordered, prepend=-1) > 0][: self.most_rows]
        limit = min(lowest[-1], self.limit) if len(lowest) == self.most_rows else self.limit
        rows, priority, copies = zip(*(own.up_to(limit) for own in self.pieces), strict=True)
        whole = _Drawn(LabelledRows.concat(rows), np.concatenate(priority), np.concatenate(copies))
        if len(whole.priority) > np.count_nonzero(lowest <= limit):
            order = np.argsort(whole.priority)
            first = np.flatnonzero(np.diff(whole.priority[order], prepend=-1))
            summed = np.add.reduceat(whole.copies[order], first)
            whole = whole.take(order[first])._replace(copies=summed)
        return Sample((whole,), self.most_rows, limit)

    def shuffled(self, seed: int, n_folds: int = 1) -> tuple[LabelledRows, Array]:
        """Return about `most_rows` rows in random order, each with a unit, and their folds."""
        (own,) = self._merged().pieces
        own = own.take(np.argsort(own.priority))
        rows, share = own.rows, min(self.most_rows / max(own.copies.sum(), 1), 1)
        if own.copies.max(initial=0) > 1:  # They are rounded at random, and alike within a unit.
            luck = uniform(np.where(rows.unit > 0, rows.unit, rows.content_keys()), seed, "copies")
            rows = rows.take(owners(offsets((own.copies * share + luck).astype(np.int64))))
        keys = distinct_keys(rows.content_keys())
        unit = np.where(rows.unit > 0, rows.unit, _copy_keys(rows, keys))
        rows = rows.with_fields(unit=unit).take(np.argsort(uniform(keys, seed, "order")))
        return rows, (uniform(rows.unit, seed, "fold") * n_folds).astype(np.int32)


def _copy_keys(rows: LabelledRows, own_keys: Array) -> Array:
    """Give copies of a detailed row one key, or each would vouch for the others across folds.

    Where evidence is too coarse to tell rows apart, equal rows are no copies, and keep their own.
    """
    evidence = rows.evidence_keys()
    n_items = rows.numbers.shape[1] + rows.levels.shape[1] + rows.skills.sizes
    n_items = sum((own.sizes for own in rows.texts), n_items)
    is_varied = np.count_nonzero(np.diff(np.sort(evidence))) >= _VARIED
    return np.where(is_varied & (n_items >= _DETAILED), evidence, own_keys)
