"""Targets and inputs as they are: zeros, counts, censoring, decades, bounds and wide tables."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from scipy.special import expit

import credibly as cr
from credibly.cli import main
from credibly.estimators.examples import Examples
from credibly.estimators.links import find_links

both = pytest.mark.parametrize("kind", [cr.NeuralRegressor, cr.DDRRegressor])


def fitted(kind, X, y, rows=2000, censored=None, **options):
    """The model of the first rows, and its posterior for the others."""
    if kind is cr.NeuralRegressor:
        options = {"members": 4, "folds": 0, **options}
    model = kind(random_state=0, **options).fit(X[:rows], y[:rows], censored=censored)
    return model, model.predict_posterior(X[rows:])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@both
def test_exact_zeros_are_a_point_mass(kind, rng, tmp_path):
    X = rng.normal(size=(3000, 2))
    chance = expit(X[:, 0] - 0.8)
    y = (rng.random(3000) < chance) * rng.lognormal(0.5 * X[:, 1], 0.5)
    model, post = fitted(kind, X, y)
    assert np.abs(1 - post.cdf(0)[:, 0] - chance[2000:]).mean() < 0.04
    assert np.exp(post.log_prob(0)) == pytest.approx(post.cdf(0)[:, 0], abs=1e-5)
    low, high = post.interval(0.95)
    held = np.mean((low[:, 0] <= y[2000:]) & (y[2000:] <= high[:, 0]))
    scores = cr.diagnostics.evaluate(post, y[2000:])
    assert scores["coverage_95"]["y"].value == pytest.approx(held) and held > 0.95
    assert post.sample(50, 0).min() == 0 and "point masses at 0" in model.target_notes_[0]
    model.save(tmp_path / "m")
    again = cr.load(tmp_path / "m").predict_posterior(X[2000:])
    np.testing.assert_allclose(again.cdf(0), post.cdf(0))


@both
def test_ratings_are_discrete_unless_overruled(kind, rng):
    X = rng.normal(size=(2500, 2))
    y = np.clip(np.round(3 + X[:, 0] + rng.normal(size=2500)), 1, 5)
    post = fitted(kind, X, y)[1]
    edges = np.array([-np.inf, 1.5, 2.5, 3.5, 4.5, np.inf])
    exact = np.diff(stats.norm.cdf(edges - 3 - X[2000:, :1]))
    found = np.exp([post.log_prob(value) for value in range(1, 6)]).T
    assert found.sum(axis=1) == pytest.approx(1, abs=1e-4) and np.abs(found - exact).mean() < 0.025
    assert set(post.sample(20, 0).ravel()) == {1, 2, 3, 4, 5}
    smooth = fitted(kind, X[:210], y, 200, discrete=False)[1]
    assert len(set(smooth.sample(20, 0).ravel())) > 100


@both
def test_rare_large_values_keep_their_share_of_the_mean(kind, rng):
    X = rng.normal(size=(5000, 3))
    y = (rng.random(5000) < 0.02 * np.exp(X[:, 0] / 2 - 0.125)) * rng.lognormal(8, 1, 5000)
    assert fitted(kind, X, y, 4000)[1].mean.mean() == pytest.approx(y[:4000].mean(), rel=0.25)


@both
def test_the_mean_and_the_spread_are_right_over_eight_decades(kind, rng):
    logs = rng.uniform(-4, 4, 2500)
    x = 10 ** (logs + 0.1 * rng.normal(size=2500))
    post, inner = fitted(kind, x[:, None], 10**logs)[1], np.abs(np.log10(x[2000:])) < 3.7
    exact = stats.lognorm(0.1 * np.log(10), scale=x[2000:][inner])
    assert post.mean[inner, 0] == pytest.approx(exact.mean(), rel=0.15)
    assert post.std[inner, 0] == pytest.approx(exact.std(), rel=0.35)


@both
def test_censored_times_give_the_uncensored_distribution(kind, rng):
    X = rng.normal(size=(2500, 2))
    times, ends = rng.lognormal(0.7 * X[:, 0], 0.5), rng.exponential(3, 2500)
    post = fitted(kind, X, np.minimum(times, ends), censored=(times > ends)[:2000])[1]
    assert np.log(post.quantile([0.5])[:, 0, 0]).mean() == pytest.approx(
        0.7 * X[2000:, 0].mean(), abs=0.06
    )
    best = stats.lognorm(0.5, scale=np.exp(0.7 * X[2000:, 0])).logpdf(times[2000:]).mean()
    assert post.log_prob(times[2000:]).mean() > best - 0.07


def test_the_command_line_takes_a_column_of_events(rng, tmp_path):
    x = rng.normal(size=1500)
    times, ends = rng.lognormal(0.7 * x, 0.5), rng.exponential(2, 1500)
    status = np.where(times > ends, "alive", "dead")
    table = pd.DataFrame({"x": x, "time": np.minimum(times, ends), "status": status})
    table.to_csv(tmp_path / "t.csv", index=False)
    options = ["--target=time", "--censored=status=alive", "--method=ddr", f"--out={tmp_path}/m"]
    with pytest.raises(SystemExit, match="0"):
        main(["fit", str(tmp_path / "t.csv"), *options])
    model = cr.load(tmp_path / "m")
    assert list(model.feature_names_in_) == ["x"]
    median = model.predict_posterior(pd.DataFrame({"x": [0.0, 1.0]})).quantile([0.5]).ravel()
    assert median == pytest.approx([1, np.exp(0.7)], rel=0.12)


def test_a_filled_box_is_found_and_the_density_is_right_on_its_edge(rng):
    y = rng.uniform(0.6, 1, 3004)
    x = np.append(y[:3000] + 0.1 * rng.normal(size=3000), [0.55, 0.6, 0.65, 0.7])
    post = fitted(cr.NeuralRegressor, x[:, None], y, 3000)[1]
    exact = stats.truncnorm((0.6 - x[3000:]) / 0.1, (1 - x[3000:]) / 0.1, x[3000:], 0.1)
    assert post.bounds == {"y": (0.6, 1.0)}
    assert np.exp(post.log_prob(0.6)) == pytest.approx(exact.pdf(0.6), rel=0.35)


@pytest.mark.parametrize("law", [stats.norm(), stats.t(3), stats.triang(0.5, -1, 2)])
def test_values_that_thin_out_get_no_bounds(law):
    for seed in range(10):
        y = law.rvs(400, random_state=seed)
        examples = Examples(y[:, None], np.ones(400), None)
        assert find_links(examples, examples.used, np.empty((400, 0)), ["y"], None, None)[
            0
        ].limits == (-np.inf, np.inf)


def test_sixty_targets_fit(rng):
    X = rng.normal(size=(400, 10))
    y = X @ rng.normal(size=(10, 60)) + rng.normal(size=(400, 60)) @ rng.normal(size=(60, 60)) / 8
    low, high = fitted(cr.NeuralRegressor, X, y, 300)[1].interval(0.95)
    assert np.mean((low < y[300:]) & (y[300:] < high)) == pytest.approx(0.96, abs=0.03)
    assert np.mean(high - low) < 5.5


def test_small_counts_are_told_apart_among_inputs_over_six_decades(rng):
    logs = rng.uniform(0, 6, 3000)
    X = rng.poisson(10 ** logs[:, None], (3000, 2))
    post = fitted(cr.NeuralRegressor, X, logs)[1]
    ratio = post.std[:, 0] * np.log(10) * np.sqrt(X[2000:].sum(axis=1) + 1)
    assert np.median(ratio[logs[2000:] < 3]) == pytest.approx(1, abs=0.25)


def test_hundreds_of_noisy_summaries_are_compressed(rng):
    theta, slopes = rng.normal(size=(1000, 2)), rng.normal(size=(2, 60))
    shared = rng.normal(size=(1000, 3)) @ rng.normal(size=(3, 60))
    X = np.hstack(
        [theta @ slopes + shared + rng.normal(size=(1000, 60)), rng.normal(size=(1000, 140))]
    )
    post = fitted(cr.NeuralRegressor, X, theta, 800)[1]
    assert np.sqrt(np.mean((post.mean - theta[800:]) ** 2)) < 1.25 / np.sqrt(55)


@pytest.mark.parametrize("own", [True, False])
def test_series_are_no_fields(own, rng, tmp_path):
    y = rng.normal(size=500)
    X = y[:, None, None] * np.linspace(0, 1, 50) + rng.normal(size=(500, 2, 50))
    encoder = torch.nn.Sequential(torch.nn.Conv1d(2, 4, 10, 10), torch.nn.Flatten())
    options = {"encoder": encoder, "members": 1} if own else {}
    model, post = fitted(cr.NeuralRegressor, X, y, 400, **options)
    assert np.std(post.mean[:, 0] - y[400:]) < 0.3
    model.save(tmp_path / "m")
    again = cr.load(tmp_path / "m", **({"encoder": encoder} if own else {}))
    np.testing.assert_allclose(again.predict(X[400:]), post.mean[:, 0], atol=1e-6)
