"""The `Crosswalk` class."""

import copy
import functools
import itertools
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from c2c_fast.crosswalk import check as checks
from c2c_fast.crosswalk.catalog import find_chain, read_step
from c2c_fast.crosswalk.columns import (
    SIDES,
    ColumnRef,
    require_columns,
    require_unmarked,
    split_lists,
)
from c2c_fast.crosswalk.groups import Links
from c2c_fast.crosswalk.levels import Parents, cut_codes
from c2c_fast.crosswalk.pairs import Origin, choose_columns, clean, compose, sides, with_rates
from c2c_fast.crosswalk.sheets import SheetReader, strip_marks
from c2c_fast.crosswalk.titles import TITLES, gather_titles, look_up, titled
from c2c_fast.crosswalk.unlisted import UNLISTED, add_unchanged, find_unlisted, with_unchanged
from c2c_fast.encoding.codes import CodeList, as_codes
from c2c_fast.encoding.frames import Table, as_eager, as_frame, require_column, require_numeric
from c2c_fast.encoding.text import as_text, as_texts
from c2c_fast.errors import InputError, counted, require_choice, require_integer
from c2c_fast.io.paths import FileOptions, address_of, find_files, format_of, reading
from c2c_fast.io.scratch import scratch_scope
from c2c_fast.io.typed import scan_typed
from c2c_fast.io.unpack import unpacked
from c2c_fast.kernels import Array


class Oriented(NamedTuple):
    """A crosswalk's groups for one direction."""

    links: Links
    share: Array | None  # the published rate of each link, but for the parents'
    parents: Parents | None


