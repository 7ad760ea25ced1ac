"""Building a network, training it on one split, and running its encoders."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, final

import numpy as np
import torch
from torch import Tensor, nn

from credibly.errors import InputError
from credibly.estimators.examples import Examples
from credibly.estimators.inputs import OWN_ENCODER, Inputs
from credibly.estimators.neural.checkpoints import to_tensors, train
from credibly.estimators.neural.settings import ENCODERS, MOST_FOLDS, Candidate, FitSettings
from credibly.estimators.neural.targets import TargetCoder, standardise
from credibly.estimators.splits import Rows, folds
from credibly.nn.devices import DeviceBatches, pick_device, seeded
from credibly.nn.heads import HEADS
from credibly.nn.network import Network
from credibly.nn.training import Task, Trainer, encode
from credibly.parallel import each, on_cluster
from credibly.posterior import Array
from credibly.posterior.links import Link
from credibly.runtime.files import PathLike
from credibly.runtime.resources import cores
from credibly.runtime.threads import torch_threads

UNITS_A_THREAD = 2**15
"""With fewer values than this in a step's widest layer, a thread waits more than it works."""


@dataclass(frozen=True, eq=False)
class Trained:
    """A network on the CPU, its coding of the targets, and how its training went."""

    network: Network
    targets: TargetCoder
    history: list[dict[str, float]]
    kept_epoch: int
    resumed_seconds: float

    @property
    def validation_nll(self) -> float:
        return min(epoch["validation"] for epoch in self.history)


@final
@dataclass(frozen=True, eq=False)
class Problem:
    """The data of a fit, split into `training` and `validation` rows, and where it is to run."""

    inputs: Inputs
    examples: Examples
    links: tuple[Link, ...]
    training: Rows
    validation: Rows
    seed: int
    own_encoder: Any
    device: str | None
    checkpoint: PathLike | None

    def train(self, settings: FitSettings, stage: str, until: int | None = None) -> Trained:
        """Train a new network, `until` an epoch if that is given. The bar shows the `stage`."""
        inputs, targets = self.inputs, self._code_targets(settings)
        examples, to_targets = self.examples, targets.to_targets(inputs.features)
        values = *standardise(examples.y, to_targets, examples.censored, True), examples.weights
        u, log_slopes, weights = (torch.tensor(array).float() for array in values)
        rows = torch.tensor(self.training), torch.tensor(self.validation)
        network = build_network(
            settings,
            targets.floor,
            inputs.shape,
            inputs.coder.numeric,
            self.seed,
            self.own_encoder,
            targets.heaps(examples.y[self.training]),
        )
        device = pick_device(self.device, heavy=bool(network.encoders))
        task = Task(batches(inputs, device, keep=True), u, log_slopes, weights, *rows)
        trainer = Trainer(network.to(device), task, settings.recipe, self.seed, until)
        data, title = (
            [inputs.coder, inputs.features, inputs.summaries],
            f"{stage} ({settings.encoder})",
        )
        with torch_threads(_useful_threads(network, settings), surely=True):
            resumed = train(trainer, self.checkpoint, data, title)
        progress = trainer.progress
        return Trained(network.cpu(), targets, progress.history, progress.kept_epoch, resumed)

    def pilot_score(self, candidate: Candidate) -> float:
        """The validation NLL of a short fit, with its handicap."""
        pilot = replace(self, inputs=candidate.inputs).train(candidate.pilot, "Pilot")
        return pilot.validation_nll + candidate.handicap

    def folds(self, count: int) -> Iterator[tuple["Problem", Rows]]:
        """The same problem with the validation rows for a part of the training rows, and that part.

        A hundred validation rows measure a width only to 10%, and flatter the epoch that they
        chose. A fold's network, stopped at that epoch, errs as the real one does on far more rows.
        """
        rng = np.random.default_rng(self.seed)
        for rows in folds(self.training, MOST_FOLDS, rng, self.examples.groups)[:count]:
            rest = np.setdiff1d(self.examples.used, rows)
            if len(rows):
                inputs = self.inputs.coder.refit(self.inputs, self.examples.y, rest)
                yield replace(self, inputs=inputs, training=rest), rows

    def _code_targets(self, settings: FitSettings) -> TargetCoder:
        y, features = self.examples.y[self.training], self.inputs.features[self.training]
        if settings.unit_targets:
            return TargetCoder.fit_unit(y, self.links)
        truncates = HEADS[settings.architecture.head].truncates
        if self.examples.censored.any() and not truncates:
            raise InputError('censored targets need the head "mixture" or "gaussian"')
        targets = TargetCoder.fit(y, self.links, truncates)
        return targets.with_trends(features, y, settings.trend) if settings.trend else targets


