"""A learned likelihood q(x | θ): our network, with the parameters as inputs and the data as
targets.

It needs no correction for the proposals that drew θ, so all rounds train together (Papamakarios et
al. 2019, arXiv:1805.07226). Shapes: n simulations, m points θ, and T trials of k numbers in each x.
The trials of one x are independent, given θ.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, final

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import lars_path
from torch import Tensor

from credibly.estimators.examples import Examples
from credibly.estimators.inputs import Inputs
from credibly.estimators.inputs.arrays import ArrayCoder
from credibly.estimators.links import find_links
from credibly.estimators.neural.calibration import held_out, recalibrated
from credibly.estimators.neural.fitting import Problem
from credibly.estimators.neural.settings import filled_settings
from credibly.estimators.neural.targets import standardise
from credibly.estimators.scaling import robust_scale
from credibly.posterior import Array
from credibly.posterior.links import Link, by_target
from credibly.posterior.ties import Ties
from credibly.runtime.threads import torch_threads

_COMMON: dict[str, Any] = {
    "encoder": "mlp", "weights": "point", "members": 6, "precondition": True, "residual": True,
    "learning_rate": 0.02, "weight_decay": 0.05, "trend": 0.5, "batch_size": 96, "width": 20,
    "depth": 5, "components": 1,
}  # fmt: skip
NETWORKS: dict[str, dict[str, Any]] = {
    "Gaussian": {"head": "linear"},
    "correlated Gaussian": {},
    "small mixture": {"components": 3, "depth": 2, "learning_rate": 0.01, "weight_decay": 0.3},
    "mixture": {"components": 8},
}
"""From the simplest on: any mean and widths; any correlations too; then other shapes."""
KNEE = 4.0
"""Further than so many spreads from the simulations' middle, θ goes in by its logarithm."""
POINTS = 2048
"""Evaluated at a time."""
FAR = 1e8
"""In standardised data this stands for infinity."""
MOST_NEAR, POOL = 2400, 250
"""Of so many latest runs, the held-out ones are told apart from each other and so many more."""
WORST = 25.0
"""The most nats over the median that one held-out simulation can cost."""
COARSE = 0.08
"""Whole numbers are worth taking as discrete if one of them has this share of the runs."""
CHEAP = 40
"""Components times numbers that double the time of a step, and so halve the steps."""
GARROTE = 2.0
"""A linear coefficient within so many standard errors of zero is taken as zero."""


