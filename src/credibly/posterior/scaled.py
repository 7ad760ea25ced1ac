"""σ-scaling of any distribution."""

from collections.abc import Sequence
from typing import final

import numpy as np
from scipy.special import ndtri

from credibly.posterior.distribution import Array, Distribution, Moments
from credibly.posterior.roots import inverted
from credibly.posterior.samples import Samples


def shrunk(parent: Distribution, s: float) -> Distribution:
    """σ-scaling by s < 1 that rules out no part of a bounded parent's range."""
    if isinstance(parent, Samples):  # their kernels reach over the whole range
        return Samples(Scaled(parent, s).stretch(parent.values, 0.5), parent.support)
    return Shrunk(parent, s)


@final
class Scaled(Distribution):
    """y = μ + √s (y₀ − μ): the parent's mean and shape, and s times its covariance."""

    def __init__(self, parent: Distribution, s: float, original: Moments | None = None) -> None:
        self.parent, self.s = parent, s
        self.original = original or parent.moments()
        self.centre = self.original.mean[:, None]

    def stretch(self, y: Array, power: float) -> Array:
        return self.centre + self.s**power * (y - self.centre)

    @property
    def noise_size(self) -> int:
        return self.parent.noise_size

    @property
    def stored(self) -> Array | None:
        samples = self.parent.stored
        return None if samples is None else self.stretch(samples, 0.5)

    def draw(self, noise: Array) -> Array:
        return self.stretch(self.parent.draw(noise), 0.5)

    def moments(self) -> Moments:
        mean, cov, *shares = self.original
        return Moments(mean, self.s * cov, *(c if c is None else self.s * c for c in shares))

    def log_prob(self, y: Array) -> Array:
        return self.parent.log_prob(self.stretch(y, -0.5)) - y.shape[-1] / 2 * np.log(self.s)

    def cdf(self, y: Array) -> Array:
        return self.parent.cdf(self.stretch(y, -0.5))

    def quantile(self, levels: Array) -> Array:
        return self.stretch(self.parent.quantile(levels), 0.5)

    def marginal(self, columns: Sequence[int]) -> "Scaled":
        return Scaled(self.parent.marginal(columns), self.s, _some(self.original, columns))


@final
class Shrunk(Distribution):
    """The parent itself with the weight ε = s⁴/2, and else the parent scaled by (s − ε)/(1 − ε).

    Scaling alone would pull the range in from the bounds. This mixture has the same mean and
    covariance, and fills the range. Its parts are alike near s = 1, and ε is small elsewhere.
    """

    def __init__(self, parent: Distribution, s: float, original: Moments | None = None) -> None:
        self.parent, self.s, self.share = parent, s, s**4 / 2
        self.inner = Scaled(parent, (s - self.share) / (1 - self.share), original)

    @property
    def noise_size(self) -> int:
        return self.parent.noise_size + 1

    def draw(self, noise: Array) -> Array:
        y = self.parent.draw(noise[..., :-1])
        return np.where(noise[..., -1:] < ndtri(self.share), y, self.inner.stretch(y, 0.5))

    def moments(self) -> Moments:
        return Scaled(self.parent, self.s, self.inner.original).moments()

    def log_prob(self, y: Array) -> Array:
        outer = 4 * np.log(self.s) - np.log(2) + self.parent.log_prob(y)
        return np.logaddexp(outer, np.log1p(-self.share) + self.inner.log_prob(y))

    def cdf(self, y: Array) -> Array:
        return self.share * self.parent.cdf(y) + (1 - self.share) * self.inner.cdf(y)

    def quantile(self, levels: Array) -> Array:
        """They lie between the two parts' quantiles."""
        outer = self.parent.quantile(levels)
        low, high = np.sort([outer, self.inner.stretch(outer, 0.5)], axis=0)
        return inverted(self.cdf, levels, low, high)

    def marginal(self, columns: Sequence[int]) -> "Shrunk":
        return Shrunk(self.parent.marginal(columns), self.s, _some(self.inner.original, columns))


def _some(moments: Moments, columns: Sequence[int]) -> Moments:
    keep = list(columns)
    mean, cov, *shares = moments
    parts = (c if c is None else c[:, keep][:, :, keep] for c in shares)
    return Moments(mean[:, keep], cov[:, keep][:, :, keep], *parts)
