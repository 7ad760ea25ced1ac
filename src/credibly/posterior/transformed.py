"""Distributions made from another: derived targets, σ-scaling, and another prior."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import final

import numpy as np
from scipy.special import log_ndtr, ndtri

from credibly.errors import InputError, UnavailableError
from credibly.posterior.distribution import (
    Array,
    Distribution,
    Index,
    Moments,
    invert_cdf,
    sobol_noise,
    some_targets,
    with_variances,
)
from credibly.posterior.links import Link
from credibly.posterior.named import Formula
from credibly.posterior.particles import Particles
from credibly.posterior.samples import Samples
from credibly.posterior.smc import Population
from credibly.posterior.support import Bounds, Support, limits

POOL = 2**14
"""Draws that are weighted: four times the usual number, since weights waste some."""
FEWEST_EFFECTIVE = 100
"""A smaller effective sample size leaves the mean uncertain by over a tenth of the width."""
ENOUGH_EFFECTIVE, FEW_ROWS, PARTICLES = 2000, 8, 2048
"""A few rows are sampled anew below this effective size too. That takes about a second a row."""
FEWEST_SMOOTHED = 1000
"""Fewer distinct samples do not show a density well enough to zoom in on it."""
RAREST = 1e-4
"""A model has seen too little of the part of its posterior whose density is below this quantile."""
STEPS = (0.3, 0.05, 0.005)
"""The lengths β of a draw's Metropolis steps. A narrow new prior accepts only the short ones."""


@final
class Derived(Distribution):
    """Some `columns` of extend(y), which appends functions of a parent's `size` targets to them.

    The parent's own targets keep their exact summaries; the others' come from samples.
    """

    def __init__(
        self,
        parent: Distribution,
        size: int,
        extend: Callable[[Array], Array],
        columns: Sequence[int],
    ) -> None:
        self.parent, self.size, self.extend = parent, size, extend
        self.columns = np.array(columns)
        self.own = self.columns < size  # which are the parent's

    @property
    def noise_size(self) -> int:
        return self.parent.noise_size

    @cached_property
    def stored(self) -> Array | None:
        return None if self.parent.stored is None else self.values(self.parent.stored)

    def draw(self, noise: Array) -> Array:
        return self.values(self.parent.draw(noise))

    def moments(self) -> Moments:
        """The samples' correlations, with the parent's own means and variances where it has any."""
        mean, cov, *_ = self.samples.moments()
        if self.own.any():
            exact = self._exact().moments()
            mean[:, self.own] = exact.mean
            variances = np.einsum("naa->na", cov).copy()
            variances[:, self.own] = np.einsum("naa->na", exact.cov)
            cov = with_variances(cov, variances)
        return Moments(mean, cov)

    def log_prob(self, y: Array) -> Array:
        if len(self.columns) > self.size:
            raise UnavailableError(
                "derived targets have no joint density with those that fix them; `select` fewer"
            )
        return self.samples.log_prob(y)

    def cdf(self, y: Array) -> Array:
        mass = self.samples.cdf(y)
        if self.own.any():
            mass[..., self.own] = self._exact().cdf(y[..., self.own])
        return mass

    def quantile(self, levels: Array) -> Array:
        values = self.samples.quantile(levels)
        if self.own.any():
            values[..., self.own] = self._exact().quantile(levels)
        return values

    def marginal(self, columns: Sequence[int]) -> Distribution:
        chosen = Derived(self.parent, self.size, self.extend, self.columns[list(columns)].tolist())
        if chosen.own.all():
            return chosen._exact()
        if "samples" in vars(self):  # drawn already
            chosen.samples = self.samples.marginal(columns)
        return chosen

    def values(self, y: Array) -> Array:
        """Its columns, for the parent's targets y."""
        return some_targets(self.extend(y), self.columns.tolist())

    def _exact(self) -> Distribution:
        """The marginal of those columns that are the parent's own."""
        return self.parent.marginal(self.columns[self.own].tolist())


def sigma_scaled(parent: Distribution, s: float, keep_range: bool) -> Distribution:
    """s times the parent's covariance. With `keep_range`, an s < 1 rules out none of its range."""
    if not keep_range:
        return Scaled(parent, s)
    if isinstance(parent, Samples):  # their kernels reach over the whole range
        return Samples(Scaled(parent, s).stretch(parent.values, 0.5), parent.support)
    return Shrunk(parent, s)


