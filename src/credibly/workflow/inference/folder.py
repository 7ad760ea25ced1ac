"""A folder that keeps every simulation of one prior and one simulator.

It holds `identity.json`, and a file AIM-NUMBER.npz for each call. The aim is "prior" for draws from
the whole prior, which serve any observation, and else a hash of the observation.
"""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, final

import joblib
import numpy as np

from credibly.errors import InputError
from credibly.posterior.prior import Prior
from credibly.runtime.files import PathLike, clear_drafts, resolve, writing
from credibly.runtime.locks import exclusive
from credibly.workflow.inference.fingerprints import prior_fingerprint, simulator_fingerprints
from credibly.workflow.inference.simulations import Runner, Runs

IDENTITY, FORMAT = "identity.json", 1
REPLAYS = 2
"""If only the values that the simulator reads have changed, so many runs must come out the same."""


@final
@dataclass(frozen=True)
class Folder:
    path: Path
    aim: str

    def keep(self, part: Runs) -> None:
        aim = "prior" if np.isinf(part.box).all() else self.aim
        with writing(self.path / f"{aim}-{part.numbers[0]:08d}.npz") as draft:
            np.savez(draft, **vars(part))

    def read(self, *aims: str) -> list[Runs]:
        return [_read(path) for aim in aims for path in self.files(aim)]

    def files(self, aim: str) -> list[Path]:
        return sorted(self.path.glob(f"{aim}-{'[0-9]' * 8}.npz"))


@contextmanager
def keeping(
    path: PathLike, aim: Any, prior: Prior, runner: Runner, version: str | None
) -> Iterator[None]:
    """Give the runner the folder's simulations, and keep its new ones there.

    `aim` is whatever, besides the prior, decides where later rounds look. A `version` stands for
    the simulator, in place of its code.
    """
    folder = Folder(resolve(path), joblib.hash(aim)[:12])
    file, lock = folder.path / IDENTITY, folder.path / ".lock"
    if not file.exists() and any(not p.name.startswith(".") for p in folder.path.glob("*")):
        raise InputError(f"{path} holds other files; give the simulations a folder of their own")
    with exclusive(path, lock):
        clear_drafts(folder.path, locked=True)
        code, state = simulator_fingerprints(runner.caller.simulator)
        ours: dict[str, Any] = {
            "prior": prior_fingerprint(prior),
            "simulator": code,
            "version": version,
        }
        ours["shape"], states = [*runner.caller.shape, *(runner.caller.names or ())], {state}
        if file.exists():
            states |= _admitted(folder, _identity(file), ours, state, runner)

        def record() -> None:
            states.add(
                simulator_fingerprints(runner.caller.simulator)[1]
            )  # it may count its own calls
            with writing(file, any_kind=True) as draft:
                draft.write_text(json.dumps({"format": FORMAT, **ours, "states": sorted(states)}))

        record()
        runner.parts, runner.keep = folder.read(folder.aim, "prior"), folder.keep
        try:
            yield
        finally:
            record()


def _admitted(
    folder: Folder, theirs: dict[str, Any], ours: dict[str, Any], state: str, runner: Runner
) -> set[str]:
    """The states of the simulator that the folder has known. It refuses another simulator."""
    files = folder.files("*")
    if not any(_read(path).worked.any() for path in files):  # a bug has since been mended
        for path in files:
            path.unlink()
        return set()
    what = f"{folder.path} holds simulations of another"
    if theirs["prior"] != ours["prior"]:
        raise InputError(f"{what} prior; choose another folder")
    if theirs["shape"] != ours["shape"]:
        raise InputError(f"{what} shape or order, {tuple(theirs['shape'])}; choose another folder")
    has_code = theirs["simulator"] == ours["simulator"]
    if theirs["version"] is not None:
        is_same = theirs["version"] == ours["version"]
    elif has_code and state in theirs["states"]:
        is_same = True
    else:
        is_same = (has_code or ours["version"] is not None) and _replays(folder, runner)
    if not is_same:
        remedy = f", or if only its code has changed, give version={theirs['version'] or '1'!r}"
        remedy *= ours["version"] is None
        raise InputError(f"{what} simulator; choose another folder{remedy}")
    return set(theirs["states"])


def _replays(folder: Folder, runner: Runner) -> bool:
    parts = (part for part in map(_read, folder.files("prior")) if part.worked.all())
    singles = [part for _, part in zip(range(REPLAYS), parts, strict=False)]
    return bool(singles) and all(map(runner.repeats, singles))


def _identity(file: Path) -> dict[str, Any]:
    with suppress(ValueError, TypeError, KeyError):
        if (found := json.loads(file.read_text()))["format"] == FORMAT:
            return dict(found)
    raise InputError(f"{file} is damaged, or not from this release")


def _read(path: Path) -> Runs:
    try:
        with path.open("rb") as file, np.load(file) as stored:
            return Runs(**stored)
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{path} is damaged; remove it, and those runs are made again") from None
