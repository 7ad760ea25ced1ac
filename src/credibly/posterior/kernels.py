"""Compiled loops over the components of Gaussian mixtures: n rows, c components, d targets.

`exp` and `normal` have no branch and no call, so that a loop over them vectorises. numba's own call
the C library for one value at a time, which takes five times as long. They agree to 13 digits.
"""

import math

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import erfcx

from credibly.posterior.distribution import Array, Index
from credibly.runtime.compiled import compiled

ROOT_TAU = math.sqrt(2 * math.pi)

kernel = compiled(error_model="numpy", fastmath={"contract", "reassoc"})
"""Compiles a loop over arrays. It may reorder a sum, which lets that vectorise too."""
inlined = compiled(forceinline=True, error_model="numpy", fastmath={"contract"})
"""Compiles a formula into the kernels that use it, with its operations in the order written."""

MOST_TERMS = 4096
"""Ends a Hermite series whatever its rest. Its terms shrink as (σ²/(1 + σ²))ᵏ, slowly if wide."""
LANES = 64
"""Components whose series advance together, so that the recurrence vectorises."""

_ROUNDER = 1.5 * 2**52 + 1023
"""Adding this rounds to a whole k, and leaves the exponent of 2ᵏ in the lowest bits."""
_POWER = np.array([math.log(2) ** k / math.factorial(k) for k in range(12)])
"""Taylor's series of 2ʳ."""
_KNEE = 5.0
_TAIL = chebyshev.cheb2poly(
    chebyshev.chebinterpolate(lambda s: erfcx(_KNEE * (1 - s) / (1 + s) / 2**0.5) / (1 + s), 19)
)
"""Φ(−a) exp(a²/2) / t as a polynomial in s = 2t − 1, where t = 5/(5 + a)."""


def packed(array: Array) -> Array:
    """One memory layout and type, so that each kernel compiles once."""
    return np.require(array, np.float64, ["C", "W"])


@inlined
def _cubic(c: Array, k: int, x: float) -> float:
    """Four terms of a polynomial, from the k-th. A loop over them would stop the vectoriser."""
    return c[k] + c[k + 1] * x + (c[k + 2] + c[k + 3] * x) * (x * x)


@inlined
def _twelve(c: Array, k: int, x: float) -> float:
    """Likewise twelve terms, by Estrin's scheme."""
    fourth = (x * x) * (x * x)
    return _cubic(c, k, x) + fourth * (_cubic(c, k + 4, x) + fourth * _cubic(c, k + 8, x))


@inlined
def exp(x: float) -> float:
    """eˣ = 2ᵏ 2ʳ with |r| ≤ ½, for x below 709."""
    power = x * (1 / math.log(2))
    rounded = np.float64(power + _ROUNDER)
    whole = np.int64(rounded.view(np.int64) << 52).view(np.float64)
    value = whole * _twelve(_POWER, 0, power - (rounded - _ROUNDER))
    return 0.0 if x < -708 else value


@inlined
def normal(x: float) -> tuple[float, float]:
    """Φ(x) and φ(x), the standard normal distribution function and density."""
    t, pdf = _KNEE / (_KNEE + abs(x)), exp(-0.5 * x * x)
    s = 2 * t - 1
    fourth = (s * s) * (s * s)
    tail = (
        pdf
        * t
        * (_cubic(_TAIL, 0, s) + fourth * (_cubic(_TAIL, 4, s) + fourth * _twelve(_TAIL, 8, s)))
    )
    return tail if x < 0 else 1 - tail, pdf * (1 / ROOT_TAU)


def normal_cdf(x: Array) -> Array:
    """Φ of each element."""
    return _normal_cdf(packed(x).ravel()).reshape(np.shape(x))


@kernel
def _normal_cdf(x: Array) -> Array:
    out = np.empty(len(x))
    for i in range(len(x)):
        out[i] = normal(x[i])[0]
    return out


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
def marginal_cdf(weights: Array, means: Array, scales: Array, points: Array, most: float) -> Array:
    """Σ w Φ((x − μ)/σ) up to `most`, (n, m, d), for means and scales (n, d, c) and such points."""
    out, inverse_scale = np.empty(points.shape), 1 / scales
    for i, m, a in np.ndindex(points.shape):
        mass = 0.0
        for c in range(weights.shape[1]):
            white = (points[i, m, a] - means[i, a, c]) * inverse_scale[i, a, c]
            mass += weights[i, c] * normal(white)[0]
        out[i, m, a] = min(mass, most)
    return out


@kernel
def _quantile(weights: Array, means: Array, scales: Array, level: float, score: float) -> float:
    """It lies between the components' own quantiles, μ + σ · score."""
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
    return solve(weights, means, scales, level, 1e-9 * min(level, 1 - level), low, high, x)


