"""Everything that a fit produces: what a `Model` applies and what its file holds."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import polars as pl

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.evidence import Encoder
from c2c_fast.encoding.frames import Schema, require_column
from c2c_fast.encoding.text import require_scalar, row_keys
from c2c_fast.errors import require_choice
from c2c_fast.fit.settings import ON_FAIL, UNMATCHED
from c2c_fast.kernels import Array
from c2c_fast.methods.base import Batch, Scorer
from c2c_fast.persistence.arrays import require
from c2c_fast.priors.rules import PriorScorer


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
        return frame[self.weight].cast(pl.Float64)

    def encoder_for(self, methods: Iterable[str]) -> Encoder:
        """Return an encoder of only the columns that these methods read."""
        return self.encoder.only({kind for name in methods for kind in self.scorers[name].reads})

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

        def make_keys() -> Array:
            frame = rows()
            return row_keys(position, frame[self.id] if self.id and self.id in frame else None)

        stand_in = self.scorers.get(self.on_fail) if self.on_fail in ("freq", "naive") else None
        fallback = stand_in.probability if isinstance(stand_in, PriorScorer) else None
        return Batch(
            self.links, group, lambda: encoder.encode(rows()), make_keys, self.seed, fallback
        )

    def check(self) -> None:
        """Validate everything that came from a file."""
        require(self.on_fail in ON_FAIL and self.unmatched in UNMATCHED, "an unknown setting")
        require({"naive", "freq", self.default_method} <= set(self.scorers), "a method missing")
        self.links.check()
        self.encoder.check()
        for scorer in self.scorers.values():
            scorer.check(self.links, self.encoder)
