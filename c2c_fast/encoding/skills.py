"""Attach a long table of (posting, skill) rows to postings, as a list column."""

from typing import overload

import numpy as np
import polars as pl

from c2c_fast.encoding.frames import (
    EagerTable,
    Table,
    as_eager,
    as_frame,
    column_of,
    gather,
    require_column,
)
from c2c_fast.encoding.text import as_text, require_scalar
from c2c_fast.errors import InputError, counted, listed, logger
from c2c_fast.kernels import Array
from c2c_fast.kernels.hashing import find_keys, index_keys
from c2c_fast.kernels.pairs import cut_bounds, offsets, owners, ranges, sort_by_key
from c2c_fast.parallel.streams import ROWS_PER_PART, Frame, collect
from c2c_fast.parallel.threads import map_in_threads


@overload
def with_skills(
    postings: pl.LazyFrame, skills: Table, id: str = ..., skill: str = ...
) -> pl.LazyFrame: ...
@overload
def with_skills(
    postings: EagerTable, skills: Table, id: str = ..., skill: str = ...
) -> pl.DataFrame: ...
def with_skills(
    postings: Table, skills: Table, id: str = "general_id", skill: str = "escoskill_level_3"
) -> Frame:
    """Add the list column ``skills`` to postings, from a table with a row per posting and skill.

    Postings keep their order, and one with no skills gets an empty list. The skills table may be
    in any order. Ids match as text, or by number if either table's ids are numbers.

    Parameters
    ----------
    postings, skills
        The two tables. Lazy postings give a lazy result, but the skills are held in memory.
    id
        The column that identifies a posting in both tables.
    skill
        The column of `skills` that names the skill.

    Returns
    -------
    DataFrame or LazyFrame
        The postings, with the further column ``skills``.

    Raises
    ------
    InputError
        If the two tables share no id.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> skills = {"ad": ["1", "1"], "name": ["sql", "r"]}
    >>> c2c.with_skills({"ad": [1, 2]}, skills, id="ad", skill="name")["skills"].to_list()
    [['sql', 'r'], []]
    """
    frame, long = as_frame(postings, "postings"), as_frame(skills, "skills")
    schema, long_schema = frame.collect_schema(), long.collect_schema()
    require_scalar(id, require_column(schema, id, "the postings' `id`"))
    require_scalar(id, require_column(long_schema, id, "the skills' `id`"))
    require_scalar(skill, require_column(long_schema, skill, "`skill`"))
    if "skills" in schema:
        raise InputError("The postings already have a column 'skills'. Drop or rename it first.")
    long = as_eager(long.select(pl.selectors.by_name(id, skill)), "skills").drop_nulls()
    if isinstance(frame, pl.DataFrame):
        return frame.with_columns(
            _collect_lists(
                column_of(frame, id), column_of(long, id), column_of(long, skill)
            ).rename("skills")
        )
    # A lazy plan may give its rows in another order each time, so these are attached by id.
    ids = collect(frame.select(pl.selectors.by_name(id)).unique()).to_series()
    lists = _collect_lists(ids, column_of(long, id), column_of(long, skill)).rename("skills")
    return frame.join(
        pl.LazyFrame([ids, lists]), id, "left", nulls_equal=True, maintain_order="left"
    )


def _collect_lists(ids: pl.Series, holders: pl.Series, skills: pl.Series) -> pl.Series:
    # A table grouped by posting, the usual case, needs one look-up per posting, not per skill.
    is_grouped = 2 * holders.head(1000).rle_id().n_unique() < len(holders.head(1000))
    if is_grouped:
        run_first = np.append(0, (holders[1:] != holders[:-1]).arg_true().to_numpy() + 1)
        run_size = np.diff(run_first, append=len(skills))
        holders = holders.gather(run_first)
    own, holder = _number_ids(ids, holders)
    n_strays = int((holder < 0).sum())
    if len(ids) and n_strays and n_strays == len(holders):
        raise InputError(
            f"The postings and the skills share no id in column {ids.name!r}. The postings have "
            f"{listed(ids.head(3))} and the skills have {listed(holders.head(3))}. "
            "Check that the tables belong together, and that they write ids the same way."
        )
    # Skills of no posting sort first. Their list is dropped, and an empty one takes its place.
    order, start = sort_by_key(holder + 1, len(ids) + 1)
    if is_grouped:
        run_start = offsets(run_size[order])
        order, start = ranges(run_first[order], run_start), run_start[start]
    if n_strays:
        logger.info("%s of skills belong to no posting.", counted(start[1], "row"))
    if n_strays or (holder[1:] < holder[:-1]).any():
        skills = gather(skills.to_frame(), order[start[1] :]).to_series()
    lists = cut_lists(skills, start[1:] - start[1])
    if len(lists) == len(ids):
        return lists
    place = np.full(len(ids) + 1, len(lists))
    place[np.flatnonzero(np.diff(start[1:]))] = np.arange(len(lists))
    return lists.append(pl.Series([[]], dtype=lists.dtype)).gather(place[own])


def cut_lists(values: pl.Series, start: Array) -> pl.Series:
    """Return a list for each segment of the values that is not empty."""

    def cut(bounds: Array) -> pl.Series:
        owner = pl.Series(owners(bounds - bounds[0])).set_sorted()
        long = pl.LazyFrame({"list": owner, "value": values[bounds[0] : bounds[-1]]})
        lists = long.group_by("list", maintain_order=True).agg("value")
        return lists.collect(engine="in-memory")["value"]  # It makes use of sorted keys.

    parts = map_in_threads(cut, cut_bounds(start, ROWS_PER_PART // 2))
    return pl.concat(list(parts), rechunk=False)


def _number_ids(ids: pl.Series, holders: pl.Series) -> tuple[Array, Array]:
    """Give each id, and each holder of a skill, the first posting that has it, or -1.

    This is a join, but a table of hashes stays in the cache, and is several times as fast.
    """
    if ids.dtype != holders.dtype or not (ids.dtype.is_integer() or ids.dtype == pl.String):
        by_number = ids.dtype.is_numeric() or holders.dtype.is_numeric()
        ids, holders = (_comparable(side, by_number) for side in (ids, holders))
    seed = 0
    while (
        found := _look_up(ids.rechunk(), pl.concat([ids, holders], rechunk=False), seed)
    ) is None:
        seed += 1
    return found[: len(ids)], found[len(ids) :]


def _look_up(ids: pl.Series, wanted: pl.Series, seed: int) -> Array | None:
    """Return None if two different values have one hash under this seed."""
    keys = ids.hash(seed).to_numpy()
    table, found = index_keys(keys), np.empty(len(wanted), np.int32)

    def is_right(first: int) -> bool:
        part = wanted.slice(first, ROWS_PER_PART)
        own = found[first : first + ROWS_PER_PART]
        find_keys(part.hash(seed).to_numpy(), keys, table, 0, own)
        return bool(ids.gather(own[own >= 0]).eq_missing(part.filter(own >= 0)).all())

    return found if all(map_in_threads(is_right, range(0, len(wanted), ROWS_PER_PART))) else None


def _comparable(ids: pl.Series, by_number: bool) -> pl.Series:
    text = as_text(ids)
    if by_number and not ids.dtype.is_numeric():
        return text.str.replace(r"^0*(\d+)(\.0*)?$", "$1")
    return text
