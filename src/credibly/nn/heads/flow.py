"""The flow head: an autoregressive neural spline flow (Durkan et al. 2019), on zuko's splines."""

from functools import partial
from typing import final

import numpy as np
import torch
from torch import Tensor, distributions, nn
from torch.nn.functional import linear, pad, softplus

from credibly.nn.heads.base import Head, TargetMap
from credibly.posterior import Distribution
from credibly.posterior.flows import JointFlows, SingleFlows
from credibly.posterior.splines import BINS, BOUND, LEAST_SLOPE, Splines

CONTEXT, HIDDEN = 32, 64
"""The network's outputs that condition the splines, and the hidden units of each step."""
KNOT_PARAMETERS = [BINS, BINS, BINS - 1]
"""Of one spline: its bins' widths and heights, and its inner knots' slopes."""


@final
class SplineStep(nn.Module):
    """Maps each coordinate by a spline that depends on the context and the coordinates before it.

    One masked network (MADE; Germain et al. 2015) gives all the splines. `order` (d,) is each
    coordinate's place in line.
    """

    order: Tensor
    inner_mask: Tensor
    outer_mask: Tensor

    def __init__(self, order: Tensor) -> None:
        super().__init__()
        d = len(order)
        self.inner = nn.Linear(d + CONTEXT, HIDDEN)
        self.outer = nn.Linear(HIDDEN, d * sum(KNOT_PARAMETERS))
        seen = torch.arange(HIDDEN) % d  # how many coordinates each hidden unit reads
        self.register_buffer("order", order)
        self.register_buffer("inner_mask", pad(order < seen[:, None], (0, CONTEXT), value=True))
        self.register_buffer(
            "outer_mask", seen <= order.repeat_interleave(sum(KNOT_PARAMETERS))[:, None]
        )

    def transform(self, context: Tensor) -> distributions.Transform:
        import zuko  # slow to import

        return zuko.transforms.AutoregressiveTransform(
            partial(self._splines, context), len(self.order)
        )

    def compiled(self, context: Tensor) -> Splines:
        """The same transform of k contexts (k, CONTEXT), for many points each."""
        d, (inner, outer) = len(self.order), self._weights()
        hidden = linear(context, inner[:, d:], self.inner.bias)
        parts = hidden, inner.T[:d], outer.view(d, -1, HIDDEN).mT, self.outer.bias.view(d, -1)
        return Splines(self.order.argsort().numpy(), *(part.detach().numpy() for part in parts))

    def _weights(self) -> tuple[Tensor, Tensor]:
        return self.inner_mask * self.inner.weight, self.outer_mask * self.outer.weight

    def _splines(self, context: Tensor, x: Tensor) -> distributions.Transform:
        import zuko

        d, (inner, outer) = len(self.order), self._weights()
        hidden = linear(x, inner[:, :d]) + linear(context, inner[:, d:], self.inner.bias)
        raw = linear(hidden.relu(), outer, self.outer.bias).unflatten(-1, (d, -1))
        splines = zuko.transforms.MonotonicRQSTransform(
            *raw.split(KNOT_PARAMETERS, -1), BOUND, LEAST_SLOPE
        )
        return zuko.transforms.DependentTransform(splines, 1)


@final
class FlowHead(Head, name="flow"):
    """u = μ + σ ⊙ v, with v from two spline steps whose context is the rest of the outputs.

    Splines bend only [−5, 5], so μ and σ first bring each row's distribution there. The members
    of an ensemble share the steps, and give them their own contexts.
    """

    def __init__(self, targets: int, components: int = 1, floor: Tensor | float = 1e-5) -> None:
        super().__init__(targets, components, floor)
        self.in_features = 2 * targets + CONTEXT
        order = torch.arange(targets)
        self.steps = nn.ModuleList([SplineStep(order), SplineStep(order.flip(0))])

    @property
    def row_size(self) -> int:
        return 2048 * self.targets

    def distribution(
        self, outputs: Tensor, widen: Tensor | float = 1.0
    ) -> distributions.Distribution:
        import zuko

        mean, scale, context = self._split(outputs)
        standardise = distributions.AffineTransform(-mean / scale, 1 / scale, event_dim=1)
        steps = [step.transform(context) for step in self.steps]  # type: ignore[operator]
        base = zuko.distributions.DiagNormal(torch.zeros_like(mean), widen * torch.ones_like(mean))
        return zuko.distributions.NormalizingFlow(
            zuko.transforms.ComposedTransform(standardise, *steps), base
        )

    def log_prob(self, outputs: Tensor, u: Tensor, widen: Tensor | float = 1.0) -> Tensor:
        batch = np.broadcast_shapes(outputs.shape[:-1], u.shape[:-1])
        return self.distribution(outputs.expand(*batch, -1), widen).log_prob(u.expand(*batch, -1))

    @torch.no_grad()
    def predictive(self, outputs: Tensor, to_targets: TargetMap) -> Distribution:
        """Compiled, and exact for one target. Recalibration widens the flow's base distribution."""
        mean, scale, context = self._split(outputs)
        centre, unit = to_targets.centre[:, None], to_targets.scale[:, None]
        return (SingleFlows if self.targets == 1 else JointFlows)(
            [step.compiled(context.flatten(0, 1)) for step in self.steps],  # type: ignore[operator]
            np.ascontiguousarray(centre + unit * mean.numpy()),
            np.ascontiguousarray(unit * scale.numpy()),
            to_targets.widths(outputs.shape[1]),
            to_targets.support,
        )

    def _split(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mean, scale, context = outputs.split([self.targets, self.targets, CONTEXT], dim=-1)
        return mean, softplus(scale) + self.floor, context
