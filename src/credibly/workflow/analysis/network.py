"""The posterior of periodic boxes, from a network that learns it for all data in the same bins.

Every parameter is drawn from its prior, and the model gives the multipoles with their noise. The
network learns the targets from those alone, which marginalises the rest.
"""

import shutil
from contextlib import suppress
from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor, nn

from credibly.cosmo.tracers import emulator
from credibly.errors import InputError
from credibly.estimators.neural.regressor import NeuralRegressor
from credibly.estimators.storage.modelfile import load
from credibly.parallel import each
from credibly.posterior import Array
from credibly.runtime.caches import cache_folder
from credibly.runtime.files import check_place
from credibly.runtime.threads import torch_threads
from credibly.workflow.analysis import summaries
from credibly.workflow.analysis.settings import Analysis

VERSION = 1
"""Goes up with any change that alters a network, so that the cache never serves an older one."""
BATCH = 10_000
"""Draws in one piece of work, and those that validate the network."""
TRAINING = {
    "weights": "point", "components": 8, "epochs": 12, "batch_size": 512, "learning_rate": 0.004,
}  # fmt: skip
"""Chosen on the model's own draws. Past this, longer training gains next to nothing."""
FILE, CHECKPOINTS = "network.credibly", "checkpoints"


class GatedResiduals(nn.Module):
    """x ← x + W (u · silu v), with (u, v) linear in the normalised x (Shazeer, arXiv:2002.05202).

    Bias and amplitude multiply, and the gates form such products sooner than plain layers do.
    The layers are lazy so that the fit draws their weights, from its seed.
    """

    def __init__(self, width: int = 96, blocks: int = 3) -> None:
        super().__init__()
        self.first = nn.LazyLinear(width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(blocks))
        self.gates = nn.ModuleList(nn.LazyLinear(2 * width) for _ in range(blocks))
        self.mixes = nn.ModuleList(nn.LazyLinear(width) for _ in range(blocks))

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        for norm, gate, mix in zip(self.norms, self.gates, self.mixes, strict=True):
            u, v = gate(norm(x)).chunk(2, dim=-1)
            x = x + mix(u * nn.functional.silu(v))
        return x


def trained_network(analysis: Analysis, simulations: int, seed: int) -> NeuralRegressor:
    """From the cache; or else simulate and train, from where an earlier run stopped."""
    for sample in analysis.samples:
        sample.model.prepare()
    folder = _usable(cache_folder("analyses", *_identity(analysis), simulations, seed))
    if folder and (folder / FILE).exists():
        with suppress(InputError):  # it is damaged
            return load(folder / FILE, encoder=GatedResiduals())

    batches = list(enumerate(np.diff([*range(0, simulations, BATCH), simulations])))
    drawn = each(partial(_draw, analysis, seed), batches, "Drawing multipoles")
    features, truths = zip(*drawn, strict=True)
    bounds = {name: analysis.samples[0].model.ranges.bounds[name] for name in analysis.targets}
    network = NeuralRegressor(GatedResiduals(), bounds=bounds, random_state=seed, device="cpu")
    network.set_params(checkpoint=folder and folder / CHECKPOINTS, **TRAINING)
    validation = np.arange(min(BATCH, simulations // 10))
    truth = pd.concat(truths, ignore_index=True)
    with torch_threads(1):  # steps this small gain little by more, and stall on a busy machine
        network.fit(np.vstack(features), truth, validation=validation)
    if folder:
        with suppress(OSError):
            (folder / FILE).unlink(missing_ok=True)
            network.save(folder / FILE)
            shutil.rmtree(folder / CHECKPOINTS)
    return network


def _usable(folder: Path | None) -> Path | None:
    """The folder, unless it neither holds a network nor can take one."""
    with suppress(InputError):
        if folder and not (folder / FILE).exists():
            check_place(folder)
        return folder
    return None


def _identity(analysis: Analysis) -> list[object]:
    """All that the network depends on, but not the data. A prior is told by some quantiles."""
    shares = np.linspace(0.01, 0.99, 9)[:, None].repeat(analysis.dimensions, axis=1)
    found: list[object] = [metadata.version("credibly"), VERSION, emulator.VERSION]
    for sample, points in zip(analysis.samples, analysis.points(shares), strict=True):
        model, numbers = sample.model, (points, sample.model.edges)
        found += [model.ranges, model.redshift, model.box, model.poles, model.simulations]
        found += [sample.shot_noise is None, [f"{x:.6g}" for each in numbers for x in each.flat]]
    return [*found, analysis.targets]


def _draw(analysis: Analysis, seed: int, batch: tuple[int, int]) -> tuple[Array, pd.DataFrame]:
    return summaries.simulated(analysis, batch[1], [seed, 1 + batch[0]])  # 0 is for the test
