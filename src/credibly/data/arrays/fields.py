"""A lazy stack of cubes or maps."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from credibly.data.arrays.facts import Facts, as_axis
from credibly.data.arrays.sources import (
    FileList,
    is_ambiguous,
    is_our_cube,
    open_source,
    source_facts,
)
from credibly.data.arrays.stored import InMemory, Shape, StoredArray
from credibly.errors import InputError
from credibly.runtime.files import PathLike
from credibly.runtime.resources import check_memory, usable_memory

LARGEST_GRID = {2: 16_384, 3: 2_048}
"""Cells per side of a map and of a cube."""
MOST_CHANNELS = 256
MOST_EXAMPLES = 10_000_000
FEWEST_MAPS = 8
"""Fewer planes can look unrelated by chance."""


FieldArray = NDArray[np.float32]
"""The values of one cube or map, with or without a first axis of channels."""
Rows = slice | Sequence[int] | NDArray[Any]


def _fact(name: str) -> Any:
    """An attribute of a `Fields` that its `facts` hold."""

    def change(fields: Fields, value: Any) -> None:
        fields.facts = replace(fields.facts, **{name: value})

    return property(lambda fields: getattr(fields.facts, name), change)


class Fields:
    """n cubes of N³ cells or maps of N², each read and checked only when it is asked for.

    `source` is an array, which is not copied, or its .npy, .npz or HDF5 file, or a list of files
    of one example each. The shape is (n, N, N, N) for cubes and (n, N, N) for maps; with several
    channels it is (n, C, N, N, N) or (n, C, N, N). `dimensions` settles a shape that could be
    either, and `array` names the array in a file that holds several.

    A cube from `paint` or `simulate` brings its own box, redshift and scheme, and a file's Quijote
    or CAMELS name tells some of them. An argument that contradicts those is refused.

    `fields[i]` is a fresh float32 example of the shape `fields.shape[1:]`, with the values as they
    are stored. A slice, an integer array or a mask gives another `Fields`.

    Attributes:
        dimensions: 3 for cubes, 2 for maps.
        channels: C, or 1.
        grid: N.
        box: The side in Mpc/h. It and the rest are None where unknown.
        redshift: When the fields were taken.
        scheme: How the particles were painted: "CIC" or "PCS".
        periodic: True if opposite faces join, as those of a whole box do; False for cut-outs.
        origin: Which simulator made them, and with which settings.
        line_of_sight: The axis along which velocities have moved the particles, from 0.
        facts: The last six as one record.
    """

    dtype = np.dtype(np.float32)
    box, redshift, scheme = _fact("box"), _fact("redshift"), _fact("scheme")
    periodic, origin = _fact("periodic"), _fact("origin")
    line_of_sight = _fact("line_of_sight")

    def __init__(
        self,
        source: Sequence[PathLike] | PathLike | NDArray[Any] | StoredArray,
        box: float | None = None,
        *,
        dimensions: int | None = None,
        array: str | None = None,
        redshift: float | None = None,
        scheme: str | None = None,
        periodic: bool | None = None,
        origin: dict[str, Any] | None = None,
        line_of_sight: int | None = None,
    ) -> None:
        options = Facts(box, redshift, scheme, periodic, origin, line_of_sight)
        if dimensions not in (None, 2, 3):
            raise InputError(f"dimensions must be 2 or 3, not {dimensions!r}")
        stored = open_source(source, array, dimensions)
        self.facts = source_facts(stored).with_options(options, stored.name)
        self.dimensions, self.channels, self.grid = _layout(stored, dimensions)
        if self.line_of_sight is not None:
            as_axis(self.line_of_sight, self.dimensions)
        self._example: Shape = stored.shape[1:]
        self._check_size(stored.name, stored.shape[0])
        self._stacks = [stored.ready()]  # several only after `stack`, each with its channels
        self._rows: NDArray[np.intp] = np.arange(stored.shape[0])[None]  # (stacks, n), in each

    @classmethod
    def of(cls, X: Any, dimensions: int | None = None) -> Fields:
        """`X` itself if it is a `Fields`, else a `Fields` over it."""
        return X if isinstance(X, cls) else cls(X, dimensions=dimensions)

    @classmethod
    def stack(cls, sources: Sequence[Any], dimensions: int | None = None) -> Fields:
        """Several views of the same examples as the channels of one `Fields`; nothing is read.

        The redshift and the origin are those of the first. The stack is periodic if a part is
        known to be, and none is known not to be.
        """
        parts = [cls.of(source, dimensions) for source in sources]
        if not parts:
            raise InputError("there are no fields to stack as channels")
        first = copy.copy(parts[0])
        for part in parts[1:]:
            if (len(part), part._cells) != (len(first), first._cells):
                raise InputError(
                    f"channels need one shape, but {part._stacks[0].name} has {part.shape} "
                    f"and {first._stacks[0].name} has {first.shape}"
                )
            if part.box and first.box and part.box != first.box:
                raise InputError(f"channels need one box, not {first.box:g} and {part.box:g}")
            first.box = first.box or part.box
            first.scheme = first.scheme if first.scheme == part.scheme else None
        sights = [(part._stacks[0].name, Facts(line_of_sight=part.line_of_sight)) for part in parts]
        first.line_of_sight = Facts.shared(sights).line_of_sight
        declared = [part.periodic for part in parts if part.periodic is not None]
        first.periodic = all(declared) if declared else None
        first.channels = sum(part.channels for part in parts)
        first._example = (first.channels, *first._cells)
        first._check_size("the stack of channels", len(first))
        first._stacks = [stored for part in parts for stored in part._stacks]
        first._rows = np.concatenate([part._rows for part in parts])
        return first

    @property
    def shape(self) -> Shape:
        return len(self), *self._example

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def on_disk(self) -> bool:
        return not any(isinstance(stored, InMemory) for stored in self._stacks)

    def read(self, index: int | np.integer[Any]) -> FieldArray:
        """One example as a fresh, finite float32 array: (C, N, N, N), or (C, N, N) for maps."""
        parts = [
            self._read(stored, row).reshape(-1, *self._cells)
            for stored, row in zip(self._stacks, self._rows[:, index].tolist(), strict=True)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def __len__(self) -> int:
        return self._rows.shape[1]

    def __repr__(self) -> str:
        return f"Fields(shape={self.shape}, dimensions={self.dimensions}, box={self.box})"

    def __iter__(self) -> Iterator[FieldArray]:
        return (self.read(i).reshape(self._example) for i in range(len(self)))

    @overload
    def __getitem__(self, key: int | np.integer[Any]) -> FieldArray: ...
    @overload
    def __getitem__(self, key: Rows) -> Fields: ...
    def __getitem__(self, key: Any) -> FieldArray | Fields:
        if isinstance(key, int | np.integer):
            return self.read(key).reshape(self._example)
        rows = np.arange(len(self))[key]  # also takes scikit-learn's X[rows, ...]
        if rows.ndim == 0:
            return self[int(rows)]
        if rows.ndim > 1:
            raise IndexError("fields are indexed along their first axis only")
        chosen = copy.copy(self)
        chosen._rows = self._rows[:, rows]
        return chosen

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("fields cannot become an array without a copy")
        dtype = np.dtype(dtype or self.dtype)
        check_memory(math.prod(self.shape) * dtype.itemsize, f"an array of shape {self.shape}")
        stack = np.empty(self.shape, dtype)
        for i, example in enumerate(self):
            stack[i] = example
        return stack

    @property
    def _cells(self) -> Shape:
        return (self.grid,) * self.dimensions

    @property
    def _noun(self) -> str:
        return "cube" if self.dimensions == 3 else "map"

    def _check_size(self, name: str, n: int) -> None:
        for what, size, most in (
            (f"cells a side in a {self._noun}", self.grid, LARGEST_GRID[self.dimensions]),
            ("channels", self.channels, MOST_CHANNELS),
            ("examples", n, MOST_EXAMPLES),
        ):
            if size > most:
                raise InputError(f"{name} has {size:,} {what}; the limit is {most:,}")
        # Per cell: the stored value, its float32 copy, and the test of finiteness.
        check_memory(9 * math.prod(self._example), f"one {self._noun} of {name}")

    def _read(self, stored: StoredArray, row: int) -> FieldArray:
        values = stored.read(row)
        with np.errstate(all="ignore"):
            example = np.require(values, np.float32, ["E", "C", "W", "O"])  # fresh, if not yet
        if np.isfinite(example).all():
            return example
        cell = tuple(map(int, np.unravel_index(np.isfinite(example).argmin(), example.shape)))
        value = "NaN" if np.isnan(example[cell]) else values[cell]
        name = f"{self._noun} {row}"
        if isinstance(stored, FileList):
            name = str(stored.paths[row])
        elif not isinstance(stored, InMemory):
            name += f" of {stored.name}"
        raise InputError(f"{name} holds {value} at cell {cell}; values must be finite float32")


def _layout(stored: StoredArray, asked: int | None) -> tuple[int, int, int]:
    """The dimensions, the channels and the grid of a stack."""
    example = stored.shape[1:]
    for dimensions in (asked,) if asked else (3, 2):
        channels, cells = example[:-dimensions], example[-dimensions:]
        if len(channels) <= 1 and cells and cells == cells[:1] * dimensions and all(example):
            stored.check_real()
            return dimensions, math.prod(channels), cells[0]
    shapes = {3: "(n, N, N, N) or (n, C, N, N, N)", 2: "(n, N, N) or (n, C, N, N)"}
    needed = shapes[asked] if asked else f"{shapes[3]} for cubes, and {shapes[2]} for maps"
    raise InputError(f"{stored.name} has the shape {stored.shape}, but fields need {needed}")


def check_dimensions(stored: StoredArray, learned: int) -> None:
    """Refuse an array (N, N, N) that a model would take for what it evidently is not."""
    if is_ambiguous(stored) and evident_dimensions(stored) not in (None, learned):
        needs, found = ("maps", "one cube") if learned == 2 else ("cubes", "a stack of maps")
        raise InputError(
            f"the model needs {needs}, but by its values {stored.name} is {found}; to use it "
            f"anyway, read it with dimensions set to {learned}"
        )


def evident_dimensions(stored: StoredArray) -> int | None:
    """3 if the values show that an array (N, N, N) is one cube, and 2 if they show N maps.

    A cube is as smooth from plane to plane as from row to row. White noise is so too, so besides
    either neighbouring planes are more alike than distant ones, or it is the δ of a box, whose
    mass is conserved in the whole but not within each plane. Maps are smooth only within planes.
    """
    if is_our_cube(stored):
        return 3
    count = stored.shape[0]
    if not 0 < count <= LARGEST_GRID[3] or stored.nbytes > usable_memory():
        return None
    planes = Fields(stored, dimensions=2)
    means, lowest, scatter = [], 0.0, np.zeros(3)
    for i in range(count):
        plane, near, far = (planes[j].astype(float) for j in (i, i - 1, i - count // 2))
        means.append(plane.mean())
        lowest = min(lowest, plane.min())
        steps = plane - np.roll(plane, 1, 0), plane - near, plane - far
        scatter += [np.abs(step - step.mean()).mean() for step in steps]
    # The mean absolute step to the next row, to the next plane, and to the plane half a box away.
    # The factors below leave room for their sampling noise.
    along, across, distant = scatter
    painted = -1.001 < lowest < 0 and abs(np.mean(means)) < 1e-3 * np.std(means)
    if across < 1.1 * along and (painted or 0.9 * along < across < 0.85 * distant):
        return 3
    return 2 if across > max(1.3 * along, 0.9 * distant) and count >= FEWEST_MAPS else None
