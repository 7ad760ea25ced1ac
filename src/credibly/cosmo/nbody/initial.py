"""Initial conditions by second-order Lagrangian perturbation theory (2LPT).

x = q + Dψ₁ + Eψ₂ and v = ψ₁ + E′ψ₂, with ∇·ψ₁ = −δ for the linear field today, and
∇·ψ₂ = Σ_{a<b} (∂ₐψ₁ₐ ∂ᵦψ₁ᵦ − ∂ₐψ₁ᵦ ∂ᵦψ₁ₐ). ψ₁ is exact. The small term ψ₂ takes its derivatives
by finite differences, which needs five transforms in all where spectral derivatives need thirteen.
"""

import numpy as np

from credibly.cosmo.linear.cosmology import Cosmology
from credibly.cosmo.linear.growth import Growth
from credibly.cosmo.linear.power import linear_power
from credibly.cosmo.nbody.mesh import BELOW, derivative, solve_poisson, strides, to_mesh
from credibly.cosmo.nbody.workspace import Workspace
from credibly.runtime.compiled import compiled


def linear_modes(cosmology: Cosmology, noise: np.ndarray, box: float) -> np.ndarray:
    """The linear field today, δ(q) = Σ modes e^{+ik·q}, from `white_noise` (n, n, n/2 + 1)."""
    n = len(noise)
    rms = np.pad(_mode_rms(cosmology, box, n), 1).astype(np.float32)  # 0 at k = 0 and past Nyquist
    folded = np.minimum(np.arange(n), n - np.arange(n))
    shells = sum(k**2 for k in np.ix_(folded, folded, folded[: n // 2 + 1]))
    return noise * rms.take(shells, mode="clip")


def _mode_rms(cosmology: Cosmology, box: float, n: int) -> np.ndarray:
    """√(P/L³), the RMS of a mode of δ, for (k/k_F)² = 1, 2, … below the Nyquist frequency."""
    k = np.sqrt(np.arange(1, (n // 2) ** 2)) * (2 * np.pi / box)
    return np.sqrt(linear_power(cosmology, k) / box**3)


def first_order(work: Workspace, cosmology: Cosmology, noise: np.ndarray, box: float) -> None:
    """Write ψ₁ = i k δ/k² to `work.field`, from `white_noise`."""
    rms = _mode_rms(cosmology, box, work.n)
    amplitude = np.zeros(len(rms) + 1, np.float32)
    amplitude[1:] = rms / np.arange(1, len(amplitude)) * work.n / (2 * np.pi)
    for axis in range(3):
        work.team.split(_displacement_modes, work.n, noise, amplitude, axis, work.modes)
        to_mesh(work.modes, work.field[axis], work.team)


def rms_displacement(cosmology: Cosmology, box: float, n: int) -> float:
    """The expected RMS of one component of ψ₁, in cells: σ² = ∫ dk P / 6π² over the box's modes."""
    fundamental = 2 * np.pi / box
    k = np.linspace(0.62, n / 2, 8 * n) * fundamental  # a sphere of radius 0.62 has unit volume
    return float(np.sqrt(np.trapezoid(linear_power(cosmology, k), k) / (6 * np.pi**2)) * n / box)


def second_order(work: Workspace) -> None:
    """Write χ, with ψ₂ = ∇χ, to `work.mesh`, from ψ₁ in `work.field`."""
    work.team.split(_second_order_source, work.n, work.field, work.mesh)
    solve_poisson(work.mesh, work.modes, work.team)


def place(work: Workspace, growth: Growth, start: float, drift: float) -> None:
    """Give the particles their 2LPT state at D = `start`, then add `drift` · v to x."""
    slope = growth.second_slope(start)
    factors = np.array([start + drift, growth.second(start) + drift * slope, slope], np.float32)
    work.team.split(_place, len(work.x), work.field, work.mesh, work.x, work.v, factors)


@compiled
def _displacement_modes(
    first: int, end: int, noise: np.ndarray, amplitude: np.ndarray, axis: int, out: np.ndarray
) -> None:
    """out = i m[axis] · amplitude[m²] · noise, at each wave vector m = k/k_F = (a, b, c)."""
    n, half = len(noise), len(noise) // 2
    for i in range(first, end):
        for j in range(n):
            a, b = (i + half) % n - half, (j + half) % n - half
            component = np.float32(a if axis == 0 else b)
            out[i, j, :] = 0
            for c in range(half):
                shell = np.uint64(a * a + b * b + c * c)
                if shell >= len(amplitude):
                    break
                factor = amplitude[shell] * (np.float32(c) if axis == 2 else component)
                out[i, j, c] = complex(-factor * noise[i, j, c].imag, factor * noise[i, j, c].real)


@compiled
def _second_order_source(first: int, end: int, psi: np.ndarray, out: np.ndarray) -> None:
    """Write ∇·ψ₂ to the nodes of `out`."""
    steps = strides(out)
    for plane in range(first + BELOW, end + BELOW):
        origin, target = np.uint64(plane) * steps[0], out[plane].reshape(-1)
        target[:] = 0
        for a, b in ((0, 1), (0, 2), (1, 2)):
            psi_a, psi_b, da, db = psi[a].reshape(-1), psi[b].reshape(-1), steps[a], steps[b]
            for p in range(len(target)):
                at = origin + np.uint64(p)
                stretch = derivative(psi_a, at, da) * derivative(psi_b, at, db)
                target[p] += stretch - derivative(psi_a, at, db) * derivative(psi_b, at, da)


@compiled
def _place(
    first: int,
    end: int,
    psi: np.ndarray,
    chi: np.ndarray,
    x: np.ndarray,
    v: np.ndarray,
    factors: np.ndarray,
) -> None:
    """x = q + d ψ₁ + e ψ₂ and v = ψ₁ + slope · ψ₂, for the `factors` (d, e, slope)."""
    d, e, slope = factors
    n, steps = x.shape[2], strides(chi)
    potential, fields = chi.reshape(-1), psi.reshape(3, -1)
    for row in range(first, end):
        i, j = divmod(row, n)
        origin = np.uint64(((i + BELOW) * len(chi) + j + BELOW) * len(chi) + BELOW)
        for axis in range(3):
            stride = steps[axis]
            for p in range(n):
                at = origin + np.uint64(p)
                psi1, psi2 = fields[axis, at], derivative(potential, at, stride)
                q = np.float32(np.int32(i if axis == 0 else j if axis == 1 else p))
                x[row, axis, p] = q + (d * psi1 + e * psi2)
                v[row, axis, p] = psi1 + slope * psi2
