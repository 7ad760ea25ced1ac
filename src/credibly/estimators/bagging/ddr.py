"""Divisive data re-sorting as a scikit-learn regressor."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from credibly.errors import InputError
from credibly.estimators.bagging.base import Task
from credibly.estimators.bagging.composite import CompositeRegressor, Source
from credibly.estimators.bagging.hurdle import Chance, Gaussian, Hurdle, rare_rows
from credibly.estimators.bagging.members import Learner
from credibly.estimators.bagging.probit import ProbitEnsemble
from credibly.estimators.bagging.resorting import Ensemble, Median
from credibly.estimators.bagging.smoothing import Kernels
from credibly.estimators.links import Discrete, describe_links, find_links
from credibly.ka.refinement import Objective
from credibly.posterior import Array, Bounds
from credibly.posterior.kernels import normal_cdf
from credibly.posterior.links import Link, link_bounds
from credibly.posterior.ties import Ties
from credibly.runtime.checks import whole

LEAST_BLOCK = 10
"""By default, blocks are halved only while they keep this many rows."""
MANY_ROWS = 30_000
"""From this many rows in a bag, they are halved once more than the learner usually does."""
HURDLE_SHARE, LATTICE_HURDLE_SHARE = 0.1, 0.6
"""An atom with the first share of the rows is a part apart, whose chance is learned directly. On a
lattice, a value with the second leaves the others too few windows, and so is one too."""
FEWEST_IN_PART = 50
"""A part with fewer rows is one Gaussian for all inputs."""
IMPUTATIONS = 6
"""How often censored values are drawn anew from the last fit (stochastic EM).

