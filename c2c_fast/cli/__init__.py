"""The `c2c` command. Nothing here imports Polars or Numba until a command runs."""

import contextlib
import gc
import io
import os
import signal
import sys
import threading
from types import FrameType

import click

from c2c_fast.cli.commands import c2c
from c2c_fast.cli.terminal import INTERRUPTED
from c2c_fast.io.scratch import remove_unfinished, renaming


def main() -> None:
    """Run the command line, and end at once and cleanly on Ctrl-C, SIGTERM or a hang-up."""
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):  # nohup
            signal.signal(number, _stop)
    # A stream that was closed is None, and the next file to be opened would get its number.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = [1]

    def work() -> None:
        try:
            c2c(prog_name="c2c", windows_expand_args=False)  # Globs are ours to expand.
        except SystemExit as end:
            status[0] = int(end.code or 0)

    # Python runs signal handlers in the main thread, and not while that is inside a Polars query.
    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    while worker.is_alive():
        worker.join(0.1)
    remove_unfinished()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(status[0])  # Unloading Numba and Polars would add a tenth to a small job.


def _stop(number: int, _: FrameType | None) -> None:
    renaming.acquire()  # for good, so that no folder is set aside from here on
    terminal, sys.stderr = sys.stderr, io.StringIO()  # The job may yet complain of a removed file.
    remove_unfinished()
    with contextlib.suppress(OSError):  # After a hang-up there is no terminal.
        click.echo("\nInterrupted. No unfinished file was kept.", terminal)
    os._exit(INTERRUPTED if number == signal.SIGINT else 128 + number)
