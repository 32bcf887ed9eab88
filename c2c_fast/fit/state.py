"""Everything that a fit produces: what a `Model` applies and what its file holds."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

import polars as pl

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.fields import Encoder
from c2c_fast.encoding.frames import Schema, column_of, require_column
from c2c_fast.encoding.rows import Rows
from c2c_fast.encoding.text import require_scalar
from c2c_fast.errors import require_choice
from c2c_fast.fit.profile import Profile
from c2c_fast.kernels import Array
from c2c_fast.methods.registry import BASELINES
from c2c_fast.methods.scorer import Batch, Scorer


@dataclass(frozen=True, eq=False)
class ModelState:
    """Fitted methods, with the links, the encoder and the settings that applying them needs."""

    source: str | None
    target: str
    weight: str | None
    id: str | None
    direction: str
    unmatched: str
    on_fail: str
    fail_warn: bool
    seed: int
    default_method: str
    recipes: dict[str, str]  # each method's settings, for people to read
    notes: tuple[str, ...]
    links: Links
    encoder: Encoder
    scorers: dict[str, Scorer]
    origin: str | None = None  # the schemes or the file of its crosswalk
    unlisted: str = "unmatched"
    min_match: float = 0.5
    profile: Profile = field(default_factory=Profile)

    def method(self, name: str | None) -> str:
        """Return the name of a fitted method; None means the first one that was listed."""
        if name is None:
            return self.default_method
        require_choice("method", name, self.scorers)
        return name

    def weights_of(self, frame: pl.DataFrame) -> pl.Series:
        """Return the survey weights of some rows, or ones if they have none."""
        if self.weight is None or self.weight not in frame:
            return pl.ones(frame.height, eager=True)
        return column_of(frame, self.weight).cast(pl.Float64)

    def columns_for(self, methods: Iterable[str], schema: Schema) -> list[str]:
        """Return the columns of some rows that scoring them by these methods reads."""
        named = self.source, self.id, self.weight, *self.encoder_for(methods).columns
        return list(dict.fromkeys(name for name in named if name and name in schema))

    def encoder_for(self, methods: Iterable[str]) -> Encoder:
        """Return an encoder of only the columns that these methods read."""
        return self.encoder.only({own for name in methods for own in self.scorers[name].reads})

    def require_columns(
        self, schema: Schema, methods: Iterable[str], empty: Collection[str]
    ) -> None:
        """Raise unless rows have what these methods read. An `empty` column may have any type."""
        if self.source is not None:
            require_scalar(self.source, require_column(schema, self.source, "`source`"))
        self.encoder_for(methods).require(schema, empty)

    def batch(
        self, rows: Callable[[], pl.DataFrame], group: Array, position: Array, encoder: Encoder
    ) -> Batch:
        """Make a batch, which fetches and encodes its `rows` only if a scorer asks for them."""
        stand_in = self.scorers[self.on_fail].prior if self.on_fail in BASELINES else None

        def ids() -> pl.Series | None:
            return column_of(rows(), self.id) if self.id and self.id in rows() else None

        def encode() -> Rows:
            return encoder.encode(rows())

        return Batch(self.links, group, encode, position, ids, self.seed, stand_in, rows)
