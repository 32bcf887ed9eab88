"""Stream results to their file, or to standard output."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from c2c_fast.apply.diagnostics import Diagnostics
from c2c_fast.cli.inputs import InputRows
from c2c_fast.cli.terminal import progress_bar
from c2c_fast.errors import C2CError, InputError, listed
from c2c_fast.io.paths import format_of, reading
from c2c_fast.io.write import WRITABLE, TableWriter, replacing, require_writable
from c2c_fast.parallel import progress

# Each output, None for standard output, and the input files that go to it.
Plan = list[tuple[Path | None, list[Path]]]


def plan_outputs(output: str | None, inputs: list[Path], as_json: bool) -> Plan:
    """Pair each output with its input files, checking the names before any work."""
    if output in (None, "-"):
        if as_json:
            raise InputError("--json takes standard output, so name a file for the rows with -o.")
        return [(None, inputs)]
    assert output is not None
    plan = [(Path(output), inputs)]
    if "*" in output:
        plan = [(Path(output.replace("*", path.stem)), [path]) for path in inputs]
        if len({path for path, _ in plan}) < len(plan):
            raise InputError(
                f"Several inputs have one name, so {output!r} cannot tell their outputs apart."
            )
    for path, _ in plan:
        format_of(path, WRITABLE)
        require_new(path, inputs)
    return list(plan)


def require_new(output: Path, inputs: Sequence[Path]) -> None:
    """Raise unless a file can be written, and is not one that is being read."""
    require_writable(output)
    if output.exists() and any(output.samefile(path) for path in inputs):
        raise InputError(
            f"{listed([str(output)])} is an input, and would be lost. Write to another name."
        )


def write_results(
    results: Iterator[pl.DataFrame],
    schema: pl.Schema,
    rows: InputRows,
    path: Path | None,
    writer: TableWriter,
    renaming: contextlib.ExitStack,
    diagnostics: Diagnostics,
) -> None:
    """Write a stream of results. A file gets its name when `renaming` closes with no error."""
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

    if path is None:
        writer.write_text(restored(), sys.stdout.buffer, ",")
        sys.stdout.buffer.flush()
        return
    temporary = renaming.enter_context(replacing(path))
    try:
        writer.write(restored(), rows.restore(pl.DataFrame(schema=schema)).schema, temporary, path)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise (
            failures[0] if failures else OSError(f"Could not write {str(path)!r}: {error}")
        ) from error
