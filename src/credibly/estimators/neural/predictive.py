"""A trained network's predictive distribution: the mixture over fixed draws of its weights."""

import math
from dataclasses import dataclass
from functools import partial
from typing import final

import numpy as np
import torch
from torch import Tensor

from credibly.estimators.examples import Rows
from credibly.estimators.neural.targets import TargetCoder, standardise
from credibly.nn.devices import seeded
from credibly.nn.heads.base import TargetMap
from credibly.nn.network import Network, Weights
from credibly.posterior import Array, Distribution
from credibly.posterior.links import Link
from credibly.posterior.truncated import DRAWS


def aligned(features: Tensor, offset: Array | float, gain: Array | float) -> Tensor:
    """The features as a `Correction` with this offset and gain shows them to the network."""
    return (features - torch.as_tensor(offset)) * torch.as_tensor(gain)


def _scattered(factor: float, draws: Tensor) -> Tensor:
    draws = draws.detach().double()
    return draws if factor == 1 else draws.mean(0).lerp(draws, factor)


@final
@dataclass(frozen=True, eq=False)
class Predictive:
    """Gives the distributions of rows of `features` (members or 1, n, F).

    All rows share the draws, and the arithmetic is float64, so a row's answer depends on neither
    its batch nor its position.
    """

    network: Network
    drawn: Weights
    targets: TargetCoder
    features: Tensor

    @classmethod
    def of(
        cls, network: Network, targets: TargetCoder, features: Tensor, draws: int, seed: int
    ) -> "Predictive":
        with seeded(seed), torch.no_grad():
            drawn = network.draw(math.ceil(draws / network.members))
        scaled = partial(_scattered, targets.scatter)
        drawn = [(scaled(w), b if b is None else scaled(b)) for w, b in drawn]
        if mend := targets.correction:
            features = aligned(features, mend.offset, mend.gain)
        return cls(network.without_encoders().double(), drawn, targets, features)

    @property
    def models(self) -> int:
        """Members times draws."""
        return self.network.members * len(self.drawn[-1][0])

    @property
    def row_size(self) -> int:
        inner = sum(weight.shape[:2].numel() * weight.shape[-1] for weight, _ in self.drawn)
        if self.network.head.targets > 1 and any(link != Link() for link in self.targets.links):
            inner += 24 * DRAWS * self.network.head.targets
        inner += self.network.members * self.features.shape[-1]  # each member gets a copy
        return (inner + self.models * self.network.head.row_size) // 4

    def __call__(self, rows: Rows) -> Distribution:
        return self.network.head.posterior(self.outputs(rows), self.to_targets(rows))

    def to_targets(self, rows: Rows) -> TargetMap:
        return self.targets.to_targets(self.features[0, rows].numpy())

    @torch.no_grad()
    def outputs(self, rows: Rows) -> Tensor:
        """The head's inputs (n, models, O)."""
        features = self.features[:, rows].double().expand(self.network.members, -1, -1)
        return self.network(features, self.drawn).flatten(0, 1).transpose(0, 1)

    @torch.no_grad()
    def expected_log_likelihood(self, y: Array) -> Array:
        """E_q log p(y | x, w) for each row, in the user's units and without recalibration."""
        u, log_slope = standardise(y, self.to_targets(np.arange(len(y))))
        parts = np.array_split(np.arange(len(y)), math.ceil(len(y) / 256))
        log_prob = [
            self.network.head.log_likelihood(
                self.outputs(rows), torch.from_numpy(u[rows, None])
            ).mean(1)
            for rows in parts
        ]
        return torch.cat(log_prob).numpy() + log_slope
