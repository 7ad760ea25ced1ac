"""What a model must supply to answer with a `Posterior`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Index = NDArray[np.intp]


class Moments(NamedTuple):
    """Mean (n, d) and covariances (n, d, d). A share that a model lacks is None."""

    mean: Array
    cov: Array
    aleatoric: Array | None = None
    epistemic: Array | None = None

    @classmethod
    def of_models(cls, shares: Array, centres: Array, aleatoric: Array) -> "Moments":
        """Of models with these shares (n, t), means (n, t, d) and mean covariance (n, d, d)."""
        mean = np.einsum("nt,ntd->nd", shares, centres)
        if shares.shape[1] == 1:
            return cls(mean, aleatoric, aleatoric)
        epistemic = scatter(shares, centres - mean[:, None])
        return cls(mean, aleatoric + epistemic, aleatoric, epistemic)


def scatter(weights: Array, offsets: Array) -> Array:
    """Σ w x xᵀ, shape (n, d, d), for weights (n, m) and offsets (n, m, d)."""
    return (weights[..., None] * offsets).mT @ offsets


def some_targets(values: Array, columns: Sequence[int]) -> Array:
    """`values[..., columns]`, with no copy if those are all of them."""
    return values if list(columns) == list(range(values.shape[-1])) else values[..., list(columns)]


class Distribution(ABC):
    """The distributions of n rows over d targets, few enough to hold in memory."""

    @property
    @abstractmethod
    def noise_size(self) -> int:
        """The number of standard normal values that make one draw."""

    @property
    def stored(self) -> Array | None:
        """The samples (n, s, d), if this distribution is known only through them."""
        return None

    def crps(self, y: Array) -> Array | None:
        """E|X − y| − ½ E|X − X′| for each target, (n, d), if a formula gives it quickly."""
        return None

    @abstractmethod
    def draw(self, noise: Array) -> Array:
        """Turn standard normal noise (n or 1, m, noise_size) into draws (n, m, d)."""

    @abstractmethod
    def moments(self) -> Moments:
        """Mean and covariance, with its shares where they are known."""

    @abstractmethod
    def log_prob(self, y: Array) -> Array:
        """Joint log density (n, m) at the points (n, m, d)."""

    @abstractmethod
    def cdf(self, y: Array) -> Array:
        """Marginal distribution functions (n, m, d) at the points (n, m, d)."""

    @abstractmethod
    def quantile(self, levels: Array) -> Array:
        """Marginal quantiles (n, m, d) at the levels (m,)."""

    @abstractmethod
    def marginal(self, columns: Sequence[int]) -> "Distribution":
        """The joint distribution of some targets, in the order given."""
