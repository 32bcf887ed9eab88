"""The results of applying a model, each a short function of a block's probabilities."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from c2c_fast.apply import names
from c2c_fast.apply.blocks import Block
from c2c_fast.apply.diagnostics import BY_METHOD, DECIDERS, FAILED, deciders
from c2c_fast.apply.pruning import Pruning
from c2c_fast.encoding.frames import Schema, column_of, gather
from c2c_fast.errors import InputError
from c2c_fast.fit.state import ModelState
from c2c_fast.kernels import Array
from c2c_fast.kernels.hashing import uniform
from c2c_fast.kernels.pairs import owners, pick_best, pick_random, safe_log
from c2c_fast.methods.scorer import Batch, Scorer
from c2c_fast.parallel.streams import slices, with_positions
from c2c_fast.parallel.threads import cached


@dataclass(frozen=True, eq=False)
class Step(ABC):
    """One kind of result, for one model and method."""

    # Whether it gives a row per candidate, and whether it keeps the input's columns.
    expands: ClassVar[bool] = False
    keeps_columns: ClassVar[bool] = True

    model: ModelState
    method: str

    @property
    def methods(self) -> list[str]:
        """The methods that it scores."""
        return [self.method]

    @property
    def visits_pairs(self) -> bool:
        """Whether its work and memory grow with the candidates, and not only with the rows."""
        return self.expands or self.model.scorers[self.method].evidence is not None

    @property
    def code_names(self) -> list[str]:
        """The names of the columns that show a code."""
        return (
            [names.CODE] if self.model.links.targets.titles is None else [names.CODE, names.TITLE]
        )

    def code_columns(self, link: Array) -> list[pl.Series]:
        """Return those columns for some links."""
        links = self.model.links
        return names.code_columns(links.targets, pl.Series(links.code.take(link).view(np.uint32)))

    def columns_needed(self, schema: Schema) -> list[str]:
        """Check and return the input's columns that it reads, beyond the methods' own."""
        return []

    @abstractmethod
    def added_names(self) -> list[str]:
        """Return the names of the columns that it adds to the input's."""

    def needs_all_rows(self, frame: pl.LazyFrame) -> bool:
        """Tell whether it must `cut` all rows at once, and so cannot stream them."""
        return False

    def cut(self, frame: pl.DataFrame, n_rows: int) -> Iterable[tuple[pl.DataFrame, pl.Series]]:
        """Cut rows into parts, each with its rows' positions."""
        return with_positions(slices(frame, n_rows))


@dataclass(frozen=True, eq=False)
class Inspect(Step):
    """No result: the rows are only counted."""

    keeps_columns: ClassVar[bool] = False

    def added_names(self) -> list[str]:
        return []


@dataclass(frozen=True, eq=False)
class RowStep(Step):
    """A result in which each row has rows of its own, so that blocks' results are stacked."""

    @property
    def copies(self) -> int:
        """The number of rows that it gives for each row, or for each pair if it expands."""
        return 1

    @abstractmethod
    def result(self, block: Block, batch: Batch) -> pl.DataFrame:
        """Return the result for a block."""

    def weight_out(self, block: Block, batch: Batch, result: pl.DataFrame) -> float:
        """Measure the survey weight that a block's result holds."""
        return float(self.model.weights_of(result).sum()) / self.copies


def as_column(name: str, values: Array, may_have_nan: bool = True) -> pl.Series:
    """Wrap probabilities, with null for the NaN of a failure."""
    return pl.Series(name, values, nan_to_null=may_have_nan)


