"""Where the examples of a `Fields` come from: an array, a file of many, or a file each."""

import mmap
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from credibly.data.arrays import open_field
from credibly.data.npy import open_npy
from credibly.data.stored import InMemory, Stored
from credibly.errors import InputError


@dataclass(frozen=True, eq=False)
class Files(Stored):
    """A stack with one file for each entry."""

    paths: tuple[Path, ...]
    array: str | None

    def read(self, index: int | None = None) -> NDArray[Any]:
        if index is None:
            return np.stack([self.read(i) for i in range(len(self.paths))])
        stored = open_field(self.paths[index], self.array)
        if stored.shape != self.shape[1:]:
            raise InputError(f"{stored.name} has the shape {stored.shape}, not {self.shape[1:]}")
        stored.check_real()
        return stored.read()


def open_source(source: Any, array: str | None, dimensions: int | None) -> Stored:
    """What the user gave, as a stack whose first axis counts the examples."""
    if isinstance(source, Stored):
        return source
    if isinstance(source, str | os.PathLike):
        stored = open_field(Path(source), array)
        if dimensions is None and is_ambiguous(stored):
            raise InputError(
                f"{stored.name} has the shape {stored.shape}, which is one cube or "
                f"{stored.shape[0]} maps; set dimensions to 3 for a cube, or to 2 for maps"
            )
        if not _is_single(stored, dimensions or 2):
            return stored
        source = [source]
    if isinstance(source, Sequence) and source and isinstance(source[0], str | os.PathLike):
        first = open_field(Path(source[0]), array)
        paths = tuple(Path(path).absolute() for path in source)
        return Files(first.name, (len(paths), *first.shape), first.dtype, paths, array)
    stored = _behind(source) or _in_memory(source)
    return _in_memory(np.asanyarray(source)[None]) if _is_single(stored, dimensions) else stored


def is_ambiguous(stored: Stored) -> bool:
    """Whether the shape is (N, N, N), which one cube has, and so have N maps."""
    return _is_single(stored, 3)


def _is_single(stored: Stored, dimensions: int | None) -> bool:
    return len(stored.shape) == dimensions and len(set(stored.shape)) == 1


def _in_memory(source: Any) -> InMemory:
    if np.ma.is_masked(source):
        raise InputError("X has masked cells; fields need a value in every cell")
    try:
        stack = np.asarray(source)
    except ValueError as error:
        raise InputError(
            "the fields differ in shape; they need (n, N, N, N) or (n, N, N)"
        ) from error
    return InMemory("X", stack.shape, stack.dtype, stack)


def _behind(source: Any) -> Stored | None:
    """The file of an `h5py.Dataset` or of `np.load(path, mmap_mode="r")`, to stand for it."""
    h5py = sys.modules.get("h5py")
    with suppress(InputError):
        if h5py and isinstance(source, h5py.Dataset) and source.file.mode == "r":
            return open_field(Path(source.file.filename), source.name)
        if isinstance(source, np.memmap) and isinstance(source.base, mmap.mmap):
            stored = open_npy(Path(source.filename or ""))
            if stored.is_mapped_by(source):
                return stored
    return None
