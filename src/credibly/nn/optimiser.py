"""AdamW with gradient clipping, on torch's fused kernel.

`torch.optim.AdamW` imports the compiler, which takes longer than fitting a small table.
"""

from typing import final

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

MOST_ROTATED, ROTATION_STEPS = 256, 40
"""Axes are found for layers of up to so many inputs, every so many steps. More would rule the
cost."""


@final
class AdamW:
    """Weight matrices decay; biases, scales and variances do not.

    `clip` bounds the gradients' joint norm, and the variational variances learn at `boost` times
    the rate. With `precondition`, Adam sees a dense layer's weights along the principal axes of
    their gradients, over its inputs (one-sided SOAP; Vyas et al. 2024, arXiv:2409.11321). That lets
    deep, narrow networks learn, and correlated inputs be told apart.
    """

    def __init__(
        self,
        module: nn.Module,
        beta2: float,
        decay: float,
        clip: float | None,
        boost: float = 1.0,
        precondition: bool = False,
    ) -> None:
        self.beta2, self.clip = beta2, clip
        self.parameters = {name: p for name, p in module.named_parameters() if p.requires_grad}
        self.groups: dict[tuple[float, float], list[str]] = {}
        for name, p in self.parameters.items():
            variance = name.endswith(("_rho", "z_log_variance"))
            matrix = name.endswith("weight") and p.ndim > 1
            self.groups.setdefault((boost if variance else 1, decay * matrix), []).append(name)
        self.moments = {
            name: [torch.zeros_like(p), torch.zeros_like(p), p.new_zeros(())]
            for name, p in self.parameters.items()
        }
        for name, p in self.parameters.items():
            is_dense = name.startswith("layers.") and name.endswith(".weight") and p.ndim == 3
            if precondition and is_dense and name.count(".") == 2 and p.shape[1] <= MOST_ROTATED:
                axes = torch.eye(p.shape[1]).to(p).repeat(len(p), 1, 1)
                self.moments[name] += [torch.zeros_like(axes), axes]

    def descend(self, loss: Tensor, rate: Tensor | float) -> None:
        """Take one step down the gradient of `loss`."""
        loss.backward()
        used = {name: p for name, p in self.parameters.items() if p.grad is not None}
        divisor = None
        if self.clip:
            gradients = [p.grad for p in used.values() if p.grad is not None]
            norm = nn.utils.get_total_norm(gradients, foreach=True)
            divisor = (norm / self.clip).clamp(min=1)
        for (boost, decay), names in self.groups.items():
            self._update([name for name in names if name in used], boost * rate, decay, divisor)
        for parameter in used.values():
            parameter.grad = None

    @torch.no_grad()
    def _update(
        self, names: list[str], rate: Tensor | float, decay: float, divisor: Tensor | None
    ) -> None:
        parameters: list[Tensor] = [self.parameters[name] for name in names]
        first, second, steps = ([self.moments[name][k] for name in names] for k in range(3))
        gradients = [p.grad for p in parameters if p.grad is not None]
        rotated = [i for i, name in enumerate(names) if len(self.moments[name]) > 3]
        for i in rotated:  # Adam moves these from 0, and so gives their step
            gradients[i] = self._rotate(names[i], gradients[i], divisor)
            parameters[i] = torch.zeros_like(gradients[i])
        adamw(
            parameters,
            gradients,
            first,
            second,
            [],
            steps,
            fused=True,
            grad_scale=divisor,
            amsgrad=False,
            beta1=0.9,
            beta2=self.beta2,
            lr=rate,
            weight_decay=decay,
            eps=1e-8,
            maximize=False,
        )
        for i in rotated:
            axes = self.moments[names[i]][4]
            self.parameters[names[i]].baddbmm_(axes, parameters[i], beta=1 - float(rate) * decay)

    def _rotate(self, name: str, gradient: Tensor, divisor: Tensor | None) -> Tensor:
        """The gradient (M, I, O) along the axes, which now and then follow the mean of G Gᵀ."""
        first, second, steps, scatter, axes = self.moments[name]
        share = (1 - self.beta2) / (1 if divisor is None else float(divisor) ** 2)
        scatter.baddbmm_(gradient, gradient.mT, beta=self.beta2, alpha=share)
        if (int(steps) % ROTATION_STEPS == 0 or int(steps) == 10) and scatter.isfinite().all():
            new = torch.linalg.eigh(scatter + 1e-12 * axes @ axes.mT).eigenvectors
            turn = new.mT @ axes
            first.copy_(turn @ first)
            second.copy_(turn.square() @ second)
            axes.copy_(new)
        return axes.mT @ gradient

    def restore(self, moments: dict[str, list[Tensor]]) -> None:
        for name, parts in self.moments.items():
            for part, stored in zip(parts, moments[name], strict=True):
                part.copy_(stored)
