"""From the user's targets to the standardised ones that a head models, and back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.linear_model import RidgeCV

from credibly.estimators.neural.correction import Correction
from credibly.estimators.scaling import robust_scale
from credibly.nn.heads.base import TargetMap
from credibly.posterior import Array, Support
from credibly.posterior.links import Link, by_target, link_bounds
from credibly.posterior.support import Bounds, Range
from credibly.posterior.ties import Ties

FLOOR, FLOOR_WITH_TIES = 1e-5, 0.01
"""The least width of a peak in u. Tied values would draw it to zero."""
TIE_SHARE = 1 / 50
"""A value that this share of the rows has can hold a component of its own."""
HEAP_SHARE = 0.2
"""An atom with this share of the rows gets components of its own from the start."""
FARTHEST = 1e4
"""In u, this stands for infinity, and no value lies further out. float32 can square it over
`FLOOR`."""


@dataclass(frozen=True)
class Trend:
    """A linear prediction of one target from the features, with the size of its residuals."""

    slopes: Array
    intercept: float
    noise: float

    @classmethod
    def fit(cls, features: Array, y: Array) -> "Trend":
        ridge = RidgeCV(np.logspace(-6, 3, 10)).fit(features, (y - y.mean()) / y.std())
        noise = y.std() * max(np.sqrt(-ridge.best_score_), 1e-6)
        return cls(y.std() * ridge.coef_, float(y.mean() + y.std() * ridge.intercept_), noise)

    def locate(self, features: Array, within: Range, shift: Array) -> tuple[Array, Array]:
        """The latent centre and scale (n,) of the prediction, once it is eased inside the range."""
        mean = features @ self.slopes + self.intercept + self.noise * shift
        mean = np.clip(mean, within.low - 3 * self.noise, within.high + 3 * self.noise)
        below, above = (within.low - mean) / self.noise, (mean - within.high) / self.noise
        mean = mean + self.noise * (np.logaddexp(0, below) - np.logaddexp(0, above))
        centre = within.to_latent(mean)
        slope = 1 - expit(below) - expit(above)
        return centre, self.noise * slope * np.exp(-within.log_slope(centre))


@dataclass(frozen=True)
class TargetCoder:
    """u = (support⁻¹(links⁻¹(y)) − centre) / scale.

    A target with a trend takes each row's centre and scale from it. The network then learns only
    the residual, which it does far more precisely than a steep line.

    Attributes:
        support: keeps a head that cannot truncate within the links' limits.
        floor: the least width of a peak in u.
        widen, tail: the recalibration; see `TargetMap`.
        correction: from `adapt`: each row's shift, in units of the scale or of the trend's noise.
        scatter: also of the recalibration: the factor on the weight draws' offsets from their mean.
    """

    support: Support
    centre: Array
    scale: Array
    trends: list[Trend | None]
    floor: Array
    widen: Array
    tail: Array
    correction: Correction | None = None
    scatter: float = 1.0
    links: tuple[Link, ...] = ()
    truncated: bool = False

    @classmethod
    def fit(cls, y: Array, links: tuple[Link, ...], truncates: bool) -> "TargetCoder":
        """For a head that `truncates`, or one that does not."""
        d, t = y.shape[1], by_target(links, "point", y)
        support = Support.unbounded(d)
        if not truncates:
            spreads = [float(spread) or 1.0 for spread in t.std(axis=0)]
            support = Support(
                tuple(Range(*x.limits, s) for x, s in zip(links, spreads, strict=True))
            )
        centre, scale, floor = np.empty((3, d))
        for j, (link, z) in enumerate(zip(links, support.to_latent(t).T, strict=True)):
            others = z[~np.isin(y[:, j], link.atoms)]  # a heap of zeros says nothing of their scale
            centre[j], scale[j] = robust_scale(others if len(np.unique(others)) >= 10 else z)
            tied = not link.lattice and Ties.of(others).atoms(TIE_SHARE).any()
            floor[j] = FLOOR_WITH_TIES if tied else FLOOR
        scale = np.where(scale, scale, 1e-6 * np.where(centre, np.abs(centre), 1))
        return cls(
            support,
            centre,
            scale,
            [None] * d,
            floor,
            np.ones(d),
            np.zeros(d),
            links=links,
            truncated=truncates,
        )

    @classmethod
    def fit_unit(cls, y: Array, links: tuple[Link, ...]) -> "TargetCoder":
        """Map the stated bounds, or else the extremes, to 0 and 1, and leave the posterior open."""
        low, high = np.transpose([link.stated for link in links])
        low = np.where(np.isfinite(low), low, y.min(axis=0))
        high = np.where(np.isfinite(high), high, y.max(axis=0))
        plain = cls.fit(y, (Link(),) * len(low), True)
        return replace(plain, centre=low, scale=np.where(high > low, high - low, plain.scale))

    def heaps(self, y: Array) -> dict[int, tuple[float, float]]:
        """`Head.heaps`, for the targets without a trend of which a point mass has many rows."""
        found = {}
        for j, (link, ties) in enumerate(zip(self.links, map(Ties.of, y.T), strict=True)):
            value, share = ties.values[[ties.counts.argmax()]], ties.counts.max() / (len(y) + 1)
            if share > HEAP_SHARE and value in link.atoms and not self.trends[j]:
                found[j] = (link.point(value).item() - self.centre[j]) / self.scale[j], share
        return found

    def bounds(self, names: Sequence[str]) -> Bounds:
        return link_bounds(self.links, names) if self.links else self.support.bounds(names)

    def with_trends(self, features: Array, y: Array, most_noise: float) -> "TargetCoder":
        """Add the trends that leave at most this share of a target's spread."""
        step = -(-len(y) // 20_000)
        trends: list[Trend | None] = []
        for column in by_target(self.links, "point", y[::step]).T:
            spread = robust_scale(column)[1]
            trend = Trend.fit(features[::step], column) if spread and len(column) > 10 else None
            trends.append(trend if trend and trend.noise <= most_noise * spread else None)
        return replace(self, trends=trends)

    def to_targets(self, features: Array, shift: Array | None = None) -> TargetMap:
        """Where u lies for the rows of `features` (n, F). A `shift` replaces the correction's."""
        scale = np.tile(self.scale, (len(features), 1))
        if shift is None:
            shift = self.correction(features) if self.correction else np.zeros_like(scale)
        centre = self.centre + scale * shift
        for j, (trend, within) in enumerate(zip(self.trends, self.support.ranges, strict=True)):
            if trend:
                centre[:, j], scale[:, j] = trend.locate(features, within, shift[:, j])
        return TargetMap(
            centre, scale, self.support, self.widen, self.tail, self.links, self.truncated
        )


def standardise(
    y: Array, to_targets: TargetMap, censored: Array | None = None, to_train: bool = False
) -> tuple[Array, Array]:
    """What `Head.log_likelihood` takes for y (n, d), and log |det ∂u/∂y| (n,) of its densities.

    Where `censored` (n, d) is 1 the true value is at least y, and where it is −1 at most.

    `to_train`, limits that the values do not reach are left out. Truncation there gains nothing,
    and lets components drift outside, where they learn slowly.
    """
    support, links = to_targets.support, to_targets.links or (Link(),) * y.shape[1]
    censored = np.zeros(y.shape) if censored is None else censored
    y, log_slopes = by_target(links, "admit", y)
    lower, upper = by_target(links, "interval" if to_targets.truncated else "cell", y)
    low, high = np.transpose([link.limits for link in links])
    lower, upper = np.where(censored < 0, low, lower), np.where(censored > 0, high, upper)
    point, *ends = map(support.to_latent, (by_target(links, "point", y), lower, upper))
    log_slopes = log_slopes - support.log_slope(point) - np.log(to_targets.scale)

    parts = [(each - to_targets.centre) / to_targets.scale for each in (point, *ends)]
    parts[1:1] = to_targets.limits()
    if to_train:
        parts[1] = np.where(_reach(point - low), parts[1], -np.inf)
        parts[2] = np.where(_reach(high - point), parts[2], np.inf)
    count = 5 if (lower < upper).any() else 3 if np.isfinite(parts[1:3]).any() else 1
    observed = np.clip(np.hstack(parts[:count]), -FARTHEST, FARTHEST)
    return observed, np.where(lower < upper, 0, log_slopes).sum(axis=1)


def _reach(distances: Array) -> NDArray[np.bool_]:
    """Whether values crowd against each limit (d,), from their distances to it (n, d).

    Where a density is level up to the limit, the 5th value is under half as far as the 33rd, but
    for one time in 100,000.
    """
    nearest = np.sort(distances, axis=0)[:33]
    return np.isfinite(nearest[0]) & (nearest[len(nearest) // 8] <= nearest[-1] / 2)
