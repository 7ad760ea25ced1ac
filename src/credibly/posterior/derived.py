"""Distributions of functions of the targets."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import final

import numpy as np

from credibly.errors import UnavailableError
from credibly.posterior.distribution import Array, Distribution, Moments, some_targets
from credibly.posterior.samples import Samples
from credibly.posterior.sobol import even_noise


@final
class Derived(Distribution):
    """Some `columns` of extend(y), which appends functions of a parent's `size` targets to them.

    The parent's own targets keep their exact summaries; the others' come from samples.
    """

    def __init__(
        self,
        parent: Distribution,
        size: int,
        extend: Callable[[Array], Array],
        columns: Sequence[int],
    ) -> None:
        self.parent, self.size, self.extend = parent, size, extend
        self.columns = np.array(columns)
        self.own = self.columns < size

    @cached_property
    def samples(self) -> Samples:
        if (stored := self.parent.stored) is not None:
            return Samples(self._values(stored))
        return Samples(self.draw(even_noise(self.noise_size)))

    @property
    def noise_size(self) -> int:
        return self.parent.noise_size

    @property
    def stored(self) -> Array | None:
        return None if self.parent.stored is None else self.samples.values

    def draw(self, noise: Array) -> Array:
        return self._values(self.parent.draw(noise))

    def moments(self) -> Moments:
        mean, cov, *_ = self.samples.moments()
        if self.own.any():
            exact = self._kept().moments()
            mean[:, self.own] = exact.mean
            sampled = np.einsum("naa->na", cov)[:, self.own]
            ratio = np.ones_like(mean)
            ratio[:, self.own] = np.einsum("naa->na", exact.cov) / np.where(sampled, sampled, 1)
            cov = cov * np.sqrt(ratio[:, :, None] * ratio[:, None, :])
        return Moments(mean, cov)

    def log_prob(self, y: Array) -> Array:
        if len(self.columns) > self.size:
            raise UnavailableError(
                "derived targets have no joint density with those that fix them; `select` fewer"
            )
        return self.samples.log_prob(y)

    def cdf(self, y: Array) -> Array:
        mass = self.samples.cdf(y)
        if self.own.any():
            mass[..., self.own] = self._kept().cdf(y[..., self.own])
        return mass

    def quantile(self, levels: Array) -> Array:
        values = self.samples.quantile(levels)
        if self.own.any():
            values[..., self.own] = self._kept().quantile(levels)
        return values

    def marginal(self, columns: Sequence[int]) -> Distribution:
        chosen = Derived(self.parent, self.size, self.extend, self.columns[list(columns)].tolist())
        if chosen.own.all():
            return chosen._kept()
        if "samples" in vars(self):  # drawn already
            chosen.samples = self.samples.marginal(columns)
        return chosen

    def _values(self, y: Array) -> Array:
        return some_targets(self.extend(y), self.columns.tolist())

    def _kept(self) -> Distribution:
        return self.parent.marginal(self.columns[self.own].tolist())
