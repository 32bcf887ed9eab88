"""Refuse, before it starts, a job that cannot fit in memory."""

from pathlib import Path

from c2c_fast.errors import LimitError

_ALWAYS_FITS = 1 << 28
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_bytes() -> int:
    """Return the free memory of the machine, or of the container if that has less."""
    import psutil

    available: int = psutil.virtual_memory().available
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    if limit.isdigit():
        return min(available, int(limit) - int(psutil.Process().memory_info().rss))
    return available


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Raise unless `n_bytes` are free."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (available := available_bytes()):
        raise LimitError(
            f"{job} needs about {n_bytes / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB "
            f"is free. {remedy}"
        )
