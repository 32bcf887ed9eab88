"""A bounded sample of the training rows, which does not depend on their order."""

from dataclasses import dataclass, replace

import numpy as np

from c2c_fast.encoding.rows import LabelledRows
from c2c_fast.kernels import Array
from c2c_fast.kernels.hashing import uniform

# Rows are copies if they agree on this many items, where there are this many different rows.
_DETAILED, _VARIED = 3, 100


def _distinct_keys(rows: LabelledRows) -> Array:
    """Hash each row's content. Equal rows are told apart by how many of them came before."""
    keys = rows.content_keys()
    ordered = np.sort(keys)
    is_new = np.append(True, ordered[1:] != ordered[:-1])
    if not is_new.all():
        position = np.arange(len(keys))
        keys[np.argsort(keys)] += (position - np.maximum.accumulate(position * is_new)).astype(
            np.uint64
        )
    return keys


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that drew the lowest lots. Samples merge with `+`."""

    rows: LabelledRows
    lot: Array
    most_rows: int

    @classmethod
    def of(cls, rows: LabelledRows, seed: int, most_rows: int) -> "Sample":
        lot = uniform(_distinct_keys(rows), seed, "sample")
        if rows.unit.any():  # A unit is drawn whole.
            lot = np.where(rows.unit > 0, uniform(rows.unit, seed, "sample") + lot * 2.0**-30, lot)
        return cls(rows, lot, most_rows)._lowest()

    def __add__(self, other: "Sample") -> "Sample":
        rows = LabelledRows.concat([self.rows, other.rows])
        return Sample(rows, np.append(self.lot, other.lot), self.most_rows)._lowest()

    def _lowest(self) -> "Sample":
        if len(self.lot) <= self.most_rows:
            return self
        kept = np.flatnonzero(self.lot <= np.partition(self.lot, self.most_rows)[self.most_rows])
        return Sample(self.rows.take(kept), self.lot[kept], self.most_rows)

    def shuffled(self, seed: int, n_folds: int) -> tuple[LabelledRows, Array]:
        """Return the rows in random order, each with a unit, and their folds."""
        rows, keys = self.rows, _distinct_keys(self.rows)
        unit = np.where(rows.unit > 0, rows.unit, _copy_keys(rows, keys))
        rows = replace(rows, unit=unit).take(np.argsort(uniform(keys, seed, "order")))
        return rows, (uniform(rows.unit, seed, "fold") * n_folds).astype(np.int32)


def _copy_keys(rows: LabelledRows, own_keys: Array) -> Array:
    """Give copies of a detailed row one key, or each would vouch for the others across folds.

    Where evidence is too coarse to tell rows apart, equal rows are no copies, and keep their own.
    """
    evidence = rows.evidence_keys()
    n_items = rows.numbers.shape[1] + rows.levels.shape[1] + rows.skills.sizes
    is_varied = np.count_nonzero(np.diff(np.sort(evidence))) >= _VARIED
    return np.where(is_varied & (n_items >= _DETAILED), evidence, own_keys)
