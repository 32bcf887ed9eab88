"""The `c2c` command. Nothing here imports Polars or Numba until a command runs."""

import os
import signal
import sys
import threading
from types import FrameType

import click

from c2c_fast.cli.commands import c2c
from c2c_fast.cli.terminal import INTERRUPTED
from c2c_fast.files.scratch import remove_unfinished


def main() -> None:
    """Run the command line, and end at once and cleanly on Ctrl-C or a scheduler's SIGTERM."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status: list[int | str | None] = [1]

    def work() -> None:
        try:
            c2c(prog_name="c2c")
        except SystemExit as end:
            status[0] = end.code

    # Python runs signal handlers in the main thread, and not while that is inside a Polars query.
    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    while worker.is_alive():
        worker.join(0.1)
    sys.exit(status[0])


def _stop(number: int, _: FrameType | None) -> None:
    remove_unfinished()
    click.echo("\nInterrupted. No unfinished file was kept.", err=True)
    os._exit(INTERRUPTED if number == signal.SIGINT else 128 + number)
