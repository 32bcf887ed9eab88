"""What each command does. `given` holds its options."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click
import polars as pl

from c2c_fast.cli.arguments import make_recoder, read_crosswalk, recoder_options
from c2c_fast.cli.inputs import Kinds, Rows, applying_kinds, fitting_kinds, open_rows, open_training
from c2c_fast.cli.outputs import Plan, plan_outputs, require_new, write_results
from c2c_fast.engine import names
from c2c_fast.engine.account import Account
from c2c_fast.engine.fitted import Fitted
from c2c_fast.engine.model import Model, load, make_step
from c2c_fast.engine.run import Run
from c2c_fast.errors import InputError, UnmatchedCodeError, counted, import_extra, logger
from c2c_fast.files.read import find_files, format_of, reading
from c2c_fast.files.write import WRITABLE, write_table
from c2c_fast.tables.streams import stream

_READ_ERRORS = (pl.exceptions.PolarsError,)


def _print_json(figures: Any) -> None:
    click.echo(json.dumps(figures, indent=2))


def _other_inputs(given: SimpleNamespace, *more: str | None) -> list[Path]:
    patterns = [*more, getattr(given, "counts", None), *given.skills_table]
    return [path for pattern in patterns if pattern for path in find_files(pattern)]


def _fit(given: SimpleNamespace, apply_to: str | None) -> Model:
    recoder = make_recoder(given)
    train, others, counts = open_training(given, recoder), None, None
    if apply_to and recoder.source:
        kinds: Kinds = {recoder.weight: "number", recoder.source: "text"}
        rows = open_rows(find_files(apply_to), given, kinds, optional=[recoder.weight])
        others = rows.for_fitting(kinds)
    if given.counts:
        kinds = {"code": "text", "count": "number"}
        counts = open_rows(find_files(given.counts), given, kinds).frame
    with reading(" or ".join(filter(None, (given.train, apply_to))), _READ_ERRORS):
        return recoder.fit(train, others, counts)


def evaluate(given: SimpleNamespace) -> None:
    """Print the report, and write its page and its table of groups."""
    inputs = _other_inputs(given, given.train, given.crosswalk)
    for output in filter(None, (given.output, given.report)):
        require_new(Path(output), inputs)
    if given.output:
        format_of(Path(given.output), WRITABLE)
    if given.report:
        import_extra("vl_convert", "report", "The HTML report")
    recoder = make_recoder(given)
    train = open_training(given, recoder, given.split)
    with reading(given.train, _READ_ERRORS):
        report = recoder.evaluate(train, given.test_prop, given.folds, given.repeats, given.split)
    if given.output:
        write_table(report.groups, Path(given.output))
    if given.report:
        report.write_html(given.report)
    if given.as_json:
        tables = {name: getattr(report, name).to_dicts() for name in ("summary", "overall")}
        _print_json({"recommended": report.recommended, **tables, "notes": report.notes})
    else:
        click.echo(report)


def fit(given: SimpleNamespace) -> None:
    """Fit and save."""
    require_new(
        Path(given.output), _other_inputs(given, given.train, given.crosswalk, given.apply_to)
    )
    model = _fit(given, given.apply_to)
    model.save(given.output)
    logger.info("Saved %s.", repr(model).splitlines()[0].strip("<>"))
    if given.as_json:
        _print_json({"methods": model.methods, "notes": model.notes})


def recode(given: SimpleNamespace) -> None:
    """Fit and apply."""
    plan = _plan(given, given.train, given.crosswalk)
    _apply(given, _fit(given, given.rows)._fitted, plan)


def apply(given: SimpleNamespace) -> None:
    """Load and apply."""
    plan, fitted = _plan(given, given.model), load(given.model)._fitted
    _apply(
        given, replace(fitted, unmatched=given.unmatched or fitted.unmatched), plan, given.min_match
    )


def _plan(given: SimpleNamespace, *other_inputs: str | None) -> Plan:
    if (given.by or given.values) and given.result != "totals":
        raise InputError("--by and --values go with --as totals.")
    if given.prune and given.result != "expand":
        raise InputError("--prune goes with --as expand.")
    plan = plan_outputs(given.output, find_files(given.rows), given.as_json)
    for output in filter(None, (output for output, _ in plan)):
        require_new(output, _other_inputs(given, *other_inputs))
    return plan


def _apply(given: SimpleNamespace, fitted: Fitted, plan: Plan, min_match: float = 0) -> None:
    step = make_step(
        fitted, given.result, given.method, seed=given.seed, by=given.by or (),
        values=given.values or (), prune=given.prune, threshold=given.threshold,
    )  # fmt: skip
    encoder, account = fitted.encoder_for(step.methods), Account(fitted)
    kinds = applying_kinds(fitted, encoder, given)
    optional = [name for name in (fitted.id, fitted.weight) if name not in encoder.columns]

    def results(run: Run, rows: Rows) -> Iterator[pl.DataFrame]:
        for result in run.streamed(
            run.parts(rows.frame, account.counts["rows_in"]), account, audit=True
        ):
            account.raise_if_asked(totals=False)
            yield result

    with contextlib.ExitStack() as renaming:  # No output is renamed until all are whole.
        for output, inputs in plan:
            rows = open_rows(inputs, given, kinds, encoder.skills, optional)
            run = Run(step, rows.frame.collect_schema())
            write_results(
                results(run, rows), run.result_schema(), rows, output, renaming,
                lambda: account.counts["rows_in"],
            )  # fmt: skip
        account.require_matched(min_match)
    account.announce()
    logger.info("%s", account.summary(step.method))
    if given.as_json:
        _print_json(account.as_dict())


def check(given: SimpleNamespace) -> None:
    """Print the check."""
    crosswalk, rows = read_crosswalk(given.crosswalk, given), None
    if given.rows:
        rows = open_rows(
            find_files(given.rows), given, {given.weight: "number", given.source: "text"}
        ).frame
    with reading(given.rows, _READ_ERRORS):
        found = crosswalk.check(rows, given.source, given.direction, weight=given.weight)
    if given.as_json:
        tables = {**vars(found), "clusters": found.clusters["kind"].value_counts().sort("kind")}
        _print_json(
            {
                name: table.fill_nan(None).to_dicts()
                for name, table in tables.items()
                if table is not None
            }
        )
    else:
        click.echo(found)
    if given.unmatched == "error" and found.misses is not None and found.misses.height:
        raise UnmatchedCodeError(
            f"There is no candidate for {counted(int(found.misses['rows'].sum()), 'row')}."
        )


def harmonize(given: SimpleNamespace) -> None:
    """Fit each revision, and write all waves."""
    from c2c_fast.studies.harmonize import fit_study

    revisions = [text.partition("=")[::2] for text in given.crosswalk]
    if not all(path for _, path in revisions):
        raise InputError(
            "Give each crosswalk with the first period of its new scheme: --crosswalk 2010=key.csv."
        )
    if len(dict(revisions)) < len(revisions):
        raise InputError("Two crosswalks have the same period. Give each revision its own.")
    if "*" in (given.output or ""):
        raise InputError("harmonize writes one table, so its output cannot have a *.")
    ((output, inputs),) = plan_outputs(given.output, find_files(given.data), given.as_json)
    if output:
        require_new(output, _other_inputs(given, *(path for _, path in revisions)))
    options = recoder_options(given)
    kinds = fitting_kinds(given) | dict.fromkeys((given.time, given.code), "text")
    rows = open_rows(inputs, given, kinds, options["skills"])
    crosswalks = {period: read_crosswalk(path, given) for period, path in revisions}
    with reading(given.data, _READ_ERRORS):
        study = fit_study(
            rows.frame, given.code, given.time, crosswalks, given.direction, train=given.train,
            panel=given.panel, prune=given.prune, threshold=given.threshold, options=options,
        )  # fmt: skip
    figures = dict.fromkeys(("rows_in", "rows_out", "unmatched", "weight_in", "weight_out"), 0)
    share = pl.col(names.weight_column(study.models[0].default_method))
    weight = pl.col(given.weight) if given.weight else pl.lit(1.0)
    is_first = pl.col(names.INDEX).is_first_distinct()

    def results() -> Iterator[pl.DataFrame]:
        for result in study.results(stream(rows.frame, study.batch_rows), is_lazy=False):
            sums = result.select(
                rows_in=is_first.sum(),
                rows_out=pl.len(),
                unmatched=pl.col(names.CODE).is_null().sum(),
                weight_in=(weight * is_first).sum(),
                weight_out=(weight * share).sum(),
            )
            for name, value in sums.row(0, named=True).items():
                figures[name] += value
            yield result

    with contextlib.ExitStack() as renaming:
        write_results(results(), study.schema(), rows, output, renaming, lambda: figures["rows_in"])
    logger.info(
        "%s in, %s out, %s unmatched.",
        counted(figures["rows_in"], "row"),
        *(f"{figures[n]:,}" for n in ("rows_out", "unmatched")),
    )
    if given.as_json:
        _print_json(figures)
