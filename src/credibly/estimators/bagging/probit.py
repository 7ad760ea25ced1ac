"""The answer of a DDR model from release 0.1, whose bounds bend its kernels. No fit makes one."""

from dataclasses import dataclass

import numpy as np

from credibly.estimators.bagging.members import Members
from credibly.estimators.bagging.resorting import sorted_quantiles
from credibly.estimators.bagging.smoothing import Smoothing
from credibly.posterior import Array, GaussianMixture, Support
from credibly.posterior.mixture import match_quantiles

ATOM_WIDTH, LATENT_ATOM_WIDTH = 1e-3, 0.1
"""The width of the peak that stands for an atom: in the target's spreads, and on a bound."""


@dataclass(frozen=True)
class Atoms:
    """The values at which mass is heaped at either end; infinite where there is none."""

    low: float
    high: float


@dataclass(frozen=True)
class ProbitEnsemble:
    """The members of every window, bag after bag, and how their predictions become a density."""

    members: Members
    windows: int
    atoms: Atoms
    smoothing: Smoothing

    def __call__(self, centre: float, scale: float, support: Support, X: Array) -> GaussianMixture:
        weights, means, variances = self.smoothing(sorted_quantiles(self.members, self.windows, X))
        heaped = (means <= self.atoms.low) | (means >= self.atoms.high)
        heaped[:, self.windows :] = False  # the tails keep every value possible
        means = centre + scale * np.clip(means, self.atoms.low, self.atoms.high)
        scales = scale * np.where(heaped, ATOM_WIDTH, np.sqrt(variances))
        within = support.ranges[0]
        nearest = np.where(means - within.low < within.high - means, within.low, within.high)
        on_bound = heaped & (np.abs(means - nearest) < scales)
        means, scales = match_quantiles(means, scales, within)
        means[on_bound], scales[on_bound] = within.to_latent(nearest[on_bound]), LATENT_ATOM_WIDTH
        weights = np.broadcast_to(weights, means.shape)
        return GaussianMixture(weights, means[..., None], scales[..., None, None], support)
