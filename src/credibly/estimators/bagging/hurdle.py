"""A distribution in two parts: the common rows', and that of rare rows with its chance.

DDR's windows each hold a sixteenth of the rows or more, so they cannot see a value that is rarer.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

from credibly.estimators.bagging.base import Task
from credibly.estimators.bagging.members import Learner, Members
from credibly.estimators.bagging.resorting import Ensemble, Median
from credibly.estimators.bagging.smoothing import Kernels
from credibly.posterior import Array, Distribution
from credibly.posterior.kernels import normal_cdf
from credibly.posterior.links import Link
from credibly.posterior.truncated import linked_mixture

FAR, MOST_RARE, LEAST_STAKE = 4.0, 0.06, 0.3
"""Rows are rare if they lie so many spreads from the median, are at most this share of the rows,
and yet make this share of the absolute error."""


def rare_rows(task: Task, root: Median, link: Link) -> NDArray[np.bool_]:
    """(n,): the rare rows, if there are any that matter."""
    held, rare = task.bagging.held, np.zeros(len(task.y), bool)
    medians = root.members.held_out(task.X, task.bagging)
    residuals = root.z[held] - medians
    is_far = np.abs(residuals) > FAR * np.quantile(np.abs(residuals), 0.68)
    errors = np.abs(task.y[held] - link(root.centre + root.scale * medians))
    errors *= task.bagging.weights[held]
    is_far &= errors > FAR * errors.mean()
    if is_far.sum() > 1 and is_far.mean() <= MOST_RARE:
        rare[held] = is_far & (errors[is_far].sum() > LEAST_STAKE * errors.sum())
    return rare


@dataclass(frozen=True)
class Gaussian:
    """The same kernel for every row: that of an atom, or of too few rows to learn from."""

    mean: float
    variance: float
    row_size = 1

    @classmethod
    def fit(cls, t: Array, weights: Array, least: float) -> "Gaussian":
        mean = float(np.average(t, weights=weights))
        return cls(mean, max(float(np.average((t - mean) ** 2, weights=weights)), least**2))

    def __call__(self, X: Array) -> Kernels:
        ones = np.ones((len(X), 1))
        return Kernels(ones[0], self.mean * ones, self.variance * ones)


@dataclass(frozen=True)
class Chance:
    """That a row is rare: the members' estimate of it, after Platt's scaling on held-out rows."""

    members: Members
    usual: float
    slope: float = 1.0
    intercept: float = 0.0

    @classmethod
    def fit(cls, task: Task, learner: Learner, rare: NDArray[np.bool_]) -> "Chance":
        held, bagging = task.bagging.held, task.bagging
        weights, signs = bagging.weights[held], 2.0 * rare[held] - 1
        usual = float(np.average(rare[held], weights=weights))
        members = learner.fit(task.X, (rare - usual) / np.sqrt(usual), bagging, "mean")
        odds = cls(members, usual)._log_odds(members.held_out(task.X, bagging))

        def loss(x: Array) -> float:
            fit = weights @ log_expit(signs * (logit(usual) + x[0] * odds + x[1]))
            return float(x @ x / 8 - fit) / len(held)  # the prior keeps separable rows finite

        best = minimize(loss, np.zeros(2), bounds=[(0, None), (None, None)], tol=1e-9)
        return cls(members, usual, *best.x.tolist())

    def __call__(self, X: Array) -> Array:
        odds = self._log_odds(self.members.mean(X))
        return expit(logit(self.usual) + self.slope * odds + self.intercept)

    def _log_odds(self, predicted: Array) -> Array:
        """Over the usual ones. A least-squares estimate can leave [0, 1], so it is eased in."""
        chance, soft = self.usual + np.sqrt(self.usual) * predicted, self.usual / 4
        inside = (soft * np.logaddexp(0, np.maximum(x / soft, -30)) for x in (chance, 1 - chance))
        return np.log(np.divide(*inside)) - logit(self.usual)


@dataclass(frozen=True)
class Hurdle:
    """y = link(t), with t from the `rare` part by its `chance`, and else from the `common` one.

    If `folded`, the part of a kernel that lies past a limit is mirrored back. Truncation alone
    would halve the density there, where the kernels end.
    """

    link: Link
    common: Ensemble | Gaussian
    rare: Ensemble | Gaussian | None = None
    chance: Chance | None = None
    folded: bool = False

    @property
    def row_size(self) -> int:
        return self.common.row_size + (self.rare.row_size if self.rare else 0)

    def kernels(self, X: Array) -> Kernels:
        """Of t. The weights are (n, c) too."""
        parts = [self.common(X), *([self.rare(X)] if self.rare else [])]
        chance = self.chance(X) if self.chance else np.zeros(len(X))
        weights = map(np.outer, (1 - chance, chance), (part.weights for part in parts))
        _, means, variances = zip(*parts, strict=True)
        return Kernels(np.hstack(list(weights)), np.hstack(means), np.hstack(variances))

    def __call__(self, X: Array) -> Distribution:
        weights, means, variances = self.kernels(X)
        scales = np.sqrt(variances)
        if self.folded:
            low, high = self.link.limits
            is_low = means - low < high - means
            inside = normal_cdf(np.minimum(means - low, high - means) / scales)
            weights = np.hstack([weights * inside, weights * (1 - inside)])
            means, scales = (
                np.hstack([means, 2 * np.where(is_low, low, high) - means]),
                np.tile(scales, 2),
            )
        return linked_mixture(weights, means[..., None], scales[..., None, None], [self.link])
