"""The multipoles of the power spectrum in a periodic box, about one of its axes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.polynomial import Legendre, Polynomial
from numpy.typing import ArrayLike

from credibly.cosmo.statistics.spectrum import (
    SMALLEST_GRID,
    WINDOW_ORDERS,
    as_cube,
    deconvolution,
)
from credibly.data.arrays.facts import Facts, Overdensity, as_axis, facts_of
from credibly.data.arrays.stored import open_npy
from credibly.errors import InputError
from credibly.runtime.arrays import as_floats
from credibly.runtime.checks import positive, real, whole
from credibly.runtime.compiled import compiled
from credibly.runtime.files import PathLike, writing

POLES = (0, 2, 4)
DEFAULT_GRID = 256
TEXT_SUFFIXES = (".txt", ".dat")
_EDGE_SLACK = 1e-6
"""A mode that lies on an edge, but for float32's rounding, belongs to the bin above it."""


@dataclass(frozen=True, eq=False)
class Multipoles:
    """P_ℓ(k) of one box.

    Attributes:
        k: The mean wavenumber of each bin's modes, (bins,), in h/Mpc.
        edges: (bins + 1,). A bin holds its lower edge.
        poles: The orders ℓ.
        power: (poles, bins), in (Mpc/h)³, less the shot noise.
        modes: How many each bin has, with a Hermitian pair as one.
        shot_noise: V Σw²/(Σw)², which was taken from every mode; 0 for a cube.
        box: The side, in Mpc/h.
        description: What was measured, in words.
    """

    k: np.ndarray
    edges: np.ndarray
    poles: np.ndarray
    power: np.ndarray
    modes: np.ndarray
    shot_noise: float
    box: float
    description: str = ""

    def save(self, path: PathLike) -> None:
        """Write a .npz file, or text columns k, P0, P2 and P4 under remarks."""
        save_multipoles(path, [self])


def multipoles(
    source: Any,
    grid: int | None = None,
    *,
    box: float | None = None,
    edges: ArrayLike | None = None,
    kmin: float | None = None,
    kmax: float | None = None,
    dk: float | None = None,
    poles: Sequence[int] = POLES,
    line_of_sight: int | str | None = None,
    scheme: str | None = None,
    interlace: bool = True,
    redshift: float | None = None,
    **options: Any,
) -> Multipoles:
    """P_ℓ = (2ℓ + 1) ⟨(V |δ_k|²/W² − shot noise) L_ℓ(μ)⟩ over the modes of each bin.

    Args:
        source: A catalogue or a snapshot, as for `paint`; or a cube δ (N, N, N).
        grid: Cells per side on which to paint; by default 256.
        box: The side in Mpc/h, unless the source knows it.
        edges: Of the bins, in h/Mpc. Or else give any of the next three.
        kmin, kmax, dk: The first edge, the most for the last, and the step. By default dk is
            2π/box, kmin is dk, and kmax is the grid's Nyquist frequency.
        poles: Any of 0, 2 and 4.
        line_of_sight: "x", "y" or "z", or 0, 1 or 2. By default a cube's own, or the last axis.
        scheme: "PCS", the default, or "CIC". For a cube, how it was painted: by default its own
            scheme, or CIC if it knows none.
        interlace: As in `paint`. A cube stays as it is.
        redshift, options: As in `paint`: `positions`, `weights`, `velocities`, `Omega_m`, `types`.
    """
    from credibly.cosmo.painting import checked_mesh, open_points, overdensities, to_modes

    orders = checked_poles(poles)
    if isinstance(source, str | os.PathLike) and Path(source).suffix == ".npy":
        stored = open_npy(Path(source))
        source = Overdensity.of(stored.read(), stored.facts) if len(stored.shape) == 3 else source
    if getattr(source, "ndim", 2) == 3:
        for name in (name for name, value in options.items() if value is not None):
            raise InputError(f"the option {name!r} does not apply to a cube")
        axis = None if line_of_sight is None else as_axis(line_of_sight)
        facts = facts_of(source)[0].with_options(
            Facts(box, redshift, scheme, line_of_sight=axis), "the cube"
        )
        if grid not in (None, len(source)):
            raise InputError(f"the cube has a grid of {len(source)}, not {grid}")
        grid, scheme, points = len(source), facts.scheme or "CIC", None
    else:
        points = open_points(source, box, redshift, line_of_sight=line_of_sight, **options)
        grid = DEFAULT_GRID if grid is None else whole("grid", grid, SMALLEST_GRID)
        grid, scheme = checked_mesh(grid, scheme or "PCS", interlace)
        facts = points.facts
    if facts.box is None:
        raise InputError("multipoles need the side of the box; give it as box, in Mpc/h")
    bins = _edges(facts.box, grid, edges, kmin, kmax, dk)
    shells = Shells(facts.box, grid, bins)
    cubes, noise = overdensities(points, grid, scheme) if points else ([as_cube(source)], 0.0)
    window = deconvolution(grid, WINDOW_ORDERS[scheme[:3].lower()])
    axis = 2 if facts.line_of_sight is None else facts.line_of_sight
    power = shells.multipoles(to_modes(cubes), window, axis, orders, noise) * facts.box**3
    if not np.isfinite(power).all():
        raise InputError("the cube holds a NaN, a masked value or an infinity")
    noise *= facts.box**3
    text = f"{points.description}; shot noise {noise:.4g} subtracted" if points else "A cube"
    return Multipoles(shells.k, bins, orders, power, shells.modes, noise, facts.box, text)


