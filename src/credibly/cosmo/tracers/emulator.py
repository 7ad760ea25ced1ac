"""The mean spectra of the bias operators, as a fast function of the cosmology at one redshift.

    P_ab(k, μ) = K_ab(μ) P_L(k) exp(−k²Σ² [1 + f (2 + f) μ²]) + C_ab(k, μ)

The first term is Kaiser's, with the damping of the baryon wiggles. It holds all that changes
quickly with the cosmology, and is computed for each one. The mode coupling C is smooth, and a
polynomial in the parameters. It is fitted to Zel'dovich's exact spectra at many cosmologies, each
raised by a lower polynomial that is fitted to the simulations' excess over them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import product

import numpy as np
from numpy.polynomial.legendre import leggauss, legvander
from scipy.special import spherical_jn

from credibly.cosmo.linear import power as linear
from credibly.cosmo.linear.cosmology import Cosmology
from credibly.cosmo.linear.growth import Growth
from credibly.cosmo.linear.phases import LARGEST_SEED
from credibly.cosmo.nbody import settings as simulator
from credibly.cosmo.tracers.excess import ORDERS, WAVENUMBERS, relative_excess, scale
from credibly.cosmo.tracers.operators import PAIRS
from credibly.cosmo.tracers.ranges import Ranges, densities
from credibly.cosmo.tracers.spectra import PIVOT, Background, Spectra
from credibly.cosmo.tracers.zeldovich import Zeldovich, kaiser
from credibly.parallel import each, on_cluster
from credibly.runtime.caches import cache_folder, load_arrays, store_arrays
from credibly.runtime.checks import whole
from credibly.runtime.resources import cores

VERSION = 1
"""Goes up with any change that alters an emulator, so that the cache never serves an older one."""
EXCESS_DEGREE, DEGREE = 3, 5
POINTS_A_TERM = 4
"""Zel'dovich spectra for each term of the polynomial."""
FIRST_SEED = 2**30
"""The boxes' seeds lie above this, so none has the phases of a Quijote box or of a suite's."""

_MU, _WEIGHTS = (part[6:] for part in leggauss(12))
_PROJECTION = legvander(_MU, ORDERS[-1])[:, ORDERS] * _WEIGHTS[:, None] * (2 * ORDERS + 1)


@dataclass(frozen=True)
class Simulations:
    """The boxes behind an emulator.

    A box of 500 Mpc/h resolves twice the k of Quijote's, which lets the counterterms centre on
    zero. Its want of large scales does no harm, since Zel'dovich's spectra supply those.

    Attributes:
        pairs: How many pairs of boxes. By default 120, and three for each term of the polynomial.
        box, particles, steps: As in `simulate`.
        grid: Cells per side on which the spectra are measured.
        seed: Decides the cosmologies and the phases.
    """

    pairs: int | None = None
    box: float = 500.0
    particles: int = 128
    steps: int = 3
    grid: int = 80
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Emulator:
    """The coefficients, on `polynomials` of the `DEGREE`, of ln `Background` and of C."""

    ranges: Ranges
    background: np.ndarray
    coupling: np.ndarray

    def at(self, theta: np.ndarray) -> Spectra:
        """For the free parameters (n, d)."""
        basis, values = polynomials(self.ranges.scaled(theta), DEGREE), self.ranges.complete(theta)
        h, omega_b, omega_m = densities(values)
        horizon = h * linear.sound_horizon(omega_b, omega_m)
        return Spectra(
            Background(*np.exp(self.background.T @ basis.T)),
            np.tensordot(basis.astype(np.float32), self.coupling, 1),
            linear.table_shapes(omega_b, omega_m),
            np.column_stack([np.log(horizon), h / (linear.EQUALITY * omega_m), values["n_s"]]),
        )


def pair_count(ranges: Ranges, simulations: Simulations) -> int:
    """The default holds the noise below 0.05σ of a survey of 5 (Gpc/h)³."""
    terms = len(_exponents(len(ranges.free), EXCESS_DEGREE))
    if simulations.pairs is None:
        return 120 + 3 * terms
    return whole("pairs", simulations.pairs, terms)


