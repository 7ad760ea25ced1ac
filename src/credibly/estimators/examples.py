"""What `fit` is given besides X, checked: targets, weights and groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from credibly.errors import InputError
from credibly.estimators.splits import (
    Rows,
)
from credibly.posterior import Array
from credibly.runtime.arrays import as_array, as_floats, as_pandas, paired_in_fit


@dataclass(frozen=True)
class Examples:
    """Finite targets y (n, d) and non-negative weights (n,), whose positive ones average 1.

    Examples with one number in `groups` (n,) stay on one side of every split.
    """

    y: Array
    weights: Array
    groups: Rows | None = None
    censoring: Array | None = None

    @property
    def censored(self) -> Array:
        """(n, d): 1 where the true value is at least y, −1 where it is at most y, and else 0."""
        return np.zeros(self.y.shape) if self.censoring is None else self.censoring

    def subset(self, rows: Rows) -> "Examples":
        groups = None if self.groups is None else self.groups[rows]
        return Examples(self.y[rows], self.weights[rows], groups, self.censored[rows])

    @property
    def used(self) -> Rows:
        """The examples that have any weight."""
        return np.flatnonzero(self.weights)

    @property
    def used_groups(self) -> Rows | None:
        return None if self.groups is None else self.groups[self.used]


def read_targets(y: Any, labels: Any) -> tuple[Array, list[str], bool]:
    """The targets (n, d) of the rows with these `labels`, their names, and whether y is flat."""
    y = as_pandas(paired_in_fit(y, labels, "y"))
    if not isinstance(y, pd.DataFrame | pd.Series):
        y = as_array(y)
        if y.ndim not in (1, 2):
            raise InputError(f"y must have the shape (n,) or (n, d), not {y.shape}")
    frame, flat = pd.DataFrame(y), np.ndim(y) == 1
    names = [str(name) for name in frame.columns]
    if isinstance(frame.columns, pd.RangeIndex) or names == [""]:
        names = ["y"] if len(names) == 1 else [f"y{name}" for name in names]
    if not names or len(set(names)) < len(names):
        raise InputError(f"y needs one or more columns with distinct names, not {names}")
    if any(dtype.kind in "cmM" for dtype in frame.dtypes):
        raise InputError("Complex data not supported, nor dates: the targets must be real numbers")
    values = frame.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        raise InputError(
            f"the target {names[column]} in row {row + 1} is {frame.iat[row, column]}, "
            "but must be a finite number, not NaN, masked, infinity or text"
        )
    return values, names, flat


def read_weights(sample_weight: Any, count: int, labels: Any) -> Array:
    """Relative weights (count,): only their ratios matter."""
    if sample_weight is None:
        return np.ones(count)
    weights = as_floats(paired_in_fit(sample_weight, labels, "sample_weight"), "sample_weight")
    if weights.shape != (count,):
        raise InputError(f"sample_weight must have the shape ({count},), not {weights.shape}")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must be finite, and neither missing nor negative")
    if not count:
        return weights
    if not weights.any():
        raise InputError("sample_weight is all zero: at least one weight must be above zero")
    weights = weights / weights.max()  # equal ones become exactly 1, and no sum overflows
    return weights / weights[weights > 0].mean()
