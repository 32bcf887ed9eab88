"""The names of the columns that results add."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from c2c_fast.encoding.codes import CodeList
from c2c_fast.errors import InputError, listed
from c2c_fast.kernels import Array

INDEX = "index_c2c"
CODE = "g_new_c2c"
TITLE = "title_c2c"
REPEATS = "rep_c2c"
CONFIDENCE = "confidence_c2c"
METHOD = "method_c2c"
RANK = "rank_c2c"
TOTAL = "n_c2c"
IMPUTATION = "imputation_c2c"
REVISIONS = "revisions_c2c"


def code_columns(codes: CodeList, number: Array | pl.Series) -> list[pl.Series]:
    """Return the columns that show some codes: their text and, if they have them, their titles."""
    columns = {CODE: codes.with_null, TITLE: codes.titles_with_null}
    return [own.gather(number).rename(name) for name, own in columns.items() if own is not None]


def source_rows(result: pl.DataFrame) -> Array:
    """Number the rows that a result of `predict` or `draw` came from. Ranks repeat a row."""
    return (
        np.cumsum(result[RANK].to_numpy() == 1) - 1 if RANK in result else np.arange(result.height)
    )


def weight_column(method: str) -> str:
    """Return the name of the column with a method's probabilities."""
    return f"wei_{method}_c2c"


def weight_columns(names: Iterable[str]) -> list[str]:
    """Return those of some names that are columns of probabilities."""
    return [name for name in names if name.startswith("wei_") and name.endswith("_c2c")]


def require_unrecoded(names: Iterable[str], added: Iterable[str]) -> None:
    """Refuse rows that are expanded already, or that have a column that would be added."""
    present = [name for name in names if name in {REPEATS, *added}]
    if present:
        raise InputError(
            f"The rows already have the columns {listed(present)}, so they have been recoded, and "
            "recoding them again would count people twice. To cross several revisions, use "
            "c2c.harmonize on the original rows; otherwise drop or rename those columns."
        )
