"""Whether a posterior presses on a bound, by the rule of GetDist's `MCSamples._setMargeLimits`.

The density is smoothed here. GetDist's own bandwidth collapses where mass piles up at a bound, and
its answer then changes with the draws.
"""

import numpy as np
from scipy.special import ndtri

from credibly.posterior import Array, Posterior
from credibly.posterior.support import limits

BINS = 1024
EXACT = 20_000
"""A posterior with no stored samples is smoothed as so many would be."""


def pressed(post: Posterior, level: float) -> tuple[bool, bool]:
    """Whether one row's only target presses on its lower bound, and whether on its upper one.

    It presses on both if its density at each, against its peak, exceeds a Gaussian's at the ends of
    the interval of this level. Otherwise it presses on those that its densest region reaches.
    """
    (low,), (high,) = limits(post.names, post.bounds)
    edges, mass = _smoothed(post, low, high)
    reached, at_ends = edges[[0, -1]] == (low, high), mass[[0, -1]]
    if (reached & (at_ends > np.exp(-(ndtri((1 - level) / 2) ** 2) / 2) * mass.max())).all():
        return True, True
    ordered = np.sort(mass)
    least = ordered[np.searchsorted(np.cumsum(ordered), (1 - level) * mass.sum())]
    bottom, top = reached & (at_ends >= least)
    return bool(bottom), bool(top)


def _smoothed(post: Posterior, low: float, high: float) -> tuple[Array, Array]:
    """Even bins' edges and masses. As in GetDist, the narrowest 40% of the mass sets the scale."""
    from scipy.ndimage import gaussian_filter1d  # slow to import

    marks = post.quantile(np.linspace(0, 1, 11).clip(0.001, 0.999))[0, :, 0]
    scale = (marks[4:] - marks[:-4]).min() / (2 * ndtri(0.7))
    edges = np.linspace(max(low, marks[0] - scale), min(high, marks[-1] + scale), BINS + 1)
    below = post.cdf(edges[None, :, None])[0, :, 0]
    below[0] = 0  # samples on the first edge belong to the first bin
    stored = post.source(post.rows).stored
    width = scale * (EXACT if stored is None else stored.shape[1]) ** -0.2 / (edges[1] - edges[0])
    return edges, gaussian_filter1d(np.diff(below), max(width, 1), mode="reflect")
