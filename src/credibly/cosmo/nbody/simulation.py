"""One universe: from its cosmology and seed to its particles, and from those to a density cube.

Every value is computed by one thread, in the order that a single thread would take, so a box does
not depend on the number of threads, down to the last bit.
"""

from dataclasses import dataclass

import numpy as np
from ducc0.fft import c2r

from credibly import parallel
from credibly.cosmo.linear.cosmology import Cosmology
from credibly.cosmo.linear.growth import Growth
from credibly.cosmo.linear.phases import LARGEST_SEED, white_noise
from credibly.cosmo.nbody import initial
from credibly.cosmo.nbody.cic import overdensity
from credibly.cosmo.nbody.gravity import evolve
from credibly.cosmo.nbody.mesh import SLAB
from credibly.cosmo.nbody.settings import VERSION, BoxSettings, boxes_in_memory
from credibly.cosmo.nbody.workspace import Workspace
from credibly.data.arrays.facts import Facts, Overdensity
from credibly.errors import InputError
from credibly.parallel import ALONE, Team
from credibly.runtime.checks import whole
from credibly.runtime.resources import cores

START_DISPLACEMENT = 0.15
"""In cells. Mesh forces are poor on particles that have hardly left the nodes, and 2LPT is poor
once they have gone far, so gravity takes over when their RMS displacement reaches this."""

LATEST_START = 0.75
"""As a share of the final growth: the steps always cover the rest."""


@dataclass(frozen=True)
class MatterParticles:
    """The n³ particles of a box, at its redshift.

    In redshift space a particle lies at position + f D velocity, along the line of sight.

    Attributes:
        x, v: Positions and dx/dD as the kernels hold them: in cells, float32 (n², 3, n). The
            particle that began at the node (i, j, k) is [i n + j, :, k]. x is not wrapped.
        growth: D, which is 1 today.
        growth_rate: f = d ln D / d ln a.
    """

    cosmology: Cosmology
    seed: int
    settings: BoxSettings
    x: np.ndarray
    v: np.ndarray
    growth: float
    growth_rate: float

    def positions(self) -> np.ndarray:
        """(n³, 3) in Mpc/h, within the box, in the order of `linear_field().ravel()`."""
        return self._in_mpc_h(self.x) % self.settings.box

    def velocities(self) -> np.ndarray:
        """dx/dD, as (n³, 3) in Mpc/h."""
        return self._in_mpc_h(self.v)

    def linear_field(self) -> np.ndarray:
        """D δ(q) at the nodes q where the particles began, (n, n, n). It is drawn anew."""
        return c2r(self.linear_modes(), lastsize=self.settings.particles, forward=False)

    def linear_modes(self) -> np.ndarray:
        """The modes (n, n, n/2 + 1) whose sum is `linear_field`."""
        noise = white_noise(self.seed, self.settings.particles)
        return self.growth * initial.linear_modes(self.cosmology, noise, self.settings.box)

    def _in_mpc_h(self, rows: np.ndarray) -> np.ndarray:
        return rows.swapaxes(1, 2).reshape(-1, 3) * (self.settings.box / self.settings.particles)


def simulate(
    cosmology: Cosmology,
    seed: int = 0,
    grid: int = 64,
    *,
    box: float = 1000.0,
    particles: int | None = None,
    steps: int | None = None,
    redshift: float = 0.0,
    preset: str = "fast",
    threads: int | None = None,
) -> Overdensity:
    """Run a particle-mesh N-body simulation with the phases of Quijote's box of the same seed.

    Args:
        cosmology: The universe's parameters.
        seed: From 0 to 2³¹ − 1. As in Quijote, 0 and 1 give the same phases.
        grid: Cells per side of the output. It has no effect on the dynamics.
        box: The side, in Mpc/h.
        particles: Particles per side, an even number; the force mesh has as many cells.
        steps: Time steps.
        redshift: When the output is taken.
        preset: "fast" or "accurate", for whichever of `particles` and `steps` is not given.
        threads: The most threads to use, which does not change the result. By default
            one for each core that this process may use.

    Returns:
        The CIC overdensity δ = ρ/ρ̄ − 1, as float32 (grid, grid, grid). The array remembers its
        box, redshift and scheme, so that a model of others refuses it.
    """
    if not isinstance(cosmology, Cosmology):
        raise InputError(f"expected a Cosmology, not {type(cosmology).__name__}")
    seed = whole("seed", seed, 0, LARGEST_SEED)
    settings = BoxSettings.from_preset(
        preset, box=box, grid=grid, particles=particles, steps=steps, redshift=redshift
    )
    boxes_in_memory(settings)
    threads = cores() if threads is None else whole("threads", threads, 1)
    with parallel.threads(min(threads, max(1, settings.particles // SLAB))) as team:
        return simulate_cube(cosmology, seed, settings, team)


def simulate_cube(
    cosmology: Cosmology, seed: int, settings: BoxSettings, team: Team = ALONE
) -> Overdensity:
    """`simulate` with checked arguments: the particles, painted."""
    x = simulate_particles(cosmology, seed, settings, team).x  # v is freed before the cube is made
    delta = overdensity(x, settings.particles, settings.grid, team)
    origin = {name: getattr(settings, name) for name in ("particles", "steps", "box", "redshift")}
    origin["simulator_version"] = VERSION
    return Overdensity.of(delta, Facts(settings.box, settings.redshift, "CIC", True, origin))


def simulate_particles(
    cosmology: Cosmology, seed: int, settings: BoxSettings, team: Team = ALONE, offset: float = 0.0
) -> MatterParticles:
    """The particles of the box that has Quijote's phases for this seed. See `run_gravity`."""
    work, growth = Workspace(settings.particles, team), Growth(cosmology.Omega_m)
    initial.first_order(work, cosmology, white_noise(seed, work.n, team), settings.box)
    run_gravity(work, cosmology, settings, offset)
    d, f = growth.at(settings.redshift), growth.rate(settings.redshift)
    return MatterParticles(cosmology, seed, settings, work.x, work.v, d, f)


def run_gravity(
    work: Workspace, cosmology: Cosmology, settings: BoxSettings, offset: float = 0.0
) -> None:
    """From ψ₁ in `work.field`: displace a lattice by 2LPT, then take steps that are equal in D.

    The lattice lies `offset` cells from the nodes of the force mesh, along every axis.
    """
    growth = Growth(cosmology.Omega_m)
    end = growth.at(settings.redshift)
    displacement = initial.rms_displacement(cosmology, settings.box, settings.particles)
    start = min(START_DISPLACEMENT / displacement, LATEST_START * end)
    times = np.linspace(start, end, settings.steps + 1)
    initial.second_order(work)
    initial.place(work, growth, start, drift=(times[1] - start) / 2)
    if offset:
        work.x += offset
    evolve(work, growth, times)
    if offset:
        work.x -= offset
