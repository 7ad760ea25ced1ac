"""Bounds on targets, kept by construction: a monotone map from the real line onto each range."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit, ndtri

from credibly.errors import InputError
from credibly.posterior.distribution import Array
from credibly.posterior.kernels import normal_cdf
from credibly.posterior.prior import Prior

Bounds = Mapping[str, tuple[float | None, float | None]]

EDGE = 1e-6
"""A value on a bound counts as lying this far inside it, so that its density is finite.

The unit is the range's length, or with one bound its `scale`.
"""


@dataclass(frozen=True)
class Range:
    """One target's range, and its map from a latent z.

    Two bounds: y = low + (high − low) Φ(z), so a standard normal z is a uniform y.
    One bound: y = bound ± scale · softplus(±z), logarithmic near it and linear beyond `scale`.
    None: y = z; or, given a `centre`, y = centre + scale · (z + z³/3), which has heavy tails.
    """

    low: float = -np.inf
    high: float = np.inf
    scale: float = 1.0
    centre: float | None = None

    @property
    def sides(self) -> int:
        """The number of finite bounds."""
        return int(np.isfinite([self.low, self.high]).sum())

    @property
    def _edge(self) -> tuple[float, float]:
        """A one-sided range's bound, and the sign of the direction into it."""
        return (self.low, 1.0) if np.isfinite(self.low) else (self.high, -1.0)

    def from_latent(self, z: Array) -> Array:
        if self.sides == 2:
            return np.minimum(self.low + (self.high - self.low) * normal_cdf(z), self.high)
        if self.sides == 1:
            bound, sign = self._edge
            return bound + sign * self.scale * np.logaddexp(0, sign * z)
        return z if self.centre is None else self.centre + self.scale * (z + z**3 / 3)

    def to_latent(self, y: Array) -> Array:
        """Invert `from_latent`. Values on or past a bound map to just inside it."""
        if self.sides == 2:
            share = (y - self.low) / (self.high - self.low)
            return ndtri(np.where(share <= 0, EDGE, np.where(share >= 1, 1 - EDGE, share)))
        if self.sides == 1:
            bound, sign = self._edge
            gap = sign * (y - bound) / self.scale
            gap = np.where(gap <= 0, EDGE, gap)
            return sign * (gap + np.log(-np.expm1(-gap)))
        if self.centre is None:
            return y
        return 2 * np.sinh(np.arcsinh(1.5 * (y - self.centre) / self.scale) / 3)

    def log_slope(self, z: Array) -> Array:
        """log dy/dz."""
        if self.sides == 2:
            return np.log((self.high - self.low) / np.sqrt(2 * np.pi)) - z**2 / 2
        if self.sides == 1:
            return np.log(self.scale) + log_expit(self._edge[1] * z)
        return np.zeros_like(z) if self.centre is None else np.log(self.scale * (1 + z**2))


