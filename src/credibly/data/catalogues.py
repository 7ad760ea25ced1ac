"""Points in a periodic box, such as galaxies or haloes: from an array, a table, HDF5 or FITS."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from credibly.data.arrays import hdf5
from credibly.data.arrays.facts import Facts, as_axis
from credibly.data.arrays.sources import ARRAY_SUFFIXES, list_arrays
from credibly.data.messages import listed, unreadable
from credibly.data.snapshots.gadget import is_binary
from credibly.errors import InputError
from credibly.extras import needs
from credibly.runtime.arrays import as_array
from credibly.runtime.checks import real
from credibly.runtime.files import PathLike, writing

Columns = Mapping[str, Callable[[], Any]]
"""By name, a function that reads each column (n,) or (n, m)."""

FITS_SUFFIXES = (".fits", ".fit", ".fits.gz")
USUAL_NAMES: dict[str, list[tuple[str, ...]]] = {
    "positions": [("x", "y", "z"), ("positions",), ("position",), ("pos",), ("coordinates",)],
    "velocities": [("vx", "vy", "vz"), ("velocities",), ("velocity",), ("vel",)],
    "weights": [("weights",), ("weight",)],
}
"""The columns that are taken where none are named, whatever their case."""
SETTINGS = ("box", "redshift", "Omega_m")
"""Single numbers that a file of arrays may hold beside its columns."""


@dataclass(frozen=True, eq=False)
class Catalogue:
    """n points in a periodic box. All but the positions may be None.

    Attributes:
        positions: (n, 3), comoving, in Mpc/h.
        velocities: Peculiar, in km/s: (n, 3), or (n,) along the line of sight.
        weights: (n,).
        box: The side, in Mpc/h.
        redshift: When the points were taken.
        Omega_m: With the redshift, it turns a velocity into a distance.
    """

    positions: NDArray[Any]
    velocities: NDArray[Any] | None = None
    weights: NDArray[Any] | None = None
    box: float | None = None
    redshift: float | None = None
    Omega_m: float | None = None
    name: str = "the array"

    def __post_init__(self) -> None:
        for role in USUAL_NAMES:
            if (values := getattr(self, role)) is not None:
                object.__setattr__(self, role, _numbers(values, f"the {role}"))
        if self.Omega_m is not None:
            real("Omega_m", self.Omega_m, 0.01, 1)
        shape = self.positions.shape
        if len(shape) != 2 or shape[1] != 3 or not shape[0]:
            raise InputError(f"the positions need the shape (n, 3), not {shape}")
        if self.weights is not None and self.weights.shape != shape[:1]:
            raise InputError(f"the weights need the shape {shape[:1]}, not {self.weights.shape}")
        if self.velocities is not None and self.velocities.shape not in (shape, shape[:1]):
            found = self.velocities.shape
            raise InputError(f"the velocities need the shape {shape} or {shape[:1]}, not {found}")

    def __len__(self) -> int:
        return len(self.positions)

    def in_redshift_space(self, line_of_sight: int | str = 2) -> Catalogue:
        """The points at s = x + v (1 + z)/H(z) along one axis, with no velocities left."""
        axis, z = as_axis(line_of_sight), self.redshift
        if self.velocities is None:
            raise InputError(f"{self.name} has no velocities")
        if z is None or (z and self.Omega_m is None):
            raise InputError("velocities become distances by the redshift and Omega_m; give both")
        along = self.velocities if self.velocities.ndim == 1 else self.velocities[:, axis]
        if not np.isfinite(along).all():
            raise InputError(f"{self.name} has a velocity of {along[~np.isfinite(along)][0]}")
        positions = self.positions.astype(float)
        positions[:, axis] += along / comoving_hubble(self.Omega_m or 1, z)
        return replace(self, positions=positions, velocities=None)

    def save(self, path: PathLike) -> None:
        """Write a .npz file, which `read_catalogue` reads."""
        known = {name: getattr(self, name) for name in (*USUAL_NAMES, *SETTINGS)}
        if Path(path).suffix != ".npz":
            raise InputError(f"a catalogue is saved as a .npz file, so it cannot be named {path}")
        with writing(path) as draft:
            np.savez(draft, **{name: value for name, value in known.items() if value is not None})


def comoving_hubble(Omega_m: Any, redshift: Any) -> Any:
    """H(z)/(1 + z) of flat ΛCDM, in km/s per Mpc/h."""
    return 100 * np.sqrt(Omega_m * (1 + redshift) ** 3 + 1 - Omega_m) / (1 + redshift)


def is_snapshot(path: Path) -> bool:
    """Whether a path is for `open_snapshot`, which also takes a folder or a shared name."""
    if path.suffix.lower() in (".parquet", ".pq"):
        return False
    if not path.is_file() or is_binary(path):
        return True
    if path.suffix.lower() in hdf5.SUFFIXES:
        with hdf5.opened(path) as file:
            counted = "Header" in file and "NumPart_ThisFile" in file["Header"].attrs
            return counted or any(name.startswith("PartType") for name in file)
    return not path.suffix[1:].isalpha() and path.suffix.lower() != ".bz2"  # snap_004, snap_004.1


def read_catalogue(
    source: Any,
    *,
    positions: Any = None,
    velocities: Any = None,
    weights: Any = None,
    box: float | None = None,
    redshift: float | None = None,
    Omega_m: float | None = None,
) -> Catalogue:
    """Take the points of an array, a data frame, a mapping of columns, or a file.

    Columns are given by their names, or by their numbers from 0 where they have none.

    Args:
        source: Those, or a `Catalogue`. A file is a table, .npy, .npz, HDF5 or FITS.
        positions: Three columns, or one of three components. By default x, y and z; or one named
            like "position"; or all of an array (n, 3).
        velocities: The same, or one column along the line of sight, or an array; True for vx, vy
            and vz, or one named like "velocity". By default none, since the positions may be in
            redshift space already; but a `Catalogue` keeps its own, unless this is False.
        weights: A column or an array; False for none. By default a column named "weight".
        box, redshift, Omega_m: As in `Catalogue`. One that contradicts the source is refused.
    """
    own: dict[str, Any] = {}
    if isinstance(source, Catalogue):
        name, own = source.name, vars(source)
        columns = _columns_of({role: own[role] for role in USUAL_NAMES if own[role] is not None})
        velocities = "velocities" in columns if velocities is None else velocities
    elif isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        columns, own = _read_file(Path(source).expanduser())
    else:
        name, columns = "the array", _columns_of(source)
    if weights is None:
        weights = bool(_usual(columns, "weights"))
    asked = {"positions": True if positions is None else positions}
    asked |= {"velocities": velocities, "weights": weights}
    values = {role: _choose(columns, role, chosen, name) for role, chosen in asked.items()}
    facts = Facts(own.get("box"), own.get("redshift")).with_options(Facts(box, redshift), name)
    matter = own.get("Omega_m")
    if Omega_m is not None:
        if matter is not None and not np.isclose(matter, real("Omega_m", Omega_m, 0.01, 1)):
            raise InputError(f"{name} has Omega_m = {matter:g}, not {Omega_m:g}")
        matter = Omega_m
    return Catalogue(**values, box=facts.box, redshift=facts.redshift, Omega_m=matter, name=name)


def _choose(columns: Columns, role: str, chosen: Any, name: str) -> Any:
    """The values of the columns that the user has `chosen` for a role, or their own array."""
    if chosen is None or chosen is False:
        return None
    if chosen is True and not (chosen := _usual(columns, role)):
        if role == "positions" and "" in columns:
            return columns[""]()
        raise InputError(f"name the {role} among the columns of {name}: {_names(columns)}")
    chosen = [chosen] if isinstance(chosen, str | Integral) else chosen
    are_names = isinstance(chosen, Sequence) and all(isinstance(c, str | Integral) for c in chosen)
    if not are_names or len(chosen) not in (1, 3) or (role == "weights" and len(chosen) > 1):
        return chosen
    parts = [_numbers(columns[_find(columns, str(c), name)](), f"the column {c}") for c in chosen]
    if len({part.shape for part in parts}) > 1:
        raise InputError(f"the columns {listed(map(str, chosen))} of {name} differ in length")
    return parts[0] if len(parts) == 1 else np.stack(parts, axis=-1)


def _usual(columns: Columns, role: str) -> tuple[str, ...]:
    """The first of the role's `USUAL_NAMES` that the columns have."""
    if role == "positions" and [name for name in columns if name] == ["0", "1", "2"]:
        return ("",) if "" in columns else ("0", "1", "2")
    short = {_short(name) for name in columns}
    return next(filter(short.issuperset, USUAL_NAMES[role]), ())


