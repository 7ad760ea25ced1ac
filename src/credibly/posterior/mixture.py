"""Mixtures of Gaussians with full covariances, mapped onto the targets' ranges."""

from collections.abc import Sequence
from functools import cached_property
from typing import final

import numpy as np
from scipy.special import ndtri

from credibly.posterior import kernels
from credibly.posterior.distribution import Array, Distribution, Moments, scatter
from credibly.posterior.moments import component_moments
from credibly.posterior.special import normal_cdf, packed
from credibly.posterior.support import Support

MOST_PAIRED = 128
"""The exact CRPS takes every pair of components. With more of them, draws are quicker."""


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
        picks, normal = normal_cdf(noise[..., 0]), packed(noise[..., 1:])
        latent = kernels.draw(self.weights, self.means, self.factors, picks, normal)
        return self.support.from_latent(latent)

    def moments(self) -> Moments:
        parts = self.weights, self.means, self.factors, self.scales
        means, inner = component_moments(self.support, *parts)
        n, _, d = means.shape
        weights = self.weights.reshape(n, self.models, -1)
        means = means.reshape(n, self.models, -1, d)
        shares = np.einsum("ntk->nt", weights)
        centres = np.einsum("ntk,ntkd->ntd", weights, means) / shares[..., None]
        between = scatter(self.weights, (means - centres[:, :, None]).reshape(n, -1, d))
        return Moments.of_models(shares, centres, inner + between)

    def log_prob(self, y: Array) -> Array:
        z, log_slope = self.support.locate(y)
        return kernels.log_density(self.weights, self.means, self.factors, packed(z)) - log_slope

    def cdf(self, y: Array) -> Array:
        mass = kernels.marginal_cdf(*self._by_target(), packed(self.support.to_latent(y)))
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
