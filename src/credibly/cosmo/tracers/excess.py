"""What gravity adds to Zel'dovich's spectra of the bias operators, measured in pairs of boxes.

Three things take cosmic variance out of it. Zel'dovich's particles have the same phases, and their
spectra are subtracted. The second box has the opposite phases, which cancels every odd order. And
each axis serves in turn as the line of sight.
"""

import numpy as np

from credibly.cosmo.linear.cosmology import Cosmology
from credibly.cosmo.linear.growth import Growth
from credibly.cosmo.linear.phases import white_noise
from credibly.cosmo.nbody import initial
from credibly.cosmo.nbody.mesh import interior
from credibly.cosmo.nbody.settings import BoxSettings
from credibly.cosmo.nbody.simulation import run_gravity
from credibly.cosmo.nbody.workspace import Workspace
from credibly.cosmo.statistics.spectrum import deconvolution
from credibly.cosmo.tracers.operators import (
    MESH_OFFSET,
    OPERATORS,
    PAIRS,
    advected_modes,
    lagrangian_operators,
)
from credibly.runtime.compiled import compiled, inlined

STEP = 0.01
WAVENUMBERS = (np.arange(36) + 0.5) * STEP
"""The middles of the bins, in h/Mpc."""
ORDERS = np.array([0, 2, 4, 6])
"""The multipoles that are kept. Small-scale motions mix the last into the hexadecapole."""


def relative_excess(cosmology: Cosmology, seed: int, settings: BoxSettings) -> np.ndarray:
    """(P_ab − Z_ab)/`scale`(Z), as (10, k, ℓ), for the spectra P of gravity and Z of Zel'dovich."""
    n, growth = settings.particles, Growth(cosmology.Omega_m)
    d, f = growth.at(settings.redshift), growth.rate(settings.redshift)
    noise, work = white_noise(seed, n), Workspace(n)
    operators = lagrangian_operators(d * initial.linear_modes(cosmology, noise, settings.box))
    initial.first_order(work, cosmology, noise, settings.box)
    psi, window = work.field.copy(), deconvolution(settings.grid, 2)

    def spectra(drift: float) -> np.ndarray:
        """Of the particles in `work` at x + drift · v, summed over the three lines of sight."""
        total = np.zeros((len(PAIRS[0]), len(WAVENUMBERS), len(ORDERS)))
        for axis, along in enumerate(np.eye(3)):
            modes = advected_modes(work.x, work.v, drift + f * d * along, operators, settings.grid)
            total += _multipoles(modes, window, 2 * np.pi / settings.box, axis)
        return total

    gravity = zeldovich = np.zeros(())
    for sign in (1, -1):
        operators[..., 1] *= sign
        np.multiply(psi, sign, out=work.field)
        for axis, nodes in enumerate(np.indices((n, n, n), np.float32, sparse=True)):
            work.x.reshape(n, n, 3, n)[:, :, axis] = nodes
            work.v.reshape(n, n, 3, n)[:, :, axis] = interior(work.field[axis])
        zeldovich = zeldovich + spectra(d)
        run_gravity(work, cosmology, settings, MESH_OFFSET)
        gravity = gravity + spectra(0)
    size = scale(zeldovich)
    return (gravity - zeldovich) / np.where(size > 0, size, np.inf)  # a bin may have no mode


def scale(spectra: np.ndarray) -> np.ndarray:
    """√(P_aa P_bb) of the monopoles, (10, k, 1), which bounds the spectra (10, k, ℓ)."""
    own = spectra[PAIRS[0] == PAIRS[1], :, :1]
    return np.sqrt(np.abs(own[PAIRS[0]] * own[PAIRS[1]]))


@compiled(fastmath=True)
def _multipoles(modes: np.ndarray, window: np.ndarray, fundamental: float, axis: int) -> np.ndarray:
    """Σ (2ℓ + 1) L_ℓ(μ) Re(δ_a δ_b*)/W² over the modes of each bin, as (10, k, ℓ)."""
    n, products = len(modes), np.empty(len(PAIRS[0]))
    sums = np.zeros((len(WAVENUMBERS), len(ORDERS), len(products)))
    for i in range(n):
        for j in range(n):
            a, b = min(i, n - i), min(j, n - j)
            for c in range(int(a == b == 0), n // 2):
                radius2 = a * a + b * b + c * c
                shell = int(np.sqrt(radius2) * (fundamental / STEP))
                if shell >= len(WAVENUMBERS):
                    break
                mode, pair = modes[i, j, c], 0
                for first in range(OPERATORS):
                    for second in range(first, OPERATORS):
                        products[pair] = (mode[first] * mode[second].conjugate()).real
                        pair += 1
                weight = window[a] * window[b] * window[c] * (2 if c else 1)
                for order, factor in enumerate(legendre((a, b, c)[axis] ** 2 / radius2)):
                    for pair in range(len(products)):
                        sums[shell, order, pair] += weight * factor * products[pair]
    return sums.transpose(2, 0, 1) * (2 * ORDERS + 1)


@inlined
def legendre(x: float) -> tuple[float, float, float, float]:
    """L_ℓ(μ) for the `ORDERS`, from x = μ²."""
    sixth = (((231 * x - 315) * x + 105) * x - 5) / 16
    return 1.0, (3 * x - 1) / 2, ((35 * x - 30) * x + 3) / 8, sixth
