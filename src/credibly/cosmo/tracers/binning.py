"""From P(k, μ) at a few nodes to the multipoles that a survey or a periodic box measures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import leggauss, legvander
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from scipy.special import eval_legendre

from credibly.cosmo.statistics.multipoles import POLES, bin_of, checked_poles, refuse_empty
from credibly.errors import InputError
from credibly.runtime.arrays import as_floats

MU, _MU_WEIGHTS = (part[5:] for part in leggauss(10))
"""Gauss nodes in 0 < μ < 1. P(k, μ) is taken as a quartic in μ²."""
K_STEP = 0.004
"""In h/Mpc: a tenth of the shortest period of the baryon wiggles."""
WEDGES = 12
"""Ranges of μ in each bin, within which a box's modes count as having one power."""
MOST_BEYOND = 0.03
"""The share of a window's row that may lie past the last node."""


@dataclass(frozen=True, eq=False)
class Nodes:
    """The wavenumbers `k` at which P is computed for each of `MU`. Values come as (mu · k,)."""

    k: np.ndarray

    @classmethod
    def up_to(cls, highest: float) -> "Nodes":
        turnover = np.geomspace(5e-4, 3 * K_STEP, 10)
        return cls(np.append(turnover, np.arange(4 * K_STEP, highest + K_STEP, K_STEP)))

    def multipoles(self, k: np.ndarray, poles: np.ndarray) -> np.ndarray:
        """(poles, k, nodes): to P_ℓ at these wavenumbers. Past the last node P stays as it is."""
        angular = (2 * poles[:, None] + 1) * eval_legendre(poles[:, None], MU) * _MU_WEIGHTS
        return np.einsum("lm,kj->lkmj", angular, self._radial(k)).reshape(len(poles), len(k), -1)

    def shells(self, edges: np.ndarray, poles: np.ndarray) -> np.ndarray:
        """(poles · bins, nodes): to the mean of P_ℓ over the volume of each bin."""
        x, weights = leggauss(6)
        k = edges[:-1, None] + np.diff(edges)[:, None] * (1 + x) / 2
        weights = weights * k**2 / (k**2 @ weights)[:, None]
        values = self.multipoles(k.ravel(), poles).reshape(len(poles), *k.shape, -1)
        return np.einsum("lbqn,bq->lbn", values, weights).reshape(len(poles) * len(k), -1)

    def summed(self, k: np.ndarray, mu: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(sums, nodes): to Σ weights · P(k, μ), for points (m,) and weights (sums, m)."""
        angular = legvander(2 * mu**2 - 1, 4) @ np.linalg.inv(legvander(2 * MU**2 - 1, 4))
        weighted = weights[:, None] * angular.T
        return (weighted @ self._radial(k)).reshape(len(weights), -1)

    def _radial(self, k: np.ndarray) -> np.ndarray:
        return CubicSpline(self.k, np.eye(len(self.k)))(k.clip(self.k[0], self.k[-1]))


@dataclass(frozen=True, eq=False)
class Window:
    """How a survey's shape mixes the true multipoles: measured = matrix · true.

    Attributes:
        matrix: Its rows are the measured bins, and its columns `k`; both for each pole in turn.
        k: The wavenumbers at which it takes the true multipoles, in h/Mpc.
        poles: Which of those it takes.
    """

    matrix: ArrayLike
    k: ArrayLike
    poles: Sequence[int] = POLES

    def from_nodes(self, nodes: Nodes, measured_poles: int, bins: np.ndarray) -> np.ndarray:
        """(poles · bins, nodes), for the bins of this mask."""
        matrix, k = as_floats(self.matrix, "the window"), as_floats(self.k, "the window's k")
        poles = checked_poles(self.poles)
        if k.ndim != 1 or not (np.isfinite(matrix).all() and (k >= 0).all()):
            raise InputError("a window needs finite entries, and a list of wavenumbers")
        if matrix.shape != (shape := (measured_poles * len(bins), len(poles) * len(k))):
            raise InputError(
                f"the window needs the shape {shape}, from {len(poles)} poles at {len(k)} "
                f"wavenumbers to {measured_poles} in {len(bins)} bins; not {matrix.shape}"
            )
        matrix, beyond = matrix[np.tile(bins, measured_poles)], np.tile(k > nodes.k[-1], len(poles))
        if (abs(matrix[:, beyond]).sum(axis=1) > MOST_BEYOND * abs(matrix).sum(axis=1)).any():
            raise InputError(
                f"the window draws over {MOST_BEYOND:.0%} of a bin from past k = {nodes.k[-1]:.2f} "
                "h/Mpc, where the model ends; lower kmax"
            )
        return matrix @ nodes.multipoles(k, poles).reshape(shape[1], -1)


@dataclass(frozen=True, eq=False)
class BoxModes:
    """The discrete modes of a periodic box, in bins of k and `WEDGES` of μ.

    Attributes:
        mean: (poles · bins, nodes): to the expected multipoles.
        wedges: (bins, wedges, nodes): to the mean power of each wedge.
        counts: (bins, wedges): the modes, with a Hermitian pair as one.
        weights: (bins, wedges, poles): a wedge's share in each multipole, (2ℓ + 1) ⟨L_ℓ⟩ N/ΣN.
    """

    mean: np.ndarray
    wedges: np.ndarray
    counts: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, box: float, edges: np.ndarray, poles: np.ndarray, nodes: Nodes) -> "BoxModes":
        fundamental = 2 * np.pi / box
        axis = np.arange(-int(edges[-1] / fundamental), int(edges[-1] / fundamental) + 1)
        across, repeats = np.unique(np.add.outer(axis**2, axis**2), return_counts=True)
        along = axis[axis >= 0]
        radius = np.sqrt(np.add.outer(across, along**2))
        pairs = np.outer(repeats, np.where(along, 1, 0.5))
        shell = bin_of(radius * fundamental, edges)
        refuse_empty(np.bincount(shell.ravel(), minlength=len(edges))[1 : len(edges)], box, edges)
        parts = []
        for index in range(1, len(edges)):
            own = shell == index
            k, mu, count = (
                radius[own] * fundamental,
                along[own.nonzero()[1]] / radius[own],
                pairs[own],
            )
            shares = (
                (2 * poles[:, None] + 1) * eval_legendre(poles[:, None], mu) * count / count.sum()
            )
            members = np.minimum(mu * WEDGES, WEDGES - 1).astype(int) == np.arange(WEDGES)[:, None]
            counts = members @ count
            averages = members * count / np.maximum(counts, 1)[:, None]
            mean, wedges = nodes.summed(k, mu, shares), nodes.summed(k, mu, averages)
            parts.append((mean, wedges, counts, members @ shares.T))
        mean, *others = map(np.array, zip(*parts, strict=True))
        return cls(mean.swapaxes(0, 1).reshape(-1, mean.shape[-1]), *others)

    def covariance(self, total: np.ndarray) -> np.ndarray:
        """(n, bins, poles, poles), for the power with its shot noise at the nodes, (n, nodes)."""
        variance = self._wedge_power(total) ** 2 / np.maximum(self.counts, 1)
        return np.einsum("nbw,bwl,bwm->nblm", variance, self.weights, self.weights, optimize=True)

    def noise(self, total: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A draw (n, poles · bins). The mean power of N Gaussian modes has a gamma distribution."""
        power, counts = self._wedge_power(total), np.maximum(self.counts, 1)
        power *= rng.standard_gamma(counts, power.shape) / counts - 1
        return (power.swapaxes(0, 1) @ self.weights).transpose(1, 2, 0).reshape(len(total), -1)

    def _wedge_power(self, total: np.ndarray) -> np.ndarray:
        """An extreme draw of the nuisances can make it negative."""
        return np.abs(np.tensordot(total, self.wedges, (1, 2)))
