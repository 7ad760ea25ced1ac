"""Mixtures of Gaussians with full covariances, mapped onto the targets' ranges.

Shapes: n rows, c components, d targets. A mapped component's moments are one-dimensional integrals,
by Mehler's formula: cov(f(u), g(v)) = Σₖ ρᵏ fₖ gₖ for standard normals u and v of correlation ρ,
where fₖ are the coefficients of f in orthonormal Hermite polynomials.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import final

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy.special import factorial, ndtri

from credibly.posterior import kernels
from credibly.posterior.distribution import Array, Distribution, Moments, scatter
from credibly.posterior.kernels import normal_cdf, packed
from credibly.posterior.support import Range, Support

MOST_PAIRED = 128
"""The exact CRPS takes every pair of components. With more of them, draws are quicker."""
WIDEST = 4.0
"""No latent width between two bounds exceeds this: the mass would heap on them."""
NODES = np.linspace(-7, 7, 43)
MASSES = np.exp(-(NODES**2) / 2) / np.exp(-(NODES**2) / 2).sum()
"""The trapezoid rule against a standard normal, which converges geometrically for smooth maps."""
ORDERS = np.arange(1, 11)
HERMITE = hermevander(NODES, ORDERS[-1])[:, 1:] / np.sqrt(factorial(ORDERS))
"""Heₖ/√k! at the nodes, for the terms k = 1 to 10 of Mehler's series."""


@final
class GaussianMixture(Distribution):
    """y = support(z), with z from Σ w N(μ, LLᵀ) over c components.

    Arguments:
        weights: (n, c), each row summing to 1.
        means: (n, c, d), of the latent z.
        factors: (n, c, d, d), lower triangular with a positive diagonal.
        support: the targets' ranges; unbounded if None.
        models: the components form this many equal, consecutive groups, one for each weight draw
            or ensemble member. The spread of the groups' means is the epistemic covariance.
    """

    support: Support

    def __init__(
        self,
        weights: Array,
        means: Array,
        factors: Array,
        support: Support | None = None,
        models: int = 1,
    ) -> None:
        self.weights, self.means, self.factors = map(packed, (weights, means, factors))
        self.support = support or Support.unbounded(means.shape[-1])
        self.models = models

    @cached_property
    def scales(self) -> Array:
        """The components' latent standard deviations (n, c, d)."""
        return np.sqrt(np.einsum("ncab,ncab->nca", self.factors, self.factors, order="C"))

    @property
    def noise_size(self) -> int:
        return self.means.shape[-1] + 1

    def draw(self, noise: Array) -> Array:
        picks = kernels.pick(self.weights, normal_cdf(noise[..., 0]))
        latent = kernels.draw(self.means, self.factors, picks, packed(noise[..., 1:]))
        return self.support.from_latent(latent)

    def moments(self) -> Moments:
        parts = self.weights, self.means, self.factors, self.scales
        means, inner = _component_moments(self.support, *parts)
        return Moments.of_components(self.weights, means, inner, self.models)

    def log_prob(self, y: Array) -> Array:
        z, log_slope = self.support.locate(y)
        return kernels.log_density(self.weights, self.means, self.factors, packed(z)) - log_slope

    def cdf(self, y: Array) -> Array:
        mass = kernels.marginal_cdf(*self._by_target(), packed(self.support.to_latent(y)), 1.0)
        return self.support.closed(y, mass)

    def quantile(self, levels: Array) -> Array:
        z = kernels.marginal_quantile(*self._by_target(), levels, ndtri(levels))
        return self.support.from_latent(z)

    def crps(self, y: Array) -> Array | None:
        if not self.support.is_identity or self.weights.shape[1] > MOST_PAIRED:
            return None
        return kernels.crps(*self._by_target(), packed(y))

    def marginal(self, columns: Sequence[int]) -> "GaussianMixture":
        columns = list(columns)
        if columns == list(range(self.means.shape[-1])):
            return self
        if len(columns) == 1:
            factors = self.scales[..., columns, None]
        else:  # LLᵀ = RᵀR for the QR decomposition of Lᵀ, which rounding cannot make fail
            upper = np.asarray(np.linalg.qr(self.factors[:, :, columns].mT, mode="r"))
            factors = upper.mT * np.sign(np.diagonal(upper, axis1=-2, axis2=-1))[..., None, :]
        support = self.support.select(columns)
        return GaussianMixture(
            self.weights, self.means[..., columns], factors, support, self.models
        )

    def _by_target(self) -> tuple[Array, Array, Array]:
        """The weights, and the marginals' means and scales (n, d, c)."""
        return self.weights, packed(self.means.mT), packed(self.scales.mT)


