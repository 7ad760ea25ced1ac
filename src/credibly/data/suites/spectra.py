"""Power spectra: the text files of Quijote and CAMELS, or arrays in a .npz or HDF5 file."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from credibly.data.arrays.sources import field_arrays
from credibly.data.arrays.stored import StoredArray
from credibly.data.messages import unreadable
from credibly.data.tables.delimited import read_text
from credibly.data.tables.table import Table
from credibly.errors import InputError
from credibly.runtime.resources import check_memory

Spectra = tuple[NDArray[np.float64], NDArray[np.float64]]
"""The wavenumbers `k` (bins,) and the spectra `power` (n, bins), as they are stored."""

ANY_SPECTRA = "spectra"
"""The value of the option `array` that chooses spectra over cubes."""
MATTER = "Pk_m"
"""The spectrum of all matter in real space, which `ANY_SPECTRA` means among several."""

LARGEST_FILE = 2**26  # bytes of text

_K = re.compile(r"(k|kh|wavenumber)($|[\W_])", re.IGNORECASE)
_P = re.compile(r"(pk?0?|power)($|[\W_])", re.IGNORECASE)


def quantity_named(array: str) -> str:
    """The start of the names of the files that the option `array` asks for: "cb" is "Pk_cb"."""
    return "Pk_" + array.removeprefix("Pk_")


def read_spectrum_files(paths: Sequence[Path]) -> Spectra:
    """One spectrum from each file, whose first columns are k and P unless a header says else.

    Pylians writes the quadrupole, the hexadecapole and the count of modes after them. Those are
    left out, so in redshift space P is the monopole.
    """
    k = _columns(paths[0])[0]
    check_memory(8 * len(paths) * len(k), f"reading {len(paths):,} spectra of {len(k):,} bins")
    power = np.empty((len(paths), len(k)))
    for row, path in zip(power, paths, strict=True):
        own_k, own_power = _columns(path)
        if len(own_k) != len(k):
            raise InputError(f"{path} has {len(own_k)} bins, but {paths[0]} has {len(k)}")
        if not np.allclose(own_k, k, rtol=1e-4, atol=0):
            raise InputError(f"{path} has other wavenumbers than {paths[0]}")
        row[:] = own_power
    return k, power


def packed_spectra(arrays: Mapping[str, StoredArray], array: str | None) -> Spectra | None:
    """The spectra among a file's arrays, or None if `array`, or the default, is a field."""
    name = "power" if array is None or (array == ANY_SPECTRA and array not in arrays) else array
    if "k" not in arrays or name not in arrays or len(arrays[name].shape) > 2:
        return None
    if array is None and any(len(other.shape) > 2 for other in field_arrays(arrays).values()):
        return None
    k, power = arrays["k"], arrays[name]
    if len(k.shape) != 1 or power.shape[-1:] != k.shape or 0 in power.shape:
        raise InputError(
            f"{power.name}: k and power need the shapes (bins,) and (n, bins), "
            f"not {k.shape} and {power.shape}"
        )
    return k.load(), np.atleast_2d(power.load())


def _columns(path: Path) -> Spectra:
    """k and P of one text file."""
    numbers, comment = read_numbers(path, otherwise=_as_table)
    names = _names_in(comment)
    if 2 < numbers.shape[1] == len(names) and any(map(_K.match, names)):
        numbers = numbers[:, [names.index(name) for name in _k_and_power(names)]]
    if numbers.shape[1] < 2 or (numbers[1:, 0] <= numbers[:-1, 0]).any() or numbers[0, 0] < 0:
        raise InputError(f"{path} is no spectrum, which has a column of rising k and then one of P")
    return numbers[:, 0].copy(), numbers[:, 1]


def named_columns(path: Path) -> dict[str, NDArray[np.float64]]:
    """A text file's columns, by the names of its header or of its last remark; or as #1, #2, …."""
    names: list[str] = []

    def as_table(path: Path) -> NDArray[np.float64]:
        table = Table(path, header_optional=True)
        own = [name for name in table.names if name not in table.unnamed]
        names.extend(name if name[0] == "#" else "".join(_names_in(name)) for name in own)
        return table.frame(own, numeric=own).to_numpy(float)

    numbers, comment = read_numbers(path, otherwise=as_table)
    if not names or names[0] == "#1":
        names = _names_in(comment)
        if len(names) != numbers.shape[1] or not any(map(_K.match, names)):
            names = [f"#{i + 1}" for i in range(numbers.shape[1])]
    return dict(zip(names, numbers.T, strict=True))


def _names_in(remark: str) -> list[str]:
    """Its words, without their units."""
    return re.sub(r"\[.*?\]|\s\(\S*\)\S*|[#,|]", " ", remark).split()


def _as_table(path: Path) -> NDArray[np.float64]:
    """k and P (bins, 2) of a file with a header, separators or quotes."""
    table = Table(path, header_optional=True)
    names = [name for name in table.names if name not in table.unnamed]
    return table.frame(_k_and_power(names), numeric=names).to_numpy(float)


def _k_and_power(names: list[str]) -> list[str]:
    """The columns that are named like them, or else the first."""
    names = sorted(names, key=lambda name: not _K.match(name))
    return names[:1] + sorted(names[1:], key=lambda name: not _P.match(name))[:1]


def read_numbers(
    path: Path, otherwise: Callable[[Path], NDArray[np.float64]] | None = None
) -> tuple[NDArray[np.float64], str]:
    """The finite numbers (rows, columns) of a file, and the last `#` line above them.

    `np.loadtxt` reads a spectrum nine times faster than a `Table`, and a suite has thousands.
    `otherwise` reads a file that holds more than numbers, blanks and comments.
    """
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is larger than the limit of {LARGEST_FILE >> 20} MB")
    except OSError as error:
        raise unreadable(path, error) from error
    text = read_text(path)[0].decode()
    filled = list(filter(None, map(str.strip, text.split("\n"))))
    comments = list(takewhile(lambda line: line.startswith("#"), filled))
    lines = [line.partition("#")[0].rstrip() for line in filled if not line.startswith("#")]
    if not lines:
        raise InputError(f"{path} holds no numbers")
    try:
        numbers = _parse(path, lines, otherwise)
    except ValueError as error:
        cause = str(error).removeprefix(str(path)).lstrip(", ").partition(";")[0][:120]
        raise InputError(f"{path} is cut, or not columns of numbers: {cause}") from error
    if not text[-1].isspace() and len(numbers) > 3:  # 1.27e+02 cut to 1.27 is still a number
        ends = (re.split(r"[\s,;|]", line)[-1] for line in lines[-len(numbers) :])
        *widths, last = (len(end.lstrip("-")) for end in ends)
        if last < min(widths) == max(widths):
            raise InputError(f"{path} is cut within its last number")
    if not np.isfinite(numbers).all():
        row, column = np.argwhere(~np.isfinite(numbers))[0]
        raise InputError(f"{path} holds {numbers[row, column]} in row {row + 1}")
    return numbers, comments[-1] if comments else ""


def _parse(
    path: Path, lines: list[str], otherwise: Callable[[Path], NDArray[np.float64]] | None
) -> NDArray[np.float64]:
    try:
        return np.loadtxt(lines, ndmin=2)
    except ValueError:
        if otherwise is None:
            raise
    return otherwise(path)
