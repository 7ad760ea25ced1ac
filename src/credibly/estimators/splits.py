"""The training, validation and test parts of a data set: at random, by group or by time."""

from typing import Any, NamedTuple

import numpy as np

from credibly.errors import InputError
from credibly.estimators.examples import (
    FEWEST,
    FEWEST_GROUPS,
    check_groups,
    generator,
    validation_share,
)
from credibly.estimators.partition import Rows, hold_out, hold_out_latest
from credibly.posterior import Array

SPANS = 20
"""Folds of a fit by time hold out whole stretches, this many in all, as neighbours are alike."""


class Split(NamedTuple):
    """The rows of each part."""

    training: Rows
    validation: Rows
    test: Rows

    @classmethod
    def of(
        cls,
        count: int,
        test: float = 0.2,
        seed: Any = 0,
        groups: Rows | None = None,
        times: Array | None = None,
    ) -> "Split":
        """Hold out the share `test`, and a tenth of the whole for validation: 70/10/20.

        `groups` stay whole. With `times` the latest rows test, and those before them validate.
        """
        if not 0 <= test <= 0.8:
            raise InputError(f"the test share must lie between 0 and 0.8, not {test:g}")
        if groups is not None and times is not None:
            raise InputError("split either by group or by time, not by both")
        rng = generator(seed)
        check_groups(groups, FEWEST_GROUPS + bool(test))
        check_groups(times, FEWEST_GROUPS + bool(test), "times")

        def cut(rows: Rows, share: float, keep: int) -> tuple[Rows, Rows]:
            if times is None:
                return hold_out(rows, share, rng, groups, keep)
            return hold_out_latest(rows, share, times, keep)

        rest, held = cut(np.arange(count), test, FEWEST_GROUPS)
        if len(rest) < FEWEST:
            raise InputError(f"fit needs {FEWEST} examples besides the test share, not {len(rest)}")
        share = min(validation_share(count) * count / len(rest), 0.25)
        return cls(*cut(rest, share, FEWEST_GROUPS - 1), held)

    def spans(self, times: Array) -> Rows:
        """Groups (n,) that cut each part into stretches of time."""
        spans = np.zeros(len(times), np.intp)
        for part, rows in enumerate(self):
            distinct, ranks = np.unique(times[rows], return_inverse=True)
            spans[rows] = part * SPANS + ranks * SPANS // max(len(distinct), 1)
        return spans

    def __str__(self) -> str:
        return "{} training, {} validation and {} test examples".format(*map(len, self))
