"""The galaxies of one simulated box, for any bias: as a field, or as a catalogue of points."""

from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
from ducc0.fft import r2c

from credibly.cosmo.linear.cosmology import Cosmology
from credibly.cosmo.linear.phases import LARGEST_SEED
from credibly.cosmo.nbody.settings import LARGEST_SIDE, VERSION, BoxSettings, boxes_in_memory
from credibly.cosmo.nbody.simulation import simulate_particles
from credibly.cosmo.statistics.filters import squared_cosine, squared_wavenumber, wavenumbers
from credibly.cosmo.statistics.spectrum import SMALLEST_GRID
from credibly.cosmo.tracers.bias import LARGEST_K, Bias, motions, noise_shapes
from credibly.cosmo.tracers.operators import (
    MESH_OFFSET,
    OPERATORS,
    advected_modes,
    lagrangian_operators,
    squared_tide,
    to_nodes,
)
from credibly.data.arrays.facts import Facts, Overdensity, as_axis
from credibly.data.catalogues import Catalogue, comoving_hubble
from credibly.errors import InputError
from credibly.runtime.checks import whole
from credibly.runtime.resources import check_memory

SCHEME = "CIC interlaced"
"""The painting that a field stands for: it has the window of CIC, and next to no aliases."""
LEAST_CHANGE, MOST_CHANGE = -0.95, 0.75
"""The shares by which a catalogue's weights may change the variance of δ or of s at its points.

At −1 the points would lie on a surface, as haloes of one mass nearly do. At +1 the weights would
have no variance.
"""
MOST_SHIFT = 2.0
"""How far they may move the mean of a field, in standard deviations. Past it few cells count."""


