"""Match a column of codes to one side of a crosswalk, and count rows by code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from c2c_fast.encoding.frames import column_of, gather, number_rows, read_weights
from c2c_fast.encoding.text import TRAILING_ZEROS, Vocabulary, as_text, require_scalar
from c2c_fast.errors import InputError, listed
from c2c_fast.kernels import Array
from c2c_fast.kernels.cells import sum_weights
from c2c_fast.kernels.hashing import look_up
from c2c_fast.parallel.partitions import Partitions
from c2c_fast.parallel.threads import cached

_ZERO_LED = "^0[0-9]+$"
_MANY_TALLIES, _LARGEST_INDEXED = 1 << 16, 1 << 21


def as_number(text: pl.Series) -> pl.Series:
    """Write numeric text in one form ("01.10" as "1.1"), and anything else as null."""
    trimmed = text.str.replace(r"^(-?)0+(\d)", "$1$2").str.replace(TRAILING_ZEROS, "$1")
    return trimmed.set(~text.str.contains(r"^-?[0-9]+(\.[0-9]*)?$").fill_null(False), None)


def as_codes(values: pl.Series, missing_codes: Sequence[str] = ()) -> pl.Series:
    """Write values as codes: trimmed text, with null for the `missing_codes`."""
    text = as_text(values)
    if not missing_codes:
        return text
    missing = pl.Series(missing_codes, dtype=pl.String)
    if values.dtype.is_numeric():
        missing = as_number(missing)
    return text.set(text.is_in(missing.implode()).fill_null(False), None)


@dataclass(frozen=True, eq=False)
class CodeList:
    """The codes of one classification, in byte order, and the rules that match rows to them."""

    vocabulary: Vocabulary
    missing_codes: tuple[str, ...] = ()
    # Digits match when both sides are padded with zeros to this width. None leaves it to the codes.
    width: int | None = None
    titles: pl.Series | None = None  # per code
    detailed: "CodeList | None" = (
        None  # If some codes are parents: the others, which set the width.
    )

    @classmethod
    def of(cls, codes: pl.Series, missing_codes: Sequence[str] = ()) -> "CodeList":
        return cls(Vocabulary(codes.drop_nulls().unique().sort()), tuple(missing_codes))

    def __len__(self) -> int:
        return len(self.vocabulary)

    @property
    def codes(self) -> pl.Series:
        return self.vocabulary.texts

    @cached
    def with_null(self) -> pl.Series:
        """The codes and then a null, which every number from `find` indexes."""
        return self.codes.extend_constant(None, 1).rechunk()

    @cached
    def titles_with_null(self) -> pl.Series | None:
        """The titles in that order, in a type that is cheap to repeat."""
        if self.titles is None:
            return None
        return self.titles.extend_constant(None, 1).cast(pl.Categorical).rechunk()

    def padded_for(self, values: pl.Series) -> "CodeList":
        """Decide, from a whole column's distinct values, whether one side has lost its zeros.

        If both have kept theirs, 620 is a code of another level than 0620.
        """
        if self.detailed is not None:
            return replace(self, width=self.detailed.padded_for(values)._width)
        if values.dtype.is_numeric() or values.is_empty():
            return replace(self, width=None)
        text = as_codes(values, self.missing_codes)
        sizes = text.filter(text.str.contains(_ZERO_LED)).str.len_chars()
        if sizes.is_empty():
            return replace(self, width=None)
        if self.codes.str.contains(_ZERO_LED).any():
            return replace(self, width=0)
        # The codes may all be short of the column's width; or else they are of a coarser level.
        width = int(sizes.mode().max())  # type: ignore[arg-type]
        is_whole = text.filter(text.str.len_chars() == width).str.contains(_ZERO_LED).all()
        return replace(self, width=width if is_whole else None)

    def find(self, values: pl.Series) -> Array:
        """Return the number of each row's code, or `len(self)` if it is null or unknown."""
        return self.match(values)[0]

    def respell(self, values: pl.Series) -> pl.Series:
        """Write values as the codes that they match, and any others as they are."""
        return self.with_null.gather(self.find(values)).fill_null(
            as_codes(values, self.missing_codes)
        )

    def contains(self, values: pl.Series) -> pl.Series:
        """Tell which values fit a code. Unlike `find`, it accepts a number that fits several."""
        if values.dtype.is_numeric():
            return pl.Series(self._by_number[0].exact(as_text(values)) >= 0)
        return pl.Series(self.find(values) < len(self))

    def match(self, values: pl.Series) -> tuple[Array, Array]:
        """Return `find`'s result, and the rows that matched only by letter case or padding."""
        require_scalar(values.name, values.dtype)
        if values.dtype.is_numeric():
            return self._match_numbers(values), np.empty(0, np.int64)
        found = self.vocabulary.find(values)
        missed = np.flatnonzero(found < 0)
        found[missed] = len(self)
        if len(missed) == values.null_count():
            return found, missed[:0]
        text = as_codes(values.gather(missed), self.missing_codes)
        keys, numbers = self._by_case
        near = numbers[keys.exact(text.str.to_lowercase())]
        if self._width:
            keys, numbers = self._by_padding
            padded = numbers[keys.exact(self._padded(text))]
            near = np.where(padded >= 0, padded, near)
        found[missed[near >= 0]] = near[near >= 0]
        return found, missed[near >= 0]

    def _match_numbers(self, values: pl.Series) -> Array:
        """Match only the distinct values, since writing numbers as text is slow."""
        if values.dtype.is_integer() and (table := self._by_integer) is not None:
            index, found = values.cast(pl.Int64, strict=False), np.empty(len(values), np.int32)
            look_up(table, (index.fill_null(-1) if index.has_nulls() else index).to_numpy(), found)
            return found
        distinct = values.unique().drop_nulls()
        found = self._match_distinct(distinct)
        matched = values.replace_strict(distinct, found, default=len(self), return_dtype=pl.Int32)
        return matched.to_numpy(writable=True)

    def _match_distinct(self, distinct: pl.Series) -> Array:
        keys, numbers = self._by_number
        text = as_codes(distinct, self.missing_codes)
        position = keys.exact(text)
        ambiguous = np.flatnonzero((position >= 0) & (numbers[position] < 0))
        if len(ambiguous):
            number = text[int(ambiguous[0])]
            raise InputError(
                f"Column {distinct.name!r} is numeric, and {number} fits more than one code: "
                f"{listed(self.codes.filter(as_number(self.codes) == number))}. "
                "Read the column as text."
            )
        return np.where(position >= 0, numbers[position], len(self)).astype(np.int32)

    def _index_by(self, keys: pl.Series) -> tuple[Vocabulary, Array]:
        """Map each key to its only code, or to -1; a last -1 serves keys that are not found."""
        index = (
            pl.DataFrame({"key": keys})
            .with_row_index("number")
            .drop_nulls()
            .group_by("key")
            .agg(pl.when(pl.len() == 1).then(pl.col("number").first().cast(pl.Int32)).otherwise(-1))
        )
        return Vocabulary(index["key"]), np.append(index["number"].to_numpy(), -1)

    @cached
    def _by_case(self) -> tuple[Vocabulary, Array]:
        return self._index_by(self.codes.str.to_lowercase())

    @cached
    def _by_number(self) -> tuple[Vocabulary, Array]:
        return self._index_by(as_number(self.codes))

    @cached
    def _by_integer(self) -> Array | None:
        """A table for `look_up` of whole numbers, unless some are large or fit several codes."""
        keys, numbers = self._by_number
        whole = keys.texts.filter(~keys.texts.str.contains(".", literal=True)).cast(pl.Float64)
        if (numbers[:-1] < 0).any() or not whole.is_between(0, _LARGEST_INDEXED).all():
            return None
        index = whole.cast(pl.Int64)
        table = np.full(index.to_numpy().max(initial=0) + 2, len(self), np.int32)
        table[index.to_numpy()] = self._match_distinct(index)
        return table

    @cached
    def _by_padding(self) -> tuple[Vocabulary, Array]:
        return self._index_by(self._padded(self.codes))

    def _padded(self, text: pl.Series) -> pl.Series:
        fits = text.str.contains(rf"^([1-9][0-9]*|0|[0-9]{{{self._width}}})$").fill_null(False)
        return text.str.pad_start(self._width, "0").set(~fits, None)

    @cached
    def _width(self) -> int:
        """The width that every code has, or would have but for lost zeros; or 0."""
        if self.width is not None:
            return self.width
        widths = self.codes.str.len_chars().unique().sort()
        if len(widths) > 1 and self.codes.str.contains(_ZERO_LED).any():
            return 0
        return int(widths[-1]) if len(widths) else 0


