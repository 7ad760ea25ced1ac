"""What users report of other tools for posteriors, and what must hold here instead."""

# ruff: noqa: NPY002
import pickle
import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open
from scipy import stats

import credibly as cr
from credibly.data import Fields
from credibly.errors import TrainingError
from credibly.estimators.neural.predictive import Predictive
from credibly.nn import training
from tests.synthetic import table

QUICK = {"epochs": 3, "members": 2, "width": 8, "folds": 0, "random_state": 0}


@pytest.fixture(scope="module")
def model():
    X, y = table(300)
    options = QUICK | {"weights": "mnf", "bounds": {"sigma_8": (0, 1)}}
    return cr.NeuralRegressor(**options).fit(X, y.rename(columns={"b": "sigma_8"}))


@pytest.fixture(scope="module")
def maps():
    """Two channels of very different sizes. The left half of each map is the higher."""
    noise = np.random.default_rng(0).normal(size=(30, 2, 16, 16))
    return (noise + 3 * (np.arange(16) < 8) - 5) * np.array([1, 1e6])[:, None, None]


@pytest.fixture(scope="module")
def resnet(maps):
    options = QUICK | {"members": 1, "width": 2, "batch_size": 8, "device": "cpu"}
    return cr.NeuralRegressor("resnet18", **options).fit(maps, maps[:, 0].std(axis=(1, 2)))


def test_the_objective_does_not_depend_on_the_batch_size():
    """With no learning, an epoch's mean loss is the negative ELBO, which is mostly the KL."""
    options = QUICK | {"weights": "mean-field", "learning_rate": 1e-12, "warm_up": 0, "depth": 0}
    X, y = table(50)
    for batch_size in (4, 40):
        fitted = cr.NeuralRegressor(batch_size=batch_size, **options).fit(
            X, y.a, validation=range(10)
        )
        loss = np.mean([epoch["loss"] for epoch in fitted.history_])
        kl = cr.nn.kl_divergence(fitted.network_).item() / 2 / 40
        assert kl > loss / 2
        assert loss == pytest.approx(-fitted.elbo(X[10:], y.a[10:]), abs=0.1 * kl)


def test_samples_stay_within_bounds_when_the_input_points_far_outside(model):
    draws = model.predict_posterior([[0, 1e9], [0, -1e9]]).sample(5000, seed=0)[..., 1]
    assert draws.shape == (2, 5000)
    assert ((draws >= 0) & (draws <= 1)).all()


@pytest.mark.parametrize("head", ["mixture", "flow"])
@pytest.mark.parametrize("bounds", [(0, 50), (0, None), (None, 50)])
def test_density_integrates_to_one_after_bounds_and_recalibration(bounds, head):
    X, y = table(80)
    model = cr.NeuralRegressor(head=head, bounds={"b": bounds}, **QUICK).fit(X, 50 * y.b)
    model.targets_ = replace(model.targets_, widen=np.ones(1), tail=np.zeros(1))
    plain = model.predict_posterior(X[:1])
    model.targets_ = replace(model.targets_, widen=np.array([0.6]), tail=np.array([0.4]))
    post = model.predict_posterior(X[:1])
    edges = post.quantile(stats.norm.cdf(np.linspace(-3.3, 3.3, 800)))[0, :, 0]
    density = np.exp(post.log_prob(((edges[1:] + edges[:-1]) / 2).reshape(1, -1, 1)))[0]
    assert np.ptp(post.interval(0.5)) < 0.97 * np.ptp(plain.interval(0.5))
    assert density @ np.diff(edges) == pytest.approx(1, abs=0.005)


def gaussian_samples(bias=0.0, width=1.0, unit=1.0, informed=1.0):
    """Samples of y given x, where both x and y − x are standard normal; and the true y."""
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 400, 1))
    draws = informed * x + bias + width * rng.normal(size=(400, 200))
    return cr.Posterior.from_samples(unit * draws, ["y"]), unit * (x + noise)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"bias": 0.4, "unit": 1e-9}, "too high"),
        ({"width": 0.7}, "too narrow"),
        ({"width": 1.4, "unit": 1e9}, "too wide"),
    ],
)
def test_a_wrong_posterior_fails(change, fault):
    verdict = cr.evaluate(*gaussian_samples(**change)).verdict
    assert verdict.trusted is False
    assert fault in verdict.faults["y"]


