"""Reshape the probabilities of expanded rows: prune them, or average several columns."""

import functools
import operator
from collections.abc import Sequence
from typing import overload

import numpy as np
import polars as pl

from c2c_fast.apply import names
from c2c_fast.apply.pruning import Pruning, main_column
from c2c_fast.encoding.frames import (
    EagerTable,
    Table,
    as_frame,
    as_names,
    gather,
    require_column,
    require_numeric,
)
from c2c_fast.errors import InputError, counted
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import count_sums_above, cut_bounds
from c2c_fast.methods.ensemble import mixing_weights
from c2c_fast.parallel.streams import Frame
from c2c_fast.parallel.threads import map_in_threads

_PERSONS_PER_PART = 1 << 16


@overload
def prune(
    frame: pl.LazyFrame,
    how: str = ...,
    column: str | None = ...,
    by: str | Sequence[str] = ...,
    *,
    threshold: float = ...,
) -> pl.LazyFrame: ...
@overload
def prune(
    frame: EagerTable,
    how: str = ...,
    column: str | None = ...,
    by: str | Sequence[str] = ...,
    *,
    threshold: float = ...,
) -> pl.DataFrame: ...
def prune(
    frame: Table,
    how: str = "nonzero",
    column: str | None = None,
    by: str | Sequence[str] = names.INDEX,
    *,
    threshold: float = 0.5,
) -> Frame:
    """Drop unlikely candidates from expanded rows. Every person keeps their best one.

    Each ``wei_*_c2c`` column is rescaled to sum to 1 again, and ``rep_c2c`` is recounted. The rows
    may be in any order, and keep it. A null probability cannot be judged, so its row is kept, and
    all of that person's probabilities in the column are then null.

    Parameters
    ----------
    frame
        The result of `Model.expand` or `harmonize`. A lazy one is held in memory when it runs;
        the ``prune`` argument of those two streams.
    how
        Keep the ``"nonzero"`` candidates, the ``"highest"`` with their ties, the ``"highest1"``
        (of ties, the smaller code), or those with ``"morethan"`` the `threshold`.
    column
        The probabilities that decide. By default those of the first method that is no baseline.
    by
        The column, or columns, that identify an original row.
    threshold
        The probability that ``"morethan"`` compares with.

    Returns
    -------
    DataFrame or LazyFrame
        The rows that are kept.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "z"]})
    >>> recoder = c2c.Recoder(crosswalk=crosswalk, methods="freq")
    >>> model = recoder.fit({"code": list("xxxyz")})
    >>> kept = c2c.prune(model.expand({"code": ["A"]}), "highest")
    >>> kept.select("g_new_c2c", "wei_freq_c2c").rows()
    [('x', 1.0)]
    """
    rows = as_frame(frame, "frame")
    pruning = Pruning(how, threshold)
    keys = as_names(by, "by")
    schema = rows.collect_schema()
    deciding = main_column(schema) if column is None else column
    require_numeric(schema, deciding, "`column`")
    for key in keys or (names.INDEX,):
        require_column(schema, key, "`by`")

    by_code = how in ("highest1", "morethan") and names.CODE in schema  # To break ties.

    changing = dict.fromkeys(
        [deciding, *names.weight_columns(schema), *{names.REPEATS} & {*schema}]
    )

    def prune_part(
        table: pl.DataFrame, order: Array | None, start: Array
    ) -> tuple[pl.DataFrame, int]:
        """Also count the persons whose probabilities show them to be several."""
        pairs = pl.DataFrame([table[name] for name in changing])
        pairs = pairs if order is None else gather(pairs, order)
        n_merged = count_sums_above(pairs[deciding].cast(pl.Float64).to_numpy(), start, 1.001)
        kept, pairs = pruning.apply(pairs, start, deciding)
        if order is not None:
            back = np.argsort(order[kept])
            kept, pairs = order[kept][back], gather(pairs, back)
        own = {column.name: column for column in pairs}
        others = gather(table.drop(pl.selectors.by_name(*changing)), kept)
        return pl.DataFrame(
            [own[name] if name in own else others[name] for name in schema]
        ), n_merged

    def prune_all(table: pl.DataFrame) -> pl.DataFrame:
        order, start = _persons(table, keys or (names.INDEX,), by_code)
        # A lazy one runs in a thread of Polars, which must not wait for threads that need Polars.
        is_cut = order is None and isinstance(rows, pl.DataFrame)
        bounds = cut_bounds(start, _PERSONS_PER_PART) if is_cut else [start]
        parts, n_merged = zip(
            *map_in_threads(
                lambda own: prune_part(table[own[0] : own[-1]], order, own - own[0]), bounds
            ),
            strict=True,
        )
        if any(n_merged):
            raise InputError(
                f"Column {deciding!r} sums to more than 1 for {counted(sum(n_merged), 'value')} of "
                f"{', '.join(keys)}, so pruning would merge different people. If you stacked "
                "several results, add the column that tells them apart to `by`."
            )
        return pl.concat(list[pl.DataFrame](parts), rechunk=False)

    if isinstance(rows, pl.LazyFrame):
        return rows.map_batches(prune_all, schema=prune_all(pl.DataFrame(schema=schema)).schema)
    return prune_all(rows)


