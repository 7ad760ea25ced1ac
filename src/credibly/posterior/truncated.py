"""Mixtures of Gaussians under `Link`s: truncated at bounds, warped, and with point masses.

Shapes: n rows, c components, d targets, m points. Within a component the targets follow one
another:

    tⱼ = μⱼ + Σₖ Lⱼₖ εₖ,    yⱼ = linkⱼ(tⱼ),

where each standard normal εⱼ is truncated so that tⱼ keeps within its limits. If yⱼ is a point
mass, later targets see the εⱼ of its `Link.point`. So the joint density is exact, and so is all of
one target. A later target's marginal is exact in the components where nothing before it is
truncated or rounded. In the others it is the mean of its conditionals over quasi-random draws.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import final

import numpy as np
from scipy.special import ndtri

from credibly.posterior import kernels
from credibly.posterior.distribution import (
    Array,
    Distribution,
    Index,
    Moments,
    sobol_noise,
    with_variances,
)
from credibly.posterior.kernels import ROOT_TAU, exp, inlined, kernel, normal, normal_cdf, packed
from credibly.posterior.links import Link, by_target
from credibly.posterior.mixture import GaussianMixture
from credibly.posterior.samples import Samples

FARTHEST = 5.0
"""A mean further outside its limits than so many widths is moved there, so that some mass is
left."""
CLEAR = 4.0
"""A limit that lies so many widths away cuts off too little to change a later target."""
DRAWS, DRAWS_A_COMPONENT = 1024, 8
"""Behind the later targets' marginals, and behind the scatter of the models' means."""
REACH, PANEL = 8.0, 2.0
NODES, MASSES = np.polynomial.legendre.leggauss(6)
"""A warped Gaussian's moments take these Gauss-Legendre nodes on each panel, out to ±REACH
widths."""


def linked_mixture(
    weights: Array, means: Array, factors: Array, links: Sequence[Link], models: int = 1
) -> Distribution:
    """The quickest class for this mixture. The arguments are those of `GaussianMixture`."""
    if all(link == Link() for link in links):
        return GaussianMixture(weights, means, factors, None, models)
    if len(links) == 1:
        return SingleTruncated(weights, means[..., 0], factors[..., 0, 0], links[0], models)
    return JointTruncated(weights, means, factors, tuple(links), models)


@final
class SingleTruncated(Distribution):
    """One target: y = link(t), with t from truncated Gaussians. The three arrays are (n, c).

    Given the `parent` of which this is a `column`'s marginal, the covariance's shares are its.
    """

    target_count = 1

    def __init__(
        self,
        weights: Array,
        means: Array,
        scales: Array,
        link: Link,
        models: int = 1,
        parent: Distribution | None = None,
        column: int = 0,
    ) -> None:
        self.weights, self.scales = packed(weights), packed(scales)
        self.means = packed(_near(means, scales, link))
        self.link, self.links, self.models = link, (link,), models
        self.parent, self.column = parent, column

    @property
    def noise_size(self) -> int:
        return 2

    def draw(self, noise: Array) -> Array:
        picks = pick(self.weights, noise[..., 0])
        means, scales = (np.take_along_axis(a, picks, axis=1) for a in (self.means, self.scales))
        return self.link(_truncated_normal(means, scales, self.link, noise[..., 1]))[..., None]

    def log_prob(self, y: Array) -> Array:
        means, factors = self.means[..., None], self.scales[..., None, None]
        return _log_prob(self.weights, means, factors, self.links, y)

    def cdf(self, y: Array) -> Array:
        (low, high), t = self.link.limits, self.link.interval(y)[1]
        weights, offset = self._untruncated
        parts = weights, self.means[:, None], self.scales[:, None]
        mass = kernels.marginal_cdf(*parts, packed(t), np.inf) - offset[:, None, None]
        return np.where(t <= low, 0, np.where(t >= high, 1, np.clip(mass, 0, 1)))

    def quantile(self, levels: Array) -> Array:
        parts = *self._untruncated, self.means, self.scales
        return self.link(_quantiles(*parts, levels, ndtri(levels), *self.link.limits))[..., None]

    def moments(self) -> Moments:
        if self.parent:
            return self.parent.moments().select([self.column])
        means, variances = self.component_moments()
        inner = np.einsum("nc,nc->n", self.weights, variances)[:, None, None]
        return Moments.of_components(self.weights, means[..., None], inner, self.models)

    def component_moments(self) -> tuple[Array, Array]:
        """The means and variances (n, c) of y."""
        warp, (edges, is_flat, levels) = self.link.warp, self.link.pieces
        around = packed(self.link(self.means))  # offsets from it keep a narrow variance's digits
        shape = (warp.centre, warp.scale, warp.reach) if warp else (0.0, 0.0, 0.0)
        first, second = _moments(self.means, self.scales, around, edges, is_flat, levels, *shape)
        return around + first, np.maximum(second - first**2, 0)

    @cached_property
    def _untruncated(self) -> tuple[Array, Array]:
        """Within the limits, F(t) = Σ v Φ((t − μ)/σ) − offset. These are v (n, c) and that (n,)."""
        below, upto = (normal_cdf((end - self.means) / self.scales) for end in self.link.limits)
        weights = self.weights / (upto - below)
        return weights, np.einsum("nc,nc->n", weights, below)


@final
class JointTruncated(Distribution):
    """Several targets. The arguments are those of `GaussianMixture`, with links for its support."""

    links: tuple[Link, ...]

    def __init__(
        self, weights: Array, means: Array, factors: Array, links: tuple[Link, ...], models: int
    ) -> None:
        self.weights, self.means, self.factors = map(packed, (weights, means, factors))
        self.links, self.models, self.target_count = links, models, len(links)
        self._marginals: dict[int, SingleTruncated] = {}

    @property
    def noise_size(self) -> int:
        return self.target_count + 1

    def draw(self, noise: Array) -> Array:
        return self._follow(pick(self.weights, noise[..., 0]), noise[..., 1:])[0]

    def log_prob(self, y: Array) -> Array:
        return _log_prob(self.weights, self.means, self.factors, self.links, y)

    def cdf(self, y: Array) -> Array:
        return np.dstack([self._single(j).cdf(y[..., [j]]) for j in range(self.target_count)])

    def quantile(self, levels: Array) -> Array:
        return np.dstack([self._single(j).quantile(levels) for j in range(self.target_count)])

    def moments(self) -> Moments:
        return self._moments

    def marginal(self, columns: Sequence[int]) -> Distribution:
        count = len(columns)
        if count == 1:
            return self._single(columns[0])
        if list(columns) != list(range(count)):
            return super().marginal(columns)
        if count == self.target_count:
            return self
        first = self.means[..., :count], self.factors[..., :count, :count], self.links[:count]
        return JointTruncated(self.weights, *first, self.models)

    @cached_property
    def _moments(self) -> Moments:
        """Each marginal's mean and variance, with the draws' correlations."""
        mean, variances = np.empty((2, len(self.weights), self.target_count))
        for j in range(self.target_count):
            single = self._single(j)
            means, inner = single.component_moments()
            mean[:, j] = np.einsum("nc,nc->n", single.weights, means)
            outer = (means - mean[:, j, None]) ** 2
            variances[:, j] = np.einsum("nc,nc->n", single.weights, inner + outer)
        cov = Samples(self._drawn[1]).moments().cov
        cov = with_variances(cov, variances)
        if self.models == 1:
            return Moments(mean, cov, cov)
        epistemic = self._epistemic()
        most = np.minimum(np.einsum("naa->na", epistemic), variances)
        epistemic = with_variances(epistemic, most)
        return Moments(mean, cov, cov - epistemic, epistemic)

    def _epistemic(self) -> Array:
        """All components take the same few draws, whose error so drops out of their differences."""
        n, count, d = self.means.shape
        half = sobol_noise(d, DRAWS_A_COMPONENT // 2)
        noise = np.tile(np.hstack([half, -half]), (1, count, 1))
        picks = np.arange(count).repeat(DRAWS_A_COMPONENT)[None]
        means = self._follow(picks, noise)[0].reshape(n, count, -1, d).mean(axis=2)
        found = Moments.of_components(self.weights, means, np.zeros((n, d, d)), self.models)
        return np.asarray(found.epistemic)

    def _follow(self, picks: Index, noise: Array) -> tuple[Array, Array]:
        """Draws (n, m, d) in the components `picks`, and each latent's mean given those before."""
        rows = np.arange(len(self.weights))[:, None]
        centres = np.moveaxis(self.means[rows, picks], -1, 0).copy()
        y = np.empty_like(centres)
        for j, link in enumerate(self.links):
            scales, *later = np.moveaxis(self.factors[rows, picks, j:, j], -1, 0)
            t = _truncated_normal(_near(centres[j], scales, link), scales, link, noise[..., j])
            y[j] = link(t)
            if later:
                seen = link.point(y[j]) if link.has_masses else t
                centres[j + 1 :] += later * ((seen - centres[j]) / scales)
        return np.moveaxis(y, 0, -1), np.moveaxis(centres, 0, -1)

    @cached_property
    def _drawn(self) -> tuple[Index, Array, Array]:
        """The components, and `_follow`'s results, of `DRAWS` quasi-random draws."""
        noise = sobol_noise(self.noise_size, DRAWS)
        picks = pick(self.weights, noise[..., 0])
        return picks, *self._follow(picks, noise[..., 1:])

    @cached_property
    def _gaussian(self) -> tuple[Array, Array]:
        """Each latent's width if nothing is cut, and whether that holds; both (n, c, d)."""
        scales = np.sqrt(np.einsum("ncab,ncab->nca", self.factors, self.factors))
        low, high = np.transpose([link.limits for link in self.links])
        clear = np.minimum(self.means - low, high - self.means) > CLEAR * scales
        smooth = np.array([True] + [not link.has_masses for link in self.links[:-1]])
        exact = np.logical_and.accumulate(clear & smooth, axis=2)
        exact[..., 0] = True
        return scales, exact

    def _single(self, j: int) -> SingleTruncated:
        if j not in self._marginals:
            scales, exact = (each[..., j] for each in self._gaussian)
            parts = self.weights, self.means[..., j], scales
            if not exact.all():
                picks, _, centres = self._drawn
                rows = np.arange(len(picks))[:, None]
                counts = np.zeros(exact.shape)
                np.add.at(counts, (rows, picks), 1)
                exact = exact | (counts == 0)  # its weight is about 1/DRAWS at most
                shares = (self.weights * ~exact)[rows, picks] / counts[rows, picks]
                drawn = shares, centres[..., j], self.factors[rows, picks, j, j]
                parts = map(np.hstack, zip((self.weights * exact, *parts[1:]), drawn, strict=True))  # type: ignore[assignment]
            self._marginals[j] = SingleTruncated(*parts, self.links[j], parent=self, column=j)
        return self._marginals[j]


