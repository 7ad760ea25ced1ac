"""The one training loop."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, final

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from credibly.errors import InputError, TrainingError
from credibly.nn import replicas
from credibly.nn.augment import augment
from credibly.nn.devices import seeded, within_memory
from credibly.nn.layers import BayesianLinear, kl_divergence
from credibly.nn.network import Network
from credibly.nn.optimiser import AdamW
from credibly.nn.replay import Replayed
from credibly.runtime.ranks import WORLD

VALIDATION_DRAWS = 16
"""Sets of Bayesian weights, over all members, that rank the epochs."""
WIDENINGS = (1.0, 1.5, 2.2)
"""If recalibration follows, an epoch is scored at the best of these factors on its widths."""
NORM_ROWS, FINAL_NORM_ROWS = 256, 2048
"""Rows that measure BatchNorm's statistics after each epoch, and at the end."""
WORST = 50.0
"""The most nats that one row can cost in validation, so that an outlier decides nothing."""
TIE = 0.3
"""About the standard deviation over rows of the difference between two epochs' NLL."""
VARIANCE_RATE = 0.02
"""The least peak rate of the weights' variances in one cycle. They start at e⁻⁶, and at a ResNet's
rate a short run would end with them still there, as point weights in all but name."""


@dataclass(frozen=True)
class Recipe:
    """How to train.

    Attributes:
        epochs: the most passes over the training examples.
        schedule: "one-cycle" lowers the rate to zero along a line, after a short ramp; "plateau"
            multiplies it by 0.8 after ten epochs without a better validation score.
        warm_up: the KL term's weight is β = min(1, epoch / warm_up), counting epochs from 0.
        patience: stop after this many epochs without a better score, once β is 1.
        clip: the largest norm of a step's gradient.
        recalibrate: widths will be corrected afterwards, so validation forgives narrow ones.
        precondition: see `AdamW`.
        shifts, fixed_axis: the symmetries to which `augment` keeps.
    """

    epochs: int
    batch_size: int
    learning_rate: float
    warm_up: int
    patience: int
    schedule: str = "one-cycle"
    weight_decay: float = 0.0
    beta2: float = 0.99
    clip: float | None = 1.0
    augment: bool = False
    recalibrate: bool = True
    shifts: bool = True
    fixed_axis: int | None = None
    precondition: bool = False


@dataclass(frozen=True)
class Task:
    """Examples, and their split. `inputs` gives the network's inputs for a tensor of rows.

    `targets` are what `Head.log_likelihood` takes. `log_slopes` (n,) turns their log density into
    one in the user's units, in which the history reports.
    """

    inputs: Callable[[Tensor], Tensor]
    targets: Tensor
    log_slopes: Tensor
    weights: Tensor
    training: Tensor
    validation: Tensor

    def offset(self, rows: Tensor) -> float:
        return (self.weights[rows] @ self.log_slopes[rows] / self.weights[rows].sum()).item()


@dataclass
class Progress:
    """All that changes in training besides the network and the optimiser."""

    rate: float
    history: list[dict[str, float]] = field(default_factory=list)
    best: dict[str, Tensor] = field(default_factory=dict)
    best_score: float = math.inf
    stale: int = 0
    kept_epoch: int = 0


def negative_elbo(
    network: Network,
    inputs: Tensor,
    targets: Tensor,
    weights: Tensor,
    beta: Tensor | float | None,
    count: int,
) -> Tensor:
    """The batch's mean NLL + β KL / N, averaged over the members; N = `count` examples in all.

    With no β the KL term is not even computed.
    """
    log_prob = network.head.log_likelihood(network(network.encode(inputs)), targets)
    penalty = 0.0 if beta is None else beta * kl_divergence(network) / (count * network.members)
    return penalty - (weights * log_prob).mean()


class _Loss(nn.Module):
    """`negative_elbo` as a module, since DDP must see the KL term in its forward pass."""

    def __init__(self, network: Network, count: int) -> None:
        super().__init__()
        self.network, self.count = network, count

    def forward(self, *arguments: Any) -> Tensor:
        return negative_elbo(self.network, *arguments, self.count)  # type: ignore[call-arg]


def _descend(loss: nn.Module, optimiser: AdamW, rate: Tensor | float, *batch: Any) -> Tensor:
    value = loss(*batch)
    optimiser.descend(value, rate)
    return value.detach()