@kernel
def solve(
    weights: Array,
    means: Array,
    scales: Array,
    level: float,
    tolerance: float,
    low: float,
    high: float,
    x: float,
) -> float:
    """Where Σ w Φ((x − μ)/σ) is `level`: Halley's method from x, kept in a bracket by bisection."""
    step = high - low
    for _ in range(200):
        mass = density = slope = 0.0
        for c in range(len(weights)):
            inverse_scale = 1 / scales[c]
            white = (x - means[c]) * inverse_scale
            below, pdf = normal(white)
            term = weights[c] * inverse_scale * pdf
            mass, density = mass + weights[c] * below, density + term
            slope -= term * white * inverse_scale
        excess = mass - level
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
            out[i, m, a] = _quantile(weights[i], means[i, a], scales[i, a], levels[m], scores[m])
    return out


@kernel
def pick(weights: Array, uniform: Array) -> Index:
    """The component (n, m) that each of `uniform` (n or 1, m) falls in.

    A table of where each of some equal slots of [0, 1] begins spares the search (Chen and Asau).
    """
    out, slots = np.empty((len(weights), uniform.shape[1]), np.intp), 1
    while slots < min(4 * weights.shape[1], uniform.shape[1]):
        slots *= 2  # so that dividing by it is exact
    begins = np.empty(slots + 1, np.intp)
    for i in range(len(weights)):
        edges, c = np.cumsum(weights[i]), 0
        edges[-1] = np.inf
        for slot in range(slots + 1):
            while edges[c] < slot / slots:
                c += 1
            begins[slot] = c
        for m, share in enumerate(uniform[i % len(uniform)]):
            c = begins[int(share * slots) if share > 0 else 0]
            while edges[c] < share:
                c += 1
            out[i, m] = c
    return out


@kernel
def draw(means: Array, factors: Array, picks: Index, noise: Array) -> Array:
    """μ + Lε, shape (n, m, d), in the components `picks` (n, m), for ε (n or 1, m, d)."""
    out = np.empty((len(means), noise.shape[1], noise.shape[2]))
    for i in range(len(means)):
        own = noise[i % len(noise)]
        for m, c in enumerate(picks[i]):
            for a in range(noise.shape[2]):
                value = means[i, c, a]
                for b in range(a + 1):
                    value += factors[i, c, a, b] * own[m, b]
                out[i, m, a] = value
    return out


@inlined
def _mean_size(mean: float, variance: float) -> float:
    """E|X| for X from N(mean, variance)."""
    inverse_scale = 1 / math.sqrt(variance)
    below, pdf = normal(mean * inverse_scale)
    return mean * (2 * below - 1) + 2 * variance * inverse_scale * pdf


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


@kernel
def probit_series(means: Array, scales: Array, series: Array) -> tuple[Array, Array]:
    """The mean and variance (n, c) of Φ(μ + σu), for a standard normal u.

    Its Hermite coefficient k ≥ 1 is rᵏ φ(h) Heₖ₋₁(−h)/√k!, with h = μ/√(1 + σ²) and
    r = σ/√(1 + σ²). The first of them fill `series` (n, k, c). The variance sums their squares,
    until Cramér's bound on the rest is negligible. The terms follow from the recurrence
    Heₖ(x) = x Heₖ₋₁(x) − (k − 1) Heₖ₋₂(x).
    """
    shares, variances = np.empty(means.shape), np.zeros(means.shape)
    linear, r_squared, rest = np.empty(LANES), np.empty(LANES), np.empty(LANES)
    before, term = np.empty(LANES), np.empty(LANES)
    for i in range(len(means)):
        for start in range(0, means.shape[1], LANES):
            total = variances[i, start : start + LANES]
            for c in range(len(total)):
                scale = scales[i, start + c]
                shrink = 1 / math.sqrt(1 + scale**2)
                h, r = means[i, start + c] * shrink, scale * shrink
                shares[i, start + c], peak = normal(h)
                linear[c], r_squared[c], rest[c] = -h * r, r**2, peak * scale**2
                before[c], term[c] = 0.0, r * peak
            for k in range(1, MOST_TERMS):
                root, inverse, unfinished = math.sqrt(k - 1), 1 / math.sqrt(k), 0
                for c in range(len(total) if k <= series.shape[1] else 0):
                    series[i, k - 1, start + c] = term[c] * inverse
                for c in range(len(total)):
                    total[c] += (term[c] * inverse) ** 2
                    rest[c] *= r_squared[c]
                    unfinished += rest[c] > 1e-12 * total[c]
                    after = (linear[c] * term[c] - r_squared[c] * root * before[c]) * inverse
                    before[c], term[c] = term[c], after
                if k >= series.shape[1] and not unfinished:
                    break
    return shares, variances


@kernel
def mehler(weights: Array, factors: Array, scales: Array, series: Array, covs: Array) -> None:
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
