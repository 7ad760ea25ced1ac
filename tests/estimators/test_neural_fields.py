from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import credibly as cr
from credibly.data import Fields
from credibly.estimators.inputs import Inputs
from credibly.estimators.neural.settings import candidates
from credibly.posterior.links import Link

BOUNDS = {"amplitude": (0.1, 0.2)}


def white_noise(n, seed=0, grid=8):
    rng = np.random.default_rng(seed)
    y = pd.Series(rng.uniform(0.1, 0.2, n), name="amplitude")
    cubes = rng.normal(size=(n, grid, grid, grid)) * y.to_numpy()[:, None, None, None]
    return (cubes - cubes.mean(axis=(1, 2, 3), keepdims=True)).astype(np.float32), y


class Energy(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.LazyLinear(4)

    def forward(self, x):
        return self.linear(x.square().flatten(1).mean(1, keepdim=True).log())


@pytest.mark.parametrize(("encoder", "chosen"), [("spectrum", "spectrum"), ("auto", "hybrid")])
def test_summaries_near_the_cramer_rao_bound(encoder, chosen):
    model = cr.NeuralRegressor(encoder, bounds=BOUNDS, epochs=30, folds=0, random_state=0).fit(
        *white_noise(600)
    )
    cubes, y = white_noise(500, seed=1)
    post = model.predict_posterior(cubes)
    assert model.settings_.encoder == chosen
    assert np.std(post.mean[:, 0] / y) < 1.15 / np.sqrt(2 * 511)
    assert np.mean(np.abs(post.cdf(y) - 0.5) < 0.34) == pytest.approx(0.68, abs=0.08)


def test_the_papers_recipe(tmp_path):
    cubes, y = white_noise(40, grid=16)
    np.save(tmp_path / "cubes.npy", cubes)
    options = {"preset": "hortua", "width": 2, "epochs": 2, "bounds": BOUNDS, "random_state": 0}
    model = cr.NeuralRegressor(**options).fit(Fields(tmp_path / "cubes.npy"), y)
    recipe, targets = model.settings_.recipe, model.targets_
    assert (recipe.batch_size, recipe.learning_rate, recipe.warm_up) == (32, 1e-3, 10)
    assert (recipe.schedule, recipe.augment, len(model.validation_rows_)) == ("plateau", False, 5)
    assert (targets.centre, targets.scale, targets.widen) == (0.1, 0.1, 1)
    assert [type(layer).__name__ for layer in model.network_.layers] == ["MNFLinear"]
    logs = np.log1p(np.delete(cubes, model.validation_rows_, axis=0))
    assert (model.coder_.mean, model.coder_.scale) == pytest.approx((logs.mean(), logs.std()), 1e-3)

    mean = model.predict(cubes)
    np.testing.assert_array_equal(cr.NeuralRegressor(**options).fit(cubes, y).predict(cubes), mean)
    np.testing.assert_allclose(model.predict(cubes[[7]]), mean[[7]], rtol=1e-5)
    model.save(tmp_path / "m")
    np.testing.assert_array_equal(cr.load(tmp_path / "m").predict(cubes), mean)


def test_resnet_learns():
    options = {"width": 4, "epochs": 12, "bounds": BOUNDS, "learning_rate": 0.01, "random_state": 0}
    model = cr.NeuralRegressor("resnet18", **options).fit(*white_noise(200, grid=16))
    assert model.settings_.recipe.augment
    assert model.score(*white_noise(100, seed=1, grid=16)) > 0.6


def test_a_users_own_encoder(tmp_path):
    cubes, y = white_noise(200)
    encoder = Energy()
    options = {"members": 2, "epochs": 15, "learning_rate": 0.03, "random_state": 0}
    model = cr.NeuralRegressor(encoder, **options).fit(cubes, y)
    assert model.score(*white_noise(100, seed=1)) > 0.9
    assert encoder.linear.has_uninitialized_params()
    model.save(tmp_path / "m")
    again = cr.load(tmp_path / "m", encoder=Energy())
    np.testing.assert_array_equal(again.predict(cubes), model.predict(cubes))
    with pytest.raises(cr.InputError, match="encoder=MyEncoder"):
        cr.load(tmp_path / "m")
    with pytest.raises(cr.InputError, match="architecture"):
        cr.load(tmp_path / "m", encoder=nn.Flatten())
    with pytest.raises(cr.InputError, match="must map a batch"):
        cr.NeuralRegressor(nn.Linear(3, 3)).fit(cubes, y)


@pytest.mark.parametrize("encoder", ["spectrum", Energy()])
def test_other_cubes_are_refused(encoder):
    cubes, y = white_noise(30)
    model = cr.NeuralRegressor(encoder, epochs=1).fit(
        Fields(cubes, 1000, scheme="CIC", redshift=0), y
    )
    assert model.predict(cubes[3]) == model.predict(cubes[[3]])
    broken = cubes.copy()
    broken[17, 1, 2, 3] = np.nan
    for X, cause in [
        (broken, "cube 17 holds NaN"),
        (cubes - 0.3, "has the mean -0.3, but the model needs δ"),
        (Fields(cubes, scheme="PCS"), "scheme CIC, not PCS"),
        (Fields(cubes, redshift=1), "redshift 0, not 1"),
        (np.stack([cubes, cubes], 1), "1 channel"),
        (Fields(cubes[0]), "3 dimensions, not 2"),
        (white_noise(2, grid=16)[0], "grid of 8, not 16"),
        (Fields(cubes, box=500), "box of 1000"),
        (np.ones((3, 4)), "table|needs fields"),
    ]:
        with pytest.raises(cr.InputError, match=cause):
            model.predict(X)
    with pytest.raises(cr.InputError, match="cube 17 holds NaN"):
        model.fit(broken, y)


@pytest.mark.parametrize("encoder", ["hybrid", Energy()])
def test_conventions_convert_exactly(encoder):
    cubes, y = white_noise(30)
    forms = [cubes, 1 + cubes, 64 * (1 + cubes)]
    model = cr.NeuralRegressor(encoder, epochs=1, folds=0).fit(forms[2], y)
    for X in forms:
        np.testing.assert_allclose(model.predict(X), model.predict(cubes), rtol=1e-3)


@pytest.mark.parametrize("encoder", ["hybrid", "resnet18"])
def test_maps_with_channels_groups_and_a_telling_mean(encoder, tmp_path):
    rng = np.random.default_rng(0)
    y = pd.Series(np.repeat(rng.uniform(1, 2, 50), 3), name="mass")
    maps = rng.lognormal(0, 0.3, (150, 2, 16, 16)) * np.array([1e-20, 1e14])[:, None, None]
    maps[:, 1] *= y.to_numpy()[:, None, None]
    options = {"epochs": 25, "learning_rate": 0.01, "width": 4, "folds": 0, "random_state": 0}
    model = cr.NeuralRegressor(encoder, "point", **options)
    model.fit(maps[:120], y[:120], groups=np.arange(120) // 3)
    assert set(np.bincount(model.validation_rows_ // 3)) == {0, 3}
    assert model.score(maps[120:], y[120:]) > 0.8
    model.save(tmp_path / "m")
    np.testing.assert_array_equal(cr.load(tmp_path / "m").predict(maps), model.predict(maps))
    with pytest.raises(cr.InputError, match="δ has lost"):
        model.predict(maps / maps.mean(axis=(2, 3), keepdims=True) - 1)


@pytest.mark.parametrize("encoder", ["spectrum", "hybrid", Energy()])
def test_kmax_removes_smaller_scales(encoder):
    cubes, y = white_noise(30, grid=24)
    model = cr.NeuralRegressor(encoder, epochs=1, folds=0, kmax=0.05, box=2 * np.pi * 100)
    mean = model.fit(cubes, y).predict(cubes)
    wave = 0.2 * np.cos(2 * np.pi * np.arange(24) / 24 * np.array([[6], [3]]))
    np.testing.assert_allclose(model.predict(cubes + wave[0]), mean, rtol=1e-4)
    assert np.abs(model.predict(cubes + wave[1]) / mean - 1).max() > 1e-3
    with pytest.raises(cr.InputError, match="side of the box"):
        model.set_params(box=None).fit(cubes, y)


@pytest.mark.parametrize("name", ["mlp", "spectrum", "hybrid", "resnet18"])
def test_an_encoder_takes_just_the_inputs_that_it_declares(name):
    cubes, y = white_noise(5)
    model = cr.NeuralRegressor(name, "point", members=1, epochs=1, width=2, depth=0, folds=0)
    for X, encoders in [(cubes, "spectrum hybrid resnet18"), (1 + cubes[:, 0, 0], "mlp spectrum")]:
        if name in encoders.split():
            assert (model.fit(X, y).predict_posterior(X).std > 0).all()
        else:
            with pytest.raises(cr.InputError, match=f"{name} needs"):
                model.fit(X, y)


@pytest.mark.parametrize("encoder", ["hybrid", "resnet18"])
def test_blank_fields_are_refused(encoder):
    cubes, y = white_noise(10)
    with pytest.raises(cr.InputError, match="say nothing"):
        cr.NeuralRegressor(encoder, width=2, epochs=1).fit(0 * cubes, y)


def test_kmax_cuts_spectra():
    X = np.random.default_rng(0).lognormal(size=(30, 3))
    model = cr.NeuralRegressor("spectrum", epochs=1, folds=0, kmax=0.25)
    model.fit(X, X[:, 0], k=[0.1, 0.2, 0.3])
    np.testing.assert_array_equal(model.predict(X * [1, 1, -5]), model.predict(X))


def test_a_frame_of_spectra_matches_by_name():
    X = pd.DataFrame(np.random.default_rng(0).lognormal(size=(30, 3)), columns=list("abc"))
    model = cr.NeuralRegressor("spectrum", epochs=1, folds=0).fit(X, X.a)
    np.testing.assert_array_equal(model.predict(X.assign(z=1)[list("zcba")]), model.predict(X))


@pytest.mark.parametrize(
    ("options", "rate"), [({}, 0.0005), ({"width": 8}, 0.002), ({"learning_rate": 0.01}, 0.01)]
)
def test_a_wider_resnet_learns_more_slowly(options, rate):
    inputs = Inputs(SimpleNamespace(numeric=0), np.empty((1600, 0)))
    (only,) = candidates(
        {"encoder": "resnet18", **options}, inputs, None, np.zeros((1400, 1)), 200, [Link()]
    )
    assert only.settings.recipe.learning_rate == pytest.approx(rate)


def test_recalibration_reins_in_draws_that_scatter_further_than_the_mean_errs():
    class Ramps(nn.Module):
        def forward(self, x):
            return (x * torch.linspace(-1, 1, 200) + torch.linspace(-1, 2, 200)).relu()

    rng = np.random.default_rng(2)
    X = rng.normal(size=(1400, 1))
    y = X[:, 0] + 0.05 * rng.normal(size=1400)
    model = cr.NeuralRegressor(Ramps(), epochs=30, random_state=2)
    model.fit(X[:400], y[:400], validation=np.arange(100))

    def covered():
        return np.mean(np.abs(model.predict_posterior(X[400:]).cdf(y[400:]) - 0.5) < 0.34)

    assert covered() == pytest.approx(0.68, abs=0.13)
    elbo, model.targets_ = model.elbo(X, y), replace(model.targets_, scatter=1.0)
    assert covered() > 0.9
    assert model.elbo(X, y) == elbo


@pytest.mark.parametrize(("grid", "size"), [(32, 1.0), (32, 0.1), (16, 30.0)])
def test_a_fit_takes_its_own_white_noise_and_more_of_it(grid, size):
    rng = np.random.default_rng(0)
    y = rng.uniform(1, 1.5, 2000)
    maps = (size * y[:, None, None] * rng.normal(size=(2000, grid, grid))).astype("f4")
    model = cr.NeuralRegressor("spectrum", "point", members=1, epochs=2, folds=0, random_state=0)
    assert model.fit(maps[:1000], y[:1000]).score(maps[1000:], y[1000:]) > 0.8


@pytest.mark.parametrize("kmax", [None, 0.45])
def test_a_model_of_the_spectrum_takes_spectra(kmax):
    rng = np.random.default_rng(0)
    y = rng.uniform(0.05, 0.1, 60)
    cubes = (y[:, None, None, None] * rng.normal(size=(60, 24, 24, 24))).astype("f4")
    model = cr.NeuralRegressor("spectrum", "point", epochs=5, folds=0, kmax=kmax, random_state=0)
    model.fit(Fields(cubes, box=100, redshift=0.5), y)
    spectra = [cr.cosmo.power_spectrum(cube, 100, corners=True) for cube in cubes[:5]]
    expected, found = (model.predict_posterior(X) for X in (cubes[:5], [p for _, p in spectra]))
    assert (abs(found.mean - expected.mean) < (0.2 if kmax else 1e-3) * expected.std).all()
    assert model.predict(spectra[0]) == pytest.approx(found.mean[0])
    assert "a box of 100 Mpc/h, the redshift 0.5" in expected.notes[0]
    assert not model.predict_posterior(Fields(cubes[:5], box=100, redshift=0.5)).notes
    with pytest.raises(cr.InputError, match="a box of 100"):
        model.predict(cr.cosmo.power_spectrum(cubes[0], 250, corners=True))
    with pytest.raises(cr.InputError, match="corners=True"):
        model.predict(spectra[0][1][:3])
