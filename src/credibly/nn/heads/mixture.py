"""The default head: a mixture of Gaussians (Bishop 1994), each a chain of truncated regressions."""

import math
from typing import NamedTuple, final

import numpy as np
import torch
from torch import Tensor, distributions
from torch.nn.functional import softplus

from credibly.nn.heads.base import Head, TargetMap
from credibly.posterior import Distribution
from credibly.posterior.truncated import linked_mixture

LOGIT_RATE, SLOPE_RATE, FEW_SLOPES = 0.1, 0.3, 10
"""With several targets these outputs count for less, and so learn more slowly. Else components die
before they have found a place, and the slopes fit noise: the more, the slower."""
LEAST_MASS = 1e-6
"""Added to a truncated Gaussian's mass, which float32 cannot tell from 0 below that."""
DEEPEST = 8.0
"""An interval's log mass is continued as a parabola from so many widths out, lest it underflow."""
ROOT_HALF = math.sqrt(0.5)


class Components(NamedTuple):
    """Each is (part, k or 1, ...): with the batch innermost, operations run over long vectors."""

    location: Tensor
    unit: Tensor
    means: Tensor
    scales: Tensor
    slopes: Tensor
    log_weights: Tensor


class MixtureHead(Head, name="mixture"):
    """k components over v = (u − location) / unit. In each, the targets follow one another:

        vⱼ ~ N(μⱼ + Σᵢ Aⱼᵢ (vᵢ − μᵢ′), σⱼ²), truncated to its limits,

    for i < j, where μ′ is μ moved inside the limits. Without limits that is any Gaussian, and no
    matrix has to be inverted. An observed interval counts by its mass. Recalibration widens each σ.

    The components share the row's location and unit, so that a shape is learned once for all rows,
    and one of little weight is not left far behind.
    """

    truncates = True
    moves_as_one = True
    most_coupled = 12
    """With more targets, the d²/2 slopes A are the same for all rows and components."""

    def __init__(self, targets: int, components: int = 1, floor: Tensor | float = 1e-5) -> None:
        super().__init__(targets, components, floor)
        pairs = math.comb(targets, 2) * (targets <= self.most_coupled)
        self.parts = [targets, targets, pairs, int(components > 1)]
        self.shared = 2 * targets * (components > 1 and self.moves_as_one)
        self.logit_rate = LOGIT_RATE if targets > 1 else 1.0
        self.slope_rate = SLOPE_RATE * FEW_SLOPES / max(pairs, FEW_SLOPES)
        self.in_features = self.shared + components * sum(self.parts)
        self.pairs: Tensor
        self.register_buffer("pairs", torch.tril_indices(targets, targets, -1), persistent=False)
        self.slope_weight = torch.nn.Parameter(torch.zeros(targets, targets), targets > 1)

    @property
    def row_size(self) -> int:
        return 4 * self.components * self.targets * (self.targets + 2)

    def initial_outputs(self) -> Tensor:
        """About a standard normal, with the components spread along it so that they can part.

        Half of them start on a heap, with its weight. Else one wide Gaussian would take the heap,
        and its tail the other values, whose mean it would put far too high.
        """
        outputs, count = torch.zeros(sum(self.parts), self.components), self.components
        for target in range(self.targets):
            place, share = self.heaps.get(target, (0.0, 0.0))
            heaped, others = torch.randperm(count).tensor_split([count // 2 if share else 0])
            levels = (torch.arange(len(others)) + 0.5) / len(others)
            outputs[target, others] = 0.7 * torch.special.ndtri(levels)
            if len(heaped):
                outputs[target, heaped], outputs[self.targets + target, heaped] = place, -1.0
                outputs[-1, heaped] += math.log(share / (1 - share)) / self.logit_rate
        return torch.cat([torch.zeros(self.shared), outputs.flatten()])

    def distribution(self, outputs: Tensor) -> distributions.Distribution:
        log_weights, means, factors = self._gaussians(outputs, None, 1.0)
        gaussians = distributions.MultivariateNormal(means, scale_tril=factors)
        return distributions.MixtureSameFamily(
            distributions.Categorical(logits=log_weights), gaussians
        )

    def log_prob(self, outputs: Tensor, u: Tensor, widen: Tensor | float = 1.0) -> Tensor:
        return self.log_likelihood(outputs, u, widen)

    def log_likelihood(
        self, outputs: Tensor, observed: Tensor, widen: Tensor | float = 1.0
    ) -> Tensor:
        found = self._split(outputs, widen)
        given = _batch_last(observed, outputs).unflatten(0, (-1, self.targets))
        point, *ends = (given - found.location) / found.unit if self.shared else given
        means, scales = found.means, found.scales
        if self.targets > 1:
            offsets = point - (means.clamp(*ends[:2]) if ends else means)
            means = means + self._regress(found.slopes, offsets)
        inverse, log_scales = ROOT_HALF / scales, scales.log()
        squares = ((point - means) * inverse).square()
        terms = squares + log_scales + (math.log(2 * math.pi) / 2 + found.unit.log())
        if len(ends) == 4:
            lower, upper = ((end - means) * inverse for end in ends[2:])
            terms = torch.where(given[3] < given[4], -_log_mass(lower, upper), terms)
        if ends:
            low, high = (((end - means) * inverse).erf() for end in ends[:2])
            terms = terms + ((high - low) / 2 + LEAST_MASS).log()
        return (found.log_weights - terms.sum(0, True)).squeeze(0).logsumexp(0)

    @torch.no_grad()
    def predictive(self, outputs: Tensor, to_targets: TargetMap) -> Distribution:
        """One mixture of all the models' components."""
        models, centre, scale = outputs.shape[1], to_targets.centre, to_targets.scale
        limits = torch.from_numpy(np.hstack(to_targets.limits()))[:, None]
        found = self._gaussians(outputs, limits, torch.from_numpy(to_targets.widths(models)))
        log_weights, means, factors = (x.flatten(1, 2).numpy() for x in found)
        means, factors = centre[:, None] + scale[:, None] * means, scale[:, None, :, None] * factors
        return linked_mixture(
            np.exp(log_weights) / models, means, factors, to_targets.links, models
        )

    def _split(self, outputs: Tensor, widen: Tensor | float) -> Components:
        shared, own = (
            outputs.movedim(-1, 0)
            .contiguous()
            .split_with_sizes([self.shared, self.in_features - self.shared])
        )
        means, scales, slopes, logits = own.unflatten(0, (-1, self.components)).split(self.parts)
        location, unit, log_weights = own.new_zeros(()), own.new_ones(()), own.new_zeros(())
        if self.components > 1:
            log_weights = (self.logit_rate * logits).log_softmax(1)
        if self.shared:
            location, log_unit = shared[:, None].chunk(2)
            unit = log_unit.clamp(-12, 3).exp()
        scales = softplus(scales) + self.floor.view(-1, *[1] * outputs.ndim) / unit
        if isinstance(widen, Tensor):
            scales = scales * _batch_last(widen, outputs)
        elif widen != 1:
            scales = scales * widen
        return Components(location, unit, means, scales, slopes, log_weights)

    def _regress(self, slopes: Tensor, offsets: Tensor) -> Tensor:
        """A · offsets, for offsets (d, k, ...). A is `slope_weight` plus each row's own slopes."""
        result = torch.tensordot(self.slope_weight.tril(-1), offsets, 1)
        if not len(slopes):
            return result
        later, earlier = self.pairs
        return result.index_add(
            0, later, slopes * offsets.index_select(0, earlier), alpha=self.slope_rate
        )

    def _gaussians(
        self, outputs: Tensor, limits: Tensor | None, widen: Tensor | float
    ) -> tuple[Tensor, Tensor, Tensor]:
        """log w (..., k), and the untruncated u's means (..., k, d) and factors L (..., k, d, d).

        v = μ′ + (I − A)⁻¹ (μ − μ′ + σ ⊙ ε).
        """
        found, d = self._split(outputs, widen), self.targets
        inside = found.means
        if limits is not None:
            ends = _batch_last(limits, outputs).unflatten(0, (2, d))
            inside = inside.clamp(*(ends - found.location) / found.unit)
        eye = torch.eye(d, dtype=outputs.dtype).view(d, d, *[1] * outputs.ndim)
        solved = torch.cat([(found.means - inside)[:, None], eye * found.scales], dim=1)
        for j in range(1, d):  # forward substitution; the slopes are in the order of the rows
            row = self.slope_weight[j, :j].view(j, *[1] * outputs.ndim)
            if len(found.slopes):
                row = row + self.slope_rate * found.slopes[j * (j - 1) // 2 :][:j]
            solved[j, : j + 1] += (row[:, None] * solved[:j, : j + 1]).sum(0)
        means = found.location + found.unit * (inside + solved[:, 0])
        factors = found.unit.expand_as(means)[:, None] * solved[:, 1:]
        log_weights = found.log_weights.expand_as(means)[0]
        return (
            log_weights.movedim(0, -1),
            means.movedim((0, 1), (-1, -2)),
            factors.movedim((0, 1, 2), (-2, -1, -3)),
        )


@final
class GaussianHead(MixtureHead, name="gaussian"):
    """A single component."""

    def __init__(self, targets: int, components: int = 1, floor: Tensor | float = 1e-5) -> None:
        super().__init__(targets, 1, floor)


@final
class LinearHead(MixtureHead, name="linear"):
    """The targets have the same slopes on one another in every row."""

    most_coupled = 0


@final
class SeparateHead(MixtureHead, name="separate"):
    """No shared location and unit: for peaks that stay in place while their weights change."""

    moves_as_one = False


def _batch_last(values: Tensor, outputs: Tensor) -> Tensor:
    """Values (..., p) as (p, 1, ...), over the batch of the outputs."""
    return values.expand(*outputs.shape[:-1], -1).movedim(-1, 0)[:, None].contiguous()


def _log_mass(lower: Tensor, upper: Tensor) -> Tensor:
    """log ½ (erf upper − erf lower), from the tail in which it keeps its digits."""
    near, far = torch.maximum(lower, -upper), torch.maximum(upper, -lower)
    excess = (near - DEEPEST * ROOT_HALF).relu()
    mass = ((near - excess).erfc() - (far - excess).erfc()) / 2
    return (mass + 1e-30).log() - excess * (excess + 2 * DEEPEST * ROOT_HALF)
