"""Divisive data re-sorting (Polar & Poluektov, arXiv:2104.01714), for one bag."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly.estimators.members import Learner
from credibly.estimators.partition import Rows
from credibly.ka.bags import Bag
from credibly.ka.growth import Goal
from credibly.posterior import Array


@dataclass(frozen=True)
class Resorting:
    """Halve the rows `depth` times, and fit a member at each of `windows` places in the order."""

    learner: Learner
    records: Any
    y: Array
    goal: Goal
    depth: int
    windows: int

    def __call__(self, bag: Bag, root: Any) -> list[Any]:
        """The windows' members, from the lowest to the highest."""
        members, blocks = [root], [self._sorted(bag, root)]
        for _ in range(self.depth):
            pairs = [
                (parent, _window(block, start, 0.5))
                for parent, block in zip(members, blocks, strict=True)
                for start in (0, 0.5)
            ]
            members = [self._refit(parent, half) for parent, half in pairs]
            blocks = [self._sorted(half, m) for (_, half), m in zip(pairs, members, strict=True)]
        rows = np.concatenate([block.rows for block in blocks])
        weights = np.concatenate([block.weights for block in blocks])
        order, width = replace(bag, rows=rows, weights=weights), 1 / len(blocks)
        starts = np.linspace(0, 1 - width, self.windows)
        nearest = [members[round(start / width)] for start in starts]
        return list(map(self._refit, nearest, (_window(order, start, width) for start in starts)))

    def _refit(self, parent: Any, block: Bag) -> Any:
        return self.learner.refit(parent, self.records, self.y, block, self.goal)

    def _sorted(self, block: Bag, member: Any) -> Bag:
        """In the order of the residuals. Ties, as a flexible member leaves, fall at random."""
        shuffle = block.rng.permutation(len(block.rows))
        residuals = self.y[block.rows] - member(self.records, block.rows)
        return _part(block, shuffle[np.argsort(residuals[shuffle])])


def _window(block: Bag, start: float, width: float) -> Bag:
    """The rows between two shares of the block's weight; at least one."""
    middles = np.cumsum(block.weights) - block.weights / 2
    first, last = np.searchsorted(middles, np.array([start, start + width]) * block.weights.sum())
    first = min(first, len(middles) - 1)
    return _part(block, slice(first, max(last, first + 1)))


def _part(block: Bag, places: Rows | slice) -> Bag:
    return Bag(block.rows[places], block.weights[places], block.held, block.rng)
