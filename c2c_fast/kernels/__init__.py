"""Loops over plain arrays, compiled by Numba. They check no bounds: callers validate.

Most work on one flat array with an element per (row, candidate) pair, laid out as `Pairs` says.

A kernel calls only kernels of its own file, because Numba's disk cache does not notice a change
in another file.
"""

import contextlib
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numpy.typing import NDArray

Array = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile a serial kernel that releases the GIL.

    Callers supply the threads: Numba's own parallel layers abort or hang inside thread pools.
    """
    # Inlined, a helper's arrays need no reference counts, which threads would contend for.
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "forceinline": True}
    compiled = numba.njit(**options)(function)
    with contextlib.suppress(RuntimeError):  # Neither the install nor the home folder is writable.
        compiled._cache = _ForgivingCache(function)  # where `cache=True` puts Numba's own
    return cast(_Function, compiled)


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """A disk cache whose damage, as by a power cut or a full disk, costs only a compilation."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(*arguments)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the wait, once, when a kernel of ours is not in the disk cache."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith(__name__):
            self.given = True
            logging.getLogger("c2c_fast").info(
                "Compiling kernels for this machine. It takes a few seconds, on first use only."
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
