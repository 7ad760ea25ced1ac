"""Many universes, written in Quijote's layout.

A suite's folder records its settings and its cosmologies, so that a later run can check that it
continues the same suite, and simulate only the boxes that are missing.
"""

import json
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, astuple
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from credibly.cosmo.linear.cosmology import Cosmology
from credibly.cosmo.nbody.settings import VERSION, BoxSettings, boxes_in_memory
from credibly.cosmo.nbody.simulation import simulate_cube
from credibly.data.arrays.stored import open_npy
from credibly.data.suites.parameters import read_params
from credibly.data.suites.quijote import (
    PARAMETERS,
    PARAMS_FILE,
    PRIOR,
    RECORD_FILE,
    cube_path,
    write_params,
)
from credibly.errors import InputError
from credibly.parallel import cluster, each, on_cluster
from credibly.runtime.checks import whole
from credibly.runtime.files import PathLike, clear_drafts, resolve, writing
from credibly.runtime.locks import exclusive
from credibly.runtime.resources import cores

Params: TypeAlias = PathLike | pd.DataFrame | Sequence[Cosmology]

DEFAULT_SIZE = 2000
"""That of Quijote's Latin hypercube."""
LARGEST_SIZE = 1_000_000
"""More boxes than this are a slip of the keyboard."""
LOCK_FILE = ".lock"
NPY_HEADER_BYTES = 128
"""NumPy pads the header of a cube to this size."""


class BoxCount(NamedTuple):
    """The boxes that were asked for, and how many of them this run had to simulate."""

    boxes: int
    simulated: int


def simulate_suite(
    folder: PathLike,
    n: int | None = None,
    params: Params | None = None,
    *,
    grid: int = 64,
    box: float = 1000.0,
    particles: int | None = None,
    steps: int | None = None,
    redshift: float = 0.0,
    preset: str = "fast",
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
) -> BoxCount:
    """Write `simulate(cosmology i, seed=i)` for each i, skipping the boxes that are there already.

    Args:
        folder: The suite. If it exists, it must have the same settings and cosmologies.
        n: How many boxes. By default all of `params`, or all that the folder lists, or 2,000.
        params: A file in the form of Quijote's, a DataFrame, or a sequence of `Cosmology`.
            By default a Latin hypercube over Quijote's prior.
        grid, box, particles, steps, redshift, preset: As in `simulate`.
        seed: Decides the Latin hypercube, and nothing else.
        workers: The most boxes at a time. By default one for each core that this process may use,
            as far as memory allows.
        scheduler: The address of a Dask scheduler, whose workers then simulate and write the boxes.
    """
    folder = resolve(folder)
    settings = BoxSettings.from_preset(
        preset, box=box, grid=grid, particles=particles, steps=steps, redshift=redshift
    )
    n = None if n is None else whole("n", n, 1, LARGEST_SIZE)
    workers = cores() if workers is None else whole("workers", workers, 1)
    if params is None:
        n = n or len(_stored_cosmologies(folder))
    cosmologies, origin = design(n, params, whole("seed", seed, 0))
    with cluster(scheduler):
        if not on_cluster():
            workers = min(workers, boxes_in_memory(settings))
        with locked(folder):
            claim(folder, {"simulator_version": VERSION, **asdict(settings), **origin}, cosmologies)
            missing = _missing_boxes(folder, len(cosmologies), settings)
            boxes = [(index, cosmologies[index]) for index in missing]
            write = partial(_write_box, folder, settings)
            simulated = sum(1 for _ in each(write, boxes, "Simulating", workers))
            if on_cluster():  # a worker that died on another machine may have left a draft
                _missing_boxes(folder, len(cosmologies), settings)
    return BoxCount(len(cosmologies), simulated)


def design(
    n: int | None, params: Params | None, seed: int
) -> tuple[list[Cosmology], dict[str, Any]]:
    """The cosmologies, and what the record says of where they came from."""
    if params is not None:
        return read_cosmologies(params, n), {"cosmologies": "a parameter list", "prior": None}
    n = n or DEFAULT_SIZE
    return latin_hypercube(n, seed), {
        "cosmologies": f"a Latin hypercube of {n} from seed {seed}",
        "prior": {name: list(bounds) for name, bounds in PRIOR.items()},
    }


def _write_box(folder: Path, settings: BoxSettings, box: tuple[int, Cosmology]) -> None:
    """The worker writes the cube itself, so a suite's terabytes never pass through one process."""
    index, cosmology = box
    if not (folder / RECORD_FILE).exists():
        raise InputError(f"a worker cannot see {folder}; choose a folder that all machines share")
    delta = simulate_cube(cosmology, index, settings)
    path = cube_path(folder, index, settings.grid, settings.redshift)
    delta.save(path, any_kind=True)  # a damaged box may look like anything


