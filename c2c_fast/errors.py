"""The package's errors and warnings, and the helpers that word them."""

import difflib
import importlib
import inspect
import logging
import math
import numbers
import warnings
from collections.abc import Collection, Iterable
from typing import Any

logger = logging.getLogger("c2c_fast")


class C2CError(Exception):
    """The base of every error that the package raises."""


class InputError(C2CError, ValueError):
    """An argument, column or file cannot be used as given."""


class AlarmError(InputError):
    """Rows differ grossly from those that a model was made for."""


class UnmatchedCodeError(AlarmError):
    """Rows have codes for which there is no candidate."""


class ReadError(InputError):
    """A table could not be read to its end."""


class LimitError(InputError):
    """The job is past a stated limit, or would not fit in memory."""


class ModelFileError(InputError):
    """A model cannot be saved, or a file is no intact model."""


class NoRoomError(C2CError, OSError):
    """A temporary copy of a file does not fit on the disk."""


class MethodError(C2CError, RuntimeError):
    """A method could not give probabilities, or failed its self-check."""


class MissingExtraError(C2CError, ImportError):
    """An optional dependency is not installed."""


class C2CWarning(UserWarning):
    """The base of every warning that the package gives."""


class UnmatchedWarning(C2CWarning):
    """Rows were kept with a null code."""


class AlarmWarning(C2CWarning):
    """Rows lack evidence that a model expects, or were recoded in spite of an alarm."""


class FallbackWarning(C2CWarning):
    """A method failed for some rows, and `on_fail` filled them in."""


def warn(message: str, category: type[C2CWarning] = C2CWarning) -> None:
    """Warn, pointing at the first caller outside the package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("c2c_fast"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listed(values: Iterable[object], most: int = 5) -> str:
    """Quote the first few values. `repr` keeps control characters off the terminal."""
    values = list(values)
    shown = ", ".join(repr(value)[:80] for value in values[:most])
    return f"{shown} and {len(values) - most:,} more" if len(values) > most else shown


def counted(count: float, noun: str) -> str:
    """Write "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(name: object, known: Iterable[str]) -> str:
    """Offer the known name that is closest to a misspelt one, if any is close."""
    by_lower = {each.lower(): each for each in known}
    close = difflib.get_close_matches(str(name).lower(), by_lower, n=1)
    return f" Did you mean {by_lower[close[0]]!r}?" if close else ""


def require_choice(argument: str, value: object, choices: Collection[str]) -> None:
    """Raise unless `value` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(
            f"{argument} must be one of {listed(choices, 30)}, not {value!r}."
            + suggestion(value, choices)
        )


def require_integer(argument: str, value: Any, least: int) -> None:
    """Raise unless `value` is a whole number of at least `least`."""
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{argument} must be a whole number of at least {least}, not {value!r}.")


def require_number(
    argument: str, value: Any, low: float = 0, high: float = math.inf, ends: str = "[)"
) -> None:
    """Raise unless `value` is in the interval, whose `ends` are open "()" or closed "[]"."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        at_closed_end = (value == low and ends[0] == "[") or (value == high and ends[1] == "]")
        if low < float(value) < high or at_closed_end:
            return
    raise InputError(
        f"{argument} must be a number in {ends[0]}{low:g}, {high:g}{ends[1]}, not {value!r}."
    )


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import an optional dependency, or name the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs the package {module}. Install c2c_fast with its {extra!r} extra: "
            f'in a clone, pip install ".[{extra}]".'
        ) from error


def first_line(error: BaseException) -> str:
    """Return the gist of another library's error."""
    return str(error).strip().partition("\n")[0]
