"""Stream results to their outputs, and give the account of a run."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click
import polars as pl

from c2c_fast.apply.diagnostics import Diagnostics
from c2c_fast.apply.request import Request
from c2c_fast.cli.inputs import InputRows
from c2c_fast.cli.terminal import progress_bar
from c2c_fast.crosswalk.groups import Links
from c2c_fast.encoding.codes import tally_codes
from c2c_fast.errors import C2CError, counted, logger
from c2c_fast.io.exports import Labels, has_limit, require_size
from c2c_fast.io.paths import reading
from c2c_fast.io.write import TableWriter
from c2c_fast.parallel import progress
from c2c_fast.parallel.partitions import partition
from c2c_fast.parallel.streams import collect


def write_results(
    results: Iterator[pl.DataFrame],
    schema: pl.Schema,
    rows: InputRows,
    path: Path | None,
    temporary: Path | None,
    writer: TableWriter,
    diagnostics: Diagnostics,
) -> None:
    """Write a stream of results. It is to be the file `path`, and for now is `temporary`."""
    bar = None
    if progress.display.get() is not None:
        with reading(rows.name):
            bar = progress_bar(None, rows.frame.select(pl.len()).collect().item(), "Rows")
    done_before, failures = diagnostics.counts["rows_in"], list[C2CError]()

    def restored() -> Iterator[pl.DataFrame]:
        try:
            with reading(rows.name, (pl.exceptions.PolarsError, OSError)):
                for result in results:
                    if bar is not None:
                        bar.update(diagnostics.counts["rows_in"] - done_before - bar.n)
                    yield rows.restore(result)
        except C2CError as error:
            failures.append(error)
            raise
        finally:
            if bar is not None:
                bar.close()

    if path is None or temporary is None:
        writer.write_text(restored(), sys.stdout.buffer, ",")
        sys.stdout.buffer.flush()
        return
    try:
        writer.write(restored(), rows.restore(pl.DataFrame(schema=schema)).schema, temporary, path)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise (
            failures[0] if failures else OSError(f"Could not write {str(path)!r}: {error}")
        ) from error


def print_json(figures: Any) -> None:
    """Print figures for a scheduler."""
    # JSON has no NaN or infinity, so those become null.
    click.echo(json.dumps(json.loads(json.dumps(figures), parse_constant=lambda _: None), indent=2))


def report_escapes(writer: TableWriter) -> dict[str, int]:
    """Say how many cells were escaped, and return that figure."""
    if writer.n_escaped:
        logger.info(
            "Put a ' before %s that a spreadsheet would run. --exact-text leaves them as they are.",
            counted(writer.n_escaped, "text cell"),
        )
    return {"escaped": writer.n_escaped}


def report_run(
    given: SimpleNamespace,
    diagnostics: Diagnostics,
    method: str,
    writer: TableWriter,
    checks: pl.DataFrame | None = None,
) -> None:
    """Give the account of a run."""
    logger.info("%s", diagnostics.summary(method))
    print_figures(given, diagnostics, writer, checks)


def print_figures(
    given: SimpleNamespace,
    diagnostics: Diagnostics,
    writer: TableWriter,
    checks: pl.DataFrame | None,
) -> None:
    """Print a run's figures, if JSON is wanted."""
    figures = diagnostics.as_dict() | report_escapes(writer)
    if given.as_json:
        print_json(figures if checks is None else {**figures, "checks": checks.to_dicts()})


def make_writer(given: SimpleNamespace, output: Path | None, inputs: Sequence[Path]) -> TableWriter:
    """Return a writer. To a Stata file, it passes on the labels of the inputs."""
    is_stata = output is not None and output.suffix.lower() == ".dta"
    return TableWriter(given.exact_text, Labels.read(inputs if is_stata else (), given.encoding))


def require_fit(
    output: Path | None,
    rows: InputRows,
    request: Request,
    source: str | None = None,
    links: Callable[[], Links] | None = None,
) -> None:
    """Refuse a result that its format cannot hold. Without `links`, each row counts once."""
    if output is None or not has_limit(output) or request.how in ("totals", "estimate"):
        return
    with reading(rows.name):
        n_rows = collect(rows.frame.select(pl.len())).item() * (request.imputations or 1)
        if links and source and request.how in ("expand", "explain") and not request.prune:
            tally, own = (
                tally_codes(partition(rows.frame, [source]), {"code": source}, None),
                links(),
            )
            n_rows = int(own.size[own.sources.find(tally["code"])] @ tally["rows"].to_numpy())
    require_size(output, n_rows, len(rows.frame.collect_schema()))
