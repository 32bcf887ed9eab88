"""Count rows and weight by their codes, as the user wrote them."""

from collections.abc import Mapping

import polars as pl

from c2c_fast.encoding.text import require_scalar
from c2c_fast.tables.frames import read_weights
from c2c_fast.tables.partitions import Partitions


def tally_codes(parts: Partitions, keys: Mapping[str, str], weight: str | None) -> pl.DataFrame:
    """Return the distinct values of some columns, renamed to the `keys`, and what each counts.

    ``rows`` counts all rows, ``counted`` those with a positive weight, and ``weight`` sums it.
    """
    names = list(keys)

    rows, amount = pl.len().cast(pl.Int64), pl.col("weight")

    def take(part: pl.DataFrame) -> pl.DataFrame:
        for column in keys.values():
            require_scalar(column, part.schema[column])
        codes = pl.DataFrame({name: part[column] for name, column in keys.items()})
        if weight is None:
            # The streaming engine is faster, but does not repeat its float sums to the last digit.
            counts = codes.lazy().group_by(names).agg(rows=rows)
            return counts.with_columns(counted="rows", weight=pl.col("rows") * 1.0).collect()
        weighted = codes.with_columns(weight=read_weights(part, weight)).group_by(names)
        return weighted.agg(
            rows=rows, counted=(amount > 0).sum().cast(pl.Int64), weight=amount.sum()
        )

    def merge(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
        return pl.concat([left, right]).group_by(names).sum()

    # Sorted, so that later float sums do not depend on the order of a hash table.
    return parts.joined().reduce(take, merge).sort(names)
