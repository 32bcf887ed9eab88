"""Turn text columns into numbers and Booleans, and refuse to guess where they are ambiguous."""

from collections.abc import Mapping

import polars as pl

from c2c_fast.errors import InputError

MISSING_SPELLINGS = (
    *("", ".", "..", "-", "\N{EN DASH}", "\N{EM DASH}", "?", "\\n"),
    *("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "none", "null", "#null!"),
)


def _number_pattern(decimal: str, grouping: str) -> str:
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{grouping}\s'][0-9]{{3}})+)"
    return rf"^[-+−]?({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)(e[-+]?[0-9]+)?$|^[-+]?inf$"


_STYLES = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def _cell(name: str) -> pl.Expr:
    text = pl.selectors.by_name(name).as_expr().str.strip_chars().str.to_lowercase()
    return pl.when(~text.is_in(MISSING_SPELLINGS)).then(text)


def _survey(name: str) -> pl.Expr:
    """Summarise which readings fit a column's cells."""
    cell = _cell(name)
    fits = {mark: cell.str.contains(pattern) for mark, pattern in _STYLES.items()}
    return pl.struct(
        filled=cell.count(),
        numeric=(fits["."] | fits[","]).sum(),
        point=fits["."].all(),
        comma=fits[","].all(),
        boolean=cell.is_in(["true", "false"]).all(),
        padded=cell.str.contains("^0[0-9]+$").any(),
        whole=cell.str.contains("^[-+]?[0-9]{1,18}$").all(),
        dotted=cell.str.contains(".", literal=True).any(),
        with_comma=cell.str.contains(",", literal=True).any(),
    ).alias(name)


def _example(frame: pl.LazyFrame, name: str, is_odd: pl.Expr) -> str:
    rows = frame.select(pl.selectors.by_name(name).alias("cell"), odd=is_odd).with_row_index()
    row, cell, _ = rows.filter("odd").head(1).collect().row(0)
    return f"{cell!r} in data row {row + 1:,}"


def parse_columns(
    frame: pl.LazyFrame, kinds: Mapping[str, str | None], decimal: str | None, point_is_usual: bool
) -> pl.LazyFrame:
    """Parse the text columns among `kinds` as "number", as "boolean", or as they look (None).

    `decimal` is the decimal mark. If it is not given and 1.234 could be read both ways, the other
    columns decide, then `point_is_usual`; failing those it is an error.
    """
    schema = frame.collect_schema()
    names = [name for name, kind in kinds.items() if schema[name] == pl.String and kind != "text"]
    if not names:
        return frame
    facts = frame.select(map(_survey, names)).collect().row(0, named=True)
    marks_shown = {
        "." if fact["point"] else "," for fact in facts.values() if fact["point"] != fact["comma"]
    }
    parsed = []
    for name, fact in facts.items():
        cell, kind = _cell(name), kinds[name]
        if kind is None and not fact["filled"]:  # Other files of a glob may show its kind.
            parsed.append(pl.lit(None).alias(name))
            continue
        if kind is None and fact["boolean"]:
            kind = "boolean"
        elif kind is None and (fact["padded"] or fact["numeric"] < 0.8 * fact["filled"]):
            continue
        if kind == "boolean":
            if not fact["boolean"]:
                odd = _example(frame, name, ~cell.is_in(["true", "false"]))
                raise InputError(f"Column {name!r} must hold true or false, but has {odd}.")
            parsed.append((cell == "true").alias(name))
            continue
        fitting = [mark for mark, key in ((".", "point"), (",", "comma")) if fact[key]]
        if not fitting or (decimal and decimal not in fitting):
            is_mixed = fact["numeric"] == fact["filled"]
            fits = [cell.str.contains(_STYLES[m]) for m in decimal or ("." if is_mixed else ".,")]
            raise InputError(
                f"Column {name!r} should hold numbers, written one way, but has "
                f"{_example(frame, name, ~pl.any_horizontal(fits))}. Correct or empty such cells. "
                "If it is a feature whose values are labels, name it in --categorical."
            )
        mark = decimal or fitting[0]
        if not decimal and len(fitting) == 2 and (fact["dotted"] or fact["with_comma"]):
            if len(marks_shown) == 1:
                (mark,) = marks_shown
            elif fact["with_comma"] or not point_is_usual:
                raise InputError(
                    f"Column {name!r} has {_example(frame, name, cell.str.contains('[.,]'))}, "
                    "where the mark could set off decimals or thousands. "
                    "Name the decimal mark with --decimal."
                )
        grouping = rf"[{',' if mark == '.' else '.'}\s']"
        number = cell.str.replace_all(grouping, "").str.replace_many([",", "−"], [".", "-"])
        parsed.append(number.cast(pl.Int64 if fact["whole"] else pl.Float64).alias(name))
    return frame.with_columns(parsed)
