"""The rows that one of `auto`'s fits learns from: all of them, or all but a fold."""

from dataclasses import dataclass

import numpy as np

from c2c_fast.encoding.links import Links
from c2c_fast.encoding.rows import LabelledRows
from c2c_fast.kernels import Array
from c2c_fast.methods.base import Batch
from c2c_fast.methods.priors import PSEUDOCOUNT
from c2c_fast.tables.threads import cached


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
class Known:
    """The counts of the rows that are learnt from, and the sample of them."""

    links: Links
    class_rows: Array
    class_weight: Array
    sample: LabelledRows

    def without(self, is_held: Array) -> "Known":
        """Leave out some rows of the sample."""
        label, n_classes = self.sample.label[is_held], self.links.n_classes
        rows = self.class_rows - np.bincount(label, minlength=n_classes)
        weight = self.class_weight - np.bincount(label, self.sample.weight[is_held], n_classes)
        return Known(
            self.links, rows, weight * (rows > 0), self.sample.take(np.flatnonzero(~is_held))
        )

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

    def as_batch(self, rows: LabelledRows, most_pairs: int) -> LabelledBatch:
        """Take the first rows of trained classes, up to `most_pairs` candidates in all."""
        links = self.links
        usable = np.flatnonzero(self.class_rows[rows.label] > 0)
        by_class = np.bincount(
            links.label, (links.size * self.has_model)[links.group], links.n_classes
        )
        n_rows = np.searchsorted(np.cumsum(by_class[rows.label[usable]]), most_pairs, "right")
        member, link = links.memberships(rows.label[usable[: max(int(n_rows), 1)]], self.has_model)
        taken = rows.take(usable[member])
        batch = Batch(links, links.group[link], lambda: taken, lambda: taken.unit)
        return LabelledBatch(batch, taken, link, int(np.count_nonzero(np.bincount(member))))
