"""Simulated galaxies against Kaiser's multipoles, Poisson's noise and real haloes."""

from dataclasses import replace

import numpy as np
import pytest

from credibly import InputError, cosmo, read_dataset
from credibly.cli import main
from credibly.cosmo import Bias, Cosmology, GalaxyBox
from credibly.cosmo.statistics.filters import squared_cosine, squared_wavenumber, to_modes
from credibly.cosmo.tracers.box import positive_weights
from credibly.cosmo.tracers.operators import lagrangian_operators
from credibly.data import read_catalogue

FIDUCIAL = Cosmology(0.3175, 0.049, 0.6711, 0.9624, 0.834)
DENSE = {"number_density": 1e6}
SMALL = {"particles": 16, "grid": 8, "redshift": 0.5, "draws": 3}


@pytest.fixture(scope="module")
def box():
    return GalaxyBox(FIDUCIAL, 15, box=2000, redshift=1, particles=64)


def kaiser_field(box, b, grid):
    """(b + fμ²) times the box's own linear field, with the window of CIC."""
    kept = np.r_[: grid // 2, -grid // 2 : 0]
    modes = box.matter.linear_modes()[np.ix_(kept, kept, np.arange(grid // 2 + 1))]
    modes *= b + box.matter.growth_rate * squared_cosine(grid, 3, 2)
    x, y, z = np.ix_(
        *[np.sinc(kept / grid) ** 2] * 2, np.sinc(np.arange(grid // 2 + 1) / grid) ** 2
    )
    return np.fft.irfftn(modes * x * y * z, norm="forward")


def test_a_field_has_kaisers_multipoles(box):
    edges = [0.003, 0.03]
    found = cosmo.multipoles(box.field(Bias(b1=1, **DENSE), 32), edges=edges).power[:, 0]
    exact = cosmo.multipoles(kaiser_field(box, 2, 32), box=2000, edges=edges).power[:, 0]
    assert (abs(found - exact) < np.array([0.01, 0.015, 0.03]) * exact[0]).all()
    f = box.matter.growth_rate
    ratio = (8 / 3 * f + 4 / 7 * f**2) / (4 + 4 / 3 * f + f**2 / 5)
    assert found[1] / found[0] == pytest.approx(ratio, abs=0.1)  # within cosmic variance


def test_the_noise_of_a_field_has_its_stated_power(box):
    bias = Bias(b1=1, alpha0=-0.5, alpha1=8, alpha2=30, number_density=1e-4)
    noise = box.field(bias, 32) - box.field(replace(bias, **DENSE), 32)
    found = cosmo.multipoles(noise, box=2000, edges=[0.04, 0.05], poles=[0, 2])
    k2 = (found.k[0] / 0.2) ** 2
    assert found.power[:, 0] == pytest.approx([1e4 * (0.5 + 18 * k2), 2e5 * k2], rel=0.1)


def test_small_scale_motions_damp_the_line_of_sight(box):
    still, moving = (
        box.field(Bias(dispersion=each, **DENSE), 16, line_of_sight="x") for each in (0, 5000)
    )
    k = 2 * np.pi / 2000 * 5
    ratio = to_modes(np.asarray(moving)) / (to_modes(np.asarray(still)) + 1e-20)
    assert abs(ratio[[5, 0], [0, 5], 0]) == pytest.approx([1 / (1 + k**2 * 2500), 1], rel=1e-3)


def test_a_catalogue_is_the_field_with_poissons_noise():
    box = GalaxyBox(FIDUCIAL, 15, redshift=0.5, particles=64)
    bias = Bias(b1=0.8, b2=0.5, bs=-0.3, b_nabla=5, dispersion=100, number_density=1e-4)
    points = box.catalogue(bias, random_state=1)
    assert len(points) == pytest.approx(1e5, rel=0.01)
    assert points.positions.min() >= 0 and points.positions.max() < 1000
    painted, smooth = cosmo.paint(points, 32, interlace=True), box.field(replace(bias, **DENSE), 32)
    options = {"box": 1000, "edges": [0.006, 0.08]}
    assert cosmo.multipoles(painted - smooth, **options).power[0] == pytest.approx(1e4, rel=0.05)
    found, expected = cosmo.multipoles(points, 32, **options), cosmo.multipoles(smooth, **options)
    assert abs(found.power - expected.power)[:2].max() < 0.05 * expected.power[0, 0]


@pytest.mark.parametrize("bias", [Bias(1, 0.5, -0.5), Bias(0.5, 1.5, 1), Bias(1, -1, 0, 40)])
def test_the_positive_weights_have_the_biases_of_the_expansion(bias):
    modes = GalaxyBox(
        FIDUCIAL, 3, box=1500, redshift=0.5, particles=64, steps=1
    ).matter.linear_modes()
    weights = positive_weights(modes, vars(bias), 1500)
    laplacian = lagrangian_operators(modes * -squared_wavenumber(64, 3) * (64 / 1500) ** 2)[
        ..., 1:2
    ]
    terms = np.concatenate([lagrangian_operators(modes), laplacian], -1).reshape(-1, 5)
    fitted = np.linalg.lstsq(terms.astype(float), weights.ravel() / weights.mean())[0]
    assert fitted[1] == pytest.approx(bias.b1, abs=0.03)
    assert fitted[4] == pytest.approx(bias.b_nabla, abs=3)
    if not bias.b_nabla:  # which changes the second order on small scales
        assert fitted[2:4] == pytest.approx([bias.b2, bias.bs], abs=0.08)


def test_a_strong_bias_leaves_out_small_scales_and_keeps_the_large():
    modes = GalaxyBox(FIDUCIAL, 3, box=600, particles=64, steps=1).matter.linear_modes()
    weights = positive_weights(modes, vars(Bias(b1=2, b2=1)), 600)
    found = to_modes(weights / weights.mean()) / 64**3
    large = (squared_wavenumber(64, 3) * (64 / 600) ** 2 < 0.06**2) * modes.conj()
    assert (found * large).real.sum() / (modes * large).real.sum() == pytest.approx(2, rel=0.1)


def test_the_model_follows_real_haloes(shared):
    haloes = np.load(shared / "galaxies" / "lh_halos.npy")[2]
    cosmology = Cosmology(*np.loadtxt(shared / "quijote" / "latin_hypercube_params.txt")[2])
    box, edges = GalaxyBox(cosmology, 2, particles=64), [0.006, 0.06]
    real = cosmo.paint(
        haloes[:, :3], 32, box=1000, redshift=0, velocities=haloes[:, 3:6], interlace=True
    )

    def power(cube):
        return cosmo.multipoles(np.asarray(cube), box=1000, edges=edges).power[0, 0]

    model = box.field(Bias(b1=2.6, b2=2.6, **DENSE), 32)
    assert (power(real + model) - power(real - model)) / 4 > 0.65 * (
        power(real) * power(model)
    ) ** 0.5
    assert power(real - model) < 1000**3 / 5000  # all that is left is below Poisson's noise


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda box: Bias(number_density=0), "number_density must be positive"),
        (lambda box: Bias(b1=np.nan), "b1 must be a finite number"),
        (lambda box: box.catalogue(Bias(alpha0=0.1)), "no alpha0"),
        (lambda box: box.catalogue(Bias(dispersion=-1)), "cannot be negative"),
        (lambda box: box.catalogue(Bias(number_density=1e3)), "GB of memory"),
        (lambda box: box.catalogue(Bias(b1=1e4)), "so strong a bias"),
        (lambda box: box.field(Bias(), line_of_sight="w"), "x, y or z"),
    ],
)
def test_bad_input_is_refused(box, call, message):
    with pytest.raises(InputError, match=message):
        call(box)


def test_a_suite_has_a_group_for_each_box_and_resumes(tmp_path):
    options = SMALL | {"nuisances": {"shot_noise": 3000, "b1": (1, 1.5)}}
    assert cosmo.simulate_galaxies(tmp_path, 4, **options) == (4, 4)
    data = read_dataset(tmp_path, ["sigma_8", "b1"])
    fields = np.array(data.X)
    assert data.groups.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3]
    assert data.bounds == {"sigma_8": (0.6, 1.0)}
    assert data.y.nunique().tolist() == [4, 12]
    assert set(data.nuisances.shot_noise) == {3000} and data.y.b1.between(1, 1.5).all()
    assert (data.X.line_of_sight, data.X.redshift, data.X.origin["tracer"]) == (2, 0.5, "galaxies")

    (tmp_path / "draws-1.npy").unlink()
    assert read_dataset(tmp_path, "h").groups.tolist() == [0, 0, 0, 2, 2, 2, 3, 3, 3]
    (tmp_path / "draws-2.npy").write_bytes(b"\x93NUMPY")
    assert cosmo.simulate_galaxies(tmp_path, 4, **options) == (4, 2)
    assert np.array_equal(read_dataset(tmp_path).X, fields)
    for other in ({"line_of_sight": None}, {"nuisances": {}}, {"seed": 1}):
        with pytest.raises(InputError, match="other settings"):
            cosmo.simulate_galaxies(tmp_path, 4, **options | other)
    with pytest.raises(InputError, match="unknown nuisance parameter 'b7'"):
        cosmo.simulate_galaxies(tmp_path, 4, nuisances={"b7": 1})


def test_the_command_writes_catalogues_and_their_fields(tmp_path):
    words = "--n 1 --particles 16 --grid 8 --draws 2 --catalogues --nuisances shot_noise=1e5"
    with pytest.raises(SystemExit, match="0"):
        main(["galaxies", str(tmp_path), *words.split()])
    points = read_catalogue(tmp_path / "catalogue-0-1.npz", velocities=True)
    assert len(points) == pytest.approx(1e4, rel=0.05)
    assert np.array_equal(read_dataset(tmp_path).X[1], cosmo.paint(points, 8, interlace=True))