@dataclass(frozen=True, eq=False)
class Expand(RowStep):
    """A row per candidate, with every method's probability."""

    expands: ClassVar[bool] = True
    pruning: Pruning | None = None

    @property
    def methods(self) -> list[str]:
        return list(self.model.scorers)

    def added_names(self) -> list[str]:
        return [
            names.INDEX,
            *self.code_names,
            names.REPEATS,
            *map(names.weight_column, self.methods),
        ]

    @cached
    def _by_link(self) -> pl.DataFrame:
        """The columns that depend on the link alone."""
        links = self.model.links
        priors = {
            names.weight_column(name): scorer.prior.probability
            for name, scorer in self.model.scorers.items()
            if scorer.evidence is None
        }
        codes = self.code_columns(np.arange(len(links)))
        return pl.DataFrame({names.REPEATS: links.table["k"], **priors}).hstack(codes)

    def result(self, block: Block, batch: Batch) -> pl.DataFrame:
        row = pl.Series(owners(batch.start))
        added = gather(self._by_link, batch.link)
        columns = {column.name: column for column in added}
        for name, scorer in self.model.scorers.items():
            if scorer.evidence is not None:
                scores = batch.predicted(scorer)
                column = names.weight_column(name)
                columns[column] = as_column(column, scores.probability, scores.failed is not None)
        added = pl.DataFrame([columns[name] for name in self.added_names()[1:]])
        if self.pruning is not None:
            kept, added = self.pruning.apply(added, batch.start, names.weight_column(self.method))
            row = row.gather(kept)
        position = block.position.rename(names.INDEX)
        own = block.frame.with_columns(position) if self.keeps_columns else position.to_frame()
        return own[row].hstack(added)

    def weight_out(self, block: Block, batch: Batch, result: pl.DataFrame) -> float:
        return float(
            (result[names.weight_column(self.method)] * self.model.weights_of(result)).sum()
        )


@dataclass(frozen=True, eq=False)
class Candidates(Expand):
    """Only the columns that `Expand` adds, for callers that repeat the rows themselves."""

    keeps_columns: ClassVar[bool] = False


@dataclass(frozen=True, eq=False)
class Probabilities(RowStep):
    """Each pair's row, code and probability by one method, and nothing else."""

    expands: ClassVar[bool] = True
    keeps_columns: ClassVar[bool] = False

    def added_names(self) -> list[str]:
        return []

    def result(self, block: Block, batch: Batch) -> pl.DataFrame:
        probability = batch.predicted(self.model.scorers[self.method]).probability
        position = block.position.gather(owners(batch.start)).rename(names.INDEX)
        code = self.code_columns(batch.link)[0]
        return pl.DataFrame([position, code, as_column("probability", probability)])


@dataclass(frozen=True, eq=False)
class Predict(RowStep):
    """A row per row, with its best code."""

    def added_names(self) -> list[str]:
        return [*self.code_names, names.CONFIDENCE, names.METHOD]

    def choose(self, batch: Batch) -> tuple[Array, Array]:
        """Return the link chosen for each row, and its probability."""
        scorer = self.model.scorers[self.method]
        if scorer.evidence is None and len(batch) > self.model.links.n_groups:
            best = np.empty(batch.links.n_groups, np.int64)
            pick_best(scorer.prior.probability, batch.links.start, best)
            link = best[batch.group]
            return link, scorer.prior.probability[link]
        pair = batch.best(scorer)
        return batch.link_at(pair), batch.predicted(scorer).probability[pair]

    def chosen_columns(
        self, batch: Batch, link: Array, confidence: Array, row: Array | slice = slice(None)
    ) -> list[pl.Series]:
        """Return the code, its probability and who decided, for the links chosen for some rows."""
        model = self.model
        decider = deciders(model, batch, self.method)[row]
        confidence *= model.scorers[self.method].coverage(batch)[row]
        link[decider == FAILED] = len(model.links) - 1  # The last link leads to the null code.
        labels = [*DECIDERS[:BY_METHOD], model.scorers[self.method].label or self.method]
        return [
            *self.code_columns(link),
            as_column(names.CONFIDENCE, confidence, model.on_fail == "na"),
            pl.Series(names.METHOD, labels).gather(decider),
        ]

    def result(self, block: Block, batch: Batch) -> pl.DataFrame:
        return block.frame.hstack(self.chosen_columns(batch, *self.choose(batch)))


@dataclass(frozen=True, eq=False)
class Rank(Predict):
    """A row for each of a row's `top` codes. Beyond the first, none with probability 0."""

    top: int = 1

    @property
    def copies(self) -> int:
        return min(self.top, int(self.model.links.size.max()))

    @property
    def visits_pairs(self) -> bool:
        return True

    def added_names(self) -> list[str]:
        return [*super().added_names(), names.RANK]

    def result(self, block: Block, batch: Batch) -> pl.DataFrame:
        scorer = self.model.scorers[self.method]
        probability = batch.predicted(scorer).probability
        left, pair = probability.copy(), np.empty((self.copies, len(batch)), np.int64)
        is_kept, pair[0] = np.ones(pair.shape, bool), batch.best(scorer)
        for rank in range(1, self.copies):
            left[pair[rank - 1]] = 0
            pick_best(left, batch.start, pair[rank])
            is_kept[rank] = left[pair[rank]] > 0
        row, ranks = np.nonzero(is_kept.T)
        chosen = pair[ranks, row]
        added = self.chosen_columns(batch, batch.link[chosen], probability[chosen], row)
        return gather(block.frame, row).hstack([*added, pl.Series(names.RANK, ranks + 1, pl.Int32)])

    def weight_out(self, block: Block, batch: Batch, result: pl.DataFrame) -> float:
        return float(self.model.weights_of(result).filter(result[names.RANK] == 1).sum())


