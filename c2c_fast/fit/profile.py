"""What a model remembers of the rows that it was made for: shares and ranges, and no row."""

import operator
from dataclasses import dataclass, field

import numpy as np

from c2c_fast.encoding.codes import CodeList
from c2c_fast.encoding.fields import Encoder
from c2c_fast.encoding.rows import LabelledRows
from c2c_fast.encoding.tally import LABELLED, ColumnProfile, Tally, labelled_ids
from c2c_fast.kernels import Array
from c2c_fast.kernels.magnitudes import sum_magnitudes
from c2c_fast.methods.base import Training

_LEAST_CLASS_ROWS = 5


@dataclass(frozen=True, eq=False)
class Profile:
    """The training rows, and the rows to be recoded as far as the fit saw them."""

    training: tuple[ColumnProfile, ...] = ()
    n_rows: int = 0
    # Per group of the `sources` and numeric column: the least and the greatest magnitude that is
    # usual for one of its candidates, or NaN if they have too few rows.
    usual: Array = field(default_factory=lambda: np.zeros((0, 0, 2), np.float32))
    sources: CodeList | None = None
    apply_to: tuple[ColumnProfile, ...] = ()
    # The shares "coded", "matched" and "fallen_back", and the "confidence", by the default method.
    outcome: dict[str, float] = field(default_factory=dict)


def profile_training(training: Training) -> Profile:
    """Describe the training rows' evidence."""
    encoder, links = training.encoder.only(("numbers", *LABELLED)), training.links
    if not encoder.columns or not training.class_rows.any():
        return Profile()
    n_classes = links.n_classes  # The training itself may not travel to Spark.
    sums = training.summed(lambda rows: _Sums.of(encoder, rows, n_classes))
    columns = sums.tally.profiles(encoder)
    # New rows have as many unseen values as there are values that only one training row has.
    for at, counts in enumerate(sums.by_value, len(encoder["numbers"].columns)):
        unseen = int(np.count_nonzero(counts == 1)) / max(int(counts.sum()), 1)
        columns[at] = columns[at]._replace(unseen=unseen)
    n_values, total = np.moveaxis(sums.by_class[links.label], 2, 0)
    by_link = total / np.where(n_values >= _LEAST_CLASS_ROWS, n_values, np.nan)
    ends = [own.reduceat(by_link, links.start[:-1], axis=0) for own in (np.fmin, np.fmax)]
    usual = np.stack(ends, axis=2).astype(np.float32)
    return Profile(tuple(columns), sums.tally.n_rows, usual, links.sources)


@dataclass(frozen=True, eq=False)
class _Sums:
    tally: Tally
    by_class: Array
    by_value: list[Array]  # per labelled column: the rows that have each value of its vocabulary

    @classmethod
    def of(cls, encoder: Encoder, rows: LabelledRows, n_classes: int) -> "_Sums":
        by_class = np.zeros((n_classes, rows.numbers.shape[1], 2), np.int64)
        if rows.numbers.size:
            sum_magnitudes(rows.numbers, rows.numbers.view(np.int64), rows.label, by_class)
        sizes = (size for name in LABELLED for size in encoder[name].sizes)
        by_value = [
            np.bincount(ids + 1, minlength=size + 1)[1:]
            for ids, size in zip(labelled_ids(encoder, rows), sizes, strict=True)
        ]
        return cls(Tally.of(encoder, rows), by_class, by_value)

    def __add__(self, other: "_Sums") -> "_Sums":
        by_value = list(map(operator.add, self.by_value, other.by_value))
        return _Sums(self.tally + other.tally, self.by_class + other.by_class, by_value)
