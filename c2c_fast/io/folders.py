"""Write a folder of results beside the old one, and swap the two once it is whole."""

import contextlib
import glob
import itertools
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from c2c_fast.errors import InputError
from c2c_fast.io.paths import FORMATS, STANDARD_INPUT, FileOptions, partition_keys
from c2c_fast.io.read import heading_of
from c2c_fast.io.scratch import renaming, unfinished_beside
from c2c_fast.io.unpack import bare

_KEPT_ENDINGS = {ending for kind in ("parquet", "ipc", "text") for ending in FORMATS[kind]}
ONE_PARTITION = (
    "Name a new folder; or, to write one partition, name its folder: -o coded/month=05/."
)


def is_folder(name: str) -> bool:
    """Tell whether an output is a folder: its name ends in a slash, or it is one already."""
    return name.endswith(("/", os.sep)) or Path(name).expanduser().is_dir()


def mirrored(pattern: str, inputs: Sequence[Path]) -> list[Path]:
    """Name a file for each input, at the same place within a folder."""
    root = Path(pattern).expanduser()
    if not root.exists():
        root = Path(*itertools.takewhile(lambda part: glob.escape(part) == part, root.parts))
    names = []
    for path in inputs:
        name = Path(path.name) if path == root else path.relative_to(root)
        name = Path("part-0.csv") if path == STANDARD_INPUT else bare(name)
        names.append(name if name.suffix.lower() in _KEPT_ENDINGS else name.with_suffix(".parquet"))
    return names


def require_replaceable(folder: Path, names: Sequence[Path], column: str) -> list[str]:
    """Raise unless all that a folder holds is an earlier result, which has some `column`.

    Return its partitions, or else its files, that none of the `names` replaces.
    """
    holder = next(own for own in (folder, *folder.parents) if "=" not in own.name)
    if not holder.resolve().parent.is_dir():
        raise InputError(
            f"The folder that would hold {str(folder)!r} does not exist. Create it first."
        )
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{str(folder)!r} is a file. Name a folder, or leave out the last slash.")
    layouts, old = set(map(_layout, names)), set[str]()
    for path in folder.rglob("*"):
        if path.is_dir() or path.name in ("_SUCCESS", ".DS_Store") or path.suffix == ".crc":
            continue
        if not _has_column(path, column):
            raise InputError(
                f"The folder {str(folder)!r} would be replaced as a whole, but it holds "
                f"{str(path)!r}, which is no result. Name a new folder, or move that file."
            )
        if _layout(name := path.relative_to(folder)) not in layouts:
            raise InputError(
                f"The folder {str(folder)!r} would be replaced as a whole, but {str(path)!r} is "
                f"not laid out as {str(names[0])!r} would be. {ONE_PARTITION}"
            )
        old.add(_place(name))
    return sorted(old - set(map(_place, names)))


def _layout(name: Path) -> tuple[str, ...]:
    return tuple(part.partition("=")[0] for part in name.parent.parts)


def _place(name: Path) -> str:
    return str(name.parent if partition_keys(name) else name)


def _has_column(path: Path, column: str) -> bool:
    try:
        return path.suffix.lower() in _KEPT_ENDINGS and column in heading_of(path, FileOptions())
    except InputError:
        return False


@contextlib.contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Give an empty folder that replaces `folder` if the block ends without an error."""
    target = folder.resolve()
    with unfinished_beside(target) as old, unfinished_beside(target) as new:
        new.mkdir(parents=True)
        if target.exists():
            shutil.copymode(target, new)
        yield new
        with renaming:
            if target.exists():
                target.rename(old)
            try:
                new.rename(target)
            except OSError:
                if old.exists():
                    old.rename(target)
                raise
