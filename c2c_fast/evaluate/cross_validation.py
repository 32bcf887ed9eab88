"""Cross-validation: fit on some rows by the usual path, and judge on the others."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from c2c_fast.apply.diagnostics import Diagnostics
from c2c_fast.crosswalk.columns import without_missing
from c2c_fast.encoding.codes import as_codes
from c2c_fast.encoding.frames import as_eager, column_of, gather, read_weights, require_column
from c2c_fast.encoding.text import row_keys
from c2c_fast.errors import InputError, LimitError, counted, listed, require_integer, require_number
from c2c_fast.evaluate.report import Report
from c2c_fast.evaluate.scoring import Cases, Evaluator, list_groups
from c2c_fast.evaluate.tables import (
    FEW_TRAINING_ROWS,
    NO_TEST_ROWS,
    OK,
    misplaced_beyond_chance,
    misplaced_in_rows,
)
from c2c_fast.fit.counts import ClassCounts, count_classes
from c2c_fast.fit.plan import fit_methods, prepare_training, require_training, training_columns
from c2c_fast.fit.settings import Settings
from c2c_fast.fit.state import ModelState
from c2c_fast.kernels import Array
from c2c_fast.kernels.hashing import uniform
from c2c_fast.methods.base import Method, Training
from c2c_fast.methods.registry import METHODS
from c2c_fast.parallel.partitions import partition
from c2c_fast.parallel.progress import track
from c2c_fast.parallel.streams import Frame, slices
from c2c_fast.parallel.threads import map_in_threads
from c2c_fast.priors.rules import FREQUENCY_RULES, RULES

_LEAST_ROWS = 5
_VERIFIED_ROWS = 500
_MOST_SPLITS = 10_000


@dataclass(frozen=True)
class Splitting:
    """How rows are divided into training and test rows."""

    test_prop: float = 0.2
    folds: int | None = None
    repeats: int = 1
    split: str | None = None

    def __post_init__(self) -> None:
        require_number("test_prop", self.test_prop, 0, 1, "()")
        require_integer("repeats", self.repeats, 1)
        if self.folds is not None:
            require_integer("folds", self.folds, 2)
        if self.split is not None and (self.folds is not None or self.repeats > 1):
            raise InputError("`split` gives one split, so it cannot go with `folds` or `repeats`.")
        if (n_splits := (self.folds or 1) * self.repeats) > _MOST_SPLITS:
            raise LimitError(
                f"That is {n_splits:,} fits, and the limit is {_MOST_SPLITS:,}. Use fewer `folds` "
                "or `repeats`: 5 or 10 folds are usual."
            )

    def __len__(self) -> int:
        return (self.folds or 1) * self.repeats

    def __str__(self) -> str:
        if self.split is not None:
            return f"The split in column {self.split!r}"
        once = f"{self.folds} folds" if self.folds else f"{self.test_prop:.0%} of rows held out"
        return once + (f", {self.repeats} times" if self.repeats > 1 else "")

    def test_sides(self, frame: pl.DataFrame, id: str | None, seed: int) -> Iterator[Array]:
        """Yield the mask of each split's test rows."""
        if self.split is None:
            keys = row_keys(np.arange(frame.height), None if id is None else column_of(frame, id))
            return held_out_sides(keys, seed, self.test_prop, self.folds, self.repeats)
        if (
            column_of(frame, self.split).dtype != pl.Boolean
            or column_of(frame, self.split).has_nulls()
        ):
            raise InputError(
                f"Column {self.split!r} must be true for test rows and false for all others."
            )
        is_test = column_of(frame, self.split)
        if id is not None:
            tested = column_of(frame, id).filter(is_test).drop_nulls().unique()
            both = tested.filter(tested.is_in(column_of(frame, id).filter(~is_test).implode()))
            if len(both):
                raise InputError(
                    f"Column {self.split!r} puts {counted(len(both), 'id')} on both sides "
                    f"({listed(both.sort())}), which would flatter every model. Split by {id!r}, "
                    "or leave `id` out."
                )
        return iter([is_test.to_numpy()])


class _Population:
    """All labelled rows, by the groups that they belong to."""

    def __init__(self, settings: Settings, frame: pl.DataFrame, classes: ClassCounts) -> None:
        self.links, self.is_dual = classes.links, classes.dual is not None
        links = self.links
        truth = column_of(frame, settings.target)
        self.weight = read_weights(frame, settings.weight).to_numpy() / classes.mean_weight
        parts = (column_of(part, settings.target) for part in slices(frame))
        self.code = np.concatenate(list(map_in_threads(links.targets.find, parts)))
        self.is_labelled = self.code < len(links.targets)
        if self.is_dual:
            self.group = links.match_groups(frame, settings.source)[0]
            strays = np.flatnonzero(~self.is_labelled)
            self.is_labelled[strays] = (
                as_codes(truth.gather(strays), settings.missing_codes).is_not_null().to_numpy()
            )
            if classes.targets is not None:  # Rows with one code cannot be scored.
                source = column_of(frame, str(settings.source))
                self.is_labelled &= (
                    without_missing(as_codes(source, settings.missing_codes))
                    .is_not_null()
                    .to_numpy()
                )
        self.is_labelled &= self.weight > 0
        self.n_rows = self.count(np.flatnonzero(self.is_labelled))
        n_observed = links.count_by_group(classes.class_rows[links.label] > 0)
        self.is_listed = np.ones(links.n_groups, bool)
        if classes.parents is not None and not self.is_dual:  # They would count each row again.
            self.is_listed = np.isin(np.arange(links.n_groups), classes.parents.own_group)
        self.is_listed[-1] = False
        self.status = np.select(
            [links.is_dead_end, links.size < 2, self.n_rows < _LEAST_ROWS, n_observed < 2],
            [
                "no counterpart",
                "one candidate",
                f"fewer than {_LEAST_ROWS} rows",
                "one candidate observed",
            ],
            OK,
        )

    def count(self, rows: Array) -> Array:
        """Return how many of some rows each group has."""
        links = self.links
        if self.is_dual:
            return np.bincount(self.group[rows], minlength=links.n_groups)
        return links.sum_by_group(
            np.bincount(self.code[rows], minlength=links.n_classes)[links.code]
        )

    def cases(self, rows: Array, is_scored: Array, model: ModelState) -> Cases:
        """List the cases of some test rows: all if dual-coded, or else those of scored groups."""
        links = self.links
        if self.is_dual:
            group = model.links.sources.find(links.sources.with_null)[self.group[rows]]
            code = model.links.targets.find(links.targets.with_null)[self.code[rows]]
            link = model.links.find(group, code)
            report_group = self.group[rows]
        else:
            member, link = links.memberships(self.code[rows], is_scored)
            rows, group = rows[member], links.group[link]
            report_group = group
        weight = self.weight[rows]
        return Cases(rows, group, link, report_group, self.code[rows], weight, weight**2)


