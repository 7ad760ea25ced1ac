import pickle

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.utils.estimator_checks import parametrize_with_checks

import credibly as cr
from credibly.nn.training import Trainer
from tests.synthetic import table

QUICK = {"epochs": 3, "members": 2, "width": 8, "folds": 0, "random_state": 0}


@pytest.mark.parametrize("options", [{}, {"weights": "mnf", "head": "gaussian", "members": 1}])
def test_linear_gaussian_density_is_near_exact(options):
    rng = np.random.default_rng(0)
    mixing, theta = rng.normal(size=(3, 6)), rng.normal(size=(9000, 3))
    X = theta @ mixing + rng.normal(size=(9000, 6))
    cov = np.linalg.inv(np.eye(3) + mixing @ mixing.T)
    exact = stats.multivariate_normal(cov=cov).logpdf(theta - X @ mixing.T @ cov)
    model = cr.NeuralRegressor(random_state=0, **options).fit(X[:5000], theta[:5000])
    gap = exact[5000:] - model.predict_posterior(X[5000:]).log_prob(theta[5000:])
    assert abs(gap.mean()) < 0.04


@pytest.mark.parametrize("head", ["gaussian", "mixture", "flow"])
@pytest.mark.parametrize("weights", ["mnf", "flipout", "mean-field", "point"])
def test_every_combination(weights, head, tmp_path):
    X, y = table(60)
    options = {"bounds": {"b": (0, 1)}, "bayesian": "all", "draws": 4, **QUICK}
    model = cr.NeuralRegressor("mlp", weights, head, **options).fit(X, y)
    post = model.predict_posterior(X[:4])
    assert post.names == ["a", "b"]
    np.testing.assert_allclose(post.cov, post.aleatoric + post.epistemic)
    assert (np.abs(post.sample(200, seed=0)[..., 1] - 0.5) <= 0.5).all()

    alone = model.predict_posterior(X.iloc[[2]])
    np.testing.assert_allclose(alone.cov, post.cov[[2]], rtol=1e-9)
    model.save(tmp_path / "m")
    for again in (cr.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(
            again.predict_posterior(X[:4]).log_prob(y[:4]), post.log_prob(y[:4])
        )


@pytest.mark.parametrize("weights", ["mnf", "flipout", "mean-field"])
def test_epistemic_share_halves_with_more_rows(weights):
    def share(n):
        X, y = table(n)
        model = cr.NeuralRegressor(weights=weights, members=1, folds=0, random_state=0).fit(X, y.a)
        post = model.predict_posterior(table(200, seed=1)[0])
        return np.mean(post.epistemic / post.cov)

    assert share(4000) < share(150) / 2


def test_one_point_network_has_no_epistemic_share():
    X, y = table(40)
    model = cr.NeuralRegressor(weights="point", **QUICK | {"members": 1}).fit(X, y)
    assert not hasattr(model.predict_posterior(X), "epistemic")
    with pytest.raises(cr.UnavailableError):
        model.elbo(X, y)


def test_elbo_is_below_the_log_likelihood_and_in_user_units():
    X, y = table(100)
    options = {"weights": "mean-field", "recalibrate": False, **QUICK}
    model, tenfold = (cr.NeuralRegressor(**options).fit(X, unit * y.a) for unit in (1, 10))
    assert model.elbo(X, y.a) < model.predict_posterior(X).log_prob(y.a).mean()
    assert tenfold.elbo(X, 10 * y.a) == pytest.approx(model.elbo(X, y.a) - np.log(10), abs=1e-3)


def test_shuffled_labels_do_not_beat_the_prior():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2500, 5)), rng.uniform(size=2500)
    model = cr.NeuralRegressor(bounds={"y": (0, 1)}, random_state=0).fit(X[:500], y[:500])
    post = model.predict_posterior(X[500:])
    assert np.mean((post.mean[:, 0] - y[500:]) ** 2) == pytest.approx(1 / 12, rel=0.08)
    assert -0.08 < model.score(X[500:], y[500:]) < 0.005
    assert -0.08 < post.log_prob(y[500:]).mean() < 0.005


def test_sample_weights_tilt_the_distribution():
    y = np.random.default_rng(0).normal(size=2000)
    model = cr.NeuralRegressor(**QUICK | {"epochs": 15}).fit(
        np.zeros((2000, 1)), y, 1 + 3 * (y > 0)
    )
    assert model.predict_posterior([[0]]).cdf([0]).item() == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize("law", [stats.cauchy(), stats.lognorm(2.5)])
def test_heavy_tails(law):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(3000, 1))
    model = cr.NeuralRegressor(**QUICK | {"epochs": 30}).fit(X, 5 * X[:, 0] + law.rvs(3000, rng))
    levels = [0.025, 0.25, 0.5, 0.75, 0.975]
    quantiles = model.predict_posterior([[0.5]]).quantile(levels).ravel()
    np.testing.assert_allclose(law.cdf(quantiles - 2.5), levels, atol=0.06)


def test_one_wild_validation_row_widens_nothing():
    X, y = table(1000)
    y.loc[0, "a"] = 1e6
    model = cr.NeuralRegressor(**QUICK | {"epochs": 15}).fit(X, y.a, validation=range(200))
    assert np.median(model.predict_posterior(X).std) == pytest.approx(0.3, rel=0.2)


def test_folds_widen_an_overfitted_network():
    def coverage(**options):
        rng = np.random.default_rng(0)
        X, y = rng.normal(size=(1100, 10)), rng.normal(size=1100)
        model = cr.NeuralRegressor(preset="polar", weights="point", width=32, epochs=150, **options)
        model.set_params(head="gaussian", warm_up=150, random_state=0).fit(X[:100], y[:100])
        return np.mean(np.abs(model.predict_posterior(X[100:]).cdf(y[100:]) - 0.5) < 0.45)

    assert coverage() < 0.75
    assert coverage(recalibrate=True) > 0.85


