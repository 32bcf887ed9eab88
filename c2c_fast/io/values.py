"""Turn text columns into numbers and Booleans, and refuse to guess where they are ambiguous."""

import functools
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import polars as pl

from c2c_fast.encoding.text import MISSING_SPELLINGS
from c2c_fast.errors import InputError
from c2c_fast.parallel.streams import collect

# What to read each column as: "code", "text", "number", "boolean", or None for as it looks.
Kinds = Mapping[str, str | None]


def stored_name(column: str) -> str:
    """Name the column with the numbers that a spreadsheet stores for another, needing no parse."""
    return f"{column}_stored_c2c"


def _number_pattern(decimal: str, grouping: str) -> str:
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{grouping}\s'][0-9]{{3}})+)"
    return rf"^[-+−]?({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)(e[-+]?[0-9]+)?$|^[-+]?inf$"


_STYLES = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def _written(name: str) -> pl.Expr:
    text = pl.selectors.by_name(name).as_expr().str.strip_chars().str.to_lowercase()
    return pl.when(~text.is_in(MISSING_SPELLINGS)).then(text)


def _stored(frame: pl.LazyFrame, name: str) -> pl.Expr:
    if stored_name(name) not in frame.collect_schema():
        return pl.lit(None, pl.Float64)
    return pl.selectors.by_name(stored_name(name)).as_expr()


def _cell(frame: pl.LazyFrame, name: str) -> pl.Expr:
    """Return a column's cells. Stored numbers show no mark, and so say nothing of the others'."""
    if stored_name(name) not in frame.collect_schema():
        return _written(name)
    number = _stored(frame, name)
    is_whole = (number % 1 == 0) & (number.abs() < 1e15)
    stand_in = pl.when(is_whole).then(pl.lit("1")).otherwise(pl.lit("1e0"))
    return pl.when(number.is_null()).then(_written(name)).otherwise(stand_in).alias(name)


def _fits(cell: pl.Expr, mark: str) -> pl.Expr:
    return cell.str.contains(_STYLES[mark])


def _is_ambiguous(cell: pl.Expr) -> pl.Expr:
    return cell.str.contains(r"^[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}$")


def _would_change(name: str) -> pl.Expr:
    """Test whether numbers would lose what tells codes apart: zeros at either end, or digits."""
    cell = pl.selectors.by_name(name).as_expr().drop_nulls().unique()
    trimmed = cell.str.replace(r"([.,]\d*?)0+$", "$1")
    # Amounts such as 1.5 and 2.50 differ in their last zeros, but no two are then the same.
    has_twins = trimmed.n_unique() < cell.len()
    return has_twins | cell.str.contains(r"^[-+]?(0[0-9]|[0-9]{19,}$)").any()


def _survey(name: str) -> pl.Expr:
    """Summarise which readings fit a column's cells."""
    cell = pl.selectors.by_name(name).as_expr()
    return pl.struct(
        _fits(cell, ".").all().alias("."),
        _fits(cell, ",").all().alias(","),
        filled=cell.count(),
        numeric=(_fits(cell, ".") | _fits(cell, ",")).sum(),
        boolean=cell.is_in(["true", "false"]).all(),
        padded=cell.str.contains("^0[0-9]+$").any(),
        whole=cell.str.contains("^[-+]?[0-9]{1,18}$").all(),
        ambiguous=_is_ambiguous(cell).any(),
        with_comma=cell.str.contains(",", literal=True).any(),
    ).alias(name)