@dataclass(frozen=True, eq=False)
class Draw(Predict):
    """A row per row, with a code sampled from its probabilities."""

    seed: int = 0

    @property
    def visits_pairs(self) -> bool:
        return True

    def choose(self, batch: Batch) -> tuple[Array, Array]:
        probability = batch.predicted(self.model.scorers[self.method]).probability
        return self._sample(batch, probability, "draw")

    def _sample(self, batch: Batch, probability: Array, lottery: str) -> tuple[Array, Array]:
        pair = np.empty(len(batch), np.int64)
        pick_random(probability, batch.start, uniform(batch.keys, self.seed, lottery), pair)
        return batch.link_at(pair), probability[pair]


def unknown_error(method: str) -> str:
    """Say that a method's weights come without their error."""
    return (
        f"The method {method!r} of this model cannot say how far off its weights may be. Only "
        "auto can, in a model that this version has fitted."
    )


@dataclass(frozen=True, eq=False)
class Impute(Draw):
    """Several rows per row, whose codes are each sampled from another draw of the model."""

    imputations: int = 1

    def __post_init__(self) -> None:
        if np.isnan(self.model.scorers[self.method].prior.errors(self.model.links)[:, 0]).any():
            raise InputError(
                f"{unknown_error(self.method)} Proper imputations need that: fit with auto, or "
                "draw with several seeds, which takes the weights as exact."
            )

    @property
    def copies(self) -> int:
        return self.imputations

    def added_names(self) -> list[str]:
        return [*super().added_names(), names.INDEX, names.IMPUTATION]

    @cached
    def _scorers(self) -> list[Scorer]:
        scorer, links = self.model.scorers[self.method], self.model.links
        return [
            scorer.redrawn(links, np.random.default_rng([self.seed, number]))
            for number in range(self.imputations)
        ]

    def choose(self, batch: Batch) -> tuple[Array, Array]:
        chosen = (
            self._sample(batch, batch.predict(scorer).probability, f"imputation {number}")
            for number, scorer in enumerate(self._scorers)
        )
        link, probability = (np.column_stack(own).ravel() for own in zip(*chosen, strict=True))
        return link, probability

    def result(self, block: Block, batch: Batch) -> pl.DataFrame:
        row = np.arange(len(batch), dtype=np.uint32).repeat(self.imputations)
        number = np.tile(np.arange(1, self.imputations + 1, dtype=np.int32), len(batch))
        index = block.position.gather(row).rename(names.INDEX)
        added = self.chosen_columns(batch, *self.choose(batch), row)
        added += [index, pl.Series(names.IMPUTATION, number)]
        return gather(block.frame, row).hstack(added)


@dataclass(frozen=True, eq=False)
class Explain(RowStep):
    """A row per candidate, with its score and the terms of that score."""

    expands: ClassVar[bool] = True
    keeps_columns: ClassVar[bool] = False

    def added_names(self) -> list[str]:
        return []

    def result(self, block: Block, batch: Batch) -> pl.DataFrame:
        scorer = self.model.scorers[self.method]
        probability = batch.predicted(scorer).probability
        terms = scorer.explain(batch)
        decision = safe_log(probability) - safe_log(np.maximum(1 - probability, 0))
        columns = {
            "score": terms.pop("score"),
            "probability": probability,
            "decision": decision,
            **terms,
        }
        texts = [column_of(block.frame, own.name) for own in block.encoder.named("text")]
        words = scorer.evidence.words(batch, texts) if scorer.evidence else None
        return pl.DataFrame(
            [
                block.position.gather(owners(batch.start)).rename(names.INDEX),
                *self.code_columns(batch.link),
                *(as_column(name, values) for name, values in columns.items()),
                *([] if words is None else [words]),
            ]
        )

    def weight_out(self, block: Block, batch: Batch, result: pl.DataFrame) -> float:
        weight = self.model.weights_of(block.frame).gather(owners(batch.start))
        return float((result["probability"] * weight).sum())
