"""Another prior, by importance weights."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import final

import numpy as np
from scipy.special import log_ndtr, ndtr

from credibly.errors import InputError
from credibly.posterior.distribution import (
    Array,
    Distribution,
    Index,
    Moments,
    scatter,
    some_targets,
)
from credibly.posterior.named import Formula
from credibly.posterior.samples import Samples
from credibly.posterior.sobol import even_noise
from credibly.posterior.support import Bounds, Support, limits

POOL = 2**14
FEWEST_EFFECTIVE = 100
"""Or a quarter of the stored samples, if that is fewer."""
STEPS = (0.3, 0.05, 0.005)
"""The lengths of a draw's Metropolis steps, in the parent's standard normal noise."""


def narrowed(names: Sequence[str], old: Bounds, new: Bounds | None, draws: Array) -> Support:
    """The ranges within both bounds, scaled by some typical draws (m, d)."""
    (old_low, old_high), (new_low, new_high) = limits(names, old), limits(names, new)
    low, high = np.maximum(old_low, new_low), np.minimum(old_high, new_high)
    for j in np.flatnonzero(low >= high)[:1]:
        raise InputError(f"the new bounds of {names[j]} lie outside the present ones")
    pairs = dict(zip(names, zip(low, high, strict=True), strict=True))
    return Support.of(draws.clip(low, high), names, pairs)


@final
@dataclass(frozen=True, eq=False)
class Reweighting:
    """Gives the reweighted distributions of some of a batch's `rows`, or refuses them.

    It keeps the chunk that it makes first, which for a few rows is the only one.
    """

    source: Callable[[Index], Distribution]
    rows: Index
    names: Sequence[str]
    log_ratio: Formula | None
    support: Support
    kept: dict[bytes, Distribution] = field(default_factory=dict)

    def __call__(self, rows: Index) -> Distribution:
        part = self.kept.get(rows.tobytes()) or self._checked(rows)
        if not self.kept:
            self.kept[rows.tobytes()] = part
        return part

    def _checked(self, rows: Index) -> Distribution:
        part = Reweighted(self.source(rows), self.log_weight, self.support)
        count = part.pool.shape[1]
        for i in np.flatnonzero(part.effective < min(FEWEST_EFFECTIVE, count / 4))[:1]:
            raise InputError(
                f"the new prior leaves the row at index {np.argmax(self.rows == rows[i])} an "
                f"effective sample size of {part.effective[i]:.0f} out of {count:,}; it is too "
                "narrow or too far from this posterior, so widen it or fit a model under it"
            )
        return part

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


@final
class Reweighted(Distribution):
    """Some `columns` of q(y) w(y) / Z, for a parent q.

    Z, the moments and the quantiles are weighted sums over a pool: the parent's stored samples,
    or else its draws at Sobol points.
    """

    def __init__(
        self, parent: Distribution, log_weight: Callable[[Array], Array], support: Support
    ) -> None:
        self.parent, self.log_weight, self.support = parent, log_weight, support
        self.columns = list(range(len(support.ranges)))
        stored = parent.stored
        self.steps = STEPS if stored is None else ()
        self.pool = parent.draw(even_noise(parent.noise_size, POOL)) if stored is None else stored
        self.logs = log_weight(self.pool)
        top = self.logs.max(axis=1, keepdims=True)
        self.weights = np.exp(self.logs - np.where(np.isfinite(top), top, 0))
        total = np.maximum(self.weights.sum(axis=1, keepdims=True), 1)  # 0 if all are cut
        self.weights /= total
        self.log_norm = top + np.log(total / self.pool.shape[1])
        squares = np.einsum("nm,nm->n", self.weights, self.weights)
        self.effective = 1 / np.where(squares, squares, np.inf)

    @property
    def noise_size(self) -> int:
        return 1 + len(self.steps) * (self.parent.noise_size + 1)

    def draw(self, noise: Array) -> Array:
        """A point of the pool by its weight, and then a few Metropolis steps so that none repeats.

        The proposal √(1 − β²) ε + β η keeps the parent, so only the weights decide on it.
        """
        noise = np.broadcast_to(noise, (len(self.pool), *noise.shape[1:]))
        picks = np.array(list(map(_reaching, self.weights, ndtr(noise[..., 0]))))
        rows = np.arange(len(picks))[:, None]
        y, logs = self.pool[rows, picks], self.logs[rows, picks]
        if self.steps:
            here = even_noise(self.parent.noise_size, POOL)[0, picks]
            fresh = np.split(noise[..., 1:], len(self.steps), axis=-1)
            for step, own in zip(self.steps, fresh, strict=True):
                there = np.sqrt(1 - step**2) * here + step * own[..., 1:]
                proposed = self.parent.draw(there)
                found = self.log_weight(proposed)
                moves = log_ndtr(own[..., 0]) < found - logs
                here[moves], y[moves], logs[moves] = there[moves], proposed[moves], found[moves]
        return y[..., self.columns]

    def moments(self) -> Moments:
        values = some_targets(self.pool, self.columns)
        mean = np.einsum("nm,nmd->nd", self.weights, values)
        return Moments(mean, scatter(self.weights, values - mean[:, None]))

    def log_prob(self, y: Array) -> Array:
        if len(self.columns) < self.pool.shape[2]:
            draws = self.draw(even_noise(self.noise_size))
            return Samples(draws, self.support.select(self.columns)).log_prob(y)
        y = y[..., np.argsort(self.columns)]
        return self.parent.log_prob(y) + self.log_weight(y) - self.log_norm

    def cdf(self, y: Array) -> Array:
        mass = np.empty(y.shape)
        for i, j in np.ndindex(len(y), y.shape[2]):
            values, weights = self._ordered(i, j)
            below = np.append(0, np.cumsum(weights))
            mass[i, :, j] = below[np.searchsorted(values, y[i, :, j], side="right")] / below[-1]
        return mass

    def quantile(self, levels: Array) -> Array:
        out = np.empty((len(self.pool), len(levels), len(self.columns)))
        for i, j in np.ndindex(len(out), out.shape[2]):
            values, weights = self._ordered(i, j)
            out[i, :, j] = values[_reaching(weights, levels)]
        return out

    def marginal(self, columns: Sequence[int]) -> "Reweighted":
        chosen = copy(self)
        chosen.columns = [self.columns[j] for j in columns]
        return chosen

    def _ordered(self, row: int, column: int) -> tuple[Array, Array]:
        values = self.pool[row, :, self.columns[column]]
        order = np.argsort(values)
        return values[order], self.weights[row, order]


def _reaching(weights: Array, levels: Array) -> Index:
    """Where the running sum of the weights first reaches each level; never at a weight of 0."""
    total = np.cumsum(weights)
    return np.searchsorted(total, np.maximum(levels * total[-1], 1e-300))