def parse_columns(
    frames: Mapping[Path, pl.LazyFrame],
    kinds: Kinds,
    decimal: str | None,
    separators: Collection[str | None],
) -> dict[Path, pl.LazyFrame]:
    """Parse the text columns among `kinds`, in one way for all files.

    `decimal` is the decimal mark. If it is not given and 1.234 could be read both ways, the other
    cells decide, and then the `separators`: only files with semicolons leave a point in doubt.
    """
    schema = next(iter(frames.values())).collect_schema() if frames else {}
    names = [
        name
        for name, kind in kinds.items()
        if schema.get(name) == pl.String and kind not in ("text", "code")
    ]
    if not names:
        return dict(frames)

    def refusal(name: str, is_odd: Callable[[pl.Expr], pl.Expr], message: str) -> InputError:
        for path, frame in frames.items():
            cells = frame.select(pl.selectors.by_name(name), odd_c2c=is_odd(_cell(frame, name)))
            odd = cells.with_row_index("row_c2c", 1).filter("odd_c2c").head(1).collect()
            if odd.height:
                example = f"{odd[name][0]!r} in data row {odd['row_c2c'][0]:,} of {str(path)!r}"
                return InputError(f"Column {name!r} " + message.format(example))
        raise AssertionError(name)

    cells = pl.concat(f.select(_cell(f, name) for name in names) for f in frames.values())
    facts = collect(cells.select(map(_survey, names))).row(0, named=True)
    marks_shown = {"." if fact["."] else "," for fact in facts.values() if fact["."] != fact[","]}
    readings: dict[str, tuple[str, type[pl.DataType]]] = {}
    for name, fact in facts.items():
        kind = kinds[name]
        if kind == "lossless":
            is_typed = fact["boolean"] or fact["."] or fact[","]
            if not is_typed or collect(cells.select(_would_change(name))).item():
                continue
            kind = None
        if kind is None and not fact["filled"]:
            readings[name] = ".", pl.Null
        elif kind == "boolean" or (kind is None and fact["boolean"]):
            if not fact["boolean"]:
                message = "must hold true or false, but has {}."
                raise refusal(name, lambda cell: ~cell.is_in(["true", "false"]), message)
            readings[name] = ".", pl.Boolean
        elif kind is not None or not (fact["padded"] or fact["numeric"] < 0.8 * fact["filled"]):
            marks = [mark for mark in decimal or ".," if fact[mark]]
            if not marks:
                tried = decimal or ("." if fact["numeric"] == fact["filled"] else ".,")
                raise refusal(
                    name,
                    functools.partial(_fits_none, marks=tried),
                    "should hold numbers, written one way, but has {}. Correct or empty such "
                    "cells. If it is a feature whose values are labels, name it in --categorical.",
                )
            if len(marks) > 1 and len(marks_shown) == 1:
                marks = list(marks_shown)
            is_in_doubt = len(marks) > 1 and (fact["with_comma"] or ";" in separators)
            # What one file shows of its marks does not hold for a file in another dialect.
            is_in_doubt |= len(separators) > 1
            if fact["ambiguous"] and is_in_doubt and not decimal:
                raise refusal(
                    name,
                    _is_ambiguous,
                    "has {}, where the mark could set off decimals or thousands. "
                    "Name the decimal mark with --decimal.",
                )
            readings[name] = marks[0], pl.Int64 if fact["whole"] else pl.Float64
    return {
        path: frame.with_columns(_parse(frame, name, *how) for name, how in readings.items())
        for path, frame in frames.items()
    }


def _fits_none(cell: pl.Expr, marks: str) -> pl.Expr:
    return ~pl.any_horizontal(_fits(cell, mark) for mark in marks)


def _parse(frame: pl.LazyFrame, name: str, mark: str, dtype: type[pl.DataType]) -> pl.Expr:
    cell = _cell(frame, name)
    if dtype in (pl.Null, pl.Boolean):
        return (cell == "true" if dtype == pl.Boolean else pl.lit(None)).alias(name)
    grouping = rf"[{',' if mark == '.' else '.'}\s']"
    number = cell.str.replace_all(grouping, "").str.replace_many([",", "−"], [".", "-"])
    return pl.coalesce(_stored(frame, name).cast(dtype), number.cast(dtype)).alias(name)
