"""Where the examples of a `Fields` come from: an array, a file of many, or a file each."""

import mmap
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from credibly.data.arrays import hdf5
from credibly.data.arrays.facts import Facts, facts_of
from credibly.data.arrays.stored import InMemory, Npy, StoredArray, list_npz, open_npy
from credibly.data.messages import listed
from credibly.data.suites import camels, quijote
from credibly.errors import InputError
from credibly.runtime.arrays import as_array

ARRAY_SUFFIXES = (".npy", ".npz", *hdf5.SUFFIXES)


@dataclass(frozen=True, eq=False)
class FileList(StoredArray):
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


def open_source(source: Any, array: str | None, dimensions: int | None) -> StoredArray:
    """What the user gave, as a stack whose first axis counts the examples."""
    if isinstance(source, StoredArray):
        return source
    if isinstance(source, str | os.PathLike):
        stored = open_field(Path(source), array)
        if dimensions is None and is_ambiguous(stored) and not is_our_cube(stored):
            raise InputError(
                f"{stored.name} has the shape {stored.shape}, which is one cube or "
                f"{stored.shape[0]} maps; set dimensions to 3 for a cube, or to 2 for maps"
            )
        if not _is_single(stored, dimensions or (3 if is_our_cube(stored) else 2)):
            return stored
        source = [source]
    if isinstance(source, Sequence) and source and isinstance(source[0], str | os.PathLike):
        first = open_field(Path(source[0]), array)
        paths = tuple(Path(path).absolute() for path in source)
        return FileList(first.name, (len(paths), *first.shape), first.dtype, paths, array)
    stored = _file_behind(source) or _in_memory(source)
    if not _is_single(stored, dimensions):
        return stored
    one = stored.array if isinstance(stored, InMemory) else np.asarray(source)
    return InMemory("X", (1, *stored.shape), stored.dtype, one[None], facts=stored.facts)


def source_facts(stored: StoredArray) -> Facts:
    """What a stack tells of itself, with what the names and the suites of its files tell."""
    read_record = cache(quijote.read_record)
    if isinstance(stored, Npy) and not stored.start:
        return _file_facts(stored.path, stored.facts, read_record)
    if not isinstance(stored, FileList):
        return stored.facts
    return Facts.shared(
        (str(path), _file_facts(path, _recorded(path), read_record)) for path in stored.paths
    )


def is_our_cube(stored: StoredArray) -> bool:
    """Whether it is one cube from `paint` or `simulate`."""
    return is_ambiguous(stored) and stored.facts.scheme is not None


def is_ambiguous(stored: StoredArray) -> bool:
    """Whether the shape is (N, N, N), which one cube has, and so have N maps."""
    return _is_single(stored, 3)


def _is_single(stored: StoredArray, dimensions: int | None) -> bool:
    """Whether the shape is that of one cube or map, without an axis for the examples."""
    return len(stored.shape) == dimensions and len(set(stored.shape)) == 1


def _recorded(path: Path) -> Facts:
    """The facts inside a file. One that is damaged is refused when its values are read."""
    with suppress(InputError):
        if path.suffix.lower() == ".npy":
            return open_npy(path).facts
    return Facts()


def _file_facts(path: Path, recorded: Facts, read_record: Callable[[Path], Any]) -> Facts:
    """The facts `recorded` in a file, completed by its name and by its suite's record."""
    named = Facts()
    if name := camels.parse_name(path):
        named = Facts(redshift=name.redshift, periodic=True)
    elif cube := quijote.CUBE_NAME.fullmatch(path.name):
        named = Facts(redshift=float(cube["z"]), scheme=cube["scheme"] or "CIC", periodic=True)
        in_suite = path.parent.name.isdecimal()
        settings = read_record(path.parent.parent / quijote.RECORD_FILE)[0] if in_suite else {}
        if "box" in settings:
            origin = recorded.origin or settings | {"redshift": named.redshift}
            named = replace(named, box=settings["box"], origin=origin)
    return recorded.with_options(named, f"despite its name or its folder, {path}")


def _in_memory(source: Any) -> InMemory:
    """An array is not copied, whatever its byte order; nor is a tensor in main memory."""
    try:
        stack = np.asarray(source) if isinstance(source, np.ndarray) else as_array(_rows(source))
    except ValueError as error:
        raise InputError(
            "the fields differ in shape; they need (n, N, N, N) or (n, N, N)"
        ) from error
    if np.ma.is_masked(source):
        place = np.unravel_index(source.mask.argmax(), source.shape)
        raise InputError(
            f"X is masked at {list(map(int, place))}; fields need every cell's value, "
            "so fill a survey's mask with 0"
        )
    if isinstance(source, list | tuple):
        named = [(f"cube {i} of X", _first_facts(example)) for i, example in enumerate(source)]
    else:  # unlike cubes in a stack (n, C, N, N, N) may be its channels, and the first counts
        carried = facts_of(source)[: 1 if stack.ndim == 5 else None]
        named = [("another" if i else "a cube of X", facts) for i, facts in enumerate(carried)]
    return InMemory("X", stack.shape, stack.dtype, stack, facts=Facts.shared(named))


def _rows(source: Any) -> Any:
    """Examples that are lists of channels as arrays, so that no mask is lost within them."""
    nested = isinstance(source, list | tuple) and all(isinstance(x, list | tuple) for x in source)
    return [as_array(example) for example in source] if nested else source


def _first_facts(example: Any) -> Facts:
    """Those of an example, or of the first of its channels."""
    return facts_of(example[0] if isinstance(example, list | tuple) and example else example)[0]


def _file_behind(source: Any) -> StoredArray | None:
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


def list_arrays(path: Path) -> dict[str, StoredArray]:
    """A file's arrays by name. That of a .npy file is named ""."""
    if path.suffix.lower() in hdf5.SUFFIXES:
        return hdf5.list_hdf5(path)
    return list_npz(path) if path.suffix.lower() == ".npz" else {"": open_npy(path)}


def open_field(path: Path, array: str | None = None) -> StoredArray:
    """The array of this name, or else the only one that is shaped like fields."""
    arrays = list_arrays(path)
    if "" in arrays:
        if array is not None:
            raise InputError(f"the option 'array' does not apply to {path}, which holds only one")
        return arrays[""]
    if array is not None:
        if array.lstrip("/") not in arrays:
            raise InputError(f"{path} has no array {array!r}; it has: {_describe(arrays)}")
        return arrays[array.lstrip("/")]
    fields = field_arrays(arrays)
    if len(fields) > 1:
        raise InputError(f"{path} holds several fields; choose an array from: {_describe(fields)}")
    if not fields and any(str(name).startswith("PartType") for name in arrays):
        raise InputError(f"{path} is a snapshot of particles; make a cube with `credibly paint`")
    if not fields:
        raise InputError(
            f"{path} holds no cubes or maps, nor spectra named 'k' and 'power'; "
            f"it has: {_describe(arrays)}"
        )
    return next(iter(fields.values()))


def field_arrays(arrays: Mapping[str, StoredArray]) -> dict[str, StoredArray]:
    """Those that may be fields. A square matrix counts only where there is nothing deeper."""
    square = {
        name: array
        for name, array in arrays.items()
        if len(array.shape) >= 2 and array.shape[-1] == array.shape[-2] > 1
    }
    return {name: array for name, array in square.items() if len(array.shape) > 2} or square


def _describe(arrays: Mapping[str, StoredArray]) -> str:
    return listed(f"{name!r} {array.shape}" for name, array in arrays.items()) or "no array"
