"""Stack waves that come one to a period, with different columns and names for the code."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import polars as pl

from c2c_fast.crosswalk import Crosswalk
from c2c_fast.crosswalk.unlisted import spell_like
from c2c_fast.encoding.codes import CodeList, as_number
from c2c_fast.encoding.frames import as_names, named, require_column
from c2c_fast.encoding.text import as_text, is_text
from c2c_fast.errors import InputError, listed, logger
from c2c_fast.io.read import family_of, unify
from c2c_fast.parallel.streams import collect
from c2c_fast.studies.periods import assign_schemes

# One name; several, of which each wave has one; or a name for each period.
CodeNames = str | Sequence[str] | Mapping[Any, str]
# The options whose columns must be of one kind in all waves, and all that name columns.
_TYPED_ROLES = ("features", "weight", "values")
ROLES = (*_TYPED_ROLES, "id", "by", "strata", "cluster", "sector", "skills", "text")


def are_waves(data: Any) -> bool:
    """Tell a table for each period from a table given as a dict of columns."""
    return (
        isinstance(data, Mapping)
        and bool(data)
        and all(
            isinstance(own, str | os.PathLike | Mapping | pl.LazyFrame) or hasattr(own, "columns")
            for own in data.values()
        )
    )


def code_names(code: CodeNames, period: Any) -> tuple[str, ...]:
    """Return the names that the code may have in a period."""
    if not isinstance(code, Mapping):
        return as_names(code, "code")
    by_text = {str(own): name for own, name in code.items()}
    if str(period) not in by_text:
        raise InputError(f"`code` names no column for the period {period!r}. Name one for each.")
    return as_names(by_text[str(period)], "code")


def stack_waves(
    waves: Mapping[Any, pl.LazyFrame],
    code: CodeNames,
    time: str,
    crosswalks: Mapping[Any, Crosswalk],
    options: Mapping[str, Any],
) -> tuple[pl.LazyFrame, str]:
    """Return one long table and its column of codes. `options` are those of `harmonize`."""
    used = used_columns(options)
    try:
        periods = pl.Series(time, list(waves))
    except TypeError as error:
        raise InputError(f"The periods {listed(waves)} must be of one type.") from error
    own_names = {period: _code_name(frame, code, period) for period, frame in waves.items()}
    common = names.pop() if len(names := set(own_names.values())) == 1 else "code"
    kinds = {frame.collect_schema()[own_names[at]].is_numeric() for at, frame in waves.items()}
    keys, schemes = assign_schemes(periods, crosswalks)
    frames = {}
    for scheme, own_periods in enumerate(schemes):
        for period in own_periods:
            frame, name = waves[period], own_names[period]
            if name != common and common in frame.collect_schema():
                raise InputError(
                    f"The wave of {period!r} has its codes in {name!r}, and also a column "
                    f"{common!r}, which the result needs for them. Rename that column."
                )
            codes = pl.selectors.by_name(name).as_expr()
            if kinds != {True}:  # Numbers alone match by value.
                key, side = (keys[scheme - 1], "new") if scheme else (keys[0], "old")
                codes = _as_written(frame, name, crosswalks[key], side)
            _note_absent(frame, period, used, options.get("weight"))
            frame = frame.with_columns(codes.alias(common))
            frames[f"the wave of {period}"] = _with_period(frame, time, period, periods.dtype)
    return pl.concat(unify(_aligned(frames, used)).values()), common


def used_columns(options: Mapping[str, Any], roles: Sequence[str] = _TYPED_ROLES) -> list[str]:
    """Return the columns that some options of `harmonize` name."""
    return [name for role in roles for name in as_names(options.get(role), role)]


def _note_absent(frame: pl.LazyFrame, period: Any, used: Sequence[str], weight: str | None) -> None:
    absent = [name for name in used if name not in frame.collect_schema()]
    if weight in absent:
        require_column(frame.collect_schema(), str(weight), f"`weight` for the wave of {period!r}")
    if absent:
        logger.info(
            "The wave of %r has no column %s, so that is missing there.", period, listed(absent)
        )


def _code_name(frame: pl.LazyFrame, code: CodeNames, period: Any) -> str:
    schema, names = frame.collect_schema(), code_names(code, period)
    found = [name for name in names if name in schema]
    if len(found) > 1:
        raise InputError(
            f"The wave of {period!r} has several of the columns of codes: {listed(found)}. "
            "Name one for each period."
        )
    if not found:
        require_column(schema, " or ".join(names), f"`code` for the wave of {period!r}")
    return found[0]


def _as_written(frame: pl.LazyFrame, name: str, crosswalk: Crosswalk, side: str) -> pl.Expr:
    """Give a wave's codes back any zeros that they lost, as other waves may have kept theirs."""
    column = pl.selectors.by_name(name).as_expr()
    values = named(collect(frame.select(column.unique())).to_series(), name)
    known = CodeList.of(crosswalk.pairs[side]).padded_for(values)
    spelt = spell_like(values, known) if crosswalk.unlisted == "keep" else known.respell(values)
    if not values.dtype.is_numeric():
        spelt = spelt.zip_with(as_number(as_text(values)).is_not_null(), values.cast(pl.String))
    return column.replace_strict(values, spelt, default=None, return_dtype=pl.String)


def _with_period(frame: pl.LazyFrame, time: str, period: Any, dtype: pl.DataType) -> pl.LazyFrame:
    if time in frame.collect_schema():
        own = as_text(collect(frame.select(pl.selectors.by_name(time)).unique()).to_series())
        if others := set(own.drop_nulls()) - {as_text(pl.Series([period]))[0]}:
            raise InputError(
                f"The wave of {period!r} has {listed(sorted(others))} in its column {time!r}. "
                "Correct the period, or give `time` a name that the waves do not use."
            )
    return frame.with_columns(pl.lit(period, dtype).alias(time))


def _aligned(frames: dict[str, pl.LazyFrame], used: Collection[str]) -> dict[str, pl.LazyFrame]:
    """Give all waves all columns. An unused one that has numbers here and text there is text."""
    schemas = {path: frame.collect_schema() for path, frame in frames.items()}
    types: dict[str, list[pl.DataType]] = {}
    for schema in schemas.values():
        for name, dtype in schema.items():
            types.setdefault(name, []).append(dtype)
    mixed = [
        name
        for name, own in types.items()
        if name not in used
        and len({family_of(each) for each in own if each != pl.Null}) > 1
        and not any(each.is_nested() for each in own)
    ]

    def column(name: str, schema: pl.Schema) -> pl.Expr:
        if name not in schema:
            return pl.lit(None).alias(name)
        own = pl.selectors.by_name(name).as_expr()
        if name not in mixed or is_text(schema[name]):
            return own
        text = own.cast(pl.String)
        return text.str.strip_suffix(".0") if schema[name].is_float() else text

    return {
        path: frame.select(column(name, schemas[path]) for name in types)
        for path, frame in frames.items()
    }
