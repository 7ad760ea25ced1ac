"""exp and Φ without a branch or a call, so that a compiled loop over them vectorises.

numba's own call the C library for one value at a time, which takes five times as long. These agree
with it to 13 digits.
"""

import math

import numba
import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import erfcx

from credibly.posterior.distribution import Array

ROOT_TAU = math.sqrt(2 * math.pi)

kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
"""Compiles a loop over arrays. It may reorder a sum, which lets that vectorise too."""
inlined = numba.njit(forceinline=True, error_model="numpy", fastmath={"contract"})
"""Compiles a formula into the kernels that use it, with its operations in the order written."""

_ROUNDER = 1.5 * 2**52 + 1023
"""Adding this rounds to a whole k, and leaves the exponent of 2ᵏ in the lowest bits."""
_POWER = np.array([math.log(2) ** k / math.factorial(k) for k in range(12)])
"""Taylor's series of 2ʳ."""
_KNEE = 5.0
_TAIL = chebyshev.cheb2poly(
    chebyshev.chebinterpolate(lambda s: erfcx(_KNEE * (1 - s) / (1 + s) / 2**0.5) / (1 + s), 19)
)
"""Φ(−a) exp(a²/2) / t as a polynomial in s = 2t − 1, where t = 5/(5 + a)."""


def packed(array: Array) -> Array:
    """One memory layout and type, so that each kernel compiles once."""
    return np.require(array, np.float64, ["C", "W"])


@inlined
def _cubic(c: Array, k: int, x: float) -> float:
    """Four terms of a polynomial, from the k-th. A loop over them would stop the vectoriser."""
    return c[k] + c[k + 1] * x + (c[k + 2] + c[k + 3] * x) * (x * x)


@inlined
def _twelve(c: Array, k: int, x: float) -> float:
    fourth = (x * x) * (x * x)
    return _cubic(c, k, x) + fourth * (_cubic(c, k + 4, x) + fourth * _cubic(c, k + 8, x))


@inlined
def exp(x: float) -> float:
    """eˣ = 2ᵏ 2ʳ with |r| ≤ ½, for x below 709."""
    power = x * (1 / math.log(2))
    rounded = np.float64(power + _ROUNDER)
    whole = np.int64(rounded.view(np.int64) << 52).view(np.float64)
    value = whole * _twelve(_POWER, 0, power - (rounded - _ROUNDER))
    return 0.0 if x < -708 else value


@inlined
def normal(x: float) -> tuple[float, float]:
    """Φ(x) and φ(x), the standard normal distribution function and density."""
    t, bell = _KNEE / (_KNEE + abs(x)), exp(-0.5 * x * x)
    s = 2 * t - 1
    fourth = (s * s) * (s * s)
    tail = (
        bell
        * t
        * (_cubic(_TAIL, 0, s) + fourth * (_cubic(_TAIL, 4, s) + fourth * _twelve(_TAIL, 8, s)))
    )
    return tail if x < 0 else 1 - tail, bell * (1 / ROOT_TAU)


def normal_cdf(x: Array) -> Array:
    """Φ of each element."""
    return _normal_cdf(packed(x).ravel()).reshape(np.shape(x))


@kernel
def _normal_cdf(x: Array) -> Array:
    out = np.empty(len(x))
    for i in range(len(x)):
        out[i] = normal(x[i])[0]
    return out
