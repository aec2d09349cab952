"""Refuses work that would not fit in memory, before it is allocated."""

import contextlib
from pathlib import Path

import psutil

from gameagents.errors import InputError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def machine_bytes() -> int:
    """The machine's memory, or its container's or this process's if that is less."""
    limits = [psutil.virtual_memory().total]
    if hasattr(psutil, "RLIMIT_AS") and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(cap)
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def require_memory(needed: int, what: str, advice: str) -> None:
    if needed > (available := machine_bytes()):
        sizes = f"{needed / 1e9:,.1f} GB, and this machine has {available / 1e9:,.1f}"
        raise InputError(f"{what} takes {sizes}. {advice}")
