"""Score methods against known codes, gathering the sums that a `Report` is made of."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import polars as pl

from c2c_fast.apply import names
from c2c_fast.apply.blocks import Block, Part, map_blocks
from c2c_fast.apply.diagnostics import Diagnostics
from c2c_fast.crosswalk.groups import Links
from c2c_fast.crosswalk.levels import cut_codes
from c2c_fast.encoding.codes import as_codes
from c2c_fast.encoding.frames import (
    column_of,
    empty_columns,
    read_weights,
    require_column,
    require_numeric,
)
from c2c_fast.encoding.text import row_keys
from c2c_fast.errors import InputError, counted
from c2c_fast.evaluate.report import Report
from c2c_fast.evaluate.tables import COMPARED, OK, MetricSums, build_tables, misplaced_in_rows
from c2c_fast.fit.relabel import at_level, keeping_rows
from c2c_fast.fit.state import ModelState
from c2c_fast.kernels import Array
from c2c_fast.kernels.metrics import Summaries, Truths, reduce_rows
from c2c_fast.methods.scorer import Batch
from c2c_fast.metrics.formulas import METRICS

_CONFIDENCE_BINS, _WEIGHT_BINS = 100, 20


@dataclass(frozen=True)
class Cases:
    """Test rows, each within one group. Under a crosswalk a row is a case of several groups."""

    row: Array  # its position in the frame
    group: Array  # in the fitted links
    true_link: Array  # in the fitted links, or -1 if the true code is no candidate
    report_group: Array  # in the report's links
    report_code: Array  # the true code, in the report's links
    weight: Array
    squares: Array  # of the weights, which differ from the weight's once cases are merged

    def __getitem__(self, some: slice | Array) -> "Cases":
        return Cases(*(getattr(self, each.name)[some] for each in fields(self)))

    def as_part(self, frame: pl.DataFrame, model: ModelState) -> Part:
        """Return the cases' rows, in the columns that the model reads."""
        used = [name for name in (model.id, *model.encoder.columns) if name and name in frame]
        narrow = frame.select(pl.selectors.by_name(*dict.fromkeys(used)))
        return Part(narrow, pl.Series(self.row), self.group, is_indexed=True)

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
        weight, squares = (
            np.bincount(place, own).astype(np.float64) for own in (self.weight, self.squares)
        )
        return replace(self[example], weight=weight, squares=squares), count[count > 0], place


def judge_cases(
    model: ModelState, method: str, batch: Batch, cases: Cases
) -> tuple[pl.DataFrame, Summaries]:
    """Return each case's numbers for `METRICS`, and sums over all. A failed case has weight 0."""
    scorer, rows = model.scorers[method], np.empty((5, len(batch)))
    summaries = Summaries(
        np.zeros(len(model.links)),
        np.zeros(len(model.links)),
        np.zeros((3, _CONFIDENCE_BINS)),
        np.zeros(_WEIGHT_BINS),
    )
    # The naive rule guesses at random, so it is right as often as its probability says.
    best = np.full(len(batch), -1) if method == "naive" else batch.best(scorer)
    truths = Truths(cases.true_link, best, scorer.coverage(batch), cases.weight, cases.squares)
    reduce_rows(batch.predicted(scorer).probability, batch.pairs, truths, rows, summaries)
    columns = ("weight", "p", "hit", "squares", "confidence")
    return pl.DataFrame(dict(zip(columns, rows, strict=True))), summaries