@torch.no_grad()
def encode(network: Network, inputs: Callable[[Tensor], Tensor], rows: Tensor, size: int) -> Tensor:
    """Features (M, n, F) on the CPU, from batches of `size` in evaluation mode."""
    device = next(network.eval().parameters()).device
    with within_memory(f"a batch of {size}", "fit with a lower batch_size"):
        parts = [network.encode(inputs(part).to(device)) for part in rows.split(size)]
    return torch.cat(parts, 1).cpu()


@final
class Trainer:
    """Minimises the negative ELBO with AdamW, and keeps the weights that validate best.

    An epoch's randomness depends only on the seed and its number, so a run that resumes from
    `state` ends just where an unbroken one does. Given `until`, it ends at that epoch and keeps it.
    Within `replicas.replicate` the processes share each batch, and all hold the same weights.
    """

    def __init__(
        self, network: Network, task: Task, recipe: Recipe, seed: int, until: int | None = None
    ) -> None:
        self.network, self.task, self.recipe, self.seed = network, task, recipe, seed
        boost = max(1, VARIANCE_RATE / recipe.learning_rate) if recipe.schedule != "plateau" else 1
        self.optimiser = AdamW(
            network, recipe.beta2, recipe.weight_decay, recipe.clip, boost, recipe.precondition
        )
        self.device = next(network.parameters()).device
        self.progress, self.until = Progress(recipe.learning_rate), until
        self.batches = self._count_batches(len(task.training))
        self.bayesian = any(isinstance(part, BayesianLinear) for part in network.modules())
        self._check_same_fit()
        loss = replicas.data_parallel(_Loss(network, len(task.training)))
        self.descend: Callable[..., Tensor] = partial(_descend, loss, self.optimiser)
        if (
            self.device.type == "cuda"
            and WORLD.size == 1
            and network.replayable
            and not recipe.precondition
        ):
            self.descend = Replayed(self.descend, self.device)

    @property
    def done(self) -> bool:
        progress, recipe = self.progress, self.recipe
        if self.until is not None:
            return len(progress.history) >= self.until
        return len(progress.history) >= recipe.epochs or progress.stale >= recipe.patience

    def run_epoch(self, on_step: Callable[[int], None] = lambda step: None) -> None:
        """One pass over the training examples, and then validation."""
        progress, recipe = self.progress, self.recipe
        epoch, start = len(progress.history), time.perf_counter()
        beta = min(1.0, epoch / recipe.warm_up) if recipe.warm_up else 1.0
        total = torch.zeros((), device=self.device)
        self.network.train()
        room = within_memory(f"a batch of {recipe.batch_size}", "lower batch_size")
        with seeded(self.seed + epoch, self.device), torch.enable_grad(), room:
            batches = self._shuffled()
            with self._own_noise():
                for step, rows in enumerate(batches, epoch * self.batches):
                    total += self._step(rows, beta, rate := self._rate(step))
                    on_step(step)
            self._refresh_norms(NORM_ROWS)
            score = self._validate() - self.task.offset(self.task.validation)
        steps = self.batches * WORLD.size
        loss = replicas.summed(total).item() / steps - self.task.offset(self.task.training)
        if not math.isfinite(loss):
            raise TrainingError(f"the loss was {loss} in epoch {epoch + 1}; lower learning_rate")
        record = {"epoch": epoch + 1, "loss": loss, "validation": score, "rate": rate}
        progress.history.append(record | {"seconds": time.perf_counter() - start})
        if beta == 1 or epoch + 1 == recipe.epochs:
            self._select_epoch(score)
        if epoch + 1 == self.until:
            self._keep()

    def finish(self) -> None:
        """Put the best weights back."""
        if not self.progress.best:
            raise TrainingError("the validation score was never finite; lower learning_rate")
        self.network.load_state_dict(self.progress.best)
        with seeded(self.seed, self.device):
            self._refresh_norms(FINAL_NORM_ROWS)
        self.network.eval().zero_grad()

    def state(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "optimiser": self.optimiser.moments,
            "progress": vars(self.progress),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.optimiser.restore(state["optimiser"])
        self.progress = Progress(**state["progress"])

    def _check_same_fit(self) -> None:
        """Processes that differ in data or seed would train nonsense, or wait for ever."""
        if WORLD.size == 1:
            return
        replicas.call_others()
        task = self.task
        plan = self.recipe, self.seed, self.until, task.training.tolist(), task.targets.shape
        their_plan, targets = replicas.leaders((plan, task.targets))
        if plan != their_plan or not task.targets.allclose(targets, atol=1e-3, equal_nan=True):
            raise InputError(f"rank {WORLD.rank} has other data, settings or seed than rank 0")

    def _own_noise(self) -> AbstractContextManager[None]:
        """Independent noise for each process. After the block their generators agree again."""
        if WORLD.size == 1:
            return nullcontext()
        return seeded(int(torch.randint(2**31, (WORLD.size,))[WORLD.rank]), self.device)

    def _count_batches(self, rows: int) -> int:
        """Of two rows or more each, which BatchNorm needs."""
        return max(1, min(round(rows / self.recipe.batch_size), rows // 2))

    def _shuffled(self) -> tuple[Tensor, ...]:
        """Batches of nearly equal size. Members get their own, unless that means reading more."""
        rows = self.task.training
        if self.network.encoders:
            return rows[torch.randperm(len(rows))].tensor_split(self.batches)
        order = torch.stack([torch.randperm(len(rows)) for _ in range(self.network.members)])
        return rows[order].tensor_split(self.batches, dim=1)

    def _rate(self, step: int) -> float:
        if self.recipe.schedule == "plateau":
            return self.progress.rate
        steps = self.recipe.epochs * self.batches
        return self.progress.rate * min(1, (step + 1) / min(20, steps / 5)) * (1 - step / steps)

    def _sent(self, values: Tensor) -> Tensor:
        """To the device, without waiting for the last step to end."""
        return values.to(self.device, non_blocking=self.device.type == "cuda")

    def _inputs(self, rows: Tensor) -> Tensor:
        inputs, recipe = self._sent(self.task.inputs(rows)), self.recipe
        return augment(inputs, recipe.shifts, recipe.fixed_axis) if recipe.augment else inputs

    def _step(self, rows: Tensor, beta: float, rate: float) -> Tensor:
        """Every process adds the whole KL term, and DDP averages: so it counts once."""
        task, (rows, share) = self.task, replicas.own_part(rows)
        targets, weights = self._sent(task.targets[rows]), self._sent(share * task.weights[rows])
        penalty = beta if beta and self.bayesian else None
        return self.descend(rate, self._inputs(rows), targets, weights, penalty)

    def _refresh_norms(self, count: int) -> None:
        """Measure BatchNorm's statistics anew: running averages lag the weights in short runs."""
        if self.network.encoders:
            rows = self.task.training[torch.randperm(len(self.task.training))[:count]]
            parts = rows.tensor_split(self._count_batches(len(rows)))
            for encoder in self.network.encoders:
                update_bn(map(self._inputs, parts), encoder)
            replicas.adopt_buffers(self.network)

    @torch.no_grad()
    def _validate(self) -> float:
        """The NLL of the predictive mixture. The ELBO would let a shrinking KL hide overfitting."""
        network, task = self.network, self.task
        size = self.recipe.batch_size if network.encoders else 1024
        drawn = network.draw(max(1, VALIDATION_DRAWS // network.members))
        widenings = WIDENINGS if self.recipe.recalibrate else (1.0,)
        totals = task.weights.new_zeros(len(widenings))
        for rows in task.validation.split(size)[WORLD.rank :: WORLD.size]:
            outputs = network(encode(network, task.inputs, rows, size).to(self.device), drawn)
            outputs, targets = outputs.flatten(0, 1), task.targets[rows].to(self.device)
            for i, widen in enumerate(widenings):
                log_prob = network.head.log_likelihood(outputs, targets, widen).logsumexp(0).cpu()
                log_prob = (log_prob - math.log(len(outputs))).clamp(min=-WORST)
                totals[i] -= task.weights[rows] @ log_prob
        return (replicas.summed(totals).min() / task.weights[task.validation].sum()).item()

    def _keep(self) -> None:
        state, progress = self.network.state_dict(), self.progress
        progress.best = {key: value.clone() for key, value in state.items()}
        progress.kept_epoch = len(progress.history)

    def _select_epoch(self, score: float) -> None:
        """Keep these weights if they validate best, and lower the rate on a plateau."""
        progress = self.progress
        # As the rate falls the weights settle, so a later epoch wins what validation cannot decide.
        doubt = TIE / math.sqrt(len(self.task.validation)) * (self.recipe.schedule != "plateau")
        if score < progress.best_score + doubt:
            self._keep()
        if score < progress.best_score:
            progress.best_score, progress.stale = score, 0
            return
        progress.stale += 1
        if self.recipe.schedule == "plateau" and progress.stale % 10 == 0:
            progress.rate *= 0.8