class GalaxyBox:
    """One simulation, which serves any number of biases. The arguments are those of `simulate`.

    Attributes:
        matter: Its particles.
    """

    def __init__(
        self,
        cosmology: Cosmology,
        seed: int = 0,
        *,
        box: float = 1000.0,
        redshift: float = 0.0,
        particles: int | None = None,
        steps: int | None = None,
        preset: str = "fast",
    ) -> None:
        if not isinstance(cosmology, Cosmology):
            raise InputError(f"expected a Cosmology, not {type(cosmology).__name__}")
        settings = BoxSettings.from_preset(
            preset, box=box, grid=SMALLEST_GRID, particles=particles, steps=steps, redshift=redshift
        )
        boxes_in_memory(settings)
        seed = whole("seed", seed, 0, LARGEST_SEED)
        self.matter = simulate_particles(cosmology, seed, settings, offset=MESH_OFFSET)
        self._painted: tuple[Any, np.ndarray] | None = None

    def field(
        self,
        bias: Bias,
        grid: int = 64,
        *,
        line_of_sight: int | str | None = 2,
        random_state: Any = 0,
    ) -> Overdensity:
        """δ_g as float32 (grid, grid, grid), with Gaussian noise. It can be below −1.

        Args:
            bias: The galaxies'.
            grid: Cells per side.
            line_of_sight: "x", "y" or "z", or 0, 1 or 2; or None for real space.
            random_state: A seed or a NumPy generator, for the noise.
        """
        settings, grid = self.matter.settings, whole("grid", grid, SMALLEST_GRID, LARGEST_SIDE // 2)
        axis = None if line_of_sight is None else as_axis(line_of_sight)
        matter, density, square, tide = self._operator_modes(grid, axis)
        k, k2 = wavenumbers(grid, 3), squared_wavenumber(grid, 3)
        mu2 = 0 * k2 if axis is None else squared_cosine(grid, 3, axis)
        k2 = np.minimum(k2 * (grid / settings.box) ** 2, LARGEST_K**2)

        modes = matter + (bias.b1 - bias.b_nabla * k2) * density + bias.b2 * square + bias.bs * tide
        modes *= motions(k2, mu2, bias.dispersion, bias.c1, bias.c2)
        alphas = zip(
            (1 + bias.alpha0, bias.alpha1, bias.alpha2), noise_shapes(k2, mu2), strict=True
        )
        noise = np.maximum(sum(alpha * shape for alpha, shape in alphas), 0) / bias.number_density
        white = np.random.default_rng(random_state).standard_normal((grid,) * 3, np.float32)
        modes += r2c(white, inorm=1) * np.sqrt(noise / settings.box**3)
        modes *= _cic_window(k)
        modes[0, 0, 0] = 0
        facts = Facts(settings.box, settings.redshift, SCHEME, True, origin(settings), axis)
        return Overdensity.of(to_nodes(modes), facts)

    def catalogue(self, bias: Bias, *, random_state: Any = 0) -> Catalogue:
        """A Poisson sample of points in real space, with velocities.

        Each lies on a particle, whose chance is a positive weight with the same b₁, b₂, bₛ and b∇.
        Small-scale motions are drawn from a Laplace distribution of the variance `dispersion`.
        The α's and the c's must be zero, and `dispersion` not negative.
        """
        for name in ("alpha0", "alpha1", "alpha2", "c1", "c2"):
            if getattr(bias, name):
                raise InputError(
                    f"a catalogue is a Poisson sample of particles, so it has no {name}"
                )
        if bias.dispersion < 0:
            raise InputError("a catalogue's dispersion cannot be negative")
        matter, rng = self.matter, np.random.default_rng(random_state)
        box, z, n = matter.settings.box, matter.settings.redshift, matter.settings.particles
        expected = bias.number_density * box**3
        check_memory(int(100 * expected), f"a catalogue of {expected:.3g} points")
        weights = positive_weights(self._linear_modes, asdict(bias), box).ravel()
        hosts = np.repeat(np.arange(n**3), rng.poisson(weights * (expected / weights.sum())))
        if not len(hosts):
            raise InputError(f"a density of {bias.number_density:g} leaves this box with no point")
        x, v = (values[hosts // n, :, hosts % n] * (box / n) for values in (matter.x, matter.v))
        v *= matter.growth_rate * matter.growth
        v += rng.laplace(0, np.sqrt(bias.dispersion / 2), v.shape)
        Omega_m = matter.cosmology.Omega_m
        v *= comoving_hubble(Omega_m, z)
        x = x % box % box  # −ε % box is box
        return Catalogue(x, v, None, box, z, Omega_m, "the catalogue")

    @cached_property
    def _linear_modes(self) -> np.ndarray:
        return self.matter.linear_modes()

    def _operator_modes(self, grid: int, axis: int | None) -> np.ndarray:
        """(4, grid, grid, grid/2 + 1), with no window. A grid twice as fine keeps aliases out."""
        if self._painted is None or self._painted[0] != (grid, axis):
            matter, fine = self.matter, 2 * grid
            check_memory(10 * OPERATORS * fine**3, f"a field of galaxies on a grid of {grid}")
            drift = matter.growth_rate * matter.growth * (np.arange(3) == axis)
            operators = lagrangian_operators(self._linear_modes)
            modes = advected_modes(matter.x, matter.v, drift, operators, fine)
            whole_numbers = np.rint(np.fft.fftfreq(grid) * grid).astype(int)
            kept = modes[np.ix_(whole_numbers, whole_numbers, np.arange(grid // 2 + 1))]
            window = _cic_window([k / 2 for k in wavenumbers(grid, 3)])
            self._painted = (grid, axis), np.ascontiguousarray(np.moveaxis(kept, -1, 0)) / window
        return self._painted[1]


def origin(settings: BoxSettings) -> dict[str, Any]:
    """What a field records of where it came from."""
    own = {name: getattr(settings, name) for name in ("particles", "steps", "box", "redshift")}
    return own | {"simulator_version": VERSION, "tracer": "galaxies"}


def positive_weights(modes: np.ndarray, bias: dict[str, float], box: float) -> np.ndarray:
    """Weights (n, n, n) that are never negative, for the linear field with these modes.

    They are the ratio of two Gaussians (after Stücker et al., arXiv:2405.01951): that of the linear
    fields at galaxies, over that everywhere. At galaxies δ has the variance σ² (1 + (b₂ − b₁²) σ²),
    s has 1 + 4bₛσ²/15 times its own, and each field's mean is its covariance with b₁δ + b∇∇²δ.
    No positive weights have such biases on all scales, so the fields are filtered by exp(−k⁴/k_c⁴),
    with the highest k_c that keeps those variances positive and the shifts mild.
    """
    n, b1, b_nabla = len(modes), bias["b1"], bias["b_nabla"]
    k2 = squared_wavenumber(n, 3) * (n / box) ** 2
    shell = np.rint(k2 * (box / (2 * np.pi)) ** 2).astype(int)
    power = np.abs(modes) ** 2 * np.where(np.arange(modes.shape[2]), 2, 1)
    shells = np.bincount(shell.ravel(), power.ravel())
    squares = np.arange(len(shells)) * (2 * np.pi / box) ** 2
    cuts = np.geomspace(4 * np.pi / box, 32 * np.pi * n / box, 200)  # the last filters nothing
    filters = np.exp(-((squares / cuts[:, None] ** 2) ** 2))
    # ⟨δ²⟩, ⟨k²δ²⟩ and ⟨k⁴δ²⟩ under each filter
    variance, first, second = shells * squares ** np.arange(3)[:, None] @ (filters**2).T
    curvature, tidal = bias["b2"] - b1**2, 4 / 15 * bias["bs"]
    changes = np.outer([curvature, tidal], variance)
    shifts = b1**2 * variance - 2 * b1 * b_nabla * first + b_nabla**2 * second
    mild = ((changes >= LEAST_CHANGE) & (changes <= MOST_CHANGE)).all(axis=0)
    if not (allowed := np.flatnonzero(mild & (shifts <= MOST_SHIFT**2))).size:
        raise InputError("no positive weights have so strong a bias")

    last = allowed[-1]
    modes = modes * filters[last].astype(np.float32)[shell]
    variance, mean_k2 = variance[last], first[last] / variance[last]
    mean, spread = (b1 - b_nabla * mean_k2) * variance, variance * (1 + curvature * variance)
    delta = to_nodes(modes.copy()).astype(float)
    log = delta**2 / (2 * variance) - (delta - mean) ** 2 / (2 * spread)
    if b_nabla:  # the part of ∇²δ that is independent of δ
        log += b_nabla * to_nodes(modes * (np.float32(mean_k2) - k2))
    if tidal:  # s² is 2σ²/15 times a χ² of five degrees
        log += squared_tide(modes) * 15 / 4 * tidal / (1 + tidal * variance)
    return np.exp(log - log.max())


def _cic_window(k: Any) -> np.ndarray:
    """Π sinc²(kᵢ/2), for k in radians per cell."""
    x, y, z = (np.sinc(each / np.float32(2 * np.pi)) ** 2 for each in k)
    return x * y * z
