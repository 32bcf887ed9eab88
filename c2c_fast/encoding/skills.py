"""Attach a long table of (posting, skill) rows to postings, as a list column."""

import numpy as np
import polars as pl

from c2c_fast.encoding.text import as_text, require_scalar
from c2c_fast.errors import InputError, counted, listed, logger
from c2c_fast.kernels import Array
from c2c_fast.kernels.pairs import offsets, owners, ranges, sort_by_key
from c2c_fast.tables.frames import Frame, Table, as_eager, as_frame, require_column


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

    Raises
    ------
    InputError
        If the two tables share no id.

    Examples
    --------
    >>> postings = pl.DataFrame({"ad": [1, 2]})
    >>> skills = pl.DataFrame({"ad": ["1", "1"], "name": ["sql", "r"]})
    >>> with_skills(postings, skills, id="ad", skill="name")["skills"].to_list()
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
        return frame.with_columns(_collect_lists(frame[id], long[id], long[skill]).rename("skills"))
    # A lazy plan may give its rows in another order each time, so these are attached by id.
    ids = frame.select(pl.selectors.by_name(id)).unique().collect().to_series()
    lists = _collect_lists(ids, long[id], long[skill]).rename("skills")
    return frame.join(
        pl.LazyFrame([ids, lists]), id, "left", nulls_equal=True, maintain_order="left"
    )


def _collect_lists(ids: pl.Series, holders: pl.Series, skills: pl.Series) -> pl.Series:
    # A table grouped by posting, the usual case, needs one look-up per posting, not per skill.
    is_grouped = 2 * holders.head(1000).rle_id().n_unique() < len(holders.head(1000))
    if is_grouped:
        begins = holders.ne_missing(holders.shift()).arg_true()
        run_first = begins.to_numpy().astype(np.int64)
        run_size, holders = np.diff(run_first, append=len(skills)), holders.gather(begins)
    own, run_holder = _number_ids(ids, holders)
    n_strays = int((run_holder == len(ids)).sum())
    if len(ids) and n_strays and n_strays == len(holders):
        raise InputError(
            f"The postings and the skills share no id in column {ids.name!r}. The postings have "
            f"{listed(ids.head(3))} and the skills have {listed(holders.head(3))}. "
            "Check that the tables belong together, and that they write ids the same way."
        )
    order, start = sort_by_key(run_holder, len(ids) + 2)
    if is_grouped:
        run_start = offsets(run_size[order])
        order, start = ranges(run_first[order], run_start), run_start[start]
    if n_strays:
        logger.info("%s of skills belong to no posting.", counted(start[-2] - start[-3], "row"))
    start = start[:-2]
    listed_skills = pl.LazyFrame(
        {
            "number": pl.Series(owners(start)).set_sorted(),
            "skill": skills.gather(order[: start[-1]]),
        }
    )
    # On sorted keys the in-memory engine builds the lists without moving a value.
    grouped = listed_skills.group_by("number", maintain_order=True).agg("skill")
    lists = grouped.collect(engine="in-memory")["skill"]
    if len(lists) == len(ids):
        return lists
    place = np.full(len(ids) + 2, len(lists))
    place[np.flatnonzero(np.diff(start))] = np.arange(len(lists))
    return lists.append(pl.Series([[]], dtype=lists.dtype)).gather(place[own])


def _number_ids(ids: pl.Series, holders: pl.Series) -> tuple[Array, Array]:
    """Number ids by the first posting that has them.

    A holder that is no posting gets `len(ids)`, and a posting with no id `len(ids) + 1`.
    """
    if ids.dtype != holders.dtype:
        by_number = ids.dtype.is_numeric() or holders.dtype.is_numeric()
        ids, holders = (_comparable(side, by_number) for side in (ids, holders))
    index = pl.LazyFrame({"id": ids}).with_row_index("number")
    is_unique = ids.n_unique() == len(ids) and not ids.has_nulls()
    if not is_unique:
        index = index.unique("id", keep="first")

    def look_up(values: pl.Series, absent: int) -> Array:
        found = pl.LazyFrame({"id": values}).join(index, "id", "left", maintain_order="left")
        numbers = found.select(pl.col("number").cast(pl.Int32).fill_null(absent))
        return numbers.collect().to_series().to_numpy(writable=True)

    own = np.arange(len(ids)) if is_unique else look_up(ids, len(ids) + 1)
    return own, look_up(holders, len(ids))


def _comparable(ids: pl.Series, by_number: bool) -> pl.Series:
    text = as_text(ids)
    if by_number and not ids.dtype.is_numeric():
        return text.str.replace(r"^0*(\d+)(\.0*)?$", "$1")
    return text
