"""Modes and highest-density regions of one target's distributions.

Both are read from cells whose edges are draws from the distribution, together with an even grid.
The cells are narrow wherever the mass is, so a peak with 1/200 of it is found, however sharp.
A density can diverge at a bound with next to no mass. So there a spike of little mass is removed,
and for modes and figures the density in a narrow boundary layer is replaced by its mean.
A point mass has a cell of its own, centred on it.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np

from credibly.posterior.distribution import Array, Distribution, Index, sobol_noise
from credibly.posterior.links import Link

Ends = tuple[float, float]
"""A target's lower and upper bound, infinite where it has none."""

DRAWS, EVEN = 1024, 512
"""Edges from draws, which follow the mass, and from an even grid, which resolves the valleys."""
EDGES = DRAWS + EVEN
LEAST_MODE_MASS = 0.002
"""A bump with less mass, about two draws' worth, is no mode."""
LEAST_SPIKE_MASS = 0.01
"""A spike at a bound with less mass above the valley beside it comes from the map, not the data."""
BOUNDARY_LAYER = 1 / 25
"""The width of the layer at a bound, as a share of the central 90% interval's."""
ATOM_CELL = 0.005
"""An atom's cell reaches this share of the draws' span either way."""
TIE_BREAK = np.linspace(1, 1 + 1e-9, 2 * EDGES)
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

    @property
    def centres(self) -> Array:
        return (self.edges[1:] + self.edges[:-1]) / 2

    def peaks(self, prominence: float) -> Index:
        """The cells from which the density falls by this share before it rises to a higher one."""
        from scipy.signal import find_peaks  # slow to import

        padded = np.concatenate([[0], self.density * TIE_BREAK[: len(self.density)], [0]])
        peaks, found = find_peaks(padded, prominence=0)
        return peaks[found["prominences"] >= prominence * padded[peaks]] - 1

    def valleys(self, peaks: Index) -> Array:
        """Where the density is least between each two peaks."""
        return self.edges[[a + np.argmin(self.density[a:b]) for a, b in pairwise(peaks)]]

    def modes(self, peaks: Index, below: Array, ends: Ends) -> Modes:
        """The peaks that hold enough mass, given the distribution function at their valleys."""
        kept = peaks[np.diff([0.0, *below, 1.0]) >= LEAST_MODE_MASS]
        if len(kept) < len(peaks):
            below = below[np.searchsorted(self.valleys(peaks), self.valleys(kept))]
        order = np.argsort(-self.density[kept], kind="stable")
        value, mass = self.centres[kept], np.diff([0.0, *below, 1.0])
        value[self.edges[kept] == ends[0]] = ends[0]
        value[self.edges[kept + 1] == ends[1]] = ends[1]
        return Modes(value[order], self.density[kept][order], mass[order])


class CellsWithCdf(NamedTuple):
    """One row's cells, and the distribution function `below` (m + 1,) at their edges.

    The methods act at the lower bound. `mirrored` brings the upper one there.
    """

    edges: Array
    density: Array
    below: Array

    def region(self, level: float) -> Array:
        """The intervals (k, 2), in order, of the densest cells that together hold this mass."""
        order = np.argsort(-self.density)
        total = np.cumsum(np.diff(self.below)[order])
        least = self.density[order[np.searchsorted(total, min(level, total[-1]))]]
        inside = np.concatenate([[False], self.density >= least * (1 - 1e-9), [False]])
        return self.edges[np.flatnonzero(np.diff(inside))].reshape(-1, 2)

    def mirrored(self) -> "CellsWithCdf":
        return CellsWithCdf(-self.edges[::-1], self.density[::-1], 1 - self.below[::-1])

    def without_spike(self) -> "CellsWithCdf":
        """Cut a spike at the bound down to the valley beside it, if that takes off little mass."""
        start = min(self._layer_cells(), int(np.searchsorted(self.below, 2 * LEAST_SPIKE_MASS)))
        valley = self._next_valley(start)
        if valley >= len(self.density):
            return self
        floor = np.minimum.accumulate(self.density[valley::-1])[:0:-1]
        if self.below[valley] - floor @ np.diff(self.edges[: valley + 1]) >= LEAST_SPIKE_MASS:
            return self
        return self._replace(density=np.append(floor, self.density[valley:]))

    def with_mean_layer(self) -> "CellsWithCdf":
        """Merge the boundary layer's cells into one, as far as the density falls from the bound."""
        stop = min(self._layer_cells(), self._next_valley(0))
        if not stop or self.density[0] <= self.density[stop - 1]:
            return self
        mean = self.below[stop] / (self.edges[stop] - self.edges[0])
        return CellsWithCdf(
            np.delete(self.edges, slice(1, stop)),
            np.append(max(mean, self.density[stop - 1]), self.density[stop:]),
            np.delete(self.below, slice(1, stop)),
        )

    def _layer_cells(self) -> int:
        """The number of cells in the boundary layer."""
        low, high = np.interp([0.05, 0.95], self.below, self.edges)
        return int(np.searchsorted(self.edges[1:], self.edges[0] + BOUNDARY_LAYER * (high - low)))

    def _next_valley(self, start: int) -> int:
        """The first cell from `start` on after which the density rises, or else their number."""
        rises = np.flatnonzero(np.diff(self.density[start:]) > 0)
        return start + int(rises[0]) if rises.size else len(self.density)


