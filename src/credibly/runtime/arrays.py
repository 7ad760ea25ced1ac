"""The one door for arrays and frames: whatever holds a user's values becomes NumPy or pandas."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from credibly.errors import InputError


def as_array(values: Any, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """A plain array in this machine's byte order, which is no copy if `values` was one.

    A masked entry is missing: NaN among numbers, NaT among times, and None among the rest.
    A tensor may be on any device and need gradients. A list may hold any of these as its rows.
    """
    if (torch := sys.modules.get("torch")) and isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        values = (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    elif isinstance(values, list | tuple) and any(map(_is_wrapped, values)):
        values = [as_array(row) for row in values]
    elif np.ma.is_masked(values):
        values = _filled(values)
    array = np.asarray(values, dtype)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def as_floats(values: Any, what: str) -> NDArray[np.float64]:
    """`as_array` in float64, with NaN for whatever is missing. Errors call the values `what`."""
    values = as_pandas(values)
    try:
        if hasattr(values, "iloc"):
            return values.to_numpy(float, na_value=np.nan)
        return as_array(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers: {error}") from None


def as_pandas(values: Any) -> Any:
    """Named columns as a DataFrame, and one as a Series. Values without names stay as they are.

    Named columns are those of pandas, polars, Arrow or astropy, a structured array such as a FITS
    table, a mapping of columns, or a list of mappings. A mapping of single values is one row.
    """
    if hasattr(values, "to_pandas") and getattr(values, "ndim", 2) <= 2:
        values = values.to_pandas()
    if hasattr(values, "iloc"):
        dtypes = values.dtypes if values.ndim == 2 else [values.dtype]
        if all(_native(dtype) is dtype for dtype in dtypes):
            return values
        return values.astype(values.dtypes.map(_native) if values.ndim == 2 else _native(dtypes[0]))
    if names := getattr(getattr(values, "dtype", None), "names", None):
        values = {name: values[name] for name in names}
    if isinstance(values, Mapping) and not hasattr(values, "shape"):  # as a sparse DOK matrix has
        return _frame_of_columns(values)
    if isinstance(values, list | tuple) and values and all(isinstance(r, Mapping) for r in values):
        import pandas as pd  # slow to import, and arrays do without it

        return pd.DataFrame(list(values))
    return values


def row_labels(values: Any) -> Any:
    """The index of a pandas frame or series, or of a dict of series; None for any other input."""
    if isinstance(values, dict) and any(hasattr(column, "iloc") for column in values.values()):
        return as_pandas(values).index
    return values.index if hasattr(values, "iloc") else None


def paired(values: Any, labels: Any, what: str) -> Any:
    """The rows of `values` in the order of `labels`, if its index has these in another order.

    With any other index, or none, rows pair by position and nothing changes.
    """
    values = as_pandas(values) if row_labels(values) is not None else values
    own = row_labels(values)
    if own is None or labels is None or len(own) != len(labels) or own.equals(labels):
        return values
    if own.nlevels != labels.nlevels or not (own.isin(labels).all() and labels.isin(own).all()):
        return values
    if not (own.is_unique and labels.is_unique):
        raise InputError(
            f"{what} has the inputs' row labels in another order, but some repeat, so the rows "
            "cannot be paired; put them in one order, or give an array"
        )
    return values.iloc[own.get_indexer(labels)]


def paired_in_fit(values: Any, labels: Any, what: str) -> Any:
    """`paired`, for scikit-learn's calls, in which rows have always gone by position.

    There an index of 0, 1, 2, … is usually that of a fresh frame, and so names no rows.
    """
    if _is_default(row_labels(values)):
        return values
    ordered = paired(values, labels, what)
    if (
        _is_default(labels)
        and row_labels(values) is not None
        and not row_labels(ordered).equals(row_labels(values))
    ):
        raise InputError(
            f"X has the index 0, 1, 2, … and {what} has those labels in another order. To pair the "
            f"rows by label, give {what}.sort_index(); by position, {what}.reset_index(drop=True)"
        )
    return ordered


def _is_default(labels: Any) -> bool:
    return labels is not None and np.array_equal(labels, np.arange(len(labels)))


def group_codes(groups: Any, count: int, labels: Any = None) -> NDArray[np.intp] | None:
    """A label of any type for each of `count` rows, as numbers from 0. `labels` are the rows'."""
    if groups is None:
        return None
    import pandas as pd

    groups = as_pandas(paired(groups, labels, "groups"))
    groups = groups if hasattr(groups, "iloc") else as_array(groups, _keeps_types(groups))
    if groups.shape != (count,):
        raise InputError(f"groups must have the shape ({count},), not {groups.shape}")
    codes = pd.factorize(pd.Series(groups))[0]
    for row in np.flatnonzero(codes < 0)[:1]:
        raise InputError(f"the group of row {row + 1} is missing")
    return codes


def _keeps_types(values: Any) -> DTypeLike | None:
    """NumPy would make text of every item of a list that holds some, NaN among them."""
    return object if isinstance(values, list | tuple) else None


def _is_wrapped(value: Any) -> bool:
    """Whether NumPy would drop its mask, or fail on it, as an item of a list."""
    return isinstance(value, np.ma.MaskedArray) or hasattr(value, "requires_grad")


def _filled(values: np.ma.MaskedArray) -> NDArray[Any]:
    filled = np.array(np.ma.getdata(values))
    if filled.dtype.kind not in "fcmM":  # it has no value that means missing
        filled = filled.astype(float if filled.dtype.kind in "biu" else object)
    filled[np.ma.getmaskarray(values)] = None
    return filled


def _native(dtype: Any) -> Any:
    swapped = isinstance(dtype, np.dtype) and not dtype.isnative
    return dtype.newbyteorder("=") if swapped else dtype


def _frame_of_columns(columns: Mapping[Any, Any]) -> Any:
    import pandas as pd

    plain = {}
    for name, column in columns.items():
        column = as_pandas(column) if hasattr(column, "to_pandas") else column
        if not hasattr(column, "iloc"):
            column = as_array(column, _keeps_types(column))
            column = np.strings.decode(column) if column.dtype.kind == "S" else column
            if column.ndim > 1:
                raise InputError(f"the column {name!r} has the shape {column.shape}, not one axis")
            column = column[()] if not column.ndim else column
        plain[name] = column
    try:
        one_row = not any(map(np.ndim, plain.values()))
        return as_pandas(pd.DataFrame([plain] if one_row else plain).infer_objects())
    except ValueError as error:
        raise InputError(f"these columns make no table: {error}") from None


def censored_sides(censored: Any, shape: tuple[int, ...]) -> NDArray[np.float64] | None:
    """(n, 1): 1 where the true value is at least the one given, −1 where at most, and else 0."""
    if censored is None:
        return None
    if shape[1] > 1:
        raise InputError(f"only a single target can be censored, but there are {shape[1]}")
    sides = as_floats(censored, "censored")
    if sides.size != shape[0] or not np.isin(sides, (-1, 0, 1)).all():
        raise InputError(
            f"censored must have {shape[0]} values: true or 1 where the true value is at least y, "
            "-1 where it is at most y, and else false or 0"
        )
    return sides.reshape(shape)
