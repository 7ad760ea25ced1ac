"""Scores that need a whole marginal distribution, from sorted draws."""

from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from credibly.posterior import Array, Distribution
from credibly.posterior.sobol import even_noise

DRAWS = 1024
PINBALL_LEVELS = np.linspace(0.05, 0.95, 19)


@cache
def _noise(size: int) -> Array:
    """Sobol points, each moved to the middle of its stratum."""
    return ndtri((np.floor(ndtr(even_noise(size)[:, :DRAWS]) * DRAWS) + 0.5) / DRAWS)


def even_draws(part: Distribution) -> Array:
    """(n, d, m): the stored samples, or else quasi-random draws that every row makes alike."""
    samples = part.stored
    return np.ascontiguousarray(
        (part.draw(_noise(part.noise_size)) if samples is None else samples).mT
    )


def quantiles(ordered: Array, levels: Array) -> Array:
    """(n, d, levels), taking the i-th of m sorted draws as the quantile (i − ½)/m."""
    last = ordered.shape[-1] - 1
    places = np.clip(levels * (last + 1) - 0.5, 0, last)
    left = np.minimum(places.astype(int), last - 1)
    return ordered[..., left] + (places - left) * (ordered[..., left + 1] - ordered[..., left])


def width(ordered: Array, level: float) -> Array:
    """The length (n, d) of the equal-tailed intervals."""
    return np.diff(quantiles(ordered, np.array([1 - level, 1 + level]) / 2))[..., 0]


def ranked_probability_score(
    part: Distribution, truth: Array, ordered: Array | None = None
) -> Array:
    """CRPS = E|X − y| − ½ E|X − X′|, (n, d), by a formula or else from the sorted draws."""
    if (exact := part.crps(truth)) is not None:
        return exact
    ordered = np.sort(even_draws(part)) if ordered is None else ordered
    count = ordered.shape[-1]
    offsets = ordered - truth[..., None]
    spread = offsets @ ((2 * np.arange(count) + 1 - count) / count**2)
    return np.abs(offsets, out=offsets).mean(axis=-1) - spread


def pinball_loss(ordered: Array, truth: Array) -> Array:
    """(y − q)(τ − [y < q]), (n, d), averaged over the quantiles q at τ = 0.05, 0.10, …, 0.95."""
    excess = truth[..., None] - quantiles(ordered, PINBALL_LEVELS)
    return (excess * (PINBALL_LEVELS - (excess < 0))).mean(axis=-1)
