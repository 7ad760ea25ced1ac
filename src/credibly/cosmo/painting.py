"""From particles, in a snapshot or in a catalogue, to a density cube.

Unlike the simulator's painter, this one weighs each particle and sums in float64: a float32 cell
stops growing at 2²⁴ particles.
"""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ducc0.fft import c2r, r2c
from numpy.typing import NDArray

from credibly.data.arrays.facts import (
    AXES,
    Facts,
    Overdensity,
    as_axis,
    as_scheme,
    nominal_redshift,
)
from credibly.data.arrays.fields import LARGEST_GRID
from credibly.data.catalogues import Catalogue, is_snapshot, read_catalogue
from credibly.data.snapshots.gadget import FARTHEST, Particles, in_box_sides
from credibly.data.snapshots.snapshot import CHUNK, Snapshot, open_snapshot
from credibly.errors import InputError
from credibly.parallel import threads
from credibly.runtime.checks import positive, real, whole
from credibly.runtime.compiled import compiled, inlined, prefetch
from credibly.runtime.files import PathLike
from credibly.runtime.resources import check_memory, cores
from credibly.runtime.terminal import progress

NODES = {"CIC": 2, "PCS": 4}
"""How many nodes along an axis share a particle."""
FEWEST_TO_FILL = 100
"""So many uniform particles miss the last quarter of an axis with probability 3 × 10⁻¹³."""
_BATCH = 512
"""Particles that are located together: their nodes and offsets stay in the first-level cache."""
_AHEAD = 12
"""A particle's nodes are prefetched so many particles before its turn."""


class Points(NamedTuple):
    """The particles to paint, from a snapshot or from a catalogue."""

    name: str
    size: int
    chunks: Iterator[Particles]
    side: float  # in the unit of the positions
    facts: Facts
    paths: list[Path]
    description: str  # for the user


def paint(
    snapshot: Any,
    grid: int = 64,
    *,
    box: float | None = None,
    redshift: float | None = None,
    scheme: str = "CIC",
    interlace: bool = False,
    types: Iterable[int] | int | None = None,
    positions: Any = None,
    weights: Any = None,
    velocities: Any = None,
    Omega_m: float | None = None,
    line_of_sight: int | str | None = None,
) -> Overdensity:
    """The overdensity δ = ρ/ρ̄ − 1 of particles in a periodic box, as float32 (grid, grid, grid).

    δ[i, j, k] lies at (x, y, z) = (i, j, k) · box/grid, as in Quijote and in `simulate`. The array
    remembers its box, redshift, scheme and line of sight, so that a model of others refuses it.

    Args:
        snapshot: Any file of a Gadget snapshot, the name that its files share, or their folder;
            or the positions (n, 3) in Mpc/h, or any other catalogue that `read_catalogue` takes.
        grid: Cells per side.
        box: The side in Mpc/h. A catalogue needs it, and so does a snapshot that does not tell its
            unit of length, if a model is to check the box.
        redshift: When the particles were taken, unless the snapshot tells.
        scheme: "CIC" (cloud in cell) or "PCS" (piecewise cubic spline).
        interlace: Average two grids that lie half a cell apart, which cancels the main aliases.
        types: A snapshot's types of particle to paint, each by its mass; by default all.
        positions, weights, velocities, Omega_m: A catalogue's, as in `read_catalogue`. With
            velocities, the cube is in redshift space.
        line_of_sight: The axis along which velocities move the points, or have moved them: "x",
            "y" or "z", or 0, 1 or 2. With velocities it is the last by default.
    """
    grid, scheme = checked_mesh(grid, scheme, interlace)
    columns = {"positions": positions, "weights": weights, "velocities": velocities}
    points = open_points(snapshot, box, redshift, types, line_of_sight, Omega_m=Omega_m, **columns)
    return paint_points(points, grid, scheme)


def checked_mesh(grid: int, scheme: str, interlace: bool) -> tuple[int, str]:
    """The grid, if there is memory for it, and the full name of the scheme."""
    grid, scheme = whole("grid", grid, 2, LARGEST_GRID[3]), as_scheme(scheme)
    scheme = f"{scheme[:3]} interlaced" if interlace else scheme
    meshes = 2 if scheme.endswith("interlaced") else 1  # each in float64, with a float32 cube
    check_memory(12 * meshes * (grid + NODES[scheme[:3]]) ** 3, f"painting a grid of {grid}")
    return grid, scheme


