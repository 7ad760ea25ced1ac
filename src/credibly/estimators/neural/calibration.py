"""Correct a network's widths on rows that it has not seen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from credibly.estimators.examples import Examples
from credibly.estimators.neural.fitting import Problem, Trained, encoded
from credibly.estimators.neural.predictive import Predictive
from credibly.estimators.neural.settings import FitSettings
from credibly.estimators.neural.targets import TargetCoder, standardise
from credibly.estimators.splits import Rows
from credibly.nn.devices import seeded
from credibly.nn.heads.base import Head, TargetMap, tail_offsets
from credibly.nn.training import WORST
from credibly.posterior import Array

MOST_HELD_OUT = 4000
"""Recalibration uses no more of one network's held-out rows: its error is then about 1%."""
DRAWS = 32
"""Of the weights: enough to judge a width, at a sixth of a prediction's cost."""
SCATTERS, MARGIN = (1.0, 0.5, 0.25), 2.0
"""After an encoder the Bayesian layer has about as many weights as there are examples, and its
draws alone can scatter further than its mean errs. Each halving must gain so many nats."""
PRIOR_WIDTH = 0.5
"""How far log `widen` and `tail` are expected to be from 0, before any data."""
LOG_NARROWEST, LOG_WIDEST = -2, 3
"""The search's factors lie between e to these powers."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One network's outputs (n, models, O) for some examples, and where their u lie."""

    head: Head
    outputs: Tensor
    to_targets: TargetMap
    examples: Examples

    @cached_property
    def _observed(self) -> tuple[Tensor, Tensor]:
        found = standardise(self.examples.y, self.to_targets, self.examples.censored)
        return torch.from_numpy(found[0])[:, None], torch.from_numpy(found[1])

    def log_likelihood(self, widen: Tensor, tail: Tensor) -> Tensor:
        """Of all the examples, under this recalibration (d,)."""
        (observed, log_slopes), models = self._observed, self.outputs.shape[1]
        widths = widen * (tail * torch.from_numpy(tail_offsets(models))).exp()
        with seeded(0):  # a head may draw points within intervals
            log_prob = self.head.log_likelihood(self.outputs, observed, widths).logsumexp(1)
        log_prob = log_prob.clamp(min=log_prob.median().item() - WORST) + log_slopes.clamp(min=-1e3)
        return torch.from_numpy(self.examples.weights) @ log_prob


def held_out(
    problem: Problem, trained: Trained, settings: FitSettings, rows: Rows
) -> list[HeldOut]:
    """What a network says of some rows, under each scatter of its weight draws that is tried."""
    rows, examples = rows[:: math.ceil(len(rows) / MOST_HELD_OUT)], problem.examples
    network, size = trained.network, settings.recipe.batch_size
    features = encoded(network, problem.inputs, rows, size, problem.device)
    every = np.arange(len(rows))
    is_loose = network.encoders and settings.architecture.weights != "point"
    parts = []
    for scatter in SCATTERS if is_loose else SCATTERS[:1]:
        targets, draws = replace(trained.targets, scatter=scatter), min(settings.draws, DRAWS)
        source = Predictive.of(network, targets, features, draws, problem.seed)
        outputs, to_targets = source.outputs(every), source.to_targets(every)
        parts.append(HeldOut(source.network.head, outputs, to_targets, examples.subset(rows)))
    return parts


def recalibrated(targets: TargetCoder, networks: Sequence[list[HeldOut]]) -> TargetCoder:
    """The targets with the scatter and the widths that suit these networks' `held_out` best."""
    trials = []
    for rank, parts in enumerate(zip(*networks, strict=True)):
        widen, tail, score = fit_widths(parts)
        score -= MARGIN * rank
        trials.append((score, replace(targets, widen=widen, tail=tail, scatter=SCATTERS[rank])))
    return max(trials, key=lambda trial: trial[0])[1]


def fit_widths(parts: Sequence[HeldOut], around: Array | float = 1.0) -> tuple[Array, Array, float]:
    """The most probable `widen` and `tail` (d,), near `around` and 0, and their log posterior."""
    n, d = sum(len(part.outputs) for part in parts), parts[0].head.targets

    @torch.enable_grad()
    def objective(values: Array) -> tuple[float, Array]:
        x = torch.tensor(values, requires_grad=True)
        widen = torch.as_tensor(around) * x[:d].exp()
        loss = 0.5 * x @ x / PRIOR_WIDTH**2 - sum(p.log_likelihood(widen, x[d:]) for p in parts)
        return loss.item() / n, torch.autograd.grad(loss, x)[0].nan_to_num().numpy() / n

    # The likelihood is level at tail = 0, so the search starts away from it.
    # A warp has heavy tails already, and widths that differ in a logarithm would inflate the mean.
    most_tail = [0.0 if link.warp else 1.0 for link in parts[0].to_targets.links] or [1.0] * d
    start = np.append(np.zeros(d), np.multiply(0.2, most_tail))
    limits = [(LOG_NARROWEST, LOG_WIDEST)] * d + [(0, most) for most in most_tail]
    best = minimize(
        objective, start, jac=True, bounds=limits, options={"maxiter": 10, "ftol": 1e-4}
    )
    # A width measured on n rows is itself uncertain, so intervals widen as Student's t does.
    return (1 + 2 / n) * around * np.exp(best.x[:d]), best.x[d:], -n * best.fun
