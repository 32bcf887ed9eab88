"""How many rows a wave's weights are worth, whatever their scale."""

from dataclasses import dataclass

import numpy as np

from c2c_fast.kernels import Array

# The smallest figure of a table that is no tally is taken to stand for this many units.
_UNITS_IN_SMALLEST = 1000
# Among fewer figures, 1, 2 and 3 of a unit are more likely round numbers than a tally.
_LEAST_TALLIED = 10
_LEAST_QUOTA = 20


@dataclass(frozen=True)
class Scale:
    """The `weight` of one row, and how much unequal weights add to the variance."""

    weight: float = 1.0
    design_effect: float = 1.0
    is_table: bool = False

    @classmethod
    def of_table(cls, totals: Array) -> "Scale":
        """Take sums as exact, unless the smallest are 1, 2 and 3 of a unit, as in a tally."""
        totals = totals[totals > 1e-12 * totals.max()]
        multiples = totals / (smallest := float(totals.min()))
        few = multiples[multiples < 10.5]
        is_tally = np.allclose(few, few.round(), 1e-3) and {2, 3} <= set(few.round())
        units = 1 if is_tally and len(totals) >= _LEAST_TALLIED else _UNITS_IN_SMALLEST
        return cls(smallest / units, is_table=True)

    @classmethod
    def of_rows(cls, rows: Array, weight: Array, squares: float, is_weighted: bool) -> "Scale":
        """Judge from each code's rows and weight, and the sum of all rows' squared weights.

        In a survey a large code has many rows. In a table of sums it has large weights.
        """
        rows, weight = rows[rows > 0], weight[rows > 0]
        if not len(rows):
            return cls()
        size, mean_weight = np.log(weight), np.log(weight / rows)
        is_grid = np.median(rows) == rows.max()  # Most codes have a row for every cell.
        # A sample may have equal quotas too, but then its codes' mean weights are much alike.
        is_varied = mean_weight.std() > (1e-6 if rows.max() < _LEAST_QUOTA else 0.3)
        if is_weighted and is_grid and (rows.max() == 1 or is_varied):
            return cls.of_table(weight)
        if mean_weight.std() > 0.7:
            by_rows = np.cov(size, np.log(rows))[0]
            if by_rows[1] < by_rows[0] / 2:
                return cls.of_table(weight)
        return cls(weight.sum() / rows.sum(), squares * rows.sum() / weight.sum() ** 2)


@dataclass(frozen=True, eq=False)
class Wave:
    """Counts by group, code or link, as the `rows` that their weights stand for."""

    rows: Array
    scale: Scale

    @classmethod
    def of(cls, weight: Array, scale: Scale) -> "Wave | None":
        """Return the wave, or None if it is empty."""
        return cls(weight / scale.weight, scale) if weight.any() else None

    def describe(self, what: str) -> str:
        """Name the wave in a note."""
        if self.scale.is_table:
            return f"a table of sums for the {what}"
        return f"{round(self.rows.sum()):,} {what}"
