"""Moments of Gaussian components after their map onto the targets' ranges.

They are one-dimensional integrals, by Mehler's formula: cov(f(u), g(v)) = Σₖ ρᵏ fₖ gₖ for standard
normals of correlation ρ, with fₖ the Hermite coefficients of f.
"""

import math

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy.special import factorial

from credibly.posterior.distribution import Array, scatter
from credibly.posterior.special import kernel, normal, packed
from credibly.posterior.support import Range, Support

# The trapezoid rule against a standard normal, and Hermite polynomials that are orthonormal in it.
NODES = np.linspace(-7, 7, 43)
MASSES = np.exp(-(NODES**2) / 2) / np.exp(-(NODES**2) / 2).sum()
ORDERS = np.arange(1, 11)
HERMITE = hermevander(NODES, ORDERS[-1])[:, 1:] / np.sqrt(factorial(ORDERS))
MOST_TERMS, SIDE_BY_SIDE = 4096, 64


def component_moments(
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
        centres[..., j], variances = _expand(target, *own, series[j])
        covs[:, j, j] = np.einsum("nc,nc->n", weights, variances)
    _mehler(weights, factors, scales, series, covs)
    return centres, covs


def _expand(target: Range, means: Array, scales: Array, series: Array) -> tuple[Array, Array]:
    """Means and variances of the images of Gaussians (n, c). Their coefficients fill `series`."""
    if target.sides == 2:
        span, (shares, variances) = target.high - target.low, probit_series(means, scales, series)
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


@kernel
def probit_series(means: Array, scales: Array, series: Array) -> tuple[Array, Array]:
    """The mean and variance (n, c) of Φ(μ + σu), for a standard normal u.

    Its Hermite coefficient k ≥ 1 is rᵏ φ(h) Heₖ₋₁(−h)/√k!, with h = μ/√(1 + σ²) and
    r = σ/√(1 + σ²). The first of them fill `series` (n, k, c). The variance sums their squares,
    until Cramér's bound on the rest is negligible.
    """
    shares, variances = np.empty(means.shape), np.zeros(means.shape)
    pull, damp, rest = np.empty(SIDE_BY_SIDE), np.empty(SIDE_BY_SIDE), np.empty(SIDE_BY_SIDE)
    before, term = np.empty(SIDE_BY_SIDE), np.empty(SIDE_BY_SIDE)
    for i in range(len(means)):
        for start in range(0, means.shape[1], SIDE_BY_SIDE):
            total = variances[i, start : start + SIDE_BY_SIDE]
            for c in range(len(total)):
                scale = scales[i, start + c]
                shrink = 1 / math.sqrt(1 + scale**2)
                h, r = means[i, start + c] * shrink, scale * shrink
                shares[i, start + c], peak = normal(h)
                pull[c], damp[c], rest[c] = -h * r, r**2, peak * scale**2
                before[c], term[c] = 0.0, r * peak
            for k in range(1, MOST_TERMS):
                root, inverse, unfinished = math.sqrt(k - 1), 1 / math.sqrt(k), 0
                for c in range(len(total) if k <= series.shape[1] else 0):
                    series[i, k - 1, start + c] = term[c] * inverse
                for c in range(len(total)):
                    total[c] += (term[c] * inverse) ** 2
                    rest[c] *= damp[c]
                    unfinished += rest[c] > 1e-12 * total[c]
                    after = (pull[c] * term[c] - damp[c] * root * before[c]) * inverse
                    before[c], term[c] = term[c], after
                if k >= series.shape[1] and not unfinished:
                    break
    return shares, variances


@kernel
def _mehler(weights: Array, factors: Array, scales: Array, series: Array, covs: Array) -> None:
    """Fill `covs` off the diagonal with Σ w Σₖ ρᵏ fₖ gₖ, from the coefficients (d, n, k, c)."""
    n, count, d = scales.shape
    correlation, power = np.empty(count), np.empty(count)
    for i in range(n):
        for a in range(d):
            for b in range(a):
                for c in range(count):
                    product = 0.0
                    for k in range(b + 1):
                        product += factors[i, c, a, k] * factors[i, c, b, k]
                    correlation[c] = product / (scales[i, c, a] * scales[i, c, b])
                    power[c] = weights[i, c]
                total = 0.0
                for k in range(series.shape[2]):
                    for c in range(count):
                        power[c] *= correlation[c]
                        total += power[c] * series[a, i, k, c] * series[b, i, k, c]
                covs[i, a, b] = covs[i, b, a] = total
