"""Which shifts, turns and mirrors of a stack's fields are as likely as the fields themselves."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from credibly.data.arrays.fields import Fields
from credibly.errors import InputError

CELLS_LOOKED_AT, FEWEST_LOOKED_AT, MOST_LOOKED_AT = 2**23, 16, 256
"""As many fields are judged as have so many cells, which bounds the time; but 16 to 256."""
LEAST_DEPARTURE, LEAST_ERRORS = 0.02, 6
"""A symmetry is broken if the steps depart from it by this share and so many standard errors."""
FEWEST_TO_SHOW = 8
"""Fewer examples show no mask, and no line of sight."""
MOST_BY_CHANCE = 0.01
"""Equal cells are a mask if chance would give fewer than this many."""
MOST_LACKING = 1e-3
"""The share of an example's observed cells that may hold a mask's value by chance."""


@dataclass(frozen=True)
class Symmetries:
    """What a stack's statistics do not depend on.

    Attributes:
        periodic: opposite faces join, so a field may be shifted through them.
        line_of_sight: the axis that differs from the others, as in redshift space; or None.
        homogeneous: no place is special. A mask or a centred object leaves no symmetry at all.
    """

    periodic: bool = True
    line_of_sight: int | None = None
    homogeneous: bool = True


@dataclass(frozen=True, eq=False)
class Mask:
    """The cells of a stack that are never observed, and so always hold the same value.

    Attributes:
        observed: (N, N[, N]), true in the others.
        fill: That value, if no observed cell has it too. It then shows another mask.
    """

    observed: NDArray[np.bool_]
    fill: float | None = None

    @classmethod
    def of(cls, examples: Iterable[NDArray[np.float32]]) -> "Mask | None":
        """The cells that are equal in all examples (C, N, …), unless chance explains them.

        It does in sparse counts, where many cells are empty in a few examples.
        """
        examples = iter(examples)
        first, others = next(examples), 0
        ties = np.zeros(first.shape[1:], np.uint8)
        for example in examples:
            ties += (example == first).all(axis=0)
            others += 1
        observed = ties < others
        if others + 1 < FEWEST_TO_SHOW or observed.all() or not observed.any():
            return None
        by_chance = (ties[observed].mean() / others) ** others * observed.size
        if by_chance > MOST_BY_CHANCE or np.ptp(fills := first[0][~observed]):
            return None
        return cls(observed, None if (first[0][observed] == fills[0]).any() else float(fills[0]))

    def __repr__(self) -> str:
        """It tells any two masks apart."""
        return f"Mask({hashlib.sha256(np.packbits(self.observed).data).hexdigest()}, {self.fill})"

    def on_grid(self, grid: int) -> NDArray[np.bool_]:
        """`observed` at the nearest cells of a coarser grid."""
        n = len(self.observed)
        nearest = np.rint(np.arange(grid) * (n / grid)).astype(int) % n
        return self.observed[np.ix_(*[nearest] * self.observed.ndim)]

    def check(self, example: NDArray[np.float32], name: str) -> None:
        """Refuse an example that lacks cells which are observed here."""
        lacking = 0 if self.fill is None else (example[0][self.observed] == self.fill).mean()
        if lacking > MOST_LACKING:
            raise InputError(
                f"{name} has another mask than the model's: {lacking:.1%} of the cells that the "
                f"model observes are exactly {self.fill:g}"
            )


def symmetries_of(fields: Fields) -> Symmetries:
    """Judge by the `plane_steps` of some of the fields."""
    cells = math.prod(fields.shape[1:])
    wanted = np.clip(CELLS_LOOKED_AT // cells, FEWEST_LOOKED_AT, MOST_LOOKED_AT)
    rows = range(0, len(fields), math.ceil(len(fields) / wanted))
    return judge_steps(np.array([plane_steps(fields.read(row)) for row in rows]), fields)


def judge_steps(steps: NDArray[np.float64], fields: Fields) -> Symmetries:
    """From the mean steps (n, axes, N) between neighbouring planes, in some of the fields.

    They are the same at every plane of a homogeneous field, along every axis of an isotropic one,
    and across the edge of a periodic one. What the fields declare outranks that.
    """
    inner, edge = steps[..., :-1], steps[..., -1]
    by_axis = inner.mean(axis=2)
    periodic = not _differ(edge, by_axis) if fields.periodic is None else fields.periodic
    axes = range(fields.dimensions)
    unlike = [{a, b} for a, b in combinations(axes, 2) if _differ(by_axis[:, a], by_axis[:, b])]
    special = set.intersection(*unlike) if unlike else set()  # the axis in every unlike pair
    homogeneous = not _differ(inner, by_axis[..., None]) and bool(special or not unlike)
    axis = max(special, default=None) if fields.line_of_sight is None else fields.line_of_sight
    return Symmetries(periodic, axis, homogeneous and (not special or axis in special))


def plane_steps(example: NDArray[np.float32]) -> NDArray[np.float64]:
    """Mean √|x[i + 1] − x[i]| at each plane i of each axis, (axes, N), over its mean in all.

    The root keeps a few dense cells from deciding. The last plane's neighbour is the first.
    """
    axes = range(1, example.ndim)
    steps = []
    for axis in axes:
        roots = np.sqrt(np.abs(np.roll(example, -1, axis) - example))
        steps.append(roots.mean(axis=tuple(a for a in axes if a != axis), dtype=float))
    by_channel = np.stack(steps, axis=1)
    usual = by_channel.mean(axis=(1, 2), keepdims=True)
    return (by_channel / np.where(usual, usual, 1)).mean(axis=0)


def _differ(a: NDArray[np.float64], b: NDArray[np.float64]) -> bool:
    """Whether any entry's mean over the examples, on the first axis, clearly differs."""
    gap, error = np.abs((a - b).mean(axis=0)), (a - b).std(axis=0) / math.sqrt(len(a))
    return bool(((gap > LEAST_DEPARTURE) & (gap > LEAST_ERRORS * error)).any())
