"""Divisive data re-sorting (Polar & Poluektov, arXiv:2104.01714), for one bag."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly.estimators.members import Learner
from credibly.estimators.partition import Rows
from credibly.ka.bags import Bag
from credibly.ka.growth import Goal
from credibly.posterior import Array

HALVES = np.array([0, 0.5])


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
