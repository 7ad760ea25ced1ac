"""From a snapshot's particles to a density cube.

Unlike the simulator's painter, this one weighs each particle and sums in float64: a float32 cell
stops growing at 2²⁴ particles.
"""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from numba import njit
from numpy.typing import NDArray

from credibly.cosmo.checks import whole
from credibly.data.capacity import LARGEST_GRID, check_memory
from credibly.data.fields import as_scheme
from credibly.data.snapshot import Snapshot, open_snapshot
from credibly.errors import InputError
from credibly.files import PathLike
from credibly.prefetch import prefetch
from credibly.progress import progress

NODES = {"CIC": 2, "PCS": 4}
"""How many nodes along an axis share a particle."""
_BATCH, _AHEAD = 512, 12  # particles


def paint(
    snapshot: PathLike | Snapshot,
    grid: int = 64,
    *,
    scheme: str = "CIC",
    types: Iterable[int] | int | None = None,
) -> NDArray[np.float32]:
    """The overdensity δ = ρ/ρ̄ − 1 of a Gadget snapshot, of shape (grid, grid, grid).

    δ[i, j, k] lies at (x, y, z) = (i, j, k) · box/grid, as in Quijote and in `simulate`.

    Args:
        snapshot: Any of its files, the name that they share, or their folder.
        grid: Cells per side.
        scheme: "CIC" (cloud in cell) or "PCS" (piecewise cubic spline).
        types: The types of particle to paint, each by its mass; by default all.
    """
    grid, nodes = whole("grid", grid, 2, LARGEST_GRID[3]), NODES[as_scheme(scheme)]
    check_memory(12 * (grid + nodes) ** 3, f"painting a grid of {grid}")
    if not isinstance(snapshot, Snapshot):
        snapshot = open_snapshot(snapshot)
    counts = snapshot.counts([types] if isinstance(types, int) else types)
    mesh, done, reach = np.zeros((grid + nodes - 1,) * 3), 0, 0.0
    with progress("Painting") as report, ThreadPoolExecutor(1) as painter:
        job: Future[None] | None = None
        for positions, masses in snapshot.chunks(counts):  # read while the last chunk is painted
            if reach < 1.1e-3:
                reach = max(reach, positions.max(), -positions.min())
            if job:
                job.result()
            job = painter.submit(_deposit, mesh, positions, masses, nodes)
            report(done := done + len(masses), sum(counts.values()), "")
        if job:
            job.result()
    if done >= 100 and 0.9e-3 < reach < 1.1e-3:
        raise InputError(
            f"the particles of {snapshot.paths[0]} fill only a thousandth of its box of "
            f"{snapshot.box:g}, so the two are in different units"
        )
    mesh = _wrapped(mesh, grid)
    if not (mean := mesh.mean()) > 1e-200:
        raise InputError(f"the particles of {snapshot.paths[0]} have no mass")
    mesh /= mean
    return np.subtract(mesh, 1, out=np.empty(mesh.shape, np.float32), casting="same_kind")


def _wrapped(mesh: np.ndarray, grid: int) -> np.ndarray:
    """The nodes of the box, once those past its far faces are added to their periodic images."""
    for axis in range(3):
        layers = np.moveaxis(mesh, axis, 0)
        for layer in range(grid, len(mesh)):
            layers[layer % grid] += layers[layer]
    return mesh[:grid, :grid, :grid]


@njit(cache=True, nogil=True, fastmath={"contract"})
def _deposit(mesh: np.ndarray, positions: np.ndarray, masses: np.ndarray, nodes: int) -> None:
    """Add the masses at these positions, in box sides, to a mesh of `nodes` − 1 more layers."""
    if nodes == 2:  # with a constant, the compiler unrolls the loops
        _spread(mesh, positions, masses, 2)
    else:
        _spread(mesh, positions, masses, 4)


@njit(inline="always")
def _spread(mesh: np.ndarray, positions: np.ndarray, masses: np.ndarray, nodes: int) -> None:
    """A batch is located first, in a loop that vectorises, so its trips to the mesh overlap."""
    side, flat, coordinates = np.uint64(len(mesh)), mesh.reshape(-1), positions.reshape(-1)
    grid = float(len(mesh) - nodes + 1)
    first, past = np.empty(3 * _BATCH, np.int32), np.empty(3 * _BATCH)
    corners = np.empty(_BATCH, np.uint64)
    for start in range(0, len(masses), _BATCH):
        batch, weights = coordinates[3 * start : 3 * (start + _BATCH)], masses[start:]
        for q in range(len(batch)):
            x = batch[q] * grid
            node = np.floor(x) - (nodes // 2 - 1)
            past[q] = x - np.floor(x)
            first[q] = np.int32(node - grid * np.floor((node + 0.5) * (1 / grid)))
        count = len(batch) // 3
        for p in range(count):
            corner = (np.uint64(first[3 * p]) * side + np.uint64(first[3 * p + 1])) * side
            corners[p] = corner + np.uint64(first[3 * p + 2])
        for p in range(count):
            a, b, c = past[3 * p], past[3 * p + 1], past[3 * p + 2]
            corner, later = corners[p], corners[min(p + _AHEAD, count - 1)]
            for i in range(nodes):
                for j in range(nodes):
                    step = (np.uint64(i) * side + np.uint64(j)) * side
                    prefetch(flat, (later + step,))
                    row = corner + step
                    mass = weights[p] * _share(a, i, nodes) * _share(b, j, nodes)
                    for k in range(nodes):
                        flat[row + np.uint64(k)] += mass * _share(c, k, nodes)


@njit(inline="always")
def _share(past: float, node: int, nodes: int) -> float:
    """Of one of the nodes about a particle, which lies so far `past` the nearest below it."""
    s = 1 - past if node >= nodes // 2 else past
    if nodes == 2:
        return 1 - s
    return (4 - 6 * s**2 + 3 * s**3) * (1 / 6) if 0 < node < 3 else (1 - s) ** 3 * (1 / 6)
