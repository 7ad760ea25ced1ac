"""Catalogues in every form, and their multipoles against sums over the points themselves."""

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from astropy.table import Table
from scipy.special import eval_legendre

from credibly import InputError, cosmo
from credibly.cli import main
from credibly.data import Catalogue, Fields, read_catalogue

BOX = 100.0
RNG = np.random.default_rng(0)
CLUMPS = RNG.uniform(0, BOX, (60, 3)).repeat(5, axis=0)
X = (CLUMPS + RNG.normal(size=(300, 3)) * [1, 2, 5]) % BOX
V, W = RNG.normal(0, 300, (300, 3)), RNG.uniform(0.5, 2, 300)
COLUMNS = dict(zip(["x", "y", "z", "vx", "vy", "vz", "weight"], [*X.T, *V.T, W], strict=True))
MOVED = {"box": BOX, "redshift": 1, "Omega_m": 0.3}


def direct(x, weights, bins, axis):
    """P₀, P₂ and P₄ with no grid, in bins of one fundamental mode."""
    m = np.indices([2 * bins + 1] * 3).reshape(3, -1).T - bins
    radius = np.linalg.norm(m, axis=1)
    m, radius = m[(radius > 0) & (radius < bins + 1)], radius[(radius > 0) & (radius < bins + 1)]
    power = abs(np.exp(-2j * np.pi / BOX * m @ x.T) @ weights) ** 2 - weights @ weights
    power *= BOX**3 / weights.sum() ** 2
    shell, mu = radius.astype(int), m[:, axis] / radius
    sums = [np.bincount(shell, (2 * n + 1) * power * eval_legendre(n, mu))[1:] for n in (0, 2, 4)]
    return np.array(sums) / np.bincount(shell)[1:]


def run(*words):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, words)))
    return stop.value.code


@pytest.mark.parametrize("axis", [0, "y", 2])
def test_multipoles_are_those_of_the_points_themselves(axis):
    found = cosmo.multipoles(X, 16, box=BOX, weights=W, line_of_sight=axis)
    exact = direct(X, W, 7, 1 if axis == "y" else axis)
    assert abs(found.power - exact).max() < 5e-3 * exact[0].min()  # up to the Nyquist frequency
    assert found.shot_noise == pytest.approx(BOX**3 * (W @ W) / W.sum() ** 2)
    assert found.modes.tolist() == cosmo.mode_counts(16).tolist()


def test_interlacing_takes_the_aliases_out_of_the_last_bin():
    exact, noise = direct(X, np.ones(300), 7, 2)[0, -1], BOX**3 / 300
    plain, laced = (cosmo.paint(X, 16, box=BOX, interlace=each) for each in (False, True))
    assert cosmo.power_spectrum(plain)[1][-1] > 1.2 * (exact + noise)
    assert cosmo.power_spectrum(laced)[1][-1] == pytest.approx(exact + noise, rel=0.03)
    assert laced.scheme == "CIC interlaced"
    assert cosmo.multipoles(laced).power[0] == pytest.approx(cosmo.power_spectrum(laced)[1], 1e-5)


def test_random_points_have_only_shot_noise():
    found = cosmo.multipoles(RNG.uniform(0, BOX, (20_000, 3)), 32, box=BOX, edges=[0.2, 1.0])
    errors = found.shot_noise * np.sqrt(np.array([1, 5, 9]) / found.modes)
    assert found.shot_noise == pytest.approx(50)
    assert (abs(found.power[:, 0]) < 3 * errors).all()


def test_velocities_move_points_along_the_line_of_sight():
    moved = X.copy()
    moved[:, 0] += V[:, 0] * 2 / (100 * np.sqrt(0.3 * 8 + 0.7))
    cube = cosmo.paint(X, 8, velocities=V, line_of_sight="x", **MOVED)
    assert cube == pytest.approx(np.asarray(cosmo.paint(moved, 8, box=BOX)), abs=1e-5)
    along = cosmo.paint(X, 8, velocities=V[:, 0], line_of_sight="x", **MOVED)
    assert np.array_equal(cube, along)
    assert Fields(cube[None]).line_of_sight == 0
    assert Fields(np.flip(cube, 0)[None]).line_of_sight == 0
    for turned in (cube.T, np.swapaxes(cube, 0, 1), np.rot90(cube)):
        assert Fields(turned[None]).line_of_sight is None


def hdf5(path):
    with h5py.File(path, "w") as file:
        for name, values in {"Position": X, "Velocity": V, "Weight": W}.items():
            file[f"galaxies/{name}"] = values


def compound(path):
    with h5py.File(path, "w") as file:
        file["data"] = pd.DataFrame(COLUMNS).to_records(index=False)


