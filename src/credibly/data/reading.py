"""Any supported file or folder as one `Dataset`. Here, and only here, its reader is chosen."""

import os
from collections.abc import Sequence
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Any, Literal

from credibly.data.arrays.facts import Facts, as_axis
from credibly.data.arrays.fields import Fields
from credibly.data.arrays.sources import ARRAY_SUFFIXES
from credibly.data.dataset import Dataset
from credibly.data.suites import camels
from credibly.data.suites.draws import draws_dataset, holds_draws
from credibly.data.suites.quijote import SPECTRUM_HINT, SPECTRUM_NAME
from credibly.data.suites.simulations import Options, stack_dataset, suite_dataset
from credibly.data.suites.suite import simulation_folders
from credibly.data.tables.layout import NoHeaderError
from credibly.data.tables.records import read_records
from credibly.data.tables.table import Names, as_names
from credibly.errors import InputError
from credibly.runtime.files import PARQUET_SUFFIXES, PathLike

SourceKind = Literal["table", "stack", "suite", "draws", "folder"]

_TABLE_OPTIONS = tuple(signature(read_records).parameters)[2:]


def source_kind(path: Path) -> SourceKind:
    """Which reader a path is for.

    A "stack" is one file of fields or spectra, a "suite" has a folder for each simulation,
    "draws" are observed fields, and any other "folder" should hold CAMELS' stacks.
    """
    suffix = path.suffix.lower()
    if path.is_dir() and suffix not in PARQUET_SUFFIXES:
        if holds_draws(path):
            return "draws"
        return "suite" if simulation_folders(path) else "folder"
    return "stack" if suffix in ARRAY_SUFFIXES or SPECTRUM_NAME.search(path.name) else "table"


def read_dataset(path: PathLike, target: Names = (), **options: Any) -> Dataset:
    """Read a table, or simulations: fields or their spectra. An option that is None is not given.

    A table takes `features`, `drop`, `text`, `id`, `group`, `time` and the other options of
    `read_records`. Simulations take `params`, `grid`, `redshift` and the other options of
    `read_simulations`.
    """
    path, targets = Path(path).expanduser(), as_names(target)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    options = {name: value for name, value in options.items() if _is_given(name, value)}
    kind = source_kind(path)
    if kind == "table":
        data = _read_table(path, targets, options)
    else:
        if misplaced := [name for name in options if name in _TABLE_OPTIONS]:
            raise InputError(
                f"the option {misplaced[0]!r} does not apply to {path}, which is no table"
            )
        data = read_simulations(path, kind, targets, **options)
    return replace(data, options=options | data.options)


def _is_given(name: str, value: Any) -> bool:
    empty = isinstance(value, list | tuple) and not value and name != "features"
    return value is not None and not empty


def _read_table(path: Path, targets: list[str], options: dict[str, Any]) -> Dataset:
    """`read_records`, with a hint wherever the file may be a misnamed spectrum."""
    if misplaced := [name for name in options if name not in _TABLE_OPTIONS]:
        hint = f"; {SPECTRUM_HINT}" if path.suffix.lower() in (".txt", ".dat") else ""
        raise InputError(f"the option {misplaced[0]!r} does not apply to the table {path}{hint}")
    try:
        return read_records(path, targets, **options)
    except NoHeaderError as error:
        raise InputError(f"{error} ({SPECTRUM_HINT})") from None


def read_simulations(
    path: Path,
    kind: SourceKind,
    targets: list[str],
    *,
    params: PathLike | None = None,
    grid: int | None = None,
    redshift: float | None = None,
    scheme: str | None = None,
    box: float | None = None,
    periodic: bool | None = None,
    line_of_sight: int | str | None = None,
    array: str | None = None,
    channels: Sequence[PathLike] | PathLike | None = None,
    dimensions: int | None = None,
) -> Dataset:
    """Read a suite's folder, a .npy, .npz or HDF5 file of fields or spectra, or a spectrum file.

    Args:
        path: The folder or file.
        kind: Its `source_kind`.
        targets: The parameters to predict.
        params: Their file, whose row i belongs to simulation i. By default the one with a name of
            Quijote's or CAMELS' in the folder, or beside the file.
        grid: Cells per side. It, `redshift` and `scheme` choose where a folder holds several.
        redshift: When the fields were taken.
        scheme: How they were painted: "CIC" or "PCS".
        box: The side in Mpc/h, where the data does not tell.
        periodic: Whether opposite faces of a field join. Those of suites and CAMELS do.
        line_of_sight: The axis of redshift space, where the fields do not tell: x, y or z.
        array: The array of a .npz or HDF5 file; the field among CAMELS' files; "spectra" to prefer
            those to cubes, or their kind, such as "Pk_cb".
        channels: Further files or suites of the same simulations, to stack after the first.
        dimensions: 3 for cubes or 2 for maps, where the shape could be either.
    """
    options = Options(grid, redshift, scheme, box, periodic, array, dimensions)
    if kind == "folder":
        asked = {"grid": grid, "redshift": redshift, "dimensions": dimensions, "field": array}
        if chosen := camels.choose_file(path, **asked):
            path, kind, options = chosen, "stack", replace(options, array=None)
    readers = {"stack": stack_dataset, "table": stack_dataset, "draws": _draws_dataset}
    data = readers.get(kind, suite_dataset)(path, targets, params, options)
    if line_of_sight is not None:
        if not isinstance(data.X, Fields):
            raise InputError(f"the option 'line_of_sight' does not apply to the spectra in {path}")
        given = Facts(line_of_sight=as_axis(line_of_sight, data.X.dimensions))
        data.X.facts = data.X.facts.with_options(given, str(path))
    further = [channels] if isinstance(channels, str | os.PathLike) else channels
    return _with_channels(data, path, list(map(Path, further)), options) if further else data


def _draws_dataset(
    path: Path, targets: list[str], params: PathLike | None, options: Options
) -> Dataset:
    if params is not None:
        raise InputError(f"the option 'params' does not apply to {path}, which lists its own")
    given = Facts(options.box, options.redshift, options.scheme, options.periodic)
    return draws_dataset(path, targets, given)


def _with_channels(data: Dataset, first: Path, paths: list[Path], options: Options) -> Dataset:
    """The fields that were read from `first`, and those at `paths` as further channels."""
    if not isinstance(data.X, Fields):
        raise InputError(f"the option 'channels' does not apply to the spectra in {first}")
    parts, quantities, own = [data.X], [data.quantity], camels.parse_name(first)
    for path in paths:
        kind, name = source_kind(path), camels.parse_name(path)
        asked = Options(array=options.array) if kind in ("stack", "table") else options
        if path.suffix.lower() == ".npy":
            asked = Options(box=data.X.box if own and name else None)
        asked = replace(asked, dimensions=data.X.dimensions)
        other = read_simulations(path, kind, [], **vars(asked))
        if not isinstance(other.X, Fields):
            raise InputError(f"{path} holds spectra, which cannot be a channel")
        other_ids = len(other) == len(data) and (other.ids != data.ids).any()
        if other_ids or (own and name and not own.is_of_same_simulations(name)):
            raise InputError(f"{path} is of other simulations than {first}, so it is no channel")
        parts.append(other.X)
        quantities.append(other.quantity)
    quantity = ", ".join(map(str, quantities)) if all(quantities) else None
    return replace(data, X=Fields.stack(parts), quantity=quantity)