def paint_points(points: Points, grid: int, scheme: str) -> Overdensity:
    facts = points.facts.with_options(Facts(scheme=scheme), points.name)
    cubes, _ = overdensities(points, grid, scheme)
    if len(cubes) == 1:
        return Overdensity.of(cubes[0], facts)
    return Overdensity.of(c2r(to_modes(cubes), lastsize=grid, forward=False), facts)


def open_points(
    source: Any,
    box: float | None,
    redshift: float | None,
    types: Iterable[int] | int | None = None,
    line_of_sight: int | str | None = None,
    **columns: Any,
) -> Points:
    """The particles of a snapshot or a catalogue. The arguments are those of `paint`."""
    box = None if box is None else positive("box (in Mpc/h)", box)
    redshift = None if redshift is None else nominal_redshift(real("redshift", redshift, -1))
    axis = None if line_of_sight is None else as_axis(line_of_sight)
    is_path = isinstance(source, str | os.PathLike)
    if isinstance(source, Snapshot) or (is_path and is_snapshot(Path(source))):
        for name in (name for name, value in columns.items() if value is not None):
            raise InputError(
                f"the option {name!r} goes with a catalogue or an array of positions; a snapshot "
                "has its own masses, and is painted in real space"
            )
        points = _from_snapshot(source, types)
    elif types is not None:
        raise InputError("types choose among a snapshot's particles, but these are positions")
    else:
        catalogue = read_catalogue(source, box=box, redshift=redshift, **columns)
        axis = 2 if axis is None and catalogue.velocities is not None else axis
        points = _from_catalogue(catalogue, axis, [Path(source)] if is_path else [])
    options = Facts(box, redshift, periodic=True, line_of_sight=axis)
    return points._replace(facts=points.facts.with_options(options, points.name))


def overdensities(points: Points, grid: int, scheme: str) -> tuple[list[np.ndarray], float]:
    """δ as float32 (grid, grid, grid), and the shot noise Σw²/(Σw)² in units of the volume.

    An interlaced scheme gives a second δ, of the particles moved by half a cell along every axis.
    """
    nodes, shifts = NODES[scheme[:3]], (0.0, 0.5) if scheme.endswith("interlaced") else (0.0,)
    meshes = [np.zeros((grid + nodes - 1,) * 3) for _ in shifts]
    done, total, squares = 0, 0.0, 0.0
    low, high = np.full(3, float(FARTHEST)), np.full(3, -float(FARTHEST))

    def read() -> Particles | None:
        nonlocal total, squares
        chunk = next(points.chunks, None)
        if chunk is not None:
            _extend(low, high, chunk[0])
            total, squares = total + chunk[1].sum(), squares + np.square(chunk[1]).sum()
            chunk = _by_plane(*chunk, grid) if nodes > 2 else chunk
        return chunk

    with progress("Painting") as report, threads(1 + len(shifts)) as team:
        chunk = read()
        while chunk is not None:  # the next is read while this one is painted
            done += len(chunk[1])
            each = zip(meshes, shifts, strict=True)
            deposits = [partial(_deposit, mesh, *chunk, nodes, shift) for mesh, shift in each]
            chunk, *_ = team.together(read, *deposits)
            report(done, points.size, "")
    _check_filled(points, low, high)
    if not total > 1e-150:
        raise InputError(f"the particles of {points.name} have no mass")
    cubes = [_contrast(_wrapped(meshes.pop(0), grid), total / grid**3) for _ in shifts]
    return cubes, squares / total**2


