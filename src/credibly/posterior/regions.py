"""Modes and highest-density regions of one target's distributions.

Both are read from cells whose edges are draws from the distribution, together with an even grid.
The cells are narrow wherever the mass is, so a peak with 1/200 of it is found, however sharp.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from credibly.posterior.distribution import Array, Distribution, Index
from credibly.posterior.sobol import even_noise

Ends = tuple[float, float]

DRAWS, EVEN = 1024, 512
EDGES = DRAWS + EVEN
LEAST_MASS = 0.002
"""A bump with less mass than this is no mode."""
TILT = np.linspace(1, 1 + 1e-9, EDGES)
"""Makes one of two equal peaks the higher, as on a flat top."""


class Modes(NamedTuple):
    """One distribution's peaks (k,), the highest first, and the mass between each one's valleys."""

    value: Array
    density: Array
    mass: Array


class Cells(NamedTuple):
    """One row's edges (m + 1,), and the density (m,) midway between them."""

    edges: Array
    density: Array

    def peaks(self, prominence: float) -> Index:
        """The cells from which the density falls by this share before it rises to a higher one."""
        from scipy.signal import find_peaks  # slow to import

        padded = np.concatenate([[0], self.density * TILT[: len(self.density)], [0]])
        peaks, found = find_peaks(padded, prominence=0)
        return peaks[found["prominences"] >= prominence * padded[peaks]] - 1

    def valleys(self, peaks: Index) -> Array:
        """Where the density is least between each two peaks."""
        return self.edges[[a + np.argmin(self.density[a:b]) for a, b in pairwise(peaks)]]

    def modes(self, peaks: Index, below: Array) -> Modes:
        """The peaks that hold enough mass, given the distribution function at their valleys."""
        kept = peaks[np.diff([0.0, *below, 1.0]) >= LEAST_MASS]
        if len(kept) < len(peaks):
            below = below[np.searchsorted(self.valleys(peaks), self.valleys(kept))]
        order = np.argsort(-self.density[kept], kind="stable")
        value, mass = (self.edges[kept] + self.edges[kept + 1]) / 2, np.diff([0.0, *below, 1.0])
        return Modes(value[order], self.density[kept][order], mass[order])

    def region(self, level: float, below: Array) -> Array:
        """The intervals (k, 2), in order, of the densest cells that together hold this mass."""
        order = np.argsort(-self.density)
        total = np.cumsum(np.diff(below)[order])
        least = self.density[order[np.searchsorted(total, min(level, total[-1]))]]
        inside = np.concatenate([[False], self.density >= least * (1 - 1e-9), [False]])
        return self.edges[np.flatnonzero(np.diff(inside))].reshape(-1, 2)


def find_modes(prominence: float, part: Distribution, ends: Ends) -> list[Modes]:
    """The modes of each row of a distribution over one target, which has these bounds."""
    rows = list(_cells(part, ends))
    peaks = [row.peaks(prominence) for row in rows]
    below = _mass_below(part, list(map(Cells.valleys, rows, peaks)))
    return list(map(Cells.modes, rows, peaks, below))


def find_regions(level: float, part: Distribution, ends: Ends) -> list[Array]:
    """Likewise, each row's smallest region with this mass."""
    rows = list(_cells(part, ends))
    below = _mass_below(part, [row.edges for row in rows])
    return [row.region(level, own) for row, own in zip(rows, below, strict=True)]


def _cells(part: Distribution, ends: Ends) -> Iterator[Cells]:
    draws = part.draw(even_noise(part.noise_size)[:, :DRAWS])
    first, last = draws.min(axis=1), draws.max(axis=1)
    even = np.linspace(first - (last - first) / 3, last + (last - first) / 3, EVEN, axis=1)
    edges = np.sort(np.clip(np.concatenate([draws, even], axis=1), *ends), axis=1)
    densities = np.exp(part.log_prob((edges[:, 1:] + edges[:, :-1]) / 2))
    distinct = np.diff(edges[..., 0], prepend=-np.inf) > 0
    for row, density, kept in zip(edges[..., 0], densities, distinct, strict=True):
        yield Cells(row[kept], density[kept[1:]])


def _mass_below(part: Distribution, points: list[Array]) -> list[Array]:
    """The distribution function at each row's own number of points."""
    padded = np.zeros((len(points), max(map(len, points)), 1))
    for row, own in zip(padded, points, strict=True):
        row[: len(own), 0] = own
    mass = part.cdf(padded) if padded.size else padded
    return [row[: len(own), 0] for row, own in zip(mass, points, strict=True)]
