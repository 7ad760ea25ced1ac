"""Tempered sequential Monte Carlo (Del Moral et al. 2006), from one density to a narrower one.

Whole populations are evaluated at once, and separate modes keep their weights. Shapes: m particles
of d latents t, whose `Link`s give the parameters.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, final

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp

from credibly.errors import InputError
from credibly.posterior.distribution import Array, Index
from credibly.posterior.links import Link, by_target, spread_in_cells
from credibly.posterior.mixture import GaussianMixture
from credibly.runtime.threads import one_thread

LogDensity = Callable[[Array], Array]
"""From parameters (m, d) to logs (m,)."""

KEPT_SHARE = 0.5
"""Each rise in the power leaves the effective sample size at this share of the particles."""
MOST_STAGES = 60
MOVES, MOST_SWEEPS = 2.0, 24
"""After each rise, sweeps go on until a particle has made so many moves on average."""
FITTED = 4096
"""Particles to which a mixture is fitted."""


class Mixture(NamedTuple):
    """Gaussians with `weights` (c,), `means` (c, d) and Cholesky `factors` (c, d, d)."""

    weights: Array
    means: Array
    factors: Array

    @classmethod
    def fit(cls, t: Array, counts: Sequence[int], steps: int = 25) -> "Mixture":
        """By up to so many steps of EM, with ever more components while the BIC falls."""
        from sklearn import mixture  # slow to import
        from sklearn.exceptions import ConvergenceWarning

        t = t[:: math.ceil(len(t) / FITTED)]
        centre, spread = t.mean(axis=0), np.maximum(t.std(axis=0), 1e-150)
        z, fits = (t - centre) / spread, []
        white = np.linalg.cholesky(np.atleast_2d(np.cov(z.T)) + 1e-12 * np.eye(len(centre)))
        z = np.linalg.solve(white, z.T).T
        with one_thread(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for count in counts:
                model = mixture.GaussianMixture(
                    count, max_iter=steps, tol=2 / steps**2, random_state=0
                ).fit(z)
                fits.append((model.bic(z), model))
                if len(fits) > 2 and fits[-1][0] > fits[-2][0]:
                    break
        best, back = min(fits, key=lambda fit: fit[0])[1], spread[:, None] * white
        factors = back @ np.linalg.cholesky(best.covariances_)
        return cls(best.weights_, centre + best.means_ @ back.T, factors)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self._distribution().draw(rng.normal(size=(1, count, self.means.shape[1] + 1)))[0]

    def log_prob(self, t: Array) -> Array:
        return self._distribution().log_prob(t[None])[0]

    def _distribution(self) -> GaussianMixture:
        return GaussianMixture(self.weights[None], self.means[None], self.factors[None])


@final
@dataclass(frozen=True, eq=False)
class Population:
    """Particles `t` from base(θ) · weight(θ)^power, with the logs of both factors at each.

    `log_evidence` estimates the log of the mean of weight^power under the base.
    """

    log_base: LogDensity
    log_weight: LogDensity
    links: tuple[Link, ...]
    t: Array
    logs: Array
    power: float = 0.0
    log_evidence: float = 0.0

    @classmethod
    def start(
        cls,
        draws: Array,
        log_base: LogDensity,
        log_weight: LogDensity,
        links: tuple[Link, ...],
        rng: np.random.Generator,
    ) -> "Population":
        """From draws (m, d) of the base."""
        t = spread_in_cells(links, draws, rng)
        bare = cls(log_base, log_weight, links, t, np.empty(0))
        return replace(bare, logs=bare._evaluate(t))

    @property
    def theta(self) -> Array:
        return by_target(self.links, "__call__", self.t)

    def tempered(self, goal: float, rng: np.random.Generator) -> "Population":
        """Raise the power to `goal` in stages, resampling and moving the particles after each."""
        now = self
        for _ in range(MOST_STAGES):
            logs = now.logs[:, 1]
            if not np.isfinite(logs).any():
                raise InputError("no draw has any weight: the two densities do not overlap")
            rise = _largest_rise(logs[np.isfinite(logs)], goal - now.power)
            log_mean, picks = float(logsumexp(rise * logs)), _resampled(rise * logs, rng)
            now = replace(
                now,
                t=now.t[picks],
                logs=now.logs[picks],
                power=goal if goal - now.power - rise < 1e-9 else now.power + rise,
                log_evidence=now.log_evidence + log_mean - math.log(len(logs)),
            )
            now = now._mixed(Mixture.fit(now.t[::2], [1 if now.t.shape[1] > 6 else 6]), rng)
            if now.power == goal:
                return now
        raise InputError(f"sampling did not reach its target in {MOST_STAGES} stages")

    def multiplied(self, times: int, rng: np.random.Generator) -> "Population":
        """So many times the particles, each moved until it is nearly independent of its copies."""
        proposal = Mixture.fit(self.t, [1, 6, 24])
        copies = replace(self, t=np.tile(self.t, (times, 1)), logs=np.tile(self.logs, (times, 1)))
        return copies._mixed(proposal, rng, 1.5 * MOVES)

    def _mixed(
        self, proposal: Mixture, rng: np.random.Generator, moves: float = MOVES
    ) -> "Population":
        """Metropolis-Hastings sweeps: draws from the mixture, and differential evolution.

        The second adds a random share of the difference of two particles (ter Braak 2006), and so
        follows shapes that the mixture misses. Its short steps count for half a move.
        """
        t, logs, done, (m, d) = self.t.copy(), self.logs.copy(), 0.0, self.t.shape
        for sweep in range(MOST_SWEEPS):
            if is_local := sweep % 3 == 1:
                shares = 2.38 / math.sqrt(2 * d) * 10 ** rng.uniform(-1.2, 0, (m, 1))
                new, ratio = (
                    t + shares * (t[rng.permutation(m)] - t[rng.permutation(m)]),
                    np.zeros(m),
                )
            else:
                new = proposal.sample(m, rng)
                ratio = proposal.log_prob(t) - proposal.log_prob(new)
            found = self._evaluate(new)
            with np.errstate(invalid="ignore"):
                accepted = np.log(rng.random(m)) < (found - logs) @ [1, self.power] + ratio
            t[accepted], logs[accepted] = new[accepted], found[accepted]
            if (done := done + accepted.mean() / (1 + is_local)) > moves:
                break
        return replace(self, t=t, logs=logs)

    def _evaluate(self, t: Array) -> Array:
        """(m, 2): the base's log density in t, and the log weight; −∞ where the base has none."""
        logs, (low, high) = np.full((len(t), 2), -np.inf), np.transpose(self._limits)
        rows = np.flatnonzero(((t >= low) & (t <= high)).all(axis=1))
        if len(rows):
            theta = by_target(self.links, "__call__", t[rows])
            lower, upper = by_target(self.links, "cell", theta)
            slopes = by_target(self.links, "admit", theta)[1]  # dt/dθ, or a cell's length
            slopes += np.log(np.where(lower < upper, upper - lower, 1))
            logs[rows, 0] = self.log_base(theta) - slopes.sum(axis=1)
            if (kept := logs[rows, 0] > -np.inf).any():
                logs[rows[kept], 1] = self.log_weight(theta[kept])
        return np.where(np.isnan(logs), -np.inf, logs)

    @property
    def _limits(self) -> list[list[float]]:
        """Of t. Here a mass on a bound has only its own cell."""
        cells = (link.cell(np.array([link.low, link.high])) for link in self.links)
        return [[lower[0], upper[1]] for lower, upper in cells]


def _largest_rise(logs: Array, most: float) -> float:
    """The largest power, up to `most`, of these weights that keeps `KEPT_SHARE` of them."""

    def excess(log_rise: float) -> float:
        weights = np.exp(math.exp(log_rise) * (logs - logs.max()))
        return float(weights.mean() ** 2 / (weights**2).mean()) - KEPT_SHARE

    if excess(math.log(most)) >= 0:
        return most
    return min(most, math.exp(brentq(excess, -300, math.log(most), xtol=0.01)))


def _resampled(logs: Array, rng: np.random.Generator) -> Index:
    """Systematic resampling, in a random order."""
    total = np.exp(logs - logs.max()).cumsum()
    places = (np.arange(len(logs)) + rng.random()) / len(logs) * total[-1]
    return rng.permutation(total.searchsorted(places))
