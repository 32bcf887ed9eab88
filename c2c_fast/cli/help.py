"""Show a command's options under headings, with those that a first job needs on top."""

import click

# Any option that is not listed here is one for reading a crosswalk's file.
_HEADINGS = {
    "A first job": "train apply_to rows crosswalk code time features weight result folds "
    "report output",
    "Codes and evidence": "source target direction text skills sector id categorical panel "
    "missing_codes unlisted with_parents counts known_totals examples",
    "Methods": "methods method learners ensemble how ensemble_weights min_support seed",
    "Splits": "test_prop repeats split",
    "Results": "prune threshold top imputations by values level confidence plot",
    "The survey's design": "census strata cluster replicates replicate_scale",
    "Checks and messages": "min_match unmatched force on_fail fail_warn as_json quiet help",
    "Files of rows": "encoding separator quoted decimal rows_sheet exact_text skills_separator "
    "skills_table skills_id skills_column",
    "The crosswalk's file": "",
}


class GroupedCommand(click.Command):
    """A command with many options."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (own for own in self.get_params(ctx) if isinstance(own, click.Option))
        records = {own.name: record for own in options if (record := own.get_help_record(ctx))}
        for heading, names in _HEADINGS.items():
            rows = [records.pop(name) for name in names.split() or [*records] if name in records]
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)
