"""CSV and its relatives. Every cell is read as text, so that "007" stays "007".

Polars reads a file only once each line is known to be one plain row. It would otherwise merge
rows at a stray quote, and overlook a surplus cell. Any other file goes through Python's `csv`.
"""

import codecs
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from c2c_fast.errors import InputError, listed
from c2c_fast.io.headers import ROWS_SEARCHED, Grid, distinct_names, find_header, require_header
from c2c_fast.io.paths import FileOptions
from c2c_fast.io.scratch import scratch_file

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_SAMPLE_BYTES = 1 << 20
_MOST_PLAIN_COLUMNS = 1000  # Polars refuses the pattern of a much wider row.
_UNQUOTED = "If its quotes are ordinary text, pass --unquoted (for a crosswalk, quoted=False)."


@dataclass(frozen=True)
class TextFile:
    """A delimited file and how it is written."""

    path: Path
    encoding: str
    separator: str
    quoted: bool | None
    sample: str  # its start

    @classmethod
    def open(cls, path: Path, names: Sequence[str], options: FileOptions) -> "TextFile":
        """Unless it is given, take the separator under which the file has the `names`."""
        with path.open("rb") as file:
            start = file.read(_SAMPLE_BYTES)
        declared = (name for mark, name in _BYTE_ORDER_MARKS.items() if start.startswith(mark))
        encoding = next(declared, options.encoding or "utf-8")
        try:
            sample = start.decode(encoding, "replace")
        except LookupError:
            raise InputError(f"{encoding!r} is no known encoding. Try cp1252 or utf-8.") from None
        if 10 * sample[:1000].count("\0") > len(sample[:1000]):
            raise UnicodeError("it is full of zero bytes, as UTF-16 is")
        given = "\t" if options.separator == r"\t" else options.separator
        if given is not None and len(given.encode()) != 1:
            raise InputError(f"The separator must be one ASCII character, not {given!r}.")
        ending = path.suffix.lower()
        usual = "\t" if ending in (".tsv", ".tab") else ","
        # Of two that fit equally well, the one that is rarer in text wins.
        choices = given or "\t|;," + " " * (ending == ".txt")
        files = [cls(path, encoding, each, options.quoted, sample) for each in choices]
        return max(files, key=lambda file: (*file._fit(names), file.separator == usual))

    def _fit(self, names: Sequence[str]) -> tuple[bool, int, int]:
        """Rate the separator: by the header, and then by the rows that it splits alike."""
        top = self.top()
        header = find_header(top, names) if names else None
        widths = Counter(len(cells) for cells in top.values() if len(cells) > 1)
        if header is not None:
            widths = Counter({1: widths[len(top[header])]})
        n_alike = max(widths.values(), default=0)
        # Titles and prose have spaces too, so those count for less.
        if self.separator == " ":
            return header is not None, (n_alike + 1) // 2, 0
        return header is not None, n_alike, n_alike and 4 - "\t|;,".find(self.separator)

    def _reader(self, lines: Iterable[str], strict: bool) -> Iterator[list[str]]:
        csv.field_size_limit(2**31 - 1)
        padded = rf'''(?m)^("[^"\n]*"|[^"\n]*){re.escape(self.separator)} "'''
        return csv.reader(
            (line.strip(" \r\n") for line in lines) if self.separator == " " else lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_NONE if self.quoted is False else csv.QUOTE_MINIMAL,
            skipinitialspace=self.separator == " " or bool(re.search(padded, self.sample)),
            strict=strict,
        )

    def top(self) -> Grid:
        """Read the first rows, leniently, by their number from 1."""
        rows = self._reader(_lines(io.StringIO(self.sample, newline="")), strict=False)
        return dict(enumerate(itertools.islice(rows, ROWS_SEARCHED), 1))

    def rows(self, errors: str = "strict", width: int = 0) -> Iterator[tuple[int, list[str], bool]]:
        """Yield each row's line number and cells, and whether its line was ended."""
        lines: list[str] = []
        number, doubtful, is_quoted = 1, None, bool(self.quoted)

        def remembered(file: Iterable[str]) -> Iterator[str]:
            for line in _lines(file):
                lines.append(line)
                yield line

        with self.path.open(encoding=self.encoding, errors=errors, newline="") as file:
            try:
                for cells in self._reader(remembered(file), strict=True):
                    if len(lines) > 1 and not self.quoted:
                        if self._has_ditto_marks(cells):
                            raise self._joined_rows(number)
                        first, last = (lines[at].count(self.separator) for at in (0, -1))
                        if first == last >= max(len(cells) - 1, width != 1):
                            doubtful = doubtful or number
                        else:
                            is_quoted = True
                    yield number, cells, lines[-1].endswith(("\n", "\r"))
                    number += len(lines)
                    lines.clear()
            except csv.Error as error:
                raise self.fault(
                    number, f"has a quote that does not enclose a whole cell. {_UNQUOTED}"
                ) from error
        if doubtful and not is_quoted:
            raise self._joined_rows(doubtful)

    def _has_ditto_marks(self, cells: Sequence[str]) -> bool:
        ends = ({cell[0], cell[-1]} for cell in cells if "\n" in cell or "\r" in cell)
        return any(self.separator in own and own <= {self.separator, "\n", "\r"} for own in ends)

    def _joined_rows(self, line: int) -> InputError:
        return self.fault(
            line,
            f"opens a quote that would join it to lines that look like rows. {_UNQUOTED} "
            "If a cell does run over several lines, pass --quoted (quoted=True).",
        )

    def fault(self, line: int, what: str) -> InputError:
        """Word an error in one line."""
        return InputError(f"Line {line:,} of {str(self.path)!r} {what}")

    def require_fit(self, line: int, cells: Sequence[str], width: int, is_ended: bool) -> None:
        """Raise unless each of a row's cells is sure to be in its column."""
        if any(cell.strip() for cell in cells[width:]):
            raise self.fault(
                line,
                f"has more than the table's {width} cells: {listed(cells, 8)}. Check the "
                "separator, and quote the cells that hold it.",
            )
        if 0 < len(cells) < width and (self.separator == " " or not is_ended):
            doubt = (
                "Where spaces separate cells, an empty one cannot be placed: save it with commas."
                if self.separator == " "
                else "The file seems to be cut short. If it is whole, end or remove that line."
            )
            raise self.fault(
                line, f"has {len(cells)} of the table's {width} cells: {listed(cells)}. {doubt}"
            )

    def scan(self, names: Sequence[str]) -> pl.LazyFrame:
        """Scan the table whose header holds the names, without its titles and blank rows."""
        top = self.top()
        header = require_header(top, names, self.path)
        heading = distinct_names(top[header])
        blank = self._blank_rows(header - 1, len(heading))
        is_plain = blank is not None
        frame = pl.scan_csv(
            self.path if is_plain else self._plain_copy(header - 1, heading),
            separator=self.separator if is_plain else ",",
            skip_lines=header - 1 if is_plain else 0,
            new_columns=heading,
            infer_schema=False,
            glob=False,
        )
        if blank is None or blank.is_empty():
            return frame
        numbered = frame.with_row_index("row_c2c", 1)
        return numbered.filter(~pl.col("row_c2c").is_in(blank.implode())).drop("row_c2c")

    def _blank_rows(self, n_titles: int, width: int) -> pl.Series | None:
        """Return the blank rows, counting from the header; or None unless the file is plain."""
        if (
            codecs.lookup(self.encoding).name not in ("utf-8", "utf-8-sig")
            or self.separator == " "
            or width > _MOST_PLAIN_COLUMNS
            or re.search("\r[^\n]", self.sample)
        ):
            return None
        with self.path.open("rb") as file:
            file.seek(-1, io.SEEK_END)
            is_ended = file.read() == b"\n"
        mark, line = rf"\x{ord(self.separator):02x}", pl.col("line")
        cell = rf'[^"\r{mark}]*' + ("" if self.quoted is False else r'|"(?:[^"\r]|"")*"')
        plain, full = (
            rf"^\x{{feff}}?(?:{cell})(?:{mark}(?:{cell})){{{least},{width - 1}}}$"
            for least in (0, width - 1)
        )
        # In a file of one column, a blank line is a row whose code is missing.
        is_blank = line.str.contains(rf'^(?:[\s{mark}]|""(?:{mark}|$))*$') & (width > 1)
        lines = pl.scan_lines(self.path, glob=False).with_row_index("row")
        is_title = pl.col("row") < n_titles
        is_fine = line.str.contains(plain) | (is_title & ~line.str.contains('["\r]'))
        try:
            survey = lines.select(
                is_plain=is_fine.all() & (line.last().str.contains(full) | is_ended),
                blank=(pl.col("row").filter(is_blank & ~is_title) - n_titles).implode(),
            ).collect()
        except pl.exceptions.ComputeError:  # It is no UTF-8, and the copy will say where.
            return None
        return survey["blank"][0] if survey["is_plain"][0] else None

    def _plain_copy(self, n_titles: int, heading: Sequence[str]) -> Path:
        copy, width = scratch_file(".csv"), len(heading)
        with copy.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(heading)
            for line, cells, is_ended in itertools.islice(
                self.rows(width=width), n_titles + 1, None
            ):
                if width == 1 or "".join(cells).strip():
                    if len(cells) != width:
                        self.require_fit(line, cells, width, is_ended)
                    writer.writerow(cells[:width])
        return copy


def _lines(file: Iterable[str]) -> Iterator[str]:
    """Take CR CR LF, which Python's `csv` writes on Windows, for one line end."""
    previous = ""
    for line in file:
        if line != "\r\n" or not previous.endswith("\r"):
            yield line
        previous = line
