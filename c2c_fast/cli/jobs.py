"""What each command does. `given` holds its options."""

import contextlib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import click
import polars as pl

from c2c_fast.apply.alarms import check_table, sound_alarms
from c2c_fast.apply.diagnostics import Diagnostics
from c2c_fast.apply.run import Run
from c2c_fast.cli.arguments import make_recoder, make_request, read_crosswalk
from c2c_fast.cli.batches import Batches
from c2c_fast.cli.inputs import (
    Codes,
    Kinds,
    applying_kinds,
    crosswalk_codes,
    fitting_kinds,
    open_files,
    open_rows,
    open_training,
    read_rows,
    result_kinds,
)
from c2c_fast.cli.outputs import (
    make_writer,
    print_figures,
    print_json,
    report_escapes,
    report_run,
    require_fit,
    write_results,
)
from c2c_fast.cli.targets import Targets, other_inputs, plan_targets, require_new
from c2c_fast.crosswalk.pairs import sides
from c2c_fast.encoding.codes import CodeList
from c2c_fast.encoding.fields import Field
from c2c_fast.errors import (
    AlarmError,
    InputError,
    UnmatchedCodeError,
    counted,
    import_extra,
    listed,
    logger,
    require_number,
)
from c2c_fast.fit.relabel import keeping_rows
from c2c_fast.fit.state import ModelState
from c2c_fast.io.exports import has_limit
from c2c_fast.io.paths import STANDARD_INPUT, find_files, partition_keys, reading
from c2c_fast.io.read import Files
from c2c_fast.io.write import TableWriter, replacing, written_format
from c2c_fast.model import Model, load
from c2c_fast.parallel.streams import Frame
from c2c_fast.recoder import Recoder

_READ_ERRORS = (pl.exceptions.PolarsError,)


def _open_apply_to(given: SimpleNamespace, recoder: Recoder, pattern: str) -> Files:
    """Open the rows to be recoded, for fitting and for any result that follows."""
    kinds = fitting_kinds(given) | {recoder.source: "code"}
    later: Kinds = dict.fromkeys(result_kinds(given) if "result" in vars(given) else (), "text")
    if recoder.skills:
        later[given.skills_id if given.skills_table else recoder.skills] = "text"
    return open_files(pattern, given, later | kinds, optional={*later, *kinds} - {recoder.source})


def _read_apply_to(
    given: SimpleNamespace, recoder: Recoder, files: Files, train: Frame | None
) -> Frame:
    """Read the rows to be recoded, with what evidence they have, in the training rows' kinds."""
    have = next(iter(files.frames.values())).collect_schema()
    kinds: Kinds = {
        name: kind for name, kind in fitting_kinds(given).items() if name and name in have
    }
    schema = {} if train is None else train.collect_schema()
    read = {name for columns in recoder.evidence.values() for name in columns}
    for name in set(recoder.features) & set(kinds):
        kinds[name] = Field.kind_of(schema, name) if name in read and name in schema else "text"
    kinds[recoder.source] = "code"
    has_skills = (given.skills_id if given.skills_table else recoder.skills) in have
    skills = recoder.skills if has_skills and "skills" in recoder.evidence else None
    codes = {recoder.source: crosswalk_codes(recoder, 0)}
    return read_rows(files, given, kinds, skills, codes).for_fitting([*kinds, skills])


def _fit(given: SimpleNamespace, recoder: Recoder, apply_to: Files | None) -> Model:
    train = open_training(given, recoder) if given.train else None
    others = None
    if apply_to and (recoder.source or given.known_totals):
        others = _read_apply_to(given, recoder, apply_to, train)
    kinds: Kinds = {"code": "code", "count": "number"}
    codes: Codes = {"code": crosswalk_codes(recoder, 1)}
    counts, known_totals = (
        pattern and open_rows(pattern, given, kinds, codes=codes).for_fitting(kinds)
        for pattern in (given.counts, given.known_totals)
    )
    examples = given.examples and _open_examples(given, recoder)
    with reading(
        " or ".join(filter(None, (given.train, apply_to.name if apply_to else None))), _READ_ERRORS
    ):
        return recoder.fit(train, others, counts, known_totals, examples)


def _open_examples(given: SimpleNamespace, recoder: Recoder) -> Frame:
    texts = recoder.columns_of("text")
    kinds: Kinds = {**dict.fromkeys(texts, "text"), recoder.target: "code"}
    codes: Codes = {recoder.target: crosswalk_codes(recoder, 1)}
    optional = texts if len(texts) > 1 else ()
    return open_rows(given.examples, given, kinds, None, optional, codes).for_fitting(kinds)


def evaluate(given: SimpleNamespace) -> None:
    """Print the report, and write its page and its table of groups."""
    inputs = other_inputs(given, given.train, given.crosswalk)
    for output in filter(None, (given.output, given.report)):
        require_new(Path(output), inputs)
    if given.output:
        written_format(Path(given.output))
    if given.report:
        import_extra("vl_convert", "report", "The HTML report")
    recoder = make_recoder(given)
    train = open_training(given, recoder, given.split)
    with reading(given.train, _READ_ERRORS):
        report = recoder.evaluate(train, given.test_prop, given.folds, given.repeats, given.split)
    if given.output:
        writer = TableWriter(given.exact_text)
        with replacing(given.output) as temporary:
            writer.write([report.groups], report.groups.schema, temporary, Path(given.output))
        report_escapes(writer)
    if given.report:
        report.write_html(given.report)
    if given.as_json:
        tables = {name: getattr(report, name).to_dicts() for name in ("summary", "overall")}
        print_json({"recommended": report.recommended, **tables, "notes": report.notes})
    else:
        click.echo(report)