def tally_codes(parts: Partitions, keys: Mapping[str, str], weight: str | None) -> pl.DataFrame:
    """Return the distinct values of some columns, renamed to the `keys`, and what each counts.

    ``rows`` counts all rows, ``counted`` those with a positive weight, and ``weight`` and
    ``squares`` sum that weight and its square.
    """
    names = list(keys)

    def take(part: pl.DataFrame) -> pl.DataFrame:
        for column in keys.values():
            require_scalar(column, part.schema[column])
        codes = pl.DataFrame({name: column_of(part, column) for name, column in keys.items()})
        number, first = number_rows(codes)
        sums = np.zeros((len(first), 4))
        sum_weights(number, read_weights(part, weight).to_numpy(), sums)
        rows, counted = sums.T[:2].astype(np.int64)
        totals = {"rows": rows, "counted": counted, "weight": sums[:, 2], "squares": sums[:, 3]}
        return gather(codes, first).hstack(pl.DataFrame(totals))

    def add_up(tallies: pl.DataFrame) -> pl.DataFrame:
        # Float sums must not depend on the streaming engine's threads, or on a hash table's order.
        return tallies.lazy().group_by(names).sum().sort(names).collect(engine="in-memory")

    def merge(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
        both = left.vstack(right)
        return add_up(both) if both.height > max(16 * right.height, _MANY_TALLIES) else both

    return add_up(parts.reduce(take, merge))
