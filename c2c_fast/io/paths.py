"""Find the files of a table, their formats and their partitions, and word a failure to read."""

import contextlib
import errno
import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from c2c_fast.errors import C2CError, InputError, NoRoomError, ReadError, first_line, require_choice
from c2c_fast.forks import require_usable_process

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
STANDARD_INPUT = Path("-")
# A `Path` keeps only one of the two slashes.
_ADDRESS = re.compile(r"(s3a?|gcs|gs|az|azure|abfss?|adl|https?):/(.*)")
# These are failures of the machine, and not of the file that is being read.
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT, errno.EMFILE)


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


def address_of(path: Path) -> str | None:
    """Return the address in an object store that a path stands for, if it does."""
    found = _ADDRESS.fullmatch(path.as_posix())
    return f"{found[1]}://{found[2]}" if found else None


def find_files(pattern: str | os.PathLike[str]) -> list[Path]:
    """Return the file of that name, or the files in the folder or the glob of that name."""
    path = Path(pattern).expanduser()
    if path == STANDARD_INPUT or address_of(path) or (path.exists() and not path.is_dir()):
        return [path]
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    files = set[Path]()
    for match in matches:
        if match.is_dir() and (marked := [*match.glob("_temporary"), *match.glob("_delta_log")]):
            raise InputError(
                f"{str(marked[0])!r} shows that not every file in that folder belongs to the "
                "table. Export the table, or let the job that writes it finish."
            )
        files.update(_files_within(match) if match.is_dir() else [match])
    # Spark and its like leave markers and checksums beside the data. A broken link is an error.
    found = sorted(
        file
        for file in files
        if (file.is_file() or not file.exists()) and (file.name[0] != "_" or file.suffix)
    )
    if not found:
        raise InputError(f"There is no file {str(path)!r}. Check the name and the folder.")
    return found


def _files_within(folder: Path) -> Iterator[Path]:
    """Yield the files that are not hidden, in linked folders too."""
    seen = set[Path]()
    for name in glob.iglob("**", root_dir=folder, recursive=True):  # noqa: PTH207
        if (real := (folder / name).resolve()) in seen:
            raise InputError(
                f"{str(folder)!r} holds {str(real)!r} twice, by way of a link. Remove the link."
            )
        seen.add(real)
        yield folder / name


def partition_keys(path: Path) -> dict[str, str]:
    """Return the keys and values of the folders named `key=value` that a file is in."""
    folders = (part.partition("=") for part in path.parts[:-1])
    return {unquote(key): unquote(value) for key, mark, value in folders if key and mark}


def partition_columns(paths: Sequence[Path]) -> pl.DataFrame:
    """Return a row per file, with a column for each key of the folders named `key=value`."""
    rows = list(map(partition_keys, paths))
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
    require_usable_process()
    try:
        yield
    except ReadError as error:
        raise InputError(f"{failure}. {error}") from error
    except (C2CError, MemoryError):
        raise
    except caught as error:
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            raise NoRoomError(
                f"{failure}: {error.strerror}. If its temporary copy does not fit, point TMPDIR at "
                "a folder with more room."
            ) from error
        cause = repr(first_line(error))
        remedy = "Check that it is whole, and in the format that its ending names."
        if isinstance(error, UnicodeDecodeError):
            odd = bytes(error.object[max(error.start - 12, 0) : error.end + 12])
            cause = f"the bytes {odd!r} are not {error.encoding.upper()}"
        if isinstance(error, UnicodeError) or "encoding" in cause:
            remedy = "Name its encoding, as in --encoding cp1252, or save it as UTF-8."
        if address_of(Path(str(what))):
            remedy = "Check the address, the credentials, and that all its files are Parquet."
        raise InputError(f"{failure}: {cause}. {remedy}") from error
