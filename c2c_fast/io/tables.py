"""`read_table` and `write_table`: the command line's files, from Python."""

import os
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from c2c_fast.encoding.frames import Table, as_frame, as_names
from c2c_fast.io.exports import Labels, has_limit, require_size
from c2c_fast.io.paths import FileOptions, find_files, reading
from c2c_fast.io.read import Files
from c2c_fast.io.scratch import scratch_scope
from c2c_fast.io.write import TableWriter, replacing, written_format
from c2c_fast.parallel.streams import collect, slices, stream

PathLike = str | os.PathLike[str]


def read_table(
    path: PathLike,
    *,
    text: str | Sequence[str] = (),
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    quoted: bool | None = None,
) -> pl.DataFrame:
    """Read a file of any format that the command line reads, or a folder or glob of them.

    A column of a text file or spreadsheet becomes numbers or Booleans only if all its cells are,
    and nothing is lost by it. So ``007`` stays text, and so do ``1.1`` beside ``1.10``.

    Parameters
    ----------
    path
        A Parquet, Arrow, text, Excel, Stata, SPSS or SAS file.
    text
        Columns that stay text in any case. Naming one also helps to find the header.
    encoding, separator, decimal, sheet, quoted
        For a file that can be read in more than one way; the error says which is needed.

    Returns
    -------
    DataFrame
        All the rows, in memory.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> c2c.write_table({"code": ["007"], "n": [3]}, "rows.csv")
    >>> c2c.read_table("rows.csv").rows()
    [('007', 3)]
    """
    options = FileOptions(encoding, separator, decimal, sheet, quoted)
    return read_whole(path, options, as_names(text, "text"))


@scratch_scope()
def read_whole(
    path: PathLike, options: FileOptions, text: Sequence[str], optional: Sequence[str] = ()
) -> pl.DataFrame:
    """Read a table whose `text` columns stay text. It need not have the `optional` ones.

    Named columns take that spelling, whatever their letter case in the file.
    """
    named = dict.fromkeys(text, "code")
    files = Files.open(os.fspath(path), dict.fromkeys(optional, "text") | named, options, optional)
    with reading(files.name):
        table = collect(pl.concat(files.parsed(files.lossless_kinds() | named).values()))
    trimmed = [name.strip() for name in table.columns]
    if files.separators and len(set(trimmed)) == table.width:  # Typed headings have stray spaces.
        table.columns = trimmed
    return table


def write_table(
    frame: Table,
    path: PathLike,
    *,
    labels: PathLike | Sequence[PathLike] = (),
    exact_text: bool = False,
) -> None:
    """Write a table in the format that its name ends in. A failure leaves any old file whole.

    Parameters
    ----------
    frame
        Any table. A lazy one streams, but to Stata.
    path
        A ``.parquet``, ``.arrow``, ``.csv``, ``.tsv``, ``.xlsx`` or ``.dta`` file.
    labels
        Stata files whose labels of columns and values a Stata file is to keep.
    exact_text
        In CSV and TSV, put no ``'`` before text that a spreadsheet would run.

    Examples
    --------
    >>> import c2c_fast as c2c
    >>> c2c.write_table({"code": ["007"], "n": [3]}, "rows.csv")
    >>> c2c.read_table("rows.csv").rows()
    [('007', 3)]
    """
    table, target = as_frame(frame, "frame"), Path(path)
    written_format(target)
    schema = table.collect_schema()
    if has_limit(target):
        require_size(target, collect(table.lazy().select(pl.len())).item(), len(schema))
    sources = [labels] if isinstance(labels, str | os.PathLike) else labels
    writer = TableWriter(
        exact_text, Labels.read([own for each in sources for own in find_files(each)])
    )
    with replacing(target) as temporary:
        batches = stream(table) if isinstance(table, pl.LazyFrame) else slices(table)
        writer.write(batches, schema, temporary, target)
