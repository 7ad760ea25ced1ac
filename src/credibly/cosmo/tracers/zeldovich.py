"""The exact spectra of the bias operators under Zel'dovich's motion, in redshift space.

They are the control variate of the simulations (DeRose et al., arXiv:2210.14239). With
K = k + f k∥ ẑ, and Δ = ψ(q) − ψ(0) for the linear displacement ψ,

    P_ab(k) = ∫ d³q e^{ik·q} ⟨O_a(0) O_b(q) e^{iK·Δ}⟩

All fields are Gaussian, so ⟨F(y) e^{iK·Δ}⟩ = e^{−⟨(K·Δ)²⟩/2} ⟨F(y + i⟨y K·Δ⟩)⟩. That shifts δ by iu
and s by it, and leaves a polynomial in two-point functions. Tensors are split by their helicity
about q̂, in which their correlations are diagonal.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.polynomial import Legendre, Polynomial
from numpy.polynomial.legendre import leggauss, legvander
from scipy.special import spherical_jn

from credibly.cosmo.tracers.operators import PAIRS

SEPARATIONS = np.arange(1.5, 480, 3.0)
"""q in Mpc/h. The step resolves three times the lattice's Nyquist frequency."""
ANGLES = 10
"""Gauss nodes in 0 < K̂·q̂ < 1. The integrand is expanded in twice as many Legendre polynomials."""
MODES = 800
"""Steps of the integrals over the linear spectrum."""

_MU = Polynomial([0, 1])
_TIDE = 1.5**0.5 * (_MU**2 - 1 / 3)
_CORRELATIONS = {
    "density": (_MU**0, 0),
    "along": (_MU**2, -2),
    "across": ((1 - _MU**2) / 2, -2),
    "density, shift": (_MU, -1),
    "density, tide": (_TIDE, 0),
    "tide 0, shift": (_TIDE * _MU, -1),
    "tide 1, shift": (_MU * (1 - _MU**2) / 2**0.5, -1),
    "tide 0": (_TIDE**2, 0),
    "tide 1": (_MU**2 * (1 - _MU**2), 0),
    "tide 2": ((1 - _MU**2) ** 2 / 4, 0),
}
"""(g, n) of each ∫ d³p/(2π)³ P(p) pⁿ g(p̂·q̂) e^{ip·q}, which has a factor i if g is odd."""


class Zeldovich:
    """The spectra at wavenumbers `k` and cosines `mu`, of a linear field that ends at `cutoff`."""

    def __init__(self, k: np.ndarray, mu: np.ndarray, cutoff: float) -> None:
        self.k, self.mu, self.cutoff = k, mu, cutoff
        self.p = (np.arange(MODES) + 0.5) * (cutoff / MODES)

    def spectra(self, linear: Callable[[np.ndarray], np.ndarray], f: float) -> np.ndarray:
        """P_ab (10, k, mu) for the linear spectrum at this redshift, and the growth rate f."""
        power = linear(self.p)
        xi, along, across, U, E, T0, T1, c0, c1, c2 = (self._transforms @ power)[..., None]
        variance = power.sum() * (self.cutoff / MODES) / (6 * np.pi**2)
        nu, weights = (part[ANGLES:] for part in leggauss(2 * ANGLES))
        stretch = np.sqrt(1 + f * (2 + f) * self.mu**2)  # K/k
        K = (self.k[:, None] * stretch)[..., None, None]  # axes: k, mu, q, nu

        # At K = 1. Each power of K is applied below.
        u, t0, t1_squared = nu * U, nu * T0, (1 - nu**2) * T1**2
        t2, tE, spread = t0**2 + t1_squared, t0 * E, nu**2 * along + (1 - nu**2) * across
        tCt, CC, none = t0**2 * c0 + t1_squared * c1, c0**2 + 2 * c1**2 + 2 * c2**2, 0 * u
        polynomials = [  # in K, for each pair. Odd powers have a factor i
            {0: none + 1},
            {1: u},
            {2: -(u**2) / 2},
            {2: -t2},
            {0: none + xi, 2: -(u**2)},
            {1: u * xi, 3: -(u**3) / 2},
            {1: 2 * tE, 3: -u * t2},
            {0: none + xi**2 / 2, 2: -(u**2) * xi, 4: u**4 / 4},
            {0: none + E**2, 2: -2 * u * tE, 4: u**2 * t2 / 2},
            {0: none + 2 * CC, 2: -4 * tCt, 4: t2**2},
        ]

        # e^{ik·q}, averaged about K: Σ (2L + 1) iᴸ j_L(kq) P_L(k̂·K̂) P_L(nu).
        orders = np.arange(2 * ANGLES)
        cosine = (1 + f * self.mu**2) / stretch
        angular = legvander(cosine, orders[-1])[..., None] * legvander(nu, orders[-1]).T * weights
        angular *= ((2 * orders + 1) * (1j ** (orders + orders % 2)).real)[:, None]
        waves = [self._bessel[:, None, :, odd::2] @ angular[:, odd::2] for odd in (0, 1)]

        # What is of first order in P converges slowly, so it is left out here and added exactly.
        damping, exponent = np.exp(-(K**2) * variance), K**2 * spread
        growth = np.expm1(exponent)
        factors = {"0": growth - exponent, "1": growth, "2": growth + 1}
        weighted = {
            (order, odd): (waves[odd] * factor).reshape(*K.shape[:2], -1)
            for order, factor in factors.items()
            for odd in (0, 1)
        }
        orders_in_p = {(0, 0): "0", (1, 1): "1", (4, 0): "1"}
        spectra = np.zeros((len(PAIRS[0]), *K.shape[:2]))
        for pair, polynomial in enumerate(polynomials):
            for n, term in polynomial.items():
                integrand = weighted[orders_in_p.get((pair, n), "2"), n % 2]
                spectra[pair] += K[..., 0, 0] ** n * (integrand @ term.ravel())
        spectra += kaiser(f, self.mu)[:, None] * linear(self.k)[:, None]
        return spectra * damping[..., 0, 0]

    @cached_property
    def _transforms(self) -> np.ndarray:
        """(10, q, p): from the linear spectrum to each of the `_CORRELATIONS`."""
        orders = np.arange(5)
        bessel = spherical_jn(orders[:, None, None], SEPARATIONS[:, None] * self.p)
        signs = (1j ** (orders + orders % 2)).real
        measure = self.p**2 * (self.cutoff / MODES) / (2 * np.pi**2)
        transforms = []
        for g, n in _CORRELATIONS.values():
            moments = np.pad(g.convert(kind=Legendre).coef, (0, 4 - g.degree()))
            transforms.append(np.tensordot(signs * moments, bessel, 1) * measure * self.p**n)
        return np.array(transforms)

    @cached_property
    def _bessel(self) -> np.ndarray:
        """4π q² dq j_L(kq), as (k, q, L). A taper keeps the last q from ringing in k."""
        q = SEPARATIONS
        measure = 4 * np.pi * q**2 * (q[1] - q[0]) * np.exp(-((1.4 * q / q[-1]) ** 6))
        bessel = spherical_jn(np.arange(2 * ANGLES), (self.k[:, None] * q)[..., None])
        return bessel * measure[:, None]


def kaiser(f: float, mu: np.ndarray) -> np.ndarray:
    """P_ab over the linear spectrum on large scales, (10, mu)."""
    responses = np.array([1 + f * mu**2, 1 + 0 * mu, 0 * mu, 0 * mu])
    return responses[PAIRS[0]] * responses[PAIRS[1]]
