"""What the estimators that build a distribution from point models share."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from credibly.errors import InputError
from credibly.estimators.bagging.base import BaggedRegressor, Task
from credibly.estimators.bagging.ka import KARegressor
from credibly.estimators.bagging.members import ForeignLearner, Learner
from credibly.estimators.base import ProbabilisticRegressor
from credibly.estimators.inputs.domain import Domain
from credibly.estimators.inputs.novelty import RowDetector
from credibly.estimators.splits import Rows
from credibly.posterior import Array, Bounds, Distribution, Posterior, Support
from credibly.runtime.arrays import row_labels

Source = Callable[[Array], Distribution]
"""From coded rows to their distribution."""


class CompositeRegressor(BaggedRegressor, ProbabilisticRegressor):
    """A posterior over one target, from copies of a point `regressor`."""

    regressor: Any
    bounds: Bounds | None
    support_: Support
    domain_: Domain
    default_effort = 1.0

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        validation: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to a table. The `validation` rows are not trained on, but help to calibrate.

        Rows with one label in `groups` are held out together.
        """
        return self._fit(X, y, sample_weight, groups, validation)

    def _fit(self, *data: Any) -> Self:
        with self._task(*data) as task:
            support = Support.of(task.y[:, None], self.target_names_, self.bounds, task.rows)
            self._learn(task, self._learner(task))
            groups = None if task.groups is None else task.groups[task.rows]
            self.domain_ = Domain(RowDetector.fit(self.coder_.numbers(task.X)[task.rows], groups))
        self.support_ = support
        return self

    def predict_posterior(self, X: Any) -> Posterior:
        """The distribution of the target for each input."""
        check_is_fitted(self)
        inputs, names = self.coder_.code(X), list(self.target_names_)
        source, row_size = self._source()
        return Posterior(
            names,
            partial(_at, source, inputs.features),
            np.arange(len(inputs)),
            row_size + inputs.features.shape[1],
            self._bounds(),
            labels=row_labels(X),
            prior=self._prior,
            **self.domain_.judge(inputs),
        )

    def _bounds(self) -> Bounds:
        return self.support_.bounds(self.target_names_)

    @abstractmethod
    def _learn(self, task: Task, learner: Learner) -> None:
        """Fit the members, and calibrate."""

    @abstractmethod
    def _source(self) -> tuple[Source, int]:
        """A source that a later fit does not change, and about how many numbers a row needs."""

    def _learner(self, task: Task) -> Learner:
        if self.regressor is None:
            return KARegressor(effort=self.default_effort)._learner(task)
        if isinstance(self.regressor, KARegressor):
            return self.regressor._learner(task)
        if not (isinstance(self.regressor, BaseEstimator) and hasattr(self.regressor, "predict")):
            raise InputError(
                f"regressor must be a scikit-learn regressor, like Ridge(), not {self.regressor!r}"
            )
        return ForeignLearner(self.regressor)


def _at(source: Source, coded: Array, rows: Rows) -> Distribution:
    return source(coded[rows])
