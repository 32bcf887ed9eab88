"""How the rows were sampled, and the sums that give the variance of that sampling."""

import itertools
from dataclasses import dataclass

import numpy as np
import polars as pl

from c2c_fast.apply.cells import Cells
from c2c_fast.encoding.frames import (
    Schema,
    column_of,
    fitting_columns,
    gather,
    hash_columns,
    number_rows,
    require_column,
    require_numeric,
)
from c2c_fast.encoding.text import require_scalar
from c2c_fast.errors import InputError, counted, listed, require_number
from c2c_fast.kernels import Array
from c2c_fast.kernels.cells import OpenUnit, Spread, square_units
from c2c_fast.kernels.hashing import mix, number_keys
from c2c_fast.kernels.pairs import sort_by_key


@dataclass(frozen=True)
class SurveyDesign:
    """The arguments of `Model.estimate` that describe the sample, checked."""

    census: bool = False
    replicates: tuple[str, ...] = ()  # names, or patterns of them
    replicate_scale: float | None = None
    strata: tuple[str, ...] = ()
    cluster: tuple[str, ...] = ()
    period: str | None = None  # Each of a study's periods is a sample of its own.

    def __post_init__(self) -> None:
        if self.census and self.is_given:
            raise InputError(
                "census=True says that the rows are no sample, so they have no strata, clusters "
                "or replicate weights. Pass one or the other."
            )
        if self.replicates and (self.strata or self.cluster):
            raise InputError(
                "Replicate weights allow for strata and clusters already. Pass one or the other."
            )
        if bool(self.replicates) != (self.replicate_scale is not None):
            raise InputError(
                "`replicates` and `replicate_scale` go together. The survey's guide gives the "
                "scale: for R columns it is 1/R for a bootstrap or BRR, (R-1)/R for a jackknife, "
                "and 4/R for successive differences, as in the ACS and CPS."
            )
        if self.replicates:
            require_number("replicate_scale", self.replicate_scale, ends="()")

    @property
    def is_given(self) -> bool:
        return bool(self.replicates or self.strata or self.cluster)

    def replicate_columns(self, schema: Schema, weight: str | None) -> list[str]:
        """Return the replicate weights. A pattern never stands for the `weight` itself."""
        return fitting_columns([name for name in schema if name != weight], self.replicates)

    def columns(self, schema: Schema, weight: str | None) -> list[str]:
        """Check and return the columns that it names."""
        for role, own in (("`strata`", self.strata), ("`cluster`", self.cluster)):
            for name in own:
                require_scalar(name, require_column(schema, name, role))
        for name in (replicates := self.replicate_columns(schema, weight)):
            require_numeric(schema, name, "one of `replicates`")
        if len(replicates) == 1:
            raise InputError(f"`replicates` names only {listed(replicates)}. Name them all.")
        if replicates and weight is None:
            raise InputError(
                "Replicate weights vary the survey's own weight, but the model has none. "
                "Fit it with `weight`."
            )
        return [*self.strata, *self.cluster, *replicates]

    def levels(self, schema: Schema, id: str | None) -> tuple[list[str], list[str]]:
        """Return the columns of the strata, and of the clusters within them."""
        if self.replicates:
            return [], []
        strata = [self.period, *self.strata] if self.period else list(self.strata)
        return strata, list(self.cluster or ([id] if id and id in schema else []))


def read_replicate(frame: pl.DataFrame, name: str) -> Array:
    """Return a replicate's weights, without a copy. They may be negative, as the ACS's are."""
    column = column_of(frame, name)
    weights = (column if column.dtype.is_integer() else column.cast(pl.Float64)).to_numpy()
    if not np.isfinite(weights.sum()):
        raise InputError(
            f"The replicate weight {name!r} has missing or infinite values. Correct them: a row "
            "that is out of a replicate has weight 0."
        )
    return weights


@dataclass(frozen=True, eq=False)
class Units:
    """The hashes of some rows' strata and clusters, or None where the design has none."""

    stratum: Array | None
    cluster: Array | None

    @classmethod
    def of(cls, frame: pl.DataFrame, design: SurveyDesign, id: str | None) -> "Units":
        for name in (*design.strata, *design.cluster):
            if n_null := int(_is_missing(frame, name).sum()):
                raise InputError(
                    f"Column {name!r} of the design is missing in {counted(n_null, 'row')}. "
                    "Give every row its stratum and cluster."
                )
        strata, clusters = design.levels(frame.schema, id)
        stratum, cluster = (
            hash_columns([column_of(frame, name) for name in own], frame.height) if own else None
            for own in (strata, clusters and [*strata, *clusters])
        )
        if cluster is not None and not design.cluster:  # A row with no id is a unit of its own.
            alone = _is_missing(frame, clusters[0]).arg_true().to_numpy()
            cluster = cluster.copy()
            cluster[alone] = mix(alone.astype(np.uint64))
        return cls(stratum, cluster)

    def order(self, n_rows: int) -> tuple[Array | None, Array | None]:
        """Return an order that keeps units together, and the places where it may be cut.

        None is the rows' own order, or any place.
        """
        order, start = None, None
        for keys in (self.cluster, self.stratum):
            if keys is None:
                continue
            number, first = number_keys(keys if order is None else keys[order])
            if len(first) < n_rows or keys is self.stratum:
                own, start = sort_by_key(number, len(first))
                if (number[1:] < number[:-1]).any():
                    order = own if order is None else order[own]
        return order, start