def _persons(table: pl.DataFrame, keys: Sequence[str], by_code: bool) -> tuple[Array | None, Array]:
    """Return the order by person and code (None if the rows have it), and persons' boundaries."""
    person = table[keys[0]]
    if len(keys) > 1 or not person.dtype.is_integer() or person.has_nulls():
        person = pl.DataFrame([table[key] for key in keys]).to_struct().rank("dense")
    numbers, order = person.to_numpy(), None
    is_new = numbers[1:] != numbers[:-1]
    is_in_order = not (numbers[1:] < numbers[:-1]).any()
    if is_in_order and by_code:
        codes = table[names.CODE]
        follows_null = codes[:-1].is_null() & codes[1:].is_not_null()
        is_in_order = not (((codes[1:] < codes[:-1]) | follows_null) & pl.Series(~is_new)).any()
    if not is_in_order:
        sorting = pl.DataFrame(
            {"person": person} | ({"code": table[names.CODE]} if by_code else {})
        )
        order = (
            sorting.select(pl.arg_sort_by(sorting.columns, nulls_last=True)).to_series().to_numpy()
        )
        is_new = np.diff(numbers[order]) != 0
    bounds = np.concatenate([[0], np.flatnonzero(is_new) + 1, [len(numbers)]])
    return order, bounds if len(numbers) else bounds[:1]


@overload
def cross(
    frame: pl.LazyFrame,
    columns: Sequence[str] | None = ...,
    weights: Sequence[float] | None = ...,
    *,
    name: str = ...,
) -> pl.LazyFrame: ...
@overload
def cross(
    frame: EagerTable,
    columns: Sequence[str] | None = ...,
    weights: Sequence[float] | None = ...,
    *,
    name: str = ...,
) -> pl.DataFrame: ...
def cross(
    frame: Table,
    columns: Sequence[str] | None = None,
    weights: Sequence[float] | None = None,
    *,
    name: str = "cross",
) -> Frame:
    """Add ``wei_cross_c2c``, the weighted mean of some columns of probabilities.

    Parameters
    ----------
    frame
        The result of `Model.expand` or `harmonize`.
    columns
        The columns, or their methods' names. By default every ``wei_*_c2c`` column.
    weights
        A weight per column, scaled to sum to 1; equal by default.
    name
        The method name in the new column.

    Returns
    -------
    DataFrame or LazyFrame
        The same rows, with the further column.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "z"]})
    >>> recoder = c2c.Recoder(crosswalk=crosswalk, methods="freq")
    >>> model = recoder.fit({"code": list("xxxyz")})
    >>> c2c.cross(model.expand({"code": ["A"]}))["wei_cross_c2c"].to_list()
    [0.625, 0.375]
    """
    rows: Frame = as_frame(frame, "frame")
    schema, added = rows.collect_schema(), names.weight_column(name)
    given = names.weight_columns(schema) if columns is None else as_names(columns, "columns")
    chosen = [
        names.weight_column(each) if names.weight_column(each) in schema else each for each in given
    ]
    for each in chosen or [names.weight_column("freq")]:
        require_numeric(schema, each, "one of `columns`")
    if added in schema:
        raise InputError(f"There is a column {added!r} already. Choose another `name`.")
    factors = mixing_weights(weights, len(chosen))

    terms = [
        factor * pl.selectors.by_name(each).as_expr().cast(pl.Float64)
        for each, factor in zip(chosen, factors, strict=True)
        if factor
    ]
    return rows.with_columns(functools.reduce(operator.add, terms).alias(added))