def fit(given: SimpleNamespace) -> None:
    """Fit and save."""
    require_new(
        Path(given.output), other_inputs(given, given.train, given.crosswalk, given.apply_to)
    )
    recoder = make_recoder(given)
    model = _fit(given, recoder, given.apply_to and _open_apply_to(given, recoder, given.apply_to))
    model.save(given.output)
    logger.info("Saved %s.", repr(model).splitlines()[0].strip("<>"))
    if given.as_json:
        print_json({"methods": model.methods, "notes": model.notes})


def recode(given: SimpleNamespace) -> None:
    """Fit and apply."""
    plan = _plan(given, given.train, given.crosswalk)
    recoder = make_recoder(given)
    files = _open_apply_to(given, recoder, given.rows)
    if any(has_limit(output) for output, _ in plan.files):
        crosswalk, direction = recoder.crosswalk, recoder.direction
        table = read_rows(files, given, {recoder.source: "code"})
        for output, inputs in plan.files:
            links = (lambda: crosswalk.orient(direction).links) if crosswalk else None
            require_fit(output, table.only(inputs), make_request(given), recoder.source, links)
    _apply(given, _fit(given, recoder, files), plan, files=files)


def apply(given: SimpleNamespace) -> None:
    """Load and apply."""
    plan, model = _plan(given, given.model), load(given.model)
    model = replace(model, unmatched=given.unmatched or model.unmatched)
    if given.min_match is not None:
        require_number("--min-match", given.min_match, 0, 1, "[]")
        model = replace(model, min_match=0)  # The stricter test of `require_matched` stands in.
    _apply(given, model, plan, given.min_match or 0)


def _plan(given: SimpleNamespace, *others: str | None) -> Targets:
    make_request(given)
    inputs, other_files = find_files(given.rows), other_inputs(given, *others)
    if [*inputs, *other_files].count(STANDARD_INPUT) > 1:
        raise InputError("Standard input can be read only once. Name a file for the other table.")
    return plan_targets(given, inputs, other_files, given.rows)


def _apply(
    given: SimpleNamespace,
    model: ModelState,
    plan: Targets,
    min_match: float = 0,
    files: Files | None = None,
) -> None:
    request = make_request(given)
    encoder = model.encoder_for(replace(request, level=None).step(model).methods)
    skills = next((column.name for column in encoder.named("skills")), None)
    kinds = applying_kinds(model, encoder, given)
    optional = [name for name in (model.id, model.weight) if name not in encoder.columns]
    files = files or open_files(given.rows, given, kinds, skills, optional)
    table = read_rows(files, given, kinds, skills, {model.source: model.links.sources})
    for output, inputs in plan.files:
        require_fit(output, table.only(inputs), request, model.source, lambda: model.links)
    with reading(table.name, _READ_ERRORS):
        kept = keeping_rows(model, table.frame)
    step, diagnostics = request.step(kept), Diagnostics(kept)
    writer = make_writer(given, plan.files[0][0], list(table.parts))
    batches = Batches(diagnostics, [model.source, *encoder.columns])
    with contextlib.ExitStack() as renaming:  # No output is renamed until all are whole.
        for (output, inputs), temporary in zip(plan.files, plan.open(renaming), strict=True):
            rows = table.only(inputs)
            if plan.folder and output:  # What only the folders' names held stays in those names.
                rows = rows.without(set(files.from_folders) & set(partition_keys(output)))
            run = Run(step, rows.frame.collect_schema())
            write_results(
                batches.results(run, rows), run.result_schema(), rows, output, temporary,
                writer, diagnostics,
            )  # fmt: skip
        checks = check_table(diagnostics, step.methods, step.method)
        try:
            sound_alarms(diagnostics, step.methods, given.force, batches.by_name)
            diagnostics.require_matched(min_match)
        except AlarmError:
            print_figures(given, diagnostics, writer, checks)
            raise
    diagnostics.announce()
    if plan.dropped:
        logger.warning(
            "Removed the results for %s, which the input no longer has.", listed(plan.dropped)
        )
    report_run(given, diagnostics, step.method, writer, checks)


def check(given: SimpleNamespace) -> None:
    """Print the check."""
    crosswalk, rows = read_crosswalk(given.crosswalk, given), None
    if given.rows:
        codes = {given.source: CodeList.of(crosswalk.pairs[sides(given.direction)[0]])}
        kinds: Kinds = {given.weight: "number", given.source: "code"}
        rows = open_rows(given.rows, given, kinds, codes=codes).frame
    with reading(given.rows, _READ_ERRORS):
        found = crosswalk.check(rows, given.source, given.direction, weight=given.weight)
    if given.as_json:
        tables = {**vars(found), "clusters": found.clusters["kind"].value_counts().sort("kind")}
        print_json(
            {
                name: table if isinstance(table, str) else table.fill_nan(None).to_dicts()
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
