"""Two models as one: probabilities multiply along each path, and add up by the last code."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.fields import Encoder
from c2c_fast.fit.state import ModelState
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import add_by_link, offsets, owners, ranges, ratio
from c2c_fast.methods.scorer import Batch, Evidence, Prediction, Scorer
from c2c_fast.parallel.memory import require_memory
from c2c_fast.priors.margins import Prior
from c2c_fast.priors.uncertainty import require_draws_room

_MOST_PATHS = 1 << 21


@dataclass(frozen=True, eq=False)
class _Paths:
    """The first model's link `l` starts the paths `start[l]:start[l + 1]`."""

    models: tuple[ModelState, ModelState]
    onward: Array  # per first link: the second model's group
    start: Array
    steps: tuple[Array, Array]  # per path: its link in each model
    link: Array  # per path: the link that it amounts to
    links: Links

    @classmethod
    def of(cls, first: ModelState, second: ModelState) -> "_Paths":
        before, after = first.links, second.links
        onward = after.sources.find(before.targets.with_null)[before.code]
        start = offsets(after.size[onward])
        require_memory(
            80 * start[-1],
            f"Following {start[-1]:,} paths through two crosswalks",
            "Join them first, with Crosswalk.then.",
        )
        steps = owners(start), ranges(after.start[onward], start)
        ends = pl.DataFrame({"group": before.group[steps[0]], "code": after.code[steps[1]]})
        table = ends.unique().sort("group", "code")
        numbered = ends.join(table.with_row_index(), ends.columns, maintain_order="left")
        links = Links.of_table(before.sources, after.targets, table, dual_coded=False)
        return cls((first, second), onward, start, steps, numbered["index"].to_numpy(), links)

    def shares(self, priors: tuple[Prior, Prior]) -> Array:
        """Return each path's share of its group."""
        return np.asarray(
            priors[0].probability[self.steps[0]] * priors[1].probability[self.steps[1]]
        )

    def averaging(self, priors: tuple[Prior, Prior]) -> Array:
        """Return each path's part of its link."""
        share = self.shares(priors) + 1e-300
        return ratio(share, np.bincount(self.link, share)[self.link])


@dataclass(frozen=True, eq=False)
class _ChainedPosterior:
    paths: _Paths
    priors: tuple[Prior, Prior]

    def draw_errors(self) -> Array:
        from scipy.sparse import csr_array

        paths, part = self.paths, self.paths.averaging(self.priors)
        require_draws_room(paths.links)
        first, second = (
            csr_array((part, (paths.link, step)), (len(paths.links), len(model.links)))
            @ prior.errors(model.links)
            for model, prior, step in zip(paths.models, self.priors, paths.steps, strict=True)
        )
        # Where all paths lead to one code, it does not matter how little is known of them.
        has_choice = paths.links.size[paths.links.group] > 1
        return np.where(has_choice[:, None], first + second, 0)


