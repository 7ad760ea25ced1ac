"""What a model must supply to answer with a `Posterior`.

Shapes: n rows, d targets, and m points or draws for each row.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple, final

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from credibly.errors import UnavailableError

if TYPE_CHECKING:
    from credibly.posterior.links import Link
    from credibly.posterior.samples import Samples
    from credibly.posterior.support import Support

Array = NDArray[np.float64]
Index = NDArray[np.intp]

POINTS = 4096
"""Sobol points behind a summary that has no formula. They balance at a power of two."""


class Moments(NamedTuple):
    """Mean (n, d) and covariances (n, d, d). A share that a model lacks is None."""

    mean: Array
    cov: Array
    aleatoric: Array | None = None
    epistemic: Array | None = None

    @classmethod
    def of_models(cls, shares: Array, centres: Array, aleatoric: Array) -> "Moments":
        """Of a mixture of t models, by the law of total covariance.

        They have the weights `shares` (n, t), the means `centres` (n, t, d), and on average the
        covariance `aleatoric` (n, d, d). The covariance of their means is the epistemic share.
        """
        mean = np.einsum("nt,ntd->nd", shares, centres)
        if shares.shape[1] == 1:
            return cls(mean, aleatoric, aleatoric)
        epistemic = scatter(shares, centres - mean[:, None])
        return cls(mean, aleatoric + epistemic, aleatoric, epistemic)

    @classmethod
    def of_components(cls, weights: Array, means: Array, inner: Array, models: int) -> "Moments":
        """Of c components that form so many equal, consecutive groups, one for each model.

        They have the `weights` (n, c), the `means` (n, c, d), and on average the covariance
        `inner`.
        """
        n, _, d = means.shape
        grouped, means = weights.reshape(n, models, -1), means.reshape(n, models, -1, d)
        shares = np.einsum("ntk->nt", grouped)
        centres = np.einsum("ntk,ntkd->ntd", grouped, means) / shares[..., None]
        between = scatter(weights, (means - centres[:, :, None]).reshape(n, -1, d))
        return cls.of_models(shares, centres, inner + between)

    def select(self, columns: Sequence[int]) -> "Moments":
        """Those of some targets."""
        keep = list(columns)
        shares = (c if c is None else c[:, keep][:, :, keep] for c in self[2:])
        return Moments(self.mean[:, keep], self.cov[:, keep][:, :, keep], *shares)


class Distribution(ABC):
    """The distributions of n rows over d targets, few enough to hold in memory.

    A new one needs `noise_size`, `draw` and `log_prob`. All else then comes from `samples`, so its
    `Posterior.row_size` should count `POINTS` · d numbers. Override what a formula gives better.
    """

    support: "Support | None" = None
    """The targets' ranges, if any has bounds. Kernel estimates of marginals keep within them."""
    links: "tuple[Link, ...]" = ()
    """The targets' links, if they have any. Where one has point masses, `log_prob` gives those."""

    @property
    @abstractmethod
    def noise_size(self) -> int:
        """The number of standard normal values that make one draw."""

    @abstractmethod
    def draw(self, noise: Array) -> Array:
        """Turn standard normal noise (n or 1, m, noise_size) into draws (n, m, d)."""

    @abstractmethod
    def log_prob(self, y: Array) -> Array:
        """Joint log density (n, m) at the points (n, m, d)."""

    @property
    def stored(self) -> Array | None:
        """The samples (n, s, d), if this distribution is known only through them."""
        return None

    @cached_property
    def samples(self) -> "Samples":
        """The stored samples, or else the draws at `POINTS` Sobol points."""
        from credibly.posterior.samples import Samples  # which is itself a Distribution

        stored = self.stored
        values = self.draw(sobol_noise(self.noise_size)) if stored is None else stored
        return Samples(values, self.support)

    @cached_property
    def target_count(self) -> int:
        """d."""
        return self.draw(np.zeros((1, 1, self.noise_size))).shape[-1]

    def moments(self) -> Moments:
        """Mean and covariance, with its shares where they are known."""
        return self.samples.moments()

    def cdf(self, y: Array) -> Array:
        """Marginal distribution functions (n, m, d) at the points (n, m, d)."""
        return self.samples.cdf(y)

    def quantile(self, levels: Array) -> Array:
        """Marginal quantiles (n, m, d) at the levels (m,)."""
        return self.samples.quantile(levels)

    def marginal(self, columns: Sequence[int]) -> "Distribution":
        """The joint distribution of some targets, in the order given."""
        is_whole = list(columns) == list(range(self.target_count))
        return self if is_whole else Selected(self, columns)

    def crps(self, y: Array) -> Array | None:
        """E|X − y| − ½ E|X − X′| for each target, (n, d), if a formula gives it quickly."""
        return None


