"""Numbers as people write them: with either decimal mark, and with marks between the thousands."""

import re
from collections.abc import Callable
from functools import partial
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from credibly.data.cells import TEXT, CellError, Cells, holds, is_missing, matches, octets, swapped

_BLANKS = " \u00a0\u202f'"  # between thousands, whichever the decimal mark
_GROUPING = {".": "," + _BLANKS, ",": "." + _BLANKS}
_NUMBER = {
    mark: rf"[-+−]?(([1-9]\d{{0,2}}([{group}]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][-+−]?\d+)?"
    for mark, group in _GROUPING.items()
}
_EITHER = re.compile("|".join(_NUMBER.values()))
_AMOUNT = r"[-+−]?\d+([.,]\d{3})*([.,]\d+)?"
_WITH_UNIT = rf"-?[$€£¥(]?[\s\pZ]?{_AMOUNT}([\s\pZ]\D{{1,6}}|[a-zµ°%$€£)-]\D{{0,5}})?"
_OTHER_DIGIT = re.compile(r"[^\D0-9]")
_LOWEST_DIGIT = "\N{ARABIC-INDIC DIGIT ZERO}".encode()[0]
_TRIED = 32  # cells; Arrow is slow to fail on a whole column


def is_number(cell: str) -> bool:
    return bool(_EITHER.fullmatch(cell))


def ascii_digits(cells: Cells) -> Cells:
    """Digits of other scripts, such as １２, as 0 to 9, which are all that Arrow knows."""
    if octets(cells).max(initial=0) < _LOWEST_DIGIT:
        return cells
    plain = partial(_OTHER_DIGIT.sub, lambda digit: str(int(digit[0])))
    return pa.array(map(plain, cells.to_pylist()), TEXT)


def decimal_marks(cells: Cells) -> set[str]:
    """The decimal marks under which all these cells are numbers, if they are not missing."""
    filled = ascii_digits(pc.filter(cells, ~is_missing(cells)))
    return {mark for mark, pattern in _NUMBER.items() if matches(filled, pattern).all()}


def plain_numbers(cells: Cells, decimal: str | None) -> NDArray[np.float64] | None:
    """Numbers whose one mark is evidently decimal, in one cast; None for any other cells."""
    marks = [mark for mark in _NUMBER if holds(cells, mark)]
    if len(marks) > 1 or (marks and marks[0] != (decimal or _evident_mark(cells[:_TRIED]))):
        return None
    try:
        for some in (cells[:_TRIED], cells):
            some = swapped(some, ",", ".") if "," in marks else some
            numbers = np.asarray(some.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    return numbers if np.isfinite(numbers).all() else None


def _evident_mark(cells: Cells) -> str | None:
    """The mark of the first cell that is a number under only one."""
    for cell in cells.to_pylist():
        marks = [mark for mark, pattern in _NUMBER.items() if re.fullmatch(pattern, cell)]
        if len(marks) == 1:
            return marks[0]
    return None


def mostly_numbers(values: Cells, counts: NDArray[np.intp]) -> bool:
    """Tell measurements with some words among them from text and from codes such as 01, A7."""
    fits = matches(values, _EITHER.pattern)
    numbers, words = pc.filter(values, fits), counts[~fits]
    if words.sum() >= 0.1 * counts.sum() and len(numbers) and matches(numbers, r"\d+").all():
        padded = matches(numbers, r"0\d+").any()
        if padded or (words.sum() > 1 and len(numbers) <= 20):
            return False
    if counts[fits].sum() >= words.sum() or len(numbers) > len(words):
        return True
    return len(counts) > 10 and counts[matches(values, _WITH_UNIT)].sum() / counts.sum() > 0.9


def read_numerals(
    values: Cells, decimal: str | None, file_mark: Callable[[], str | None]
) -> NDArray[np.float64]:
    """Every value must be a number. `file_mark` is asked only where both marks fit them all."""
    strays = {mark: np.flatnonzero(~matches(values, pattern)) for mark, pattern in _NUMBER.items()}
    mark = decimal or min(strays, key=lambda mark: len(strays[mark]))
    if len(strays[mark]):
        raise CellError(strays[mark][0], "is not a number")
    marked = holds(values, ".") or holds(values, ",")
    if marked and not decimal and not any(map(len, strays.values())):
        mark = file_mark() or _refuse_ambiguous(values)
    for old, new in (dict.fromkeys(_GROUPING[mark], "") | {mark: ".", "−": "-"}).items():
        values = pc.replace_substring(values, old, new)
    numbers = np.asarray(values).astype(float)
    if np.isinf(numbers).any():
        raise CellError(np.isinf(numbers).argmax(), "is too large a number")
    return numbers


def _refuse_ambiguous(values: Cells) -> NoReturn:
    first = int(matches(values, ".*[.,].*").argmax())
    value = values[first].as_py()
    fix = f"write {value}0 or {re.sub('[.,]', '', value)}, or set decimal (--decimal) to '.' or ','"
    raise CellError(first, f"is ambiguous; {fix}")
