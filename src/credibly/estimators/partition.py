"""The one rule that parts rows: a group is never cut.

Every test share, validation share, fold and bag comes from here. `groups` and `times` have an
entry for each example, and `rows` index them.
"""

import heapq

import numpy as np
from numpy.typing import NDArray

from credibly.posterior import Array

Rows = NDArray[np.intp]


def hold_out(
    rows: Rows, share: float, rng: np.random.Generator, groups: Rows | None, keep: int
) -> tuple[Rows, Rows]:
    """The rows to keep, and a random share to hold out: at least one, if the share is not 0.

    At least `keep` groups are kept.
    """
    count = max(1, round(share * len(rows))) if share else 0
    if groups is None or not count:
        order = rng.permutation(rows)
        return np.sort(order[count:]), np.sort(order[:count])
    codes, sizes = _shuffled(groups[rows], rng)
    taken: list[int] = []
    for group, size in enumerate(sizes):
        if size < 2 * count and len(taken) < len(sizes) - keep:  # it brings the share closer
            taken.append(group)
            count -= size
    held = np.isin(codes, taken or np.argmin(sizes))
    return np.sort(rows[~held]), np.sort(rows[held])


def hold_out_latest(rows: Rows, share: float, times: Array, keep: int) -> tuple[Rows, Rows]:
    """Cut between two times, as near to the share as leaves `keep` different ones before."""
    if not share:
        return rows, rows[:0]
    distinct, sizes = np.unique(times[rows], return_counts=True)
    later = np.cumsum(sizes[::-1])[::-1]
    first = distinct[keep + np.argmin(np.abs(later[keep:] - share * len(rows)))]
    return rows[times[rows] < first], rows[times[rows] >= first]


def folds(rows: Rows, count: int, rng: np.random.Generator, groups: Rows | None) -> list[Rows]:
    """`count` random folds of about one size; fewer, if the groups are fewer."""
    if groups is None:
        return np.array_split(rng.permutation(rows), count)
    codes, sizes = _shuffled(groups[rows], rng)
    loads, homes = [(0, fold) for fold in range(min(count, len(sizes)))], []
    for size in sizes:  # each group joins the fold that is smallest so far
        load, fold = loads[0]
        heapq.heapreplace(loads, (load + size, fold))
        homes.append(fold)
    home = np.array(homes)[codes]
    return [rows[home == fold] for fold in range(len(loads))]


def _shuffled(groups: Rows, rng: np.random.Generator) -> tuple[Rows, list[int]]:
    """The groups numbered from 0 in a random order, and their sizes."""
    labels, codes = np.unique(groups, return_inverse=True)
    codes = rng.permutation(len(labels))[codes]
    return codes, np.bincount(codes).tolist()