def to_modes(cubes: list[np.ndarray]) -> np.ndarray:
    """The modes whose sum is δ, from one cube of `overdensities` or from the mean of two.

    The aliases at k + 2 k_Nyquist · m differ between the two by the sign (−1)^Σm, so the odd
    ones cancel (Sefusatti et al., arXiv:1512.07295).
    """
    n, transform = len(cubes[0]), partial(r2c, inorm=2, nthreads=cores())
    modes = transform(cubes[0])
    if len(cubes) > 1:
        moved, back = transform(cubes[1]), np.exp(1j * np.pi * np.fft.fftfreq(n))
        moved *= np.outer(back, back)[..., None].astype(np.complex64)
        moved *= np.exp(1j * np.pi * np.fft.rfftfreq(n)).astype(np.complex64)
        modes += moved
        modes *= 0.5
    return modes


def _from_snapshot(snapshot: PathLike | Snapshot, types: Iterable[int] | int | None) -> Points:
    snapshot = snapshot if isinstance(snapshot, Snapshot) else open_snapshot(snapshot)
    counts = snapshot.counts([types] if isinstance(types, int) else types)
    z = snapshot.redshift
    origin = None if z is None else {"simulator": "other", "redshift": z}  # as of a Quijote suite
    facts = Facts(snapshot.box_mpc_h, z, origin=origin)
    paths, size = snapshot.paths, sum(counts.values())
    text = "Particles: " + ", ".join(f"{n:,} of type {kind}" for kind, n in counts.items())
    return Points(str(paths[0]), size, snapshot.chunks(counts), snapshot.box, facts, paths, text)


def _from_catalogue(catalogue: Catalogue, axis: int | None, paths: list[Path]) -> Points:
    text = f"Points: {len(catalogue):,}, {'un' * (catalogue.weights is None)}weighted, "
    if catalogue.velocities is None or axis is None:
        text += "at their given positions"
    else:
        text += f"moved along {AXES[axis]} by their velocities"
        catalogue = catalogue.in_redshift_space(axis)
    x, box, name = catalogue.positions, catalogue.box, catalogue.name
    if box is None:
        raise InputError("positions need the side of their box; give it as box, in Mpc/h like them")
    masses = np.broadcast_to(1.0, len(x)) if catalogue.weights is None else catalogue.weights
    parts = (slice(start, start + CHUNK) for start in range(0, len(x), CHUNK))
    chunks = (in_box_sides((x[p], masses[p]), box, f"{name} has a particle") for p in parts)
    return Points(name, len(x), chunks, box, Facts(box, catalogue.redshift), paths, text)


def _check_filled(points: Points, low: NDArray[np.float64], high: NDArray[np.float64]) -> None:
    """Refuse particles that fill another box than the stated one, from its corner or about it.

    `low` and `high` (3,) are their extent in box sides. The cause is a factor of 1000 or of h in
    the units, or a stretched box that the header does not tell of. Neither a clump within the box
    nor particles that have drifted past its faces look like that.
    """
    from_corner = (np.abs(low) < 0.05 * high).all()
    about_corner = np.allclose([high, -low], high[0], rtol=0.02, atol=0) and high[0] > 0
    extents = high - low if about_corner else high
    is_box = points.size >= FEWEST_TO_FILL and (from_corner or about_corner)
    if is_box and (np.abs(extents - 1) > 0.25).any():
        filled = " by ".join(f"{extent * points.side:.3g}" for extent in extents)
        raise InputError(
            f"the particles of {points.name} fill {filled}, not its box of {points.side:g}; "
            "the two are in different units, or the box is no cube"
        )


@compiled
def _contrast(mesh: np.ndarray, mean: float) -> np.ndarray:
    """mesh/mean − 1 in float32, in one pass where NumPy takes two."""
    delta, factor = np.empty(mesh.shape, np.float32), 1 / mean
    for i, j, k in np.ndindex(mesh.shape):
        delta[i, j, k] = mesh[i, j, k] * factor - 1
    return delta


@compiled(fastmath=True)
def _extend(low: np.ndarray, high: np.ndarray, positions: np.ndarray) -> None:
    """Widen an extent to hold finite positions (n, 3). NumPy takes over three times as long."""
    x0, y0, z0 = low
    x1, y1, z1 = high
    for p in range(len(positions)):
        x, y, z = positions[p, 0], positions[p, 1], positions[p, 2]
        x0, y0, z0 = min(x0, x), min(y0, y), min(z0, z)
        x1, y1, z1 = max(x1, x), max(y1, y), max(z1, z)
    low[0], low[1], low[2] = x0, y0, z0
    high[0], high[1], high[2] = x1, y1, z1


