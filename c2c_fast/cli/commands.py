"""The commands and their help. The work is in `jobs`, which is imported only to run one."""

import importlib
from types import SimpleNamespace
from typing import Any

import click

from c2c_fast.cli import options
from c2c_fast.cli.help import GroupedCommand
from c2c_fast.cli.terminal import talking
from c2c_fast.version import __version__


@click.group(
    context_settings={
        "help_option_names": ["-h", "--help"],
        "show_default": True,
        "max_content_width": 100,
    }
)
@click.version_option(__version__)
def c2c() -> None:
    """Recode rows across revised classifications, with a probability for each candidate code.

    Tables may be Parquet, Arrow, CSV, TSV, Excel, Stata, SPSS or SAS files, or folders or quoted
    globs of them. They may be compressed, and - reads CSV from standard input. Results go to
    standard output or the named file, and notes to standard error.

    Exit codes: 0 done, 1 bad input, 2 bad usage, 3 an alarm or codes that do not match, 4 a
    failure of the system such as a full disk, 130 interrupted.
    """


def _run(job: str, given: dict[str, Any], module: str = "jobs") -> None:
    with talking(given["quiet"]):
        getattr(importlib.import_module(f"c2c_fast.cli.{module}"), job)(SimpleNamespace(**given))


_fitting = options.together(options.candidates, options.methods, options.seed)
_files = options.together(options.evidence_files, options.file_format)


@c2c.command(cls=GroupedCommand)
@click.argument("train")
@_fitting
@click.option("--test-prop", default=0.2, help="The share of rows held out.")
@click.option("--folds", type=int, help="Hold out each of this many parts in turn.")
@click.option("--repeats", default=1, help="Do it this many times, on other splits.")
@options.column("--split", "A Boolean column that marks the test rows.")
@click.option("--report", metavar="FILE.html", help="Also write the report as a page.")
@options.output("Also write the figures per group and method.")
@options.exact_text
@options.as_json
@_files
def evaluate(**given: Any) -> None:
    """Compare methods by cross-validation on TRAIN.

    Example: c2c evaluate 2010.csv --crosswalk key.csv --methods auto,lda --features age,sex
    """
    _run("evaluate", given)


@c2c.command(cls=GroupedCommand)
@click.argument("rows")
@click.option(
    "--train", metavar="FILE", help="Rows with the wanted codes. Shares or counts may do."
)
@_fitting
@options.amounts
@options.recoded_rows
@_files
def recode(**given: Any) -> None:
    """Fit on the training rows, and recode ROWS.

    Example: c2c recode 2008.csv --train 2010.csv --crosswalk key.csv --features age -o out.csv
    """
    _run("recode", given)


@c2c.command(cls=GroupedCommand)
@click.argument("train", required=False)
@click.option("--apply-to", metavar="FILE", help="The rows to be recoded.")
@_fitting
@options.amounts
@options.output("The model file to write.", required=True)
@options.as_json
@_files
def fit(**given: Any) -> None:
    """Fit a model on TRAIN, and save it.

    Example: c2c fit 2010.csv --crosswalk key.csv --features age --apply-to 2008.csv -o model.c2c
    """
    _run("fit", given)


@c2c.command(cls=GroupedCommand)
@click.argument("model")
@click.argument("rows")
@options.recoded_rows
@options.seed
@click.option(
    "--unmatched", type=click.Choice(["keep", "error"]), help="In place of the model's own setting."
)
@click.option(
    "--min-match", type=float, help="In place of the model's own, and for any number of rows."
)
@_files
def apply(**given: Any) -> None:
    """Recode ROWS with a saved MODEL, in bounded memory.

    Example: c2c apply model.c2c 'incoming/*.csv' --as predict -o coded.parquet --json
    """
    _run("apply", given)


@c2c.command(cls=GroupedCommand)
@click.argument("crosswalk")
@options.crosswalk_layout
@click.option("--rows", metavar="FILE", help="Rows whose coverage to measure.")
@options.column("--source", "Their codes.", "code")
@options.direction
@options.weight
@options.unmatched
@options.as_json
@options.file_format
def check(**given: Any) -> None:
    """Describe a CROSSWALK, and say why rows miss it.

    Example: c2c check key.xlsx --old '2010 Code' --new '2018 Code' --rows survey.csv --source occ
    """
    _run("check", given)


@c2c.command(cls=GroupedCommand)
@click.argument("data", nargs=-1, required=True)
@click.option(
    "--crosswalk",
    metavar="PERIOD=FILE",
    multiple=True,
    required=True,
    help="The first period of a new scheme, and its crosswalk. Repeat it for each revision.",
)
@options.crosswalk_layout
@options.direction
@options.listing(
    "--code",
    "COLUMN",
    "The rows' codes; for several waves, their names for it, or PERIOD=COLUMN. [default: code]",
)
@options.column("--time", "The rows' periods.", "year")
@options.choice("--train", "nearest all", "The waves that each revision is learnt from.")
@click.option(
    "--panel", is_flag=True, help="Give a person (--id) their own code from the other side."
)
@options.methods
@options.seed
@options.result("expand predict draw totals estimate")
@options.output("A .parquet, .csv, .tsv, .arrow, .xlsx or .dta file; by default, standard output.")
@click.option(
    "--plot",
    metavar="FILE",
    help="With --as estimate: draw the largest breaks, as .svg, .png or .html.",
)
@options.exact_text
@options.as_json
@_files
def harmonize(**given: Any) -> None:
    """Put all waves in DATA in one encoding. DATA is one table, or a PERIOD=FILE for each wave.

    Example: c2c harmonize 2015=a.dta 2022=b.dta --code occ10,occ18 --crosswalk
    2018=us_soc2010:us_soc2018 --as estimate --values wage -o series.xlsx
    """
    _run("harmonize", given, "series")


@c2c.command()
def schemes() -> None:
    """List the official schemes, which --crosswalk takes as OLD:NEW."""
    from c2c_fast.crosswalk.catalog import schemes

    for name, title in schemes().items():
        click.echo(f"{name:<16}{title}")
