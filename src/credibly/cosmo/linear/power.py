"""The linear matter power spectrum today, from CAMB's transfer function or a table of it.

In units of 1/Mpc, T(k) depends on little but ω_b = Ω_b h² and ω_c = (Ω_m − Ω_b) h². Written as
F(ks) = T(k) (1 + k²/k_eq²), with s the sound horizon, its wiggles and its fall hardly move, so
a few Chebyshev nodes in ln ω_b and ln ω_c hold all of it. T keeps its sign: with many baryons it
crosses zero. `python -m credibly.cosmo.tabulate` makes the table.
"""

import threading
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from credibly.cosmo.linear.cosmology import Cosmology
from credibly.errors import InputError

TABLE_FILE = Path(__file__).with_name("transfer.npy")
LN_OMEGA = np.log([[0.005, 0.065], [0.005, 0.4]])
"""The table's range, which holds Quijote's prior: rows ω_b and ω_c, columns low and high."""
LN_KS = np.linspace(np.log(0.02), np.log(1500), 512)
"""The table's ln ks, from where T is 1 to far beyond the last wiggle."""
EQUALITY = 0.073
"""k_eq/ω_m in 1/Mpc: the mode that enters the horizon when matter equals radiation."""

_CAMB_LOCK = threading.Lock()  # CAMB keeps global state

# The nodes in h/Mpc of the integral for σ₈, and the window there.
_LN_K, _STEP = np.linspace(np.log(1e-4), np.log(50), 2048, retstep=True)
_K = np.exp(_LN_K)
_TOP_HAT = 3 * (np.sin(8 * _K) - 8 * _K * np.cos(8 * _K)) / (8 * _K) ** 3


def linear_power(cosmology: Cosmology, k: ArrayLike, *, table: bool = True) -> np.ndarray:
    """P(k) = A k^n_s T(k)² at z = 0 in (Mpc/h)³, for k > 0 in h/Mpc.

    A follows from σ₈² = ∫ dln k k³ P W²(8k) / 2π², with W the spherical top hat. T comes from a
    table of CAMB runs, or from CAMB itself outside the table or with `table=False`.
    """
    k = np.asarray(k, float)
    if not (np.isfinite(k) & (k > 0)).all():
        raise InputError("every k must be positive and finite")
    both = np.append(_K, k)
    power = both**cosmology.n_s * transfer(cosmology, both, table=table) ** 2
    variance = (_K**3 * power[: len(_K)] * _TOP_HAT**2).sum() * _STEP / (2 * np.pi**2)
    return power[len(_K) :].reshape(k.shape) * cosmology.sigma_8**2 / variance


def transfer(cosmology: Cosmology, k: np.ndarray, *, table: bool = True) -> np.ndarray:
    """All matter's T(k) at z = 0, with T(0) = 1, for k > 0 in h/Mpc. `table=False` runs CAMB."""
    h = cosmology.h
    omega_b, omega_m = cosmology.Omega_b * h**2, cosmology.Omega_m * h**2
    x = table_coordinates(omega_b, omega_m)
    if table and abs(x).max() <= 1:
        shape = chebyshev.chebval2d(x[0], x[1], _coefficients())
    else:
        shape = camb_shape(omega_b, omega_m, h)
    ln_ks = np.log(k * h * sound_horizon(omega_b, omega_m))
    slope = (shape[-1] - shape[-16]) / (LN_KS[-1] - LN_KS[-16])  # T falls as ln k / k² at the end
    inside = CubicSpline(LN_KS, shape)(ln_ks.clip(LN_KS[0], LN_KS[-1]))
    return (inside + slope * (ln_ks - LN_KS[-1]).clip(0)) / _suppression(k * h, omega_m)


def table_coordinates(omega_b: Any, omega_m: Any) -> np.ndarray:
    """(2, …): ln ω_b and ln ω_c, scaled so that the table covers [−1, 1]²."""
    low, high = LN_OMEGA.T
    return (2 * (np.log([omega_b, omega_m - omega_b]).T - low) / (high - low) - 1).T


def table_shapes(omega_b: np.ndarray, omega_m: np.ndarray) -> np.ndarray:
    """F at `LN_KS` for many cosmologies within the table, as float32 (n, 512)."""
    x, series = table_coordinates(omega_b, omega_m), _coefficients()
    terms = chebyshev.chebvander2d(x[0], x[1], [size - 1 for size in series.shape[:2]])
    return terms.astype(np.float32) @ series.reshape(-1, len(LN_KS)).astype(np.float32)


@lru_cache(maxsize=64)
def camb_shape(omega_b: float, omega_m: float, h: float) -> np.ndarray:
    """F at `LN_KS`, from one run of CAMB."""
    import camb

    k = np.exp(LN_KS) / sound_horizon(omega_b, omega_m)
    try:
        with _CAMB_LOCK:
            settings = camb.set_params(
                H0=100 * h,
                ombh2=omega_b,
                omch2=omega_m - omega_b,
                mnu=0,
                num_massive_neutrinos=0,
                nnu=3.046,
                WantCls=False,
                redshifts=[0],
                kmax=k[-1],
            )
            result = camb.get_transfer_functions(settings).get_matter_transfer_data()
    except (camb.CAMBError, camb.CAMBValueError, camb.CAMBFortranError) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"CAMB cannot solve Omega_b h² = {omega_b:.4g}, Omega_m h² = {omega_m:.4g}: {cause}"
        ) from error
    total = result.transfer_z("delta_tot").astype(float)
    shape = total / total[0] * _suppression(result.q, omega_m)
    return CubicSpline(np.log(result.q), shape)(np.log(k.clip(result.q[0])))


@cache
def _coefficients() -> np.ndarray:
    return np.load(TABLE_FILE).astype(float)


def sound_horizon(omega_b: Any, omega_m: Any) -> Any:
    """Eisenstein and Hu's fit, in Mpc. It only sets the scale of the table's k axis."""
    return 44.5 * np.log(9.83 / omega_m) / np.sqrt(1 + 10 * omega_b**0.75)


def _suppression(k: np.ndarray, omega_m: float) -> np.ndarray:
    """1 + k²/k_eq², with k in 1/Mpc."""
    return 1 + (k / (EQUALITY * omega_m)) ** 2
