"""Encoder, dense layers and head, for all members of an ensemble at once."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import final

import torch
from torch import Tensor, nn

from credibly.errors import InputError
from credibly.nn.heads.base import Head
from credibly.nn.layers import FlipoutLinear, Linear, MeanFieldLinear, PointLinear, affine
from credibly.nn.mnf import MNFLinear

Weights = Sequence[tuple[Tensor, Tensor | None]]
"""Drawn weights and biases of each dense layer."""


@dataclass(frozen=True)
class Architecture:
    """Everything after the encoder.

    Attributes:
        hidden: the hidden layers' widths.
        waves: how many learned cosines embed each numeric feature; see `PeriodicEmbedding`.
        bayesian: whether the "last" dense layer has the kind of `weights`, or "all" have.
        residual: whether each hidden layer after the first adds to its input.
    """

    hidden: Sequence[int]
    weights: str
    head: str = "mixture"
    components: int = 8
    members: int = 1
    bayesian: str = "last"
    activation: str = "silu"
    waves: int = 0
    flow_depth: int = 2
    flow_width: int = 50
    residual: bool = False


LAYERS: dict[str, Callable[[Architecture], Callable[..., Linear]]] = {
    "mnf": lambda plan: partial(MNFLinear, flow_depth=plan.flow_depth, flow_width=plan.flow_width),
    "flipout": lambda plan: FlipoutLinear,
    "mean-field": lambda plan: MeanFieldLinear,
    "point": lambda plan: PointLinear,
}
ACTIVATIONS = {"silu": nn.SiLU, "relu": nn.ReLU, "sigmoid": nn.Sigmoid}


@final
class PeriodicEmbedding(nn.Module):
    """Appends cos(ωx + φ) of the first `numeric` features, with ω and φ learned.

    Plain networks are slow to learn sharp changes along one feature (Gorishniy et al. 2022).
    Cosines also memorise rows easily, so training drops a share of them at random.
    """

    AMPLITUDE, FREQUENCY, DROPPED = 0.8, 3 * math.pi, 0.2

    def __init__(self, numeric: int, count: int, members: int) -> None:
        super().__init__()
        self.numeric = numeric
        self.frequency = nn.Parameter(torch.randn(members, 1, count, numeric) * self.FREQUENCY)
        self.phase = nn.Parameter(torch.rand(members, 1, count, numeric) * 2 * math.pi)

    def forward(self, x: Tensor) -> Tensor:
        angles = torch.addcmul(self.phase, x[:, :, None, : self.numeric], self.frequency)
        amplitude = x.new_full(angles.shape[1:], self.AMPLITUDE)  # the members share the mask
        amplitude = nn.functional.dropout(amplitude, self.DROPPED, self.training)
        return torch.cat([x, (amplitude * angles.cos()).flatten(2)], dim=-1)


@final
class Network(nn.Module):
    """Inputs → features (M, B, F) → outputs (M, B, O), which `head` reads.

    Arguments:
        shape: the shape of one input.
        encoders: one module for each member, from a batch of inputs to (B, F); or none, if the
            inputs are features already.
        numeric: how many leading features get `plan.waves` cosines.
        replayable: whether the encoders are sure to launch the same kernels in every step, as a
            CUDA graph needs. A user's may branch on values, draw from NumPy or have hooks.
    """

    def __init__(
        self,
        plan: Architecture,
        head: Head,
        shape: Sequence[int],
        encoders: Sequence[nn.Module] = (),
        numeric: int = 0,
        replayable: bool = True,
    ) -> None:
        super().__init__()
        self.members, self.head, self.replayable = plan.members, head, replayable
        self.encoders = nn.ModuleList(encoders)
        features = _count_features(encoders, shape)
        self.waves = (
            PeriodicEmbedding(numeric, plan.waves, plan.members) if plan.waves * numeric else None
        )
        self.activation = ACTIVATIONS[plan.activation]()
        self.residual = plan.residual
        last = LAYERS[plan.weights](plan)
        inner = last if plan.bayesian == "all" else PointLinear
        sizes = [features + plan.waves * numeric, *plan.hidden]
        layers = [
            inner(*pair, members=plan.members) for pair in zip(sizes, plan.hidden, strict=False)
        ]
        layers.append(last(sizes[-1], head.in_features, members=plan.members))
        with torch.no_grad():
            if plan.hidden:  # the cosines start switched off
                layers[0].weight.normal_(std=features**-0.5)[:, features:] = 0
            layers[-1].weight.mul_(0.1)
            layers[-1].get_parameter("bias").add_(head.initial_outputs())
        self.layers = nn.ModuleList(layers)

    def encode(self, inputs: Tensor) -> Tensor:
        """Run the encoders on one batch (B, ...). Features may come as a batch each, (M, B, F)."""
        if not self.encoders:
            return inputs.expand(self.members, -1, -1)
        return torch.stack([encoder(inputs).flatten(1) for encoder in self.encoders])

    def forward(self, features: Tensor, drawn: Weights | None = None) -> Tensor:
        """Outputs (M, B, O) with fresh noise, or (T, M, B, O) with T drawn sets of weights."""
        x = features if self.waves is None else self.waves(features)
        for depth, layer in enumerate(self.layers):
            active = self.activation(x) if depth else x
            change = layer(active) if drawn is None else _through_draws(active, *drawn[depth])
            x = x + change if self.residual and 0 < depth < len(self.layers) - 1 else change
        return x

    def draw(self, count: int) -> Weights:
        """`count` sets of weights for each member; one, if they are all point weights."""
        return [layer.draw(count) for layer in self.layers]  # type: ignore[operator]

    def without_encoders(self) -> "Network":
        """A copy of the part that starts from features."""
        return copy.deepcopy(self, {id(self.encoders): nn.ModuleList()})


@torch.no_grad()
def _count_features(encoders: Sequence[nn.Module], shape: Sequence[int]) -> int:
    """Try each encoder on a batch, which also gives any lazy layers their weights."""
    batch = torch.zeros(2, *shape, dtype=torch.float32)
    try:
        outputs = [encoder.float().eval()(batch).flatten(1) for encoder in encoders]
    except (RuntimeError, AttributeError, IndexError) as error:
        raise InputError(
            f"the encoder must map a batch {tuple(batch.shape)} to (2, features): "
            + str(error).partition("\n")[0]
        ) from error
    return outputs[0].shape[1] if outputs else shape[0]


def _through_draws(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Where the draws share their input, one wide product saves a copy of it for each."""
    x = x if x.ndim == 4 else x[None]
    if len(x) > 1 or bias is None:
        return affine(x, weight, bias)
    return torch.einsum("mbi,tmio->tmbo", x[0], weight) + bias
