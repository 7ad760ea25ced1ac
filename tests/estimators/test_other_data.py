"""Novelty, origins, adaptation and the cache of summaries."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import credibly as cr
from credibly.cli import main
from credibly.data import Fields
from credibly.estimators.inputs import compression, measuring
from credibly.estimators.inputs.geometry import Geometry
from credibly.estimators.inputs.novelty import RowDetector
from credibly.estimators.neural.correction import Correction

BOUNDS = {"amplitude": (0.3, 0.6), "tilt": (-1, 0)}
QUICK = {"weights": "point", "epochs": 40, "folds": 0, "random_state": 0}
OURS = {"simulator_version": 1, "particles": 128, "steps": 3}


def lognormal(n, seed, gain=1.0, grid=12):
    rng = np.random.default_rng(seed)
    y = pd.DataFrame({name: rng.uniform(*ends, n) for name, ends in BOUNDS.items()})
    k = np.sqrt(sum(axis**2 for axis in np.ix_(*[np.fft.fftfreq(grid)] * 3))) + 1e-9
    shape = (np.maximum(k, 0.05) / 0.4) ** y.tilt.to_numpy()[:, None, None, None]
    g = np.fft.ifftn(
        np.fft.fftn(rng.normal(size=(n, grid, grid, grid)), axes=(1, 2, 3)) * shape**0.5,
        axes=(1, 2, 3),
    ).real
    density = np.exp(gain * y.amplitude.to_numpy()[:, None, None, None] * g)
    return density / density.mean(axis=(1, 2, 3), keepdims=True) - 1, y


def covers(post, y, level):
    return (np.abs(post.cdf(y) - 0.5) < level / 2).mean(axis=0)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    cubes, y = lognormal(500, 0)
    model = cr.NeuralRegressor(bounds=BOUNDS, baseline=False, **QUICK)
    path = tmp_path_factory.mktemp("model") / "m.credibly"
    model.fit(Fields(cubes, origin=OURS), y).save(path)
    return path


def test_unlike_cubes_are_flagged(saved):
    model, (cubes, _) = cr.load(saved), lognormal(300, 1)
    assert model.predict_posterior(cubes).novel.mean() < 0.04
    smooth = gaussian_filter(cubes[:50], (0, 0.5, 0.5, 0.5), mode="wrap")
    for X in (smooth, lognormal(50, 2, gain=2.8)[0]):
        assert model.predict_posterior(X).novel.mean() > 0.9


def test_another_origin_is_flagged_until_adapted(saved):
    model, (cubes, y) = cr.load(saved), lognormal(40, 1)
    assert not model.predict_posterior(Fields(cubes, origin=OURS)).notes
    for origin, words in [(OURS | {"steps": 8}, "8 steps"), ({"simulator": "other"}, "N-body")]:
        post = model.predict_posterior(Fields(cubes, origin=origin))
        assert post.novel.all()
        assert words in post.notes[0]
    real = Fields(cubes, origin={"simulator": "other"})
    post = model.adapt(real, y).predict_posterior(real)
    assert not post.notes
    assert post.novel.mean() < 0.1


def test_adapt_removes_a_simulators_bias(saved, tmp_path):
    model, (cubes, y) = cr.load(saved), lognormal(500, 2, gain=1.1)
    own, truth = lognormal(500, 2)
    best = (model.predict(own) - truth).std()
    assert covers(model.predict_posterior(cubes), y, 0.95)[0] < 0.3
    post = model.adapt(*lognormal(100, 3, gain=1.1)).predict_posterior(cubes)
    assert (np.sqrt(((post.mean - y) ** 2).mean()) < 1.25 * best).all()
    np.testing.assert_allclose(covers(post, y, 0.68), 0.68, atol=0.1)
    np.testing.assert_allclose(covers(post, y, 0.95), 0.95, atol=0.06)
    model.save(tmp_path / "m")
    np.testing.assert_allclose(cr.load(tmp_path / "m").predict(cubes[:9]), post.mean[:9], 1e-12)
    with pytest.raises(cr.InputError, match="at least 10"):
        model.adapt(cubes[:9], y[:9])
    with pytest.raises(cr.InputError, match="amplitude"):
        model.adapt(cubes, y + 1)


def test_adapt_survives_features_far_from_the_training_ones():
    def spectra(n, seed):
        rng, k = np.random.default_rng(seed), np.linspace(-1, 1, 12)
        y = pd.DataFrame({name: rng.uniform(*ends, n) for name, ends in BOUNDS.items()})
        logs = np.log(y[["amplitude"]].to_numpy()) + y[["tilt"]].to_numpy() * k
        return np.exp(logs + 0.03 * rng.normal(size=(n, 12))), y

    model = cr.NeuralRegressor("spectrum", bounds=BOUNDS, **QUICK).fit(*spectra(500, 0))
    (few, truth), (X, y), off = spectra(100, 1), spectra(300, 2), np.exp(np.arange(12) % 3)
    best = (model.predict(X) - y).std()
    errors = model.adapt(few * off, truth).predict(X * off) - y
    assert (np.sqrt((errors**2).mean()) < 1.3 * best).all()


def test_a_table_adapts_from_the_command_line(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name, n, offset, noise in [("cheap", 600, 0, 0.1), ("real", 500, 5, 0.3)]:
        x = rng.uniform(-2, 2, n)
        y = np.sin(2 * x) + offset * (1 + 0.2 * x) + noise * rng.normal(size=n)
        pd.DataFrame({"x": x, "y": y}).to_csv(f"{name}.csv", index=False)
    for command in [
        "fit cheap.csv --target y --out m --epochs 30 --set folds=0",
        "adapt m real.csv --out adapted --test 0.8",
    ]:
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        assert stop.value.code == 0
    assert "Adapted to 100 examples" in capsys.readouterr().out
    model = cr.load("adapted")
    test = cr.unseen(model, cr.read_dataset("real.csv", "y"))
    post = model.predict_posterior(test.X)
    assert len(test) == 400
    assert np.sqrt(np.mean((post.mean - test.y.to_numpy()) ** 2)) < 0.34
    assert covers(post, test.y, 0.95)[0] == pytest.approx(0.95, abs=0.05)


@pytest.mark.parametrize(("count", "rank"), [(10, 20), (12, 20), (40, 5), (40, 0)])
def test_a_correction_ignores_what_its_examples_do_not_span(count, rank):
    rng = np.random.default_rng(0)
    x = 0.1 + rng.normal(size=(count, rank)) @ rng.normal(size=(rank, 20))
    goals = 1 + 0.1 * rng.normal(size=(count, 1))
    start = Correction.zero(x, x[:, :1])
    assert start.axes.shape[1] == min(count - 1, rank)
    correction, _ = start.fitted(x, goals, np.ones((count, 1)), np.arange(count))
    np.testing.assert_allclose(correction(rng.normal(size=(50, 20))), 1, atol=0.5)


@pytest.mark.parametrize("noise", [0.015, 0.025, 0.5])
def test_adapt_widens_to_data_far_noisier_than_the_simulation(noise):
    rng = np.random.default_rng(0)
    x, errors = rng.uniform(-1, 1, (1300, 1)), rng.normal(size=1300)
    model = cr.NeuralRegressor(depth=0, members=1, head="gaussian", **QUICK | {"epochs": 5})
    model.fit(x[:200], x[:200, 0] + 0.001 * errors[:200])
    y = x[:, 0] + noise * errors
    post = model.adapt(x[200:600], y[200:600]).predict_posterior(x[600:])
    assert np.median(post.std) == pytest.approx(noise, rel=0.25)
    assert covers(post, y[600:], 0.95)[0] == pytest.approx(0.95, abs=0.04)


def test_a_correction_of_large_groups_needs_little_memory():
    x = np.random.default_rng(0).normal(size=(4000, 2))
    tracemalloc.start()
    Correction.zero(x, x).fitted(x, x**2, np.ones_like(x), np.arange(4000) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * x.nbytes


@pytest.mark.parametrize("count", [10, 4])
def test_a_corrections_unseen_shifts_equal_refits(monkeypatch, count):
    monkeypatch.setattr("credibly.estimators.neural.correction.PRIORS", np.array([1e4]))
    rng = np.random.default_rng(0)
    x, goals, groups = rng.normal(size=(30, 2)), rng.normal(size=(30, 1)), np.arange(30) % count
    start = Correction.zero(x, goals)
    _, unseen = start.fitted(x, goals, np.ones((30, 1)), groups)
    rest = groups != 3
    refit, _ = start.fitted(x[rest], goals[rest], np.ones((rest.sum(), 1)), groups[rest])
    np.testing.assert_allclose(unseen[~rest], refit(x[~rest]), atol=1e-8)


@pytest.mark.parametrize(("n", "p"), [(100, 3), (100, 60), (2000, 8)])
def test_about_one_familiar_point_in_a_hundred_is_flagged(n, p):
    shares = []
    for seed in range(12):
        x = np.random.default_rng(seed).standard_t(8, (n + 2000, p))
        detector = RowDetector.fit(x[:n])
        shares.append(np.mean(detector.scores(x[n:], x[n:]) > 1))
    assert 0.003 < np.mean(shares) < 0.028


def test_new_groups_are_familiar():
    rng = np.random.default_rng(0)
    x = np.repeat(rng.normal(size=(600, 30)), 10, axis=0) + 0.01 * rng.normal(size=(6000, 30))
    grouped, plain = (RowDetector.fit(x[:1000], g) for g in (np.arange(1000) // 10, None))
    flagged = [np.mean(each.scores(x[1000:], x[1000:]) > 1) for each in (grouped, plain)]
    assert flagged[0] < 0.04 < 0.2 < flagged[1]


def test_a_table_flags_gaps_broken_correlations_and_new_levels():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 600))
    X = pd.DataFrame(
        {
            "a": a,
            "twin": a + 0.05 * b,
            "side": 9 * rng.choice([-1, 1], 600) + rng.normal(size=600),
            "kind": rng.choice(["p", "q"], 600),
        }
    )
    model = cr.NeuralRegressor(epochs=1, folds=0, depth=0).fit(X, a)
    usual = {"a": 1.0, "twin": 1.0, "side": 9.0, "kind": "p"}
    new = pd.DataFrame(
        [usual | change for change in [{}, {"twin": -1}, {"side": 20}, {"kind": "r"}]]
    )
    assert model.predict_posterior(new).novel.tolist() == [False, True, True, True]


def test_the_baseline_sees_only_the_spectrum_and_is_saved(tmp_path):
    cubes, y = lognormal(30, 0, grid=8)
    data = cr.data.Dataset(Fields(cubes), y, "fields", np.arange(30))
    model = cr.fit_dataset(cr.NeuralRegressor(**QUICK | {"epochs": 1}), data)
    model.save(tmp_path / "m")
    baseline = cr.load(tmp_path / "m").baseline_
    np.testing.assert_array_equal(baseline.validation_rows_, model.validation_rows_)
    assert baseline.training_size_ == model.training_size_
    np.testing.assert_allclose(baseline.predict(-cubes), model.baseline_.predict(cubes), rtol=1e-5)


def test_summaries_are_measured_once_and_never_stale(tmp_path, monkeypatch):
    monkeypatch.setenv("CREDIBLY_CACHE", str(tmp_path / "cache"))
    calls, recipe = [], measuring.RECIPES["hybrid"]
    counted = replace(recipe, summarise=lambda *a: calls.append(1) or recipe.summarise(*a))
    monkeypatch.setitem(measuring.RECIPES, "hybrid", counted)
    cubes = lognormal(3, 0, grid=16)[0]

    def measure(kmax=None):
        np.save(tmp_path / "cubes.npy", cubes)
        fields = Fields(tmp_path / "cubes.npy")
        return measuring.measure(
            fields, Geometry.of(fields, np.arange(3), 100, kmax), "hybrid"
        ).summaries

    first = measure()
    np.testing.assert_array_equal(measure(), first)
    assert len(calls) == 3
    cubes[1] *= 0.9
    assert (measure() != first).any(axis=1).tolist() == [False, True, False]
    assert measure(kmax=0.3).shape != first.shape
    cubes[1] = lognormal(3, 0, grid=16)[0][1]
    for path in (tmp_path / "cache").glob("*/*/*"):
        path.write_bytes(path.read_bytes()[:-8])
    np.testing.assert_array_equal(measure(), first)


@pytest.mark.parametrize("columns", [2, 12, 40])
def test_a_ridge_with_many_columns_is_judged_on_rows_left_out(columns):
    x, y = (np.random.default_rng(k).normal(size=(20, k)) for k in (columns, 1))
    x, y, ridge = x - x.mean(axis=0), y - y.mean(), Ridge(0.1)
    changes = cross_val_predict(ridge, x, y, cv=LeaveOneOut()) - ridge.fit(x, y).predict(x)
    found = compression._leave_one_out_changes(x, y, np.array([0.1]))[:, 0]
    np.testing.assert_allclose(found, changes.ravel() * (columns > 2), atol=1e-9)


def test_fewer_fields_than_summaries_give_honest_error_bars():
    fields, y = lognormal(190, 3, grid=24)
    model = cr.NeuralRegressor(bounds=BOUNDS, **QUICK).fit(fields[:40], y[:40])
    post = model.predict_posterior(fields[40:])
    assert covers(post, y[40:], 0.95).min() > 0.8
    assert post.log_prob(y[40:]).mean() > 3  # the prior has 1.2


@pytest.mark.parametrize("encoder", ["hybrid", "spectrum"])
def test_a_fit_to_a_data_set_reads_each_cube_once(encoder, monkeypatch):
    cubes, y = lognormal(100, 0, grid=8)
    data, reads, read = cr.data.Dataset(Fields(cubes), y, "fields", np.arange(100)), [], Fields.read
    monkeypatch.setattr(Fields, "read", lambda self, i: reads.append(i) or read(self, i))
    model = cr.fit_dataset(cr.NeuralRegressor(encoder, **QUICK | {"epochs": 1}), data)
    assert 100 <= len(reads) <= 100 + 16  # a few show the convention first
    assert len(cr.unseen(model, data)) == 20
