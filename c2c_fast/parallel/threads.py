"""Use as many threads as Polars has."""

import functools
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

import polars as pl

Item = TypeVar("Item")
Result = TypeVar("Result")

_this_thread = threading.local()


def _mark_worker() -> None:
    _this_thread.is_worker = True


@functools.cache
def _pool() -> ThreadPoolExecutor:
    """One pool serves all calls. Its own threads hand it no work, or they would wait for it."""
    return ThreadPoolExecutor(pl.thread_pool_size(), "c2c", _mark_worker)


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `function` of each item, working only a few items ahead to bound memory."""
    remaining = iter(items)
    leading = list(itertools.islice(remaining, 2))
    is_single = len(leading) < 2
    remaining = itertools.chain(iter(leading), remaining)
    del leading
    if is_single or getattr(_this_thread, "is_worker", False) or pl.thread_pool_size() == 1:
        yield from map(function, remaining)
        return
    pending: deque[Future[Result]] = deque()
    try:
        for item in remaining:
            pending.append(_pool().submit(function, item))
            if len(pending) > pl.thread_pool_size():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # No waiting: the collector may close an abandoned stream from one of these very threads.
        for future in pending:
            future.cancel()


class cached(Generic[Result]):  # noqa: N801
    """`functools.cached_property` without the lock that Python 3.11 shares between instances."""

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Result:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value