class Evaluator:
    """Collects figures on the rows of one frame, over any number of splits."""

    def __init__(self, frame: pl.DataFrame, links: Links) -> None:
        """`links` numbers the report's groups and codes; each split's model has its own."""
        self.frame, self.links = frame, links
        self._figures: dict[str, list[MetricSums]] = defaultdict(list)
        self._cases: list[Cases] = []

    def add(self, model: ModelState, cases: Cases, diagnostics: Diagnostics) -> None:
        """Score every fitted method on some cases."""
        priors = [name for name, scorer in model.scorers.items() if scorer.evidence is None]
        models = [name for name in model.scorers if name not in priors]
        merged, count, place = cases.merged(len(model.links))
        figures = {
            name: replace(own, losses=own.losses.take(place, axis=1))
            for name, own in self._measure_all(model, priors, merged, count, diagnostics).items()
        }
        if models:
            figures |= self._measure_all(model, models, cases, np.ones_like(place), diagnostics)
        for name in model.scorers:
            self._figures[name].append(figures[name])
        self._cases.append(cases)

    def _measure_all(
        self,
        model: ModelState,
        methods: list[str],
        cases: Cases,
        count: Array,
        diagnostics: Diagnostics,
    ) -> dict[str, MetricSums]:
        targets = self.links.targets
        # The null code gets a place of its own, apart from true codes that the model never saw.
        link_code = np.append(targets.find(model.links.targets.codes), len(targets) + 1)
        link_code = link_code[model.links.code]

        def measure(block: Block, batch: Batch) -> list[MetricSums]:
            own, n_cases = cases[block.span], count[block.span]
            return [self._measure(model, name, batch, own, n_cases, link_code) for name in methods]

        blocks = map_blocks(
            measure, [cases.as_part(self.frame, model)], model, methods, diagnostics
        )
        return dict(zip(methods, map(MetricSums.merge, zip(*blocks, strict=True)), strict=True))

    def _measure(
        self,
        model: ModelState,
        name: str,
        batch: Batch,
        cases: Cases,
        count: Array,
        link_code: Array,
    ) -> MetricSums:
        n_codes = len(self.links.targets) + 2
        reduced, summaries = judge_cases(model, name, batch, cases)
        weight = reduced["weight"]
        losses = reduced.select("confidence", **METRICS)
        weighted = losses.with_columns(pl.all() * weight).with_columns(
            weight, number=cases.report_group, n_test=count
        )
        if not weight.to_numpy().all():
            weighted = weighted.filter(pl.col("weight") > 0)
        true_weight = np.bincount(cases.report_code, weight.to_numpy(), n_codes)
        unlinked = cases[(cases.true_link < 0) & (weight.to_numpy() > 0)]
        return MetricSums(
            model.scorers[name].complexity,
            weighted.group_by("number").sum(),
            np.array([losses[metric].to_numpy() for metric in COMPARED], np.float32),
            np.bincount(link_code, summaries.expected, n_codes) - true_weight,
            np.bincount(link_code, summaries.chance, n_codes)
            + np.bincount(unlinked.report_code, unlinked.squares, n_codes),
            summaries.calibration,
            summaries.histogram,
        )

    def report(
        self,
        groups: pl.DataFrame,
        id: str | None,
        design: str,
        notes: Sequence[str],
        misplaced: Callable[[Sequence[MetricSums]], float | None] = misplaced_in_rows,
    ) -> Report:
        """Make the report, with standard errors clustered by `id` or else by row."""
        row = np.concatenate([cases.row for cases in self._cases])
        weight = np.concatenate([cases.weight for cases in self._cases])
        is_tested = np.zeros(self.frame.height, bool)
        is_tested[row] = True
        unit = (np.cumsum(is_tested) - 1)[row]
        if id is not None and id in self.frame:
            keys = row_keys(np.flatnonzero(is_tested), column_of(self.frame, id).filter(is_tested))
            unit = np.unique(keys, return_inverse=True)[1][unit]
        figures = {name: MetricSums.merge(parts) for name, parts in self._figures.items()}
        wrong = [misplaced(parts) for parts in self._figures.values()]
        tables = build_tables(groups, figures, wrong, weight, unit, design, tuple(notes))
        return Report(**vars(tables))


