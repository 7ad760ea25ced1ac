"""Dates as people write them: with the year first or last, or with the month's name."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from credibly.data.cells import TEXT, CellError, Cells, Mask, lengths, matches

_TIME = r"([T ][\s\pZ]*\d\d?:\d\d.*)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLEAR = (
    r"(?i:(\d{4}(-\d\d?-|/\d\d?/|\.\d\d?\.)\d\d?"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}}){_TIME})"
)
_YEAR_LAST = rf"\d\d?((-\d\d?-|\.\d\d?\.)\d{{4}}|/\d\d?/(\d{{4}}|\d\d)){_TIME}"
_PARTS = r"^(?P<first>\d+)(?P<mark>.)(?P<second>\d+).(?P<year>\d+)(?P<time>.*)"
_DASH = pa.scalar("-", TEXT)


def mostly_dates(values: Cells, counts: NDArray[np.intp]) -> bool:
    return bool(2 * counts[matches(values, f"{_CLEAR}|{_YEAR_LAST}")].sum() > counts.sum())


def plain_dates(cells: Cells) -> NDArray[np.datetime64] | None:
    """ISO 8601 with no offset, in one cast; None for any other cells."""
    size = lengths(cells)
    if ((size == len("2024-01-31")) | (size >= len("2024-01-31 12:00"))).all():
        with suppress(pa.ArrowInvalid):
            cells[:1].cast(pa.timestamp("us"))  # Arrow is slow to fail on a whole column
            return np.asarray(cells.cast(pa.timestamp("us")))
    return None


def read_dates(values: Cells, day_first: bool | None) -> NDArray[np.datetime64]:
    """Every value must be a date. Times with an offset become UTC."""
    year_last = matches(values, _YEAR_LAST)
    values = pc.replace_with_mask(values, year_last, _year_first(values, year_last, day_first))
    known = np.where(matches(values, _CLEAR), values, None)
    dates = pd.to_datetime(known, format="mixed", errors="coerce", utc=True)
    if dates.hasnans:
        raise CellError(dates.isna().argmax(), "is not a date")
    return dates.tz_localize(None).to_numpy("datetime64[us]")


def _year_first(values: Cells, chosen: Mask, day_first: bool | None) -> Cells:
    """The chosen values, which end in their year, as ISO 8601. As in strptime, 69 is 1969."""
    first, mark, second, year, time = pc.extract_regex(pc.filter(values, chosen), _PARTS).flatten()
    if day_first is None:
        numbers = (np.asarray(part.cast(pa.int8())) for part in (first, second))
        day_first = _is_day_first(np.flatnonzero(chosen), matches(mark, r"\."), *numbers)
    day, month = (first, second) if day_first else (second, first)
    century = np.select([matches(year, r"\d{4}"), pc.less(year, "69")], ["", "20"], "19")
    parts = pa.array(century.tolist(), TEXT), year, _DASH, _padded(month), _DASH, _padded(day), time
    return pc.binary_join_element_wise(*parts, pa.scalar("", TEXT))


def _padded(numbers: Cells) -> Cells:
    return pc.ascii_lpad(numbers, 2, "0")


def _is_day_first(
    positions: NDArray[np.intp], dotted: Mask, first: NDArray[np.int8], second: NDArray[np.int8]
) -> bool:
    """Dotted dates start with the day. Otherwise a number above 12 must show the order."""
    days, months = positions[dotted | (first > 12)], positions[second > 12]
    if len(days) and len(months):
        raise CellError(min(months, days, key=len)[0], "has its day and month swapped")
    if len(unclear := positions[first != second]) and not len(days) and not len(months):
        fix = "write YYYY-MM-DD, or set dayfirst (--dayfirst or --monthfirst)"
        raise CellError(unclear[0], f"may start with the day or the month; {fix}")
    return bool(len(days))
