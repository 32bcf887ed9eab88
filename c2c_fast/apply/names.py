"""The names of the columns that results add."""

from collections.abc import Iterable

from c2c_fast.errors import InputError, listed

INDEX = "index_c2c"
CODE = "g_new_c2c"
REPEATS = "rep_c2c"
CONFIDENCE = "confidence_c2c"
METHOD = "method_c2c"
TOTAL = "n_c2c"
IMPUTATION = "imputation_c2c"
REVISIONS = "revisions_c2c"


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