class Shells:
    """The modes of a grid below its Nyquist frequency, in bins of k."""

    def __init__(self, box: float, grid: int, edges: np.ndarray) -> None:
        """Modes with one a² + b² + c², in fundamentals, make a shell."""
        fundamental = 2 * np.pi / box
        top = min(edges[-1] / fundamental * (1 - _EDGE_SLACK), grid / 2)
        self._squares = np.arange(int(np.ceil(top**2)))
        radius = np.sqrt(self._squares) * fundamental
        self._bin, self._bins = bin_of(radius, edges), len(edges) - 1
        ones = np.broadcast_to(np.complex64(1), (grid, grid, grid // 2 + 1))
        self._counts = _sum_shells(ones, np.ones(grid // 2 + 1), 2, len(self._squares))
        self.modes = self._binned(self._counts[:, 0]).round().astype(np.int64)
        refuse_empty(self.modes, box, edges)
        self.k = self._binned(self._counts[:, 0] * radius) / self.modes

    def multipoles(
        self, modes: np.ndarray, window: np.ndarray, axis: int, poles: np.ndarray, noise: float = 0
    ) -> np.ndarray:
        """(poles, bins): (2ℓ + 1) ⟨(|mode|² · window − noise) L_ℓ(μ)⟩."""
        sums = _sum_shells(modes, window, axis, len(self._squares)) - noise * self._counts
        moments = sums / np.maximum(self._squares, 1)[:, None] ** np.arange(3.0)  # of μ⁰, μ², μ⁴
        power = []
        for pole in poles:
            series = Legendre.basis(pole).convert(kind=Polynomial).coef[::2]
            power.append((2 * pole + 1) * self._binned(moments[:, : len(series)] @ series))
        return np.array(power) / self.modes

    def _binned(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._bin, values, self._bins + 1)[1 : self._bins + 1]


def bin_of(k: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Each mode's bin, from 1. It is 0 below the first edge and for the mean."""
    return np.searchsorted(edges * (1 - _EDGE_SLACK), k, "right") * (k > 0)


def refuse_empty(modes: np.ndarray, box: float, edges: np.ndarray) -> None:
    for empty in np.flatnonzero(modes == 0)[:1]:
        raise InputError(
            f"a box of {box:g} Mpc/h has no mode from k = {edges[empty]:.4g} to "
            f"{edges[empty + 1]:.4g}; give wider bins, or a kmin above these"
        )


def checked_poles(poles: Any) -> np.ndarray:
    orders = np.atleast_1d(poles).tolist()
    if not orders or orders != [pole for pole in POLES if pole in orders]:
        raise InputError(f"poles must be among 0, 2 and 4, in rising order, not {orders}")
    return np.array(orders, int)


def checked_edges(edges: ArrayLike) -> np.ndarray:
    bins = as_floats(edges, "edges")
    is_list = bins.ndim == 1 and len(bins) > 1 and np.isfinite(bins).all()
    if not is_list or bins[0] < 0 or (np.diff(bins) <= 0).any():
        raise InputError("edges must be two or more rising wavenumbers, none of them negative")
    return bins


def save_multipoles(path: PathLike, rows: Sequence[Multipoles]) -> None:
    """Write those of several boxes to one .npz file, whose `power` is (rows, poles, bins)."""
    first = rows[0]
    check_name(path, len(rows))
    if any(row.box != first.box or not np.array_equal(row.edges, first.edges) for row in rows):
        raise InputError("the catalogues of one file of multipoles need one box, and its bins")
    with writing(path) as draft:
        if draft.suffix == ".npz":
            stacked = {name: [getattr(r, name) for r in rows] for name in ("power", "shot_noise")}
            shared = {
                name: getattr(first, name) for name in ("edges", "k", "poles", "modes", "box")
            }
            arrays: dict[str, Any] = shared | stacked
            np.savez(draft, **arrays)
        else:
            remarks = [
                f"Multipoles in a periodic box of {first.box:g} Mpc/h, in h/Mpc and (Mpc/h)^3",
                f"shot noise, subtracted: {first.shot_noise:.8g}",
                "edges: " + " ".join(f"{edge:.8g}" for edge in first.edges),
                " ".join(["k", *(f"P{pole}" for pole in first.poles)]),
            ]
            np.savetxt(draft, np.c_[first.k, first.power.T], "%.8e", header="\n".join(remarks))


def check_name(path: PathLike, rows: int) -> None:
    if Path(path).suffix not in (".npz", *(TEXT_SUFFIXES if rows == 1 else ())):
        raise InputError(f"multipoles go to a .npz file, or those of one box to .txt, not {path}")


def _edges(
    box: float, grid: int, edges: Any, kmin: float | None, kmax: float | None, dk: float | None
) -> np.ndarray:
    nyquist = np.pi * grid / box
    if edges is None:
        step = 2 * np.pi / box if dk is None else positive("dk", dk)
        first = step if kmin is None else real("kmin", kmin, 0)
        last = nyquist if kmax is None else positive("kmax", kmax)
        count = int((last - first) / step * (1 + _EDGE_SLACK))
        if not 1 <= count <= grid**2:
            raise InputError(f"k from {first:.4g} to {last:.4g} makes {count} bins of {step:.4g}")
        edges = first + step * np.arange(count + 1)
    elif (kmin, kmax, dk) != (None, None, None):
        raise InputError("give edges, or kmin, kmax and dk, but not both")
    bins = checked_edges(edges)
    if bins[-1] > nyquist * (1 + _EDGE_SLACK):
        raise InputError(
            f"a grid of {grid} ends at k = {nyquist:.4g}; to reach {bins[-1]:.4g}, use one of at "
            f"least {int(np.ceil(bins[-1] * box / np.pi * (1 - _EDGE_SLACK)))}"
        )
    return bins


@compiled(fastmath=True)
def _sum_shells(modes: np.ndarray, window: np.ndarray, axis: int, count: int) -> np.ndarray:
    """Σ |mode|² w_a w_b w_c (1, m², m⁴) for each a² + b² + c² below `count`, as (count, 3).

    m is the component along the axis. The plane c = 0 holds both modes of a pair: each counts half.
    """
    n, sums = len(modes), np.zeros((count, 3))
    for i in range(n):
        for j in range(n):
            a, b = min(i, n - i), min(j, n - j)
            for c in range(modes.shape[2]):
                shell = np.uint64(a * a + b * b + c * c)
                if shell >= count:
                    break
                power = np.float64(modes[i, j, c].real) ** 2 + np.float64(modes[i, j, c].imag) ** 2
                power *= window[a] * window[b] * window[c] * (1 if c else 0.5)
                along = float((a if axis == 0 else b if axis == 1 else c) ** 2)
                sums[shell, 0] += power
                sums[shell, 1] += power * along
                sums[shell, 2] += power * along * along
    return sums
