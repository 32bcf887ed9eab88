"""Features as one numeric matrix."""

from dataclasses import dataclass

import numpy as np

from c2c_fast.encoding.fields import Encoder
from c2c_fast.encoding.rows import Rows
from c2c_fast.kernels import Array


@dataclass(frozen=True)
class Design:
    """The numeric features, then an indicator per level; a feature of two levels needs only one.

    A feature gets at most `most_levels` indicators, the last of which pools its rarer levels.
    """

    n_numbers: int
    n_levels: tuple[int, ...]
    most_levels: int

    @classmethod
    def of(cls, encoder: Encoder, most_levels: int = 32) -> "Design":
        return cls(len(encoder["numbers"].columns), encoder["levels"].sizes, most_levels)

    @property
    def _widths(self) -> list[int]:
        return [min(n if n > 2 else 1, self.most_levels) for n in self.n_levels]

    @property
    def width(self) -> int:
        return self.n_numbers + sum(self._widths)

    def matrix(self, rows: Rows) -> Array:
        """Return rows by columns, with NaN where a feature is missing."""
        if not self.n_levels:
            return rows.numbers
        matrix, column = np.empty((len(rows), self.width)), self.n_numbers
        matrix[:, :column] = rows.numbers
        for level, width in zip(rows.levels.T, self._widths, strict=True):
            # The rows of this table are the levels' indicators, and lastly NaN for level -1.
            table = np.vstack([np.eye(max(width, 2), width), np.full(width, np.nan)])
            matrix[:, column : column + width] = table[np.minimum(level, len(table) - 2)]
            column += width
        return matrix