def _find(columns: Columns, wanted: str, name: str) -> str:
    """The column of this name; or the only one that has it in another case or an HDF5 group."""
    found = [wanted] if wanted in columns else [c for c in columns if _short(c) == wanted.lower()]
    if len(found) > 1:
        raise InputError(f"{name} has several columns {wanted!r}; name one of {listed(found)}")
    if not found:
        raise InputError(f"{name} has no column {wanted!r}; it has {_names(columns)}")
    return found[0]


def _short(name: str) -> str:
    return name.rpartition("/")[2].strip().lower()


def _names(columns: Columns) -> str:
    return listed(filter(None, columns), 20)


def _columns_of(source: Any) -> Columns:
    """Those of a frame, a mapping or records. An array's are numbered, and "" is all of it."""
    names: Any = getattr(getattr(source, "dtype", None), "names", None)
    names = names or getattr(source, "column_names", getattr(source, "columns", None))
    names = list(source) if isinstance(source, Mapping) else names
    if names is not None:
        return {str(name): partial(source.__getitem__, name) for name in names}
    array = _numbers(source, "the positions")
    count = array.shape[1] if array.ndim == 2 and 3 <= array.shape[1] <= len(array) + 64 else 0
    numbered = {str(i): partial(array.__getitem__, (..., i)) for i in range(count)}
    return numbered if count > 3 else {"": lambda: array} | numbered


