"""What `infer` asks of a method, and what the methods share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from credibly.posterior import Array
from credibly.posterior.links import Link
from credibly.posterior.prior import Prior
from credibly.workflow.inference.simulations import Runs

HELD_EVERY = 8
"""One simulation in so many is never trained on. It chooses networks, and tests calibration."""
LONGEST = 32
DRAWS = 6 * 4096
"""That make up the final posterior."""


@dataclass(frozen=True, eq=False)
class Question:
    """The posterior of the `targets` is wanted at `observed`. `links` are all the parameters'."""

    prior: Prior
    links: tuple[Link, ...]
    targets: list[str]
    observed: Array
    encoder: Any
    seed: int

    @property
    def columns(self) -> list[int]:
        return [self.prior.names.index(name) for name in self.targets]

    @property
    def is_short(self) -> bool:
        """Whether the data's likelihood can be learned without compressing them."""
        return self.observed.size <= LONGEST

    def generator(self, *branch: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, 0, *branch])


class Estimate(ABC):
    """The posterior as far as some simulations show it. A method's class is made from those.

    The `final` one is trained for longer.
    """

    description: str

    @abstractmethod
    def __init__(self, question: Question, runs: Runs, final: bool) -> None: ...

    @abstractmethod
    def propose(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The θ (count, d) to simulate next, and their `Runs.box`."""

    @abstractmethod
    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """At least `count` draws of the targets."""

    @abstractmethod
    def predictive(self, count: int, rng: np.random.Generator) -> Array:
        """Draws (count, d) of all the parameters, whose simulations should resemble the data."""

    @abstractmethod
    def ranks(self, rng: np.random.Generator) -> Array:
        """(n, targets): the PIT of held-out simulations near the observation, by their own x."""

    @abstractmethod
    def summarise(self, x: Array) -> Array:
        """(n, p): the numbers by which simulations and the observation are compared."""


def is_held(runs: Runs) -> NDArray[np.bool_]:
    """Which of these runs validate. A run keeps its part as more are added."""
    return np.arange(len(runs)) % HELD_EVERY == 0
