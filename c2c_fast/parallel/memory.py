"""Refuse a job that would not fit in the memory that this process may still take."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from c2c_fast.errors import LimitError

_ALWAYS_FITS = 1 << 26
_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# Threads and allocators reserve more address space than they fill.
_RESERVED = 1.5


def _group_limits() -> Iterator[int]:
    """Yield the limits of this process's control groups, of either version, and their parents'."""
    lines = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    for _, controllers, name in (line.split(":", 2) for line in lines):
        if controllers and "memory" not in controllers.split(","):
            continue
        root, file = (
            (_GROUPS / "memory", "memory.limit_in_bytes")
            if controllers
            else (_GROUPS, "memory.max")
        )
        group = Path(name.lstrip("/"))
        for own in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # It is absent, or "max".
                yield int((root / own / file).read_text())


def _slurm_limits() -> Iterator[int]:
    """Yield the job's limit, which some clusters enforce without control groups."""
    per_node, per_cpu, n_cpus = (
        int(text) if (text := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if megabytes := per_node or per_cpu * n_cpus:
        yield megabytes << 20


def available_bytes() -> int:
    """Return the free memory of the machine, or what a container, scheduler or ulimit leaves."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    free = [limit - used.rss for limit in (*_group_limits(), *_slurm_limits())]
    for name, field in (("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")):
        if hasattr(psutil, name) and (limit := process.rlimit(getattr(psutil, name))[0]) >= 0:
            free.append((limit - getattr(used, field)) / _RESERVED)
    return int(max(min([psutil.virtual_memory().available, *free]), 0))


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Raise unless `n_bytes` are free."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (available := available_bytes()):
        raise LimitError(
            f"{job} needs about {n_bytes / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB "
            f"is free. {remedy}"
        )
