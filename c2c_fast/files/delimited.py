"""CSV and its relatives. Every cell is read as text, so that "007" stays "007"."""

import codecs
import csv
import io
import itertools
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from c2c_fast.errors import InputError, logger
from c2c_fast.files.headers import ROWS_SEARCHED, Grid, find_header, missing_header
from c2c_fast.files.scratch import unfinished

# A wider choice makes guesses from a few accents worse.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1250")
_SAMPLE_BYTES = 1 << 20
_SNIFFED_CHARACTERS = 1 << 13


@dataclass(frozen=True)
class TextFile:
    """A delimited file and how it is written."""

    path: Path
    encoding: str
    separator: str

    @classmethod
    def open(cls, path: Path, encoding: str | None, separator: str | None) -> "TextFile":
        """Work out whichever of the encoding and the separator is not given."""
        import chardet
        import clevercsv

        with path.open("rb") as file:
            sample = file.read(_SAMPLE_BYTES)
        if encoding is None:
            guess = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS)
            encoding = guess["encoding"] or "utf-8"
        try:
            encoding = codecs.lookup(encoding).name
        except LookupError:
            raise InputError(f"{encoding!r} is no known encoding. Try cp1252 or utf-8.") from None
        if encoding in ("ascii", "utf-8", "utf-8-sig"):
            encoding = "utf-8-sig"
        else:
            logger.info("Reading %r as %s.", str(path), encoding)
        separator = "\t" if separator == r"\t" else separator
        if separator is None:
            text = sample.decode(encoding, "ignore")[:_SNIFFED_CHARACTERS].rsplit("\n", 1)[0]
            choices = [",", ";", "\t", "|", *([" "] if path.suffix.lower() == ".txt" else [])]
            dialect = clevercsv.Detector().detect(text, delimiters=choices) if text else None
            separator = (dialect and dialect.delimiter) or ","
        if len(separator.encode()) != 1:
            raise InputError(f"The separator must be one ASCII character, not {separator!r}.")
        return cls(path, encoding, separator)

    def grid(self, n_rows: int | None = None) -> Grid:
        """Read the cells of the first rows, or of all. Rows may differ in length.

        Only the whole is held to proper quoting: of first rows, Polars will be the judge.
        """
        with self.path.open(encoding=self.encoding, newline="") as file:
            rows = csv.reader(
                file, delimiter=self.separator, skipinitialspace=True, strict=n_rows is None
            )
            return list(itertools.islice(rows, n_rows))

    def scan(self, names: Sequence[str]) -> pl.LazyFrame:
        """Scan the table whose header holds the names."""
        grid = self.grid(ROWS_SEARCHED)
        header = find_header(grid, names)
        if header is None:
            raise missing_header(grid, names, repr(str(self.path)))
        with self.path.open(encoding=self.encoding, newline="") as file:
            rows = csv.reader(file, delimiter=self.separator)
            list(itertools.islice(rows, header))
            title_lines = rows.line_num
            ends_in_return = file.readline().endswith("\r")
        return pl.scan_csv(
            self.path if self.encoding == "utf-8-sig" else _copy_as_utf8(self),
            separator=self.separator,
            skip_lines=title_lines,
            eol_char="\r" if ends_in_return else "\n",
            infer_schema=False,
            glob=False,
        )


def _copy_as_utf8(file: TextFile) -> Path:
    """Polars streams only UTF-8."""
    handle, name = tempfile.mkstemp(".csv", "c2c-")
    unfinished.add(Path(name))
    with (
        file.path.open(encoding=file.encoding, newline="") as source,
        io.TextIOWrapper(io.FileIO(handle, "w"), "utf-8", newline="") as copy,
    ):
        shutil.copyfileobj(source, copy)
    return Path(name)
