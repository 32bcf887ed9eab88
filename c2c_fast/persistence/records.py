"""The parts of a saved model, whose values are checked as they are read. Kernels trust them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import polars as pl

from c2c_fast.encoding.text import Vocabulary
from c2c_fast.errors import ModelFileError
from c2c_fast.kernels import Array

Kind = TypeVar("Kind")


def require(holds: object, what: str) -> None:
    """Raise unless a fact about a loaded model holds."""
    if not holds:
        raise ModelFileError(f"it has {what}")


@dataclass(frozen=True)
class Record:
    """One part. Keys that nothing asks for are ignored, and an optional key may be absent."""

    state: Mapping[str, Any]

    def has(self, key: str) -> bool:
        return self.state.get(key) is not None

    def value(self, key: str, kind: type[Kind]) -> Kind:
        value: Kind = self.state[key]
        require(isinstance(value, kind), "a value of the wrong type")
        return value

    def optional(self, key: str, kind: type[Kind]) -> Kind | None:
        return self.value(key, kind) if self.has(key) else None

    def values(self, key: str, kind: type[Kind]) -> tuple[Kind, ...]:
        return tuple(Record({key: each}).value(key, kind) for each in self.value(key, list))

    def part(self, key: str) -> "Record":
        return Record(self.value(key, dict))

    def parts(self, key: str) -> list["Record"]:
        return list(map(Record, self.values(key, dict)))

    def vocabulary(self) -> Vocabulary:
        texts = pl.Series(values=self.state["texts"], dtype=pl.String)
        require(not texts.has_nulls() and texts.is_unique().all(), "a list with repeated codes")
        return Vocabulary(texts)

    def array(self, key: str, *shape: int | None, dtype: type = np.float64) -> Array:
        """Return an array of a shape, in which None is any size."""
        array = self.value(key, np.ndarray)
        fits = array.ndim == len(shape) and all(
            map(lambda a, b: b in (a, None), array.shape, shape)
        )
        require(fits and array.dtype == dtype, "an array of the wrong type or shape")
        return array

    def index(
        self,
        key: str,
        *shape: int | None,
        below: int | Array,
        least: int = 0,
        dtype: type = np.int32,
    ) -> Array:
        """Return an array whose values index another."""
        array = self.array(key, *shape, dtype=dtype)
        require(np.all((array >= least) & (array < below)), "an index out of range")
        return array

    def offsets(self, key: str, n_segments: int, total: int, least: int = 0) -> Array:
        """Return the boundaries of segments that each have at least `least` elements."""
        start = self.index(key, n_segments + 1, below=total + 1, dtype=np.int64)
        is_whole = start[0] == 0 and start[-1] == total and np.all(np.diff(start) >= least)
        require(is_whole, "offsets out of order")
        return start


State = dict[str, Any]


def keys(part: object, names: str) -> State:
    """Take the attributes that are named as their keys are."""
    return {name: getattr(part, name) for name in names.split()}
