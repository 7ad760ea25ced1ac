"""Where the truth falls in its posterior. Every rank is uniform on (0, 1) if that is calibrated.

There are three kinds: the probability integral transform (PIT) of each target, the level of the
highest-density region, and TARP's (Lemos et al. 2023), which needs draws but no density.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from credibly.errors import UnavailableError
from credibly.posterior import Array, Distribution
from credibly.posterior.samples import Samples
from credibly.runtime.checks import whole

KERNELS = 1024
"""The most stored samples in a density's kernel estimate. Ranks are uniform for any number."""
LEVELS = np.linspace(0, 1, 51)
"""Where a curve of ranks is evaluated."""
TRIALS = 2000
"""Simulated curves behind `band`, which fix its 95% to about half a point."""


def generator(seed: int, *branch: int) -> np.random.Generator:
    """A stream apart from `default_rng(seed)`, whose numbers may have made the true values.

    Each chunk of rows takes a `branch` of its own, so that threads may take them in any order.
    """
    seed = whole("the seed", seed, 0)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(*b"ranks", *branch)))


def ks_distance(rank: Array) -> float:
    """Kolmogorov and Smirnov's distance of ranks (n,) from uniform ones."""
    n = len(rank)
    return float(np.abs(np.sort(rank) - (np.arange(n) + 0.5) / n).max()) + 0.5 / n


def marginal_ranks(
    part: Distribution, ends: Array, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """The PIT (n, d), drawn evenly between F(lower−) and F(upper) of `ends` (n, 2, d); and those.

    Among s stored samples the truth takes one of s + 1 places, so few samples cause no bias.
    """
    samples = part.stored
    if samples is None:
        just_below = np.nextafter(ends[:, :1], -np.inf)
        below, upto = part.cdf(np.hstack([just_below, ends[:, 1:]]).clip(-1e100, 1e100)).swapaxes(
            0, 1
        )
        return below + rng.random(below.shape) * (upto - below), below, upto
    below, upto = (samples < ends[:, :1]).sum(axis=1), (samples <= ends[:, 1:]).sum(axis=1)
    count = samples.shape[1]
    return _randomised_rank(below, upto, count, rng), below / count, upto / count


def density_ranks(
    part: Distribution, truth: Array, count: int, rng: np.random.Generator
) -> Array | None:
    """The mass (n,) of the highest-density region that just holds the truth, from `count` draws.

    A kernel estimate is too high at its own samples, so stored ones are split: some make the
    estimate and others are ranked. None where there is no density.
    """
    samples = part.stored
    if samples is None:
        draws = part.draw(rng.standard_normal((len(truth), count, part.noise_size)))
    elif samples.shape[1] <= 2 * samples.shape[2] + 1:  # half could not span the targets
        return None
    else:
        ranked, centres = np.array_split(rng.permutation(samples.shape[1]), 2)
        part, draws = Samples(samples[:, centres[:KERNELS]]), samples[:, ranked[:count]]
    density = log_density(part, np.concatenate([truth[:, None], draws], axis=1))
    if density is None:
        return None
    true, drawn = density[:, :1], density[:, 1:]
    return _randomised_rank(
        (drawn > true).sum(axis=1), (drawn >= true).sum(axis=1), drawn.shape[1], rng
    )


def draws_for_ranks(rows: int) -> int:
    """64 to 256, or about 4 million in all. Ranks are uniform for any number of draws."""
    return int(np.clip(2**22 // rows, 64, 256))


def log_density(part: Distribution, points: Array) -> Array | None:
    """`part.log_prob`, or None if it has no density."""
    try:
        return part.log_prob(points)
    except UnavailableError:
        return None


def squared_distances(residuals: Array, cov: Array) -> Array | None:
    """d² = rᵀ C⁻¹ r (n,), for residuals (n, d). None if a covariance is singular."""
    white = whitened(residuals, cov)
    return None if white is None else (white**2).sum(axis=1)


def whitened(residuals: Array, cov: Array) -> Array | None:
    """Residuals (n, d) with the unit covariance if `cov` is theirs; None if that is singular.

    The symmetric root of the correlations keeps each direction's meaning from row to row.
    """
    std = np.sqrt(np.einsum("naa->na", cov))
    if not std.all():
        return None
    variances, axes = np.linalg.eigh(cov / std[:, :, None] / std[:, None, :])
    if variances.min() < 1e-12:
        return None
    return (((residuals / std)[:, None] @ axes / np.sqrt(variances)[:, None]) @ axes.mT)[:, 0]


class References(NamedTuple):
    """A point (n, d) for each row, and the length (d,) that counts as 1 along each target."""

    points: Array
    units: Array


def tarp_references(truth: Array, rng: np.random.Generator) -> References:
    """Points spread evenly over the box of the true values, whose sides are the units."""
    span = np.ptp(truth, axis=0)
    return References(
        truth.min(axis=0) + span * rng.random(truth.shape), np.where(span > 0, span, 1.0)
    )


def tarp_ranks(draws: Array, truth: Array, around: References, rng: np.random.Generator) -> Array:
    """The share (n,) of the draws (n, d, m) that are nearer to the reference than the truth is."""
    units = around.units[:, None]
    offsets = draws - around.points[..., None]
    offsets /= units
    drawn = np.einsum("ndm,ndm->nm", offsets, offsets)
    true = (((truth - around.points)[..., None] / units) ** 2).sum(axis=1)
    return _randomised_rank((drawn < true).sum(1), (drawn <= true).sum(1), drawn.shape[1], rng)


def coverage_curve(rank: Array) -> Array:
    """The share of the ranks up to each of `LEVELS`."""
    return np.searchsorted(np.sort(rank), LEVELS, side="right") / len(rank)


@lru_cache(maxsize=8)
def band(rows: int) -> tuple[Array, Array]:
    """The limits that 95% of the curves of uniform ranks keep within, at all levels at once.

    They are binomial intervals, whose common level is found by simulation.
    """
    from scipy.stats import binom  # slow to import

    inner = LEVELS[1:-1]
    counts = np.random.default_rng(0).multinomial(rows, np.diff(LEVELS), TRIALS).cumsum(axis=1)
    tails = binom.cdf(counts[:, :-1], rows, inner), binom.sf(counts[:, :-1] - 1, rows, inner)
    rarest = np.quantile(np.min(tails, axis=(0, 2)), 0.05)
    low, high = np.array(binom.interval(1 - 2 * rarest, rows, inner)) / rows
    return np.r_[0, low, 1], np.r_[0, high, 1]


def _randomised_rank(below: Array, upto: Array, count: int, rng: np.random.Generator) -> Array:
    """The truth's rank among `count` draws, spread evenly over its ties and its own place."""
    return (below + rng.random(below.shape) * (upto - below + 1)) / (count + 1)
