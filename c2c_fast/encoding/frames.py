"""Accept users' tables, and check the columns that a job needs."""

import fnmatch
import functools
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import polars as pl

from c2c_fast.errors import InputError, counted, import_extra, listed, suggestion
from c2c_fast.forks import require_usable_process
from c2c_fast.kernels import Array
from c2c_fast.kernels.hashing import number_keys
from c2c_fast.parallel.streams import Frame, collect

Schema = Mapping[str, pl.DataType]


class ArrowTable(Protocol):
    """A Polars, pandas, Arrow or DuckDB table."""

    def __arrow_c_stream__(self, *args: Any, **kwargs: Any) -> object: ...


EagerTable = pl.DataFrame | ArrowTable | Mapping[str, Any]
Table = EagerTable | pl.LazyFrame


def as_frame(table: Table, argument: str) -> Frame:
    """Return a table as a Polars frame. A lazy one stays lazy."""
    require_usable_process()
    if isinstance(table, Frame):
        return table
    if isinstance(table, str | os.PathLike):
        raise InputError(
            f"{argument} must be a table, not a path. Read it first, with c2c.read_table or "
            "pl.scan_parquet; for a crosswalk, use Crosswalk.read."
        )
    is_pandas = type(table).__module__.startswith("pandas") and hasattr(table, "columns")
    if not (is_pandas or isinstance(table, Mapping) or hasattr(table, "__arrow_c_stream__")):
        raise InputError(
            f"{argument} must be a Polars, pandas, Arrow or DuckDB table, "
            f"not {type(table).__name__}."
        )
    if is_pandas:
        import_extra("pyarrow", "pandas", "Reading a pandas table")
        pandas = _with_named_index(table, argument)
        periods = [name for name, dtype in pandas.dtypes.items() if str(dtype).startswith("period")]
        table = pandas.astype(dict.fromkeys(periods, "string")) if periods else pandas
    try:
        return pl.DataFrame(table)
    except (ValueError, TypeError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{argument} could not be read as a table: {error}. "
            "Give each column a name of its own and values of one type."
        ) from error


def _with_named_index(pandas: Any, argument: str) -> Any:
    """Make columns of the levels of an index that have a name, and that no column repeats."""
    names = [name for name in pandas.index.names if name is not None]
    for name in names:
        level = pandas.index.get_level_values(name)
        if name in pandas.columns and not level.equals(pandas.set_index(name).index):
            raise InputError(
                f"In {argument}, the index and a column are both called {name!r}, and differ. "
                "Rename one of them."
            )
    absent = [name for name in names if name not in pandas.columns]
    return pandas.reset_index(absent) if absent else pandas


def as_eager(table: Table, argument: str) -> pl.DataFrame:
    """Return a table as a frame in memory."""
    frame = as_frame(table, argument)
    return collect(frame) if isinstance(frame, pl.LazyFrame) else frame


def as_names(names: str | Iterable[str] | None, argument: str) -> tuple[str, ...]:
    """Return one column name, or several, as a tuple without repeats."""
    given = [] if names is None else names
    given = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not all(isinstance(name, str) for name in given):
        raise InputError(f"{argument} takes column names, not {listed(given)}.")
    return tuple(dict.fromkeys(given))


def fitting_columns(columns: Collection[str], patterns: Iterable[str]) -> list[str]:
    """Return the columns that some names, or patterns such as "repwt*", stand for."""
    found: list[str] = []
    for name in patterns:
        fitting = [own for own in columns if fnmatch.fnmatchcase(own, name)]
        found += fitting if fitting and name not in columns else [name]
    return list(dict.fromkeys(found))


def require_column(schema: Mapping[str, pl.DataType], name: str, role: str) -> pl.DataType:
    """Return a column's type, or say that it is missing and which columns there are."""
    if not isinstance(name, str) or name not in schema:
        raise InputError(
            f"There is no column {name!r}, which is named as {role}.{suggestion(name, schema)} "
            f"The columns are {listed(schema, 20)}."
        )
    return schema[name]


def require_numeric(schema: Mapping[str, pl.DataType], name: str, role: str) -> None:
    """Raise unless the column exists and holds numbers."""
    dtype = require_column(schema, name, role)
    if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
        raise InputError(
            f"Column {name!r}, named as {role}, is {dtype} but must hold numbers. "
            "Cast it to pl.Float64."
        )


def named(values: pl.Series, name: str) -> pl.Series:
    """Give values a user's name, for messages. Polars would take one like ^...$ for a pattern."""
    return values.alias(f"{name} " if name.startswith("^") and name.endswith("$") else name)


def column_of(frame: pl.DataFrame, name: str) -> pl.Series:
    """Return a user's column, whatever its name."""
    return named(frame.get_column(name), name)


def read_weights(frame: pl.DataFrame, name: str | None) -> pl.Series:
    """Return the checked survey weights, or ones if there is no such column."""
    if name is None:
        return pl.ones(frame.height, eager=True)
    weights = column_of(frame, name).cast(pl.Float64)
    values = weights.to_numpy()
    if not 0 <= values.min(initial=0) <= values.max(initial=0) < np.inf:
        unusable = ~(weights.is_finite() & (weights >= 0)).fill_null(False)
        raise InputError(
            f"Column {name!r} has a negative, missing or infinite weight in "
            f"{counted(int(unusable.sum()), 'row')}: "
            f"{listed(weights.filter(unusable).unique(maintain_order=True))}. "
            "Correct those weights, or drop the rows."
        )
    return weights


def gather(frame: pl.DataFrame, index: Array) -> pl.DataFrame:
    """Return the rows at the given positions."""
    return frame[pl.Series(index.astype(np.uint32, copy=False))]  # Other types are first searched.


def hash_columns(columns: Sequence[pl.Series], n_rows: int) -> Array:
    """Hash each row of some columns to 64 bits. The hashes hold for this process only."""
    hashes = [column.hash(seed).to_numpy() for seed, column in enumerate(columns)]
    return functools.reduce(np.add, hashes) if hashes else np.zeros(n_rows, np.uint64)


def number_rows(table: pl.DataFrame, within: Array | None = None) -> tuple[Array, Array]:
    """Return `number_keys` of a table's rows. That is several times as fast as grouping text."""
    n_rows = table.height if within is None else len(within)
    return number_keys(hash_columns(table.get_columns(), n_rows), within)


def empty_columns(frame: pl.DataFrame) -> list[str]:
    """Return the columns that hold only nulls."""
    return [column.name for column in frame.get_columns() if column.null_count() == frame.height]