def pick(weights: Array, noise: Array) -> Index:
    """The components (n, m) that standard normal noise (n or 1, m) chooses."""
    return kernels.pick(weights, normal_cdf(noise))


def _near(means: Array, scales: Array, link: Link) -> Array:
    low, high = link.limits
    return np.clip(means, low - FARTHEST * scales, high + FARTHEST * scales)


def _truncated_normal(means: Array, scales: Array, link: Link, noise: Array) -> Array:
    """The quantile of each truncated Gaussian that the noise has in a standard normal one."""
    if not link.is_truncated:
        return means + scales * noise
    below, upto = (normal_cdf((end - means) / scales) for end in link.limits)
    level = below + (upto - below) * normal_cdf(noise)
    return means + scales * ndtri(np.clip(level, 1e-300, 1 - 1e-16))


def _log_prob(
    weights: Array, means: Array, factors: Array, links: tuple[Link, ...], y: Array
) -> Array:
    y, logs = by_target(links, "admit", y)
    ends = map(packed, (by_target(links, "point", y), *by_target(links, "interval", y)))
    limits = np.array([link.limits for link in links])
    parts = map(packed, (weights, means, factors))
    return _log_likelihood(*parts, *ends, limits) + logs.sum(axis=-1)


@inlined
def _mass(lower: float, upper: float) -> float:
    """Φ(upper) − Φ(lower), taken in the left tail, where it keeps its digits."""
    sign = -1.0 if lower > 0 else 1.0
    return sign * (normal(sign * upper)[0] - normal(sign * lower)[0])


