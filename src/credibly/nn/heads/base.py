"""What a head is, and the adapter that makes a `Posterior`'s distribution of any torch one.

A head models u, the standardised targets. Shapes: n rows, t models (members times weight draws),
d targets, O outputs of the network, and m points for each row.
"""

import math
import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, final

import numpy as np
import torch
from scipy.special import logsumexp, ndtr
from torch import Tensor, nn

from credibly.nn.devices import seeded
from credibly.posterior import Array, Distribution, Moments, Support
from credibly.posterior.distribution import POINTS, Index
from credibly.posterior.linked import linked
from credibly.posterior.links import Link

HEADS: dict[str, type["Head"]] = {}
"""Each head by the name that `NeuralRegressor(head=...)` takes."""


@dataclass(frozen=True)
class TargetMap:
    """From a head's u to the user's targets: y = links(support(centre + scale ⊙ u)).

    `centre` and `scale` are (n, d). Recalibration sets `widen` and `tail` (d,), which blur a
    row's distribution while its peaks stay in place. The `support` keeps u within the links'
    limits, unless u is `truncated` there.
    """

    centre: Array
    scale: Array
    support: Support
    widen: Array
    tail: Array
    links: tuple[Link, ...] = ()
    truncated: bool = False

    def limits(self) -> tuple[Array, Array]:
        """The ends (n, d) at which u is truncated."""
        links = self.links or (Link(),)
        low, high = np.transpose([link.limits for link in links])
        return (low - self.centre) / self.scale, (high - self.centre) / self.scale

    def widths(self, models: int) -> Array:
        """The factor (t, d) on each model's widths, with `widen` as their geometric mean."""
        return self.widen * np.exp(self.tail * tail_offsets(models))


def tail_offsets(models: int) -> Array:
    """Centred exponential quantiles (t, 1), by which `tail` widens the models unequally.

    An overconfident network is right on some rows and far off on others, so its tails are heavy.
    """
    count = min(models, 8)
    tails = -np.log1p(-(np.arange(count) + 0.5) / count)
    return np.resize(tails - tails.mean(), (models, 1))


class Head(nn.Module, ABC):
    """A family of distributions over u, whose parameters are `in_features` outputs of a network.

    A subclass gives its `name` in the class statement, sets `in_features` and writes
    `distribution`. It may override `log_prob` and `predictive` with quicker formulas.

    Arguments:
        targets: d.
        components: the option of that name, for a head that is a mixture.
        floor: the least width (d,) that a peak may have.
    """

    in_features: int
    truncates: ClassVar[bool] = False
    """Whether the head itself heeds limits and half-open intervals, and applies the links."""

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if name:
            HEADS[name] = cls

    def __init__(self, targets: int, components: int = 1, floor: Tensor | float = 1e-5) -> None:
        super().__init__()
        self.targets, self.components = targets, components
        self.heaps: dict[int, tuple[float, float]] = {}
        """For `initial_outputs`: some targets' commonest u, and its share of the rows."""
        self.floor: Tensor
        self.register_buffer("floor", torch.zeros(targets) + floor)

    @abstractmethod
    def distribution(self, outputs: Tensor) -> torch.distributions.Distribution:
        """For outputs (..., O): the batch shape (...), the event shape (d,), and a `mean`."""

    def log_prob(self, outputs: Tensor, u: Tensor, widen: Tensor | float = 1.0) -> Tensor:
        """The log density (...) at u (..., d), with its widths multiplied as `predictive` does."""
        law = self.distribution(outputs)
        if not isinstance(widen, Tensor) and widen == 1:
            return law.log_prob(u)
        widths = widen * torch.ones_like(law.mean)
        return law.log_prob(law.mean + (u - law.mean) / widths) - widths.log().sum(-1)

    def log_likelihood(
        self, outputs: Tensor, observed: Tensor, widen: Tensor | float = 1.0
    ) -> Tensor:
        """The log density or mass (...) of what was `observed`, which is (..., d, 3d or 5d).

        First come the points u. Then may come the low and the high limits at which u is truncated,
        and then the lower and the upper ends of the intervals that tied values stand for. Here, an
        interval's mass is estimated from one random point in it.
        """
        u, *ends = observed.split(self.targets, dim=-1)
        if len(ends) < 4:
            return self.log_prob(outputs, u, widen)
        length = ends[3] - ends[2]
        log_volume = torch.where(length > 0, length, 1).log().sum(-1)
        return self.log_prob(outputs, ends[2] + length * torch.rand_like(u), widen) + log_volume

    def predictive(self, outputs: Tensor, to_targets: TargetMap) -> Distribution:
        """The equal mixture of the t models' distributions, for outputs (n, t, O).

        It is over the links' latents, unless the head `truncates`.
        """
        return TorchMixture(self, outputs, to_targets)

    @final
    def posterior(self, outputs: Tensor, to_targets: TargetMap) -> Distribution:
        """`predictive`, over the user's targets."""
        found = self.predictive(outputs, to_targets)
        return found if self.truncates else linked(found, to_targets.links)

    @property
    def row_size(self) -> int:
        """About how many numbers `predictive` needs for one row of one model."""
        return POINTS * self.targets

    def initial_outputs(self) -> Tensor:
        """The outputs (O,) from which training starts."""
        return torch.zeros(self.in_features)