WRITERS = {
    "a.csv": lambda path: pd.DataFrame(COLUMNS).to_csv(path),
    "a.parquet": lambda path: pd.DataFrame(COLUMNS).to_parquet(path),
    "a.txt": lambda path: np.savetxt(path, np.c_[X, V, W], header=" ".join(COLUMNS)),
    "a.npy": lambda path: np.save(path, pd.DataFrame(COLUMNS).to_records(index=False)),
    "a.npz": lambda path: Catalogue(X, V, W, BOX, 1, 0.3).save(path),
    "a.hdf5": hdf5,
    "b.h5": compound,
    "a.fits": lambda path: Table({n.upper(): c for n, c in COLUMNS.items()}).write(path),
    "b.fits.gz": lambda path: Table({"POS": X, "VEL": V, "WEIGHT": W}).write(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_kind_of_file_gives_the_same_cube(name, tmp_path):
    WRITERS[name](tmp_path / name)
    expected = cosmo.paint(X, 8, velocities=V, weights=W, **MOVED)
    found = cosmo.paint(tmp_path / name, 8, velocities=True, **MOVED)
    assert np.allclose(found, expected, atol=1e-5)
    still = cosmo.paint(tmp_path / name, 8, box=BOX, weights=False)
    assert np.allclose(still, cosmo.paint(X, 8, box=BOX), atol=1e-5)


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame, pa.table, Table])
def test_every_kind_of_frame_is_read(kind):
    found = read_catalogue(kind(COLUMNS), velocities="vz")
    assert np.array_equal(
        np.c_[found.positions, found.velocities, found.weights], np.c_[X, V[:, 2], W]
    )


def test_columns_without_names_go_by_number(tmp_path):
    np.savetxt(tmp_path / "a.txt", np.c_[W, X])
    for source in (np.c_[W, X], tmp_path / "a.txt"):
        found = read_catalogue(source, positions=[1, 2, 3], weights=0)
        assert np.array_equal(np.c_[found.weights, found.positions], np.c_[W, X])
        with pytest.raises(InputError, match=r"name the positions among .*0, 1, 2, 3"):
            read_catalogue(source)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (X, {"box": None}, "side of their box"),
        (X - BOX / 2, {"box": BOX / 0.7}, "fill 9.* not its box"),
        ({"RA": W, "DEC": W, "Z": W}, {}, "name the positions"),
        (COLUMNS, {"weights": "mass"}, "no column 'mass'"),
        (COLUMNS, {"velocities": True, "redshift": 1}, "redshift and Omega_m"),
        (
            COLUMNS | {"vz": V[:, 2] * np.nan},
            {"velocities": True, "redshift": 0},
            "velocity of nan",
        ),
        (Catalogue(X, box=50), {}, "box of 50 Mpc/h, not 100"),
        (X, {"kmax": 1.0}, "ends at k = 0.5027; .* at least 30"),
        (X, {"edges": [0.01, 0.02, 0.3]}, "no mode from k = 0.01 to 0.02"),
        (X, {"edges": [0.3, 0.1]}, "rising"),
        (X, {"poles": [0, 1]}, "among 0, 2 and 4"),
        (X, {"line_of_sight": 3}, "x, y or z"),
        (np.ones((16, 16, 16)), {"weights": W}, "does not apply to a cube"),
    ],
)
def test_bad_input_is_refused(source, options, message):
    with pytest.raises(InputError, match=message):
        cosmo.multipoles(source, 16, **{"box": BOX} | options)


@pytest.mark.parametrize("name", ["a.fits", "a.hdf5", "a.npz"])
def test_a_cut_file_is_refused(name, tmp_path):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match=name):
        cosmo.paint(path, 8, box=BOX)


def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("a.csv", "a.fits", "a.npz"):
        WRITERS[name](tmp_path / name)
    words = "--box 100 --grid 16 --redshift 1 --Omega-m 0.3 --velocities vx,vy,vz"
    options = words.split()
    expected = cosmo.multipoles(X, 16, velocities=V, weights=W, **MOVED)
    for _ in range(2):  # an output may replace its like
        assert run("multipoles", "a.csv", "a.fits", "--out", "p.npz", *options) == 0
        assert run("multipoles", "a.csv", "--out", "p.txt", *options) == 0
    assert "300, weighted, moved along z" in capsys.readouterr().out
    with np.load("p.npz") as stored:
        assert np.allclose(stored["power"], [expected.power] * 2, rtol=1e-4)
        assert np.array_equal(stored["edges"], expected.edges)
    assert np.allclose(np.loadtxt("p.txt").T, [expected.k, *expected.power], rtol=1e-4)
    assert "would replace" in run("multipoles", "a.csv", "--out", "a.npz", *options)

    assert run("paint", "a.fits", "--out", "cube.npy", "--interlace", *options) == 0
    cube = Fields("cube.npy")
    assert (cube.scheme, cube.line_of_sight, cube.redshift) == ("CIC interlaced", 2, 1)
    assert run("multipoles", "cube.npy", "--out", "p.txt") == 0
    assert np.loadtxt("p.txt")[0, 1] == pytest.approx(
        expected.power[0, 0] + expected.shot_noise, 0.01
    )
