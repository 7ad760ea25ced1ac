"""The monopole of the galaxies' bispectrum at tree level (Scoccimarro, Couchman & Frieman 1999).

    B = 2 Z₁(k₁) Z₁(k₂) Z₂(k₁, k₂) P_L(k₁) P_L(k₂) + two cyclic terms + noise

with Z₁ = b + fμ², and for k = k₁ + k₂

    Z₂ = b F₂ + fμ² G₂ + fμk [μ₁ Z₁(k₂)/k₁ + μ₂ Z₁(k₁)/k₂]/2 + b₂ᴱ/2 + bₛᴱ S₂

Gravity turns the Lagrangian biases into b = 1 + b₁, b₂ᴱ = b₂ + 8b₁/21 and bₛᴱ = bₛ − 2b₁/7.
The noise is β₁ [P₀(k₁) + P₀(k₂) + P₀(k₃)]/n̄ + β₀/n̄², with Kaiser's monopole P₀.
The kernels are averaged over each bin's triangles and their directions once, and P_L over
each shell.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss
from numpy.typing import ArrayLike

from credibly.errors import InputError
from credibly.runtime.arrays import as_floats

KMAX = 0.08
"""In h/Mpc. Past this, the loop corrections matter."""
SIDES = 8
"""Gauss nodes along each side's bin. Bins of flat triangles are only partly filled."""


@dataclass(frozen=True, eq=False)
class Triangles:
    """Bins of triangles.

    Attributes:
        used: Which of the measurement's are, as a mask. The rest is of those.
        k, weights: (shells, nodes): a quadrature over the volume of each distinct shell.
        shells: (bins, 3): each side's shell.
        kernels: (bins, 3, 18): for each cyclic term, the mean factors of (b², bf, f²) in Z₁Z₁
            times those of (b, f, bf, f², b₂ᴱ, bₛᴱ) in 2 Z₂.
    """

    used: np.ndarray
    k: np.ndarray
    weights: np.ndarray
    shells: np.ndarray
    kernels: np.ndarray

    @classmethod
    def of(cls, triangles: ArrayLike) -> "Triangles":
        """From the middles (bins, 3) of the sides' shells, which adjoin and are equally wide."""
        middles = as_floats(triangles, "the triangles")
        if middles.ndim != 2 or middles.shape[1] != 3 or not (middles > 0).all():
            raise InputError("the triangles need three positive wavenumbers each, as (bins, 3)")
        steps = np.diff(np.unique(middles.round(6)))
        if not steps.size or np.ptp(steps) > 0.01 * steps[0] or middles.min() < 0.495 * steps[0]:
            raise InputError("the triangles' sides must be the middles of equal, adjoining bins")
        width = steps.mean()
        used = middles.max(axis=1) + width / 2 <= KMAX + 0.01 * width
        if not used.any():
            raise InputError(f"no triangle lies below k = {KMAX} h/Mpc, where the model ends")
        middles = middles[used].round(6)
        for sides in middles[2 * middles.max(axis=1) > middles.sum(axis=1) + 1.25 * width][:1]:
            raise InputError(f"the sides {sides.tolist()} make no triangle")
        distinct, shells = np.unique(middles, return_inverse=True)
        x, weights = leggauss(3)
        k = distinct[:, None] + width / 2 * x
        weights = weights * k**2 / (k**2 @ weights)[:, None]
        kernels = [[_kernels(np.roll(sides, -i), width) for i in range(3)] for sides in middles]
        return cls(used, k, weights, shells.reshape(-1, 3), np.array(kernels))

    @staticmethod
    def priors() -> dict[str, Any]:
        """Of β₀ and β₁. They are 1 for Poisson's noise and 0 if that is subtracted: both serve."""
        from scipy.stats import norm

        return {"beta0": norm(0.5, 1), "beta1": norm(0.5, 1)}

    def monopole(self, linear: np.ndarray, f: np.ndarray, bias: Mapping[str, Any]) -> np.ndarray:
        """B (n, bins), from P_L at `k` (n, shells · nodes), and arrays of a `Bias`, β₀ and β₁."""
        b1, b = bias["b1"], 1 + bias["b1"]
        power = (linear.reshape(-1, *self.k.shape) * self.weights).sum(axis=2)[:, self.shells]
        first = np.array([b * b, b * f, f * f])
        second = np.array([b, f, b * f, f * f, bias["b2"] + 8 / 21 * b1, bias["bs"] - 2 / 7 * b1])
        terms = np.tensordot((first[:, None] * second).reshape(18, -1), self.kernels, (0, 2))
        shot = 1 / bias["number_density"]
        pairs = bias["beta1"] * shot * (b * b + 2 / 3 * b * f + f * f / 5)
        monopole = np.einsum(
            "nbs,nbs->nb", terms * power[..., [1, 2, 0]] + pairs[:, None, None], power
        )
        return monopole + (bias["beta0"] * shot**2)[:, None]


def _kernels(middles: np.ndarray, width: float) -> np.ndarray:
    """The 18 means of one cyclic term. There are k₁k₂k dk₁dk₂dk triangles, turned every way."""
    (x, weights), (mu1, mu_weights) = leggauss(SIDES), leggauss(5)
    k1, k2, step, mu1, turn = np.ix_(
        middles[0] + width / 2 * x,
        middles[1] + width / 2 * x,
        x,
        mu1,
        np.arange(0.5, 5) * np.pi / 5,
    )
    low = np.maximum(middles[2] - width / 2, abs(k1 - k2))
    span = np.maximum(np.minimum(middles[2] + width / 2, k1 + k2) - low, 0)
    k = low + span * (1 + step) / 2
    share = k1 * k2 * k * span * np.einsum("a,b,c,d->abcd", *[weights] * 3, mu_weights)[..., None]
    cosine = ((k**2 - k1**2 - k2**2) / (2 * k1 * k2)).clip(-1, 1)
    mu2 = mu1 * cosine + np.sqrt((1 - mu1**2) * (1 - cosine**2)) * np.cos(turn)
    along, shift = k1 * mu1 + k2 * mu2, cosine * (k1 / k2 + k2 / k1) / 2
    first = 1, mu1**2 + mu2**2, (mu1 * mu2) ** 2
    second = (
        5 / 7 + shift + 2 / 7 * cosine**2,
        (along / k) ** 2 * (3 / 7 + shift + 4 / 7 * cosine**2),
        along * (mu1 / k1 + mu2 / k2) / 2,
        along * mu1 * mu2 * (mu2 / k1 + mu1 / k2) / 2,
        1 / 2,
        cosine**2 - 1 / 3,
    )
    share = np.broadcast_to(share, mu2.shape) / (share.sum() * turn.size)
    return np.array([2 * (share * a * b).sum() for a in first for b in second])
