"""What all our estimators share: the scikit-learn contract, and the door for `fit`'s arguments."""

from abc import ABC, abstractmethod
from collections.abc import Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from credibly.data.groups import groups_by_truth
from credibly.errors import InputError
from credibly.estimators.examples import Examples, read_targets, read_weights
from credibly.estimators.inputs import Coder
from credibly.estimators.provenance import Provenance
from credibly.estimators.storage import modelfile
from credibly.posterior import Array, Posterior
from credibly.posterior.prior import Prior
from credibly.runtime.arrays import (
    as_floats,
    as_pandas,
    censored_sides,
    group_codes,
    paired_in_fit,
    row_labels,
)
from credibly.runtime.files import PathLike


class Regressor(RegressorMixin, BaseEstimator, ABC):
    """A model that takes tables with missing values and categories, and can be saved.

    A model file holds the options, and the attributes that a class annotates with a trailing `_`.

    Attributes:
        target_names_: the targets' names: the columns of `y`, or else "y", or "y0", "y1", ….
        n_features_in_, feature_names_in_: as in scikit-learn, after a fit to a table.
        provenance_: what `fit_dataset` records of the data; empty after a plain `fit`.
    """

    random_state: int | np.random.RandomState | None
    target_names_: list[str]
    flat_: bool
    provenance_: Provenance
    coder_: Coder

    def save(self, path: PathLike) -> None:
        """Write the fitted model to one file, which `credibly.load` reads."""
        check_is_fitted(self)
        modelfile.save(self, path)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """r² of the predictions. Rows pair as in `fit`, and nothing may be missing."""
        labels = row_labels(X)
        y = as_pandas(paired_in_fit(y, labels, "y"))
        if set(self.target_names_) <= set(getattr(y, "columns", ())):
            y = y[self.target_names_]
        truth = as_floats(y, "y")
        return super().score(X, truth, read_weights(sample_weight, len(truth), labels))

    @property
    def n_features_in_(self) -> int:
        if self.coder_.column_count is None:
            raise AttributeError("the model's inputs have no columns")
        return self.coder_.column_count

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if not self.coder_.column_names:
            raise AttributeError("the model's inputs had no named columns")
        return np.array(self.coder_.column_names, dtype=object)

    @abstractmethod
    def check_options(self, X: Any, k: Any = None) -> None:
        """Refuse options that are wrong, or do not suit this kind of X, without reading it."""

    def _begin(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, validation: Any, censored: Any = None
    ) -> tuple[Any, Examples]:
        """Forget any earlier fit. Gives X, as a frame if its columns have names, and the rest."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None")
        labels, X = row_labels(X), as_pandas(X)
        values, self.target_names_, self.flat_ = read_targets(y, labels)
        is_unnamed = self.target_names_ in (["y"], [f"y{j}" for j in range(values.shape[1])])
        if self._prior and is_unnamed and len(self._prior) == values.shape[1]:
            self.target_names_ = list(self._prior.names)
        self.provenance_ = Provenance()
        count = _count_rows(X)
        if count != len(values):
            raise InputError(f"X has {count} examples but y has {len(values)}")
        groups = group_codes(paired_in_fit(groups, labels, "groups"), count)
        if groups is None and validation is None:
            groups = groups_by_truth(values)
        sides = censored_sides(paired_in_fit(censored, labels, "censored"), values.shape)
        return X, Examples(values, read_weights(sample_weight, count, labels), groups, sides)

    @property
    def _prior(self) -> Prior | None:
        """The targets' prior, if the option `bounds` is one."""
        bounds = getattr(self, "bounds", None)
        return bounds if isinstance(bounds, Prior) else None

    def _discrete(self, option: Any) -> Any:
        """The option `discrete`; by default, true of the targets whose prior is so."""
        if option is not None or not self._prior:
            return option
        return {name: True for name in self.target_names_ if self._prior.discrete.get(name)}

    def _like_y(self, values: Array) -> Array:
        """Give predictions (n, d) the number of axes that `y` had."""
        return values[:, 0] if self.flat_ else values

    def __sklearn_is_fitted__(self) -> bool:
        return all(hasattr(self, name) for name in modelfile.learned_attributes(type(self)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        return tags


class ProbabilisticRegressor(Regressor):
    """A model that answers with a `Posterior`."""

    @abstractmethod
    def predict_posterior(self, X: Any) -> Posterior:
        """The distribution of the targets for each input."""

    def predict(self, X: Any) -> Array:
        """The posterior's mean."""
        mean = self.predict_posterior(X).mean
        return self._like_y(mean)


def _count_rows(X: Any) -> int:
    if hasattr(X, "shape"):  # a sparse matrix has no length
        return int(X.shape[0])
    return len(X if isinstance(X, Sized) else np.asarray(X))
