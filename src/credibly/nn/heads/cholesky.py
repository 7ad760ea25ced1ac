"""Gaussians whose Cholesky factors are the network's outputs, as in Hortúa et al."""

import math
from typing import final

import numpy as np
import torch
from torch import Tensor, distributions
from torch.nn.functional import softplus

from credibly.nn.heads.base import Head, TargetMap
from credibly.posterior import Distribution, GaussianMixture


@final
class CholeskyHead(Head, name="cholesky"):
    """Σ w N(μ, LLᵀ) over k components.

    The outputs are, each for all components in turn: μ; the diagonal of L, as softplus(·) + floor;
    L below the diagonal, column by column; and, if k > 1, the logits of w.
    """

    def __init__(self, targets: int, components: int = 1, floor: Tensor | float = 1e-5) -> None:
        super().__init__(targets, components, floor)
        self.parts = [targets, targets, targets * (targets - 1) // 2, int(components > 1)]
        self.in_features = components * sum(self.parts)

    @property
    def row_size(self) -> int:
        return 4 * self.components * self.targets * (self.targets + 2)

    def initial_outputs(self) -> Tensor:
        """About a standard normal, with the components spread along it so that they can part."""
        outputs = torch.zeros(sum(self.parts), self.components)
        levels = (torch.arange(self.components) + 0.5) / self.components
        for target in range(self.targets):
            outputs[target] = 0.7 * torch.special.ndtri(levels)[torch.randperm(self.components)]
        return outputs.flatten()

    def distribution(self, outputs: Tensor) -> distributions.Distribution:
        log_weights, means, factors = self._components(outputs)
        gaussians = distributions.MultivariateNormal(means, scale_tril=factors)
        return distributions.MixtureSameFamily(
            distributions.Categorical(logits=log_weights), gaussians
        )

    def log_prob(self, outputs: Tensor, u: Tensor, widen: Tensor | float = 1.0) -> Tensor:
        """Several times quicker than torch's own, which calls LAPACK for each tiny matrix."""
        mean, diagonal, below, log_weights = self._split(outputs)
        u = u.expand(*outputs.shape[:-1], -1).movedim(-1, 0)[:, None]
        widths = (widen * outputs.new_ones(*outputs.shape[:-1], self.targets)).movedim(-1, 0)[
            :, None
        ]
        white = _solve_lower(diagonal, below, (u - mean) / widths)
        terms = torch.addcmul((widths * diagonal).log(), white, white, value=0.5)
        constant = self.targets * math.log(2 * math.pi) / 2
        return (log_weights - terms.sum(0, True)).squeeze(0).logsumexp(0) - constant

    def predictive(self, outputs: Tensor, to_targets: TargetMap) -> Distribution:
        """One mixture of all the models' components, whose moments and quantiles are exact."""
        models, scale = outputs.shape[1], to_targets.scale[:, None]
        log_weights, means, factors = (x.flatten(1, 2).numpy() for x in self._components(outputs))
        widths = to_targets.widths(models).repeat(self.components, axis=0)
        return GaussianMixture(
            np.exp(log_weights) / models,
            to_targets.centre[:, None] + scale * means,
            (scale * widths)[..., None] * factors,
            to_targets.support,
            models,
        )

    def _split(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """μ, the diagonal, the rest of L and log w, each (part, k, ...).

        With the batch innermost, every operation runs over long contiguous vectors.
        """
        parts = outputs.movedim(-1, 0).contiguous().unflatten(0, (-1, self.components))
        mean, diagonal, below, logits = parts.split(self.parts)
        log_weights = logits.log_softmax(1) if self.components > 1 else torch.zeros_like(mean[:1])
        floor = self.floor.view(-1, *[1] * outputs.ndim)
        return mean, softplus(diagonal) + floor, below, log_weights

    def _components(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """log w (..., k), μ (..., k, d) and L (..., k, d, d)."""
        mean, diagonal, below, log_weights = (
            part.movedim((0, 1), (-1, -2)) for part in self._split(outputs)
        )
        factors = torch.diag_embed(diagonal)
        columns, rows = np.triu_indices(self.targets, 1)
        factors[..., rows, columns] = below
        return log_weights[..., 0], mean, factors


def _solve_lower(diagonal: Tensor, below: Tensor, residual: Tensor) -> Tensor:
    """L⁻¹r by forward substitution, with the targets on the first axis."""
    size = len(residual)
    if size == 1:
        return residual / diagonal
    solved = []
    for pivot, column in zip(diagonal.split(1), below.split(list(range(size))[::-1]), strict=True):
        first, rest = residual.split([1, len(column)])
        solved.append(first / pivot)
        residual = rest - column * solved[-1]
    return torch.cat(solved)