@final
class Selected(Distribution):
    """Some `columns` of a parent that has no formula for its marginals.

    Draws and moments are the parent's. Quantiles come from its `samples`, or from its single
    targets if it has links. The density is exact if the targets are only reordered, and else a
    kernel estimate.
    """

    def __init__(self, parent: Distribution, columns: Sequence[int]) -> None:
        self.parent, self.columns = parent, list(columns)
        self.support = parent.support and parent.support.select(columns)
        self.links = parent.links and tuple(parent.links[j] for j in columns)

    @property
    def noise_size(self) -> int:
        return self.parent.noise_size

    def draw(self, noise: Array) -> Array:
        return self.parent.draw(noise)[..., self.columns]

    def log_prob(self, y: Array) -> Array:
        if len(self.columns) == self.parent.target_count:
            return self.parent.log_prob(y[..., np.argsort(self.columns)])
        if not self.links:
            return self.samples.log_prob(y)
        if any(link.has_masses for link in self.links):
            raise UnavailableError("the joint mass of only some targets with ties is not known")
        inside = [link.admit(y[..., j])[1] > -np.inf for j, link in enumerate(self.links)]
        return np.where(np.all(inside, axis=0), self.samples.log_prob(y), -np.inf)

    def cdf(self, y: Array) -> Array:
        if len(self.links) < 2:
            return self.samples.cdf(y)
        return np.dstack([self.marginal([j]).cdf(y[..., [j]]) for j in range(y.shape[-1])])

    def quantile(self, levels: Array) -> Array:
        if len(self.links) < 2:
            return self.samples.quantile(levels)
        return np.dstack([self.marginal([j]).quantile(levels) for j in range(len(self.links))])

    @property
    def stored(self) -> Array | None:
        return None if self.parent.stored is None else self.samples.values

    @cached_property
    def samples(self) -> "Samples":
        return self.parent.samples.marginal(self.columns)

    def moments(self) -> Moments:
        return self.parent.moments().select(self.columns)

    def marginal(self, columns: Sequence[int]) -> Distribution:
        return self.parent.marginal([self.columns[j] for j in columns])


@cache
def sobol_noise(size: int, count: int = POINTS) -> Array:
    """Standard normal Sobol points (1, count, size).

    They integrate better than random ones, and since every row gets the same, a row's answer does
    not depend on its batch.
    """
    from scipy.stats import qmc  # slow to import

    half_step = 2.0**-31  # SciPy's points are multiples of 2⁻³⁰, and 0 would map to −∞
    return ndtri(qmc.Sobol(size, rng=0).random(count) + half_step)[None]


def invert_cdf(cdf: Callable[[Array], Array], levels: Array, low: Array, high: Array) -> Array:
    """Where `cdf` reaches the levels (m,), given points (n, m, d) below and above each.

    The level 0 gives `low`, and 1 gives `high`. Others are met to 10⁻⁹ of the nearer tail's mass.
    """
    from scipy.optimize.elementwise import find_root  # slow to import

    goals = np.broadcast_to(levels[:, None], low.shape).ravel()
    x = np.where(goals < 1, low.ravel(), high.ravel())

    def excess(trial: Array, at: Index) -> Array:
        x[at] = trial
        mass = cdf(x.reshape(low.shape)).ravel()
        return (mass[at] - goals[at]) / np.minimum(goals[at], 1 - goals[at])

    at = np.flatnonzero((low < high).ravel() & (goals > 0) & (goals < 1))
    if len(at):
        ends = low.ravel()[at], high.ravel()[at]
        found = find_root(excess, ends, args=(at,), tolerances={"fatol": 1e-9}, maxiter=50)
        # Rounding, or a step in `cdf`, can put both ends on one side.
        x[at] = np.where(np.isnan(found.x), np.where(found.f_bracket[0] > 0, *ends), found.x)
    return x.reshape(low.shape)


def scatter(weights: Array, offsets: Array) -> Array:
    """Σ w x xᵀ, shape (n, d, d), for weights (n, m) and offsets (n, m, d)."""
    return (weights[..., None] * offsets).mT @ offsets


def with_variances(cov: Array, variances: Array) -> Array:
    """The correlations of `cov` (n, d, d), with other variances (n, d)."""
    old = np.einsum("naa->na", cov)
    ratio = np.sqrt(variances / np.where(old > 0, old, np.inf))
    cov = cov * ratio[:, :, None] * ratio[:, None, :]
    np.einsum("naa->na", cov)[:] = variances
    return cov


def some_targets(values: Array, columns: Sequence[int]) -> Array:
    """`values[..., columns]`, with no copy if those are all of them."""
    return values if list(columns) == list(range(values.shape[-1])) else values[..., list(columns)]
