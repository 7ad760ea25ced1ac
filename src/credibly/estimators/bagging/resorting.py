"""Divisive data re-sorting (Polar & Poluektov, arXiv:2104.01714): many quantile models."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly.estimators.bagging.base import Task, stray_limit
from credibly.estimators.bagging.members import Learner, Members
from credibly.estimators.bagging.smoothing import Kernels, Pooled, Smoothing
from credibly.estimators.scaling import robust_scale
from credibly.estimators.splits import Rows
from credibly.ka.bags import Bag, Bagging
from credibly.ka.refinement import Objective
from credibly.posterior import Array
from credibly.posterior.links import Link

HALVES = np.array([0, 0.5])
WIDEST_WARPED = 0.7
"""A tail that is much wider in a logarithm would rule the variance, however little it weighs."""
CALIBRATION_ROWS = 2000
LEAST_COMPARED = 0.1
"""The bags' disagreement counts only if several of them hold out this share of those rows."""


@dataclass(frozen=True)
class Resorting:
    """Halve the rows `depth` times, and fit a member at each of `windows` places in the order."""

    learner: Learner
    records: Any
    y: Array
    goal: Objective
    depth: int
    windows: int

    def __call__(self, bag: Bag, root: Any) -> list[Any]:
        """The windows' members, from the lowest to the highest."""
        members, blocks = [root], [self._sorted(bag, root)]
        for _ in range(self.depth):
            halves = [half for block in blocks for half in _windows(block, HALVES, 0.5)]
            members = [self._refit(members[i // 2], half) for i, half in enumerate(halves)]
            blocks = list(map(self._sorted, halves, members))
        rows = np.concatenate([block.rows for block in blocks])
        weights = np.concatenate([block.weights for block in blocks])
        order, width = replace(bag, rows=rows, weights=weights), 1 / len(blocks)
        starts = np.linspace(0, 1 - width, self.windows)
        nearest = [members[round(start / width)] for start in starts]
        return list(map(self._refit, nearest, _windows(order, starts, width)))

    def _refit(self, parent: Any, block: Bag) -> Any:
        return self.learner.refit(parent, self.records, self.y, block, self.goal)

    def _sorted(self, block: Bag, member: Any) -> Bag:
        """In the order of the residuals. Ties, as a flexible member leaves, fall at random."""
        shuffle = block.rng.permutation(len(block.rows))
        residuals = self.y[block.rows] - member(self.records, block.rows)
        return _part(block, shuffle[residuals[shuffle].argsort()])


def _windows(block: Bag, starts: Array, width: float) -> list[Bag]:
    """From each start, the rows in the share `width` of the block's weight; at least one."""
    middles, total = block.weights.cumsum() - block.weights / 2, block.weights.sum()
    firsts = middles[:-1].searchsorted(starts * total).tolist()
    lasts = middles.searchsorted((starts + width) * total).tolist()
    return [_part(block, slice(a, max(b, a + 1))) for a, b in zip(firsts, lasts, strict=True)]


def _part(block: Bag, places: Rows | slice) -> Bag:
    return Bag(block.rows[places], block.weights[places], block.held, block.rng)


def sorted_quantiles(members: Members, windows: int, X: Array) -> Array:
    """(n, bags, windows): each bag's predictions in order."""
    return np.sort(members(X).T.reshape(len(X), -1, windows))


@dataclass(frozen=True)
class Median:
    """A member a bag for the middle of z = (t − centre) / scale, from which re-sorting starts."""

    members: Members
    z: Array
    centre: float
    scale: float

    @classmethod
    def fit(cls, task: Task, learner: Learner, t: Array, goal: Objective) -> "Median":
        centre, scale = robust_scale(t[task.rows])
        scale = scale or 1e-6 * (abs(centre) or 1)
        z = np.where(task.bagging.weights > 0, t - centre, 0) / scale
        return cls(learner.fit(task.X, _tamed(z, task.rows), task.bagging, goal), z, centre, scale)


@dataclass(frozen=True)
class Ensemble:
    """The members of every window, bag after bag, and how their predictions become a density."""

    members: Members
    windows: int
    smoothing: Smoothing
    centre: float
    scale: float

    @classmethod
    def fit(
        cls,
        task: Task,
        learner: Learner,
        root: Median,
        goal: Objective,
        depth: int,
        windows: int,
        link: Link,
    ) -> "Ensemble":
        records = root.members.records(task.X)
        resort = Resorting(learner, records, _tamed(root.z, task.rows), goal, depth, windows)
        quantile_models = task.bagging.each(resort, root.members.members)

        def held_quantiles(bag: Bag, models: list[Any]) -> Array:
            return np.sort(np.stack([member(records, bag.held) for member in models], axis=1))

        judged = task.bagging.subsampled(CALIBRATION_ROWS + len(task.rows) // 50, task.rng)
        pooled = _pooled(judged, judged.each(held_quantiles, quantile_models))
        widest = WIDEST_WARPED / root.scale if link.warp else np.inf
        smoothing = Smoothing.fit(pooled, root.z[judged.held], judged.weights[judged.held], widest)
        members = root.members.like([member for models in quantile_models for member in models])
        return cls(members, windows, smoothing, root.centre, root.scale)

    @property
    def row_size(self) -> int:
        return len(self.members.members) + 8 * self.windows

    def __call__(self, X: Array) -> Kernels:
        weights, means, variances = self.smoothing(sorted_quantiles(self.members, self.windows, X))
        return Kernels(weights, self.centre + self.scale * means, self.scale**2 * variances)


def _pooled(judged: Bagging, quantiles: list[Array]) -> Pooled:
    """The mean and the unbiased variance of each held row's quantiles, over the bags that hold it.

    The other bags have seen its target. A row that only one holds gets the other rows' variance.
    """
    mean = judged.out_of_bag_mean(quantiles)
    votes = np.bincount(np.concatenate([bag.held for bag in judged.bags]))[judged.held]
    compared = votes > 1
    if compared.mean() < LEAST_COMPARED:
        return Pooled(mean)
    squares = judged.out_of_bag_mean([np.square(part, dtype=float) for part in quantiles])
    variance = np.maximum(squares - mean**2, 0) * (votes / np.maximum(votes - 1, 1))[:, None]
    variance[~compared] = variance[compared].mean(axis=0)
    return Pooled(mean, variance, float(np.mean(1 / votes)) - 1 / len(judged.bags))


def _tamed(z: Array, rows: Rows) -> Array:
    """Strays pulled in. They keep their rank, and are too few to make a quantile, but their size
    would set the length of every step of training."""
    limit = stray_limit(z[rows])
    return np.clip(z, -limit, limit)