@dataclass(frozen=True)
class Support:
    """The ranges of d targets. Every method acts along the last axis."""

    ranges: tuple[Range, ...]

    @classmethod
    def unbounded(cls, size: int) -> "Support":
        return cls((Range(),) * size)

    @classmethod
    def of(
        cls, y: Array, names: Sequence[str], bounds: Bounds | None, rows: Any = slice(None)
    ) -> "Support":
        """Check the targets y (n, d) against their bounds, and scale each range by some rows."""
        columns = zip(names, y.T, *limits(names, bounds), strict=True)
        return cls(tuple(_range(*column, rows) for column in columns))

    @property
    def low(self) -> Array:
        return np.array([each.low for each in self.ranges])

    @property
    def high(self) -> Array:
        return np.array([each.high for each in self.ranges])

    @property
    def is_identity(self) -> bool:
        return all(not each.sides and each.centre is None for each in self.ranges)

    def bounds(self, names: Sequence[str]) -> Bounds:
        """The bounded targets' limits, with None for an open side."""
        return {
            name: (r.low if r.low > -np.inf else None, r.high if r.high < np.inf else None)
            for name, r in zip(names, self.ranges, strict=True)
            if r.sides
        }

    def state(self) -> Array:
        """A row (low, high, scale, centre) for each target, with NaN for no centre."""
        return np.array([astuple(each) for each in self.ranges], dtype=float)

    @classmethod
    def restore(cls, state: Array) -> "Support":
        rows = state.tolist()
        return cls(tuple(Range(a, b, s, None if np.isnan(c) else c) for a, b, s, c in rows))

    def select(self, columns: Sequence[int]) -> "Support":
        return Support(tuple(self.ranges[j] for j in columns))

    def from_latent(self, z: Array) -> Array:
        if self.is_identity:
            return z
        y = np.stack([r.from_latent(z[..., j]) for j, r in enumerate(self.ranges)])
        return np.moveaxis(y, 0, -1)  # each target stays contiguous, for sums over its draws

    def to_latent(self, y: Array) -> Array:
        return np.stack([r.to_latent(y[..., j]) for j, r in enumerate(self.ranges)], axis=-1)

    def log_slope(self, z: Array) -> Array:
        return np.stack([r.log_slope(z[..., j]) for j, r in enumerate(self.ranges)], axis=-1)

    def holds(self, y: Array) -> NDArray[np.bool_]:
        """Whether each point is finite and within the bounds."""
        inside, largest = np.ones(y.shape[:-1], bool), np.finfo(float).max
        low, high = np.clip(widened(self.low, self.high), -largest, largest)
        for j in range(len(self.ranges)):  # far quicker than a reduction along so short an axis
            inside &= (y[..., j] >= low[j]) & (y[..., j] <= high[j])
        return inside

    def closed(self, y: Array, mass: Array) -> Array:
        """The distribution function `mass` at y, made exactly 0 and 1 from the bounds on."""
        return np.where(y <= self.low, 0, np.where(y >= self.high, 1, mass))

    def locate(self, y: Array) -> tuple[Array, Array]:
        """z, and log |det ∂y/∂z|, which is +∞ outside the support so that the density is 0."""
        inside = self.holds(y)
        z = self.to_latent(np.where(inside[..., None], y, 0))
        return z, np.where(inside, self.log_slope(z).sum(axis=-1), np.inf)


def limits(names: Sequence[str], bounds: Bounds | None) -> tuple[list[float], list[float]]:
    """Check a user's bounds, and give every target's lower and upper one, infinite if open."""
    bounds = {} if bounds is None else bounds
    if not isinstance(bounds, Mapping):
        raise InputError(f"bounds must map names to pairs, such as {{{names[0]!r}: (0, 1)}}")
    has_others = isinstance(bounds, Prior) and any(name in bounds for name in names)
    for name in bounds:
        if name not in names and not has_others:
            raise InputError(f"bounds name {name!r}, but the targets are {', '.join(names)}")
    pairs = [_pair(name, bounds.get(name)) for name in names]
    return [low for low, _ in pairs], [high for _, high in pairs]


def _pair(name: str, pair: tuple[float | None, float | None] | None) -> tuple[float, float]:
    if pair is None:
        return -np.inf, np.inf
    try:
        first, second = pair
        low = -np.inf if first is None else float(first)
        high = np.inf if second is None else float(second)
    except (TypeError, ValueError):
        raise InputError(f"the bounds of {name} must be (low, high), not {pair!r}") from None
    if not low < high:
        raise InputError(f"the bounds of {name} must have low < high, not ({low:g}, {high:g})")
    return low, high


def _range(name: str, values: Array, low: float, high: float, rows: Any) -> Range:
    if (low, high) == (-np.inf, np.inf):
        return Range()
    least, most = widened(low, high)
    outside = np.flatnonzero((values < least) | (values > most))
    if outside.size:
        raise InputError(
            f"{name} = {values[outside[0]]:.8g} in row {outside[0] + 1} of {len(values)} is "
            f"outside its bounds ({low:g}, {high:g})"
        )
    return Range(low, high, float(values[rows].std()) or 1.0)


def widened(low: Any, high: Any) -> tuple[Any, Any]:
    """Bounds with room for the rounding of a target, such as 0.1, that was stored in float32."""
    rounding = float(np.finfo(np.float32).eps)
    return low - rounding * np.abs(low), high + rounding * np.abs(high)
