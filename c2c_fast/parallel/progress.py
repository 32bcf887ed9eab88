"""A hook through which long loops show progress. The command line sets it; by default it is off."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")

# Takes the items, their number and a title, and passes the items on.
display: ContextVar[Callable[[Iterable[Any], int, str], Iterable[Any]] | None] = ContextVar(
    "display", default=None
)


def track(items: Iterable[Item], total: int, title: str) -> Iterable[Item]:
    """Pass items on, showing how many of the `total` are done."""
    show = display.get()
    return items if show is None else show(items, total, title)