@kernel
def _log_likelihood(
    weights: Array,
    means: Array,
    factors: Array,
    points: Array,
    lower: Array,
    upper: Array,
    limits: Array,
) -> Array:
    """(n, m): the latents' density at `points` (n, m, d), or their mass where `lower` < `upper`."""
    n, count, d = means.shape
    out = np.empty(points.shape[:2])
    centre, factor = np.empty((d, count)), np.empty((d, d, count))  # components last, to vectorise
    squares, product = np.empty(count), np.empty(count)
    for i in range(n):
        factor[:] = factors[i].transpose(1, 2, 0)
        unit = factor[:, :, np.argmax(weights[i])].copy()  # keeps the product within range
        for m in range(points.shape[1]):
            centre[:], squares[:], product[:], total = means[i].T, 0.0, weights[i], 0.0
            for a in range(d):
                x, first, last = points[i, m, a], lower[i, m, a], upper[i, m, a]
                low, high, scales, own = limits[a, 0], limits[a, 1], factor[a, a], centre[a]
                for b in range(a + 1, d):
                    for c in range(count):
                        centre[b, c] += factor[b, a, c] * (x - own[c]) / scales[c]
                if low > -np.inf or high < np.inf:
                    for c in range(count):
                        mean = min(own[c], high + FARTHEST * scales[c])
                        own[c] = mean = max(mean, low - FARTHEST * scales[c])
                        product[c] /= _mass((low - mean) / scales[c], (high - mean) / scales[c])
                if first < last:
                    for c in range(count):
                        product[c] *= _mass(
                            (first - own[c]) / scales[c], (last - own[c]) / scales[c]
                        )
                else:
                    total -= math.log(ROOT_TAU * unit[a, a])
                    for c in range(count):
                        squares[c] += 0.5 * ((x - own[c]) / scales[c]) ** 2
                        product[c] *= unit[a, a] / scales[c]
            least, mixed = np.inf, 0.0
            for c in range(count):
                least = min(least, squares[c] if product[c] > 0 else np.inf)
            for c in range(count):
                mixed += product[c] * exp(min(least - squares[c], 0.0))
            out[i, m] = total + math.log(mixed) - least if mixed > 0 else total - 1000.0
    return out


