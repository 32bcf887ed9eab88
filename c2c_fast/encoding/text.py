"""Values of any scalar type as trimmed text, and text as dense integers."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from c2c_fast.errors import InputError
from c2c_fast.kernels import Array
from c2c_fast.kernels.hashing import find_keys, hash_texts, index_keys, mix, number_keys
from c2c_fast.kernels.pairs import offsets
from c2c_fast.parallel.threads import cached

_FEW, _SHORT = 256, 10_000
# How files write a missing value, in lower case.
MISSING_SPELLINGS = (
    *("", ".", "..", "-", "\N{EN DASH}", "\N{EM DASH}", "?", "\\n"),
    *("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "none", "null", "#null!"),
)
TRAILING_ZEROS = r"\.0*$|(\.\d*?[1-9])0+$"


def is_text(dtype: pl.DataType) -> bool:
    """Tell whether a type holds strings."""
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def require_scalar(name: str, dtype: pl.DataType) -> None:
    """Raise unless a column's values can be written as text."""
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
        raise InputError(
            f"Column {name!r} is {dtype}, but must hold one text or number per row. "
            "Cast it to pl.String."
        )


def as_text(values: pl.Series) -> pl.Series:
    """Write values as trimmed text. Empty text and NaN become null, and 110.0 becomes "110"."""
    require_scalar(values.name, values.dtype)
    if values.dtype.is_integer():
        return values.cast(pl.String)
    if values.dtype.is_float():
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    text = values.cast(pl.String)
    if values.dtype.is_decimal():
        return text.str.replace(TRAILING_ZEROS, "$1")
    if len(text) < _SHORT and not text.str.contains("^[^!-~]|[^ -~]| $|^$").any():
        return text  # One call, where the rest takes six.
    if text.str.len_bytes().sum() > text.str.len_chars().sum():
        # Text that looks the same is the same, however accents and spaces were typed.
        text = text.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)
    text = text.str.strip_chars()
    return text.set(text == "", None)


def as_texts(values: object) -> tuple[str, ...]:
    """Write one Python value, or several, as `as_text` would."""
    several = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    texts = (as_text(pl.Series([value])).item() for value in several)
    return tuple(text for text in texts if text is not None)


def distinct_text(values: pl.Series) -> pl.Series:
    """Return the distinct values as text, in byte order, without null."""
    first = number_keys(values.hash().to_numpy())[1]
    return as_text(values.gather(first)).drop_nulls().unique().sort()


def row_keys(position: Array, ids: pl.Series | None) -> Array:
    """Hash each row's id, or its position where it has none. 7 and "7" are one id."""
    if ids is None:
        return mix(position.astype(np.uint64))
    text = as_text(ids)
    joined, start = as_bytes(text)
    keys = hash_texts(joined, start)
    return np.where(np.diff(start), keys, row_keys(position, None)) if text.has_nulls() else keys


def as_bytes(text: pl.Series) -> tuple[Array, Array]:
    """Return texts as one array of UTF-8, and their boundaries in it."""
    joined = text.str.join("").cast(pl.Binary).item() or b""
    return np.frombuffer(joined, np.uint8), offsets(text.str.len_bytes().fill_null(0).to_numpy())


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Distinct texts, numbered by their position."""

    texts: pl.Series

    def __len__(self) -> int:
        return len(self.texts)

    def __reduce__(self) -> tuple[type, tuple[pl.Series]]:
        return type(self), (self.texts,)

    @cached
    def _index(self) -> tuple[int, Array, Array]:
        """A seed under which the texts' hashes all differ, those hashes, and their table."""
        for seed in itertools.count():
            keys = self.texts.hash(seed).to_numpy()
            if np.diff(np.sort(keys)).all() or self.texts.is_duplicated().any():
                break
        return seed, keys, index_keys(keys)

    @cached
    def _numbers(self) -> dict[str, int]:
        return {text: number for number, text in enumerate(self.texts.to_list())}

    def exact(self, text: pl.Series) -> Array:
        """Return each text's number, or -1."""
        if len(text) <= _FEW:  # A call to Polars would take longer.
            return np.array([self._numbers.get(each, -1) for each in text.to_list()], np.int32)
        # An unknown text is mistaken for a given known one with a chance of 2⁻⁶⁴.
        (seed, keys, table), found = self._index, np.empty(len(text), np.int32)
        find_keys(text.cast(pl.String).hash(seed).to_numpy(), keys, table, 0, found)
        if text.has_nulls():
            found[text.is_null().to_numpy()] = -1
        return found

    def find(self, values: pl.Series) -> Array:
        """Return the number of each value once it is written as trimmed text, or -1."""
        if not is_text(values.dtype):
            return self.exact(as_text(values))
        text = values.cast(pl.String)
        found = self.exact(text)
        missed = np.flatnonzero(found < 0)
        if len(missed) > text.null_count():
            found[missed] = self.exact(as_text(text.gather(missed)))
        return found