@lru_cache(maxsize=8)  # samples at one redshift share theirs, even with no cache on disk
def emulate(ranges: Ranges, redshift: float, simulations: Simulations) -> Emulator:
    """Simulate what the cache lacks, on every core or on the cluster, and fit the emulator."""
    count = pair_count(ranges, simulations)
    folder = cache_folder("galaxies", VERSION, simulator.VERSION, ranges, redshift, simulations)
    if stored := load_arrays(folder, "emulator"):
        return Emulator(ranges, *stored)

    own = {name: getattr(simulations, name) for name in ("box", "grid", "particles", "steps")}
    settings = simulator.BoxSettings(**own, redshift=redshift)
    rng = np.random.default_rng([simulations.seed, round(1e6 * redshift)])
    theta, seeds = ranges.design(count, rng), rng.integers(FIRST_SEED, LARGEST_SEED, count)
    boxes = list(zip(ranges.cosmologies(theta), seeds.tolist(), strict=True))
    excess = [load_arrays(folder, f"pair-{i}") for i in range(count)]
    missing = [i for i in range(count) if not excess[i]]
    # The operators and the saved displacements double a box's memory.
    workers = None if on_cluster() else min(cores(), simulator.boxes_in_memory(settings) // 2 or 1)
    title, work = f"Simulating z = {redshift:g}", partial(_simulate, settings)
    for i, result in zip(
        missing, each(work, [boxes[i] for i in missing], title, workers), strict=True
    ):
        excess[i] = store_arrays(folder, f"pair-{i}", result)
    cutoff = np.pi * settings.particles / settings.box
    fitted = _fit(ranges, redshift, cutoff, theta, np.concatenate(excess))
    return Emulator(ranges, *store_arrays(folder, "emulator", *fitted))


def polynomials(x: np.ndarray, degree: int) -> np.ndarray:
    """The products of Legendre polynomials of x (n, d) up to this total degree, (n, terms)."""
    exponents = _exponents(x.shape[1], degree)
    terms = np.ones((len(exponents), len(x)))
    for own, values in zip(exponents.T, legvander(x.T, degree), strict=True):
        terms *= values.T[own]
    return terms.T


@cache
def _exponents(dimensions: int, degree: int) -> np.ndarray:
    every = product(range(degree + 1), repeat=dimensions)
    return np.array([powers for powers in every if sum(powers) <= degree], int)


def _simulate(settings: simulator.BoxSettings, box: tuple[Cosmology, int]) -> np.ndarray:
    return relative_excess(*box, settings)


def _fit(
    ranges: Ranges, redshift: float, cutoff: float, theta: np.ndarray, excess: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """An emulator's coefficients, from the excess at theta (n, d) of modes that end at `cutoff`."""
    count = POINTS_A_TERM * len(_exponents(len(ranges.free), DEGREE))
    points = ranges.design(count, np.random.default_rng(0))
    simulated, wanted = (polynomials(ranges.scaled(x), EXCESS_DEGREE) for x in (theta, points))
    excesses = np.tensordot(wanted @ np.linalg.pinv(simulated), excess, 1)
    exact = partial(exact_spectra, Zeldovich(WAVENUMBERS, _MU, cutoff), redshift)
    backgrounds, couplings = zip(*map(exact, ranges.cosmologies(points), excesses), strict=True)
    solve = np.linalg.pinv(polynomials(ranges.scaled(points), DEGREE))
    return solve @ np.log(backgrounds), np.tensordot(solve, couplings, 1).astype(np.float32)


def exact_spectra(
    zeldovich: Zeldovich, redshift: float, cosmology: Cosmology, excess: np.ndarray
) -> tuple[tuple[float, ...], np.ndarray]:
    """The `Background` and C of one cosmology."""
    growth = Growth(cosmology.Omega_m)
    d, f, k, p = growth.at(redshift), growth.rate(redshift), WAVENUMBERS, zeldovich.p

    def power(k: np.ndarray) -> np.ndarray:
        return d**2 * linear.linear_power(cosmology, k)

    damping = _damping(cosmology, power, p)
    damped = power(k)[:, None] * np.exp(-np.outer(k**2, 1 + f * (2 + f) * _MU**2) * damping)
    spectra = zeldovich.spectra(power, f) @ _PROJECTION
    coupling = spectra + excess * scale(spectra) - kaiser(f, _MU)[:, None] * damped @ _PROJECTION

    sigma, low = d * cosmology.sigma_8, np.array([1e-4])  # where T has no zero
    shape = (low / PIVOT) ** cosmology.n_s * linear.transfer(cosmology, low) ** 2
    units = sigma ** np.array([1, 1, 2, 2])
    coupling /= (units[PAIRS[0]] * units[PAIRS[1]])[:, None, None]
    return (sigma, f, damping, (power(low) / shape).item()), coupling


def _damping(
    cosmology: Cosmology, power: Callable[[np.ndarray], np.ndarray], p: np.ndarray
) -> float:
    """Σ²: half the variance of the relative displacement of points a sound horizon apart."""
    h = cosmology.h
    x = p * h * linear.sound_horizon(cosmology.Omega_b * h**2, cosmology.Omega_m * h**2)
    relative = 1 - spherical_jn(0, x) + 2 * spherical_jn(2, x)
    return float(power(p) @ relative * (p[1] - p[0]) / (6 * np.pi**2))