def test_another_tools_samples_are_scored_and_the_prior_gains_nothing():
    right, prior = (
        cr.evaluate(*gaussian_samples(**change))
        for change in ({}, {"informed": 0, "width": 2**0.5})
    )
    assert right.verdict.trusted
    assert "too" not in str(prior.verdict.faults)
    assert right["information_gain"].value == pytest.approx(np.log(2) / 2, abs=0.1)
    assert prior["information_gain"].value == pytest.approx(0, abs=0.07)


def test_every_prediction_says_whether_its_input_is_unlike_the_training_data(model):
    assert model.predict_posterior([[0, 0], [0, 9]]).to_frame().novel.tolist() == [False, True]
    assert model.predict_posterior(table(2000, seed=1)[0]).novel.mean() < 0.03


def test_validation_rows_do_not_reach_scaling_or_training():
    X, y = table(50)
    options = QUICK | {"epochs": 1, "depth": 0, "recalibrate": False}
    options["bounds"] = dict.fromkeys(y, (None, None))  # found ones must hold for every row
    clean = cr.NeuralRegressor(**options).fit(X, y, validation=range(10)).predict(X)
    far = np.where(np.arange(50) < 10, 7, 0)[:, None]
    moved = cr.NeuralRegressor(**options).fit(X + far, y + far, validation=range(10)).predict(X)
    np.testing.assert_array_equal(clean, moved)


def test_a_row_depends_on_neither_its_batch_nor_its_position(model, resnet, maps):
    for fitted, X in ((model, table(30)[0].to_numpy()), (resnet, maps)):
        whole = fitted.predict_posterior(X)
        for rows in ([7], [29, 7, 7, 0]):
            part = fitted.predict_posterior(X[rows])
            np.testing.assert_allclose(part.mean, whole.mean[rows], rtol=1e-5)
            np.testing.assert_allclose(part.cov, whole.cov[rows], rtol=1e-4)


def test_gaps_categories_constants_and_column_order():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kind": rng.choice(["p", "q"], 400), "x": rng.normal(size=400), "one": 1.0})
    X["id"], gap = [f"row{i}" for i in range(400)], rng.uniform(size=400) < 0.3
    y = 3 * (X.kind == "q") + 5 * gap + rng.normal(0, 0.3, 400)
    model = cr.NeuralRegressor(**QUICK | {"epochs": 30}).fit(X.assign(x=X.x.mask(gap)), y)
    new = pd.DataFrame(
        {"x": [0, None, 0], "one": 99, "id": "z", "kind": ["q", "p", "new"], "more": 0}
    )
    mean = model.predict(new)
    np.testing.assert_allclose(mean[:2], [3, 5], atol=0.25)
    assert -1 < mean[2] < 4
    usual = X[:2].assign(x=0.0, kind=["q", "new"])
    assert model.predict_posterior(usual).novel.tolist() == [False, True]
    with pytest.raises(cr.InputError, match="'kind'"):
        model.predict(new.drop(columns="kind"))


