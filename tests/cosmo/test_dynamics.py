import itertools

import numpy as np
import pytest

from credibly import cosmo
from credibly.cosmo.linear.growth import Growth
from credibly.cosmo.linear.phases import white_noise
from credibly.cosmo.nbody import cic, initial
from credibly.cosmo.nbody.gravity import bullfrog_weight, evolve
from credibly.cosmo.nbody.mesh import gradient, interior, new_mesh, solve_poisson, to_mesh
from credibly.cosmo.nbody.workspace import Workspace

FIDUCIAL = cosmo.Cosmology(Omega_m=0.3175, Omega_b=0.049, h=0.6711, n_s=0.9624, sigma_8=0.834)


def fill(mesh, values):
    to_mesh(np.fft.rfftn(values, norm="forward").astype(np.complex64), mesh)


def as_cubes(rows):
    n = rows.shape[-1]
    return np.moveaxis(rows.reshape(n, n, 3, n), 2, 0)


def clouds(points, n):
    """The eight nodes and weights of points (3, count), in plain NumPy."""
    for corner in itertools.product((0, 1), repeat=3):
        node = np.floor(points) + np.array(corner)[:, None]
        yield tuple(node.astype(int) % n), (1 - abs(points - node)).prod(0)


@pytest.fixture
def points():
    """Particles far outside the box too, and on its edges."""
    points = np.random.default_rng(0).uniform(-30, 40, (3, 500)).astype(np.float32)
    points[:, :4] = [0, 12, -1e-9, np.nextafter(np.float32(12), 0)]
    return points


@pytest.mark.parametrize("grid", [6, 12, 21])
def test_painting_matches_numpy(points, grid):
    expected = np.zeros((grid,) * 3)
    for node, weight in clouds(points.astype(float) * grid / 12, grid):
        np.add.at(expected, node, weight)
    counts = (cic.overdensity(points[None], 12, grid) + 1) * 500 / grid**3
    np.testing.assert_allclose(counts, expected, atol=2e-5)


def test_read_out_matches_numpy(points):
    values, field = np.random.default_rng(1).normal(size=(3, 12, 12, 12)), new_mesh(12, 3)
    for axis in range(3):
        fill(field[axis], values[axis])
    nodes, offsets, read = np.empty(500, np.uint32), np.empty_like(points), np.empty_like(points)
    cic.locate(points, np.float32(1), field.shape[-1], nodes, offsets)
    cic.read(field, nodes, offsets, read)
    expected = sum(values[:, *node] * weight for node, weight in clouds(points.astype(float), 12))
    np.testing.assert_allclose(read, expected, atol=1e-5)


def test_gravity_of_a_plane_wave():
    k = 2 * np.pi / 48 * np.array([1, -2, 3])[:, None, None, None]
    phase = (k * np.indices((48, 48, 48))).sum(0)
    work = Workspace(48)
    interior(work.mesh)[:] = 1 + np.cos(phase)
    solve_poisson(work.mesh, work.modes)
    gradient(work.mesh, work.field)
    np.testing.assert_allclose(interior(work.field), k * np.sin(phase) / (k**2).sum(), atol=2e-3)


def test_first_order_displacement_has_the_linear_density_as_its_divergence():
    n, box, work = 16, 400.0, Workspace(16)
    initial.first_order(work, FIDUCIAL, white_noise(7, work.n), box)
    m = np.fft.fftfreq(n, 1 / n)
    m = np.array(np.meshgrid(m, m, np.arange(9), indexing="ij"))
    psi = np.fft.rfftn(interior(work.field), axes=(1, 2, 3), norm="forward")
    k = np.sqrt((m**2).sum(0)).clip(1) * 2 * np.pi / box
    delta = white_noise(7, n) * np.sqrt(cosmo.linear_power(FIDUCIAL, k) / box**3)
    np.testing.assert_allclose((2j * np.pi / n * m * psi).sum(0), -delta, atol=1e-6)
    np.testing.assert_allclose(np.cross(m, psi, axis=0), 0, atol=1e-6)


def test_expected_displacement_matches_the_realised_one():
    work, squares = Workspace(16), []
    for seed in range(1, 41):
        initial.first_order(work, FIDUCIAL, white_noise(seed, work.n), 1000.0)
        squares.append(np.mean(interior(work.field) ** 2))
    expected = initial.rms_displacement(FIDUCIAL, 1000.0, 16)
    assert np.sqrt(np.mean(squares)) == pytest.approx(expected, rel=0.05)


def test_2lpt_matches_spectral_derivatives_on_a_smooth_field():
    n, work = 32, Workspace(32)
    k = 2 * np.pi * np.array(np.meshgrid(*[np.fft.fftfreq(n)] * 3, indexing="ij"))
    k2 = (k**2).sum(0)
    phi = 30 * np.fft.fftn(np.random.default_rng(2).normal(size=(n, n, n))) * (k2 < 0.2)
    psi1 = np.fft.ifftn(-1j * k * phi, axes=(1, 2, 3)).real
    shear = np.fft.ifftn(-k * k[:, None] * phi, axes=(2, 3, 4)).real
    source = (np.trace(shear) ** 2 - (shear**2).sum((0, 1))) / 2
    psi2 = np.fft.ifftn(-1j * k * np.fft.fftn(source) / k2.clip(1e-9), axes=(1, 2, 3)).real

    for axis in range(3):
        fill(work.field[axis], psi1[axis])
    initial.second_order(work)
    initial.place(work, Growth(1.0), 0.5, drift=0.0)
    tolerance = 0.01 * abs(psi2).max()
    moved = as_cubes(work.x) - np.indices((n, n, n))
    np.testing.assert_allclose((moved - 0.5 * psi1) / (-3 / 28), psi2, atol=tolerance)
    np.testing.assert_allclose((as_cubes(work.v) - psi1) / (-3 / 7), psi2, atol=tolerance)


@pytest.mark.parametrize("n", [0, 1, 2, 7.5])
def test_bullfrog_weight_has_its_closed_form_in_a_matter_universe(n):
    expected = (4 * n * (4 * n + 1) - 5) / (4 * n * (4 * n + 7) + 7)
    assert bullfrog_weight(Growth(1.0), 0.1 * n, 0.1 * (n + 1)) == pytest.approx(expected, 1e-5)


def pancake_error(n):
    """In one dimension x = q + Dψ is exact until shells cross. The relative RMS error of ψ."""
    work, growth = Workspace(n), Growth(0.3)
    wave = 0.6 * n / (2 * np.pi) * np.sin(2 * np.pi * np.indices((n, n, n))[1] / n)
    fill(work.field[1], wave)
    initial.second_order(work)
    initial.place(work, growth, 0.2, drift=0.05)
    evolve(work, growth, np.linspace(0.2, 1, 9))
    moved = as_cubes(work.x) - np.indices((n, n, n))
    return np.linalg.norm(moved - [0 * wave, wave, 0 * wave]) / np.linalg.norm(wave)


def test_a_pancake_converges_to_zeldovichs_solution():
    assert pancake_error(64) < min(0.01, 0.6 * pancake_error(32))