@final
class Scaled(Distribution):
    """y = μ + √s (y₀ − μ): the parent's mean and shape, and s times its covariance.

    `original` holds the parent's moments, if they are known already.
    """

    def __init__(self, parent: Distribution, s: float, original: Moments | None = None) -> None:
        self.parent, self.s = parent, s
        self.original = original or parent.moments()
        self.centre = self.original.mean[:, None]

    def stretch(self, y: Array, power: float) -> Array:
        """μ + sᵖ (y − μ), which for p = ½ maps y₀ to y, and for p = −½ back."""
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
        if any(link.has_masses for link in self.parent.links):
            raise UnavailableError("σ-scaling moves point masses, so it has no log_prob there")
        return self.parent.log_prob(self.stretch(y, -0.5)) - y.shape[-1] / 2 * np.log(self.s)

    def cdf(self, y: Array) -> Array:
        return self.parent.cdf(self.stretch(y, -0.5))

    def quantile(self, levels: Array) -> Array:
        return self.stretch(self.parent.quantile(levels), 0.5)

    def marginal(self, columns: Sequence[int]) -> "Scaled":
        return Scaled(self.parent.marginal(columns), self.s, self.original.select(columns))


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
        log_share = 4 * np.log(self.s) - np.log(2)  # s⁴ itself can underflow
        outer = log_share + self.parent.log_prob(y)
        return np.logaddexp(outer, np.log1p(-self.share) + self.inner.log_prob(y))

    def cdf(self, y: Array) -> Array:
        return self.share * self.parent.cdf(y) + (1 - self.share) * self.inner.cdf(y)

    def quantile(self, levels: Array) -> Array:
        """They lie between the two parts' quantiles."""
        outer = self.parent.quantile(levels)
        low, high = np.sort([outer, self.inner.stretch(outer, 0.5)], axis=0)
        return invert_cdf(self.cdf, levels, low, high)

    def marginal(self, columns: Sequence[int]) -> "Shrunk":
        return Shrunk(self.parent.marginal(columns), self.s, self.inner.original.select(columns))


def narrowed_support(
    names: Sequence[str], old: Bounds, new: Bounds | None, draws: Array
) -> Support:
    """The ranges within both bounds, scaled by some typical draws (m, d)."""
    (old_low, old_high), (new_low, new_high) = limits(names, old), limits(names, new)
    low, high = np.maximum(old_low, new_low), np.minimum(old_high, new_high)
    if (low >= high).any():
        name = names[int(np.argmax(low >= high))]
        raise InputError(f"the new bounds of {name} lie outside the present ones")
    pairs = dict(zip(names, zip(low, high, strict=True), strict=True))
    return Support.of(draws.clip(low, high), names, pairs)


@final
@dataclass(frozen=True, eq=False)
class Reweighting:
    """The `source` of a reweighted posterior. Where weights collapse, it samples anew.

    It caches the first chunk, which `reweight` computes at once and which is often the only one.
    `rows` are the whole batch's, so that an error can name the position of its row.
    """

    source: Callable[[Index], Distribution]
    rows: Index
    names: Sequence[str]
    log_ratio: Formula | None
    support: Support
    cache: dict[bytes, Distribution] = field(default_factory=dict)

    def __call__(self, rows: Index) -> Distribution:
        part = self.cache.get(rows.tobytes()) or self._checked(rows)
        if not self.cache:
            self.cache[rows.tobytes()] = part
        return part

    def _checked(self, rows: Index) -> Distribution:
        part = Reweighted(self.source(rows), self.log_weight, self.support)
        count = part.samples.values.shape[1]
        too_few = part.effective < min(FEWEST_EFFECTIVE, count / 4)  # few may be stored at all
        is_poor = len(self.rows) <= FEW_ROWS and (part.effective < ENOUGH_EFFECTIVE).any()
        if not (too_few.any() or is_poor):
            return part
        found = [
            _tempered(self.source(rows[[i]]), self.log_weight, too_few[i]) for i in range(len(rows))
        ]
        for i in (i for i, each in enumerate(found) if each is None and too_few[i]):
            raise InputError(
                f"the new prior leaves the row at index {np.argmax(self.rows == rows[i])} an "
                f"effective sample size of {part.effective[i]:.0f} out of {count:,}; it is too "
                "narrow or too far from this posterior, so widen it or fit a model under it"
            )
        if not any(found):
            return part
        values = [
            each[0] if each else part.samples.draw(sobol_noise(1, 4 * PARTICLES))[i]
            for i, each in enumerate(found)
        ]
        for i, each in enumerate(found):
            part.log_norm[i] = each[1] if each else part.log_norm[i]
        links = part.links or (Link(),) * part.target_count
        return Particles(np.array(values), links, part.log_prob)

    def log_weight(self, y: Array) -> Array:
        """(n, m) at the points (n, m, d); −∞ outside the bounds, where no ratio is asked for."""
        inside = self.support.holds(y)
        out, count = np.where(inside, 0.0, -np.inf).ravel(), np.count_nonzero(inside)
        if self.log_ratio is None or not count:
            return out.reshape(inside.shape)
        chosen = slice(None) if count == inside.size else np.flatnonzero(inside)
        kept = {name: y[..., j].flatten()[chosen] for j, name in enumerate(self.names)}
        with np.errstate(divide="ignore", invalid="ignore"):
            try:
                found = np.asarray(self.log_ratio(kept))
            except KeyError as error:
                known = ", ".join(self.names)
                raise InputError(f"there is no target {error} among {known}") from error
        if found.dtype == bool or found.shape not in ((), (count,)):
            raise InputError("the log ratio must give one number a draw; for a cut, use bounds=")
        if not (found < np.inf).all():
            raise InputError("the log ratio is NaN or +∞ for some draws; cut those with bounds=")
        out[chosen] = found
        return out.reshape(inside.shape)


