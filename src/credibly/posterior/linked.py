"""Any continuous distribution of the latents, seen through the targets' `Link`s."""

from collections.abc import Sequence
from typing import final

import numpy as np
from scipy.special import logsumexp, ndtr

from credibly.posterior.distribution import Array, Distribution, Moments, sobol_noise
from credibly.posterior.links import Link, by_target

CELL_POINTS = 16
"""So many quasi-random points give the mass of a cell of several targets."""


def linked(latent: Distribution, links: Sequence[Link]) -> Distribution:
    """The distribution of y = link(t). That of t must keep within the links' `limits`."""
    return latent if all(link == Link() for link in links) else Linked(latent, tuple(links))


@final
class Linked(Distribution):
    """Moments come from draws, and so does the joint mass of several targets' tied values."""

    links: tuple[Link, ...]

    def __init__(self, latent: Distribution, links: tuple[Link, ...]) -> None:
        self.latent, self.links, self.target_count = latent, links, len(links)

    @property
    def noise_size(self) -> int:
        return self.latent.noise_size

    def draw(self, noise: Array) -> Array:
        return by_target(self.links, "__call__", self.latent.draw(noise))

    def cdf(self, y: Array) -> Array:
        return self.latent.cdf(by_target(self.links, "interval", y)[1])

    def quantile(self, levels: Array) -> Array:
        return by_target(self.links, "__call__", self.latent.quantile(levels))

    def log_prob(self, y: Array) -> Array:
        y, logs = by_target(self.links, "admit", y)
        lower, upper = by_target(self.links, "cell", y)
        if self.target_count == 1 or (lower == upper).all():
            found = self.latent.log_prob(lower)
            if (lower < upper).any():
                below, upto = map(self.latent.cdf, by_target(self.links, "interval", y))
                masses = np.log(np.maximum(upto - below, 1e-300))
                found = np.where((lower < upper)[..., 0], masses[..., 0], found)
            return found + logs.sum(axis=-1)
        places = ndtr(sobol_noise(self.target_count, CELL_POINTS)[0])
        densities = [self.latent.log_prob(lower + place * (upper - lower)) for place in places]
        logs += np.log(np.where(lower < upper, upper - lower, 1))
        return logsumexp(densities, axis=0, b=1 / CELL_POINTS) + logs.sum(axis=-1)

    def moments(self) -> Moments:
        """The models' means are taken to have the same share of each variance as in the latents."""
        latent = self.latent.moments()
        if not any(link.warp or link.has_masses for link in self.links):
            return latent
        mean, cov, *_ = self.samples.moments()
        if latent.epistemic is None:
            return Moments(mean, cov, cov)
        ratio = np.sqrt(np.einsum("naa->na", cov) / np.einsum("naa->na", latent.cov))
        epistemic = latent.epistemic * ratio[:, :, None] * ratio[:, None, :]
        return Moments(mean, cov, cov - epistemic, epistemic)

    def marginal(self, columns: Sequence[int]) -> Distribution:
        return Linked(self.latent.marginal(columns), tuple(self.links[j] for j in columns))
