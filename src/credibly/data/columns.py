"""The type of one column: numbers, dates or text."""

from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from credibly.data.cells import (
    CellError,
    Cells,
    Stored,
    cells_of,
    is_empty,
    is_missing,
    matches,
    spell,
)
from credibly.data.dates import mostly_dates, plain_dates, read_dates
from credibly.data.numerals import ascii_digits, mostly_numbers, plain_numbers, read_numerals


class Spelling(NamedTuple):
    """How a file writes numbers and dates, where the user has said so.

    `file_mark` tells the decimal mark of its other columns, which settles one such as "1.234".
    """

    decimal: str | None
    dayfirst: bool | None
    file_mark: Callable[[], str | None]


def as_text(column: Stored) -> pd.Series:
    """Only an empty cell is missing, since "NA" and "None" can be real levels."""
    return _text(*_distinct(cells_of(column)))


def convert(column: Stored, spelling: Spelling, numeric: bool = False) -> pd.Series:
    """Give a column the type of most of its cells: float64, datetime64[us] or text.

    `numeric` allows nothing but numbers. The position of a `CellError` is a row.
    """
    if isinstance(column, pd.Series) and (typed := _typed(column, numeric)) is not None:
        return typed
    cells = cells_of(column, _unambiguous)
    filled = ~is_missing(cells)
    known = cells if filled.all() else pc.filter(cells, filled)
    if (numbers := plain_numbers(known, spelling.decimal)) is not None:
        return pd.Series(_spread(numbers, filled), copy=False)
    if not numeric and (dates := plain_dates(known)) is not None:
        return pd.Series(_spread(dates, filled), copy=False)
    codes, distinct = _distinct(cells)
    filled = ~is_missing(distinct)
    try:
        values = _read(pc.filter(distinct, filled), np.bincount(codes)[filled], spelling, numeric)
    except CellError as error:
        row = np.argmax(codes == np.flatnonzero(filled)[error.position])
        raise CellError(row, error.problem) from None
    if values is not None:
        return pd.Series(_spread(values, filled)[codes], copy=False)
    return as_text(column) if isinstance(column, pd.Series) else _text(codes, distinct)


def _read(
    values: Cells, counts: NDArray[np.intp], spelling: Spelling, numeric: bool
) -> NDArray[Any] | None:
    """Distinct values, which occur so often, as numbers or dates; None if they are text."""
    values = ascii_digits(values)
    if all(matches(some, "(?i)true|false").all() for some in (values[:1], values)):
        return matches(values, "(?i)true").astype(float)
    if numeric or mostly_numbers(values, counts):
        return read_numerals(values, spelling.decimal, spelling.file_mark)
    return read_dates(values, spelling.dayfirst) if mostly_dates(values, counts) else None


def _spread(values: NDArray[Any], filled: NDArray[np.bool_]) -> NDArray[Any]:
    """The values in the filled places, and NaN or NaT in the others."""
    result = np.full(len(filled), np.array(None, values.dtype))
    result[filled] = values
    return result


def _distinct(cells: Cells) -> tuple[NDArray[np.int32], Cells]:
    """Each cell's place among the distinct ones, and those in the order of their first rows."""
    coded = pc.dictionary_encode(cells)
    return np.asarray(coded.indices), coded.dictionary


def _text(codes: NDArray[np.int32], distinct: Cells) -> pd.Series:
    levels = np.where(is_empty(distinct), np.nan, distinct)
    return pd.Series(levels[codes], dtype=object, copy=False)


def _typed(column: pd.Series, numeric: bool) -> pd.Series | None:
    """A column whose stored type settles the matter, or None."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "biuf":
        numbers = column.to_numpy(float, na_value=np.nan)
        if np.isinf(numbers).any():
            raise CellError(np.isinf(numbers).argmax(), "is not a number")
        return pd.Series(numbers)
    if column.dtype.kind == "M" and not numeric:
        return pd.to_datetime(column, utc=True).dt.tz_localize(None).astype("datetime64[us]")
    if isinstance(column.dtype, pd.CategoricalDtype) and not numeric:
        return as_text(column)
    first = column.notna().argmax()
    if isinstance(column.iloc[first], bytes | list | dict | np.ndarray):
        raise CellError(first, "is not a single number, date or text")
    return None


def _unambiguous(value: Any) -> str:
    """Like `spell`, but a stored number such as 1.234 is 1234e-3, whatever the decimal mark."""
    text = spell(value)
    if isinstance(value, float | Decimal | timedelta) and "." in text:
        digits, _, power = text.lower().partition("e")
        whole, _, fraction = digits.partition(".")
        return f"{whole}{fraction}e{int(power or 0) - len(fraction)}"
    return text