@kernel
def _quantiles(
    weights: Array,
    offsets: Array,
    means: Array,
    scales: Array,
    levels: Array,
    scores: Array,
    low: float,
    high: float,
) -> Array:
    """Where Σ w Φ((t − μ)/σ) − offset reaches each level, (n, m). Φ(score) is that level."""
    out = np.empty((len(means), len(levels)))
    for i in range(len(means)):
        first = max(low, (means[i] - 39 * scales[i]).min())  # Φ(−39) underflows
        last = min(high, (means[i] + 39 * scales[i]).max())
        heaviest = np.argmax(np.minimum(weights[i], 1.0))
        for m, level in enumerate(levels):
            start = means[i, heaviest] + scales[i, heaviest] * scores[m]
            start = start if first < start < last else (first + last) / 2
            parts, tolerance = (weights[i], means[i], scales[i]), 1e-9 * min(level, 1 - level)
            if 0 < level < 1:
                out[i, m] = kernels.solve(*parts, level + offsets[i], tolerance, first, last, start)
            else:
                out[i, m] = high if level else low
    return out


@kernel
def _moments(
    means: Array,
    scales: Array,
    around: Array,
    edges: Array,
    is_flat: Array,
    levels: Array,
    centre: float,
    unit: float,
    reach: float,
) -> tuple[Array, Array]:
    """E(y − around) and E(y − around)², (n, c), summed over the link's `pieces`.

    The last three arguments are the warp's, with a unit of 0 if there is none.
    """
    firsts, seconds = np.empty(means.shape), np.empty(means.shape)
    knee, steepest = math.asinh(reach), math.hypot(1, reach)
    for i, c in np.ndindex(means.shape):
        mean, scale, total, first, second = means[i, c], scales[i, c], 0.0, 0.0, 0.0
        start = max(int(np.searchsorted(edges, mean - REACH * scale, side="right")) - 1, 0)
        for p in range(start, len(levels)):
            a, b = max((edges[p] - mean) / scale, -REACH), min((edges[p + 1] - mean) / scale, REACH)
            if a >= REACH:
                break
            if is_flat[p] or not unit:  # y − around = offset + slope · z
                offset = (levels[p] if is_flat[p] else mean - levels[p]) - around[i, c]
                slope, mass = 0.0 if is_flat[p] else scale, _mass(a, b)
                left, right = exp(-a * a / 2) / ROOT_TAU, exp(-b * b / 2) / ROOT_TAU
                z, square = left - right, mass + a * left - b * right
                if b - a > 1e-3 or is_flat[p]:  # else those differences lose their digits
                    total, first = total + mass, first + offset * mass + slope * z
                    second += offset**2 * mass + 2 * offset * slope * z + slope**2 * square
                    continue
            panels = math.ceil((b - a) / PANEL)
            half = (b - a) / (2 * max(panels, 1))
            for panel in range(panels):
                for k in range(len(NODES)):
                    z = a + half * (2 * panel + 1 + NODES[k])
                    y = w = mean + scale * z - levels[p]
                    if unit:
                        near = min(max(w, -knee), knee)
                        y = centre + unit * ((exp(near) - exp(-near)) / 2 + (w - near) * steepest)
                    mass, y = half * MASSES[k] * exp(-z * z / 2) / ROOT_TAU, y - around[i, c]
                    total, first, second = total + mass, first + mass * y, second + mass * y * y
        firsts[i, c], seconds[i, c] = first / total, second / total
    return firsts, seconds
