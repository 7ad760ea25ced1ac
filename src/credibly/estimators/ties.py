"""Tied targets, such as counts and exact zeros, which have no order for DDR to sort by."""

from typing import NamedTuple

import numpy as np

from credibly.estimators.partition import Rows
from credibly.posterior import Array

ATOM_SHARE, ATOM_COUNT = 0.05, 5
"""The least or the greatest value is an atom if this share, and this count, of the rows have it."""
ATOM_NEAR, ATOM_FAR = 0.25, 0.75
"""An atom is spread between these distances beyond itself; the gap absorbs small errors."""


class Atoms(NamedTuple):
    """The values at which mass is heaped at either end; infinite where there is none."""

    low: float
    high: float


def untied(z: Array, rows: Rows, rng: np.random.Generator) -> tuple[Array, Atoms]:
    """A standardised target with the ties among some rows broken, and its atoms.

    A tied value is spread evenly halfway to its nearest neighbour. An atom is spread outwards
    instead, so that clipping a predicted quantile puts it back exactly.
    """
    values, counts = np.unique(z[rows], return_counts=True)
    if len(values) == 1:
        return z, Atoms(values[0], values[0])
    heaped = counts >= max(ATOM_COUNT, ATOM_SHARE * len(rows))
    atoms = Atoms(values[0] if heaped[0] else -np.inf, values[-1] if heaped[-1] else np.inf)
    gaps = np.diff(values)
    cells = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps)) * (counts > 1)
    place = np.minimum(np.searchsorted(values, z), len(values) - 1)
    noise = rng.random(len(z))
    shift = np.where(values[place] == z, np.minimum(cells[place], 1) * (noise - 0.5), 0)
    beyond = ATOM_NEAR + (ATOM_FAR - ATOM_NEAR) * noise
    return z + np.select([z == atoms.low, z == atoms.high], [-beyond, beyond], shift), atoms