def _read_file(path: Path) -> tuple[Columns, dict[str, float]]:
    """A file's columns, and those of the `SETTINGS` that it holds."""
    if path.name.lower().endswith(FITS_SUFFIXES):
        return _columns_of(_read_fits(path)), {}
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        return _table_columns(path), {}
    arrays = list_arrays(path)
    single = [name for name, array in arrays.items() if not array.shape]
    settings = {name: float(arrays[name].load()) for name in single if name in SETTINGS}
    columns = {name: array.read for name, array in arrays.items() if array.shape}
    if len(columns) == 1:
        return _columns_of(next(iter(columns.values()))()), settings
    return columns, settings


def _table_columns(path: Path) -> Columns:
    from credibly.data.tables.table import Table

    table = Table(path, header_optional=True)

    def read(name: str) -> NDArray[np.float64]:
        return table.complete(table.frame(name, numeric=[name]), "value")[name].to_numpy()

    unnamed = table.names[0] == "#1"  # as a table without a header calls its columns
    return {str(i) if unnamed else n: partial(read, n) for i, n in enumerate(table.names)}


def _read_fits(path: Path) -> Any:
    """The records of a FITS file's first table."""
    with needs("fits", "a FITS file"):
        from astropy.io import fits

    try:
        # astropy only warns of a file that is cut short, and of harmless faults in its header.
        with warnings.catch_warnings(action="ignore"), fits.open(path, memmap=False) as parts:
            tables = (p for p in parts if isinstance(p, fits.BinTableHDU | fits.TableHDU))
            records = next((table.data for table in tables), None)
    except (OSError, ValueError, TypeError, EOFError) as error:
        raise unreadable(f"{path} as FITS", error) from error
    if records is None:
        raise InputError(f"{path} holds no table")
    return records


def _numbers(values: Any, what: str) -> NDArray[Any]:
    """An array of real numbers. One that is so already is not copied, whatever its byte order."""
    try:
        array = np.asarray(values) if type(values) in (np.ndarray, np.memmap) else as_array(values)
        array = array.astype(float) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        raise InputError(f"{what} must be real numbers, not {array.dtype}")
    return array
