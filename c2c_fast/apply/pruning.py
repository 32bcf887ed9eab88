"""Drop a person's unlikely candidates, and give their probability to those that stay."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from c2c_fast.apply import names
from c2c_fast.encoding.frames import gather
from c2c_fast.errors import require_choice, require_number
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import mark_kept, normalise, offsets
from c2c_fast.methods.registry import main_method

_RULES = ("nonzero", "highest", "highest1", "morethan")


@dataclass(frozen=True)
class Pruning:
    """A rule for which candidates stay. The best one always does."""

    how: str
    threshold: float

    def __post_init__(self) -> None:
        require_choice("how", self.how, _RULES)
        require_number("threshold", self.threshold, 0, 1, "[]")

    def apply(self, pairs: pl.DataFrame, start: Array, column: str) -> tuple[Array, pl.DataFrame]:
        """Prune rows that are in order of person, then code. Return the kept positions and rows."""
        above = {"nonzero": 0.0, "morethan": float(self.threshold)}.get(self.how, np.inf)
        is_kept = np.empty(pairs.height, bool)
        sizes = np.empty(len(start) - 1, np.int32)
        mark_kept(
            pairs[column].cast(pl.Float64).to_numpy(),
            start,
            above,
            self.how == "highest",
            is_kept,
            sizes,
        )
        kept = np.flatnonzero(is_kept).astype(np.uint32)
        start = offsets(sizes)
        pairs, changed = gather(pairs, kept), []
        for name in names.weight_columns(pairs.columns):
            shares = pairs[name].cast(pl.Float64).to_numpy(writable=True)
            normalise(shares, start)
            changed.append(pl.Series(name, shares, nan_to_null=True))
        if names.REPEATS in pairs:
            changed.append(pl.Series(names.REPEATS, np.repeat(sizes, sizes)))
        return kept, pairs.with_columns(changed)


def main_column(columns: Iterable[str]) -> str:
    """Return the probabilities of the first method that is no baseline, or else those of freq."""
    methods = (name[len("wei_") : -len("_c2c")] for name in names.weight_columns(columns))
    return names.weight_column(main_method(methods))
