"""Targets' values by name: a user's true values, and the formulas of derived targets."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from credibly.errors import InputError
from credibly.posterior.distribution import Array

Formula = Callable[[Mapping[str, Array]], ArrayLike]


def row_labels(X: Any) -> Any:
    """The index of a pandas frame or series, and None for any other input."""
    return X.index if hasattr(X, "iloc") else None


def aligned(
    y: Any,
    n: int,
    names: Sequence[str],
    formulas: Mapping[str, Formula],
    check_order: Callable[[int], None],
) -> Array:
    """The values of n rows as an array (n, d), or (n, m, d), in the order of `names`.

    `check_order` gets another number of rows first, and may raise a more telling error.
    """
    d = len(names)
    if n == 1 < d and hasattr(y, "to_dict") and y.ndim == 1 and isinstance(y.index[0], str):
        y = {name: [value] for name, value in y.items()}  # one row of a data frame
    if hasattr(y, "columns") or isinstance(y, Mapping):
        known = {str(name): np.asarray(y[name]) for name in y}
        if list(known) != [str(j) for j in range(d)]:  # else it is an array in a frame
            y = np.stack(_columns(names, known, formulas), axis=-1)
    values = np.asarray(y, dtype=float)
    if values.ndim < 2 and values.size == n * d and 1 in (n, d):
        values = values.reshape(n, d)
    if values.ndim > (d > 1) and len(values) != n:
        check_order(len(values))
    if values.ndim not in (2, 3) or (len(values), values.shape[-1]) != (n, d):
        raise InputError(f"y must have the shape ({n}, {d}), not {values.shape}")
    if np.isnan(values).any():
        row, *_, column = np.argwhere(np.isnan(values))[0]
        raise InputError(f"{names[column]} is missing in row {row + 1} of y")
    return values


def extended(names: Sequence[str], formulas: Mapping[str, Formula], y: Array) -> Array:
    """Draws (..., d) of the targets `names`, followed by each formula's values."""
    known, every = dict(zip(names, np.moveaxis(y, -1, 0), strict=True)), [*names, *formulas]
    with np.errstate(invalid="ignore"):
        values = np.stack(_columns(every, known, formulas))
    if np.isnan(values).any():
        name = every[np.argwhere(np.isnan(values))[0, 0]]
        raise InputError(f"{name} is NaN for some draws; give its inputs bounds in the fit")
    return np.moveaxis(values, 0, -1)  # each target stays contiguous, for sums over its draws


def _columns(
    names: Sequence[str], known: dict[str, Array], formulas: Mapping[str, Formula]
) -> list[Array]:
    """Look each name up, or else compute it. A formula may use those before it."""

    class Values(dict[str, Array]):
        def __missing__(self, name: str) -> Array:
            if name not in formulas or name in pending:
                raise InputError(f"there is no target {name!r} among {', '.join(known)}")
            pending.add(name)
            self[name] = np.asarray(formulas[name](self), dtype=float)
            return self[name]

    pending: set[str] = set()
    values = Values(known)
    return list(np.broadcast_arrays(*(values[name] for name in names)))
