"""From a snapshot's particles to a density cube.

Unlike the simulator's painter, this one weighs each particle and sums in float64: a float32 cell
stops growing at 2²⁴ particles.
"""

from collections.abc import Iterable

import numpy as np
from numba import njit
from numpy.typing import NDArray

from credibly.cosmo.checks import whole
from credibly.data.capacity import LARGEST_GRID, check_memory
from credibly.data.fields import as_scheme
from credibly.data.snapshot import Snapshot, open_snapshot
from credibly.errors import InputError
from credibly.files import PathLike
from credibly.progress import progress

NODES = {"CIC": 2, "PCS": 4}
"""How many nodes along an axis share a particle."""
_BATCH = 200  # particles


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
    check_memory(12 * grid**3, f"painting a grid of {grid}")
    if not isinstance(snapshot, Snapshot):
        snapshot = open_snapshot(snapshot)
    counts = snapshot.counts([types] if isinstance(types, int) else types)
    mesh, done, reach = np.zeros((grid, grid, grid)), 0, 0.0
    with progress("Painting") as report:
        for positions, masses in snapshot.chunks(counts):
            _deposit(mesh, positions, masses, nodes)
            done, reach = done + len(masses), max(reach, positions.max(), -positions.min())
            report(done, sum(counts.values()), "")
    if done >= 100 and 0.9e-3 < reach < 1.1e-3:
        raise InputError(
            f"the particles of {snapshot.paths[0]} fill only a thousandth of its box of "
            f"{snapshot.box:g}, so the two are in different units"
        )
    if not (mean := mesh.mean()) > 1e-200:
        raise InputError(f"the particles of {snapshot.paths[0]} have no mass")
    mesh /= mean
    mesh -= 1
    return mesh.astype(np.float32)


@njit(cache=True, nogil=True)
def _deposit(mesh: np.ndarray, positions: np.ndarray, masses: np.ndarray, nodes: int) -> None:
    """Add to a periodic mesh the masses at these positions, which are in box sides."""
    if nodes == 2:  # with a constant, the compiler unrolls the loops
        _spread(mesh, positions, masses, 2)
    else:
        _spread(mesh, positions, masses, 4)


@njit(inline="always")
def _spread(mesh: np.ndarray, positions: np.ndarray, masses: np.ndarray, nodes: int) -> None:
    """A batch is located first, so that its trips to the mesh come close enough to overlap."""
    grid, flat = len(mesh), mesh.reshape(-1)
    index, share = np.empty((3, nodes, _BATCH), np.uintp), np.empty((3, nodes, _BATCH))
    for start in range(0, len(masses), _BATCH):
        batch, weights = positions[start : start + _BATCH], masses[start : start + _BATCH]
        for axis, stride in enumerate((grid * grid, grid, 1)):
            for p in range(len(batch)):
                x = batch[p, axis] * grid
                first = int(np.floor(x)) - nodes // 2 + 1
                node = first if 0 <= first < grid else first % grid
                for n in range(nodes):
                    index[axis, n, p] = node * stride
                    share[axis, n, p] = _window(abs(first + n - x), nodes)
                    node = node + 1 if node + 1 < grid else 0
        for p in range(len(batch)):
            for i in range(nodes):
                for j in range(nodes):
                    row = index[0, i, p] + index[1, j, p]
                    mass = weights[p] * share[0, i, p] * share[1, j, p]
                    for k in range(nodes):
                        flat[row + index[2, k, p]] += mass * share[2, k, p]


@njit(inline="always")
def _window(s: float, nodes: int) -> float:
    """The share of a node that lies s ≤ nodes/2 cells away."""
    if nodes == 2:
        return 1 - s
    return (4 - 6 * s**2 + 3 * s**3) / 6 if s < 1 else (2 - s) ** 3 / 6
