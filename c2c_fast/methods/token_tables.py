"""Sparse counts of tokens (skills, levels or sectors) per class, and scores built on them."""

from typing import Any

import numpy as np

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.fields import TOKENS
from c2c_fast.encoding.rows import LabelledRows
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import owners, sort_by_key
from c2c_fast.kernels.sparse import Tokens, TokenTable, sum_tokens
from c2c_fast.methods.base import Training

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

    order, class_start = sort_by_key(rows.label, n_classes)
    most = min(len(tokens.ids), n_classes * n_tokens) + 1
    start = np.zeros(n_classes + 1, np.int32 if most < 2**31 else np.int64)
    ids, counts = np.empty(most, np.int32), np.empty(most)
    sum_tokens(tokens, rows.weight, order, class_start, n_tokens, start, ids, counts)
    return csr_array((counts[: start[-1]], ids[: start[-1]], start), (n_classes, n_tokens))


def skill_counts(training: Training) -> Sparse:
    """Return the counts of classes by skills, among which are the tokens of any text."""
    n_skills, n_classes = training.encoder.n_tokens(*TOKENS), training.links.n_classes
    return training.summed(lambda rows: count_tokens(rows.tokens, n_skills, rows, n_classes))


def as_table(matrix: Sparse) -> TokenTable:
    """Index a sparse matrix of owners by tokens."""
    by_token = matrix.tocsc()
    by_token.sort_indices()
    owner = by_token.indices.astype(np.int32, copy=False)
    return TokenTable(by_token.indptr.astype(np.int64), owner, by_token.data)


def table_by_link(counts: Sparse, links: Links) -> TokenTable:
    """Give each link the counts of its class."""
    return as_table(counts if links.dual_coded else counts[links.label])


def as_matrix(table: TokenTable, n_owners: int) -> Sparse:
    """Return the sparse matrix of owners by tokens."""
    from scipy.sparse import csc_array

    entry_start, owner, value = table
    return csc_array((value, owner, entry_start), (n_owners, len(entry_start) - 1))


def token_columns(sizes: tuple[int, ...]) -> Array:
    """Return the column of each token, when each column has so many."""
    return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)


def column_totals(table: TokenTable, sizes: tuple[int, ...], n_owners: int) -> Array:
    """Sum the values by their token's column and by owner."""
    cell = token_columns(sizes)[owners(table.entry_start)].astype(np.intp) * n_owners + table.owner
    sums = np.bincount(cell, table.value, len(sizes) * n_owners)
    return sums.astype(np.float64, copy=False).reshape(len(sizes), n_owners)
