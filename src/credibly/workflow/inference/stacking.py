"""The choice among learned likelihoods, and their product."""

import math
from dataclasses import dataclass
from typing import final

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import softmax

from credibly.posterior import Array
from credibly.workflow.inference.likelihood import (
    NETWORKS,
    WORST,
    Examined,
    Likelihood,
    LinearLikelihood,
    NeuralLikelihood,
)

PILOT_STEPS, FINAL_STEPS = (12, 300, 700), (70, 1000, 4500)
"""Steps of training: so many times the root of the number of simulations, within these limits."""
IN_ROUNDS = ("correlated Gaussian", "mixture")
"""The networks that are tried before the last fit, when a rough answer will do."""
LEAST_POWER = 0.1
"""A likelihood with less in a product is not worth its time."""


@final
@dataclass(frozen=True, eq=False)
class Product:
    """Π qᵢ^powerᵢ, of likelihoods of the same data. The first is the best by itself."""

    parts: list[Likelihood]
    powers: Array

    @classmethod
    def learn(cls, ways: list[Examined], final: bool, seed: int) -> "Product":
        """From the way to read x, and the kind of likelihood, that predict held-out runs best.

        A network is joined by a linear fit to the latest runs, which is often the steadier there.
        """
        count, tried = len(ways[0].theta), list[Likelihood]()
        for way in ways if final else ways[:1]:
            names = NETWORKS if final and way is ways[0] else IN_ROUNDS
            pilots = (
                NeuralLikelihood(way, name, steps(PILOT_STEPS, count), seed) for name in names
            )
            tried += [LinearLikelihood(way), *pilots]
        best = simplest(tried)
        if isinstance(best, LinearLikelihood):
            return cls([LinearLikelihood(best.data, with_held=True)], np.ones(1))
        parts = [best]
        if final:
            parts.append(
                NeuralLikelihood(best.data, best.name, steps(FINAL_STEPS, count), seed + 1)
            )
            parts.sort(key=lambda each: each.losses.mean())
        linear = LinearLikelihood(best.data, count // 2)
        powers = stacked([*parts, linear])
        if final:
            linear = LinearLikelihood(best.data, count // 2, with_held=True)
        return cls([*parts, linear], powers)

    def __call__(self, x: Array, theta: Array) -> Array:
        """As `Likelihood` is called."""
        pairs = zip(self.parts, self.powers, strict=True)
        return np.sum([power * part(x, theta) for part, power in pairs if power], axis=0)


def steps(rule: tuple[int, int, int], count: int) -> int:
    factor, least, most = rule
    return min(max(least, round(factor * math.sqrt(count))), most)


def simplest(tried: list[Likelihood]) -> Likelihood:
    """The first whose held-out loss is within a standard error of the least.

    A linear one has two, since one of several networks often gains one by chance.
    """
    best = min(tried, key=lambda each: each.losses.mean())
    for each in tried:
        excess = each.losses - best.losses
        errors = 2 if isinstance(each, LinearLikelihood) else 1
        if excess.mean() <= errors * excess.std() / math.sqrt(len(excess)):
            return each
    return best


def stacked(tried: list[Likelihood]) -> Array:
    """Powers (c,), whose sum is 1, for a product of likelihoods. They shrink towards the first.

    They maximise the chance that it tells which θ gave each held-out x. Unlike the NLL, that score
    ignores errors that are the same for every θ, as the posterior does.
    """
    contrasts = torch.from_numpy(np.clip([each.contrasts for each in tried], -1e3, WORST)).float()
    expected = torch.tensor([2.0] + [0.5] * (len(tried) - 1))

    @torch.enable_grad()
    def objective(values: Array) -> tuple[float, Array]:
        logits = torch.tensor(values, dtype=torch.float32, requires_grad=True)
        logs = logits.log_softmax(0)
        loss = torch.tensordot(logs.exp(), contrasts, 1).logsumexp(1).sum() - expected @ logs
        return loss.item(), torch.autograd.grad(loss, logits)[0].double().numpy()

    found = minimize(objective, expected.log().numpy(), jac=True, method="L-BFGS-B", tol=1e-4)
    powers = softmax(found.x)
    powers[powers < min(LEAST_POWER, powers.max())] = 0
    return np.asarray(powers / powers.sum())
