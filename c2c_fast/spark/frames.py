"""Spark's DataFrames and types beside Polars', by the public calls that 3.5 and Connect have."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import polars as pl

from c2c_fast.errors import InputError, import_extra

pa = import_extra("pyarrow", "spark", "Running on Spark")
types = import_extra("pyspark.sql.types", "spark", "Running on Spark")
functions = import_extra("pyspark.sql.functions", "spark", "Running on Spark")

SparkFrame = Any

_POLARS_TYPES: dict[str, pl.DataType] = {
    "void": pl.Null(),
    "boolean": pl.Boolean(),
    "byte": pl.Int8(),
    "short": pl.Int16(),
    "integer": pl.Int32(),
    "long": pl.Int64(),
    "float": pl.Float32(),
    "double": pl.Float64(),
    **dict.fromkeys(("string", "char", "varchar"), pl.String()),
    "binary": pl.Binary(),
    "date": pl.Date(),
    "timestamp": pl.Datetime("us", "UTC"),
    "timestamp_ntz": pl.Datetime("us"),
    "daytimeinterval": pl.Duration("us"),
}
# The types of the columns that results add, for Spark and for Arrow.
_ADDED_TYPES = {
    pl.Boolean: (types.BooleanType(), pa.bool_()),
    pl.Int32: (types.IntegerType(), pa.int32()),
    pl.Int64: (types.LongType(), pa.int64()),
    pl.Float64: (types.DoubleType(), pa.float64()),
    **dict.fromkeys((pl.String, pl.Categorical), (types.StringType(), pa.string())),
}


def is_spark(table: Any) -> bool:
    """Tell a Spark DataFrame. Before 4.0, those of Connect share no class with the others."""
    return hasattr(type(table), "mapInArrow")


def column(name: str) -> Any:
    """Return a column by its exact name."""
    return functions.col("`" + name.replace("`", "``") + "`")


def narrowed(df: SparkFrame, columns: Iterable[str]) -> SparkFrame:
    """Select some columns, and one in any case, since a batch with none has no rows."""
    return df.select(*map(column, dict.fromkeys(columns) or df.columns[:1]))


def polars_schema(df: SparkFrame) -> pl.Schema:
    """Return the columns' types. One that can only be passed through is an Object."""
    if not is_spark(df):
        raise InputError(
            f"df must be a Spark DataFrame, not {type(df).__name__}. Use the model's own methods."
        )
    return pl.Schema({field.name: _polars_type(field.dataType) for field in df.schema})


def _polars_type(dtype: Any) -> pl.DataType:
    if isinstance(dtype, types.DecimalType):
        return pl.Decimal(dtype.precision, dtype.scale)
    if isinstance(dtype, types.ArrayType):
        inner = _polars_type(dtype.elementType)
        return inner if inner == pl.Object else pl.List(inner)
    return _POLARS_TYPES.get(dtype.typeName(), pl.Object())


def result_type(df: SparkFrame, own: Iterable[str], added: Mapping[str, pl.DataType]) -> Any:
    """Return the Spark schema of some of a frame's `own` columns, and then the `added` ones."""
    fields = {field.name: field for field in df.schema}
    ours = (types.StructField(name, _ADDED_TYPES[t.base_type()][0]) for name, t in added.items())
    return types.StructType([*(fields[name] for name in own), *ours])


def as_arrow(added: pl.Series) -> Any:
    """Return an added column in the type that `result_type` has promised."""
    return added.rechunk().to_arrow().cast(_ADDED_TYPES[added.dtype.base_type()][1])


def map_in_arrow(
    df: SparkFrame, convert: Callable[[Iterable[Any]], Iterator[Any]], output: Any
) -> SparkFrame:
    """PySpark's own `mapInArrow` fails on a column with a dot in its name."""
    columns = df.columns
    numbered = df.toDF(*(f"column{position}" for position in range(len(columns))))
    return numbered.mapInArrow(
        lambda batches: convert(each.rename_columns(columns) for each in batches), output
    )
