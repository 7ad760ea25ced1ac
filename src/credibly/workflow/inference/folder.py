"""A folder that keeps every simulation of one prior and one simulator.

It holds `identity.json`, and a file AIM-NUMBER.npz for each call. The aim is "prior" for draws from
the whole prior, which serve any observation, and else a hash of the observation.
"""

import hashlib
import inspect
import json
import sys
import sysconfig
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any, final

import joblib
import numpy as np

from credibly.errors import InputError
from credibly.posterior.prior import Prior
from credibly.runtime.files import PathLike, clear_drafts, resolve, writing
from credibly.runtime.locks import exclusive
from credibly.workflow.inference.simulations import Runner, Runs

IDENTITY, FORMAT = "identity.json", 1
REPLAYS = 2
"""If only the values that the simulator reads have changed, so many runs must come out the same."""
LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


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
        code, state = _fingerprints(runner.caller.simulator)
        ours: dict[str, Any] = {
            "prior": _prior_fingerprint(prior),
            "simulator": code,
            "version": version,
        }
        ours["shape"], states = [*runner.caller.shape, *(runner.caller.names or ())], {state}
        if file.exists():
            states |= _admitted(folder, _identity(file), ours, state, runner)

        def record() -> None:
            states.add(_fingerprints(runner.caller.simulator)[1])  # it may count its own calls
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


def _prior_fingerprint(prior: Prior) -> str:
    """From its names and seeded draws, which any change of a distribution would move."""
    digits = [f"{value:.8g}" for value in prior.sample(256, 0).ravel()]
    return hashlib.sha256(repr((prior.names, digits)).encode()).hexdigest()


def _fingerprints(simulator: Any) -> tuple[str, str]:
    """Hashes of the user's code that a simulator reaches, and of the values that this code
    reads."""
    code, values, seen, pending = [], [], list[Any](), [simulator]
    while pending:
        if any(item is pending[-1] for item in seen):
            pending.pop()
            continue
        seen.append(item := pending.pop())
        if isinstance(item, partial):
            pending += [item.func, *item.args, *item.keywords.values()]
        elif inspect.ismethod(item):
            pending += [item.__func__, item.__self__]
        elif hasattr(item, "__wrapped__") and not inspect.isfunction(item):
            pending.append(item.__wrapped__)
        elif inspect.isfunction(item) and (item is simulator or _is_users(item)):
            text, names = _compiled(item.__code__)
            code.append(text)
            pending += [*(item.__defaults__ or ()), *(item.__kwdefaults__ or {}).values()]
            with suppress(ValueError):  # a cell that is still empty
                pending += [cell.cell_contents for cell in item.__closure__ or ()]
            read = [item.__globals__[name] for name in names if name in item.__globals__]
            modules = [vars(each) for each in read if inspect.ismodule(each) and _is_users(each)]
            pending += read + [each[name] for each in modules for name in names if name in each]
        elif inspect.isclass(item) and _is_users(item):
            pending += item.__bases__
            pending += [
                each
                for name, each in vars(item).items()
                if inspect.isfunction(each) or not name.startswith(("__", "_abc"))
            ]
        elif isinstance(item, property):
            pending.append(item.fget)
        elif isinstance(item, dict) and any(map(callable, item.values())):
            pending += [*item, *item.values()]
        elif isinstance(item, list | tuple) and any(map(callable, item)):
            pending += item
        elif inspect.ismodule(item) or inspect.isroutine(item) or inspect.isclass(item):
            code.append(getattr(item, "__name__", ""))
        elif _is_users(type(item)) and hasattr(item, "__dict__"):
            pending += [type(item), *vars(item).values()]
        else:
            with suppress(Exception):  # such as an open file
                values.append(joblib.hash(item))
    return joblib.hash(sorted(set(code))), joblib.hash(values)


def _compiled(code: CodeType) -> tuple[str, list[str]]:
    """A function's instructions and constants, without its place; and the names that it reads."""
    inner = [_compiled(each) for each in code.co_consts if isinstance(each, CodeType)]
    constants = [
        sorted(map(repr, each)) if isinstance(each, frozenset) else each
        for each in code.co_consts
        if not isinstance(each, CodeType)
    ]
    text = repr((code.co_code, constants, code.co_names, [text for text, _ in inner]))
    return text, [*code.co_names, *(name for _, names in inner for name in names)]


def _is_users(item: Any) -> bool:
    module = item if inspect.ismodule(item) else sys.modules.get(item.__module__ or "")
    if getattr(module, "__name__", "__main__") == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return bool(file) and not str(file).startswith(LIBRARIES)
