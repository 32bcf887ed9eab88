"""Evidence as named fields. A field knows which columns it takes, and encodes them for kernels."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import polars as pl

from c2c_fast.encoding.codes import CodeList
from c2c_fast.encoding.frames import Schema, column_of, require_column
from c2c_fast.encoding.rows import Rows, Values, as_tokens
from c2c_fast.encoding.text import Vocabulary, as_text, distinct_text, is_text, require_scalar
from c2c_fast.encoding.words import Lexicon, WordCounts
from c2c_fast.errors import InputError, LimitError, listed
from c2c_fast.kernels import Array
from c2c_fast.kernels.moments import copy_column
from c2c_fast.kernels.pairs import offsets
from c2c_fast.kernels.sparse import Tokens, keep_known
from c2c_fast.parallel.partitions import Partitions
from c2c_fast.parallel.threads import cached

MAX_LEVELS = 100_000
# The squares of larger numbers overflow when they are summed.
MAX_MAGNITUDE = 1e100
FEATURES, TOKENS = ("numbers", "levels"), ("skills", "text")

_NO_TEXTS = Vocabulary(pl.Series(dtype=pl.String))


@dataclass(frozen=True, eq=False)
class Column:
    """A column as training saw it, with the vocabulary that its field counted."""

    name: str
    kind: str  # "number", "boolean" or "text"
    dtype: str
    vocabulary: Vocabulary = _NO_TEXTS
    lexicon: Lexicon | None = None  # in its place, for free text

    @cached
    def _codes(self) -> CodeList:
        return CodeList(self.vocabulary)

    def find(self, values: pl.Series) -> Array:
        """Return each value's place in the vocabulary, or -1. Values match as codes do."""
        found = self.vocabulary.find(values)
        missed = np.flatnonzero(found < 0)
        if len(missed) > values.null_count():
            near = self._codes.find(as_text(values.gather(missed)))
            found[missed] = np.where(near < len(self.vocabulary), near, -1)
        return found


@dataclass(frozen=True, eq=False)
class Field(ABC):
    """One kind of evidence. With no columns, it encodes rows as having none."""

    name: ClassVar[str]
    role: ClassVar[str] = "features"  # the argument of `Recoder` that names its columns
    kinds: ClassVar[tuple[str, ...]] = ("number", "boolean", "text")
    has_vocabulary: ClassVar[bool] = False
    columns: tuple[Column, ...] = ()

    @property
    def sizes(self) -> tuple[int, ...]:
        """The size of each column's vocabulary."""
        return tuple(len(column.vocabulary) for column in self.columns)

    @classmethod
    def kind_of(cls, schema: Schema, name: str) -> str:
        """Check that a column can be of this field's role, and return its kind."""
        dtype = require_column(schema, name, "a feature")
        if dtype.is_numeric() or dtype == pl.Null:
            return "number"
        if dtype == pl.Boolean or is_text(dtype):
            return "boolean" if dtype == pl.Boolean else "text"
        raise InputError(
            f"Feature {name!r} is {dtype}, but features are numbers, Booleans or text. "
            "Derive a number or a text from it; for a list of skills, use `skills`."
        )

    @staticmethod
    def count(values: pl.Series) -> pl.DataFrame:
        """Return each ``text`` of a vocabulary, and the ``rows`` that decide its place."""
        counts = values.rename("text").value_counts(name="rows")
        return counts.with_columns(as_text(counts["text"])).drop_nulls()

    @abstractmethod
    def encode(self, frame: pl.DataFrame) -> Values | list[Tokens]:
        """Encode a frame that passed `Encoder.require`."""


class Sector(Field):
    """One level per row, or -1. A sector that is null or empty is the level ""."""

    name = role = "sector"
    has_vocabulary = True

    @classmethod
    def kind_of(cls, schema: Schema, name: str) -> str:
        require_scalar(name, require_column(schema, name, "`sector`"))
        return "text"

    @staticmethod
    def count(values: pl.Series) -> pl.DataFrame:
        return pl.DataFrame({"text": as_text(values.unique()).fill_null("")}).with_columns(rows=0)

    def encode(self, frame: pl.DataFrame) -> Array:
        for column in self.columns:
            return column.find(as_text(column_of(frame, column.name)).fill_null(""))
        return np.full(frame.height, -1, np.int32)


class Numbers(Field):
    """The numeric features, as rows by columns."""

    name, kinds = "numbers", ("number",)

    def encode(self, frame: pl.DataFrame) -> Array:
        numbers = np.empty((frame.height, len(self.columns)))
        for at, column in enumerate(self.columns):
            values = column_of(frame, column.name).cast(pl.Float64).to_numpy()
            if copy_column(values, numbers, at) > MAX_MAGNITUDE:
                extreme = np.unique(values[np.abs(values) > MAX_MAGNITUDE]).tolist()
                raise InputError(
                    f"Feature {column.name!r} has infinite or enormous values: {listed(extreme)}. "
                    "Replace them with null, which counts as no evidence."
                )
        return numbers


