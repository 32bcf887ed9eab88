"""What some rows' evidence looks like, in counts that add up across blocks and machines."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from c2c_fast.encoding.fields import Column, Encoder
from c2c_fast.encoding.frames import column_of
from c2c_fast.encoding.rows import Rows
from c2c_fast.encoding.text import as_text
from c2c_fast.kernels import Array
from c2c_fast.kernels.magnitudes import MISSING, ZERO, count_magnitudes

# The fields whose values training may never have seen, in the order of `Tally.counts`.
LABELLED = ("levels", "sector", "skills", "text")
_TAIL = 0.0002


class Scale(NamedTuple):
    """Where a column's numbers lie. The last five figures are in bins of `count_magnitudes`."""

    mean: float
    sd: float
    zeros: float  # their share of the values
    n_values: int  # that are not 0, of which the rest tell
    lowest: int
    highest: int
    magnitude: float  # their mean one
    small: int  # the magnitudes that cut off a `_TAIL` at each end
    large: int


class ColumnProfile(NamedTuple):
    """One column of evidence in some rows."""

    field: str
    name: str
    missing: float  # the share of rows
    unseen: float = 0.0  # the share of its levels or tokens, where it has any
    scale: Scale | None = None

    @property
    def known(self) -> float:
        """The share of the evidence that it could give which a model can use."""
        return (1 - self.missing) * (1 - self.unseen)


def labelled_columns(encoder: Encoder) -> Iterator[tuple[str, Column]]:
    """Yield each column of the `LABELLED` fields, after the name of its field."""
    return ((field, column) for field in LABELLED for column in encoder[field].columns)


def labelled_ids(encoder: Encoder, rows: Rows) -> list[Array]:
    """Return, for each of those columns, the numbers of its values in its vocabulary."""
    sector = [rows.sector] * len(encoder["sector"].columns)
    skills = [rows.skills] * len(encoder["skills"].columns)
    return [*rows.levels.T, *sector, *(own.ids for own in (*skills, *rows.texts))]


def without_zeros(histogram: Array) -> tuple[Array, Array]:
    """Return a column's counts by bin and by magnitude. Zeros stay zeros on most scales."""
    signed = histogram[:MISSING].copy()
    signed[ZERO] = 0
    return signed, signed[ZERO:] + signed[ZERO::-1]


@dataclass(frozen=True, eq=False)
class Tally:
    """Counts of the columns of one encoder."""

    n_rows: int
    histogram: Array  # numeric columns by bins
    moments: Array  # and by the sums of their values and of the squares
    counts: Array  # the other columns by missing rows, known values and unseen values

    @classmethod
    def of(cls, encoder: Encoder, rows: Rows, frame: pl.DataFrame | None = None) -> "Tally":
        """Count encoded rows. Only their `frame` tells an unseen level from a missing one."""
        numbers = rows.numbers
        histogram = np.zeros((numbers.shape[1], MISSING + 1), np.int64)
        moments = np.zeros((numbers.shape[1], 2))
        if numbers.size:
            count_magnitudes(numbers, numbers.view(np.int64), histogram, moments)
        columns = *encoder["levels"].columns, *encoder["sector"].columns
        counts = [
            _count_levels(column, ids, frame)
            for column, ids in zip(columns, labelled_ids(encoder, rows), strict=False)
        ]
        for tokens in (*[rows.skills] * len(encoder["skills"].columns), *rows.texts):
            n_filled = int(np.count_nonzero(tokens.sizes + tokens.n_unknown))
            counts.append((len(rows) - n_filled, len(tokens.ids), int(tokens.n_unknown.sum())))
        return cls(len(rows), histogram, moments, np.array(counts, np.int64).reshape(-1, 3))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.n_rows + other.n_rows,
            self.histogram + other.histogram,
            self.moments + other.moments,
            self.counts + other.counts,
        )

    def profiles(self, encoder: Encoder) -> list[ColumnProfile]:
        """Describe each column, the numeric ones first. There must be some rows."""
        numeric = zip(encoder["numbers"].columns, self.histogram, self.moments, strict=True)
        others = zip(labelled_columns(encoder), self.counts.tolist(), strict=True)
        return [
            ColumnProfile(
                "numbers", own.name, int(bins[MISSING]) / self.n_rows, 0, _scale(bins, sums)
            )
            for own, bins, sums in numeric
        ] + [
            ColumnProfile(field, own.name, missing / self.n_rows, unseen / max(known + unseen, 1))
            for (field, own), (missing, known, unseen) in others
        ]


def _count_levels(column: Column, ids: Array, frame: pl.DataFrame | None) -> tuple[int, int, int]:
    is_unknown, n_unseen = ids < 0, 0
    n_unknown = int(np.count_nonzero(is_unknown))
    if n_unknown and frame is not None:
        n_unseen = as_text(column_of(frame, column.name).filter(is_unknown)).count()
    # An empty sector is a level, and comes first.
    n_empty = int(np.count_nonzero(ids == 0)) if "" in column.vocabulary.texts[:1].to_list() else 0
    return n_unknown - n_unseen + n_empty, len(ids) - n_unknown - n_empty, n_unseen


def _scale(histogram: Array, moments: Array) -> Scale | None:
    if not (n_filled := int(histogram[:MISSING].sum())):
        return None
    mean, square = (moments / n_filled).tolist()
    signed, sizes = without_zeros(histogram)
    n_values = int(sizes.sum())
    lowest, highest = signed.cumsum().searchsorted([1, n_values]).tolist()
    small, large = sizes.cumsum().searchsorted([_TAIL * n_values, (1 - _TAIL) * n_values]).tolist()
    magnitude = int(sizes @ np.arange(ZERO + 1)) / max(n_values, 1)
    sd = max(square - mean**2, 0) ** 0.5
    return Scale(
        mean, sd, 1 - n_values / n_filled, n_values, lowest, highest, magnitude, small, large
    )
