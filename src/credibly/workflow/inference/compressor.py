"""Long data as a few summaries, whose likelihood can be learned."""

from collections.abc import Callable
from typing import final

import numpy as np
from sklearn.preprocessing import scale

from credibly.errors import InputError
from credibly.estimators.inputs.compression import informative
from credibly.estimators.inputs.geometry import is_fields
from credibly.estimators.neural.settings import resolve_options
from credibly.estimators.splits import Rows
from credibly.posterior import Array
from credibly.posterior.links import by_target
from credibly.posterior.ties import Ties
from credibly.workflow.inference.estimate import Question, is_held
from credibly.workflow.inference.likelihood import Examined
from credibly.workflow.inference.series import with_summaries
from credibly.workflow.inference.simulations import Runs

MOST_PIXELS = 1024
"""A smaller map is also tried as a table, since the summaries of fields ignore where things are."""
LEAST_SKILL = 0.1
"""A prediction that explains less of its target's variance is mostly noise, and is left out."""
PINNED = 0.8
"""If so many of the aimed runs share a discrete value, only the others show what it does."""
PENALTIES = np.logspace(-4, 3, 15)


@final
class Compressor:
    """Ridge predictions of θ and θ² from our encoders' summaries (Fearnhead and Prangle 2012).

    They are learned on the simulations that were aimed at the data, among which the summaries are
    nearly linear in θ. The squares serve where the data hide a sign.
    """

    def __init__(self, question: Question, runs: Runs) -> None:
        y, every = by_target(question.links, "point", runs.theta), np.arange(len(runs))
        aimed = np.flatnonzero(np.isnan(runs.box).any(axis=(1, 2)))
        near = aimed if len(aimed) >= len(runs) / 2 else every
        if any(Ties.of(column).atoms(PINNED).any() for column in y[near].T):
            near = every
        tried = []
        for read in readings(question):
            X = read(runs.x)
            kind, options = resolve_options({}, X, None)
            inputs = kind.fit(X, y, near, options)
            observed = inputs.coder.code(read(question.observed[None])).summarise()
            found = _predictions(np.vstack([inputs.summarise(), observed]), y, near)
            tried.append((*found, inputs.coder, read))
        _, x, self.coder, self.read = min(tried, key=lambda each: each[0])
        self.data = Examined(runs.theta, x[:-1, None], is_held(runs), question.links, x[-1:])

    def summarise(self, x: Array) -> Array:
        """(n, p), before the compression."""
        return self.coder.code(self.read(x)).summarise()


def _predictions(x: Array, y: Array, rows: Rows) -> tuple[float, Array]:
    """The sum of the logs of the unexplained variances, and the predictions (n, q) from x (n, p).

    Those of the `rows` that are learned from come from fits that leave each out, and so are as
    noisy as the observation's.
    """
    x = x[:, np.ptp(x[rows], axis=0) > 0]
    if not x.size:
        raise InputError("the simulations are all the same, so they say nothing of the parameters")
    x = x[:, informative(x[rows], y[rows])]
    x, z = (x - x[rows].mean(axis=0)) / x[rows].std(axis=0), scale(y[rows])
    goals = np.hstack([z, scale(np.log1p(z**2))])
    left, sizes, right = np.linalg.svd(x[rows], full_matrices=False)
    shares = sizes**2 / (sizes**2 + PENALTIES[:, None] * len(rows))  # (penalties, axes)
    along = left.T @ goals
    leverages = (shares @ left.T**2)[..., None]
    unseen = (left @ (shares[..., None] * along) - leverages * goals) / (1 - leverages)
    errors = np.mean((unseen - goals) ** 2, axis=1)
    best, columns = errors.argmin(axis=0), np.arange(goals.shape[1])
    found = x @ right.T @ (shares[best].T * along / np.maximum(sizes, 1e-12)[:, None])
    found[rows] = unseen[best, :, columns].T
    least = errors[best, columns]
    is_kept = (least < 1 - LEAST_SKILL) & goals.any(axis=0)
    is_kept[y.shape[1] :] &= least[y.shape[1] :] < least[: y.shape[1]]
    is_kept[np.argmin(np.where(goals.any(axis=0), least, np.inf))] = True
    return float(np.log(least[is_kept] + 1e-300).sum()), found[:, is_kept]


def readings(question: Question) -> list[Callable[[Array], Array]]:
    """The ways to give x to an encoder that are worth trying."""
    if question.encoder != "auto":
        return [np.asarray]
    if not is_fields(question.observed[None]):
        return [with_summaries if question.observed.size > 8 else _flat]
    return [np.asarray, _flat] if question.observed.size <= MOST_PIXELS else [np.asarray]


def _flat(x: Array) -> Array:
    return x.reshape(len(x), -1)
