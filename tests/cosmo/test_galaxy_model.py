"""The model of multipoles, on small simulations, against theory and against direct boxes."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.polynomial.legendre import leggauss
from scipy.integrate import quad
from scipy.special import eval_legendre

from credibly import InputError, cosmo
from credibly.cosmo import Bias, Cosmology, GalaxyBox, GalaxyModel, Window
from credibly.cosmo.linear.growth import Growth
from credibly.cosmo.linear.phases import white_noise
from credibly.cosmo.nbody.initial import linear_modes
from credibly.cosmo.nbody.settings import BoxSettings
from credibly.cosmo.statistics.filters import squared_cosine, squared_wavenumber, wavenumbers
from credibly.cosmo.tracers import emulator, excess
from credibly.cosmo.tracers.bispectrum import Triangles
from credibly.cosmo.tracers.emulator import Simulations
from credibly.cosmo.tracers.operators import PAIRS, advected_modes, lagrangian_operators, to_nodes
from credibly.cosmo.tracers.zeldovich import Zeldovich

RANGES = {"Omega_m": (0.25, 0.4), "h": 0.68, "omega_b": 0.022, "n_s": 0.96, "sigma_8": 0.8}
COSMOLOGY = Cosmology(0.3, 0.022 / 0.68**2, 0.68, 0.96, 0.8)
Z, GROWTH = 0.5, Growth(0.3)
F = GROWTH.rate(Z)
EDGES = np.arange(0.01, 0.25, 0.01)
TINY = Simulations(pairs=12, box=300, particles=32, steps=2, grid=48)
POLES = np.array([0, 2, 4])


def model(edges=EDGES, **options):
    return GalaxyModel(RANGES, Z, edges, simulations=TINY, **options)


def point(model, b=2.0, **values):
    """Galaxies of this linear bias, and no other unless it is given."""
    values = {"Omega_m": 0.3, "b1": b - 1, "b2_excess": 0.3 - 0.6 * (b - 1.4) ** 2} | values
    return np.array([[values.get(name, 0.0) for name in model.names]])


def linear(k):
    return GROWTH.at(Z) ** 2 * cosmo.linear_power(COSMOLOGY, k)


def test_zeldovichs_spectra_are_those_of_his_particles():
    n, box, edges = 48, 600, np.array([0.1, 0.16])
    radius = np.sqrt(squared_wavenumber(n, 3)) * n / box
    shell = (radius > edges[0]) & (radius < edges[1])
    weights = (shell * np.where(np.arange(n // 2 + 1), 2, 1))[shell]
    lattice = np.indices((n,) * 3, np.float32).reshape(3, -1, n).swapaxes(0, 1).copy()
    kept, measured = np.r_[: n // 2, -n // 2 : 0], 0
    window = np.prod(
        np.broadcast_arrays(*(np.sinc(k / (4 * np.pi)) ** 2 for k in wavenumbers(n, 3))), 0
    )
    for seed in range(1, 5):
        noise = white_noise(seed, n) * (radius < 0.18)
        noise /= np.maximum(abs(noise), 1e-20)
        for sign in (1, -1):
            modes = sign * GROWTH.at(Z) * linear_modes(COSMOLOGY, noise, box)
            potential = modes / np.maximum(squared_wavenumber(n, 3), 1e-9)
            psi = np.array([to_nodes(1j * k * potential) for k in wavenumbers(n, 3)])
            v = psi.reshape(3, -1, n).swapaxes(0, 1).copy()
            fields = advected_modes(lattice, v, [1, 1, 1 + F], lagrangian_operators(modes), 2 * n)
            fields = (fields[np.ix_(kept, kept, range(n // 2 + 1))] / window[..., None])[shell]
            measured += (fields[:, PAIRS[0]] * fields[:, PAIRS[1]].conj()).real * box**3 / 8
    k, mu = np.linspace(0.1, 0.16, 13), np.linspace(0, 1, 21)
    exact = Zeldovich(k, mu, 0.18).spectra(linear, F)
    cosines = np.sqrt(squared_cosine(n, 3, 2))[shell]
    at_modes = exact[
        :, np.rint((radius[shell] - 0.1) / 0.005).astype(int), np.rint(20 * cosines).astype(int)
    ]
    own = (at_modes @ weights)[PAIRS[0] == PAIRS[1]]
    for legendre in (1, eval_legendre(2, cosines)):
        errors = (at_modes - measured.T) @ (weights * legendre)
        assert abs(errors / np.sqrt(own[PAIRS[0]] * own[PAIRS[1]])).max() < 0.025


@pytest.mark.parametrize(("offset", "low", "high"), [(0.25, -0.01, 0.015), (0.0, 0.03, 0.08)])
def test_only_off_the_nodes_is_there_no_false_bias(offset, low, high, monkeypatch):
    monkeypatch.setattr(excess, "MESH_OFFSET", offset)
    settings = BoxSettings(500, 32, 64, 3, Z)
    found = np.mean([excess.relative_excess(COSMOLOGY, seed, settings) for seed in (2, 3)], axis=0)
    assert low < found[4, 1, 0] < high  # δ × δ at k = 0.015


def test_large_scales_are_kaisers():
    edges = np.array([0.0099, 0.0101, 0.0149, 0.0151])
    survey = model(edges, kmin=0)
    found = survey.predict(point(survey)).reshape(3, 3)[:, ::2] / linear([0.01, 0.015])
    kaiser = np.array([4 + 4 / 3 * F + F**2 / 5, 8 / 3 * F + 4 / 7 * F**2, 8 / 35 * F**2])
    assert abs(found - kaiser[:, None]).max() < 0.01 * kaiser[0]
    assert survey.bias(point(survey))["b1"] == pytest.approx(1, abs=1e-4)


def test_the_model_is_the_mean_of_direct_boxes_and_knows_their_scatter():
    edges, bias = (
        np.arange(0.03, 0.151, 0.03),
        Bias(1, 0.5, -0.3, -5, 20, 0.2, -0.1, -0.3, 0.1, 0.2),
    )
    rows = []
    for seed in range(1, 81):
        box = GalaxyBox(COSMOLOGY, seed, box=300, redshift=Z, particles=32, steps=2)
        rows.append(cosmo.multipoles(box.field(bias, 24, random_state=seed), edges=edges).power)
    boxed = model(edges, box=300, number_density=3e-4)
    values = vars(bias) | {"b2_excess": 0.5 - 0.6 * 0.6**2 + 0.3}
    at = point(boxed, **values | {"alpha0": 0.7})  # a field keeps its shot noise
    assert {name: value[0] for name, value in boxed.bias(at).items()} == pytest.approx(
        vars(replace(bias, alpha0=0.7)), abs=1e-3
    )
    rows, mean = boxed.select(rows), boxed.predict(at)[0]
    at = point(boxed, **values)
    spread = np.sqrt(np.diagonal(boxed.moments(at)[1][0], axis1=1, axis2=2)).T.ravel()
    assert abs((rows.mean(axis=0) - mean) / spread * 80**0.5).max() < 3
    assert np.mean(rows.std(axis=0) / spread) == pytest.approx(1, abs=0.15)

    draws = boxed.simulate(at.repeat(4000, axis=0), np.random.default_rng(0))
    assert draws.std(axis=0) == pytest.approx(spread, rel=0.05)
    assert abs((draws.mean(axis=0) - boxed.predict(at)) / spread).max() < 0.06


def test_wrong_distances_stretch_the_modes():
    def hubble(z, Omega_m):
        return np.sqrt(Omega_m * (1 + z) ** 3 + 1 - Omega_m)

    along = hubble(Z, 0.5) / hubble(Z, 0.3)
    across = np.divide(*(quad(lambda z, m=m: 1 / hubble(z, m), 0, Z)[0] for m in (0.3, 0.5)))
    fine = np.arange(0.05, 0.1501, 0.001)
    true, seen = model(fine), model([0.0999, 0.1001], fiducial_Omega_m=0.5)
    poles = true.predict(point(true)).reshape(3, -1)
    mu, weights = leggauss(16)
    k = 0.1 * np.hypot(mu / along, np.sqrt(1 - mu**2) / across)
    terms = [
        np.interp(k, true.k, p) * eval_legendre(n, 0.1 * mu / along / k)
        for n, p in zip(POLES, poles, strict=True)
    ]
    exact = (
        (POLES + 0.5)
        * (eval_legendre(POLES[:, None], mu) @ (weights * sum(terms)))
        / along
        / across**2
    )
    assert abs(seen.predict(point(seen))[0] - exact)[:2].max() < 2e-3 * exact[0]  # P₄ needs P₆


def test_a_window_mixes_the_true_multipoles():
    fine = model(np.arange(0.0, 0.3001, 0.001), kmin=0, kmax=0.3)
    mixing = np.exp(-((((EDGES[:-1] + 0.005)[:, None] - fine.k) / 0.01) ** 2))
    matrix = np.kron([[1, 0.1, 0], [0.3, 0.9, 0.05]], mixing)
    seen, values = model(poles=[0, 2], window=Window(matrix, fine.k)), {"alpha2": 0.3, "c1": 0.1}
    exact = seen.select((matrix @ fine.predict(point(fine, **values))[0]).reshape(2, -1))
    assert seen.predict(point(seen, **values))[0] == pytest.approx(exact, rel=2e-3)


def test_templates_are_what_their_nuisances_add():
    survey = model(number_density=4e-4, triangles=[[0.025, 0.025, 0.035], [0.035, 0.045, 0.045]])
    assert list(survey.templates) == ["alpha0", "alpha1", "alpha2", "beta0"]
    for name, template in survey.templates.items():
        change = survey.predict(point(survey, **{name: 1})) - survey.predict(point(survey))
        assert change[0] == pytest.approx(template, abs=1e-3)
    assert survey.templates["alpha0"][:18] == pytest.approx(2500)


def test_the_bispectrum_has_the_known_limits():
    """For equilateral triangles, which have F₂ = 2/7 and G₂ = 1/14."""
    triangles = Triangles.of([[0.05, 0.05, 0.05], [0.05, 0.05, 0.0501]])
    b, f, b2, bs = 2.0, 0.7, 0.6, -0.4

    def monopole(f, **values):
        bias = {"b1": b - 1, "b2": b2, "bs": bs, "beta0": 0, "beta1": 0, "number_density": 1e-3}
        arrays = {name: np.array([value]) for name, value in (bias | values).items()}
        return triangles.monopole(np.full((1, 6), 10.0), np.array([f]), arrays)[0, 0]

    second = b2 + 8 / 21 + 2 * (bs - 2 / 7) * (1 / 4 - 1 / 3)
    assert monopole(0) == pytest.approx(300 * b**2 * (4 / 7 * b + second), rel=1e-4)
    assert monopole(0, beta0=1, beta1=1) - monopole(0) == pytest.approx(30 * b**2 * 1e3 + 1e6)
    # Averaged over random directions, for three unit vectors that are 120° apart.
    rng = np.random.default_rng(0)
    sight = rng.normal(size=(400_000, 3))
    mu1, mu2 = (sight @ [[1, -0.5], [0, 0.75**0.5], [0, 0]]).T / np.linalg.norm(sight, axis=1)
    z1, z2, mu = b + f * mu1**2, b + f * mu2**2, mu1 + mu2
    kernel = 2 / 7 * b + f * mu**2 / 14 + f * mu * (mu1 * z2 + mu2 * z1) / 2 + second / 2
    assert monopole(f) == pytest.approx(600 * np.mean(z1 * z2 * kernel), rel=3e-3)


def test_the_cache_resumes_and_then_serves(tmp_path, monkeypatch):
    monkeypatch.setenv("CREDIBLY_CACHE", str(tmp_path))
    runs, run = [], emulator.relative_excess
    monkeypatch.setattr(emulator, "relative_excess", lambda *given: runs.append(1) or run(*given))
    fixed, few = RANGES | {"Omega_m": 0.3}, Simulations(3, 200, 16, 1, 24)

    def predict(simulations=few):
        emulator.emulate.cache_clear()
        runs.clear()
        survey = GalaxyModel(fixed, Z, EDGES, simulations=simulations)
        return survey.predict(point(survey)).tolist(), len(runs)

    first, count = predict()
    assert (count, predict()) == (3, (first, 0))
    (folder,) = (tmp_path / "galaxies").iterdir()
    (folder / "pair-1.npz").unlink()
    (folder / "emulator.npz").write_bytes((folder / "emulator.npz").read_bytes()[:999])
    assert predict() == (first, 1)
    other, count = predict(replace(few, seed=1))
    assert count == 3 and other != first


@pytest.mark.parametrize(
    ("ranges", "options", "message"),
    [
        ({"Omega_m": (0.05, 0.4)}, {}, "holds for Omega_m from 0.1 to 0.6, not 0.05 to 0.4"),
        ({"Omega_m": (0.4, 0.3)}, {}, "must rise"),
        ({"Omega_b": 0.05}, {}, "one of Omega_b and omega_b"),
        ({"w": -1}, {}, "unknown parameter 'w'"),
        ({"Omega_m": 0.1, "h": 0.5}, {}, "must keep Omega_b h²"),
        ({}, {"kmax": 0.35}, "ends at k = 0.3"),
        ({}, {"kmin": 0.3}, "no bin lies between"),
        ({}, {"box": 100}, "no mode from k = 0.01 to 0.02"),
        ({}, {"box": 0}, "box must be positive"),
        ({}, {"box": 1000, "fiducial_Omega_m": 0.3}, "does not go with a periodic box"),
        ({}, {"window": Window(np.eye(3), [0.1])}, r"needs the shape \(69, 3\)"),
        ({}, {"window": Window(np.ones((69, 6)), [0.1, 0.5])}, "where the model ends"),
        (
            {},
            {"triangles": [[0.015, 0.015, 0.025], [0.015, 0.015, 0.045], [0.035] * 3]},
            "no triangle",
        ),
        ({}, {"simulations": Simulations(pairs=2)}, "pairs must be at least 4"),
    ],
)
def test_bad_settings_are_refused_before_any_simulation(ranges, options, message):
    with pytest.raises(InputError, match=message):
        GalaxyModel(RANGES | ranges, Z, EDGES, **options)


def test_bad_points_and_measurements_are_refused():
    survey = model()
    for call, message in [
        (lambda: survey.predict(point(survey, Omega_m=0.2)), "covers Omega_m from 0.25 to 0.4"),
        (lambda: survey.predict(np.ones((1, 3))), r"shape \(n, 11\)"),
        (lambda: survey.select(np.ones((2, 23))), "3 poles of 23 bins"),
        (lambda: survey.select(np.full((3, 23), np.nan)), "NaN"),
        (lambda: survey.moments(point(survey)), "a survey needs mocks"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
