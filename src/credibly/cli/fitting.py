"""What `fit` and `compare` share: the estimator's options, and how fits are run and resumed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from credibly.cli import options as o
from credibly.errors import InputError
from credibly.runtime.files import clear_drafts, kind_of, resolve
from credibly.runtime.locks import exclusive
from credibly.runtime.ranks import WORLD

CHECKPOINT_NAME = "[0-9a-f]" * 16 + ".checkpoint"
"""As a glob pattern. A fit names each checkpoint by a hash of its data and settings."""


@contextmanager
def resumable(models: Iterable[Any], out: Path, keep_in: Path | None) -> Iterator[None]:
    """Point models at `keep_in`, or at a folder beside `out` that goes once the block succeeds.

    Meanwhile a second run with the same `out` is refused.
    """
    beside = resolve(out)
    if beside.is_dir() and not os.access(beside.parent, os.W_OK):
        beside /= "credibly"
    folder = resolve(keep_in) if keep_in else beside.with_name(f"{beside.name}.checkpoints")
    for model in models:
        if "checkpoint" in model.get_params(deep=False):
            model.set_params(checkpoint=folder)
    if not WORLD.leads:
        yield
        return
    with exclusive(out, lock := beside.with_name(f".{beside.name}.lock")):
        try:
            yield
            if keep_in is None:
                _remove(folder)
        finally:
            with suppress(OSError):  # Windows keeps an open file
                if lock.stat().st_size == 0:  # else it is a file of the user's, with that name
                    lock.unlink()


def _remove(folder: Path) -> None:
    """Remove the files that a fit named and wrote, and then the folder if that empties it."""
    for path in folder.glob(CHECKPOINT_NAME):
        if path.is_file() and kind_of(path) == "checkpoint":
            path.unlink()
    clear_drafts(folder, locked=True)
    with suppress(OSError):  # it was never made, or holds something else
        folder.rmdir()


@dataclass(frozen=True)
class Fitting:
    """What is held out, and where the work and its checkpoints go."""

    test: Annotated[float, Option(help="The share of the examples to hold out for testing.")] = 0.2
    checkpoint: Annotated[
        Path | None, Option(help="Keep checkpoints in this folder, also after success.")
    ] = None
    scheduler: o.Scheduler = None

    @contextmanager
    def running(self, models: Iterable[Any], out: Path) -> Iterator[None]:
        """The block in which these models are fitted and `out` is written."""
        with o.running(self.scheduler), resumable(models, out, self.checkpoint):
            yield


@dataclass(frozen=True)
class EstimatorOptions:
    """The estimator's options."""

    bounds: Annotated[
        o.Names, Option(help="NAME=LOW:HIGH, separated by commas. An empty side is open.")
    ] = None
    discrete: Annotated[
        bool | None,
        Option(
            "--discrete/--continuous",
            help="Whether repeated values are point masses.",
            show_default="as the values show",
        ),
    ] = None
    preset: Annotated[str | None, Option(help="A paper's recipe: hortua or polar.")] = None
    encoder: Annotated[str | None, Option(help="auto, mlp, spectrum, resnet18 or hybrid.")] = None
    weights: Annotated[str | None, Option(help="mnf, flipout, mean-field or point.")] = None
    head: Annotated[str | None, Option(help="mixture, gaussian or flow.")] = None
    members: Annotated[int | None, Option(help="The ensemble's size.")] = None
    epochs: Annotated[int | None, Option(help="The most passes over the data.")] = None
    width: Annotated[int | None, Option(help="Hidden units, or a ResNet's first channels.")] = None
    kmax: Annotated[float | None, Option(help="The largest wavenumber to use, in h/Mpc.")] = None
    device: o.Device = None
    n_jobs: Annotated[int | None, Option(help="Threads of a ddr or mean-variance fit.")] = None
    others: Annotated[
        o.Names, Option("--set", help="Any other option of the estimator, as NAME=VALUE.")
    ] = None

    @property
    def options(self) -> dict[str, Any]:
        """Those that were given."""
        from credibly.workflow.methods import option

        bounds = dict(map(_bounds, o.names(self.bounds))) or None
        given = asdict(self) | {"bounds": bounds, "others": None}
        given = {name: value for name, value in given.items() if value is not None}
        return given | dict(map(option, o.names(self.others)))


def _bounds(item: str) -> tuple[str, tuple[float | None, float | None]]:
    name, _, limits = item.rpartition("=")
    try:
        low, high = (float(side) if side.strip() else None for side in limits.split(":"))
    except ValueError:
        raise InputError(f"bounds are written NAME=LOW:HIGH, not {item!r}") from None
    return name.strip(), (low, high)
