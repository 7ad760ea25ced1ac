"""Results that are costly to make, and can be made again. A cache that fails costs only time."""

import hashlib
import os
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from credibly.runtime.files import writing


def cache_folder(name: str, *key: Any) -> Path | None:
    """A folder in CREDIBLY_CACHE, or else in the user's cache. An empty variable turns it off.

    With a `key`, whose text holds all that decides a result, it is that result's own folder.
    """
    from platformdirs import user_cache_path

    chosen = os.environ.get("CREDIBLY_CACHE", user_cache_path("credibly"))
    own = hashlib.sha256(repr(key).encode()).hexdigest()[:24] if key else ""
    return Path(chosen).absolute() / name / own if chosen else None


def load_arrays(folder: Path | None, name: str) -> list[np.ndarray]:
    """The arrays that `store_arrays` wrote; none if they are absent or damaged."""
    if folder:
        damaged = OSError, ValueError, EOFError, zipfile.BadZipFile
        with suppress(*damaged), (folder / f"{name}.npz").open("rb") as file:
            return list(np.load(file).values())
    return []


def store_arrays(folder: Path | None, name: str, *arrays: np.ndarray) -> list[np.ndarray]:
    """Write the arrays, unless the cache is full or read-only, and give them back."""
    if folder:
        with suppress(OSError), writing(folder / f"{name}.npz", any_kind=True) as draft:
            np.savez(draft, *arrays)
    return list(arrays)
