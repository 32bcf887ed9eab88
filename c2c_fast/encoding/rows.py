"""Encoded rows: the only form in which methods see data."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from c2c_fast.kernels import Array
from c2c_fast.kernels.hashing import fold_columns, fold_sets, mix
from c2c_fast.kernels.pairs import offsets, ranges


@dataclass(frozen=True, eq=False)
class Tokens:
    """A set of small integers per row: row `r` has `ids[start[r]:start[r + 1]]`."""

    start: Array
    ids: Array

    @classmethod
    def of_columns(cls, levels: Array, n_levels: Sequence[int]) -> "Tokens":
        """Number the levels of several columns consecutively, leaving out missing ones (-1)."""
        ids = levels + offsets(np.array(n_levels, np.int64))[:-1].astype(np.int32)
        if levels.min(initial=0) >= 0:
            return cls(np.arange(len(levels) + 1) * levels.shape[1], ids.ravel())
        return cls(offsets((levels >= 0).sum(axis=1)), ids[levels >= 0])

    @property
    def sizes(self) -> Array:
        return np.diff(self.start)

    def __getitem__(self, index: Array) -> "Tokens":
        start = offsets(self.sizes[index])
        return Tokens(start, self.ids[ranges(self.start[index], start)])


@dataclass(frozen=True, eq=False)
class Rows:
    """The evidence of some rows. Missing numbers are NaN; missing or unseen levels are -1."""

    numbers: Array  # rows × numeric features
    levels: Array  # rows × other features
    skills: Tokens  # distinct known skills
    n_skills: Array  # distinct skills, the unknown ones included
    sector: Array

    def __len__(self) -> int:
        return len(self.sector)

    def take(self, index: Array) -> Self:
        """Return the rows at the given positions."""
        return replace(
            self, **{each.name: getattr(self, each.name)[index] for each in fields(self)}
        )

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Stack rows."""
        names = [each.name for each in fields(cls)]
        return cls(**{name: _stack([getattr(part, name) for part in parts]) for name in names})

    def evidence_keys(self) -> Array:
        """Hash each row's evidence."""
        keys = self.sector.astype(np.uint64)
        fold_columns(self.numbers.view(np.uint64), keys)
        fold_columns(self.levels.astype(np.uint64), keys)
        fold_sets(self.skills.start, self.skills.ids, keys)
        return keys

    @property
    def has_features(self) -> Array:
        """Whether each row has a value for any feature."""
        if self.numbers.size and not np.isnan(self.numbers[:, 0].sum()):
            return np.ones(len(self), bool)
        return np.asarray(~np.isnan(self.numbers).all(axis=1) | (self.levels >= 0).any(axis=1))


@dataclass(frozen=True, eq=False)
class LabelledRows(Rows):
    """Training rows, each with a class and a positive weight."""

    label: Array
    weight: Array
    unit: Array  # the hash of the row's id, or 0 if it has none

    def content_keys(self) -> Array:
        """Hash each row's class, weight and evidence: an order that is not the input's."""
        # In single precision, so that rescaling the weights leaves the keys as they are.
        weight = self.weight.astype(np.float32).view(np.uint32).astype(np.uint64)
        return mix(self.evidence_keys() ^ (self.label.astype(np.uint64) << np.uint64(32) | weight))


def _stack(parts: list[Any]) -> Any:
    if not isinstance(parts[0], Tokens):
        return np.concatenate(parts)
    return Tokens(offsets(_stack([p.sizes for p in parts])), _stack([p.ids for p in parts]))
