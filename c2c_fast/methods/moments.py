"""Means and spreads per class, as sums that merge across folds, streams and machines."""

from dataclasses import dataclass

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.kernels import Array
from c2c_fast.kernels.moments import add_outers, pool_classes, sum_marginals, sum_scatter
from c2c_fast.kernels.pairs import ratio


def _merge(
    left: "Marginals | Scatter", right: "Marginals | Scatter"
) -> tuple[Array, Array, Array, Array]:
    """Return the merged rows and weight, the right side's share, and the weight of their gap."""
    rows = left.rows + right.rows
    weight = np.where(rows > 0, left.weight + right.weight, 0.0)
    share = ratio(right.weight, weight)
    return rows, weight, share, left.weight * share


@dataclass(frozen=True, eq=False)
class Marginals:
    """Each column on its own, over the rows that have it. Arrays are classes by columns."""

    rows: Array
    weight: Array
    mean: Array
    squares: Array  # weighted, about the mean

    @classmethod
    def of(cls, values: Array, label: Array, weight: Array, n_classes: int) -> "Marginals":
        sums = np.zeros((n_classes, values.shape[1], 5))
        sum_marginals(values, label, weight, sums)
        rows, total, anchor, first, second = np.moveaxis(sums, 2, 0)
        shift = ratio(first, total)
        return cls(rows, total, anchor + shift, np.maximum(second - shift * first, 0))

    def __add__(self, other: "Marginals") -> "Marginals":
        rows, weight, share, gap_weight = _merge(self, other)
        gap = other.mean - self.mean
        squares = np.maximum(self.squares + other.squares + gap_weight * gap**2, 0)
        return Marginals(rows, weight, self.mean + share * gap, np.where(rows > 1, squares, 0))

    def __neg__(self) -> "Marginals":
        return Marginals(-self.rows, -self.weight, self.mean, -self.squares)

    @property
    def variance(self) -> Array:
        """The unbiased variance, or 0 for a class of under two rows."""
        return ratio(self.squares * self.rows, self.weight * (self.rows - 1))

    def pooled(self, label: Array, start: Array) -> "Marginals":
        """Merge the classes `label[start[g]:start[g + 1]]` for each `g`."""
        rows = self.rows[label]
        weight = self.weight[label]
        mean = self.mean[label]

        def total(values: Array) -> Array:
            return np.add.reduceat(values, start[:-1], axis=0)

        # Distances from one of the means keep a constant column exactly constant.
        anchor = np.nan_to_num(
            np.fmax.reduceat(np.where(rows > 0, mean, np.nan), start[:-1], axis=0)
        )
        distance = mean - np.repeat(anchor, np.diff(start), axis=0)
        shift = ratio(total(weight * distance), total(weight))
        between = weight * (distance - np.repeat(shift, np.diff(start), axis=0)) ** 2
        return Marginals(
            total(rows), total(weight), anchor + shift, total(self.squares[label] + between)
        )

    def by_link(self, links: Links) -> tuple[Array, "Marginals"]:
        """Return each link's mean (its group's, if it has none) and the groups' marginals."""
        groups = self.pooled(links.label, links.start)
        return np.where(
            self.rows[links.label] > 0, self.mean[links.label], groups.mean[links.group]
        ), groups

    def typical_variance(self) -> Array:
        """Return a positive variance per column: the median class's, or else that of all rows."""
        n_classes = len(self.rows)
        overall = self.pooled(np.arange(n_classes), np.array([0, n_classes])).variance[0]
        typical = np.where(overall > 0, overall, 1.0)
        for column, variances in enumerate(self.variance.T):
            if (variances > 0).any():
                typical[column] = np.median(variances[variances > 0])
        return typical


@dataclass(frozen=True, eq=False)
class Scatter:
    """All columns together, over the rows that have every one."""

    rows: Array
    weight: Array
    mean: Array
    products: Array  # per class, the packed lower triangle about the mean

    @classmethod
    def of(cls, values: Array, label: Array, weight: Array, n_classes: int) -> "Scatter":
        width = values.shape[1]
        shapes = [(), (), (width,), (width * (width + 1) // 2,)]
        rows, total, mean, products = (np.zeros((n_classes, *shape)) for shape in shapes)
        sum_scatter(values, label, weight, rows, total, mean, products)
        return cls(rows, total, mean, products)

    def __add__(self, other: "Scatter") -> "Scatter":
        rows, weight, share, gap_weight = _merge(self, other)
        gap, products = other.mean - self.mean, self.products + other.products
        add_outers(gap, gap_weight, products)
        products[rows < 2] = 0
        return Scatter(rows, weight, self.mean + share[:, None] * gap, products)

    def __neg__(self) -> "Scatter":
        return Scatter(-self.rows, -self.weight, self.mean, -self.products)

    def covariance(self, label: Array, first: Array, last: Array) -> tuple[Array, Array]:
        """Return each range of links' packed within-class covariance and degrees of freedom."""
        sizes = np.column_stack([self.rows, self.weight, self.rows > 0])
        totals = np.zeros((len(first), 3))
        products = np.zeros((len(first), self.products.shape[1]))
        pool_classes(sizes, label, first, last, totals)
        pool_classes(self.products, label, first, last, products)
        rows, weight, n_classes = totals.T
        products *= ratio(rows, weight * (rows - n_classes))[:, None]
        return products, rows - n_classes


@dataclass(frozen=True, eq=False)
class Moments:
    """What a linear discriminant needs."""

    marginals: Marginals
    scatter: Scatter

    @classmethod
    def of(cls, values: Array, label: Array, weight: Array, n_classes: int) -> "Moments":
        arguments = values, label, weight, n_classes
        return cls(Marginals.of(*arguments), Scatter.of(*arguments))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.marginals + other.marginals, self.scatter + other.scatter)

    def __sub__(self, other: "Moments") -> "Moments":
        return self + Moments(-other.marginals, -other.scatter)