def cross_validate(settings: Settings, rows: Frame, splitting: Splitting) -> Report:
    """Cross-validate the methods."""
    schema = rows.collect_schema()
    columns = training_columns(settings, schema)
    if splitting.split is not None:
        require_column(schema, splitting.split, "`split`")
    used = dict.fromkeys([*columns, splitting.split or settings.target])
    frame = as_eager(rows.select(pl.selectors.by_name(*used)), "train")
    test_sides = splitting.test_sides(frame, settings.id, settings.seed)
    whole = count_classes(replace(settings, min_support=1), partition(frame, columns), schema)
    if not whole.class_rows.any():
        raise InputError(f"No row has a code in column {settings.target!r} that is a candidate.")
    population, links = _Population(settings, frame, whole), whole.links
    methods, notes = _judgeable(settings, population.is_dual)
    rules = RULES if population.is_dual else FREQUENCY_RULES
    evaluator, diagnostics = Evaluator(frame, links), None
    n_train, n_tested, n_scored = (np.zeros(links.n_groups, np.int64) for _ in range(3))
    for number, is_test in enumerate(track(test_sides, len(splitting), "Splits")):
        test_rows = np.flatnonzero(is_test & population.is_labelled)
        n_test = population.count(test_rows)
        is_scored = (population.status == OK) & (population.n_rows - n_test >= _LEAST_ROWS)
        is_scored &= population.is_listed
        n_train += population.n_rows - n_test
        n_tested += n_test
        n_scored += n_test * is_scored
        # With no group to score, a fit on all rows still gives the report its methods.
        parts = partition(frame.filter(~is_test) if is_scored.any() else frame, columns)
        classes = count_classes(settings, parts, schema, whole)
        training = prepare_training(settings, parts, schema, classes, rules=rules)
        require_training(settings, training)
        model = fit_methods(settings, training, methods)
        cases = population.cases(test_rows[: None if is_scored.any() else 0], is_scored, model)
        if number == 0:
            _verify(settings, training, model, frame, cases)
        diagnostics = Diagnostics(model, continuing=diagnostics)
        evaluator.add(model, cases, diagnostics)
    assert diagnostics is not None
    diagnostics.announce()
    unscored = np.where(n_tested > 0, FEW_TRAINING_ROWS, NO_TEST_ROWS)
    status = np.where((population.status == OK) & (n_scored == 0), unscored, population.status)
    groups = list_groups(links, np.rint(n_train / len(splitting)).astype(np.int64), status).filter(
        population.is_listed
    )
    misplaced = misplaced_in_rows if splitting.split else misplaced_beyond_chance
    return evaluator.report(
        groups,
        settings.id,
        str(splitting),
        [*whole.notes, *notes],
        misplaced if population.is_dual else lambda _: None,
    )


def _judgeable(settings: Settings, dual_coded: bool) -> tuple[dict[str, Method], list[str]]:
    """Leave out the priors, where the split itself assumes the frequency rule."""
    methods = settings.named_methods
    if dual_coded:
        return methods, []
    priors = [
        name
        for name, method in methods.items()
        if method in (METHODS["balanced"], METHODS["share"])
    ]
    notes = [
        "With a crosswalk alone, a row counts in every group that lists its code, as `freq` "
        "assumes. So this judges features and skills, each on the frequency prior, but not priors "
        "or totals. Judge those on dual-coded rows, with Model.score."
    ]
    if priors:
        notes.append(f"For that reason {listed(priors)} was left out.")
    return {name: method for name, method in methods.items() if name not in priors}, notes


def _verify(
    settings: Settings,
    training: Training,
    model: ModelState,
    frame: pl.DataFrame,
    cases: Cases,
) -> None:
    own = cases[:: max(1, len(cases.row) // _VERIFIED_ROWS)]
    for part in dict.fromkeys(settings.components):
        part.verify(
            training,
            model.batch(lambda: gather(frame, own.row), own.group, own.row, model.encoder),
        )


def held_out_sides(
    keys: Array, seed: int, test_prop: float, folds: int | None, repeats: int
) -> Iterator[Array]:
    """Yield a mask of test rows per fold and repeat. Rows with one key are on one side."""
    for repeat in range(repeats):
        position = uniform(keys, seed, f"split {repeat}")
        if folds is None:
            yield position < test_prop
        else:
            fold = (position * folds).astype("int32")
            yield from (fold == number for number in range(folds))
