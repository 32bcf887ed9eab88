"""Find the files of a table, their formats and their partitions, and word a failure to read."""

import contextlib
import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from c2c_fast.errors import C2CError, InputError, ReadError, first_line, require_choice

FORMATS = {
    "parquet": (".parquet", ".pq"),
    "ipc": (".arrow", ".ipc", ".feather"),
    "text": (".csv", ".tsv", ".tab", ".txt"),
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "readstat": (".dta", ".sav", ".zsav", ".sas7bdat", ".xpt"),
    # Of the last two kinds, only these are written.
    "excel": (".xlsx",),
    "stata": (".dta",),
}


@dataclass(frozen=True)
class FileOptions:
    """What a user says of a file that could be read in more than one way."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    quoted: bool | None = None

    def __post_init__(self) -> None:
        if self.decimal is not None:
            require_choice("decimal", self.decimal, (".", ","))


def data_folder() -> Path:
    """Return the folder of the data that ship with the package, in a wheel or in a clone."""
    package = Path(__file__).parents[1]
    return package / "data" if (package / "data").exists() else package.parent / "data"


def format_of(path: Path, formats: Sequence[str] = tuple(FORMATS)[:-2]) -> str:
    """Return the key of `FORMATS` that a file's ending names."""
    for name in formats:
        if path.suffix.lower() in FORMATS[name]:
            return name
    endings = ", ".join(ending for name in formats for ending in FORMATS[name])
    raise InputError(f"The name {str(path)!r} must end in one of {endings}, to give its format.")


def find_files(pattern: str | os.PathLike[str]) -> list[Path]:
    """Return the file of that name, or the files in the folder or the glob of that name."""
    path = Path(pattern).expanduser()
    if path.exists() and not path.is_dir():
        return [path]
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    files = set[Path]()
    for match in matches:
        if match.is_dir() and (marked := [*match.glob("_temporary"), *match.glob("_delta_log")]):
            raise InputError(
                f"{str(marked[0])!r} shows that not every file in that folder belongs to the "
                "table. Export the table, or let the job that writes it finish."
            )
        within = (
            file
            for file in match.rglob("*")
            if "/." not in f"/{file.relative_to(match).as_posix()}"
        )
        files.update(within if match.is_dir() else [match])
    # Spark and its like leave markers and checksums beside the data.
    found = sorted(
        file for file in files if file.is_file() and (file.name[0] != "_" or file.suffix)
    )
    if not found:
        raise InputError(f"There is no file {str(path)!r}. Check the name and the folder.")
    return found


def partition_columns(paths: Sequence[Path]) -> pl.DataFrame:
    """Return a row per file, with a column for each key of the folders named `key=value`."""
    folders = ([part.partition("=") for part in path.parts[:-1]] for path in paths)
    rows = [
        {unquote(key): unquote(value) for key, mark, value in own if key and mark}
        for own in folders
    ]
    for path, row in zip(paths, rows, strict=True):
        if row.keys() != rows[0].keys():
            raise InputError(
                f"{str(paths[0])!r} and {str(path)!r} are partitioned by different columns. "
                "Name only the files of one table."
            )
    columns = []
    for key in rows[0]:
        text = pl.Series(key, [row[key] for row in rows])
        text = text.replace("__HIVE_DEFAULT_PARTITION__", None)
        whole = text.cast(pl.Int64, strict=False)
        columns.append(whole if whole.cast(pl.String).equals(text) else text)
    return pl.DataFrame(columns)


@contextlib.contextmanager
def reading(what: object, errors: tuple[type[Exception], ...] = (Exception,)) -> Iterator[None]:
    """Turn whatever a file library raises into an error that names the file and a remedy."""
    failure = f"Could not read {str(what)!r}"
    caught: tuple[type[BaseException], ...] = (*errors, pl.exceptions.PanicException)
    try:
        yield
    except ReadError as error:
        raise InputError(f"{failure}. {error}") from error
    except (C2CError, MemoryError):
        raise
    except caught as error:
        cause = repr(first_line(error))
        remedy = "Check that it is whole, and in the format that its ending names."
        if isinstance(error, UnicodeDecodeError):
            odd = bytes(error.object[max(error.start - 12, 0) : error.end + 12])
            cause = f"the bytes {odd!r} are not {error.encoding.upper()}"
        if isinstance(error, UnicodeError) or "encoding" in cause:
            remedy = "Name its encoding, as in --encoding cp1252, or save it as UTF-8."
        raise InputError(f"{failure}: {cause}. {remedy}") from error