@final
class TorchMixture(Distribution):
    """Any head's predictive distribution, from its torch distribution's `sample` and `log_prob`.

    Each model is widened about its mean: u = μ + width ⊙ (u₀ − μ).
    """

    def __init__(self, head: Head, outputs: Tensor, to_targets: TargetMap) -> None:
        self.head, self.outputs, self.support = head, outputs, to_targets.support
        self.to_targets, self.models = to_targets, outputs.shape[1]
        self.widths = to_targets.widths(self.models)

    @property
    def noise_size(self) -> int:
        return 1

    @torch.no_grad()
    def draw(self, noise: Array) -> Array:
        """The noise picks each draw's model, and seeds torch, which takes no noise itself."""
        noise = np.broadcast_to(noise, (len(self.outputs), *noise.shape[1:]))
        picks, u = self._picks(noise), []
        for outputs, own_noise, models in zip(self.outputs, noise, picks, strict=True):
            with seeded(zlib.crc32(own_noise.tobytes())):
                u.append(self.head.distribution(outputs[models]).sample().numpy())
        means = np.take_along_axis(self._means, picks[..., None], axis=1)
        widened = means + self.widths[picks] * (np.array(u) - means)
        centre, scale = self.to_targets.centre[:, None], self.to_targets.scale[:, None]
        return self.to_targets.support.from_latent(centre + scale * widened)

    @torch.no_grad()
    def log_prob(self, y: Array) -> Array:
        z, log_slope = self.to_targets.support.locate(y)
        centre, scale = self.to_targets.centre[:, None], self.to_targets.scale[:, None]
        u = ((z - centre) / scale).swapaxes(0, 1)[:, :, None]  # (m, n, 1, d)
        unwidened = self._means + (u - self._means) / self.widths
        outputs = self.outputs.expand(len(u), -1, -1, -1)
        by_model = self.head.log_prob(outputs, torch.from_numpy(unwidened)).numpy()
        mixed = logsumexp(by_model - np.log(self.widths).sum(axis=1), axis=2).T
        return mixed - math.log(self.models) - np.log(scale).sum(axis=2) - log_slope

    def moments(self) -> Moments:
        """The epistemic share is that of the models' means, to first order in the support's map."""
        mean, cov, *_ = self.samples.moments()
        if self.models == 1:
            return Moments(mean, cov, cov)
        centre, scale = self.to_targets.centre[:, None], self.to_targets.scale[:, None]
        means = self.to_targets.support.from_latent(centre + scale * self._means)
        offsets = means - means.mean(axis=1, keepdims=True)
        epistemic = offsets.mT @ offsets / self.models
        return Moments(mean, cov, cov - epistemic, epistemic)

    @cached_property
    @torch.no_grad()
    def _means(self) -> Array:
        """(n, t, d), of u."""
        return self.head.distribution(self.outputs).mean.numpy()

    def _picks(self, noise: Array) -> Index:
        return np.minimum(ndtr(noise[..., 0]) * self.models, self.models - 1).astype(np.intp)