def _component_moments(
    support: Support, weights: Array, means: Array, factors: Array, scales: Array
) -> tuple[Array, Array]:
    """Each component's mean (n, c, d), and the weighted sum (n, d, d) of their covariances."""
    n, count, d = means.shape
    if support.is_identity:
        return means, scatter(weights.repeat(d, axis=1), factors.mT.reshape(n, -1, d))
    centres, covs = np.empty(means.shape), np.empty((n, d, d))
    series = np.zeros((d, n, len(ORDERS), count))
    for j, target in enumerate(support.ranges):
        own = packed(means[..., j]), packed(scales[..., j])
        centres[..., j], variances = _hermite_expansion(target, *own, series[j])
        covs[:, j, j] = np.einsum("nc,nc->n", weights, variances)
    kernels.mehler(weights, factors, scales, series, covs)
    return centres, covs


def _hermite_expansion(
    target: Range, means: Array, scales: Array, series: Array
) -> tuple[Array, Array]:
    """Means and variances (n, c) of Gaussians once mapped. Their fₖ fill `series` (n, k, c)."""
    if target.sides == 2:
        span = target.high - target.low
        shares, variances = kernels.probit_series(means, scales, series)
        series *= span
        return np.minimum(target.low + span * shares, target.high), span**2 * variances
    if not target.sides and target.centre is None:
        series[:, 0] = scales
        return means, scales**2
    values = target.from_latent(means[..., None] + scales[..., None] * NODES)
    centres = values @ MASSES
    values -= centres[..., None]
    series[:] = (MASSES * HERMITE.T) @ values.mT
    return centres, values**2 @ MASSES


def match_quantiles(means: Array, scales: Array, within: Range) -> tuple[Array, Array]:
    """Latent Gaussians that, once mapped into the range, share two quantiles with these.

    Those are the median, and the 1σ point on the side away from the nearer bound. First σ is cut to
    a third of the range, and a mean closer than σ/2 to a bound is moved to that distance.
    """
    if not within.sides:
        return means, scales
    scales = np.minimum(scales, (within.high - within.low) / 3)
    means = np.clip(means, within.low + scales / 2, within.high - scales / 2)
    inward = np.where(means - within.low < within.high - means, scales, -scales)
    centres = within.to_latent(means)
    return centres, np.maximum(np.abs(within.to_latent(means + inward) - centres), 1e-12)


def match_moments(means: Array, scales: Array, within: Range) -> tuple[Array, Array]:
    """Latent Gaussians that, once mapped into the range, have these means and standard deviations.

    A mean outside the range, or a spread that the range has no room for, is pulled in. The solver
    is a damped fixed-point iteration, in which the width and the centre take turns.
    """
    if not within.sides:
        return means, scales
    margin = np.minimum(scales, within.high - within.low) / 10
    means = np.clip(means, within.low + margin, within.high - margin)
    goal = within.to_latent(means)
    centres, widths = match_quantiles(means, scales, within)
    widest = WIDEST if within.sides == 2 else np.inf
    for _ in range(20):
        values = within.from_latent(centres[..., None] + widths[..., None] * NODES)
        spread = np.sqrt((values - (values @ MASSES)[..., None]) ** 2 @ MASSES)
        widths = np.minimum(widths * np.clip(scales / (spread + 1e-300), 0.5, 2) ** 0.7, widest)
        for _ in range(2):
            values = within.from_latent(centres[..., None] + widths[..., None] * NODES)
            centres = centres + goal - within.to_latent(values @ MASSES)
    return centres, widths
