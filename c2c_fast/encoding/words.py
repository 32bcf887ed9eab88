"""Free text as sets of tokens. A vocabulary holds their hashes, and never the text."""

import functools
import operator
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from c2c_fast.encoding.text import as_bytes
from c2c_fast.kernels import Array
from c2c_fast.kernels.hashing import find_keys, index_keys, number_keys
from c2c_fast.kernels.sparse import Tokens, keep_known, stack_tokens
from c2c_fast.kernels.words import hash_words, sum_squares
from c2c_fast.parallel.threads import cached

MAX_CHARACTERS = 4000
MAX_TOKENS = 1 << 19
_MOST_COUNTED = 8 * MAX_TOKENS
_BYTES_AT_ONCE = 1 << 18  # so that their hashes stay in the cache
_UNKNOWN_SLOTS = 1 << 12
# What lower case leaves unequal: a Turkish dot, a final sigma, a sharp s; and unseen marks.
_FOLDED = {"i\u0307": "i", "\u03c2": "\u03c3", "\xdf": "ss", "\xad": "", "\u200b": ""}
# Arabic and Hebrew vowel marks, which most writers leave out.
_FOLDED |= dict.fromkeys(map(chr, [0x640, *range(0x64B, 0x653), *range(0x5B0, 0x5BE)]), "")


def normalise(values: pl.Series) -> pl.Series:
    """Cut text to its limit, and give it one letter case and Unicode form."""
    text = values.cast(pl.String)
    if (text.str.len_bytes() > MAX_CHARACTERS).any():
        text = text.str.head(MAX_CHARACTERS)
    others = (text.str.len_bytes() > text.str.len_chars()).arg_true()
    folded = text.gather(others).str.normalize("NFKC").str.to_lowercase().str.replace_many(_FOLDED)
    return text.str.to_lowercase().scatter(others, folded).fill_null("")


def _hashed(values: pl.Series) -> Iterator[tuple[Array, Array]]:
    """Yield the boundaries and hashes of a few rows at a time."""
    text, byte_start = as_bytes(normalise(values))
    work = byte_start + np.arange(len(byte_start))
    cuts = np.unique(np.searchsorted(work, np.arange(0, work[-1] + 1, _BYTES_AT_ONCE))).tolist()
    for low, high in zip(cuts, [*cuts[1:], len(values)], strict=True):
        start, keys = (
            np.empty(high - low + 1, np.int64),
            np.empty(2 * (work[high] - work[low]), np.uint64),
        )
        hash_words(text, byte_start[low : high + 1], start, keys)
        yield start, keys[: start[-1]]


@dataclass(frozen=True, eq=False)
class WordCounts:
    """In how many of some rows each token stands. They add up."""

    keys: Array
    counts: Array
    n_rows: int

    @classmethod
    def of(cls, values: pl.Series) -> "WordCounts":
        def count(start: Array, keys: Array) -> WordCounts:
            ids, first = number_keys(keys)
            tokens = Tokens(start, ids, np.empty(len(start) - 1, np.int32))
            ids = ids[: keep_known(tokens, len(first), len(first))]
            return cls(keys[first], np.bincount(ids), int(np.count_nonzero(tokens.sizes)))

        return functools.reduce(operator.add, (count(*own) for own in _hashed(values)))

    def __add__(self, other: "WordCounts") -> "WordCounts":
        keys = np.append(self.keys, other.keys)
        number, first = number_keys(keys)
        counts = np.bincount(number, np.append(self.counts, other.counts))
        both = WordCounts(keys[first], counts, self.n_rows + other.n_rows)
        return both.commonest(_MOST_COUNTED // 2) if len(first) > _MOST_COUNTED else both

    def commonest(self, n_tokens: int) -> "WordCounts":
        """Keep some tokens, in order of falling frequency."""
        order = np.lexsort((self.keys, -self.counts))[:n_tokens]
        return WordCounts(self.keys[order], self.counts[order], self.n_rows)


@dataclass(frozen=True, eq=False)
class Lexicon:
    """The hashes of the tokens that a model knows, and the inverse document frequency of each."""

    keys: Array
    idf: Array
    unknown_idf: float

    @classmethod
    def of(cls, counts: WordCounts) -> "Lexicon":
        kept, top = counts.commonest(MAX_TOKENS), float(np.log1p(counts.n_rows)) + 1
        return cls(kept.keys, top - np.log1p(kept.counts), top)

    def __len__(self) -> int:
        return len(self.keys)

    @cached
    def _index(self) -> Array:
        return index_keys(self.keys)

    def encode(self, values: pl.Series) -> Tokens:
        """Return each row's distinct tokens."""

        def look_up(start: Array, keys: Array) -> Tokens:
            ids = np.empty(len(keys), np.int32)
            # Unknown tokens get passing numbers, so that their repeats are not counted either.
            find_keys(keys, self.keys, self._index, _UNKNOWN_SLOTS, ids)
            tokens = Tokens(start, ids, np.empty(len(start) - 1, np.int32))
            return tokens._replace(
                ids=ids[: keep_known(tokens, len(self), len(self) + _UNKNOWN_SLOTS)]
            )

        return stack_tokens([look_up(*own) for own in _hashed(values)])

    def scale(self, tokens: Tokens) -> Array:
        """Return the factor that gives each row's vector of `idf` length 1."""
        squares = tokens.n_unknown * self.unknown_idf**2 + 1e-9
        sum_squares(tokens.start, tokens.ids, self.idf, squares)
        return np.asarray(squares**-0.5)
