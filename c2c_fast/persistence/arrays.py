"""Checks on arrays from a model file, which kernels would otherwise trust blindly."""

import numpy as np

from c2c_fast.errors import ModelFileError
from c2c_fast.kernels import Array


def require(holds: object, what: str) -> None:
    """Raise unless a fact about a loaded model holds."""
    if not holds:
        raise ModelFileError(f"it has {what}")


def require_array(array: Array, dtype: type, *shape: int) -> None:
    """Check an array's type and shape."""
    require(
        isinstance(array, np.ndarray) and array.dtype == dtype and array.shape == shape,
        "an array of the wrong type or shape",
    )


def require_index(
    array: Array, dtype: type, *shape: int, below: int | Array, least: int = 0
) -> None:
    """Check an array whose values index another."""
    require_array(array, dtype, *shape)
    require(np.all((array >= least) & (array < below)), "an index out of range")


def require_offsets(start: Array, n_segments: int, total: int, least: int = 0) -> None:
    """Check the boundaries of segments that each have at least `least` elements."""
    require_index(start, np.int64, n_segments + 1, below=total + 1)
    require(
        start[0] == 0 and start[-1] == total and np.all(np.diff(start) >= least),
        "offsets out of order",
    )
