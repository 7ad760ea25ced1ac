"""Observing fields, and what the models of fields make of a line of sight and a mask."""

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter
from scipy.stats import loguniform

import credibly as cr
from credibly import InputError, cosmo
from credibly.cli import main
from credibly.cosmo.statistics.filters import squared_cosine, to_field, to_modes
from credibly.cosmo.statistics.summaries import log_spectrum
from credibly.data import Dataset, Fields
from credibly.data.arrays.symmetries import Mask
from credibly.estimators.inputs.fields import VoxelCoder

N = 12
QUICK = {"weights": "point", "epochs": 30, "folds": 0, "random_state": 0}
MASK = np.add.outer(np.add.outer(np.arange(N), 2 * np.arange(N)), 3 * np.arange(N)) < 40


def gaussian(n, **facts):
    """White noise of the amplitude a."""
    rng = np.random.default_rng(0)
    y = pd.DataFrame({"a": rng.uniform(1, 2, n)})
    cubes = rng.normal(size=(n, N, N, N)) * y.a.to_numpy()[:, None, None, None]
    fields = Fields(cubes - cubes.mean(axis=(1, 2, 3), keepdims=True), 120, **facts)
    return Dataset(fields, y, "fields", np.arange(n), {"a": (1, 2)})


def kaiser(field, rng, beta):
    """It leaves the monopole as it was."""
    factor = (1 + beta * squared_cosine(N, 3, 1)) / (1 + 2 / 3 * beta + beta**2 / 5) ** 0.5
    return to_field(to_modes(field) * np.float32(factor))


def test_each_step_does_what_it_says():
    data = gaussian(5)
    seen = cosmo.observe(data, noise=loguniform(0.1, 3), draws=2)
    added = np.array(seen.X) - np.array(data.X).repeat(2, axis=0)
    assert added.std(axis=(1, 2, 3)) == pytest.approx(seen.nuisances.noise, rel=0.06)
    assert abs(np.corrcoef(added[0].ravel(), added[1].ravel())[0, 1]) < 0.1
    assert seen.groups.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    assert seen.y.a.tolist() == data.y.a.repeat(2).tolist() and seen.bounds == data.bounds

    for periodic, mode in ((True, "wrap"), (False, "reflect")):
        smooth = cosmo.observe(gaussian(5, periodic=periodic), smoothing=15)
        assert smooth.X[1] == pytest.approx(gaussian_filter(data.X[1], 1.5, mode=mode), abs=1e-3)

    again = cosmo.observe(
        seen, function=lambda x, rng, g: g * x, nuisances={"g": (2, 3)}, mask=MASK
    )
    assert again.X[3] == pytest.approx(again.nuisances.g[3] * seen.X[3] * MASK, rel=1e-5)
    assert again.groups.tolist() == seen.groups.tolist()
    assert list(again.nuisances) == ["noise", "g"]


def test_the_command_writes_what_python_computes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = gaussian(6)
    np.save("cubes.npy", np.array(data.X))
    np.save("mask.npy", MASK)
    data.y.to_csv("a.csv", index=False)
    (tmp_path / "mine.py").write_text("def gain(field, rng, g):\n    return g * field\n")
    words = "observe cubes.npy --params a.csv --box 120 --target a --out seen --draws 2 --mask"
    words += " mask.npy --noise 0.1,0.5 --smoothing 8 --function mine.py:gain --nuisances g=1,2"
    with pytest.raises(SystemExit, match="0"):
        main(words.split())
    steps = {"function": lambda x, rng, g: g * x, "noise": (0.1, 0.5), "smoothing": 8, "mask": MASK}
    expected, found = (
        cosmo.observe(data, nuisances={"g": (1, 2)}, draws=2, **steps),
        cr.read_dataset("seen", "a"),
    )
    assert np.array_equal(found.X, expected.X) and found.X.box == 120
    assert found.groups.tolist() == expected.groups.tolist()
    assert np.allclose(found.nuisances, expected.nuisances)

    np.save("mask.npy", ~MASK)
    with pytest.raises(SystemExit, match="other settings"):
        main(words.split())
    with pytest.raises(SystemExit, match="holds other files"):
        main(words.replace("--out seen", "--out .").split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give a function, smoothing, noise or a mask"),
        ({"noise": (-1, 0)}, "cannot be negative"),
        ({"noise": (2, 1)}, "must rise"),
        ({"noise": "loud"}, "a number, a pair or a distribution"),
        ({"mask": MASK[0]}, r"needs the shape \(12, 12, 12\)"),
        ({"mask": MASK / 2}, "must be 1 in the observed cells"),
        ({"nuisances": {"g": 1}}, "parameters of a function"),
        ({"function": kaiser, "nuisances": {"a": 1}}, "cannot be named a"),
        ({"function": lambda x, rng: x * np.nan}, "finite fields"),
        ({"function": lambda x, rng: x[0]}, "of 3 dimensions"),
    ],
)
def test_bad_steps_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        cosmo.observe(gaussian(3), **options)


