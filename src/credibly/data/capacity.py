"""How large fields may be, and how much memory there is for any work."""

from contextlib import suppress
from pathlib import Path

import psutil

from credibly.errors import InputError

LARGEST_GRID = {2: 16_384, 3: 2_048}
"""Cells per side of a map and of a cube."""
MOST_CHANNELS = 256
MOST_EXAMPLES = 10_000_000

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def usable_memory() -> int:
    """The bytes that are free on this machine, or its container's limit if that is less."""
    limits = [int(psutil.virtual_memory().available)]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)


def check_memory(size: int, what: str) -> None:
    """Refuse work that needs `size` bytes, if there are fewer."""
    if size > 2**26 and size > (free := usable_memory()):
        raise InputError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, but only {free / 1e9:,.1f} GB are free"
        )
