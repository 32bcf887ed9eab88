"""Temporary files, which are removed however the process ends."""

import atexit
from pathlib import Path

unfinished: set[Path] = set()


@atexit.register
def remove_unfinished() -> None:
    """Remove every temporary file that is still there."""
    for path in list(unfinished):
        path.unlink(missing_ok=True)
