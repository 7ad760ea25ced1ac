"""Many boxes of galaxies, each under several draws of the nuisance parameters."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from credibly.cosmo.linear.cosmology import Cosmology
from credibly.cosmo.nbody.settings import VERSION, BoxSettings, boxes_in_memory
from credibly.cosmo.observing import draw_nuisances
from credibly.cosmo.painting import paint
from credibly.cosmo.suite import LARGEST_SIZE, BoxCount, Params, design
from credibly.cosmo.tracers.bias import Bias, default_priors, to_bias
from credibly.cosmo.tracers.box import SCHEME, GalaxyBox, origin
from credibly.data.arrays.facts import Facts, as_axis
from credibly.data.suites.draws import Draws, write_draws
from credibly.errors import InputError
from credibly.parallel import cluster, on_cluster
from credibly.runtime.checks import whole
from credibly.runtime.files import PathLike, resolve
from credibly.runtime.resources import cores

POISSON = dict.fromkeys(("c1", "c2", "alpha0", "alpha1", "alpha2"), 0) | {
    "b1": (0.2, 2.0),
    "b2_excess": (-0.5, 1.5),
    "dispersion": (0, 64),
}
"""The priors of a catalogue, where they differ from those of a field. Points can have a b₂ far from
b₁² only on large scales; see `positive_weights`."""


def simulate_galaxies(
    folder: PathLike,
    n: int | None = None,
    params: Params | None = None,
    *,
    draws: int = 8,
    nuisances: Mapping[str, Any] | None = None,
    line_of_sight: int | str | None = 2,
    catalogues: bool = False,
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
    """Write fields of galaxies, `draws` for each box, skipping the boxes that are there already.

    `read_dataset` reads the folder, with each box as a group.

    Args:
        folder, n, params: As in `simulate_suite`; box i has the phases of seed i.
        draws: Fields for each box, each with its own nuisance parameters and noise.
        nuisances: Priors that replace the default ones: a number, a pair for a uniform prior,
            or a `scipy.stats` distribution.
        line_of_sight: "x", "y" or "z", or 0, 1 or 2; or None for real space.
        catalogues: Draw points, write each catalogue too, and paint it to get the field.
        grid, box, particles, steps, redshift, preset, workers, scheduler: As in `simulate_suite`.
        seed: Decides the Latin hypercube, the nuisance parameters and the noise.
    """
    folder, seed, draws = resolve(folder), whole("seed", seed, 0), whole("draws", draws, 1)
    settings = BoxSettings.from_preset(
        preset, box=box, grid=grid, particles=particles, steps=steps, redshift=redshift
    )
    axis = None if line_of_sight is None else as_axis(line_of_sight)
    priors = default_priors() | (POISSON if catalogues else {})
    for name in (name for name in nuisances or () if name not in priors):
        raise InputError(f"unknown nuisance parameter {name!r}; choose from {', '.join(priors)}")
    n = None if n is None else whole("n", n, 1, LARGEST_SIZE)
    cosmologies, source = design(n, params, seed)
    values = draw_nuisances(priors | dict(nuisances or {}), len(cosmologies) * draws, seed)
    if (values["shot_noise"] <= 0).any():
        raise InputError("shot_noise is 1/n̄, so it must be positive")

    boxes = np.arange(len(cosmologies)).repeat(draws)
    table = pd.DataFrame(map(asdict, cosmologies)).iloc[boxes].reset_index(drop=True).join(values)
    facts = Facts(settings.box, settings.redshift, SCHEME, True, origin(settings), axis)
    record = {"seed": seed, "catalogues": bool(catalogues), "simulator_version": VERSION}
    suite = Draws(draws, (grid,) * 3, 3, facts, source["prior"] or {}, list(values), record)
    rows = np.reshape(values.to_dict("records"), (-1, draws))
    jobs = list(zip(range(len(cosmologies)), cosmologies, rows, strict=True))
    make = partial(_fields, settings, axis, seed, folder if catalogues else None)
    with cluster(scheduler):
        workers = cores() if workers is None else whole("workers", workers, 1)
        if not on_cluster():  # the operators and their mesh double a box's memory
            workers = min(workers, boxes_in_memory(settings) // 2 or 1)
        made = write_draws(folder, suite, table, boxes, make, jobs, "Simulating", workers)
    return BoxCount(len(cosmologies), made)


def _fields(
    settings: BoxSettings,
    axis: int | None,
    seed: int,
    catalogues: Path | None,
    job: tuple[int, Cosmology, Any],
) -> np.ndarray:
    """The draws of one box, (draws, N, N, N). With a folder of `catalogues`, they are of points."""
    index, cosmology, rows = job
    options = {name: getattr(settings, name) for name in ("box", "redshift", "particles", "steps")}
    box, fields = GalaxyBox(cosmology, index, **options), []
    for draw, nuisances in enumerate(rows):
        bias, noise = Bias(**to_bias(nuisances)), [seed, index, draw]
        if catalogues is None:
            fields.append(box.field(bias, settings.grid, line_of_sight=axis, random_state=noise))
            continue
        points = box.catalogue(bias, random_state=noise)
        points.save(catalogues / f"catalogue-{index}-{draw}.npz")
        moves = {"velocities": False} if axis is None else {"line_of_sight": axis}
        fields.append(paint(points, settings.grid, scheme=SCHEME, **moves))
    return np.array(fields)
