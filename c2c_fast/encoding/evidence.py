"""Learn how features, skills and sectors are numbered, and encode frames that way."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from c2c_fast.crosswalk.groups import check_vocabulary
from c2c_fast.encoding.frames import Schema, require_column
from c2c_fast.encoding.rows import Rows, Tokens
from c2c_fast.encoding.text import Vocabulary, as_text, distinct_text, is_text, require_scalar
from c2c_fast.errors import InputError, LimitError, listed
from c2c_fast.kernels import Array
from c2c_fast.kernels.moments import copy_column
from c2c_fast.kernels.pairs import offsets
from c2c_fast.kernels.sparse import keep_known
from c2c_fast.parallel.partitions import Partitions

MAX_LEVELS = 100_000
# The squares of larger numbers overflow when they are summed.
MAX_MAGNITUDE = 1e100


def feature_kind(name: str, dtype: pl.DataType) -> str:
    """Return "number", "boolean" or "text"."""
    if dtype.is_numeric() or dtype == pl.Null:
        return "number"
    if dtype == pl.Boolean:
        return "boolean"
    if is_text(dtype):
        return "text"
    raise InputError(
        f"Feature {name!r} is {dtype}, but features are numbers, Booleans or text. "
        "Derive a number or a text from it; for a list of skills, use `skills`."
    )


def require_skills(schema: Schema, name: str) -> None:
    """Raise unless the column holds a list per row."""
    dtype = require_column(schema, name, "`skills`")
    if isinstance(dtype, pl.List | pl.Array):
        require_scalar(name, dtype.inner)  # type: ignore[arg-type]
    elif dtype != pl.Null:
        raise InputError(
            f"Column {name!r} is {dtype}, but skills are a list per row. Split text with "
            f"pl.col({name!r}).str.split(';'), or attach a long table with c2c.with_skills."
        )


@dataclass(frozen=True, eq=False)
class Feature:
    """A feature column as training saw it. Levels are in order of falling frequency."""

    name: str
    kind: str
    dtype: str
    levels: Vocabulary


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns frames into `Rows`. A sector that is null or empty is the level ""."""

    features: tuple[Feature, ...]
    skills: str | None
    skill_names: Vocabulary
    sector: str | None
    sector_names: Vocabulary

    @classmethod
    def learn(
        cls,
        parts: Partitions,
        schema: Schema,
        features: Sequence[str],
        skills: str | None,
        sector: str | None,
    ) -> "Encoder":
        """Take the levels and vocabularies from training rows."""
        kinds = {name: feature_kind(name, schema[name]) for name in features}
        counted = [name for name in features if kinds[name] != "number"]

        def list_values(part: pl.DataFrame) -> list[pl.DataFrame]:
            seen = [
                distinct_text(_flatten(part[skills])) if skills else _NO_TEXT,
                as_text(part[sector].unique()).fill_null("") if sector else _NO_TEXT,
            ]
            tables = [values.to_frame("text").with_columns(rows=_NO_ROWS) for values in seen]
            return tables + [_count_levels(part[name]) for name in counted]

        def merge(left: list[pl.DataFrame], right: list[pl.DataFrame]) -> list[pl.DataFrame]:
            return [_add_counts(pl.concat(both)) for both in zip(left, right, strict=True)]

        found = [Vocabulary(_NO_TEXT)] * 2
        if counted or skills or sector:
            found = [
                Vocabulary(
                    _add_counts(table).sort("rows", "text", descending=[True, False])["text"]
                )
                for table in parts.reduce(list_values, merge)
            ]
        levels = dict(zip(counted, found[2:], strict=True))
        for name, known in levels.items():
            if len(known) > MAX_LEVELS:
                raise LimitError(
                    f"Feature {name!r} has {len(known):,} levels, and the limit is {MAX_LEVELS:,}. "
                    "If it holds numbers, cast it; if it is an id or free text, leave it out."
                )
        described = tuple(
            Feature(name, kind, str(schema[name]), levels.get(name, Vocabulary(_NO_TEXT)))
            for name, kind in kinds.items()
        )
        return cls(described, skills, found[0], sector, found[1])

    @property
    def numeric(self) -> list[Feature]:
        return [feature for feature in self.features if feature.kind == "number"]

    @property
    def categorical(self) -> list[Feature]:
        return [feature for feature in self.features if feature.kind != "number"]

    @property
    def n_levels(self) -> tuple[int, ...]:
        return tuple(len(feature.levels) for feature in self.categorical)

    @property
    def columns(self) -> list[str]:
        named = [*(feature.name for feature in self.features), self.skills, self.sector]
        return [name for name in named if name is not None]

    def only(self, reads: Collection[str]) -> "Encoder":
        """Narrow to the evidence that some methods read: "features", "skills" or "sector"."""
        return replace(
            self,
            features=self.features if "features" in reads else (),
            skills=self.skills if "skills" in reads else None,
            sector=self.sector if "sector" in reads else None,
        )

    def require(self, schema: Schema, empty: Collection[str] = ()) -> None:
        """Raise unless the columns are there, with the kinds of value that training had."""
        for feature in self.features:
            dtype = require_column(schema, feature.name, "a feature")
            if dtype == pl.Null or feature.name in empty:
                continue
            if feature_kind(feature.name, dtype) != feature.kind:
                raise InputError(
                    f"Feature {feature.name!r} is {dtype} in these rows but was {feature.dtype} "
                    "in the training rows. Cast it to one type in both."
                )
        if self.skills:
            require_skills(schema, self.skills)
        if self.sector:
            require_scalar(self.sector, require_column(schema, self.sector, "`sector`"))

    def encode(self, frame: pl.DataFrame) -> Rows:
        """Encode a frame that passed `require`."""
        n_rows = frame.height
        levels = np.empty((n_rows, len(self.categorical)), np.int32)
        for column, feature in enumerate(self.categorical):
            levels[:, column] = _find_levels(frame[feature.name], feature.levels)
        skills = Tokens(np.zeros(n_rows + 1, np.int64), _NO_IDS)
        n_skills = np.zeros(n_rows, np.int32)
        if self.skills:
            skills = self._encode_skills(frame[self.skills], n_skills)
        sector = np.full(n_rows, -1, np.int32)
        if self.sector:
            sector = self.sector_names.exact(as_text(frame[self.sector]).fill_null(""))
        return Rows(self._encode_numbers(frame), levels, skills, n_skills, sector)

    def _encode_numbers(self, frame: pl.DataFrame) -> Array:
        numbers = np.empty((frame.height, len(self.numeric)))
        for column, feature in enumerate(self.numeric):
            values = frame[feature.name].cast(pl.Float64).to_numpy()
            if copy_column(values, numbers, column) > MAX_MAGNITUDE:
                extreme = np.unique(values[np.abs(values) > MAX_MAGNITUDE]).tolist()
                raise InputError(
                    f"Feature {feature.name!r} has infinite or enormous values: {listed(extreme)}. "
                    "Replace them with null, which counts as no evidence."
                )
        return numbers

    def _encode_skills(self, lists: pl.Series, n_distinct: Array) -> Tokens:
        values, n_known = _flatten(lists), len(self.skill_names)
        ids = self.skill_names.find(values)
        missed = np.flatnonzero(ids < 0)
        if len(missed) > values.null_count():
            # Unknown skills are numbered too, so that their distinct count is right.
            rank = as_text(values.gather(missed)).rank("dense").cast(pl.Int32)
            ids[missed] = (rank + (n_known - 1)).fill_null(-1).to_numpy()
        start = offsets(_as_lists(lists).list.len().fill_null(0).to_numpy())
        n_kept = keep_known(start, ids, n_known, n_known + len(missed), n_distinct)
        return Tokens(start, ids[:n_kept])

    def check(self) -> None:
        """Validate an encoder that came from a file."""
        for known in (self.skill_names, self.sector_names, *(f.levels for f in self.features)):
            check_vocabulary(known)


_NO_TEXT = pl.Series(dtype=pl.String)
_NO_ROWS = pl.lit(0, pl.Int64)
_NO_IDS = np.empty(0, np.int32)


def _as_lists(lists: pl.Series) -> pl.Series:
    if isinstance(lists.dtype, pl.Array):
        return lists.arr.to_list()
    return lists.cast(pl.List(pl.String)) if lists.dtype == pl.Null else lists


def _flatten(lists: pl.Series) -> pl.Series:
    return _as_lists(lists).explode(empty_as_null=False, keep_nulls=False)


def _count_levels(values: pl.Series) -> pl.DataFrame:
    counts = values.rename("text").value_counts(name="rows")
    return counts.with_columns(as_text(counts["text"]), pl.col("rows").cast(pl.Int64)).drop_nulls()


def _add_counts(counts: pl.DataFrame) -> pl.DataFrame:
    return counts.group_by("text").agg(pl.col("rows").sum())


def _find_levels(values: pl.Series, levels: Vocabulary) -> Array:
    if values.dtype != pl.Boolean:
        return levels.find(values)
    numbers = levels.exact(pl.Series(["false", "true", None]))
    return np.asarray(numbers[values.cast(pl.UInt8).fill_null(2).to_numpy()])
