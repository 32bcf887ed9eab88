"""The `Crosswalk` class."""

import os
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from c2c_fast.crosswalk import check as checks
from c2c_fast.crosswalk.columns import (
    SIDES,
    ColumnRef,
    require_columns,
    require_unmarked,
    split_lists,
)
from c2c_fast.crosswalk.pairs import Origin, choose_columns, clean, orient
from c2c_fast.crosswalk.shares import compose
from c2c_fast.crosswalk.sheets import SheetReader, strip_marks
from c2c_fast.encoding.codes import CodeList, as_codes
from c2c_fast.encoding.frames import Table, as_eager, as_frame, require_column, require_numeric
from c2c_fast.encoding.text import as_text, as_texts
from c2c_fast.errors import InputError, counted, listed, require_choice, require_integer, warn
from c2c_fast.io.paths import FileOptions, find_files, format_of, reading
from c2c_fast.io.typed import scan_typed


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

    Examples
    --------
    >>> crosswalk = Crosswalk({"old": ["A", "A", "B"], "new": ["x", "y", "y"]})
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
    ) -> None:
        columns = require_columns(old=old, new=new, share=share)
        chosen, headings = choose_columns(as_eager(table, "The crosswalk"), columns)
        self._pairs, self._repeated, self._kind = clean(
            split_lists(chosen, code_separator), share_kind
        )
        self._origin: Origin | None = Origin(headings)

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
        share_kind, code_separator
            As for `Crosswalk`.
        encoding
            That of a text file whose codes are not UTF-8, or of an old Stata or SAS file.
        separator, decimal, quoted
            For a text file that can be read in two ways: what separates cells, the decimal mark,
            and whether quotes enclose cells.
        """
        if blank is not None:
            require_choice("blank", blank, ("fill", "none"))
        file, *others = find_files(Path(path))
        if others:
            raise InputError(f"{str(path)!r} matches several files, but a crosswalk is one file.")
        columns, marks = require_columns(old=old, new=new, share=share), as_texts(strip)
        if format_of(file) in ("text", "workbook"):
            options = FileOptions(encoding, separator, decimal, sheet, quoted)
            table, origin = SheetReader(file, columns, header, blank, marks, options).read()
        else:
            with reading(file):
                table, headings = choose_columns(scan_typed(file, encoding).collect(), columns)
            origin = Origin(headings, file.name)
        if blank == "fill":
            table = table.with_columns(as_text(table["old"]).forward_fill())
        table = split_lists(table, code_separator)
        codes = (as_codes(table[side], as_texts(missing_codes)) for side in SIDES)
        bare = (require_unmarked(strip_marks(each, marks)) for each in codes)
        return cls._of(table.with_columns(bare), share_kind, origin)

    @classmethod
    def _of(
        cls, table: pl.DataFrame, kind: str | None = None, origin: Origin | None = None
    ) -> "Crosswalk":
        """Wrap the columns old, new and perhaps share, whose cells hold one code each."""
        crosswalk = cls.__new__(cls)
        crosswalk._pairs, crosswalk._repeated, crosswalk._kind = clean(table, kind)
        crosswalk._origin = origin
        return crosswalk

    @property
    def pairs(self) -> pl.DataFrame:
        """The distinct links, as text: ``old``, ``new`` and, if given, ``share``."""
        return self._pairs.clone()

    @property
    def share_kind(self) -> str | None:
        """Whose rates the shares are, ``"old"`` or ``"new"``; or ``"amounts"``; or None."""
        return self._kind

    def __repr__(self) -> str:
        n_old, n_new = (self._pairs[side].drop_nulls().n_unique() for side in ("old", "new"))
        n_links = self._pairs.drop_nulls(["old", "new"]).height
        sizes = f"{counted(n_links, 'link')}, {n_old:,} old and {n_new:,} new codes"
        return f"<Crosswalk: {sizes}{f'; {self._origin}' if self._origin else ''}>"

    def groups(self, direction: str = "backward") -> pl.DataFrame:
        """Return each source code as ``group``, with its ``candidates`` and their number ``k``."""
        links = orient(self._pairs, direction)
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

        `source` names the rows' column of codes, ``"code"`` by default.
        """
        coverage = misses = None
        if rows is not None:
            frame, source = as_frame(rows, "rows"), source or "code"
            require_column(frame.collect_schema(), source, "`source`")
            if weight is not None:
                require_numeric(frame.collect_schema(), weight, "`weight`")
            coverage, misses = checks.measure_coverage(
                self._pairs, frame, source, direction, weight
            )
        lonely = checks.list_without_counterpart(self._pairs)
        clusters = checks.list_clusters(self._pairs)
        origin = self._origin or Origin({})
        dropped = pl.DataFrame(origin.dropped, {"row": pl.Int64, "text": pl.String}, orient="row")
        return checks.CrosswalkCheck(
            clusters, self._repeated, lonely, coverage, misses, str(origin), dropped
        )

    def then(self, later: "Crosswalk") -> "Crosswalk":
        """Compose two revisions, from this one's old codes to the later one's new codes.

        A code that the other crosswalk does not continue stays, with no counterpart, and a warning
        names it. If both have shares, they multiply along each path.
        """
        if not isinstance(later, Crosswalk):
            raise InputError(f"`later` must be a Crosswalk, not {type(later).__name__}.")
        first, second, kind = self._pairs, later._pairs, None
        if self._kind and later._kind:
            first, second, kind = compose(first, second, (self._kind, later._kind))
        first, second = first.rename({"new": "via"}), second.rename({"old": "via"})
        known = CodeList.of(second["via"]).padded_for(first["via"])
        respelt = known.with_null.gather(known.find(first["via"]))
        first = first.with_columns(via=pl.coalesce(respelt, "via"))
        paths = first.join(
            second, "via", "full", coalesce=True, suffix="_later", maintain_order="left"
        )
        is_continued = pl.col("new").is_not_null().any().over("via")
        stranded = paths.filter(pl.col("old").is_not_null() & ~is_continued)["via"].drop_nulls()
        if len(stranded):
            warn(
                f"The later crosswalk does not continue {listed(stranded.unique().sort())}. "
                "The links to those codes stay, with no counterpart."
            )
        if kind is None:
            return self._of(paths.select("old", "new").unique())
        # A path that ends half-way keeps the share that it had.
        sizing, passing = ("share_later", "share") if kind == "new" else ("share", "share_later")
        along = pl.col(sizing).fill_null(0), pl.col(passing).fill_null(1)
        share = (pl.col("share") * pl.col("share_later")).sum()
        return self._of(paths.with_columns(along).group_by("old", "new").agg(share), kind)

    def coarsen(self, digits: int | tuple[int | None, int | None]) -> "Crosswalk":
        """Cut codes to their first `digits` letters and digits, for data coded at that level.

        A pair gives the old and the new side their own lengths; None leaves a side whole. The
        shares of links that merge are added; rates then weigh each original code equally.

        >>> Crosswalk({"old": ["11-1011"], "new": ["01.11"]}).coarsen((3, 2)).pairs.rows()
        [('11-1', '01')]
        """
        lengths = tuple(digits) if isinstance(digits, tuple | list) else (digits, digits)
        if len(lengths) != 2:
            raise InputError(f"digits must be a number or an (old, new) pair, not {digits!r}.")
        table, kind = self._pairs, self._kind
        if kind in SIDES:
            table = table.with_columns(original=kind)
        for side, length in zip(("old", "new"), lengths, strict=True):
            if length is not None:
                require_integer("digits", length, 1)
                start = rf"^(?:[^\p{{L}}\p{{N}}]*[\p{{L}}\p{{N}}]){{1,{length}}}"
                table = table.with_columns(pl.coalesce(pl.col(side).str.extract(start, 0), side))
        if kind in SIDES:
            n_merged = pl.col("original").n_unique().over(kind)
            table = table.with_columns(pl.col("share") / n_merged).drop("original")
        return self._of(table.group_by("old", "new").sum(), kind)
