"""Text files of bare numbers in columns, as simulation codes write them."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from credibly.errors import InputError

LARGEST_FILE = 2**26  # bytes


def read_numbers(path: Path) -> NDArray[np.float64]:
    """The finite numbers (rows, columns) of a file. Text after a `#` is skipped."""
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is larger than the limit of {LARGEST_FILE >> 20} MB")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text") from error
    lines = [kept for line in text.split("\n") if (kept := line.partition("#")[0].strip())]
    if not lines:
        raise InputError(f"{path} holds no numbers")
    try:
        numbers = np.loadtxt(lines, ndmin=2)
    except ValueError as error:
        cause = str(error).partition(";")[0][:120]
        raise InputError(f"{path} is cut, or not columns of numbers: {cause}") from error
    if not text[-1].isspace() and len(lines) > 3:  # 1.27e+02 cut to 1.27 is still a number
        *widths, last = (len(line.split()[-1].lstrip("-")) for line in lines)
        if last < min(widths) == max(widths):
            raise InputError(f"{path} is cut within its last number")
    if not np.isfinite(numbers).all():
        row, column = np.argwhere(~np.isfinite(numbers))[0]
        raise InputError(f"{path} holds {numbers[row, column]} in row {row + 1}")
    return numbers
