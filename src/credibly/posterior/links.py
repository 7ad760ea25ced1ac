"""A target as a non-decreasing function of a continuous latent t: y = link(t).

Where the link is flat, an interval of t gives one value of y, which so has a mass of its own. That
makes point masses and whole numbers, as in the Tobit and the ordered probit model. So every
observed value is an interval of t, if only a single point.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from credibly.posterior.distribution import Array
from credibly.posterior.support import Bounds, widened

SURPRISE = 20.0
"""Past a bound that was only found in the data, `log_prob` is so many nats below that at the bound.

The posterior has no mass there, but one such row would otherwise make a mean score infinite.
"""
EXACT_CELLS = 256
"""Moments sum over so many of a lattice's values. Among the others, rounding is ignored."""


@dataclass(frozen=True)
class Warp:
    """w = asinh((y − centre) / scale): linear within `scale` of the centre, and then logarithmic.

    From `reach` scales out it is linear again, so that a wide Gaussian in w has a moderate mean.
    """

    centre: float
    scale: float
    reach: float

    def __call__(self, y: Array) -> Array:
        x = (y - self.centre) / self.scale
        near = np.clip(x, -self.reach, self.reach)
        return np.arcsinh(near) + (x - near) / np.hypot(1, self.reach)

    def inverse(self, w: Array) -> Array:
        knee = np.arcsinh(self.reach)
        near = np.clip(w, -knee, knee)
        return self.centre + self.scale * (np.sinh(near) + (w - near) * np.hypot(1, self.reach))

    def log_slope(self, y: Array) -> Array:
        """log dw/dy."""
        near = np.clip((y - self.centre) / self.scale, -self.reach, self.reach)
        return -np.log(self.scale * np.hypot(1, near))


@dataclass(frozen=True)
class Lattice:
    """The values (origin + k · step) / divisor, for every whole k.

    All three are whole, so that each value is the very float that its decimal digits are read as.
    """

    origin: float = 0.0
    step: float = 1.0
    divisor: float = 1.0

    def value(self, k: Array | float) -> Array:
        return np.asarray((self.origin + k * self.step) / self.divisor)

    def nearest(self, y: Array | float) -> Array:
        """The k of the nearest value."""
        return np.rint((y * self.divisor - self.origin) / self.step)


