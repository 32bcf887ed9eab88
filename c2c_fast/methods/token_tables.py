"""Sparse counts of tokens (skills, levels or sectors) per class, and scores built on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.rows import LabelledRows, Tokens
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import owners, sort_by_key
from c2c_fast.kernels.sparse import add_entries
from c2c_fast.methods.base import Batch
from c2c_fast.methods.training import Training
from c2c_fast.persistence.arrays import require, require_array, require_index, require_offsets

# A SciPy sparse array. SciPy is imported on first use, since it slows the start of small jobs.
Sparse = Any


def as_sparse(tokens: Tokens, n_tokens: int) -> Sparse:
    """Return the 0/1 matrix of rows by tokens."""
    from scipy.sparse import csr_array

    start = tokens.start.astype(np.int32) if tokens.start[-1] < 2**31 else tokens.start
    return csr_array((np.ones(len(tokens.ids)), tokens.ids, start), (len(start) - 1, n_tokens))


def count_tokens(tokens: Tokens, n_tokens: int, rows: LabelledRows, n_classes: int) -> Sparse:
    """Return the weight of each class's rows that have each token. These add up with `+`."""
    from scipy.sparse import csr_array

    order, start = sort_by_key(rows.label, n_classes)
    members = rows.weight[order], order.view(np.int32), start.astype(np.int32)
    return csr_array(members, (n_classes, len(rows))) @ as_sparse(tokens, n_tokens)


def skill_counts(training: Training) -> Sparse:
    """Return the counts of classes by skills."""
    n_skills = len(training.encoder.skill_names)
    n_classes = training.links.n_classes
    return training.summed(lambda rows: count_tokens(rows.skills, n_skills, rows, n_classes))


@dataclass(frozen=True, eq=False)
class TokenIndex:
    """The owners of each token, in the layout of `kernels.tokens`."""

    entry_start: Array
    owner: Array

    def check(self, n_tokens: int, n_owners: int) -> None:
        """Validate an index that came from a file."""
        require_offsets(self.entry_start, n_tokens, len(self.owner))
        require_index(self.owner, np.int32, len(self.owner), below=n_owners)
        descents = np.flatnonzero(np.diff(self.owner) <= 0) + 1
        require(np.isin(descents, self.entry_start).all(), "entries out of order")


@dataclass(frozen=True, eq=False)
class TokenTable(TokenIndex):
    """An index with a value for each entry."""

    value: Array

    @classmethod
    def of(cls, matrix: Sparse) -> "TokenTable":
        """Index a sparse matrix of owners by tokens."""
        by_token = matrix.tocsc()
        by_token.sort_indices()
        owner = by_token.indices.astype(np.int32, copy=False)
        return cls(by_token.indptr.astype(np.int64), owner, by_token.data)

    @classmethod
    def by_link(cls, counts: Sparse, links: Links) -> "TokenTable":
        """Give each link the counts of its class."""
        return cls.of(counts if links.dual_coded else counts[links.label])

    @property
    def token(self) -> Array:
        """Each entry's token."""
        return owners(self.entry_start)

    def as_sparse(self, n_owners: int) -> Sparse:
        """Return the matrix of owners by tokens."""
        from scipy.sparse import csc_array

        return csc_array(
            (self.value, self.owner, self.entry_start), (n_owners, len(self.entry_start) - 1)
        )

    def totals(self, field: Array, n_fields: int, n_owners: int) -> Array:
        """Sum the values by owner and by the `field` of their token, as fields by owners."""
        cell = field[self.token].astype(np.intp) * n_owners + self.owner
        sums = np.bincount(cell, self.value, n_fields * n_owners)
        return sums.astype(np.float64, copy=False).reshape(n_fields, n_owners)

    def check(self, n_tokens: int, n_owners: int) -> None:
        super().check(n_tokens, n_owners)
        require_array(self.value, np.float64, len(self.owner))


@dataclass(frozen=True, eq=False)
class TokenTerm:
    """For each token of a row, a link scores its `base` for the token's field, plus any entry."""

    table: TokenTable
    field: Array  # per token
    base: Array  # fields × links

    def add(
        self, tokens: Tokens, order: Array, batch: Batch, out: Array, power: float = 0.0
    ) -> None:
        """Add the scores of the rows in `order`, each times its number of tokens to a `power`."""
        add_entries(
            order, tokens.start, tokens.ids, batch.first, batch.start,
            self.table.entry_start, self.table.owner, self.table.value, self.field, self.base,
            power, out,
        )  # fmt: skip

    def check(self, links: Links, n_tokens: int) -> None:
        """Validate a term that came from a file."""
        self.table.check(n_tokens, len(links))
        require_array(self.base, np.float64, len(self.base), len(links))
        require_index(self.field, np.int32, n_tokens, below=len(self.base))


def fields_of(n_levels: tuple[int, ...]) -> Array:
    """Return the field of each token, when each field has so many."""
    return np.repeat(np.arange(len(n_levels), dtype=np.int32), n_levels)
