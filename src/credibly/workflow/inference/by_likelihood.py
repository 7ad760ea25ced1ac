"""Sequential neural likelihood estimation: posterior ∝ prior · P(works | θ) · q."""

import math
from typing import final

import numpy as np
from scipy.linalg import qr
from scipy.stats import rankdata

from credibly.posterior import Array
from credibly.posterior.smc import Population
from credibly.runtime.threads import one_thread
from credibly.workflow.inference.compressor import Compressor
from credibly.workflow.inference.estimate import Estimate, Question, is_held
from credibly.workflow.inference.likelihood import (
    Examined,
    Likelihood,
    NeuralLikelihood,
)
from credibly.workflow.inference.simulations import Runs
from credibly.workflow.inference.stacking import PILOT_STEPS, Product, steps

POWER = 0.6
"""Proposals are prior · q^POWER: wider than the posterior, so that an early error is mended."""
PARTICLES, FINAL_PARTICLES = 1024, 4096
EXCHANGEABLE = 5.0
"""Parts of x are no trials if their place shows in a correlation of so many standard errors."""
FEWEST_FAILURES = 3


@final
class ByLikelihood(Estimate):
    """The observation itself did not fail, so the chance of that is a factor of its likelihood."""

    @one_thread()
    def __init__(self, question: Question, runs: Runs, final: bool) -> None:
        self.question, self.runs = question, runs[runs.worked]
        self.compressor = None if question.is_short else Compressor(question, self.runs)
        ways = [self.compressor.data] if self.compressor else _ways(question, self.runs)
        self.likelihood = Product.learn(ways, final, question.seed)
        self.data, name = self.likelihood.parts[0].data, self.likelihood.parts[0].name
        self.success = _success(question, runs)
        self.description = f"a learned likelihood ({name})"
        if (trials := self.data.x.shape[1]) > 1:
            self.description += f", of {trials} independent trials"
        if self.compressor:
            self.description += f", of {self.data.x.shape[2]} compressed summaries"
        self._population: Population | None = None

    @one_thread()
    def propose(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        theta = self._tempered(POWER, max(count, PARTICLES), rng).theta[:count]
        return theta, np.full((2, theta.shape[1]), np.nan)

    @one_thread()
    def sample(self, count: int, rng: np.random.Generator) -> Array:
        self._population = found = self._tempered(1.0, min(count, FINAL_PARTICLES), rng)
        if count > FINAL_PARTICLES:
            found = found.multiplied(math.ceil(count / FINAL_PARTICLES), rng)
        return found.theta[:, self.question.columns]

    def predictive(self, count: int, rng: np.random.Generator) -> Array:
        return (self._population or self._tempered(1.0, PARTICLES, rng)).theta[:count]

    def ranks(self, rng: np.random.Generator) -> Array:
        """Among the later simulations' θ, each weighted by its likelihood of the held-out x.

        That is the posterior of which θ gave it, so a right likelihood makes these ranks uniform.
        """
        data, (held, pool) = self.data, self.data.near
        logs = self.likelihood(data.x[held], pool)
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        pool, truth = (each[:, self.question.columns] for each in (pool, data.theta[held, :]))
        below = np.einsum("nm,nmd->nd", weights, pool < truth[:, None])
        tied = np.einsum("nm,nmd->nd", weights, pool == truth[:, None])
        return below + tied * rng.random(tied.shape)

    def summarise(self, x: Array) -> Array:
        return self.compressor.summarise(x) if self.compressor else x.reshape(len(x), -1)

    def _tempered(self, power: float, count: int, rng: np.random.Generator) -> Population:
        prior, links = self.question.prior, self.question.links
        start = Population.start(prior.sample(count, rng), prior.log_prob, self._log, links, rng)
        return start.tempered(power, rng)

    def _log(self, theta: Array) -> Array:
        found = self.likelihood(self.data.observed[None], theta)[0]
        return found + self.success(np.ones((1, 1, 1)), theta)[0] if self.success else found


def _ways(question: Question, runs: Runs) -> list[Examined]:
    """x as independent trials, if it may be such; and x whole."""
    flat, observed = runs.x.reshape(len(runs), -1), question.observed.ravel()
    size = len(observed)
    shapes = [(size // k, k, False) for k in range(1, size) if size % k == 0]
    if question.observed.ndim == 2:  # the trials may be its columns
        shapes.append((question.observed.shape[1], len(question.observed), True))
    if len(_independent_columns(flat)) < size:  # a copy of a number is no further trial
        shapes = []
    ways: list[Examined] = []
    for trials, k, is_last in [*shapes, (1, size, False)]:
        every = np.vstack([flat, observed])
        every = every.reshape(-1, k, trials).mT if is_last else every.reshape(-1, trials, k)
        if trials == 1 or (not ways and _exchangeable(every[:-1], runs.theta)):
            every = every[..., _independent_columns(every[:-1].reshape(-1, k))]
            ways.append(Examined(runs.theta, every[:-1], is_held(runs), question.links, every[-1]))
    return ways


def _exchangeable(x: Array, theta: Array) -> bool:
    """Whether a trial's rank among its fellows in x (n, T, k) depends on neither its place nor
    θ."""
    ranks = rankdata(x, axis=1).reshape(len(x), -1) - (x.shape[1] + 1) / 2
    scores = rankdata(theta, axis=0) / len(theta) - 0.5
    terms = np.column_stack([np.ones(len(theta)), scores, scores**2 - 1 / 12])
    errors = np.sqrt((terms**2).T @ ranks**2)
    return bool((np.abs(terms.T @ ranks) <= EXCHANGEABLE * errors).all())


def _independent_columns(x: Array) -> list[int]:
    """Those that are neither constant nor a linear function of others, and so have a density."""
    offsets = x - x.mean(axis=0)
    spreads = np.where(np.ptp(x, axis=0) > 0, offsets.std(axis=0), np.inf)
    _, triangle, order = qr(offsets / spreads, mode="economic", pivoting=True)
    rank = np.sum(np.abs(np.diag(triangle)) > 1e-6 * math.sqrt(len(x)))
    return sorted(order[: max(rank, 1)].tolist())


def _success(question: Question, runs: Runs) -> Likelihood | None:
    """The chance that a run works. Once a call of several θ has raised, only lone θ are fair."""
    if (runs.raised & ~runs.is_alone).any():
        runs = runs[runs.is_alone]
    if min(runs.worked.sum(), (~runs.worked).sum()) < FEWEST_FAILURES:
        return None
    worked = runs.worked.astype(float)[:, None, None]
    data = Examined(runs.theta, worked, is_held(runs), question.links, np.ones((1, 1)))
    return NeuralLikelihood(data, "Gaussian", 2 * steps(PILOT_STEPS, len(runs)), question.seed)