def _tempered(
    row: Distribution, log_weight: Callable[[Array], Array], is_needed: bool
) -> tuple[Array, float] | None:
    """Draws (m, d) of one row's q(y) w(y) / Z, and log Z, by sequential Monte Carlo.

    None if the weight lies far out in q's tail. Bare samples are smoothed only if that `is_needed`.
    """
    if isinstance(row, Derived):
        extend = row.values
        found = _tempered(row.parent, lambda y: log_weight(extend(y)), is_needed)
        return found and (extend(found[0]), found[1])
    if row.stored is not None and not isinstance(row, Particles):
        values, support = row.stored, row.support or Support.unbounded(row.target_count)
        if not is_needed or min(len(np.unique(column)) for column in values[0].T) < FEWEST_SMOOTHED:
            return None
        row = Particles(values, tuple(Link(x.low, x.high, (x.low, x.high)) for x in support.ranges))
    rng, pool = np.random.default_rng(0), row.draw(sobol_noise(row.noise_size, POOL))
    logs = (lambda y: row.log_prob(y[None])[0]), (lambda y: log_weight(y[None])[0])
    try:
        links = row.links or (Link(),) * pool.shape[2]
        population = Population.start(pool[0, :PARTICLES], *logs, links, rng).tempered(1.0, rng)
        y = population.multiplied(4, rng).theta
    except (InputError, UnavailableError):
        return None
    is_far = np.median(logs[0](y)) < np.quantile(logs[0](pool[0]), RAREST)
    return None if is_far else (y, population.log_evidence)


@final
class Reweighted(Distribution):
    """q(y) w(y) / Z, for a parent q, by self-normalised importance sampling.

    Its `samples` are a weighted pool: the parent's stored samples, or else its draws at Sobol
    points. `effective` (n,) is Kish's effective sample size, (Σ w)² / Σ w².
    """

    def __init__(
        self, parent: Distribution, log_weight: Callable[[Array], Array], support: Support
    ) -> None:
        self.parent, self.log_weight, self.support = parent, log_weight, support
        stored, self.links = parent.stored, parent.links
        self.steps = STEPS if stored is None else ()
        pool = parent.draw(sobol_noise(parent.noise_size, POOL)) if stored is None else stored
        self.pool_logs = log_weight(pool)
        top = self.pool_logs.max(axis=1, keepdims=True)
        weights = np.exp(self.pool_logs - np.where(np.isfinite(top), top, 0))
        total = np.maximum(weights.sum(axis=1, keepdims=True), 1)  # the sum is 0 if all are cut
        weights /= total
        self.samples, self.target_count = Samples(pool, support, weights), pool.shape[2]
        self.log_norm = top + np.log(total / pool.shape[1])
        squares = np.einsum("nm,nm->n", weights, weights)
        self.effective = 1 / np.where(squares, squares, np.inf)

    @property
    def noise_size(self) -> int:
        """One value picks from the pool. Each step takes one to accept by, and its proposal's η."""
        return 1 + len(self.steps) * (1 + self.parent.noise_size)

    def draw(self, noise: Array) -> Array:
        """A point of the pool by its weight, and then a few Metropolis steps so that none repeats.

        They move the parent's noise ε. The preconditioned Crank-Nicolson proposal √(1 − β²) ε + β η
        leaves the parent invariant, so it is accepted with the ratio of the weights.
        """
        pool = self.samples.values
        noise = np.broadcast_to(noise, (len(pool), *noise.shape[1:]))
        rows, picks = np.arange(len(pool))[:, None], self.samples.pick(noise[..., 0])
        y, logs = pool[rows, picks], self.pool_logs[rows, picks]
        if not self.steps:
            return y
        here = sobol_noise(self.parent.noise_size, POOL)[0, picks]
        fresh = np.split(noise[..., 1:], len(self.steps), axis=-1)
        for step, own in zip(self.steps, fresh, strict=True):
            there = np.sqrt(1 - step**2) * here + step * own[..., 1:]
            proposed = self.parent.draw(there)
            found = self.log_weight(proposed)
            moves = log_ndtr(own[..., 0]) < found - logs
            here[moves], y[moves], logs[moves] = there[moves], proposed[moves], found[moves]
        return y

    def log_prob(self, y: Array) -> Array:
        return self.parent.log_prob(y) + self.log_weight(y) - self.log_norm