@dataclass(frozen=True, eq=False)
class _ChainedEvidence(Evidence):
    """Each model's scorer, on a prior of its own."""

    paths: _Paths
    scorers: tuple[Scorer, Scorer]

    @property
    def complexity(self) -> int:  # type: ignore[override]
        return max(own.complexity for own in self.scorers)

    @property
    def label(self) -> str | None:  # type: ignore[override]
        return self.scorers[0].label or self.scorers[1].label

    @property
    def random_ties(self) -> bool:  # type: ignore[override]
        return any(own.evidence and own.evidence.random_ties for own in self.scorers)

    @property
    def reads(self) -> tuple[str, ...]:
        return (*self.scorers[0].reads, *self.scorers[1].reads)

    @property
    def is_groupwise(self) -> bool:
        return any(own.is_groupwise for own in self.scorers)

    def columns(self, encoder: Encoder) -> set[str]:
        stages = zip(self.paths.models, self.scorers, strict=True)
        choosing = [
            own.columns(model.encoder) for model, own in stages if model.links.size.max() > 1
        ]
        return set.intersection(*choosing) if choosing else set()

    def rescaled(self, encoder: Encoder) -> set[str]:
        stages = zip(self.paths.models, self.scorers, strict=True)
        return {name for model, own in stages for name in own.rescaled(model.encoder)}

    def variance(self) -> Array:
        paths, (first, second) = self.paths, self.scorers
        by_path = sum(
            own.variance(model.links)[step]
            for model, own, step in zip(paths.models, self.scorers, paths.steps, strict=True)
        )
        return np.bincount(paths.link, by_path * paths.averaging((first.prior, second.prior)))

    def redrawn(self, links: Links, random: np.random.Generator) -> "_ChainedEvidence":
        stages = zip(self.paths.models, self.scorers, strict=True)
        first, second = (own.redrawn(model.links, random) for model, own in stages)
        return replace(self, scorers=(first, second))

    def update(self, prior: Prior, batch: Batch) -> Prediction:
        paths = self.paths
        before, whole = (
            model.batch(batch.frame, batch.group, batch.position, model.encoder.only(own.reads))
            for model, own in zip(paths.models, self.scorers, strict=True)
        )
        # If only one model reads evidence, the batch's encoder is its own.
        if not all(own.evidence for own in self.scorers):
            (before if self.scorers[0].evidence else whole).rows = batch.rows
        first = before.predict(self.scorers[0])
        probability, flags = np.zeros(batch.start[-1]), np.zeros((2, len(batch)), bool)
        cause = _note(first, np.arange(len(batch)), flags)
        if self.scorers[1].evidence is None and len(paths.link) == len(before.links):
            # The second model only renames, as for a level. A row of NaN stays one.
            add_by_link(first.probability, before.pairs, paths.link, batch.pairs, probability)
            return Prediction(probability, flags[0], flags[1] if cause else None, cause)
        row_of = owners(before.start)
        reached = offsets(np.diff(paths.start)[before.link])
        cuts = np.searchsorted(reached, np.arange(0, reached[-1], _MOST_PATHS))
        for low, high in itertools.pairwise([*cuts.tolist(), len(row_of)]):
            link, row = before.link[low:high], row_of[low:high]
            after = whole.regrouped(row, paths.onward[link])
            second = after.predict(self.scorers[1])
            cause = _note(second, row, flags) or cause
            pair = paths.link[ranges(paths.start[link], after.start)].astype(np.intp)
            pair += np.repeat(batch.start[row] - batch.first[row], after.size)
            along = second.probability * np.repeat(first.probability[low:high], after.size)
            np.add.at(probability, pair, along)
        if np.isnan(probability.sum()):  # A row's probabilities are null together.
            is_null = np.isnan(np.add.reduceat(probability, batch.start[:-1]))
            probability[np.repeat(is_null, batch.size)] = np.nan
        return Prediction(probability, flags[0], flags[1] if cause else None, cause)


def _note(prediction: Prediction, row: Array, flags: Array) -> str:
    """Mark the rows that were informed and those that failed. Return the cause of any failure."""
    for marks, own in zip(flags, (prediction.informed, prediction.failed), strict=True):
        if own is not None:
            marks[row[own]] = True
    return "" if prediction.failed is None else prediction.cause


def chain(first: ModelState, second: ModelState) -> ModelState:
    """Return the model that gives the `first` one's rows the `second` one's codes."""
    paths = _Paths.of(first, second)

    def scorer(name: str) -> Scorer:
        own = first.scorers[name], second.scorers[name]
        priors = own[0].prior, own[1].prior
        prior = Prior(
            np.bincount(paths.link, paths.shares(priors)),
            posterior=_ChainedPosterior(paths, priors),
            coverage=priors[0].coverage,
        )
        has_evidence = own[0].evidence or own[1].evidence
        return Scorer(prior, _ChainedEvidence(paths, own) if has_evidence else None)

    fields = {
        name: tuple({c.name: c for m in (first, second) for c in m.encoder[name].columns}.values())
        for name in first.encoder.fields
    }
    scorers = {name: scorer(name) for name in first.scorers}
    return replace(first, links=paths.links, encoder=Encoder.of(fields), scorers=scorers)