def find_cells(part: Distribution, ends: Ends) -> list[Cells]:
    """The density of each row of a distribution over one target, which has these bounds."""
    if not np.isfinite(ends).any() or _tied(part):
        return list(_cells(part, ends))
    rows = _without_spikes(part, ends)
    merged = (_at_bounds(CellsWithCdf.with_mean_layer, row, ends) for row in rows)
    return [Cells(row.edges, row.density) for row in merged]


def find_modes(prominence: float, part: Distribution, ends: Ends) -> list[Modes]:
    """Each row's modes."""
    rows = find_cells(part, ends)
    peaks = [row.peaks(prominence) for row in rows]
    below = _mass_below(part, list(map(Cells.valleys, rows, peaks)))
    modes = list(map(Cells.modes, rows, peaks, below, repeat(ends)))
    if link := _tied(part):
        modes = [found._replace(value=_snapped(link, found.value, found.value)) for found in modes]
    return modes


def find_regions(level: float, part: Distribution, ends: Ends) -> list[Array]:
    """Each row's smallest region with this mass."""
    link, regions = _tied(part), []
    for row in _without_spikes(part, (-np.inf, np.inf) if link else ends):
        region = row.region(level)
        if link:  # it ends on a point mass, and not at the edge of that one's cell
            cells = np.searchsorted(row.edges, region) - np.arange(2)
            region = _snapped(link, (row.edges[cells] + row.edges[cells + 1]) / 2, region)
        regions.append(np.clip(region, *ends))
    return regions


def _tied(part: Distribution) -> Link | None:
    """The target's link, if it has point masses."""
    return part.links[0] if part.links and part.links[0].has_masses else None


def _snapped(link: Link, centres: Array, others: Array) -> Array:
    """The point masses on which cells with these centres lie, and `others` where there is none."""
    if link.lattice:
        return link.lattice.value(link.lattice.nearest(centres))
    nearest = np.array(link.atoms)[np.abs(centres[..., None] - link.atoms).argmin(axis=-1)]
    return np.where(
        np.isclose(centres, nearest, 1e-12, 1e-12 * np.abs(others).max()), nearest, others
    )


def _tied_edges(link: Link, points: Array) -> Array:
    """Edges at about these sorted points, that give each point mass a cell."""
    if grid := link.lattice:
        k = grid.nearest(points)
        return grid.value(np.union1d(k - 0.5, k + 0.5))
    atoms = np.array(link.atoms)
    reach = min(ATOM_CELL * np.ptp(points) or link.gaps[0], np.diff(atoms).min(initial=np.inf) / 3)
    apart = np.abs(points[:, None] - atoms).min(axis=1) > 1.5 * reach
    return np.unique(np.concatenate([points[apart], atoms - reach, atoms + reach]))


def _without_spikes(part: Distribution, ends: Ends) -> Iterator[CellsWithCdf]:
    rows = list(_cells(part, ends))
    for row, below in zip(rows, _mass_below(part, [row.edges for row in rows]), strict=True):
        below[row.edges == ends[0]] = 0  # samples on the bound belong to the first cell
        yield _at_bounds(CellsWithCdf.without_spike, CellsWithCdf(*row, below), ends)


def _at_bounds(
    change: Callable[[CellsWithCdf], CellsWithCdf], row: CellsWithCdf, ends: Ends
) -> CellsWithCdf:
    """Change a row at each bound that its cells reach."""
    if row.edges[0] == ends[0]:
        row = change(row)
    return change(row.mirrored()).mirrored() if row.edges[-1] == ends[1] else row


def _cells(part: Distribution, ends: Ends) -> Iterator[Cells]:
    """Each row's exact density. The even grid reaches a third of the draws' span beyond them."""
    draws = part.draw(sobol_noise(part.noise_size)[:, :DRAWS])
    first, last = draws.min(axis=1), draws.max(axis=1)
    even = np.linspace(first - (last - first) / 3, last + (last - first) / 3, EVEN, axis=1)
    edges = np.sort(np.clip(np.concatenate([draws, even], axis=1), *ends), axis=1)
    if link := _tied(part):
        rows = [_tied_edges(link, row.clip(link.low, link.high)) for row in edges[..., 0]]
        for row, below in zip(rows, _mass_below(part, rows), strict=True):
            yield Cells(row, np.maximum(np.diff(below), 0) / np.diff(row))
        return
    bounds = [end for end in ends if np.isfinite(end)]
    for bound in bounds:  # any closer, and rounding would decide the density
        edges[abs(edges - bound) < 1e-12 * max(map(abs, bounds))] = bound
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
