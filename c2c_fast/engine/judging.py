"""Score methods against known codes, gathering the sums that a `Report` is made of."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import polars as pl

from c2c_fast.encoding.links import Links
from c2c_fast.encoding.text import row_keys
from c2c_fast.engine.account import Account
from c2c_fast.engine.fitted import Fitted
from c2c_fast.engine.run import block_size, cut_blocks
from c2c_fast.kernels import Array
from c2c_fast.kernels.judging import reduce_rows
from c2c_fast.methods.base import Batch
from c2c_fast.metrics.formulas import METRICS
from c2c_fast.report.build import COMPARED, Figures, build_report
from c2c_fast.report.report import Report
from c2c_fast.tables.frames import gather
from c2c_fast.tables.threads import map_in_threads

_CONFIDENCE_BINS, _WEIGHT_BINS = 10, 20


@dataclass(frozen=True)
class Cases:
    """Test rows, each within one group. Under a crosswalk a row is a case of several groups."""

    row: Array  # its position in the frame
    group: Array  # in the fitted links
    true_link: Array  # in the fitted links, or -1 if the true code is no candidate
    report_group: Array  # in the report's links
    report_code: Array  # the true code, in the report's links
    weight: Array

    def __getitem__(self, some: slice) -> "Cases":
        return Cases(*(getattr(self, each.name)[some] for each in fields(self)))


class Judge:
    """Collects figures on the rows of one frame, over any number of splits."""

    def __init__(self, frame: pl.DataFrame, links: Links) -> None:
        """`links` numbers the report's groups and codes; each split's model has its own."""
        self.frame, self.links = frame, links
        self._figures: dict[str, list[Figures]] = defaultdict(list)
        self._cases: list[Cases] = []

    def add(self, fitted: Fitted, cases: Cases, account: Account) -> None:
        """Score every fitted method on some cases."""
        targets = self.links.targets
        # The null code gets a place of its own, apart from true codes that the model never saw.
        link_code = np.append(targets.find(fitted.links.targets.codes), len(targets) + 1)[
            fitted.links.code
        ]
        used = [
            name for name in (fitted.id, *fitted.encoder.columns) if name and name in self.frame
        ]
        frame = self.frame.select(pl.selectors.by_name(*dict.fromkeys(used)))

        def judge_block(some: slice) -> dict[str, Figures]:
            own = cases[some]
            batch = fitted.batch(lambda: gather(frame, own.row), own.group, own.row, fitted.encoder)
            figures = {
                name: self._measure(fitted, name, batch, own, link_code) for name in fitted.scorers
            }
            account.add_failures(batch, fitted.scorers)
            return figures

        blocks = cut_blocks(fitted.links.size[cases.group], block_size(fitted.scorers.values()))
        for figures in map_in_threads(judge_block, blocks):
            for name, own in figures.items():
                self._figures[name].append(own)
        self._cases.append(cases)

    def _measure(
        self, fitted: Fitted, name: str, batch: Batch, cases: Cases, link_code: Array
    ) -> Figures:
        scorer, n_codes = fitted.scorers[name], len(self.links.targets) + 2
        rows, expected = np.empty((5, len(batch))), np.zeros(len(link_code))
        calibration, histogram = np.zeros((3, _CONFIDENCE_BINS)), np.zeros(_WEIGHT_BINS)
        # The naive rule guesses at random, so it is right as often as its probability says.
        best = np.full(len(batch), -1) if name == "naive" else batch.best(scorer)
        reduce_rows(
            batch.scored(scorer).probability, batch.first, batch.start, best, cases.true_link,
            fitted.links.is_dead_end[batch.group], cases.weight,
            rows, expected, calibration, histogram,
        )  # fmt: skip
        columns = dict(zip(("weight", "p", "hit", "squares", "confidence"), rows, strict=True))
        losses = pl.DataFrame({"number": cases.report_group, **columns}).select(
            "number", "weight", "confidence", **METRICS
        )
        scored = losses if columns["weight"].all() else losses.filter(pl.col("weight") > 0)
        by_group = (
            scored.with_columns(pl.exclude("number", "weight") * pl.col("weight"))
            .group_by("number")
            .agg(pl.all().sum(), n_test=pl.len())
        )
        surplus = np.bincount(link_code, expected, n_codes) - np.bincount(
            cases.report_code, rows[0], n_codes
        )
        compared = np.array([losses[metric].to_numpy() for metric in COMPARED], np.float32)
        return Figures(scorer.complexity, by_group, compared, surplus, calibration, histogram)

    def report(
        self, groups: pl.DataFrame, id: str | None, design: str, notes: Sequence[str]
    ) -> Report:
        """Make the report, with standard errors clustered by `id` or else by row."""
        row = np.concatenate([cases.row for cases in self._cases])
        weight = np.concatenate([cases.weight for cases in self._cases])
        is_tested = np.zeros(self.frame.height, bool)
        is_tested[row] = True
        unit = (np.cumsum(is_tested) - 1)[row]
        if id is not None and id in self.frame:
            keys = row_keys(np.flatnonzero(is_tested), self.frame[id].filter(is_tested))
            unit = np.unique(keys, return_inverse=True)[1][unit]
        figures = {name: Figures.merge(parts) for name, parts in self._figures.items()}
        return build_report(groups, figures, weight, unit, design, tuple(notes))


def list_groups(links: Links, n_train: Array | None, status: Sequence[str] | Array) -> pl.DataFrame:
    """Describe every group, the one for unknown codes too, for `Judge.report`."""
    return pl.DataFrame(
        {
            "number": np.arange(links.n_groups, dtype=np.int32),
            "group": links.sources.with_null,
            "k": np.where(links.is_dead_end, 0, links.size),
            "n_train": pl.Series(
                [None] * links.n_groups if n_train is None else n_train, dtype=pl.Int64
            ),
            "status": pl.Series(list(status), dtype=pl.String),
        }
    )
