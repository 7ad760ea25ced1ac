"""What a tie is: a value of one target that several rows share, such as a count or a zero."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from credibly.posterior.distribution import Array, Index

ATOM_SHARE, ATOM_COUNT = 0.05, 3
"""An atom holds this share of the rows and this many, which chance repeats do not reach."""


@dataclass(frozen=True, eq=False)
class Ties:
    """One target's k distinct `values`, in order, and the `counts` (k,) of rows that have each."""

    values: Array
    counts: Index

    @classmethod
    def of(cls, y: Array, groups: Index | None = None) -> "Ties":
        """Count the values y (n,). With `groups` (n,), repeats within a group count once."""
        if groups is not None:
            y = np.unique(np.column_stack([y, groups]), axis=0)[:, 0]
        return cls(*np.unique(y, return_counts=True))

    def atoms(self, share: float = ATOM_SHARE, count: int = ATOM_COUNT) -> NDArray[np.bool_]:
        """(k,): whether each value holds at least this share, and this count, of the rows."""
        return self.counts >= max(count, share * self.counts.sum())

    def reach(self, y: Array) -> Array:
        """How far each of y (n,) reaches either way, as a tied value.

        That is halfway to its nearest neighbour. It is 0 for a value that
        was counted once or never, and for the only value of a constant target.
        """
        if len(self.values) == 1:
            return np.zeros(len(y))
        gaps = np.diff(self.values, prepend=-np.inf, append=np.inf)
        halfway = np.minimum(gaps[:-1], gaps[1:]) / 2
        index = np.minimum(np.searchsorted(self.values, y), len(self.values) - 1)
        is_tied = (self.values[index] == y) & (self.counts[index] > 1)
        return np.where(is_tied, halfway[index], 0.0)
