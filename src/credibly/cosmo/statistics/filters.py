"""Isotropic filters of a periodic cube or map. Lengths are in cells."""

import math
from functools import lru_cache, singledispatch

import numpy as np
from ducc0.fft import c2r, good_size, r2c

from credibly.cosmo.statistics.arrays import AnyArray

SMALLEST_CROP = 16
"""Cells a side. On fewer, the summaries' filters of one and two cells would span the box."""


@lru_cache(maxsize=4)
def wavenumbers(n: int, dimensions: int) -> tuple[np.ndarray, ...]:
    """Each axis's k in radians per cell, shaped to broadcast against a real FFT."""
    axes = [np.fft.fftfreq(n)] * (dimensions - 1) + [np.fft.rfftfreq(n)]
    return tuple(np.ix_(*[(2 * np.pi * axis).astype(np.float32) for axis in axes]))


def squared_wavenumber(n: int, dimensions: int) -> np.ndarray:
    return np.asarray(sum(k**2 for k in wavenumbers(n, dimensions)))


@lru_cache(maxsize=4)
def gaussian(n: int, dimensions: int, radius: float) -> np.ndarray:
    """exp(−k²R²/2)."""
    return np.exp(squared_wavenumber(n, dimensions) * np.float32(-(radius**2) / 2))


@lru_cache(maxsize=4)
def squared_cosine(n: int, dimensions: int, axis: int) -> np.ndarray:
    """μ² = k∥²/k², for a line of sight along this axis."""
    k2 = squared_wavenumber(n, dimensions)
    return wavenumbers(n, dimensions)[axis] ** 2 / np.where(k2 > 0, k2, np.float32(1))


@singledispatch
def to_modes(field: AnyArray) -> AnyArray:
    """The unnormalised real FFT."""
    return r2c(field)


@singledispatch
def to_field(modes: AnyArray) -> AnyArray:
    """Invert `to_modes`."""
    return c2r(modes, lastsize=len(modes), forward=False, inorm=2)


def cropped_grid(n: int, cut: float) -> int:
    """The grid of `low_pass`: three cells to the shortest wave, if that is fewer than n."""
    return min(n, max(SMALLEST_CROP, good_size(math.ceil(3 * cut), True)))


def low_pass(field: np.ndarray, cut: float) -> np.ndarray:
    """Keep only the modes with |k| ≤ `cut` fundamentals, on a grid just fine enough for them."""
    n, m = len(field), cropped_grid(len(field), cut)
    full = np.rint(np.fft.fftfreq(m) * m).astype(int)
    index = np.ix_(*[full] * (field.ndim - 1), np.arange(m // 2 + 1))
    kept = sum(axis**2 for axis in index) <= cut**2
    return to_field(to_modes(field)[index] * (kept * np.float32((m / n) ** field.ndim)))
