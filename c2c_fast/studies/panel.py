"""Persons who are seen on both sides of a revision take their own code from the other side."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import polars as pl

from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.fields import Encoder
from c2c_fast.encoding.text import Vocabulary, as_text
from c2c_fast.errors import InputError, counted, logger
from c2c_fast.fit.state import ModelState
from c2c_fast.kernels import Array
from c2c_fast.methods.scorer import Batch, Evidence, Prediction, Scorer
from c2c_fast.parallel.streams import collect
from c2c_fast.priors.margins import Prior


@dataclass(frozen=True)
class Panel:
    """The code that each person has on the wanted side of a revision."""

    ids: Vocabulary
    code: Array  # per id; the last entry is the null code, for persons not seen there

    @classmethod
    def of(
        cls, model: ModelState, rows: pl.LazyFrame, time: str, wanted: Sequence[list[Any]]
    ) -> "Panel":
        """Find each person's code in the first of the `wanted` waves that has them."""
        roles = {"id": str(model.id), "period": time, "code": model.target}
        table = collect(
            rows.select(pl.selectors.by_name(name).alias(role) for role, name in roles.items())
        )
        table = table.with_columns(as_text(table["id"])).drop_nulls("id")
        repeats = table.filter(pl.struct("id", "period").is_duplicated())
        if repeats.height:
            raise InputError(
                f"Column {model.id!r} repeats within a wave, as {repeats['id'][0]!r} does in "
                f"{repeats['period'][0]!r}, so a person's code there is unclear. Keep a row per "
                "person and wave, or pass panel=False."
            )
        periods = list(itertools.chain(*wanted))
        nearest = pl.concat([table.clear(), *(table.filter(period=own) for own in periods)])
        nearest, targets = nearest.unique("id", keep="first"), model.links.targets
        panel = cls(
            Vocabulary(nearest["id"]), np.append(targets.find(nearest["code"]), len(targets))
        )
        is_wanted = table["period"].is_in(pl.Series(periods, dtype=table["period"].dtype).implode())
        panel._report(model.links, table.filter(~is_wanted))
        return panel

    def _report(self, links: Links, others: pl.DataFrame) -> None:
        code = self.code[self.ids.find(others["id"])]
        n_own = int((links.find(links.sources.find(others["code"]), code) >= 0).sum())
        logger.info(
            "Panel: %s took the person's own code. For %s no link allows it: a change of job, "
            "recoded like anyone else.",
            counted(n_own, "row"),
            counted(int((code < len(links.targets)).sum()) - n_own, "row"),
        )

    def added_to(self, model: ModelState) -> ModelState:
        """Return the model with every method overruled by persons' own codes."""
        scorers = {
            name: Scorer(own.prior, _OwnCode(self, own, model.links))
            for name, own in model.scorers.items()
        }
        return replace(model, scorers=scorers)


@dataclass(frozen=True, eq=False)
class _OwnCode(Evidence):
    complexity: ClassVar[int] = 7
    panel: Panel
    scorer: Scorer  # for everyone else
    links: Links

    @property
    def reads(self) -> tuple[str, ...]:
        return self.scorer.reads

    @property
    def is_groupwise(self) -> bool:
        return self.scorer.is_groupwise

    def columns(self, encoder: Encoder) -> set[str]:
        return self.scorer.columns(encoder)

    def variance(self) -> Array:
        return self.scorer.variance(self.links)

    def redrawn(self, links: Links, random: np.random.Generator) -> "_OwnCode":
        return replace(self, scorer=self.scorer.redrawn(links, random))

    def update(self, prior: Prior, batch: Batch) -> Prediction:
        own, ids = batch.predict(self.scorer), batch.ids()
        assert ids is not None
        link = batch.links.find(batch.group, self.panel.code[self.panel.ids.find(ids)])
        is_own = link >= 0
        own.probability[np.repeat(is_own, batch.size)] = 0
        own.probability[(link - batch.first + batch.start[:-1])[is_own]] = 1
        failed = None if own.failed is None else own.failed & ~is_own
        return replace(
            own,
            informed=None if own.informed is None else own.informed | is_own,
            failed=failed if failed is not None and failed.any() else None,
        )
