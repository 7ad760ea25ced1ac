"""A folder of observed fields, with several draws of each simulation.

credibly-draws.json    the `Draws`
parameters.csv         a row for each field: its group, its parameters and its nuisances
draws-7.npy            those of simulation 7, as (draws, …)
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from credibly.data.arrays.facts import Facts
from credibly.data.arrays.fields import Fields
from credibly.data.arrays.stored import StoredArray, open_npy
from credibly.data.dataset import Dataset
from credibly.data.tables.table import Table
from credibly.errors import InputError
from credibly.parallel import each
from credibly.runtime.files import clear_drafts, writing
from credibly.runtime.locks import exclusive

RECORD_FILE, TABLE_FILE, GROUP = "credibly-draws.json", "parameters.csv", "group"


@dataclass(frozen=True)
class Draws:
    """What such a folder holds.

    Attributes:
        draws: Fields for each simulation.
        shape, dimensions, facts: Of a field.
        prior: The parameters' ranges, where they are known.
        nuisances: The columns of the table that differ between a simulation's draws.
        settings: All else that decides the fields, so that a run continues only its like.
    """

    draws: int
    shape: Sequence[int]
    dimensions: int
    facts: Facts
    prior: dict[str, Any]
    nuisances: list[str]
    settings: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> "Draws":
        try:
            record = json.loads((folder / RECORD_FILE).read_bytes())
            return cls(**record | {"facts": Facts(**record["facts"])})
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"{folder / RECORD_FILE} is damaged") from error

    def fields(self, folder: Path, count: int) -> Fields:
        """All that the table lists, which are read on demand."""
        shape, dtype = (count, *self.shape), np.dtype(np.float32)
        stored = _Files(str(folder), shape, dtype, folder.absolute(), self.draws, facts=self.facts)
        return Fields(stored, dimensions=self.dimensions)


def holds_draws(folder: Path) -> bool:
    return (folder / RECORD_FILE).is_file()


def write_draws(
    folder: Path,
    suite: Draws,
    table: pd.DataFrame,
    groups: NDArray[np.intp],
    make: Callable[[Any], NDArray[np.float32]],
    jobs: Sequence[Any],
    title: str,
    workers: int | None = None,
) -> int:
    """Write `make(jobs[i])`, the draws of simulation i, where they are absent, and count them."""
    if GROUP in table:
        raise InputError(f"a parameter cannot be named {GROUP}, which is taken")
    contents = {
        TABLE_FILE: table.assign(**{GROUP: groups}).to_csv(index=False, lineterminator="\n"),
        RECORD_FILE: json.dumps(asdict(suite), indent=2) + "\n",
    }
    with exclusive(folder, folder / ".lock"):
        _claim(folder, contents)
        clear_drafts(folder)
        missing = [(i, job) for i, job in enumerate(jobs) if not _is_whole(_path(folder, i))]
        return sum(1 for _ in each(partial(_write, folder, suite, make), missing, title, workers))


def draws_dataset(folder: Path, targets: list[str], given: Facts) -> Dataset:
    """The fields of the simulations that are there, which is all unless a run was stopped."""
    suite, table = Draws.read(folder), Table(folder / TABLE_FILE, header_optional=True)
    fields = suite.fields(folder, len(table))
    fields.facts = fields.facts.with_options(given, str(folder))
    written = np.array([_path(folder, i).exists() for i in range(len(table) // suite.draws)])
    if not written.any():
        raise InputError(f"{folder} holds no fields yet; run the command that makes them again")
    notes = ["The draws of one simulation stay on one side of each split."]
    if not written.all():
        notes.append(f"Left out {(~written).sum()} of {len(written)} simulations, which have none.")
    bounds = {name: tuple(suite.prior[name]) for name in targets if name in suite.prior}
    data = Dataset(
        fields,
        table.targets(targets),
        "fields",
        np.arange(len(table)),
        bounds,
        tuple(notes),
        redshift=fields.redshift,
        groups=table.targets(GROUP)[GROUP].to_numpy(np.intp),
        nuisances=table.targets(suite.nuisances),
    )
    return data.subset(written.repeat(suite.draws))


@dataclass(frozen=True)
class _Files(StoredArray):
    folder: Path
    draws: int

    def read(self, index: int | None = None) -> NDArray[Any]:
        if index is None:
            return np.array([self.read(row) for row in range(self.shape[0])])
        stored = open_npy(_path(self.folder, index // self.draws))
        if stored.shape != (needed := (self.draws, *self.shape[1:])):
            raise InputError(f"{stored.name} has the shape {stored.shape}, not {needed}")
        return stored.read(index % self.draws)


def _path(folder: Path, index: int) -> Path:
    return folder / f"draws-{index}.npy"


def _is_whole(path: Path) -> bool:
    try:
        return bool(open_npy(path))
    except InputError:
        return False


def _claim(folder: Path, contents: dict[str, str]) -> None:
    """Write the table and then the record to a new folder, or check that they are the same."""
    others = [path for path in folder.glob("[!.]*") if path.name != TABLE_FILE]
    if others and not holds_draws(folder):
        raise InputError(
            f"{folder} holds other files, such as {others[0].name}; choose a new folder"
        )
    for name, text in contents.items():
        if (folder / name).exists() and (folder / name).read_bytes() != text.encode():
            raise InputError(
                f"{folder} was made with other settings, as its {name} shows; repeat them, or "
                "choose another folder"
            )
    for name, text in contents.items():
        if not (folder / name).exists():
            with writing(folder / name) as draft:
                draft.write_bytes(text.encode())


def _write(folder: Path, suite: Draws, make: Callable[[Any], Any], job: tuple[int, Any]) -> None:
    if not holds_draws(folder):
        raise InputError(f"a worker cannot see {folder}; choose a folder that all machines share")
    with writing(_path(folder, job[0]), any_kind=True) as draft:  # a damaged file is of no kind
        np.save(draft, np.reshape(make(job[1]), (suite.draws, *suite.shape)))