def test_exact_zeros_do_not_narrow_the_rest():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 1))
    y = np.maximum(X[:, 0] + 0.3 * rng.normal(size=4000), 0)
    model = cr.NeuralRegressor(**QUICK | {"epochs": 40, "folds": 2}).fit(X[:1000], y[:1000])
    far = 1000 + np.flatnonzero(X[1000:, 0] > 1)
    covered = np.abs(model.predict_posterior(X[far]).cdf(y[far]) - 0.5) < 0.34
    assert covered.mean() == pytest.approx(0.68, abs=0.08)


def test_options_reach_the_network():
    options = {"bayesian": "all", "depth": 1, "flow_depth": 3, "flow_width": 7, **QUICK}
    torch.set_default_dtype(torch.float64)
    try:
        layers = cr.NeuralRegressor(**options).fit(*table(30)).network_.layers
    finally:
        torch.set_default_dtype(torch.float32)
    assert [[s.hidden.out_features for s in each.q_flow.steps] for each in layers] == [[7] * 3] * 2


def test_units_and_offsets_do_no_harm():
    X, y = table(80)
    model = cr.NeuralRegressor(bounds=dict.fromkeys(y, (None, None)), **QUICK)
    plain = model.fit(X, y).predict_posterior(X)
    moved = X * [1e-30, 1e3] + [0, 1e9]
    scaled = model.fit(moved, 1e-9 * y + 1e-3).predict_posterior(moved)
    np.testing.assert_allclose((scaled.mean - 1e-3) * 1e9, plain.mean, atol=2e-3)
    np.testing.assert_allclose(scaled.std * 1e9, plain.std, rtol=0.03)


def test_an_interrupted_fit_resumes_to_the_same_model(tmp_path, monkeypatch):
    X, y = table(60)
    options = QUICK | {"weights": "mnf", "epochs": 6, "depth": 0}
    whole = cr.NeuralRegressor(**options).fit(X, y)
    monkeypatch.setattr("credibly.estimators.neural.checkpoints.INTERVAL", -1)
    run_epoch, calls = Trainer.run_epoch, []

    def fourth_fails(*arguments):
        calls.append(run_epoch(*arguments))
        if len(calls) == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "run_epoch", fourth_fails)
    model = cr.NeuralRegressor(checkpoint=tmp_path, **options)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    np.testing.assert_array_equal(model.fit(X, y).predict(X), whole.predict(X))
    assert len(calls) == 4 + 3
    model.fit(X.assign(u=X.u**3), y)  # other data must not pick that checkpoint up
    assert len(calls) == 4 + 3 + 6


@pytest.mark.parametrize(
    ("options", "change", "cause"),
    [
        ({}, lambda X, y: (X, y[:-1]), "X has 30 examples but y has 29"),
        ({}, lambda X, y: (X, y.assign(b=y.b.mask(y.index == 4))), "target b in row 5"),
        ({}, lambda X, y: (X.assign(u=np.inf), y), r"'u', index \d+: 'inf'"),
        ({}, lambda X, y: (X.assign(u=[*range(29), "oops"]), y), "'u', index 29: 'oops'"),
        ({}, lambda X, y: (X[:3], y[:3]), "at least 5"),
        ({"bounds": {"a": (0, None)}}, None, "outside its bounds"),
        ({"bounds": {"c": (0, 1)}}, None, "'c', but the targets are a, b"),
        ({"bounds": {"b": (1, 0)}}, None, "low < high"),
        ({"weights": "dropout"}, None, "unknown weights 'dropout'"),
        ({"recalibrate": "no"}, None, "true or false"),
        ({"random_state": "x"}, None, "seed"),
        ({"members": 0}, None, "members must be"),
        ({"encoder": "resnet18"}, None, "needs fields"),
        ({"encoder": "spectrum"}, None, "positive power"),
        ({"device": "abacus"}, None, "abacus"),
    ],
)
def test_bad_input_names_its_cause(options, change, cause):
    X, y = table(30) if change is None else change(*table(30))
    with pytest.raises(cr.InputError, match=cause):
        cr.NeuralRegressor(**options).fit(X, y)


@parametrize_with_checks(
    [cr.NeuralRegressor(members=2, epochs=6, width=16, components=2, folds=0)],
    expected_failed_checks=lambda model: {
        f"check_sample_weight_equivalence_on_{kind}_data": "random fits are tested statistically"
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("width", "threads"), [(8, 1), (1024, 2)])
def test_a_small_network_trains_on_one_thread(width, threads, monkeypatch):
    seen, before, run_epoch = set(), torch.get_num_threads(), Trainer.run_epoch
    monkeypatch.setattr("credibly.runtime.threads.cores", lambda: 2)
    monkeypatch.setattr(
        Trainer, "run_epoch", lambda *a: seen.add(torch.get_num_threads()) or run_epoch(*a)
    )
    torch.set_num_threads(2)
    try:
        cr.NeuralRegressor(preset="polar", width=width, depth=1, epochs=1).fit(*table(60))
        assert (seen, torch.get_num_threads()) == ({threads}, 2)
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("targets", [1, 2])
def test_a_flow_on_counts_is_recalibrated(targets):
    """A network that has memorised few rows is far too narrow on others."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, 30)), rng.poisson(6, (120, targets))
    options = {"members": 1, "depth": 0, "epochs": 60, "schedule": "plateau", "folds": 1}
    model = cr.NeuralRegressor(head="flow", random_state=0, **options).fit(X, y)
    rows = len(model.validation_rows_) + model.training_size_ // 4
    assert (abs(model.targets_.widen / (1 + 2 / rows) - 1) > 0.03).all()
