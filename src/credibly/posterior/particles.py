"""Distributions that a sampler has drawn from."""

import zlib
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, final

import numpy as np

from credibly.posterior.distribution import Array, Distribution, Index
from credibly.posterior.links import Link, link_bounds, spread_in_cells
from credibly.posterior.samples import Samples
from credibly.posterior.smc import Mixture
from credibly.posterior.truncated import linked_mixture

if TYPE_CHECKING:
    from credibly.posterior.posterior import Posterior

COMPONENTS, STEPS = (1, 2, 4, 8, 16, 32), 200
"""EM starts from k-means, whose bumps take many steps to even out."""


@final
class Particles(Distribution):
    """Many `values` (n, s, d), which give all summaries, and a smooth `density`.

    By default that is a Gaussian mixture in the links' latents, fitted to each row's values. Unlike
    a kernel estimate, it follows narrow modes and thin curves.
    """

    links: tuple[Link, ...]

    def __init__(
        self,
        values: Array,
        links: tuple[Link, ...],
        density: Callable[[Array], Array] | None = None,
    ) -> None:
        self.samples, self.links, self.density = Samples(values), links, density

    @property
    def noise_size(self) -> int:
        return 1

    @property
    def stored(self) -> Array:
        return self.samples.values

    def draw(self, noise: Array) -> Array:
        """Without replacement while the values last, so that the draws are as good as new ones."""
        (n, count, _), wanted = self.stored.shape, noise.shape[1]
        seeds = (zlib.crc32(row.tobytes()) for row in np.broadcast_to(noise, (n, *noise.shape[1:])))
        picks = [
            np.resize(np.random.default_rng(seed).permutation(count), wanted) for seed in seeds
        ]
        return np.take_along_axis(self.stored, np.array(picks)[..., None], axis=1)

    def log_prob(self, y: Array) -> Array:
        if self.density:
            return self.density(y)
        mixtures = self._mixtures if len(self._mixtures) > 1 else self._mixtures * len(y)
        return np.vstack([each.log_prob(y[[i]]) for i, each in enumerate(mixtures)])

    def marginal(self, columns: Sequence[int]) -> "Particles":
        if list(columns) == list(range(len(self.links))):
            return self
        return Particles(self.stored[..., list(columns)], tuple(self.links[j] for j in columns))

    def posterior(self, names: Sequence[str], **fields: Any) -> "Posterior":
        """Of its one row, with any further `fields` of a `Posterior`."""
        from credibly.posterior.posterior import Posterior  # whose `reweight` makes particles

        bounds = link_bounds(self.links, names)
        return Posterior(list(names), self._rows, np.arange(1), self.stored.size, bounds, **fields)

    def _rows(self, rows: Index) -> "Particles":
        return self if len(rows) == 1 else Particles(self.stored[rows], self.links, self.log_prob)

    @cached_property
    def _mixtures(self) -> list[Distribution]:
        latents = spread_in_cells(self.links, self.stored, np.random.default_rng(0))
        fits = (Mixture.fit(t, COMPONENTS, STEPS) for t in latents)
        return [linked_mixture(*(part[None] for part in fit), self.links) for fit in fits]  # type: ignore[call-arg, arg-type]
