"""Copy what cannot be read in place to a plain file: compressed text, a zip's table, a pipe."""

import bz2
import contextlib
import gzip
import lzma
import shutil
import sys
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

from c2c_fast.errors import C2CError, InputError, listed
from c2c_fast.io.paths import FORMATS, STANDARD_INPUT, format_of, reading
from c2c_fast.io.scratch import scratch_file

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_TABLES = {ending for endings in FORMATS.values() for ending in endings}
_NOTES = ("readme", "licen", "note")


def is_compressed(path: Path) -> bool:
    """Tell whether a name ends as that of a compressed file or a zip does."""
    return path.suffix.lower() in (*_OPENERS, ".zip")


def bare(path: Path) -> Path:
    """Return a name without the ending of its compression."""
    return path.with_suffix("") if is_compressed(path) else path


@contextlib.contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """Give a plain file with what `path` holds. Errors in the block still name `path`."""
    if path != STANDARD_INPUT and path.is_file() and not is_compressed(path):
        yield path
        return
    copy = _copy(path)
    try:
        yield copy
    except C2CError as error:
        error.args = (str(error).replace(repr(str(copy)), repr(str(path))),)
        raise


def _copy(path: Path) -> Path:
    with reading(path), contextlib.ExitStack() as opened:
        source: IO[bytes]
        if path == STANDARD_INPUT:
            source, name = sys.stdin.buffer, path
        elif path.suffix.lower() == ".zip":
            archive = opened.enter_context(zipfile.ZipFile(path))
            member = _only_table(archive, path)
            source, name = opened.enter_context(archive.open(member)), Path(member)
        else:
            name = bare(path)
            source = opened.enter_context(_OPENERS.get(path.suffix.lower(), open)(path, "rb"))
        if name.suffix or is_compressed(path):
            format_of(name)
        copy = scratch_file(name.suffix or ".csv")  # A pipe with no ending holds text.
        with copy.open("wb") as file:
            shutil.copyfileobj(source, file, 1 << 20)
    return copy


def _only_table(archive: zipfile.ZipFile, path: Path) -> str:
    names = {name: PurePosixPath(name) for name in archive.namelist()}
    tables = [
        name
        for name, own in names.items()
        if (own.suffix.lower() in _TABLES or is_compressed(Path(name)))
        and not own.name.startswith(".")  # as the copies that macOS adds do
        and not (own.suffix.lower() == ".txt" and own.stem.lower().startswith(_NOTES))
    ]
    if len(tables) != 1:
        raise InputError(
            f"{str(path)!r} must hold one table, but has {listed(tables or names) or 'no file'}. "
            "Unpack it, and name the file or the files to read."
        )
    return tables[0]