def _is_missing(frame: pl.DataFrame, name: str) -> pl.Series:
    values = column_of(frame, name)
    return (values.fill_nan(None) if values.dtype.is_float() else values).is_null()


def cut_between_units(
    frame: pl.DataFrame, units: Units, n_rows: int
) -> list[tuple[pl.DataFrame, pl.Series]]:
    """Cut rows into parts of about `n_rows` that hold whole units. Also return their positions."""
    order, start = units.order(frame.height)
    position = pl.Series(np.arange(frame.height, dtype=np.uint32) if order is None else order)
    frame = frame if order is None else gather(frame, order)
    cuts = np.arange(n_rows, frame.height, n_rows)
    cuts = cuts if start is None else start[np.searchsorted(start, cuts)]
    ends = [0, *np.unique(np.append(cuts, frame.height)).tolist()]
    return [(frame[low:high], position[low:high]) for low, high in itertools.pairwise(ends)]


class UnitSquares:
    """Sums the products of each unit's totals, for a part whose units are whole and together.

    The clusters' and the strata's add up to the covariance. With no strata, it is not centred yet.
    """

    def __init__(
        self, cells: Cells, frame: pl.DataFrame, units: Units, design: SurveyDesign
    ) -> None:
        self.cells, self.is_census = cells, design.census
        ends_cluster = _is_last(units.cluster, frame.height)
        self.n_clusters, self.n_strata = int(ends_cluster.sum()), 0
        factors = [ends_cluster * 1.0] if self.n_clusters < frame.height else []
        if units.stratum is not None and not design.census and frame.height:
            last = np.flatnonzero(_is_last(units.stratum, frame.height))
            sizes, self.n_strata = np.diff(last, prepend=-1), len(last)
            n_clusters = np.diff(np.cumsum(ends_cluster)[last], prepend=0)
            _require_pairs(frame, design, last[n_clusters == 1])
            inverse = 1 / np.where(n_clusters > 1, n_clusters - 1, np.nan)
            by_stratum = np.zeros(frame.height)
            by_stratum[last] = -inverse
            by_cluster = np.where(ends_cluster, np.repeat(1 + inverse, sizes), 0)
            factors = [by_cluster, by_stratum]
        self.levels: list[tuple[Array, OpenUnit]] = []
        if factors:
            self._open(factors)

    def _open(self, factors: list[Array]) -> None:
        cells, n_values = self.cells, len(self.cells.values)
        self.output, self.first_slot = number_rows(cells.by, cells.links.code[cells.link])
        self.domain = number_rows(cells.by, np.zeros(len(cells.link), np.int32))[0][self.first_slot]
        n_outputs = len(self.first_slot)
        self.out = np.zeros((2, n_outputs, 2 + 3 * n_values))
        for factor in factors:
            sums, touched = np.zeros((n_outputs, 1 + 2 * n_values)), np.zeros(n_outputs + 2, int)
            unit = OpenUnit(sums, np.zeros(n_outputs), np.zeros(n_outputs, bool), touched)
            self.levels.append((factor, unit))

    def add(self, span: slice, spread: Spread | None) -> None:
        """Add the next block's rows."""
        if not self.levels:
            return
        cells = self.cells
        rows = spread or cells.by_prior(span)
        if self.is_census:  # At worst, all rows of one person have one code.
            deviation = np.sqrt(np.nan_to_num(rows.probability * (1 - rows.probability)).clip(0))
            rows = rows._replace(probability=deviation)
        weight, values = cells.weight[span], np.ascontiguousarray(cells.values[:, span])
        for (factor, unit), out in zip(self.levels, self.out, strict=False):
            square_units(rows, weight, values, factor[span], self.output, self.domain, unit, out)

    def result(self, with_shares: Array, with_squares: Array) -> Array:
        """Return the clusters' and the strata's sums per slot.

        Where each row is a unit they follow from Σ w² · term, which is given `with_shares`, the
        probabilities, and `with_squares` of them.
        """
        by_slot = np.zeros((2, len(with_shares), with_shares.shape[1] + 1))
        if self.levels:
            by_slot[:, self.first_slot] = self.out
        else:
            by_slot[0, :, :-1] = with_shares - with_squares if self.is_census else with_squares
            by_slot[0, :, -1] = with_shares[:, 0]
        return by_slot


def _is_last(keys: Array | None, n_rows: int) -> Array:
    is_last = np.ones(n_rows, bool)
    if keys is not None:
        is_last[:-1] = keys[1:] != keys[:-1]
    return is_last


def _require_pairs(frame: pl.DataFrame, design: SurveyDesign, lonely: Array) -> None:
    if design.strata and len(lonely):
        named = [design.period, *design.strata] if design.period else design.strata
        found = list(zip(*(column_of(frame, name).gather(lonely) for name in named), strict=True))
        raise InputError(
            f"By {listed(named)}, these strata have one cluster or row each, which shows no "
            f"variance: {listed(own if len(own) > 1 else own[0] for own in found)}. Merge each "
            "with a similar stratum. For a part of the sample, pass all rows and use `by`."
        )