@dataclass(frozen=True)
class Link:
    """One target's link. The default is the identity.

    A bound on which the target has mass takes all t beyond it. At any other, t is truncated.

    Attributes:
        low, high: the bounds. With a lattice they lie on it.
        stated: the bounds that the user gave, which these lie within.
        warp: t = warp(y), but for what follows.
        lattice: if given, y is rounded to it.
        atoms, gaps: else the link pauses at each of these values, in order, for that length of t.
    """

    low: float = -np.inf
    high: float = np.inf
    stated: tuple[float, ...] = (-np.inf, np.inf)
    warp: Warp | None = None
    lattice: Lattice | None = None
    atoms: tuple[float, ...] = ()
    gaps: tuple[float, ...] = ()

    @property
    def has_masses(self) -> bool:
        return bool(self.lattice or self.atoms)

    @cached_property
    def limits(self) -> tuple[float, float]:
        """Where t is truncated; infinite where it is not."""
        lower, upper = self.interval(np.array([self.low, self.high]))
        return float(lower[0]), float(upper[1])

    @property
    def is_truncated(self) -> bool:
        return bool(np.isfinite(self.limits).any())

    def __call__(self, t: Array) -> Array:
        if self.atoms:
            starts, before = self._pauses
            passed = np.searchsorted(starts, t, side="right")
            y = self._unwarped(t - before[passed])
            ends = np.append(-np.inf, starts + self.gaps)
            y = np.where(t <= ends[passed], np.append(-np.inf, self.atoms)[passed], y)
        else:
            y = self._unwarped(t)
        if self.lattice:
            y = self.lattice.value(self.lattice.nearest(y))
        return np.clip(y, self.low, self.high)

    def interval(self, y: Array) -> tuple[Array, Array]:
        """The ends of the t that give y: the link is below y before them, and above it after."""
        lower, upper = self.cell(y)
        on_low, on_high = self.is_mass(np.array([self.low, self.high]))
        for end, at_low, at_high in ((lower, on_low, False), (upper, False, on_high)):
            end[(y <= self.low) if at_low else (y < self.low)] = -np.inf
            end[(y >= self.high) if at_high else (y > self.high)] = np.inf
        return lower, upper

    def cell(self, y: Array) -> tuple[Array, Array]:
        """`interval`, as it would be without bounds."""
        if self.lattice:
            k = self.lattice.nearest(y)
            value = self.lattice.value(k)
            halves = k - 0.5 + (y > value), k + 0.5 - (y < value)
            return self._warped(self.lattice.value(halves[0])), self._warped(
                self.lattice.value(halves[1])
            )
        w, before = self._warped(y), self._pauses[1]
        below, upto = (np.searchsorted(self.atoms, y, side=side) for side in ("left", "right"))
        return w + before[below], w + before[upto]

    def point(self, y: Array) -> Array:
        """The one t that stands for y: the middle of its `cell`."""
        lower, upper = self.cell(y)
        return lower / 2 + upper / 2

    def is_mass(self, y: Array) -> NDArray[np.bool_]:
        """Whether each y is a value that has a mass of its own."""
        if self.lattice:
            return np.isfinite(y) & (self.lattice.value(self.lattice.nearest(y)) == y)
        return np.isin(y, self.atoms)

    def admit(self, y: Array) -> tuple[Array, Array]:
        """The nearest values within the bounds, and what to add to their log density in t.

        That is log dt/dy; 0 for a mass; and −∞ for a value that cannot be.
        """
        least, most = widened(*self.stated)
        possible = np.isfinite(y) & (y >= least) & (y <= most)
        if self.lattice:
            possible &= self.is_mass(y)
        least, most = widened(self.low, self.high)
        logs = np.where(possible, -SURPRISE * ((y < least) | (y > most)), -np.inf)
        y = np.clip(np.where(possible, y, 0), self.low, self.high)
        if self.warp:
            logs += np.where(self.is_mass(y), 0, self.warp.log_slope(y))
        return y, logs

    @cached_property
    def pieces(self) -> tuple[Array, NDArray[np.bool_], Array]:
        """The edges (p + 1,) in t of the link's pieces, and which are flat (p,).

        Last come the levels (p,): y on a flat piece, and t − warp(y) on a rising one.
        """
        values = np.array(self.atoms)
        if self.lattice:
            middle = self.lattice.nearest(np.clip(0, self.low, self.high))
            values = self.lattice.value(middle + np.arange(-EXACT_CELLS, EXACT_CELLS + 1))
            values = values[(values >= self.low) & (values <= self.high)]
        edges = np.r_[self.limits[0], np.ravel(self.interval(values), "F"), self.limits[1]]
        levels, is_flat = np.zeros(len(edges) - 1), np.arange(len(edges) - 1) % 2 == 1
        levels[is_flat], levels[~is_flat] = values, self._pauses[1]
        kept = edges[1:] > edges[:-1]
        return np.append(edges[0], edges[1:][kept]), is_flat[kept], levels[kept]

    @cached_property
    def _pauses(self) -> tuple[Array, Array]:
        """The t (k,) at which each atom begins, and the gaps' sums (k + 1,) before each and all."""
        before = np.cumsum([0, *self.gaps])
        return self._warped(np.array(self.atoms)) + before[:-1], before

    def _warped(self, y: Array) -> Array:
        return self.warp(y) if self.warp else y

    def _unwarped(self, w: Array) -> Array:
        return self.warp.inverse(w) if self.warp else w


def by_target(links: tuple[Link, ...], method: str, values: Array) -> Array:
    """One method of each target's link, along the last axis. A pair of results is a first axis."""
    results = [getattr(link, method)(values[..., j]) for j, link in enumerate(links)]
    return np.stack(results, axis=-1)


def spread_in_cells(links: tuple[Link, ...], y: Array, rng: np.random.Generator) -> Array:
    """A latent for each of y (..., d), drawn evenly from its `Link.cell`."""
    lower, upper = by_target(links, "cell", y)
    return lower + (upper - lower) * rng.random(y.shape)


def link_bounds(links: Sequence[Link], names: Sequence[str]) -> Bounds:
    """The bounded targets' limits, with None for an open side."""
    pairs = [[end if math.isfinite(end) else None for end in (x.low, x.high)] for x in links]
    return {name: (a, b) for name, (a, b) in zip(names, pairs, strict=True) if {a, b} != {None}}