def latin_hypercube(n: int, seed: int) -> list[Cosmology]:
    """n cosmologies from Quijote's prior, with one in every n-th of each parameter's range."""
    from scipy.stats import qmc  # slow to import

    low, high = zip(*(PRIOR[name] for name in PARAMETERS), strict=True)
    points = qmc.scale(qmc.LatinHypercube(len(PARAMETERS), rng=seed).random(n), low, high)
    return [Cosmology(*point) for point in points]


def read_cosmologies(params: Params, n: int | None = None) -> list[Cosmology]:
    """The first n cosmologies of a parameter file, a table or a sequence; all if n is None."""
    source = "params"
    if isinstance(params, str | os.PathLike):
        source, frame = os.fspath(params), read_params(params)
    else:
        frame = params if isinstance(params, pd.DataFrame) else _as_frame(params)
    if sorted(map(str, frame.columns)) != sorted(PARAMETERS):
        found = ", ".join(map(str, frame.columns))
        raise InputError(f"{source} must have the columns {', '.join(PARAMETERS)}, not {found}")
    if len(frame) < (n or 1):
        raise InputError(f"{source} holds {len(frame)} cosmologies, fewer than {n or 1}")
    cosmologies = []
    for index, row in enumerate(frame.iloc[:n].to_dict("records")):
        try:
            cosmologies.append(Cosmology(**row))
        except InputError as error:
            raise InputError(f"{source}, box {index}: {error}") from None
    return cosmologies


def _as_frame(cosmologies: Sequence[Cosmology]) -> pd.DataFrame:
    """A row for each cosmology."""
    if not all(isinstance(cosmology, Cosmology) for cosmology in cosmologies):
        raise InputError("params must be a file, a DataFrame or a sequence of Cosmology objects")
    return pd.DataFrame(map(astuple, cosmologies), columns=list(PARAMETERS))


def locked(folder: Path) -> AbstractContextManager[None]:
    """Make the folder and keep other runs out of it."""
    return exclusive(folder, folder / LOCK_FILE)


def _stored_cosmologies(folder: Path) -> list[Cosmology]:
    """The cosmologies that the folder lists, if any."""
    return read_cosmologies(folder / PARAMS_FILE) if (folder / PARAMS_FILE).exists() else []


def claim(folder: Path, record: dict[str, Any], cosmologies: list[Cosmology]) -> None:
    """Record the suite in its folder, or check that it continues the suite that is there."""
    has_boxes = any(path.name.isdigit() for path in folder.iterdir())
    for name in (RECORD_FILE, PARAMS_FILE):
        if has_boxes and not (folder / name).exists():
            raise InputError(f"{folder} holds boxes but no {name}; choose another folder")
    if (folder / RECORD_FILE).exists():
        _check_record(folder, record)
    stored = _stored_cosmologies(folder)
    for index, (old, new) in enumerate(zip(stored, cosmologies, strict=False)):
        if old != new:
            raise InputError(
                f"{folder} has another cosmology for box {index}; choose another folder"
            )
    if not (folder / RECORD_FILE).exists():
        if 0 < len(stored) < len(cosmologies):  # with no record, the file is the user's
            raise InputError(
                f"{folder / PARAMS_FILE} lists only {len(stored)} cosmologies, and would be "
                "replaced; choose another folder"
            )
        with writing(folder / RECORD_FILE) as draft:
            draft.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    if len(cosmologies) > len(stored):
        write_params(folder / PARAMS_FILE, _as_frame(cosmologies))


def _missing_boxes(folder: Path, n: int, settings: BoxSettings) -> dict[int, Path]:
    """The cubes among the first n that are absent or cut short. Clears what killed runs left."""
    paths = {i: cube_path(folder, i, settings.grid, settings.redshift) for i in range(n)}
    clear_drafts(folder)  # where a live fit may be writing its model
    for path in paths.values():
        clear_drafts(path.parent, locked=True)
    whole_size = NPY_HEADER_BYTES + 4 * settings.grid**3
    return {i: path for i, path in paths.items() if not _is_whole(path, whole_size)}


def _is_whole(path: Path, size: int) -> bool:
    """Whether a file has at least this size, and is not cut in the facts that follow its values."""
    try:
        return path.is_file() and path.stat().st_size >= size and bool(open_npy(path))
    except InputError:
        return False


def _check_record(folder: Path, record: dict[str, Any]) -> None:
    try:
        stored = dict(json.loads((folder / RECORD_FILE).read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{folder / RECORD_FILE} is damaged") from None
    for name, value in record.items():
        if stored.get(name) != value:
            raise InputError(
                f"{folder} was simulated with {name} = {stored.get(name)}, not {value};"
                " repeat its settings or choose another folder"
            )
