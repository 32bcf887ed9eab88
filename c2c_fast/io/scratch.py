"""Temporary files and folders, which are removed however the process ends."""

import atexit
import contextlib
import os
import secrets
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

_unfinished: set[Path] = set()
_made: ContextVar[list[Path]] = ContextVar("made")
# Held while an old folder is set aside, when removing it would lose it.
renaming = threading.RLock()


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
    _unfinished.discard(path)


@atexit.register
def remove_unfinished() -> None:
    """Remove every temporary file that is still there."""
    with renaming:
        for path in list(_unfinished):
            _remove(path)


def scratch_file(suffix: str) -> Path:
    """Make a temporary file that only this user can read."""
    handle, name = tempfile.mkstemp(suffix, "c2c-")
    os.close(handle)
    _unfinished.add(Path(name))
    _made.get([]).append(Path(name))
    return Path(name)


@contextlib.contextmanager
def scratch_scope() -> Iterator[None]:
    """Remove the scratch files that a block makes at its end, and not only at the process's."""
    token = _made.set([])
    try:
        yield
    finally:
        for path in _made.get():
            _remove(path)
        _made.reset(token)


@contextlib.contextmanager
def unfinished_beside(target: Path) -> Iterator[Path]:
    """Give a hidden name in the folder of `target`, and remove what has it after the block."""
    temporary = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    _unfinished.add(temporary)
    try:
        yield temporary
    finally:
        _remove(temporary)