@compiled
def _by_plane(positions: np.ndarray, masses: np.ndarray, grid: int) -> Particles:
    """A counting sort along x. It halves PCS's time on shuffled points; CIC gains too little."""
    planes, starts = np.empty(len(masses), np.int32), np.zeros(grid + 2, np.int64)
    for p in range(len(masses)):
        planes[p] = (positions[p, 0] - np.floor(positions[p, 0])) * grid  # which can round to grid
        starts[planes[p] + 1] += 1
    starts, moved, weights = starts.cumsum(), np.empty_like(positions), np.empty_like(masses)
    for p in range(len(masses)):
        to = starts[planes[p]]
        starts[planes[p]] += 1
        weights[to] = masses[p]
        for axis in range(3):
            moved[to, axis] = positions[p, axis]
    return moved, weights


def _wrapped(mesh: np.ndarray, grid: int) -> np.ndarray:
    """The nodes of the box, once those past its far faces are added to their periodic images."""
    for axis in range(3):
        layers = np.moveaxis(mesh, axis, 0)
        for layer in range(grid, len(mesh)):
            layers[layer % grid] += layers[layer]
    return mesh[:grid, :grid, :grid]


@compiled(fastmath={"contract"})
def _deposit(
    mesh: np.ndarray, positions: np.ndarray, masses: np.ndarray, nodes: int, shift: float
) -> None:
    """Add masses at positions in box sides, plus `shift` cells, to a mesh of `nodes` − 1 more."""
    if nodes == 2:  # with a constant, the compiler unrolls the loops
        _deposit_unrolled(mesh, positions, masses, 2, shift)
    else:
        _deposit_unrolled(mesh, positions, masses, 4, shift)


@inlined
def _deposit_unrolled(
    mesh: np.ndarray, positions: np.ndarray, masses: np.ndarray, nodes: int, shift: float
) -> None:
    """A batch is located first, in a loop that vectorises, so its reads of the mesh overlap."""
    side, flat, coordinates = np.uint64(len(mesh)), mesh.reshape(-1), positions.reshape(-1)
    grid = float(len(mesh) - nodes + 1)
    first, offsets = np.empty(3 * _BATCH, np.int32), np.empty(3 * _BATCH)
    corners = np.empty(_BATCH, np.uint64)
    for start in range(0, len(masses), _BATCH):
        batch, weights = coordinates[3 * start : 3 * (start + _BATCH)], masses[start:]
        for q in range(len(batch)):
            x = batch[q] * grid + shift
            node = np.floor(x) - (nodes // 2 - 1)
            offsets[q] = x - np.floor(x)
            first[q] = np.int32(node - grid * np.floor((node + 0.5) * (1 / grid)))
        count = len(batch) // 3
        for p in range(count):
            corner = (np.uint64(first[3 * p]) * side + np.uint64(first[3 * p + 1])) * side
            corners[p] = corner + np.uint64(first[3 * p + 2])
        for p in range(count):
            a, b, c = offsets[3 * p], offsets[3 * p + 1], offsets[3 * p + 2]
            corner, later = corners[p], corners[min(p + _AHEAD, count - 1)]
            for i in range(nodes):
                for j in range(nodes):
                    step = (np.uint64(i) * side + np.uint64(j)) * side
                    prefetch(flat, (later + step,))
                    row = corner + step
                    mass = weights[p] * _weight(a, i, nodes) * _weight(b, j, nodes)
                    for k in range(nodes):
                        flat[row + np.uint64(k)] += mass * _weight(c, k, nodes)


@inlined
def _weight(offset: float, node: int, nodes: int) -> float:
    """The B-spline of order `nodes` at one of the nodes about a particle.

    The particle lies `offset` cells past the nearest node below it.
    """
    s = 1 - offset if node >= nodes // 2 else offset
    if nodes == 2:
        return 1 - s
    if 0 < node < 3:
        return (4 - 6 * s**2 + 3 * s**3) * (1 / 6)
    return (1 - s) ** 3 * (1 / 6)
