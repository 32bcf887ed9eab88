"""Carry rows across one revision of a study, or across several in turn."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from c2c_fast.encoding.text import Vocabulary
from c2c_fast.engine import names
from c2c_fast.engine.account import Account
from c2c_fast.engine.fitted import Fitted
from c2c_fast.engine.run import Run
from c2c_fast.kernels import Array
from c2c_fast.tables.frames import gather


@dataclass(frozen=True)
class Panel:
    """The code that each person has on the other side of a revision."""

    id: str
    ids: Vocabulary
    code: Array  # per id; the last entry is the null code, for persons not seen there


@dataclass
class Crossing:
    """One run's way across one revision. Results have the columns of `Candidates`."""

    run: Run
    panel: Panel | None
    account: Account = field(init=False)
    panel_counts: list[Counter[str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.account = Account(self.run.fitted)

    def candidates(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the candidates of rows, indexed by their place in `rows`."""
        fitted = self.run.fitted
        place = pl.Series(np.arange(rows.height, dtype=np.uint32))
        if self.panel is None:
            return self._modelled(rows, place)
        code = self.panel.code[self.panel.ids.find(rows[self.panel.id])]
        link = fitted.links.find(fitted.links.match_groups(rows, fitted.source)[0], code)
        is_own = link >= 0
        n_seen = int((code < len(fitted.links.targets)).sum())
        self.panel_counts.append(Counter(own=int(is_own.sum()), changed=n_seen - int(is_own.sum())))
        own = certain(fitted, place.filter(is_own), fitted.links.code_text.gather(link[is_own]))
        return in_order([own, self._modelled(rows.filter(~is_own), place.filter(~is_own))])

    def _modelled(self, rows: pl.DataFrame, place: pl.Series) -> pl.DataFrame:
        return pl.concat(self.run.streamed([(rows, place)], self.account))


def certain(fitted: Fitted, place: pl.Series, codes: pl.Series) -> pl.DataFrame:
    """Give each row one code, with probability 1 by every method."""
    return pl.DataFrame({names.INDEX: place, names.CODE: codes}).with_columns(
        pl.lit(1, pl.Int32).alias(names.REPEATS),
        *(pl.lit(1.0).alias(names.weight_column(name)) for name in fitted.scorers),
    )


def in_order(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Merge the candidates of different rows."""
    whole = pl.concat(parts)
    return whole if whole[names.INDEX].is_sorted() else whole.sort(names.INDEX, maintain_order=True)


def carry(rows: pl.DataFrame, crossings: Sequence[Crossing]) -> pl.DataFrame:
    """Cross revisions in turn: probabilities multiply along a path, and add up by final code."""
    result = crossings[0].candidates(rows)
    shares = names.weight_columns(result.columns)
    for crossing in crossings[1:]:
        paths, ended = (
            result.filter(test)
            for test in (pl.col(names.CODE).is_not_null(), pl.col(names.CODE).is_null())
        )
        onward = rows[paths[names.INDEX]].with_columns(
            paths[names.CODE].rename(str(crossing.run.fitted.source))
        )
        step = crossing.candidates(onward)
        before = gather(paths, step[names.INDEX].to_numpy())
        longer = step.with_columns(
            before[names.INDEX], *(step[name] * before[name] for name in shares)
        )
        # A null share, from on_fail="na", must stay null in the sum.
        sums = pl.col(shares).fill_null(np.nan).sum().fill_nan(None)
        result = (
            pl.concat([longer, ended])
            .group_by(names.INDEX, names.CODE)
            .agg(sums)
            .sort(names.INDEX, names.CODE, nulls_last=True)
            .with_columns(pl.len().over(names.INDEX).cast(pl.Int32).alias(names.REPEATS))
            .select(result.columns)
        )
    return result
