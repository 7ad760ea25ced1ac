"""What the estimators that bag point models share: one target, a coded table, bags and threads."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import DataConversionWarning

from credibly.errors import InputError
from credibly.estimators.base import Regressor
from credibly.estimators.examples import Examples
from credibly.estimators.inputs.table import TableCoder
from credibly.estimators.scaling import robust_scale
from credibly.estimators.splits import Rows, folds, generator, split_validation
from credibly.ka.bags import Bagging, Map
from credibly.parallel import threads
from credibly.posterior import Array
from credibly.runtime.arrays import as_pandas
from credibly.runtime.checks import whole
from credibly.runtime.resources import cores
from credibly.runtime.threads import within_cores

FOLDS = 5
"""Each bag leaves out one of so many parts of the rows."""
OPTIMISM = 6
"""A variance that n held-out rows both chose and measured is widened by 1 + OPTIMISM / n."""
FARTHEST = 1e30
"""A target more spreads than this from the centre would overflow the members' float32."""
STRAY = 30.0
"""A target is stray if it lies this many times further out than all but a few do."""
THREADS_PAY_FROM = 2000
"""With fewer rows than this, threads gain nothing on jobs that keep returning to Python."""


@dataclass(frozen=True)
class Task:
    """The checked data of one fit.

    Attributes:
        X: the coded features (n, p), of which the first are `numeric`.
        y, z: the target (n,), and it standardised.
        rows: those that may be trained on.
        threads: runs long compiled loops side by side, which pays however few the rows are.
    """

    X: Array
    numeric: int
    y: Array
    z: Array
    rows: Rows
    groups: Rows | None
    bagging: Bagging
    rng: np.random.Generator
    threads: Map
    examples: Examples

    def of_rows(self, chosen: NDArray[np.bool_]) -> "Task":
        """The same task on only some rows, in bags of their own."""
        rows, weights = self.rows[chosen[self.rows]], self.bagging.weights * chosen
        reserved = np.setdiff1d(np.flatnonzero(weights), rows)
        weights /= weights[chosen].mean()
        left_out = _left_out(rows, len(self.bagging.bags), self.rng, self.groups)
        bagging = Bagging.leaving_out(left_out, rows, reserved, weights, self.rng)
        return replace(self, rows=rows, bagging=replace(bagging, map=self.bagging.map))


class BaggedRegressor(Regressor):
    """A regressor whose members predict (y − `centre_`) / `scale_`."""

    bags: int | None
    n_jobs: int | None
    coder_: TableCoder
    centre_: float
    scale_: float
    least_bags = FOLDS
    least_squares = True
    """Whether one wild target would rule the fit."""

    @contextmanager
    def _task(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        validation: ArrayLike | None = None,
        censored: Any = None,
    ) -> Iterator[Task]:
        """Check and code the data. The threads live for as long as the block."""
        X, examples = self._begin(X, y, sample_weight, groups, validation, censored)
        rng = generator(self.random_state)
        self._check_one_target(y)
        self.check_options(X)
        if self.bags is not None:
            whole("bags", self.bags, 1)
        split = split_validation(examples.weights, examples.groups, validation, rng)
        rows, reserved = (examples.used, examples.used[:0]) if validation is None else split
        self.coder_ = TableCoder.of(X, rows, examples.y)
        target = examples.y[:, 0].copy()
        z = self._standardise(target, rows, examples.used)
        count = self.bags or max(self.least_bags, FOLDS * min(6000 // len(rows), 4))
        left_out = _left_out(rows, count, rng, examples.groups)
        bagging = Bagging.leaving_out(left_out, rows, reserved, examples.weights, rng)
        coded = self.coder_.transform(X)
        with within_cores(), threads(min(self._threads(), count), share_cores=True) as team:
            if self.n_jobs or len(rows) >= THREADS_PAY_FROM:
                bagging = replace(bagging, map=team.map)
            numeric = self.coder_.numeric
            yield Task(
                coded, numeric, target, z, rows, examples.groups, bagging, rng, team.map, examples
            )

    def _standardise(self, y: Array, rows: Rows, used: Rows) -> Array:
        """Learn the centre and scale from some `rows`. A row that is not `used` becomes 0."""
        self.centre_, scale = robust_scale(y[rows])
        self.scale_ = scale or 1e-6 * (abs(self.centre_) or 1)
        offsets = np.zeros(len(y))
        offsets[used] = y[used] - self.centre_
        wild = np.abs(offsets) > FARTHEST * self.scale_
        strays = np.abs(offsets) > self.scale_ * stray_limit(offsets[rows] / self.scale_)
        if self.least_squares and len(np.unique(y[strays])) == 1:  # several values are a real tail
            wild |= strays
        for row in np.flatnonzero(wild)[:1]:
            raise InputError(
                f"the target {self.target_names_[0]} in row {row + 1} is {y[row]:g}, too far from "
                "the others to fit; if it marks a gap, leave that row out"
            )
        return offsets / self.scale_

    def _check_one_target(self, y: Any) -> None:
        if len(self.target_names_) > 1:
            raise InputError(
                f"{type(self).__name__} models one target, not {len(self.target_names_)} jointly: "
                "fit one model to each, or use NeuralRegressor"
            )
        if not self.flat_ and not hasattr(
            as_pandas(y), "keys"
        ):  # scikit-learn's contract, in its words
            message = "A column-vector y was passed when a 1d array was expected: use y.ravel()"
            warnings.warn(message, DataConversionWarning, stacklevel=5)

    def _threads(self) -> int:
        if self.n_jobs is None:  # joblib lowers OMP_NUM_THREADS in its workers
            return cores()
        if not whole("n_jobs", self.n_jobs, -(2**16)):
            raise InputError(f"n_jobs must be a whole number other than 0, not {self.n_jobs!r}")
        return self.n_jobs if self.n_jobs > 0 else max(1, cores() + 1 + self.n_jobs)

    def check_options(self, X: Any, k: Any = None) -> None:
        if not TableCoder.recognises(X):
            raise InputError(f"{type(self).__name__} takes tables only; fields need a network")


def stray_limit(z: Array) -> float:
    """`STRAY` times the size that all but √n/3 of the n standardised targets off centre keep to."""
    sizes = np.sort(np.abs(z[z != 0]))
    few = math.ceil(math.sqrt(len(sizes)) / 3)
    return STRAY * max(1.0, sizes[-1 - few]) if len(sizes) > few else math.inf


def _left_out(rows: Rows, count: int, rng: np.random.Generator, groups: Rows | None) -> list[Rows]:
    """A fold for each of `count` bags. Each five share out the rows afresh."""
    if groups is None:  # every row is a group of its own
        groups = np.arange(rows.max() + 1)
    found: list[Rows] = []
    while len(found) < count:
        found += folds(rows, FOLDS, rng, groups)
    return found[:count]
