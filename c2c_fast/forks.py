"""Refuse to work in a forked child in which Polars would wait for ever for its threads."""

import contextlib
import os
import re
from pathlib import Path

from c2c_fast.errors import C2CError

_POLARS_THREAD = re.compile("polars|async-executor")
_had_threads = _is_stuck = False


def _look_for_threads() -> None:
    global _had_threads
    with contextlib.suppress(OSError):  # Only Linux lists them, and only it forks by default.
        for thread in list(Path("/proc/self/task").iterdir()):
            with contextlib.suppress(OSError):  # The thread has just ended.
                name = (thread / "comm").read_text(errors="replace")
                _had_threads |= bool(_POLARS_THREAD.match(name))


def _enter_child() -> None:
    global _is_stuck
    _is_stuck = _had_threads


def require_usable_process() -> None:
    """Raise if this process was forked after Polars had started its threads."""
    if _is_stuck:
        raise C2CError(
            "This process was forked after Polars had run, so Polars would hang in it. Start "
            "workers with multiprocessing.get_context('spawn') or 'forkserver'; or, where a server "
            "forks them, load the model in the worker and run nothing in the parent."
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_look_for_threads, after_in_child=_enter_child)