Rounded values are drawn once: spread evenly over their cells, they widen the first fit.
"""
LEAST_PRESSING = 0.005
"""The rows press on a bound if this share of them is near it."""


class DDRRegressor(CompositeRegressor):
    """A distribution of any shape for each row, by divisive data re-sorting (arXiv:2104.01714).

    The rows are sorted by a model's residuals and halved, again and again with a model for each
    block. A window then slides along the final order, and the models fitted to it predict the
    quantiles. Kernels and tails, calibrated on held-out rows, turn those into a density,
    which is wider where the bags disagree.

    Arguments:
        regressor: any scikit-learn regressor; None takes KA models.
        split: "median" fits each block's median. "mean" is the published rule, least squares, whose
            quantiles stay biased where the distribution is skewed or has several peaks.
        depth: how often the rows are halved. None chooses: up to 5, or 4 for another regressor.
        windows: the places of the window, which is one block long. None steps by half a block.
        bounds: the target's limits, such as {"price": (0, None)}. By default, those that its values
            show.
        discrete: whether repeated values are point masses; see `NeuralRegressor`.
        bags: how many such ensembles have their quantiles averaged; each leaves out a fifth of the
            rows. None takes 10, and up to 20 for few rows.
        n_jobs: threads, which train the bags side by side. None takes all cores where that pays.
        random_state: fixes the result, whatever `n_jobs` is.
    """

    ensemble_: Hurdle | ProbitEnsemble
    least_bags = 10
    least_squares = False

    def __init__(
        self,
        regressor: Any = None,
        *,
        split: str = "median",
        depth: int | None = None,
        windows: int | None = None,
        bounds: Bounds | None = None,
        discrete: Discrete = None,
        bags: int | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.regressor, self.split, self.depth, self.windows = regressor, split, depth, windows
        self.bounds, self.discrete, self.bags = bounds, discrete, bags
        self.n_jobs, self.random_state = n_jobs, random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        validation: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        censored: Any = None,
    ) -> Self:
        """Fit to a table. The `validation` rows are not trained on, but help to calibrate.

        Rows with one label in `groups` are held out together. Where `censored` is true, the true
        value is at least y, and where it is −1 at most.
        """
        return self._fit(X, y, sample_weight, groups, validation, censored)

    @property
    def target_notes_(self) -> list[str]:
        """Sentences on the point masses and the bounds that the fit found."""
        return describe_links(self._links, self.target_names_)

    @property
    def _links(self) -> list[Link]:
        return [self.ensemble_.link] if isinstance(self.ensemble_, Hurdle) else []

    def _bounds(self) -> Bounds:
        return link_bounds(self._links, self.target_names_) if self._links else super()._bounds()

    def _learn(self, task: Task, learner: Learner) -> None:
        self._layout(task, learner, self.depth)  # refuses bad options
        examples, names = task.examples, self.target_names_
        (link,) = find_links(
            examples, examples.used, task.X, names, self.bounds, self._discrete(self.discrete)
        )
        t, sides = _untied(link, task), task.examples.censored[:, 0]
        (lower, upper), (low, high) = link.interval(task.y), link.limits
        lower, upper = np.where(sides < 0, low, lower), np.where(sides > 0, high, upper)
        rows = np.flatnonzero((lower < upper) & (task.bagging.weights > 0))
        hurdle = self._hurdle(task, learner, link, t)
        for _ in range(IMPUTATIONS if sides.any() else link.lattice is not None):
            t[rows] = _drawn_within(
                hurdle.kernels(task.X[rows]), lower[rows], upper[rows], task.rng
            )
            hurdle = self._hurdle(task, learner, link, t)
        near = np.minimum(t - low, high - t)[task.rows] < t[task.rows].std() / 10
        self.ensemble_ = replace(hurdle, folded=bool(near.mean() > LEAST_PRESSING))

    def _hurdle(self, task: Task, learner: Learner, link: Link, t: Array) -> Hurdle:
        """One ensemble for the latents t; or two parts, if one value rules or rare ones matter."""
        y, used = link(t), task.bagging.weights > 0
        ties = Ties.of(y[task.rows])
        commonest = ties.values[[ties.counts.argmax()]]
        common: Ensemble | Gaussian
        least = LATTICE_HURDLE_SHARE if link.lattice else HURDLE_SHARE
        if link.is_mass(commonest) and least <= ties.counts.max() / len(task.rows) < 1:
            lower, upper = link.cell(commonest)
            rare = used & (y != commonest)
            common = Gaussian(link.point(commonest).item(), ((upper - lower).item() / 20) ** 2)
        else:
            goal, depth, windows = self._layout(task, learner, self.depth)
            root = Median.fit(task, learner, t, goal)
            if not (rare := rare_rows(task, root, link)).any():
                return Hurdle(link, Ensemble.fit(task, learner, root, goal, depth, windows, link))
            common = self._part(task, link, t, used & ~rare)
        return Hurdle(
            link, common, self._part(task, link, t, rare), Chance.fit(task, learner, rare)
        )

    def _part(
        self, task: Task, link: Link, t: Array, chosen: NDArray[np.bool_]
    ) -> Ensemble | Gaussian:
        rows = task.rows[chosen[task.rows]]
        groups = rows if task.groups is None else task.groups[rows]
        if len(np.unique(groups)) < FEWEST_IN_PART:
            return Gaussian.fit(t[chosen], task.bagging.weights[chosen], t[task.rows].std() / 10)
        task = task.of_rows(chosen)
        learner = self._learner(task)
        asked = self.depth and min(self.depth, int(np.log2(len(rows) / 4)))
        goal, depth, windows = self._layout(task, learner, asked)
        return Ensemble.fit(
            task, learner, Median.fit(task, learner, t, goal), goal, depth, windows, link
        )

    def _layout(
        self, task: Task, learner: Learner, asked: int | None
    ) -> tuple[Objective, int, int]:
        """The checked split, depth and number of windows."""
        if self.split not in ("median", "mean"):
            raise InputError(f"unknown split {self.split!r}; choose from median, mean")
        for name, least in (("depth", 0), ("windows", 2)):
            if getattr(self, name) is not None:
                whole(name, getattr(self, name), least)
        rows = min(len(bag.rows) for bag in task.bagging.bags)
        most = learner.most_depth + (rows >= MANY_ROWS)
        depth = int(np.clip(np.log2(rows / LEAST_BLOCK), 0, most))
        if asked is not None and (depth := int(asked)) > np.log2(rows):
            raise InputError(f"depth {depth} leaves empty blocks: a bag has only {rows} rows")
        goal: Objective = "median" if self.split == "median" else "mean"
        return goal, depth, int(self.windows or 2 ** (depth + 1) - 1)

    def _source(self) -> tuple[Source, int]:
        found = self.ensemble_
        if isinstance(found, Hurdle):
            return found, found.row_size
        size = len(found.members.members) + 8 * found.windows
        return partial(found, self.centre_, self.scale_, self.support_), size


def _untied(link: Link, task: Task) -> Array:
    """A latent for each row, drawn evenly from the interval that its value stands for.

    A tie that is no point mass is spread halfway to its neighbour, or by the usual spread at most.
    """
    lower, upper = link.cell(task.y)
    reach = np.minimum(Ties.of(lower[task.rows]).reach(lower), lower[task.rows].std() / 2)
    reach[lower < upper] = 0
    return lower - reach + (upper - lower + 2 * reach) * task.rng.random(len(lower))


def _drawn_within(kernels: Kernels, lower: Array, upper: Array, rng: np.random.Generator) -> Array:
    """A draw (n,) of each row's mixture, given that it lies between these ends."""
    from scipy.stats import truncnorm  # slow to import

    scales = np.sqrt(kernels.variances)
    a, b = ((end[:, None] - kernels.means) / scales for end in (lower, upper))
    masses = normal_cdf(np.minimum(b, -a)) - normal_cdf(np.minimum(a, -b))
    scores = np.log(kernels.weights * masses + 1e-300) + rng.gumbel(size=scales.shape)
    at = np.arange(len(lower)), scores.argmax(axis=1)
    return kernels.means[at] + scales[at] * truncnorm.ppf(rng.random(len(lower)), a[at], b[at])
