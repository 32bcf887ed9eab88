"""How a command talks: notes, warnings and progress on standard error, and its exit code."""

import contextlib
import logging
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import click

from c2c_fast.errors import AlarmError, C2CError, logger
from c2c_fast.parallel import progress

BAD_INPUT, ALARM, SYSTEM_FAILURE, INTERRUPTED = 1, 3, 4, 130  # 2 is click's, for bad usage.


def say(text: object) -> None:
    """Write a line to standard error."""
    click.echo(text, err=True)


def progress_bar(items: Iterable[Any] | None, total: int | None, title: str) -> Any:
    """Return a bar that shows on a terminal, once the work has taken a second."""
    from tqdm import tqdm

    return tqdm(
        items, title, total, leave=False, delay=1, disable=None, unit="", unit_scale=items is None
    )


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextlib.contextmanager
def talking(quiet: bool) -> Iterator[None]:
    """Show notes and warnings plainly, and turn an error into a message and an exit code."""
    handler, level = _Notes(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    shown = progress.display.set(progress_bar if sys.stderr.isatty() and not quiet else None)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            yield
    except BrokenPipeError:  # As when the output goes to `head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (OSError, MemoryError) as error:
        say(f"Error: {str(error) or 'out of memory'}")
        sys.exit(SYSTEM_FAILURE)
    except C2CError as error:
        say(f"Error: {error}")
        sys.exit(ALARM if isinstance(error, AlarmError) else BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        progress.display.reset(shown)
        logger.removeHandler(handler)
        logger.setLevel(level)
