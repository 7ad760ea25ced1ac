"""From predicted quantiles to a proper density, calibrated on held-out rows.

Each of a row's m sorted quantiles q becomes a Gaussian kernel, and three wide Gaussians about their
mean make the tails. With s the quantiles' standard deviation, g the gap between neighbours, and v
a quantile's disagreement, which is its variance over the bags,

    kernel mean = q̄ + stretch · (q − q̄),     kernel variance = (a g)² + (b s)² + c² + d² v,
    tail variance = k² ((1 + b²) s² + c² + d² v̄),   for k in TAILS.

Those five numbers, the tails' weights and two that tilt the kernels' weights towards the ends
maximise the likelihood of the held-out rows, under a weak prior that matters for few rows.
d is then lowered, by half at most, because a new row gets the mean of more bags than those did.
Where the held-out rows cannot show a disagreement, there is no d.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from credibly.estimators.bagging.base import OPTIMISM
from credibly.posterior import Array
from credibly.runtime.threads import blas_threads

TAILS, LEAST_TAILS = np.array([1.2, 3.0, 10.0]), np.array([1.0, 1.2, 1.5])
# log stretch, log a, log b, log c, the two tilts, and the tails' log weights.
PRIOR_MEAN = np.array([0.0, 0.0, -1.5, -1.5, 0.0, 0.0, -3.0, -5.0, -8.0])
PRIOR_WIDTH = np.array([0.5, 0.5, 1.5, 1.5, 0.5, 0.5, 1.0, 1.0, 1.0])
D, D_MEAN, D_WIDTH = len(PRIOR_MEAN), 0.0, 0.7
"""The place of log d, which follows those numbers if there is one, and its prior."""


class Kernels(NamedTuple):
    """Weights (c,), and means and variances (n, c), of c = m + 3 Gaussians."""

    weights: Array
    means: Array
    variances: Array


class Pooled(NamedTuple):
    """What the bags that hold each row out predict for it.

    Attributes:
        quantiles, disagreement: the mean and the variance (n, m) of their sorted quantiles.
        surplus: how much more of that variance is left in their mean than in the mean of all bags.
    """

    quantiles: Array
    disagreement: Array | None = None
    surplus: float = 0.0


class KernelLayout:
    """What smoothing needs of sorted quantiles and their disagreement (n, m).

    c is in multiples of `unit`. Tails that are usually wider than `widest` shrink to `LEAST_TAILS`.
    """

    def __init__(
        self,
        quantiles: Array,
        unit: float,
        disagreement: Array | None = None,
        widest: float = np.inf,
    ) -> None:
        n, m = quantiles.shape
        self.centre = quantiles.mean(axis=1, keepdims=True)
        self.offsets = np.concatenate([quantiles - self.centre, np.zeros((n, len(TAILS)))], axis=1)
        gaps = np.gradient(quantiles, axis=1) if m > 1 else np.zeros((n, 1))
        self.gaps = np.concatenate([gaps**2, np.zeros((n, len(TAILS)))], axis=1)
        self.spread, self.unit = quantiles.var(axis=1, keepdims=True), unit**2
        tails = np.clip(widest / unit, LEAST_TAILS, TAILS)
        self.reach = np.append(np.ones(m), tails**2)
        self.is_tail = np.arange(m + len(TAILS)) >= m
        self.even = np.where(self.is_tail, 0, -np.log(m))
        places = (2 * np.arange(m) + 1) / m - 1
        self.tilts = np.zeros((2 + len(TAILS), m + len(TAILS)))
        self.tilts[:2, :m], self.tilts[2:, m:] = (places**2, places**8), np.eye(len(TAILS))
        self.disagreement = None
        if disagreement is not None:
            self.disagreement = np.hstack(
                [disagreement, np.outer(disagreement.mean(axis=1), tails**2)]
            )

    def kernels(self, theta: Array) -> Kernels:
        a, b, c = np.exp(2 * theta[1:4])
        variances = a * self.gaps + self.reach * ((b + self.is_tail) * self.spread + c * self.unit)
        if self.disagreement is not None:
            variances += np.exp(2 * theta[D]) * self.disagreement
        means = self.centre + np.exp(theta[0]) * self.offsets
        return Kernels(softmax(self.even + theta[4:D] @ self.tilts), means, variances)

    def loss(self, theta: Array, y: Array, weights: Array) -> tuple[float, Array]:
        """The weighted negative log-likelihood of y (n,), up to a constant, and its gradient."""
        shares, means, variances = self.kernels(theta)
        pull = (y[:, None] - means) / variances
        distance = pull**2 * variances
        terms = np.exp(-np.minimum(distance, 200) / 2) * shares / np.sqrt(variances)
        density = terms.sum(axis=1)
        credit = terms * (weights / density)[:, None]
        credit[distance.min(axis=1) > 200] = 0  # a wild outlier, which no kernel may chase
        by_variance = credit * (distance - 1) / variances
        by_row = by_variance @ self.reach
        parts = [
            np.vdot(by_variance, self.gaps),
            by_row @ self.spread[:, 0],
            by_row.sum() * self.unit,
        ]
        gradient = [
            np.exp(theta[0]) * np.vdot(credit * pull, self.offsets),
            *np.exp(2 * theta[1:4]) * parts,
            *self.tilts @ (credit.sum(axis=0) - credit.sum() * shares),
        ]
        if self.disagreement is not None:
            gradient.append(np.exp(2 * theta[D]) * np.vdot(by_variance, self.disagreement))
        return float(-weights @ np.log(density)), -np.array(gradient)


@dataclass(frozen=True)
class Smoothing:
    """The fitted numbers; `unit` is the typical error of the quantiles' mean."""

    theta: Array
    unit: float
    widest: float = np.inf

    @classmethod
    def fit(cls, pooled: Pooled, y: Array, weights: Array, widest: float = np.inf) -> "Smoothing":
        """Calibrate on what was predicted for held-out targets (n,)."""
        quantiles, disagreement, surplus = pooled
        unit = max(float(np.quantile(np.abs(y - quantiles.mean(axis=1)), 0.68)), 1e-6)
        shape = KernelLayout(quantiles, unit, disagreement, widest)
        shares, count = weights / weights.sum(), weights.sum() ** 2 / (weights @ weights)
        mean, width = PRIOR_MEAN, PRIOR_WIDTH
        if disagreement is not None:
            mean, width = np.append(mean, D_MEAN), np.append(width, D_WIDTH)

        def objective(theta: Array) -> tuple[float, Array]:
            loss, gradient = shape.loss(theta, y, shares)
            excess = (theta - mean) / width
            return loss + excess @ excess / (2 * count), gradient + excess / width / count

        limits = np.stack([mean - 6, mean + 6], axis=1)
        options = {"maxiter": 40, "ftol": 1e-5}
        # Threads slow down sums this small, and would make their rounding depend on the machine.
        with blas_threads(1):
            found = minimize(objective, mean, jac=True, bounds=limits, options=options)
        found.x[:4] += np.log1p(OPTIMISM / count) / 2
        if disagreement is not None:
            factor = np.exp(2 * found.x[D]) * (1 + OPTIMISM / count)
            found.x[D] = np.log(max(factor - surplus, factor / 4)) / 2
        return cls(found.x, unit, widest)

    def __call__(self, quantiles: Array) -> Kernels:
        """The kernels for each bag's sorted quantiles (n, bags, m)."""
        disagreement = quantiles.var(axis=1, ddof=1) if len(self.theta) > D else None
        return KernelLayout(quantiles.mean(axis=1), self.unit, disagreement, self.widest).kernels(
            self.theta
        )