def test_a_field_has_one_mean_and_scale_for_each_channel(resnet, maps):
    seen = resnet.coder_.code(Fields(maps)).batch(np.arange(30))
    mean, spread = (f(maps, axis=(0, 2, 3), keepdims=True) for f in (np.mean, np.std))
    np.testing.assert_allclose(seen, (maps - mean) / spread, atol=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_wild_data_and_a_wild_rate_give_numbers(seed):
    values = np.random.default_rng(seed).standard_cauchy((60, 3)) ** 3
    options = QUICK | {"weights": "mnf", "learning_rate": 1.0, "random_state": seed}
    fitted = cr.NeuralRegressor(**options).fit(values[:, :2], values[:, 2])
    post = fitted.predict_posterior(values[:, :2])
    assert np.isfinite(post.log_prob(values[:, 2])).all()
    assert np.isfinite(post.quantile(0.5)).all()


def test_a_loss_that_is_no_number_is_an_error_and_leaves_no_model(monkeypatch):
    loss = training.negative_elbo
    monkeypatch.setattr(training, "negative_elbo", lambda *a, **k: loss(*a, **k) * torch.nan)
    model = cr.NeuralRegressor(**QUICK)
    with pytest.raises(TrainingError, match="epoch 1"):
        model.fit(*table(30))
    assert not hasattr(model, "network_")


def test_no_row_is_dropped_unsaid(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,1\n,2\n,\n4,4\n")
    data = cr.read_dataset(tmp_path / "t.csv", "y")
    assert data.y.y.tolist() == [1, 2, 4]
    assert data.notes == ("Skipped 1 empty row(s), the first on line 4.",)
    X, y = table(30)
    with pytest.raises(cr.InputError, match="target b in row 5"):
        cr.NeuralRegressor().fit(X, y.assign(b=y.b.mask(y.index == 4)))


def test_a_model_file_has_a_version_and_no_pickle_class_or_device(resnet, maps, tmp_path):
    resnet.save(tmp_path / "m")
    with safe_open(tmp_path / "m", "numpy") as file:
        header = file.metadata()
        assert {file.get_tensor(name).dtype.kind for name in file.keys()} <= set("fi")  # noqa: SIM118
    assert header["format"] == "3"
    assert not any(
        word in header["credibly"] for word in ("credibly.", "torch", "cpu", "Regressor")
    )
    loaded = cr.load(tmp_path / "m", device="cpu")
    np.testing.assert_array_equal(loaded.predict(maps), resnet.predict(maps))


def test_fields_stream_and_the_encoder_runs_once_an_input(maps, tmp_path, monkeypatch):
    np.save(tmp_path / "maps.npy", maps)
    monkeypatch.setattr(Fields, "__array__", lambda *a, **k: pytest.fail("read all at once"))
    fields, batches = Fields(tmp_path / "maps.npy"), []
    fitted = cr.NeuralRegressor("resnet18", epochs=1, width=2, batch_size=8).fit(fields, range(30))
    fitted.network_.encoders[0].register_forward_hook(lambda *call: batches.append(len(call[2])))
    post = fitted.predict_posterior(fields)
    assert post.std.shape == post.interval()[0].shape == (30, 1)
    assert (sum(batches), max(batches)) == (30, 8)


def test_predictions_go_in_chunks(model, monkeypatch):
    outputs, sizes = Predictive.outputs, []
    monkeypatch.setattr(Predictive, "outputs", lambda *a: sizes.append(len(a[1])) or outputs(*a))
    assert model.predict_posterior(table(4000)[0]).log_prob(np.full((4000, 2), 0.5)).size == 4000
    assert sum(sizes) == 4000
    assert max(sizes) <= 2000


def test_one_seed_fixes_everything_and_global_generators_are_left_alone():
    def states():
        return pickle.dumps(
            (random.getstate(), np.random.get_state(), torch.get_rng_state().tolist())
        )

    X, y = table(50)
    before = states()
    first, same, other, _ = (
        cr.NeuralRegressor(weights="mnf", **QUICK | {"random_state": seed}).fit(X, y).predict(X)
        for seed in (0, 0, 1, None)
    )
    assert states() == before
    np.testing.assert_array_equal(first, same)
    assert not np.allclose(first, other)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:getdist")
def test_the_export_has_names_labels_and_ranges(model):
    chain = model.predict_posterior([[0, 3]]).to_getdist(0, 500)
    assert chain.getParamNames().list() == ["a", "sigma_8"]
    assert chain.getParamNames().names[1].label == r"\sigma_8"
    assert (chain.getLower("sigma_8"), chain.getUpper("sigma_8")) == (0, 1)