class Levels(Field):
    """The other features, as rows by columns. Levels are numbered by falling frequency."""

    name, kinds, has_vocabulary = "levels", ("boolean", "text"), True

    def __init__(self, columns: tuple[Column, ...] = ()) -> None:
        super().__init__(columns)
        for column in columns:
            if len(column.vocabulary) > MAX_LEVELS:
                raise LimitError(
                    f"Feature {column.name!r} has {len(column.vocabulary):,} levels, and the limit "
                    f"is {MAX_LEVELS:,}. If it holds numbers, cast it; if it is free text, name it "
                    "in `text`; if it is an id, leave it out."
                )

    def encode(self, frame: pl.DataFrame) -> Array:
        levels = np.empty((frame.height, len(self.columns)), np.int32)
        for at, column in enumerate(self.columns):
            values = column_of(frame, column.name)
            if values.dtype == pl.Boolean:
                numbers = column.vocabulary.exact(pl.Series(["false", "true", None]))
                levels[:, at] = numbers[values.cast(pl.UInt8).fill_null(2).to_numpy()]
            else:
                levels[:, at] = column.find(values)
        return levels


class Skills(Field):
    """A set of tokens per row."""

    name = role = "skills"
    has_vocabulary = True

    @classmethod
    def kind_of(cls, schema: Schema, name: str) -> str:
        dtype = require_column(schema, name, "`skills`")
        if isinstance(dtype, pl.List | pl.Array):
            require_scalar(name, dtype.inner)  # type: ignore[arg-type]
        elif dtype != pl.Null:
            raise InputError(
                f"Column {name!r} is {dtype}, but skills are a list per row. Split text with "
                f"pl.col({name!r}).str.split(';'), or attach a long table with c2c.with_skills."
            )
        return "text"

    @staticmethod
    def count(values: pl.Series) -> pl.DataFrame:
        return pl.DataFrame({"text": distinct_text(_flatten(values))}).with_columns(rows=0)

    def encode(self, frame: pl.DataFrame) -> Tokens:
        if not self.columns:
            return as_tokens(np.empty((frame.height, 0), np.int32), ())
        lists, known = column_of(frame, self.columns[0].name), self.columns[0].vocabulary
        values = _flatten(lists)
        ids = self.columns[0].find(values)
        missed = np.flatnonzero(ids < 0)
        if len(missed) > values.null_count():
            # Unknown skills are numbered too, so that their distinct count is right.
            rank = as_text(values.gather(missed)).rank("dense").cast(pl.Int32)
            ids[missed] = (rank + (len(known) - 1)).fill_null(-1).to_numpy()
        start = offsets(_as_lists(lists).list.len().fill_null(0).to_numpy())
        tokens = Tokens(start, ids, np.empty(frame.height, np.int32))
        return tokens._replace(ids=ids[: keep_known(tokens, len(known), len(known) + len(missed))])


class Text(Field):
    """Free text: a set of tokens per row and column."""

    name = role = "text"

    @property
    def lexicons(self) -> list[Lexicon]:
        return [column.lexicon for column in self.columns if column.lexicon is not None]

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.lexicons))

    @classmethod
    def kind_of(cls, schema: Schema, name: str) -> str:
        dtype = require_column(schema, name, "`text`")
        if not (is_text(dtype) or dtype == pl.Null):
            raise InputError(
                f"Column {name!r}, named as `text`, is {dtype}. Cast it to pl.String; or name "
                "numbers in `features`, and lists in `skills`."
            )
        return "text"

    def encode(self, frame: pl.DataFrame) -> list[Tokens]:
        columns = zip(self.columns, self.lexicons, strict=True)
        return [lexicon.encode(column_of(frame, own.name)) for own, lexicon in columns]


class Raw(Field):
    """The features as they are, by position, for a user's pipeline that encodes them itself."""

    name = "raw"

    def encode(self, frame: pl.DataFrame) -> pl.DataFrame:
        columns = (column_of(frame, own.name) for own in self.columns)
        return pl.DataFrame(
            {
                str(at): as_text(values) if own.kind == "text" else values
                for at, (own, values) in enumerate(zip(self.columns, columns, strict=True))
            }
        )


