"""The options that commands share. They mirror the arguments of the Python interface."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    """Combine options, which then show in this order."""

    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _split(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...] | None:
    names = tuple(name.strip() for each in given for name in each.split(",") if name.strip())
    return names if given else None


def listing(name: str, metavar: str, help: str) -> Decorator:
    """An option that takes a comma-separated list, or is repeated. It is None if not given."""
    return click.option(name, metavar=f"{metavar},...", multiple=True, callback=_split, help=help)


def column(name: str, help: str, default: str | None = None) -> Decorator:
    """An option that names a column."""
    return click.option(name, metavar="COLUMN", default=default, help=help)


def choice(name: str, choices: str, help: str, *aliases: str) -> Decorator:
    """An option with a few values, the first of which is its default."""
    values = choices.split()
    return click.option(name, *aliases, type=click.Choice(values), default=values[0], help=help)


def output(help: str, required: bool = False) -> Decorator:
    """The option that names the file to write."""
    return click.option("-o", "--output", metavar="FILE", required=required, help=help)


direction = choice(
    "--direction", "backward forward", "backward: old rows get new codes. forward: the reverse."
)
weight = column("--weight", "The column of survey weights.")
unmatched = choice(
    "--unmatched", "keep error", "Keep rows that have no candidate, or stop with exit code 3."
)

crosswalk_layout = together(
    column("--old", "The crosswalk's old codes: a heading, or a position from 0."),
    column("--new", "The crosswalk's new codes."),
    column("--share", "The crosswalk's conversion rates, if it has any."),
    column("--old-title", "The titles of its old codes."),
    column("--new-title", "The titles of its new codes."),
    choice("--unlisted", "unmatched keep", "keep: it lists only changes, and other codes stay."),
    click.option("--with-parents", is_flag=True, help="Also accept codes of a coarser level."),
    click.option(
        "--share-kind",
        type=click.Choice(["old", "new", "amounts"]),
        help="Whose rates they are, if their sums do not tell.",
    ),
    click.option("--sheet", metavar="SHEET", help="Its sheet, if several would fit."),
    click.option(
        "--blank",
        type=click.Choice(["fill", "none"]),
        help="An empty old code means the code above, or no predecessor.",
    ),
    click.option(
        "--header/--no-header", default=None, help="Whether it has one, if columns go by position."
    ),
    click.option("--code-separator", metavar="TEXT", help="If a cell lists several codes."),
    click.option("--crosswalk-encoding", metavar="TEXT", help="If it is not UTF-8."),
    click.option("--crosswalk-separator", metavar="TEXT", help="If it is an unusual one."),
    click.option(
        "--crosswalk-quoted/--crosswalk-unquoted", default=None, help="If its quotes are ambiguous."
    ),
    click.option("--crosswalk-decimal", type=click.Choice([".", ","]), help="If it is ambiguous."),
    listing("--strip", "MARK", "Marks to remove from the ends of its codes."),
    listing("--missing-codes", "CODE", "Codes that mean no code."),
)

candidates = together(
    click.option(
        "--crosswalk",
        metavar="FILE|OLD:NEW",
        help="A file, or two of `c2c schemes`. Without it, candidates come from dual-coded rows.",
    ),
    crosswalk_layout,
    direction,
    column("--source", "The code that a row has; '' puts all rows in one group.", "code"),
    column("--target", "The code wanted, in the training rows.", "code"),
)

methods = together(
    listing(
        "--methods",
        "NAME",
        "auto (the default), freq, share, balanced, lda, nb, knn, rf, skill_knn, or a centroid "
        "rule such as cosine. Settings follow colons, as in knn:k=5 or auto:drift=inf. '' gives "
        "the baselines alone.",
    ),
    listing("--learners", "NAME", "Further methods whose evidence auto weighs."),
    listing("--ensemble", "NAME", "Combine these methods into the first method, 'ensemble'."),
    choice("--how", "probability majority", "How the ensemble combines them."),
    listing("--ensemble-weights", "NUMBER", "A weight per member."),
    listing("--features", "COLUMN", "Columns that tell the candidates apart, such as age,sex."),
    listing("--text", "COLUMN", "Free text, such as a job title."),
    column("--skills", "Skills, as a list or as delimited text."),
    column("--sector", "The sector, for the skill methods and auto."),
    weight,
    column("--id", "The person or unit: it stays on one side of a split, and seeds draws."),
    click.option(
        "--min-support", default=1, help="The fewest rows with which a candidate is learnt."
    ),
    click.option(
        "--min-match", default=0.5, help="The least share of rows that must match the crosswalk."
    ),
    unmatched,
    choice(
        "--on-fail", "freq naive na error", "What replaces probabilities that a method cannot give."
    ),
    click.option("--fail-warn/--no-fail-warn", default=True, help="Warn when that happens."),
)

amounts = together(
    click.option(
        "--counts", metavar="FILE", help="Columns code and count, in place of TRAIN's counts."
    ),
    click.option(
        "--examples", metavar="FILE", help="A coding index, in the --text and --target columns."
    ),
    click.option(
        "--known-totals",
        metavar="FILE",
        help="Columns code and count, which the recoded rows must meet.",
    ),
)

seed = click.option("--seed", default=0, help="Seeds splits, forests, ties and draws.")

pruning = together(
    click.option(
        "--prune",
        type=click.Choice(["nonzero", "highest", "highest1", "morethan"]),
        help="Drop unlikely candidates.",
    ),
    click.option("--threshold", default=0.5, help="The probability for --prune morethan."),
)

as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print the figures as JSON, for a scheduler."
)

exact_text = click.option(
    "--exact-text", is_flag=True, help="In CSV, put no ' before text that a spreadsheet would run."
)


def result(choices: str) -> Decorator:
    """The options that say which of some results is wanted, and how."""
    return together(
        choice(
            "--as",
            choices,
            "expand: a row per candidate. predict: the best code. draw: a sampled code. totals: "
            "sums by code. estimate: counts, shares, totals and means, with intervals.",
            "result",
        ),
        click.option(
            "--method", metavar="NAME", help="The method that decides; by default the first."
        ),
        pruning,
        click.option("--top", default=1, help="With --as predict: so many of the best codes."),
        click.option("--imputations", type=int, help="With --as draw: so many proper imputations."),
        listing("--by", "COLUMN", "With --as totals or estimate: columns to group by."),
        listing("--values", "COLUMN", "With --as totals or estimate: columns to sum."),
        click.option("--level", type=int, help="With those two: so many digits of the new code."),
        click.option("--census", is_flag=True, help="With --as estimate: the rows are no sample."),
        listing("--strata", "COLUMN", "With --as estimate: the sample's strata."),
        listing("--cluster", "COLUMN", "With --as estimate: its clusters; by default the id."),
        listing("--replicates", "COLUMN", "Or its replicate weights, such as 'repwt*'."),
        click.option("--replicate-scale", type=float, help="Their factor: 0.05 for the ACS."),
        click.option("--confidence", default=0.95, help="The level of the intervals."),
    )


recoded_rows = together(
    result("expand predict draw totals estimate explain"),
    output(
        "A .parquet, .csv, .csv.gz, .tsv, .arrow, .xlsx or .dta file, where a * makes one per "
        "input file; or a folder, as in coded/, which gets the input's partitions. By default, CSV "
        "on standard output."
    ),
    click.option("--force", is_flag=True, help="Recode the rows in spite of an alarm."),
    exact_text,
    as_json,
)

evidence_files = together(
    listing("--categorical", "COLUMN", "Features whose numbers are labels."),
    click.option("--skills-separator", default=";", help="What separates skills in a text column."),
    click.option(
        "--skills-table",
        metavar="FILE",
        multiple=True,
        help="A table with a row per posting and skill, in place of --skills. May be repeated.",
    ),
    column("--skills-id", "The id that links that table to the rows.", "general_id"),
    column("--skills-column", "That table's skills.", "escoskill_level_3"),
)

file_format = together(
    click.option("--encoding", help="Of the rows' files, if they are not UTF-8."),
    click.option("--separator", help="Of the rows' text files, if it is an unusual one."),
    click.option(
        "--quoted/--unquoted",
        default=None,
        help="Whether quotes enclose cells, if unclear.",
    ),
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="The decimal mark, if it is ambiguous."
    ),
    click.option("--rows-sheet", help="The sheet with the rows, if several would fit."),
    click.option("-q", "--quiet", is_flag=True, help="Show only warnings and errors."),
)
