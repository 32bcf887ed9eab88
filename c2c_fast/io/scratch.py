"""Temporary files, which are removed however the process ends."""

import atexit
import os
import tempfile
from pathlib import Path

unfinished: set[Path] = set()


@atexit.register
def remove_unfinished() -> None:
    """Remove every temporary file that is still there."""
    for path in list(unfinished):
        path.unlink(missing_ok=True)


def scratch_file(suffix: str) -> Path:
    """Make a temporary file that only this user can read."""
    handle, name = tempfile.mkstemp(suffix, "c2c-")
    os.close(handle)
    unfinished.add(Path(name))
    return Path(name)