def list_groups(links: Links, n_train: Array | None, status: Sequence[str] | Array) -> pl.DataFrame:
    """Describe every group, the one for unknown codes too, for `Evaluator.report`."""
    titles = links.sources.titles
    return pl.DataFrame(
        {
            "number": np.arange(links.n_groups, dtype=np.int32),
            "group": links.sources.with_null,
            **({} if titles is None else {"title": titles.extend_constant(None, 1)}),
            "k": np.where(links.is_dead_end, 0, links.size),
            "n_train": pl.Series(
                [None] * links.n_groups if n_train is None else n_train, dtype=pl.Int64
            ),
            "status": pl.Series(list(status), dtype=pl.String),
        }
    )


def _known_cases(
    frame: pl.DataFrame, truth: str, methods: Iterable[str], diagnostics: Diagnostics
) -> Cases:
    """List every row that has a true code and a weight."""
    model, links = diagnostics.model, diagnostics.model.links
    names.require_unrecoded(frame.columns, [])
    model.require_columns(frame.schema, methods, empty_columns(frame))
    require_column(frame.schema, truth, "`truth`")
    if model.weight is not None:
        require_numeric(frame.schema, model.weight, "the model's `weight`")
    if truth == model.source:
        raise InputError(
            f"`truth` and `source` are both {truth!r}. Scoring needs rows with two codes: pass "
            "truth= the column of known codes. With one code per row, use Recoder.evaluate."
        )
    weight = read_weights(frame, model.weight).to_numpy()
    has_truth = (
        as_codes(column_of(frame, truth), links.targets.missing_codes).is_not_null().to_numpy()
    )
    rows = np.flatnonzero(has_truth & (weight > 0))
    if not len(rows):
        raise InputError(f"No row has a code in column {truth!r}, and a weight, to be scored on.")
    group = links.match_groups(frame, model.source)[0][rows]
    code = links.targets.find(column_of(frame, truth))[rows]
    diagnostics.add(rows_in=len(rows))
    if model.source is not None and links.is_dead_end[group].any():
        diagnostics.add_misses(
            column_of(frame, model.source).gather(rows[links.is_dead_end[group]])
        )
    return Cases(rows, group, links.find(group, code), group, code, weight[rows], weight[rows] ** 2)


def judge_rows(model: ModelState, frame: pl.DataFrame, truth: str, method: str) -> pl.DataFrame:
    """Return `judge_cases` of the rows that have a true code, and that the method can predict."""
    diagnostics = Diagnostics(model := keeping_rows(model, frame))
    cases = _known_cases(frame, truth, [method], diagnostics)

    def judge(block: Block, batch: Batch) -> pl.DataFrame:
        return judge_cases(model, method, batch, cases[block.span])[0]

    rows = pl.concat(map_blocks(judge, [cases.as_part(frame, model)], model, [method], diagnostics))
    diagnostics.announce()
    return rows.filter(pl.col("weight") > 0)


def score_model(model: ModelState, frame: pl.DataFrame, truth: str, level: int | None) -> Report:
    """Score every row that has a true code. One with no candidate scores probability 0."""
    model = keeping_rows(model, frame)
    if level is not None:
        require_column(frame.schema, truth, "`truth`")
        targets, model = model.links.targets, at_level(model, level)
        if truth != model.source:
            frame = frame.with_columns(
                cut_codes(targets.respell(column_of(frame, truth)), level).alias(truth)
            )
    links, diagnostics = model.links, Diagnostics(model)
    cases = _known_cases(frame, truth, model.scorers, diagnostics)
    evaluator = Evaluator(frame, links)
    evaluator.add(model, cases, diagnostics)
    diagnostics.announce()
    n_unlinked = int((cases.true_link < 0).sum())
    remarks = {
        "have no true code or no weight, and were left out": frame.height - len(cases.row),
        "have a true code that is no candidate, and score probability 0": n_unlinked,
    }
    notes = [f"{n:,} of {counted(frame.height, 'row')} {what}." for what, n in remarks.items() if n]
    groups = list_groups(links, None, [OK] * links.n_groups).filter(
        np.bincount(cases.group, minlength=links.n_groups) > 0
    )
    return evaluator.report(groups, model.id, f"Scored against column {truth!r}", notes)
