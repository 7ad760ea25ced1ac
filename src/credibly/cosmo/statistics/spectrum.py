"""The power spectrum of a periodic cube or map, in Quijote's bins."""

from functools import lru_cache, singledispatch

import ducc0
import numpy as np
from numpy.typing import ArrayLike

from credibly.cosmo.statistics.arrays import AnyArray
from credibly.data.arrays.facts import Facts, facts_of
from credibly.errors import InputError
from credibly.runtime.arrays import as_array
from credibly.runtime.checks import positive, whole
from credibly.runtime.compiled import compiled

WINDOW_ORDERS = {None: 0, "ngp": 1, "cic": 2, "tsc": 3, "pcs": 4}
"""p in the painting's window W = Π sinc(kᵢ Δx/2)ᵖ."""
QUIJOTE_BOX = 1000.0
SMALLEST_GRID = 4
"""An even grid of fewer cells has no bin below the Nyquist frequency."""


def power_spectrum(
    delta: ArrayLike, box: float | None = None, *, window: str | None = "own", corners: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Measure P(k) = L³ |FFT δ|² / (N⁶ W²), with no shot noise taken off.

    Bin b = 1, 2, … holds the modes with b ≤ |k|/k_F < b + 1, where k_F = 2π/L.

    Args:
        delta: The overdensity, (N, N, N); or a map (N, N), which has L²/N⁴ for L³/N⁶.
        box: The side L, in Mpc/h. By default the cube's own, or 1000 if it knows none.
        window: How the cube was painted: "cic", "ngp", "tsc" or "pcs". By default the cube's own
            scheme, or "cic" if it knows none. None leaves W = 1.
        corners: Go on to the cube's corner, ⌊√3 ⌊N/2⌋⌋ bins in all. By default the bins end
            below the Nyquist frequency, so there are ⌊(N − 1)/2⌋.

    Returns:
        Each bin's mean k in h/Mpc, and its mean power in (Mpc/h)³.
    """
    given = Facts(None if box is None else positive("box", box))
    facts = Facts.shared(("the cube", own) for own in facts_of(delta)).with_options(
        given, "the cube"
    )
    box = facts.box or QUIJOTE_BOX
    if window == "own":
        window = (facts.scheme or "cic")[:3].lower()
    if window not in WINDOW_ORDERS:
        raise InputError(f"unknown window {window!r}; choose from {list(WINDOW_ORDERS)}")
    cube = as_cube(delta)
    n, kept = len(cube), _reported_bins(len(cube), corners)
    power = mean_squares(ducc0.fft.r2c(cube), WINDOW_ORDERS[window])
    if not np.isfinite(power).all():
        raise InputError("the cube holds a NaN, a masked value or an infinity")
    radius = _bins(n, cube.ndim)[2]
    return radius[kept] * (2 * np.pi / box), power[kept] * (box / n**2) ** cube.ndim


@singledispatch
def mean_squares(modes: AnyArray, order: int = 0) -> np.ndarray:
    """The mean |mode|² / W² of a real FFT in every bin from 0, for a window of this order."""
    n = len(modes)
    weight = deconvolution(n, order)
    bin_of_shell, counts, _ = _bins(n, modes.ndim)
    shells = _sum_shells(modes.reshape(-1, n, len(weight)), weight)
    return np.bincount(bin_of_shell, shells) / counts


def deconvolution(n: int, order: int) -> np.ndarray:
    """One axis's factor of 1/W², at 0 to n/2 fundamentals."""
    return np.sinc(np.arange(n // 2 + 1) / n) ** (-2.0 * order)


def mode_counts(grid: int, *, corners: bool = False) -> np.ndarray:
    """The modes in each bin of `power_spectrum`, a Hermitian pair counting once."""
    grid = whole("grid", grid, SMALLEST_GRID)
    return _bins(grid, 3)[1][_reported_bins(grid, corners)].astype(np.int64)


def as_cube(delta: ArrayLike) -> np.ndarray:
    cube = as_array(delta)
    if cube.ndim not in (2, 3) or len(set(cube.shape)) > 1 or len(cube) < SMALLEST_GRID:
        raise InputError(
            f"expected a cube (N, N, N) or a map (N, N) with N ≥ {SMALLEST_GRID}, not {cube.shape}"
        )
    if cube.dtype.kind not in "fiub":
        raise InputError(f"the cube must hold real numbers, not {cube.dtype}")
    return np.require(cube, np.float32 if cube.itemsize <= 4 else np.float64, ["C", "A", "E"])


def _reported_bins(n: int, corners: bool) -> slice:
    return slice(1, None if corners else (n + 1) // 2)


@lru_cache(maxsize=16)
def _bins(n: int, dimensions: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bin of each integer (k/k_F)², and each bin's number of modes and mean k/k_F."""
    half = n // 2 + 1
    modes = _sum_shells(np.ones((n ** (dimensions - 2), n, half), np.complex64), np.ones(half))
    radius = np.sqrt(np.arange(len(modes)))
    bin_of_shell = radius.astype(np.intp)
    counts = np.bincount(bin_of_shell, modes)
    return bin_of_shell, counts, np.bincount(bin_of_shell, modes * radius) / counts


@compiled
def _sum_shells(modes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Σ |mode|² w_a w_b w_c over the independent modes (a, b, c), for each a² + b² + c²."""
    planes, n, half = modes.shape  # a map is one plane
    sums = np.zeros((planes // 2) ** 2 + 2 * (half - 1) ** 2 + 1)
    for i in range(planes):
        for j in range(n):
            a, b = min(i, n - i), min(j, n - j)
            # The planes c = 0 and c = N/2 hold both modes of a Hermitian pair. The first counts.
            second = (-i % n, -j % n) < (i, j)
            column = weight[a] * weight[b]
            for c in range(int(second), (n + 1) // 2 if second else half):
                real, imag = np.float64(modes[i, j, c].real), np.float64(modes[i, j, c].imag)
                sums[np.uint64(a * a + b * b + c * c)] += (real**2 + imag**2) * column * weight[c]
    return sums