FIELDS: dict[str, type[Field]] = {
    each.name: each for each in (Sector, Numbers, Levels, Skills, Text, Raw)
}


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns frames into `Rows`. It has one of each of the `FIELDS`."""

    fields: dict[str, Field]

    @classmethod
    def of(cls, columns: Mapping[str, tuple[Column, ...]]) -> "Encoder":
        """Give some fields their columns, and the others none."""
        return cls({name: kind(columns.get(name, ())) for name, kind in FIELDS.items()})

    @classmethod
    def learn(
        cls,
        parts: Partitions,
        schema: Schema,
        named: Mapping[str, Sequence[str]],
        references: Sequence[pl.Series] = (),
    ) -> "Encoder":
        """Take vocabularies from training rows. A field picks among the columns `named` for it.

        Text also learns the tokens of some `references`: the codes' titles and examples.
        """
        columns = [
            (own, Column(name, kind, str(schema[name])))
            for own in map(FIELDS.__getitem__, named)
            for name in named[own.name]
            if (kind := own.kind_of(schema, name)) in own.kinds
        ]
        wanted = [(own, column.name) for own, column in columns if own.has_vocabulary]

        def add_up(*counts: pl.DataFrame) -> pl.DataFrame:
            return pl.concat(counts).group_by("text").agg(pl.col("rows").cast(pl.Int64).sum())

        def count(part: pl.DataFrame) -> list[pl.DataFrame]:
            return [add_up(own.count(column_of(part, name))) for own, name in wanted]

        tables = iter(parts.reduce(count, lambda a, b: list(map(add_up, a, b))) if wanted else [])
        texts = [column.name for own, column in columns if own is Text]
        words = iter(_count_words(parts, texts, references) if texts else [])
        learnt: dict[str, tuple[Column, ...]] = {}
        for own, column in columns:
            if own.has_vocabulary:
                known = next(tables).sort("rows", "text", descending=[True, False])["text"]
                column = replace(column, vocabulary=Vocabulary(known))
            elif own is Text:
                column = replace(column, lexicon=Lexicon.of(next(words)))
            learnt[own.name] = (*learnt.get(own.name, ()), column)
        return cls.of(learnt)

    def __getitem__(self, name: str) -> Field:
        return self.fields[name]

    def n_tokens(self, *names: str) -> int:
        """Return the size of all the vocabularies of some fields."""
        return sum(size for name in names for size in self[name].sizes)

    @property
    def lexicons(self) -> list[Lexicon]:
        """That of each column of text."""
        return Text(self["text"].columns).lexicons

    def named(self, role: str) -> list[Column]:
        """Return the columns that an argument of `Recoder` named."""
        return [c for own in self.fields.values() if own.role == role for c in own.columns]

    @property
    def columns(self) -> list[str]:
        return list({c.name: None for own in self.fields.values() for c in own.columns})

    def only(self, names: Collection[str]) -> "Encoder":
        """Narrow to the fields that some methods read."""
        if all(name in names or not own.columns for name, own in self.fields.items()):
            return self
        return Encoder.of({name: self[name].columns for name in names})

    def accepted(self, schema: Schema) -> list[str]:
        """Return the columns that some rows have, with the kind of value that training had."""
        return [name for name in self.columns if name in schema and self._accepts(schema, name)]

    def _accepts(self, schema: Schema, name: str) -> bool:
        narrow = {
            key: tuple(c for c in own.columns if c.name == name) for key, own in self.fields.items()
        }
        try:
            Encoder.of(narrow).require(schema)
        except InputError:
            return False
        return True

    def require(self, schema: Schema, empty: Collection[str] = ()) -> None:
        """Raise unless the columns are there, with the kinds of value that training had."""
        for own in self.fields.values():
            for column in own.columns:
                if own.role in ("features", "text") and (
                    column.name in empty or schema.get(column.name) == pl.Null
                ):
                    continue
                if own.kind_of(schema, column.name) != column.kind:
                    raise InputError(
                        f"Feature {column.name!r} is {schema[column.name]} in these rows but was "
                        f"{column.dtype} in the training rows. Cast it to one type in both."
                    )

    def encode(self, frame: pl.DataFrame) -> Rows:
        """Encode a frame that passed `require`."""
        fields = {name: own.encode(frame) for name, own in self.fields.items()}
        texts = {f"text {at}": own for at, own in enumerate(fields.pop("text"))}
        return Rows(fields | texts, (self.n_tokens("skills"), *self["text"].sizes))


def _count_words(
    parts: Partitions, names: Sequence[str], references: Sequence[pl.Series]
) -> list[WordCounts]:
    counts = parts.reduce(
        lambda part: [WordCounts.of(column_of(part, name)) for name in names],
        lambda left, right: list(map(operator.add, left, right)),
    )
    return [sum(map(WordCounts.of, references), own) for own in counts]


def _as_lists(lists: pl.Series) -> pl.Series:
    if isinstance(lists.dtype, pl.Array):
        return lists.arr.to_list()
    return lists.cast(pl.List(pl.String)) if lists.dtype == pl.Null else lists


def _flatten(lists: pl.Series) -> pl.Series:
    return _as_lists(lists).explode(empty_as_null=False, keep_nulls=False)
