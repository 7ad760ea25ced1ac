"""Compiled loops over the components of Gaussian mixtures: n rows, c components, d targets."""

import math

import numpy as np

from credibly.posterior.distribution import Array
from credibly.posterior.special import ROOT_TAU, exp, inlined, kernel, normal


@kernel
def log_density(weights: Array, means: Array, factors: Array, points: Array) -> Array:
    """log Σ w N(x; μ, LLᵀ), shape (n, m), for lower factors L (n, c, d, d) and points (n, m, d)."""
    n, count, d = means.shape
    out = np.empty(points.shape[:2])
    white, terms, peak = np.empty((d, count)), np.empty(count), np.empty(count)
    centre, factor = np.empty((d, count)), np.empty((d, d, count))  # components last, to vectorise
    for i in range(n):
        for c in range(count):
            peak[c] = np.log(weights[i, c])
            for a in range(d):
                peak[c] -= np.log(ROOT_TAU * factors[i, c, a, a])
                centre[a, c] = means[i, c, a]
                factor[a, a, c] = 1 / factors[i, c, a, a]
                for b in range(a):
                    factor[a, b, c] = factors[i, c, a, b]
        highest = peak.max()
        for m in range(points.shape[1]):
            x = points[i, m, 0]
            for c in range(count):
                white[0, c] = z = (x - centre[0, c]) * factor[0, 0, c]
                terms[c] = peak[c] - 0.5 * z**2
            for a in range(1, d):
                x = points[i, m, a]
                for c in range(count):
                    white[a, c] = x - centre[a, c] - factor[a, 0, c] * white[0, c]
                for b in range(1, a):
                    for c in range(count):
                        white[a, c] -= factor[a, b, c] * white[b, c]
                for c in range(count):
                    white[a, c] *= factor[a, a, c]
                    terms[c] -= 0.5 * white[a, c] ** 2
            top, total = highest, _sum_exp(terms, highest)
            if not total > 1e-280:  # so far out that only the largest term will do as the unit
                top = terms.max()
                total = _sum_exp(terms, top)
            out[i, m] = top + np.log(total) if top > -np.inf else -np.inf
    return out


@kernel
def _sum_exp(terms: Array, top: float) -> float:
    total = 0.0
    for c in range(len(terms)):
        total += exp(terms[c] - top)
    return total


@kernel
def marginal_cdf(weights: Array, means: Array, scales: Array, points: Array) -> Array:
    """Σ w Φ((x − μ)/σ), shape (n, m, d), for means and scales (n, d, c) and points (n, m, d)."""
    out, sharpness = np.empty(points.shape), 1 / scales
    for i, m, a in np.ndindex(points.shape):
        mass = 0.0
        for c in range(weights.shape[1]):
            white = (points[i, m, a] - means[i, a, c]) * sharpness[i, a, c]
            mass += weights[i, c] * normal(white)[0]
        out[i, m, a] = min(mass, 1.0)
    return out


@kernel
def _invert(weights: Array, means: Array, scales: Array, level: float, score: float) -> float:
    """Halley's method, kept by bisection between the components' own quantiles μ + σ · score."""
    low, high, x = np.inf, -np.inf, 0.0
    mean = variance = 0.0
    for c in range(len(weights)):
        own = means[c] + scales[c] * score
        low, high, x = min(low, own), max(high, own), x + weights[c] * own
        mean += weights[c] * means[c]
    for c in range(len(weights)):
        variance += weights[c] * (scales[c] ** 2 + (means[c] - mean) ** 2)
    gaussian = mean + math.sqrt(variance) * score
    if low < gaussian < high:
        x = gaussian
    tolerance, step = 1e-9 * min(level, 1 - level), high - low
    for _ in range(200):
        mass = density = slope = 0.0
        for c in range(len(weights)):
            sharpness = 1 / scales[c]
            white = (x - means[c]) * sharpness
            below, bell = normal(white)
            term = weights[c] * sharpness * bell
            mass, density = mass + weights[c] * below, density + term
            slope -= term * white * sharpness
        excess = min(mass, 1.0) - level
        if abs(excess) <= tolerance or not low < x < high:
            break
        low, high = (low, x) if excess > 0 else (x, high)
        newton = excess / density
        proposal = x - newton / min(max(1 - newton * slope / (2 * density), 0.5), 2.0)
        if not (low < proposal < high and abs(proposal - x) < step):
            proposal = (low + high) / 2
        step, x = abs(proposal - x), proposal
    return x


@kernel
def marginal_quantile(
    weights: Array, means: Array, scales: Array, levels: Array, scores: Array
) -> Array:
    """Invert `marginal_cdf` at the levels (m,), whose standard normal quantiles are `scores`."""
    out = np.empty((len(means), len(levels), means.shape[1]))
    for i, m, a in np.ndindex(out.shape):
        if np.isinf(scores[m]):
            out[i, m, a] = scores[m]
        else:
            out[i, m, a] = _invert(weights[i], means[i, a], scales[i, a], levels[m], scores[m])
    return out


@kernel
def draw(weights: Array, means: Array, factors: Array, picks: Array, noise: Array) -> Array:
    """μ + Lε, shape (n, m, d), in the component that each uniform of `picks` (n or 1, m) falls in.

    A table of where each of some equal slots of [0, 1] begins spares the search (Chen and Asau).
    """
    out, slots = np.empty((len(weights), noise.shape[1], noise.shape[2])), 1
    while slots < min(4 * weights.shape[1], noise.shape[1]):
        slots *= 2  # so that dividing by it is exact
    begins = np.empty(slots + 1, np.intp)
    for i in range(len(weights)):
        edges, own, c = np.cumsum(weights[i]), i % len(noise), 0
        edges[-1] = np.inf
        for slot in range(slots + 1):
            while edges[c] < slot / slots:
                c += 1
            begins[slot] = c
        for m in range(noise.shape[1]):
            pick = picks[own, m]
            c = begins[int(pick * slots) if pick > 0 else 0]
            while edges[c] < pick:
                c += 1
            for a in range(noise.shape[2]):
                value = means[i, c, a]
                for b in range(a + 1):
                    value += factors[i, c, a, b] * noise[own, m, b]
                out[i, m, a] = value
    return out


@inlined
def _mean_size(mean: float, variance: float) -> float:
    """E|X| for X from N(mean, variance)."""
    sharpness = 1 / math.sqrt(variance)
    below, bell = normal(mean * sharpness)
    return mean * (2 * below - 1) + 2 * variance * sharpness * bell


@kernel
def crps(weights: Array, means: Array, scales: Array, truth: Array) -> Array:
    """E|X − y| − ½ E|X − X′|, shape (n, d), for means and scales (n, d, c).

    Both differences are Gaussian within a component, or a pair of them.
    """
    out, count = np.empty(truth.shape), weights.shape[1]
    size = count * (count + 3) // 2
    shares, gaps, variances = np.empty(size), np.empty(size), np.empty(size)
    for i, a in np.ndindex(truth.shape):
        k = 0  # the terms are listed first, so that one long loop takes them
        for c in range(count):
            weight, mean, variance = weights[i, c], means[i, a, c], scales[i, a, c] ** 2
            for b in range(c + 1):
                shares[k + b], gaps[k + b] = -weight * weights[i, b], mean - means[i, a, b]
                variances[k + b] = variance + scales[i, a, b] ** 2
            shares[k + c] /= 2
            k += c + 2
            shares[k - 1], gaps[k - 1], variances[k - 1] = weight, mean - truth[i, a], variance
        total = 0.0
        for k in range(size):
            total += shares[k] * _mean_size(gaps[k], variances[k])
        out[i, a] = total
    return out
