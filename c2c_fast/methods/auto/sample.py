"""A bounded sample of the training rows, which does not depend on their order."""

from dataclasses import dataclass

import numpy as np

from c2c_fast.encoding.rows import LabelledRows
from c2c_fast.kernels import Array
from c2c_fast.kernels.hashing import mix, uniform


def _lots(rows: LabelledRows, seed: int) -> tuple[Array, Array]:
    """Draw a number in [0, 1) for each row's unit, and one for the row itself."""
    keys = rows.content_keys()
    order = np.argsort(keys)
    position, ordered = np.arange(len(keys)), keys[order]
    # Equal rows are told apart by how many of them came before, or they would share a fold.
    is_new = np.append(True, ordered[1:] != ordered[:-1])[: len(keys)]
    keys[order] ^= mix((position - np.maximum.accumulate(position * is_new)).astype(np.uint64))
    own = uniform(keys, seed, "tuning")
    return np.where(rows.unit > 0, uniform(rows.unit, seed, "tuning"), own), own


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that drew the lowest lots. Samples merge with `+`."""

    rows: LabelledRows
    lot: Array
    most_rows: int

    @classmethod
    def of(cls, rows: LabelledRows, seed: int, most_rows: int) -> "Sample":
        by_unit, by_row = _lots(rows, seed)
        return cls(rows, by_unit + by_row * 2.0**-30, most_rows)._lowest()

    def __add__(self, other: "Sample") -> "Sample":
        rows = LabelledRows.concat([self.rows, other.rows])
        return Sample(rows, np.append(self.lot, other.lot), self.most_rows)._lowest()

    def _lowest(self) -> "Sample":
        if len(self.lot) <= self.most_rows:
            return self
        kept = np.flatnonzero(self.lot <= np.partition(self.lot, self.most_rows)[self.most_rows])
        return Sample(self.rows.take(kept), self.lot[kept], self.most_rows)

    def shuffled(self, seed: int, n_folds: int) -> tuple[LabelledRows, Array]:
        """Return the rows in random order, and their folds. A unit is in one fold."""
        by_unit, by_row = _lots(self.rows, seed + 1)
        order = np.argsort(by_row)
        return self.rows.take(order), (by_unit[order] * n_folds).astype(np.int32)
