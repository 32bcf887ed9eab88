"""Score methods against known codes, gathering the sums that a `Report` is made of."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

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
from c2c_fast.methods.priors import PriorScorer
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

    def __getitem__(self, some: slice | Array) -> "Cases":
        return Cases(*(getattr(self, each.name)[some] for each in fields(self)))

    def merged(self, n_links: int) -> tuple["Cases", Array, Array]:
        """Merge the cases of each true link, which a prior cannot tell apart.

        Also return how many each stands for, and where each case went.
        """
        key = self.true_link.astype(np.intp)
        key[key < 0] = n_links + np.arange(np.count_nonzero(key < 0))
        count = np.bincount(key)
        place = (np.cumsum(count > 0) - 1)[key]
        example = np.empty(np.count_nonzero(count), np.intp)
        example[place] = np.arange(len(key))
        weight = np.bincount(place, self.weight).astype(np.float64)
        return replace(self[example], weight=weight), count[count > 0], place


class Judge:
    """Collects figures on the rows of one frame, over any number of splits."""

    def __init__(self, frame: pl.DataFrame, links: Links) -> None:
        """`links` numbers the report's groups and codes; each split's model has its own."""
        self.frame, self.links = frame, links
        self._figures: dict[str, list[Figures]] = defaultdict(list)
        self._cases: list[Cases] = []

    def add(self, fitted: Fitted, cases: Cases, account: Account) -> None:
        """Score every fitted method on some cases."""
        priors = [
            name for name, scorer in fitted.scorers.items() if isinstance(scorer, PriorScorer)
        ]
        models = [name for name in fitted.scorers if name not in priors]
        merged, count, place = cases.merged(len(fitted.links))
        figures = {
            name: replace(own, losses=own.losses.take(place, axis=1))
            for name, own in self._measure_all(fitted, priors, merged, count, account).items()
        }
        if models:
            figures |= self._measure_all(fitted, models, cases, np.ones_like(place), account)
        for name in fitted.scorers:
            self._figures[name].append(figures[name])
        self._cases.append(cases)

    def _measure_all(
        self, fitted: Fitted, methods: list[str], cases: Cases, count: Array, account: Account
    ) -> dict[str, Figures]:
        targets, encoder = self.links.targets, fitted.encoder
        # The null code gets a place of its own, apart from true codes that the model never saw.
        link_code = np.append(targets.find(fitted.links.targets.codes), len(targets) + 1)
        link_code = link_code[fitted.links.code]
        used = [name for name in (fitted.id, *encoder.columns) if name and name in self.frame]
        frame = self.frame.select(pl.selectors.by_name(*dict.fromkeys(used)))

        def measure_block(some: slice) -> list[Figures]:
            own = cases[some]
            batch = fitted.batch(lambda: gather(frame, own.row), own.group, own.row, encoder)
            account.add_failures(batch, methods)
            return [
                self._measure(fitted, name, batch, own, count[some], link_code) for name in methods
            ]

        most_pairs = block_size(fitted.scorers[name] for name in methods)
        blocks = map_in_threads(
            measure_block, cut_blocks(fitted.links.size[cases.group], most_pairs)
        )
        return dict(zip(methods, map(Figures.merge, zip(*blocks, strict=True)), strict=True))

    def _measure(
        self, fitted: Fitted, name: str, batch: Batch, cases: Cases, count: Array, link_code: Array
    ) -> Figures:
        scorer, n_codes = fitted.scorers[name], len(self.links.targets) + 2
        rows, expected = np.empty((5, len(batch))), np.zeros(len(link_code))
        calibration = np.zeros((3, _CONFIDENCE_BINS))
        histogram = np.zeros(_WEIGHT_BINS)
        # The naive rule guesses at random, so it is right as often as its probability says.
        best = np.full(len(batch), -1) if name == "naive" else batch.best(scorer)
        reduce_rows(
            batch.scored(scorer).probability, batch.first, batch.start, best, cases.true_link,
            fitted.links.is_dead_end[batch.group], cases.weight,
            rows, expected, calibration, histogram,
        )  # fmt: skip
        reduced = pl.DataFrame(
            dict(zip(("weight", "p", "hit", "squares", "confidence"), rows, strict=True))
        )
        losses = reduced.select("confidence", **METRICS)
        weighted = losses.with_columns(pl.all() * reduced["weight"]).with_columns(
            reduced["weight"], number=cases.report_group, n_test=count
        )
        if not rows[0].all():
            weighted = weighted.filter(pl.col("weight") > 0)
        true_weight = np.bincount(cases.report_code, rows[0], n_codes)
        return Figures(
            scorer.complexity,
            weighted.group_by("number").sum(),
            np.array([losses[metric].to_numpy() for metric in COMPARED], np.float32),
            np.bincount(link_code, expected, n_codes) - true_weight,
            calibration,
            histogram,
        )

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
