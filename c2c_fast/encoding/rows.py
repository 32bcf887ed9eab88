"""Encoded rows: the only form in which methods see data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from c2c_fast.encoding.frames import gather
from c2c_fast.kernels import Array
from c2c_fast.kernels.hashing import fold_columns, fold_sets, mix
from c2c_fast.kernels.pairs import offsets, ranges
from c2c_fast.kernels.sparse import Tokens, join_tokens, stack_tokens
from c2c_fast.parallel.threads import cached

# What a field makes of its columns: a row of numbers or a set of tokens per row, or the columns.
Values = Array | Tokens | pl.DataFrame

LABELS = ("label", "weight", "unit")


def as_tokens(levels: Array, n_levels: Sequence[int]) -> Tokens:
    """Number the levels of several columns consecutively, leaving out missing ones (-1)."""
    ids = levels + offsets(np.array(n_levels, np.int64))[:-1].astype(np.int32)
    none = np.zeros(len(levels), np.int32)
    if levels.min(initial=0) >= 0:
        return Tokens(np.arange(len(levels) + 1) * levels.shape[1], ids.ravel(), none)
    return Tokens(offsets((levels >= 0).sum(axis=1)), ids[levels >= 0], none)


@dataclass(frozen=True, eq=False)
class Rows:
    """The evidence of some rows, by field. Missing numbers are NaN; unknown levels are -1."""

    fields: Mapping[str, Any]  # of `Values`
    n_tokens: tuple[int, ...] = ()  # the sizes of the vocabularies of the skills and of each text

    def __len__(self) -> int:
        return len(self.sector)

    @property
    def sector(self) -> Array:
        return np.asarray(self.fields["sector"])

    @property
    def numbers(self) -> Array:
        return np.asarray(self.fields["numbers"])

    @property
    def levels(self) -> Array:
        return np.asarray(self.fields["levels"])

    @property
    def skills(self) -> Tokens:
        return Tokens(*self.fields["skills"])

    @property
    def texts(self) -> list[Tokens]:
        """The tokens of each column of text."""
        return [own for name, own in self.fields.items() if name.startswith("text ")]

    @cached
    def tokens(self) -> Tokens:
        """The skills and the tokens of all text, as one set."""
        return join_tokens([self.skills, *self.texts], self.n_tokens) if self.texts else self.skills

    def with_fields(self, **fields: Values) -> Self:
        """Return the rows with other values in some fields."""
        return replace(self, fields={**self.fields, **fields})

    def take(self, index: Array) -> Self:
        """Return the rows at the given positions."""
        return self.with_fields(**{name: _take(own, index) for name, own in self.fields.items()})

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Stack rows."""
        names = parts[0].fields
        return parts[0].with_fields(
            **{name: _stack([own.fields[name] for own in parts]) for name in names}
        )

    def evidence_keys(self) -> Array:
        """Hash each row's encoded evidence."""
        keys = np.zeros(len(self), np.uint64)
        for name, values in self.fields.items():
            if isinstance(values, Tokens):
                fold_sets(values.start, values.ids, keys)
            elif isinstance(values, np.ndarray) and name not in LABELS:
                words = (
                    values.view(np.uint64) if values.dtype == float else values.astype(np.uint64)
                )
                if words.ndim == 1:
                    keys ^= words
                else:
                    fold_columns(words, keys)
        return keys

    @property
    def has_features(self) -> Array:
        """Whether each row has a value for any feature."""
        if self.numbers.size and not np.isnan(self.numbers[:, 0].sum()):
            return np.ones(len(self), bool)
        return np.asarray(~np.isnan(self.numbers).all(axis=1) | (self.levels >= 0).any(axis=1))


@dataclass(frozen=True, eq=False)
class LabelledRows(Rows):
    """Training rows, which have the further fields in `LABELS`."""

    @classmethod
    def of(cls, rows: Rows, label: Array, weight: Array, unit: Array) -> Self:
        return cls({**rows.fields, "label": label, "weight": weight, "unit": unit}, rows.n_tokens)

    @property
    def label(self) -> Array:
        """Each row's class."""
        return np.asarray(self.fields["label"])

    @property
    def weight(self) -> Array:
        return np.asarray(self.fields["weight"])

    @property
    def unit(self) -> Array:
        """The hash of each row's id, or 0 if it has none."""
        return np.asarray(self.fields["unit"])

    def content_keys(self) -> Array:
        """Hash each row's class, weight and evidence: an order that is not the input's."""
        # In single precision, so that rescaling the weights leaves the keys as they are.
        weight = self.weight.astype(np.float32).view(np.uint32).astype(np.uint64)
        return mix(self.evidence_keys() ^ (self.label.astype(np.uint64) << np.uint64(32) | weight))


def _take(values: Values, index: Array) -> Values:
    if isinstance(values, pl.DataFrame):
        return gather(values, index) if values.width else values
    if not isinstance(values, Tokens):
        return values.take(index, axis=0)
    start = offsets(values.sizes[index])
    return Tokens(start, values.ids[ranges(values.start[index], start)], values.n_unknown[index])


def _stack(parts: list[Any]) -> Any:
    if not isinstance(parts[0], Tokens):
        return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pl.concat(parts)
    return stack_tokens(parts)
