"""The `harmonize` command."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import polars as pl

from c2c_fast.apply.diagnostics import Diagnostics
from c2c_fast.cli.arguments import make_request, read_crosswalk, recoder_options
from c2c_fast.cli.inputs import InputRows, fitting_kinds, open_files, read_rows, result_kinds
from c2c_fast.cli.outputs import (
    make_writer,
    report_run,
    require_fit,
    write_results,
)
from c2c_fast.cli.targets import other_inputs, plan_targets, require_new
from c2c_fast.crosswalk import Crosswalk
from c2c_fast.encoding.codes import CodeList
from c2c_fast.errors import InputError, import_extra, require_choice
from c2c_fast.io.exports import require_size
from c2c_fast.io.paths import find_files, reading
from c2c_fast.io.write import replacing
from c2c_fast.studies.breaks import breaks
from c2c_fast.studies.harmonize import fit_study
from c2c_fast.studies.plot import plot_breaks
from c2c_fast.studies.waves import CodeNames, code_names, stack_waves


def harmonize(given: SimpleNamespace) -> None:
    """Fit each revision, and write all waves."""
    revisions = _by_period(given.crosswalk, "crosswalk", "--crosswalk 2010=key.csv")
    is_one_table = len(given.data) == 1
    if is_one_table and Path(given.data[0].partition("=")[2]).is_file():
        raise InputError("Give a PERIOD=FILE for each of two or more waves, or one table of all.")
    waves = {} if is_one_table else _by_period(given.data, "wave", "2008=old.dta 2012=new.dta")
    if "*" in (given.output or ""):
        raise InputError("harmonize writes one table, so its output cannot have a *.")
    inputs = [path for pattern in waves.values() or given.data for path in find_files(pattern)]
    others = other_inputs(given, *revisions.values())
    targets = plan_targets(given, inputs, others)
    ((output, _),) = targets.files
    request, plot = make_request(given), _plan_plot(given)
    if plot:
        require_new(plot, [*inputs, *others])
    options = vars(request) | recoder_options(given)
    crosswalks = {period: read_crosswalk(path, given) for period, path in revisions.items()}
    rows, code = _open_waves(given, waves, crosswalks, options)
    require_fit(output, rows, request)
    with reading(rows.name, (pl.exceptions.PolarsError,)):
        study = fit_study(
            rows.frame, code, given.time, crosswalks, given.direction, given.train, given.panel,
            options,
        )  # fmt: skip
    if output:
        require_size(output, study.count_results())
    writer, diagnostics = make_writer(given, output, inputs), Diagnostics(study.routes[-1].first)
    results: Iterator[pl.DataFrame] = study.results(rows.frame, overall=diagnostics)
    with contextlib.ExitStack() as renaming:
        if plot:
            with reading(rows.name, (pl.exceptions.PolarsError,)):
                results = iter([table := pl.concat(results)])
            chart = plot_breaks(breaks(table, time=given.time))
            chart.save(renaming.enter_context(replacing(plot)), format=plot.suffix[1:].lower())
        (temporary,) = targets.open(renaming)
        write_results(results, study.schema(), rows, output, temporary, writer, diagnostics)
    report_run(given, diagnostics, diagnostics.model.method(given.method), writer)


def _by_period(texts: Sequence[str], what: str, example: str) -> dict[Any, str]:
    """Read PERIOD=NAME. Periods are numbers if all of them are."""
    pairs = [text.partition("=")[::2] for text in texts]
    if not all(name for _, name in pairs):
        raise InputError(f"Give each {what} with its period, as in {example}.")
    are_numbers = what == "wave" and all(period.isdecimal() for period, _ in pairs)
    named = {int(period) if are_numbers else period: name for period, name in pairs}
    if len(named) < len(pairs):
        raise InputError(f"Two {what}s have the same period. Give each its own.")
    return named


def _plan_plot(given: SimpleNamespace) -> Path | None:
    if not given.plot:
        return None
    if given.result != "estimate":
        raise InputError("--plot goes with --as estimate.")
    require_choice(
        "The ending of --plot", Path(given.plot).suffix.lower(), (".svg", ".png", ".html")
    )
    import_extra("vl_convert", "report", "Drawing a chart")
    return Path(given.plot)


def _open_waves(
    given: SimpleNamespace,
    waves: Mapping[Any, str],
    crosswalks: Mapping[Any, Crosswalk],
    options: Mapping[str, Any],
) -> tuple[InputRows, str]:
    """Return one long table, and its column of codes."""
    code: CodeNames = given.code or ("code",)
    if any("=" in name for name in code):
        code = _by_period(list(code), "code", "--code 2008=occ00,2012=occ10")
    known = CodeList.of(
        pl.concat(own.pairs[side] for own in crosswalks.values() for side in ("old", "new"))
    )
    used = result_kinds(given) | fitting_kinds(given)

    def open_wave(pattern: str, names: Sequence[str]) -> InputRows:
        kinds, skills = (
            used | {given.time: "text"} | dict.fromkeys(names, "code"),
            options["skills"],
        )
        linked = given.skills_id if given.skills_table else skills
        # A wave of its own may lack any column but its code.
        optional = {*kinds, linked} - set(names if len(names) == 1 else ()) if waves else ()
        files = open_files(pattern, given, kinds, skills, optional)
        heading = next(iter(files.frames.values())).collect_schema()
        present = {name: kind for name, kind in kinds.items() if name in heading}
        if waves:  # Beside typed files, a text file's other columns are typed too.
            present = files.lossless_kinds() | {
                name: kind
                for name, kind in present.items()
                if kind != "text" or name in options["text"]
            }
        present |= dict.fromkeys(given.replicates or (), "number")
        codes = {name: known for name in (*names, None) if name in heading}
        return read_rows(files, given, present, skills if linked in heading else None, codes)

    if not waves:
        if isinstance(code, Mapping) or len(code) > 1:
            raise InputError("With one table, --code is the name of one column.")
        return open_wave(given.data[0], code), code[0]
    opened = {period: open_wave(own, code_names(code, period)) for period, own in waves.items()}
    name = " or ".join(waves.values())
    with reading(name, (pl.exceptions.PolarsError,)):
        frames = {period: own.frame for period, own in opened.items()}
        frame, common = stack_waves(frames, code, given.time, crosswalks, options)
    added = frozenset(name for own in opened.values() for name in own.added)
    return InputRows(name, {Path(name): frame}, added), common
