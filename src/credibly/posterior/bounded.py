"""From Gaussians in a target's own units to latent ones, whose images keep within its range."""

import numpy as np

from credibly.posterior.distribution import Array
from credibly.posterior.moments import MASSES, NODES
from credibly.posterior.support import Range

WIDEST = 4.0
"""No latent width between two bounds exceeds this: the mass would heap on them."""


def squeezed(means: Array, scales: Array, within: Range) -> tuple[Array, Array]:
    """Latent means and scales that keep the median and the 1σ point away from the nearer bound.

    A Gaussian closer than σ/2 to a bound is first moved to that distance.
    """
    if not within.sides:
        return means, scales
    scales = np.minimum(scales, (within.high - within.low) / 3)
    means = np.clip(means, within.low + scales / 2, within.high - scales / 2)
    inward = np.where(means - within.low < within.high - means, scales, -scales)
    centres = within.to_latent(means)
    return centres, np.maximum(np.abs(within.to_latent(means + inward) - centres), 1e-12)


def matched(means: Array, scales: Array, within: Range) -> tuple[Array, Array]:
    """Latent means and scales whose images have these means and standard deviations.

    A mean outside the range, or a spread that the range has no room for, is pulled in.
    """
    if not within.sides:
        return means, scales
    margin = np.minimum(scales, within.high - within.low) / 10
    means = np.clip(means, within.low + margin, within.high - margin)
    goal, (centres, widths) = within.to_latent(means), squeezed(means, scales, within)
    widest = WIDEST if within.sides == 2 else np.inf
    for _ in range(20):
        values = within.from_latent(centres[..., None] + widths[..., None] * NODES)
        spread = np.sqrt((values - (values @ MASSES)[..., None]) ** 2 @ MASSES)
        widths = np.minimum(widths * np.clip(scales / (spread + 1e-300), 0.5, 2) ** 0.7, widest)
        for _ in range(2):
            values = within.from_latent(centres[..., None] + widths[..., None] * NODES)
            centres = centres + goal - within.to_latent(values @ MASSES)
    return centres, widths
