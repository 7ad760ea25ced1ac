"""The eight tasks of Lueckmann et al. 2021 (arXiv:2101.04653), and their classifier two-sample
test.

DATA holds TASK.npz, with some `observed` vectors and `reference` draws from each exact posterior.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats
from scipy.special import expit

from credibly import Prior
from credibly.posterior import Array

Rng = np.random.Generator


@dataclass(frozen=True)
class Task:
    """θ is uniform in `box` on every axis, or else normal, or log-normal, with `mean` and `cov`."""

    simulate: Callable[[Array, Rng], Array]
    size: int
    box: tuple[float, float] | None = None
    mean: Array | None = None
    cov: Array | None = None
    is_log: bool = False

    @property
    def names(self) -> list[str]:
        return [f"theta{j + 1}" for j in range(self.size)]

    @property
    def bounds(self) -> dict[str, tuple[float, float | None]]:
        limits = (0.0, None) if self.is_log else self.box
        return dict.fromkeys(self.names, limits) if limits else {}

    @property
    def prior(self) -> Prior:
        if self.box:
            return Prior(dict.fromkeys(self.names, self.box))
        if self.is_log:
            laws = map(stats.lognorm, np.diag(self.cov) ** 0.5, [0] * self.size, np.exp(self.mean))
            return Prior(dict(zip(self.names, laws, strict=True)))
        return Prior(stats.multivariate_normal(self.mean, self.cov), names=self.names)

    def draw(self, count: int, rng: Rng) -> Array:
        if self.box:
            return rng.uniform(*self.box, (count, self.size))
        theta = rng.multivariate_normal(self.mean, self.cov, count)
        return np.exp(theta) if self.is_log else theta


def two_moons(theta: Array, rng: Rng) -> Array:
    angle, radius = (
        rng.uniform(-np.pi / 2, np.pi / 2, len(theta)),
        rng.normal(0.1, 0.01, len(theta)),
    )
    along, across = np.abs(theta.sum(axis=1)) / 2**0.5, (theta[:, 1] - theta[:, 0]) / 2**0.5
    return np.column_stack([radius * np.cos(angle) + 0.25 - along, radius * np.sin(angle) + across])


def gaussian_mixture(theta: Array, rng: Rng) -> Array:
    return theta + rng.choice([1, 0.1], (len(theta), 1)) * rng.normal(size=theta.shape)


def gaussian_linear(theta: Array, rng: Rng) -> Array:
    return theta + 0.1**0.5 * rng.normal(size=theta.shape)


def slcp(theta: Array, rng: Rng) -> Array:
    first, second, rho = theta[:, 2] ** 2, theta[:, 3] ** 2, np.tanh(theta[:, 4])
    cov = np.stack([first**2, rho * first * second, rho * first * second, second**2], axis=1)
    factor = np.linalg.cholesky(cov.reshape(-1, 2, 2) + 1e-6 * np.eye(2))
    return (theta[:, None, :2] + rng.normal(size=(len(theta), 4, 2)) @ factor.mT).reshape(-1, 8)


def bernoulli_glm(design: Array, theta: Array, rng: Rng) -> Array:
    chance = expit(theta @ design.T)
    return (rng.random(chance.shape) < chance) @ design


def integrate(slope: Callable[[Array], Array], start: Array, step: float, every: int) -> Array:
    """Ten states (10, ...), `every` Runge-Kutta steps apart."""
    states, x = [start], start
    for _ in range(9):
        for _ in range(every):
            a = slope(x)
            b = slope(x + step / 2 * a)
            c = slope(x + step / 2 * b)
            x = x + step / 6 * (a + 2 * b + 2 * c + slope(x + step * c))
        states.append(x)
    return np.array(states)


def sir(theta: Array, rng: Rng) -> Array:
    beta, gamma = theta.T

    def slope(logs: Array) -> Array:
        return np.array([-beta * np.exp(logs[1]), beta * np.exp(logs[0]) - gamma])

    start = np.log([[1 - 1e-6], [1e-6]]) * np.ones(len(theta))
    infected = np.exp(integrate(slope, start, 0.25, 68)[:, 1].T)
    return rng.binomial(1000, infected.clip(0, 1)).astype(float)


def lotka_volterra(theta: Array, rng: Rng) -> Array:
    alpha, beta, gamma, delta = theta.T

    def slope(logs: Array) -> Array:
        return np.array([alpha - beta * np.exp(logs[1]), delta * np.exp(logs[0]) - gamma])

    logs = integrate(slope, np.log([[30.0], [1.0]]) * np.ones(len(theta)), 0.02, 105)
    logs = logs.transpose(2, 1, 0).reshape(-1, 20).clip(np.log(1e-10), np.log(1e4))
    return np.exp(logs + 0.1 * rng.normal(size=logs.shape))


def tasks(data: Path) -> dict[str, Task]:
    difference = np.eye(9) - np.eye(9, k=-1)
    root = difference @ difference + np.diag(np.sqrt(np.arange(9) / 9))
    glm_cov = np.zeros((10, 10))
    glm_cov[0, 0], glm_cov[1:, 1:] = 2, np.linalg.inv(root.T @ root)
    spikes = partial(bernoulli_glm, np.load(data / "bernoulli_glm.npz")["design"].astype(float))
    rates = np.array([-0.125, -3, -0.125, -3])
    return {
        "two_moons": Task(two_moons, 2, (-1, 1)),
        "gaussian_mixture": Task(gaussian_mixture, 2, (-10, 10)),
        "gaussian_linear": Task(gaussian_linear, 10, None, np.zeros(10), 0.1 * np.eye(10)),
        "gaussian_linear_uniform": Task(gaussian_linear, 10, (-1, 1)),
        "slcp": Task(slcp, 5, (-3, 3)),
        "bernoulli_glm": Task(spikes, 10, None, np.zeros(10), glm_cov),
        "sir": Task(sir, 2, None, np.log([0.4, 0.125]), np.diag([0.25, 0.04]), True),
        "lotka_volterra": Task(lotka_volterra, 4, None, rates, 0.25 * np.eye(4), True),
    }


def c2st(reference: Array, draws: Array, seed: int = 0) -> float:
    """The held-out accuracy of two ReLU layers of 10·d units that tell the two samples apart.

    Both are standardised by the reference. One fifth tests, and a tenth of the rest stops the
    training.
    """
    from sklearn.model_selection import train_test_split
    from sklearn.neural_network import MLPClassifier

    X = (np.vstack([reference, draws]) - reference.mean(axis=0)) / reference.std(axis=0)
    y = np.repeat([0, 1], [len(reference), len(draws)])
    X, X_test, y, y_test = train_test_split(
        X.astype(np.float32), y, test_size=0.2, random_state=seed
    )
    sizes = (10 * X.shape[1],) * 2
    model = MLPClassifier(
        sizes, max_iter=1000, early_stopping=True, n_iter_no_change=30, random_state=seed
    )
    return float(model.fit(X, y).score(X_test, y_test))
