"""The power of galaxies, from the emulated spectra of the operators, in many cosmologies at once.

An observer who turns redshifts into lengths with another Ω_m sees a true mode at k∥q∥ and k⊥q⊥, and
its power divided by q∥q⊥² (Alcock & Paczyński 1979).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss

from credibly.cosmo.linear.power import LN_KS
from credibly.cosmo.tracers.bias import compiled_motions
from credibly.cosmo.tracers.excess import ORDERS, STEP, WAVENUMBERS, legendre
from credibly.cosmo.tracers.operators import OPERATORS
from credibly.data.catalogues import comoving_hubble
from credibly.runtime.compiled import compiled, inlined

PIVOT = 0.1
"""In h/Mpc. The linear spectrum's amplitude is fitted here, where it varies least."""
SIGNAL = ("b1", "b2", "bs", "b_nabla", "dispersion", "c1", "c2")
"""The fields of a `Bias` that `Spectra.galaxies` needs."""

_FIRST_LN_KS, _LN_KS_STEP = LN_KS[0], LN_KS[1] - LN_KS[0]
_NODES, _WEIGHTS = leggauss(12)


class Background(NamedTuple):
    """Numbers (n,) at the redshift: σ₈, f, Σ², and A in P_L = A (k/PIVOT)^n_s T²."""

    sigma_8: np.ndarray
    rate: np.ndarray
    damping: np.ndarray
    amplitude: np.ndarray


@dataclass(frozen=True, eq=False)
class Spectra:
    """The operators' spectra in n cosmologies; see `emulator`.

    Attributes:
        coupling: C, as (n, 10, k, ℓ), with each operator in units of its power of σ₈(z).
        shapes: The transfer function's F, (n, 512); see `linear.power`.
        scales: (n, 3): the logarithm of the sound horizon, and 1/k_eq, both in Mpc/h; and n_s.
    """

    background: Background
    coupling: np.ndarray
    shapes: np.ndarray
    scales: np.ndarray

    def galaxies(
        self, bias: np.ndarray, stretch: np.ndarray, k: np.ndarray, mu: np.ndarray
    ) -> np.ndarray:
        """P without its noise, (n, mu, k), for the `SIGNAL` (n, 7), and q∥ and q⊥ (n, 2)."""
        background = np.column_stack(self.background)
        return _galaxies(background, self.coupling, self.shapes, self.scales, bias, stretch, k, mu)

    def linear(self, stretch: np.ndarray, k: np.ndarray) -> np.ndarray:
        """P_L (n, k), for an observer whose lengths are off by the mean of `stretch` every way."""
        volume = stretch[:, :1] * stretch[:, 1:] ** 2
        shapes = _linear(self.shapes, self.scales, k / np.cbrt(volume))
        return shapes * self.background.amplitude[:, None] / volume


def stretches(Omega_m: np.ndarray, fiducial: float | None, redshift: float) -> np.ndarray:
    """q∥ = H_fid/H and q⊥ = D_M/D_M,fid, as (n, 2); ones without a fiducial Ω_m."""
    if fiducial is None:
        return np.ones((len(Omega_m), 2))
    z = redshift * np.append((1 + _NODES) / 2, 1)
    own, assumed = (1 / ((1 + z) * comoving_hubble(x, z)) for x in (Omega_m[:, None], fiducial))
    across = own[:, :-1] @ _WEIGHTS / (assumed[:-1] @ _WEIGHTS)
    return np.column_stack([own[:, -1] / assumed[-1], across])


@compiled(fastmath=True, error_model="numpy")
def _galaxies(
    background: np.ndarray,
    coupling: np.ndarray,
    shapes: np.ndarray,
    scales: np.ndarray,
    bias: np.ndarray,
    stretch: np.ndarray,
    k: np.ndarray,
    mu: np.ndarray,
) -> np.ndarray:
    out, ln_k = np.empty((len(bias), len(mu), len(k))), np.log(k)
    moments, coupled = np.empty(coupling.shape[2:]), np.empty(coupling.shape[2])
    for n in range(len(bias)):
        sigma_8, f, damping, amplitude = background[n]
        b1, b2, bs, b_nabla, dispersion, c1, c2 = bias[n]
        along, across = stretch[n]
        _contract(coupling[n], sigma_8, b1, b2, bs, b_nabla, moments)
        for m in range(len(mu)):
            gain = np.sqrt((mu[m] / along) ** 2 + (1 - mu[m] ** 2) / across**2)  # true k over k
            mu2, ln_gain = (mu[m] / (along * gain)) ** 2, np.log(gain)
            coupled[:] = 0
            for order, factor in enumerate(legendre(mu2)):
                for i in range(len(coupled)):
                    coupled[i] += factor * moments[i, order]
            for i in range(len(k)):
                true = k[i] * gain
                exponent = -(true**2) * damping * (1 + f * (2 + f) * mu2)
                power = amplitude * _shape(shapes[n], scales[n], true, ln_k[i] + ln_gain, exponent)
                power *= (1 + b1 - b_nabla * true**2 + f * mu2) ** 2
                power += _cubic(coupled, true / STEP - 0.5)
                power *= compiled_motions(true**2, mu2, dispersion, c1, c2) ** 2
                out[n, m, i] = power / (along * across**2)
    return out


@inlined
def _contract(
    coupling: np.ndarray,
    sigma_8: float,
    b1: float,
    b2: float,
    bs: float,
    b_nabla: float,
    out: np.ndarray,
) -> None:
    """out (k, ℓ) = Σ b_a b_b C_ab."""
    for i in range(len(out)):
        linear = b1 - b_nabla * WAVENUMBERS[i] ** 2
        b = sigma_8, linear * sigma_8, b2 * sigma_8**2, bs * sigma_8**2
        out[i], pair = 0, 0
        for first in range(OPERATORS):
            for second in range(first, OPERATORS):
                weight = b[first] * b[second] * (1 if first == second else 2)
                for order in range(len(ORDERS)):
                    out[i, order] += weight * coupling[pair, i, order]
                pair += 1


@compiled(fastmath=True, error_model="numpy")
def _linear(shapes: np.ndarray, scales: np.ndarray, k: np.ndarray) -> np.ndarray:
    out = np.empty_like(k)
    for n, i in np.ndindex(k.shape):
        out[n, i] = _shape(shapes[n], scales[n], k[n, i], np.log(k[n, i]), 0.0)
    return out


@inlined
def _shape(table: np.ndarray, scales: np.ndarray, k: float, ln_k: float, exponent: float) -> float:
    """(k/PIVOT)^n_s T² e^exponent."""
    place = (ln_k + scales[0] - _FIRST_LN_KS) / _LN_KS_STEP
    transfer = _cubic(table, max(place, 0.0)) / (1 + (k * scales[1]) ** 2)
    return transfer**2 * np.exp(scales[2] * (ln_k - np.log(PIVOT)) + exponent)


@inlined
def _cubic(values: np.ndarray, place: float) -> float:
    """Lagrange's cubic through the four values about a fractional index. Past the last it stays."""
    first = min(max(int(place) - 1, 0), len(values) - 4)
    t = min(place - first, 3.0)
    a, b, c, d = values[first], values[first + 1], values[first + 2], values[first + 3]
    return a + t * (b - a + (t - 1) * ((a - 2 * b + c) / 2 + (t - 2) * (d - a + 3 * (b - c)) / 6))