def test_the_summaries_are_the_multipoles():
    cube = kaiser(gaussian(1).X[0], None, 1.0)
    logs, second, fourth = log_spectrum(to_modes(cube), axis=1).reshape(3, -1)[:, :5]
    power = cosmo.multipoles(cube, box=1, line_of_sight=1).power
    assert np.array([np.exp(logs), second, fourth]) == pytest.approx(
        np.array([power[0], *power[1:] / power[0]]), rel=1e-4, abs=1e-4
    )


@pytest.mark.parametrize("declared", [1, None])
def test_hybrid_and_its_baseline_read_along_the_line_of_sight(declared, tmp_path):
    steps = {"function": kaiser, "nuisances": {"beta": (0, 2)}, "line_of_sight": declared}
    seen = cosmo.observe(gaussian(150), draws=2, **steps)
    X, beta = seen.X, seen.nuisances.beta
    model = cr.NeuralRegressor(baseline=True, **QUICK).fit(
        X[:240], beta[:240], groups=seen.groups[:240]
    )
    model.save(tmp_path / "m.credibly")
    model = cr.load(tmp_path / "m.credibly")
    for each in (model, model.baseline_):
        assert np.std(each.predict(X[240:]) - beta[240:]) < 0.4 * beta.std()
    cubes = np.array(X[240:244])
    turned = np.roll(cubes.swapaxes(1, 3)[:, :, ::-1], 5, axis=2)
    assert model.predict(turned) == pytest.approx(model.predict(cubes), abs=1e-3)
    with pytest.raises(InputError, match="needs the line of sight along axis 1, not 2"):
        model.predict(Fields(cubes, line_of_sight=2))


def test_a_model_with_a_mask_sees_nothing_behind_it(tmp_path):
    data = gaussian(100)
    seen = cosmo.observe(data, mask=MASK)
    cr.fit_dataset(cr.NeuralRegressor(**QUICK), seen).save(tmp_path / "m.credibly")
    model = cr.load(tmp_path / "m.credibly")
    assert np.array_equal(model.coder_.geometry.mask.observed, MASK)
    masked = model.predict(seen.X[:20])
    assert np.std(masked - data.y[:20].to_numpy()) < 0.1
    assert model.predict(np.where(MASK, data.X[:20], 1e3)) == pytest.approx(masked, abs=1e-5)
    with pytest.raises(InputError, match="cube 0 has another mask"):
        model.predict(np.array(seen.X[:2]) * MASK[::-1])
    with pytest.raises(InputError, match="learned no line of sight"):
        model.predict(Fields(np.array(seen.X[:2]), line_of_sight=2))


def test_the_resnet_keeps_a_declared_line_of_sight_and_a_small_mask_in_place():
    def symmetries(data):
        return VoxelCoder.fit(data.X, data.y.to_numpy(), np.arange(20), {}).symmetries

    assert symmetries(gaussian(20)).line_of_sight is None
    assert symmetries(gaussian(20, line_of_sight=0)).line_of_sight == 0
    hole = np.arange(N**3).reshape(N, N, N) != 700
    assert symmetries(gaussian(20)).homogeneous
    assert not symmetries(cosmo.observe(gaussian(20), mask=hole)).homogeneous


def test_the_empty_cells_of_sparse_counts_are_no_mask():
    rng = np.random.default_rng(0)
    assert Mask.of(np.float32(rng.poisson(0.1, (16, 1, N, N, N)))) is None
    dense = Mask.of(np.float32(rng.poisson(3, (16, 1, N, N, N)) * MASK))
    assert np.array_equal(dense.observed, MASK) and dense.fill is None