@dataclass(frozen=True, eq=False)
class Examined:
    """Simulations to learn from: `theta` (n, d), `x` (n, T, k), and which are `held` out (n,).

    `links` are θ's. `observed` (T, k) has a say in what kind of quantity each of the k numbers is.
    """

    theta: Array
    x: Array
    held: NDArray[np.bool_]
    links: tuple[Link, ...]
    observed: Array

    def standard(self, theta: Array) -> Array:
        """The latents (m, d) of some θ, in the units of the simulations'."""
        centre, scale = self._units
        return (by_target(self.links, "point", theta) - centre) / np.where(scale, scale, 1)

    def features(self, theta: Array) -> Array:
        z = self.standard(theta)
        inner = z.clip(-KNEE, KNEE)
        return inner + KNEE * np.arcsinh((z - inner) / KNEE)

    @cached_property
    def near(self) -> tuple[NDArray[np.intp], Array]:
        """The latest held-out simulations (r,), and θ (m, d) of their rounds that begin with
        theirs."""
        later = np.arange(len(self.theta) // 3, len(self.theta))[-MOST_NEAR:]
        held = later[self.held[later]]
        return held, self.theta[np.append(held, later[~self.held[later]][-POOL:])]

    @cached_property
    def trials(self) -> tuple[Array, Examples, NDArray[np.bool_]]:
        """θ, x and `held`, with a row for each trial."""
        n, count, k = self.x.shape
        examples = Examples(self.x.reshape(-1, k), np.ones(n * count))
        return self.theta.repeat(count, axis=0), examples, self.held.repeat(count)

    @cached_property
    def data_links(self) -> tuple[Link, ...]:
        """x's point masses and long tails. Of bounds only zero, since others may move with θ."""
        theta, examples, held = self.trials
        every = np.vstack([examples.y, self.observed])
        names = np.array([f"x{j}" for j in range(every.shape[1])])
        is_whole = (every == every.round()).all(axis=0)
        shares = np.array([Ties.of(column).counts.max() for column in every.T]) / len(every)
        discrete = dict(zip(names[is_whole].tolist(), shares[is_whole] > COARSE, strict=True))
        lows = np.where(every.min(axis=0) >= 0, 0, -np.inf)
        bounds = {str(name): (low, None) for name, low in zip(names, lows, strict=True)}
        rows, features = np.flatnonzero(~held), self.features(theta)
        return find_links(examples, rows, features, list(bounds), bounds, discrete)

    @cached_property
    def _units(self) -> Array:
        return np.transpose([robust_scale(t) for t in by_target(self.links, "point", self.theta).T])


class Likelihood(ABC):
    data: Examined
    name: str

    @abstractmethod
    def __call__(self, x: Array, theta: Array) -> Array:
        """log q(x | θ), up to a constant of each x, (r, m), for data (r, T, k) and points (m,
        d)."""

    @abstractmethod
    def log_prob(self, x: Array, theta: Array) -> Array:
        """log q (n,) of single trials (n, k), each at its own θ (n, d)."""

    @cached_property
    def contrasts(self) -> Array:
        """(r, m): log q of each held-out x at the θ of `Examined.near`, less that at its own."""
        held, pool = self.data.near
        logs = self(self.data.x[held], pool)
        return logs - np.diag(logs)[:, None]

    @cached_property
    def losses(self) -> Array:
        """The NLL of each held-out simulation."""
        theta, examples, held = self.data.trials
        logs = self.log_prob(examples.y[held], theta[held])
        losses = -logs.reshape(-1, self.data.x.shape[1]).sum(axis=1)
        return np.fmin(losses, np.median(losses) + WORST)


@final
class LinearLikelihood(Likelihood):
    """Each number's latent is Gaussian about a linear function of θ and of the numbers before it.

    The coefficients are sparse, by Breiman's (1995) garrote. It learns from the runs from `first`
    on.
    """

    name = "linear Gaussian"

    def __init__(self, data: Examined, first: int = 0, with_held: bool = False) -> None:
        self.data, (theta, examples, held) = data, data.trials
        rows = (~held | with_held) & (np.arange(len(held)) >= first * data.x.shape[1])
        d = theta.shape[1]
        z = np.hstack([data.standard(theta[rows]), self._latents(examples.y[rows], True)[0]])
        self.centre, z = z.mean(axis=0), z - z.mean(axis=0)
        self.whiten = np.eye(z.shape[1])[:, d:]
        for j, column in enumerate(self.whiten.T, d):  # z · column is to be standard normal
            column[:j] = -_garrote(z[:, :j], z[:, j])
            freedom = max(len(z) - int(np.count_nonzero(column)), 1)
            column /= np.linalg.norm(z @ column) / math.sqrt(freedom) + 1e-9 * z[:, j].std() + 1e-99

    def __call__(self, x: Array, theta: Array) -> Array:
        d = theta.shape[1]
        own = (self._latents(x, False)[0] - self.centre[d:]) @ self.whiten[d:]  # (r, T, k)
        means = (self.centre[:d] - self.data.standard(theta)) @ self.whiten[:d]
        return own.sum(axis=1) @ means.T - x.shape[1] / 2 * (means**2).sum(axis=1)

    def log_prob(self, x: Array, theta: Array) -> Array:
        t, log_slopes = self._latents(x, True)
        e = (np.hstack([self.data.standard(theta), t]) - self.centre) @ self.whiten
        log_scales = np.log(np.diag(self.whiten[theta.shape[1] :]) / math.sqrt(2 * math.pi))
        return (log_slopes + log_scales - e**2 / 2).sum(axis=1)

    def _latents(self, x: Array, at_random: bool) -> tuple[Array, Array]:
        """A point in each value's cell, and the log of the cell's length, or else of dt/dx."""
        x, log_slopes = by_target(self.data.data_links, "admit", x)
        lower, upper = by_target(self.data.data_links, "cell", x)
        places = np.random.default_rng(0).random(x.shape) if at_random else 0.5
        log_lengths = np.log(np.where(lower < upper, upper - lower, 1))
        return lower + places * (upper - lower), log_slopes + log_lengths


def _garrote(x: Array, y: Array) -> Array:
    """Least squares β, each times 1 − (GARROTE / t)² or 0, where the columns are uncorrelated."""
    beta = np.linalg.lstsq(x, y)[0]
    variance = np.sum((y - x @ beta) ** 2) / max(len(y) - len(beta), 1)
    unit = y.std() or 1.0
    alpha = GARROTE**2 * variance / unit**2 / len(y)
    if alpha < 1e-6:  # LARS would lose its digits, and nothing is to be gained
        return np.asarray(beta, float)
    shares = lars_path(
        x * beta / unit, y / unit, alpha_min=alpha, method="lasso", return_path=False
    )
    return beta * shares[2]


@final
class NeuralLikelihood(Likelihood):
    """An ensemble of one of the `NETWORKS`, after about so many `steps` of training."""

    def __init__(self, data: Examined, name: str, steps: int, seed: int) -> None:
        self.data, self.name, (theta, examples, is_held) = data, name, data.trials
        rows, held = np.flatnonzero(~is_held), np.flatnonzero(is_held)
        inputs = Inputs(ArrayCoder([theta.shape[1]]), data.features(theta))
        problem = Problem(inputs, examples, data.data_links, rows, held, seed, None, "cpu", None)
        options = _COMMON | NETWORKS[name]
        steps = math.ceil(steps / (1 + (options["components"] - 1) * data.x.shape[2] / CHEAP))
        batches = max(1, round(len(rows) / options["batch_size"]))
        settings = filled_settings(options | {"epochs": math.ceil(steps / batches)}, len(rows))
        trained = problem.train(settings, "Likelihood")
        self.network = trained.network
        self.targets = recalibrated(trained.targets, [held_out(problem, trained, settings, held)])

    def __call__(self, x: Array, theta: Array) -> Array:
        """It is the mean of the members' logs, in which their errors cancel and their widths
        stay."""
        (r, trials, k), parts = x.shape, []
        origin = self.targets.to_targets(np.zeros((r * trials, theta.shape[1])))
        wide = replace(origin, scale=FAR * origin.scale)  # else sharp data would be clipped
        at_origin = FAR * standardise(x.reshape(-1, k), wide)[0]
        size = max(1, min(POINTS, 16 * POINTS // len(at_origin)))
        for first in range(0, len(theta), size):
            features = self.data.features(theta[first : first + size])
            shifts = (self.targets.to_targets(features).centre - origin.centre[0]) / origin.scale[0]
            u = at_origin[:, None] - np.tile(shifts, at_origin.shape[1] // k)  # (r T, m, ·)
            parts.append(
                self._members(features, u.clip(-FAR, FAR))
                .mean(0)
                .view(r, trials, -1)
                .sum(1)
                .numpy()
            )
        return np.hstack(parts).astype(float)

    def log_prob(self, x: Array, theta: Array) -> Array:
        features = self.data.features(theta)
        u, log_slopes = standardise(x, self.targets.to_targets(features))
        logs = self._members(features, u[None])[:, 0]
        return logs.logsumexp(0).numpy() - math.log(len(logs)) + log_slopes

    @torch.no_grad()
    def _members(self, features: Array, u: Array) -> Tensor:
        """Each member's log likelihood (M, r, m) of standardised data (r, m, ·)."""
        given, data, widen = (
            torch.from_numpy(a).float() for a in (features, u, self.targets.widen)
        )
        with torch_threads(1):
            outputs = self.network(self.network.encode(given))[:, None].expand(-1, len(u), -1, -1)
            return self.network.head.log_likelihood(outputs, data, widen)
