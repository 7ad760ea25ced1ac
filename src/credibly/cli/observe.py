"""`credibly observe`."""

import runpy
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from credibly.cli.options import Data, Nuisances, Scheduler, Target, names, prior, priors, spread
from credibly.cli.printing import say
from credibly.cli.reading import Reading
from credibly.errors import InputError


@spread
def observe(
    data: Data,
    target: Target,
    out: Annotated[Path, Option(help="The folder to write, or to go on with.")],
    reading: Reading,
    function: Annotated[
        str | None,
        Option(help="Python that takes (field, rng, **nuisances).", metavar="FILE.py:NAME"),
    ] = None,
    nuisances: Nuisances = None,
    smoothing: Annotated[
        str | None, Option(help="A Gaussian's radius in Mpc/h, or its range.", metavar="LOW[,HIGH]")
    ] = None,
    noise: Annotated[
        str | None, Option(help="The RMS noise in a cell, or its range.", metavar="LOW[,HIGH]")
    ] = None,
    mask: Annotated[
        Path | None, Option(help="A .npy file that is 1 in the observed cells, and else 0.")
    ] = None,
    draws: Annotated[int, Option(help="Observations of each field.")] = 1,
    seed: Annotated[int, Option(help="Decides the nuisance parameters and the noise.")] = 0,
    scheduler: Scheduler = None,
) -> None:
    """Observe a suite's fields through a function, smoothing, noise and a mask."""
    from credibly import cosmo
    from credibly.data import read_dataset
    from credibly.data.arrays.stored import open_npy
    from credibly.parallel import cluster

    source = read_dataset(data, names(target), **reading.options)
    with cluster(scheduler):
        observed = cosmo.observe(
            source,
            function=None if function is None else _function(function),
            nuisances=priors(nuisances),
            smoothing=None if smoothing is None else prior(smoothing),
            noise=None if noise is None else prior(noise),
            mask=None if mask is None else open_npy(mask).read(),
            draws=draws,
            random_state=seed,
            folder=out,
        )
    say([*source.notes, f"{out}: {len(observed)} fields, {draws} from each of {len(source)}"])


def _function(given: str) -> Any:
    path, _, name = given.rpartition(":")
    if not Path(path).is_file():
        raise InputError(f"the function must be given as FILE.py:NAME, of a file; not {given!r}")
    if not callable(function := runpy.run_path(path).get(name)):
        raise InputError(f"{path} defines no function {name!r}")
    return function