class Crosswalk:
    """The links between an old and a new classification.

    Parameters
    ----------
    table
        A row per link. A null on one side marks a code with no counterpart.
    old, new
        The columns of codes, by name or by position from 0. By default they are those named
        ``old`` and ``new``, or else the only two that look like codes.
    share
        A column of published conversion rates or counts, if there is one.
    share_kind
        What the shares are, if their sums do not tell: the rates of the ``"old"`` or the ``"new"``
        codes, or ``"amounts"`` that are normalised.
    code_separator
        What separates the codes of a cell that lists several, such as ``","``.
    old_title, new_title
        The columns of the codes' titles, which results then show. By default those so named.
    unlisted
        ``"keep"`` if the table lists only the changes, so that any other code stays as it is.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "y"]})
    >>> crosswalk.groups("forward").rows()
    [('x', ['A'], 1), ('y', ['A', 'B'], 2)]
    """

    def __init__(
        self,
        table: Table,
        old: ColumnRef = None,
        new: ColumnRef = None,
        share: ColumnRef = None,
        *,
        share_kind: str | None = None,
        code_separator: str | None = None,
        old_title: ColumnRef = None,
        new_title: ColumnRef = None,
        unlisted: str = "unmatched",
    ) -> None:
        columns = require_columns(
            old=old, new=new, share=share, old_title=old_title, new_title=new_title
        )
        chosen, headings = choose_columns(as_eager(table, "The crosswalk"), columns)
        self._set(split_lists(chosen, code_separator), share_kind, Origin(headings), unlisted)

    def _set(self, table: pl.DataFrame, kind: str | None, origin: Origin, unlisted: str) -> None:
        """Take the columns old and new, with one code to a cell, and any share and titles."""
        require_choice("unlisted", unlisted, UNLISTED)
        self._pairs, self._repeated, self._kind = clean(table, kind)
        self._titles, self._origin = gather_titles(table), origin
        self._unlisted, self._has_parents = unlisted, False

    @classmethod
    def _of(
        cls, table: pl.DataFrame, kind: str | None, origin: Origin, unlisted: str = "unmatched"
    ) -> "Crosswalk":
        crosswalk = cls.__new__(cls)
        crosswalk._set(table, kind, origin, unlisted)
        return crosswalk

    @classmethod
    def official(cls, old: str, new: str) -> "Crosswalk":
        """Return the official links between two of the `c2c.schemes`, with their titles.

        Tables are chained across revisions, in either direction. There are shares if every step
        that splits a code has published rates.

        Parameters
        ----------
        old, new
            The names of two schemes of one family.

        Returns
        -------
        Crosswalk
            The links from the first scheme to the second.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> c2c.Crosswalk.official("us_soc2000", "us_soc2018").pairs.row(0)
        ('11-1011', '11-1011', 'Chief Executives', 'Chief Executives')
        """
        steps = [read_step(*ends) for ends in itertools.pairwise(find_chain(old, new))]
        kind = "old" if all("share" in step for step in steps) else None
        pairs = (step.select("old", "new", *["share"] * bool(kind)) for step in steps)
        whole = functools.reduce(lambda first, second: compose(first, second, kind, kind)[0], pairs)
        crosswalk = cls._of(
            whole, kind, Origin({}, made=f"the official tables from {old} to {new}")
        )
        ends = steps[0].drop(TITLES[1], strict=False), steps[-1].drop(TITLES[0], strict=False)
        crosswalk._titles = gather_titles(ends[0]) | gather_titles(ends[1])
        return crosswalk

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        old: ColumnRef = None,
        new: ColumnRef = None,
        share: ColumnRef = None,
        sheet: str | int | None = None,
        blank: str | None = None,
        *,
        header: bool | None = None,
        strip: str | Iterable[str] = (),
        missing_codes: str | Iterable[object] = (),
        share_kind: str | None = None,
        code_separator: str | None = None,
        encoding: str | None = None,
        separator: str | None = None,
        decimal: str | None = None,
        quoted: bool | None = None,
        old_title: ColumnRef = None,
        new_title: ColumnRef = None,
        unlisted: str = "unmatched",
    ) -> "Crosswalk":
        """Read a publisher's file, finding the sheet and the header, and dropping notes.

        Parameters
        ----------
        path
            A text, Excel, Parquet, Arrow, Stata, SPSS or SAS file.
        old, new, share
            Headings, in any letter case and spacing, or positions from 0.
        sheet
            A sheet's name or position, for when several hold different crosswalks.
        blank
            What an empty old code means: ``"fill"``, the code above, or ``"none"``, no
            predecessor. A text or spreadsheet file that has one needs this.
        header
            Whether there is a header row, if columns go by position and its look does not tell.
        strip
            Marks to remove from the ends of codes, such as ``"p"`` for ``01.1Ap``.
        missing_codes
            Entries that stand for no counterpart, such as ``"NoDx"``.
        share_kind, code_separator, old_title, new_title, unlisted
            As for `Crosswalk`.
        encoding
            That of a text file whose codes are not UTF-8, or of an old Stata or SAS file.
        separator, decimal, quoted
            For a text file that can be read in two ways: what separates cells, the decimal mark,
            and whether quotes enclose cells.

        Returns
        -------
        Crosswalk
            Its `check` says what was read, and which rows were left out.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> c2c.write_table({"2010 code": ["01", "01"], "2018 code": ["011", "012"]}, "key.csv")
        >>> c2c.Crosswalk.read("key.csv", "2010 code", "2018 code").pairs.rows()
        [('01', '011'), ('01', '012')]
        """
        if blank is not None:
            require_choice("blank", blank, ("fill", "none"))
        file, *others = find_files(Path(path))
        if address_of(file):
            raise InputError(
                f"A crosswalk is read from a local file. Download {str(path)!r} first."
            )
        if others:
            raise InputError(f"{str(path)!r} matches several files, but a crosswalk is one file.")
        columns = require_columns(
            old=old, new=new, share=share, old_title=old_title, new_title=new_title
        )
        marks = as_texts(strip)
        with scratch_scope(), unpacked(file) as own:
            if format_of(own) in ("text", "workbook"):
                options = FileOptions(encoding, separator, decimal, sheet, quoted)
                table, origin = SheetReader(own, columns, header, blank, marks, options).read()
            else:
                with reading(own):
                    table, headings = choose_columns(scan_typed(own, encoding).collect(), columns)
                origin = Origin(headings)
        origin = replace(origin, file=file.name)
        if blank == "fill":
            table = table.with_columns(as_text(table["old"]).forward_fill())
        table = split_lists(table, code_separator)
        codes = (as_codes(table[side], as_texts(missing_codes)) for side in SIDES)
        bare = (require_unmarked(strip_marks(each, marks)) for each in codes)
        return cls._of(table.with_columns(bare), share_kind, origin, unlisted)

    @property
    def pairs(self) -> pl.DataFrame:
        """The distinct links, as text: ``old`` and ``new``, and any ``share`` and titles."""
        return self._pairs.with_columns(
            look_up(self._pairs[side], own).alias(f"{side}_title")
            for side, own in self._titles.items()
        )

    @property
    def origin(self) -> str:
        """Which schemes it links, or the file and columns that it was read from."""
        return str(self._origin)

    @property
    def unlisted(self) -> str:
        """What becomes of a code that is not listed: ``"unmatched"`` or ``"keep"``."""
        return self._unlisted

    @property
    def has_parents(self) -> bool:
        """Whether it accepts coarser codes: see `with_parents`."""
        return self._has_parents

    @property
    def share_kind(self) -> str | None:
        """Whose rates the shares are, ``"old"`` or ``"new"``; or ``"amounts"``; or None."""
        return self._kind

    def __repr__(self) -> str:
        n_old, n_new = (self._pairs[side].drop_nulls().n_unique() for side in ("old", "new"))
        n_links = self._pairs.drop_nulls(["old", "new"]).height
        sizes = f"{counted(n_links, 'link')}, {n_old:,} old and {n_new:,} new codes"
        return f"<Crosswalk: {sizes}; {self.origin}>"

    def orient(
        self,
        direction: str,
        missing_codes: Sequence[str] = (),
        by_link: bool = False,
        wanted: pl.Series | None = None,
    ) -> Oriented:
        """Return the links as a fit uses them. `wanted` are the training rows' codes."""
        pairs = self._pairs
        if self._unlisted == "keep":
            pairs = add_unchanged(pairs, self._kind, direction, wanted)
        links, share = with_rates(pairs, self._kind, direction, missing_codes, by_link)
        sources, targets = map(self._titles.get, sides(direction))
        links = replace(links, targets=titled(links.targets, targets))
        parents = Parents.of(links) if self._has_parents else None
        links = parents.links if parents else links
        return Oriented(replace(links, sources=titled(links.sources, sources)), share, parents)

    def with_parents(self) -> "Crosswalk":
        """Return a crosswalk that also accepts source codes of a coarser level.

        A row coded ``24`` or ``2400`` gets the candidates of all codes that start with 24, mixed by
        those codes' sizes. Detailed rows keep their detail.

        Returns
        -------
        Crosswalk
            The same links, with a further group for each coarser code.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> crosswalk = c2c.Crosswalk({"old": ["11", "12"], "new": ["x", "y"]})
        >>> crosswalk.with_parents().groups().rows()[:2]
        [('1', ['x', 'y'], 2), ('10', ['x', 'y'], 2)]
        """
        self._require_whole("with_parents")
        crosswalk = copy.copy(self)
        crosswalk._has_parents = True
        return crosswalk

    def _require_whole(self, job: str) -> None:
        if self._unlisted == "keep":
            raise InputError(
                f"{job} needs all of a scheme's codes, but this crosswalk lists only the changes. "
                "Add a link from each other code to itself. For coarser results, pass `level`."
            )

    def groups(self, direction: str = "backward") -> pl.DataFrame:
        """Return each source code as ``group``, with its ``candidates`` and their number ``k``.

        Parameters
        ----------
        direction
            With ``"backward"`` the old codes are the sources, and with ``"forward"`` the new ones.

        Returns
        -------
        DataFrame
            A row for each source code, in order.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "y"]})
        >>> crosswalk.groups("forward").rows()
        [('x', ['A'], 1), ('y', ['A', 'B'], 2)]
        """
        links = self.orient(direction).links
        candidates = links.code_text.rename("candidates")
        return (
            pl.DataFrame({"group": links.sources.with_null.gather(links.group)})
            .with_columns(candidates)
            .group_by("group", maintain_order=True)
            .agg(pl.col("candidates").drop_nulls(), k=pl.col("candidates").count())
            .drop_nulls("group")
        )

    def check(
        self,
        rows: Table | None = None,
        source: str | None = None,
        direction: str = "backward",
        *,
        weight: str | None = None,
    ) -> checks.CrosswalkCheck:
        """Describe splits, merges, repeats and dead ends, and how well `rows` are covered.

        Parameters
        ----------
        rows
            Rows whose codes should be in the crosswalk, if there are any.
        source
            Their column of codes, by default ``"code"``.
        direction
            With ``"backward"`` the old codes are the sources, and with ``"forward"`` the new ones.
        weight
            Their column of survey weights.

        Returns
        -------
        CrosswalkCheck
            Tables of what was found. Print it for a summary.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> crosswalk = c2c.Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "y"]})
        >>> found = crosswalk.check({"code": ["A", "B", "x"]})
        >>> found.misses.select("code", "cause").rows()
        [('x', 'other_side')]
        """
        coverage = misses = None
        if rows is not None:
            frame, source = as_frame(rows, "rows"), source or "code"
            require_column(frame.collect_schema(), source, "`source`")
            if weight is not None:
                require_numeric(frame.collect_schema(), weight, "`weight`")
            links, keeps = self.orient(direction).links, self._unlisted == "keep"
            coverage, misses = checks.measure_coverage(links, frame, source, weight, keeps)
        lonely = checks.list_without_counterpart(self._pairs)
        clusters = checks.list_clusters(self._pairs)
        origin = self._origin
        dropped = pl.DataFrame(origin.dropped, {"row": pl.Int64, "text": pl.String}, orient="row")
        return checks.CrosswalkCheck(
            clusters, self._repeated, lonely, coverage, misses, str(origin), dropped
        )

    def then(self, later: "Crosswalk") -> "Crosswalk":
        """Compose two revisions, from this one's old codes to the later one's new codes.

        A code that the other crosswalk does not continue stays, with no counterpart, and a warning
        names it. If both have shares, they multiply along each path.

        Parameters
        ----------
        later
            A crosswalk whose old codes are this one's new codes.

        Returns
        -------
        Crosswalk
            The links across both revisions.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> first = c2c.Crosswalk({"old": ["A"], "new": ["m"]})
        >>> first.then(c2c.Crosswalk({"old": ["m", "m"], "new": ["x", "y"]})).pairs.rows()
        [('A', 'x'), ('A', 'y')]
        """
        if not isinstance(later, Crosswalk):
            raise InputError(f"`later` must be a Crosswalk, not {type(later).__name__}.")
        first, second = self._pairs, later._pairs
        if self._unlisted == "keep":
            first = with_unchanged(
                first, self._kind, find_unlisted(second["old"], CodeList.of(first["old"]))
            )
        if later._unlisted == "keep":
            second = with_unchanged(
                second, later._kind, find_unlisted(first["new"], CodeList.of(second["old"]))
            )
        pairs, kind = compose(first, second, self._kind, later._kind)
        unlisted = self._unlisted if self._unlisted == later._unlisted else "unmatched"
        whole = self._of(
            pairs, kind, Origin({}, made=f"{self.origin}; then {later.origin}"), unlisted
        )
        ends = zip(SIDES, (self._titles, later._titles), strict=True)
        whole._titles = {side: own[side] for side, own in ends if side in own}
        whole._has_parents = unlisted != "keep" and (self._has_parents or later._has_parents)
        return whole

    def coarsen(self, digits: int | tuple[int | None, int | None]) -> "Crosswalk":
        """Cut codes to their first `digits` letters and digits, for data coded at that level.

        The shares of links that merge are added; rates then weigh each original code equally.

        Parameters
        ----------
        digits
            One length for both sides, or a pair for the old and the new. None leaves a side whole.

        Returns
        -------
        Crosswalk
            The links between the shorter codes.

        Examples
        --------
        >>> import c2c_fast as c2c
        >>> c2c.Crosswalk({"old": ["11-1011"], "new": ["01.11"]}).coarsen((3, 2)).pairs.rows()
        [('11-1', '01')]
        """
        lengths = tuple(digits) if isinstance(digits, tuple | list) else (digits, digits)
        if len(lengths) != 2:
            raise InputError(f"digits must be a number or an (old, new) pair, not {digits!r}.")
        self._require_whole("coarsen")
        table, kind = self._pairs, self._kind
        if kind in SIDES:
            table = table.with_columns(original=kind)
        for side, length in zip(("old", "new"), lengths, strict=True):
            if length is not None:
                require_integer("digits", length, 1)
                table = table.with_columns(cut_codes(table[side], length))
        if kind in SIDES:
            n_merged = pl.col("original").n_unique().over(kind)
            table = table.with_columns(pl.col("share") / n_merged).drop("original")
        origin = Origin({}, made=f"{self.origin}, cut to {digits} digits")
        coarse = self._of(table.group_by("old", "new").sum(), kind, origin)
        coarse._titles = {
            side: own for side, own in self._titles.items() if lengths[SIDES.index(side)] is None
        }
        coarse._has_parents = self._has_parents
        return coarse