def build_network(
    settings: FitSettings,
    floor: Array,
    shape: list[int],
    numeric: int,
    seed: int,
    own_encoder: Any,
    heaps: Any = (),
) -> Network:
    """An untrained network for inputs of this `shape`, and targets of these least widths (d,)."""
    plan, is_own = settings.architecture, settings.encoder == OWN_ENCODER
    with seeded(seed - 1):  # the epochs take the seeds from `seed` on
        encoders: list[nn.Module] = []
        if is_own:
            encoders = [copy.deepcopy(own_encoder).cpu() for _ in range(plan.members)]
        elif make := ENCODERS[settings.encoder].module:
            encoders = [make(shape, settings.width) for _ in range(plan.members)]
        head = HEADS[plan.head](len(floor), plan.components, torch.tensor(floor).float())
        head.heaps = dict(heaps)
        return Network(plan, head, shape, encoders, numeric, replayable=not is_own).float()


def restore_network(model: Any, weights: dict[str, np.ndarray]) -> Network:
    """The network of a model whose other parts have been loaded."""
    if (model.settings_.encoder == OWN_ENCODER) != isinstance(model.encoder, nn.Module):
        raise InputError(
            "a model with an encoder of your own, and only such a model, needs a module of the "
            "same architecture: credibly.load(path, encoder=MyEncoder())"
        )
    if any(np.isnan(array).any() for array in weights.values()):
        raise ValueError("its weights are not numbers")
    inputs = model.input_shape_, model.coder_.numeric
    network = build_network(
        model.settings_, model.targets_.floor, *inputs, model.seed_, model.encoder
    )
    try:
        network.load_state_dict(to_tensors(weights))
    except RuntimeError as error:
        raise InputError("the stored weights do not fit this encoder's architecture") from error
    return network.eval()


def encoded(network: Network, inputs: Inputs, rows: Rows, size: int, device: str | None) -> Tensor:
    """The features (members or 1, n, F) that the encoders give some rows, in batches of `size`."""
    if not network.encoders:
        return torch.from_numpy(inputs.features[rows])[None]
    if not on_cluster():
        return _encode(network, inputs, size, device, torch.tensor(rows))
    work = partial(_encode, network, inputs, size, device or "cpu")
    return torch.cat(list(each(work, torch.tensor(rows).split(size), "Encoding")), 1)


def batches(inputs: Inputs, device: torch.device, keep: bool) -> Callable[[Tensor], Tensor]:
    """The quickest source of batches for this device. `keep` them if they will be reused."""

    def read(rows: Tensor) -> Tensor:
        return torch.from_numpy(inputs.batch(rows.numpy()))

    return DeviceBatches(read, device, keep) if inputs.streams and device.type == "cuda" else read


def _encode(network: Network, inputs: Inputs, size: int, asked: str | None, rows: Tensor) -> Tensor:
    device = pick_device(asked, heavy=True)
    if device.type != "cpu":
        network = copy.deepcopy(network).to(device)
    return encode(network, batches(inputs, device, keep=False), rows, size)


def _useful_threads(network: Network, settings: FitSettings) -> int:
    if network.encoders:
        return cores()
    widest = max(max(layer.get_parameter("weight").shape[1:]) for layer in network.layers)
    return max(1, network.members * settings.recipe.batch_size * widest // UNITS_A_THREAD)
