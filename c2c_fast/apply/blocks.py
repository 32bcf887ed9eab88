"""The one loop over blocks of rows, which applying and evaluating share."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from c2c_fast.apply.diagnostics import Diagnostics
from c2c_fast.encoding.fields import Encoder
from c2c_fast.encoding.frames import column_of
from c2c_fast.encoding.words import MAX_CHARACTERS
from c2c_fast.fit.state import ModelState
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import offsets
from c2c_fast.methods.scorer import Batch
from c2c_fast.parallel.threads import cached, map_in_threads

Result = TypeVar("Result")

# A block's probabilities stay in the cache, unless a model per group makes large blocks pay.
PAIRS_PER_BLOCK = 1 << 20
_GROUPWISE_FACTOR = 8
# Large blocks have more rows of a group, which share the work of finding their tokens' scores.
_TEXT_FACTOR = 4
# A pair with skills is more work, so that fewer are worth a thread.
_SKILLS_FACTOR = 2


class Part(NamedTuple):
    """Rows with their positions and groups. If `is_indexed`, they are `frame[position]`."""

    frame: pl.DataFrame
    position: pl.Series
    group: Array
    is_indexed: bool = False


@dataclass(frozen=True, eq=False)
class Block:
    """The rows in a `span` of a part, and their batch. The rows are fetched only if asked for."""

    part: Part
    span: slice
    model: ModelState
    encoder: Encoder

    @cached
    def position(self) -> pl.Series:
        return self.part.position[self.span]

    @cached
    def frame(self) -> pl.DataFrame:
        frame = self.part.frame
        return (
            frame[self.position]
            if self.part.is_indexed
            else frame.slice(self.span.start, len(self.position))
        )

    def make_batch(self) -> Batch:
        """Return the rows as scorers take them."""
        group = self.part.group[self.span]
        return self.model.batch(lambda: self.frame, group, self.position.to_numpy(), self.encoder)


def block_factor(model: ModelState, methods: Iterable[str]) -> int:
    """Return how many times the usual size a block should have for these methods."""
    return _GROUPWISE_FACTOR if any(model.scorers[name].is_groupwise for name in methods) else 1


def map_blocks(
    work: Callable[[Block, Batch], Result],
    parts: Iterable[Part],
    model: ModelState,
    methods: Sequence[str],
    diagnostics: Diagnostics,
    size: float = 1,
) -> Iterator[Result]:
    """Spread blocks over threads, and record the methods' failures. `size` scales the blocks."""
    encoder = model.encoder_for(methods)
    most_pairs = size * PAIRS_PER_BLOCK * block_factor(model, methods)

    def spans(part: Part) -> list[slice]:
        group = part.group
        sizes = model.links.size.take(group if size < math.inf else group[:0])
        sizes = sizes * _SKILLS_FACTOR if encoder.named("skills") else sizes
        for column in encoder.named("text"):  # Tokens take memory too.
            n_bytes = (
                column_of(part.frame, column.name).cast(pl.String).str.len_bytes().fill_null(0)
            )
            n_bytes = n_bytes.gather(part.position) if part.is_indexed else n_bytes
            sizes = sizes + np.minimum(n_bytes.to_numpy(), MAX_CHARACTERS) // _TEXT_FACTOR
        n_blocks = math.ceil((total := int(sizes.sum())) / most_pairs)
        if n_blocks < 2:
            return [slice(0, len(group))]
        ends = np.searchsorted(offsets(sizes), np.arange(n_blocks + 1) * total // n_blocks)
        return list(itertools.starmap(slice, itertools.pairwise(np.unique(ends).tolist())))

    def run(block: Block) -> Result:
        result = work(block, batch := block.make_batch())
        diagnostics.add_failures(batch, {name: model.scorers[name] for name in methods})
        return result

    blocks = (Block(part, span, model, encoder) for part in parts for span in spans(part))
    return map_in_threads(run, blocks)
