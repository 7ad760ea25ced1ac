"""KARegressor, MeanVarianceRegressor and DDRRegressor on problems whose answers are known."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import check_grad
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import credibly as cr
from credibly.data.problems import PROBLEMS, polar
from credibly.diagnostics.agreement import agreement
from credibly.estimators.bagging.smoothing import PRIOR_MEAN, KernelLayout
from credibly.report import plot_ka_functions

KINDS = [cr.MeanVarianceRegressor, cr.DDRRegressor]


def scores(model, problem):
    new = problem.data(100, seed=201)[0]
    post = model.fit(*problem.data(10_000, seed=200)).predict_posterior(new)
    return agreement(post, partial(problem.sample, new))


def coverage(post, y, level=0.9):
    return np.mean(np.abs(post.cdf(y) - 0.5) < level / 2)


def test_ka_learns_the_deterministic_generator():
    X, y = polar(0).data(12_000, seed=200)
    model = cr.KARegressor(random_state=0).fit(X[:10_000], y[:10_000])
    assert np.sqrt(np.mean((model.predict(X[10_000:]) - y[10_000:]) ** 2)) < 0.006 * np.ptp(y)
    edge, beyond = X[:5].copy(), X[:5].copy()
    edge[:, 2], beyond[:, 2] = 2, 50
    np.testing.assert_array_equal(model.predict(edge), model.predict(beyond))


def test_ka_does_not_learn_noise():
    rng = np.random.default_rng(0)
    X, y = rng.random((100, 20)), rng.normal(size=100)
    assert cr.KARegressor(random_state=0).fit(X, y).predict(X).std() < 0.2


def test_ka_finds_a_line_from_few_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 10))
    truth = X @ rng.normal(size=10)
    model = cr.KARegressor(random_state=0).fit(X[:100], truth[:100] + rng.normal(0, 0.1, 100))
    assert np.std(model.predict(X[100:]) - truth[100:]) < 0.08


def test_the_functions_add_up_to_the_model_and_are_drawn():
    X, y = PROBLEMS["smooth"].data(500, seed=0)
    table = pd.DataFrame(100 * X, columns=["a", "b", "c", "d", r"$\cost"])
    table.loc[0, "a"] = 1000
    model = cr.KARegressor(5, inner_nodes=9, outer_nodes=12, bags=1, random_state=0).fit(table, y)
    inner, offset, outer, total = model.functions()
    assert (model.inner_nodes_, model.outer_nodes_, outer.shape) == (9, 12, (12, 5))
    assert inner["b"][0][[0, -1]] == pytest.approx([table["b"].min(), table["b"].max()])
    assert inner["a"][0][-1] == pytest.approx(1000)
    table = table[table["a"] < inner["a"][0][-5]]  # where the coding of "a" is linear
    for q in range(5):
        u = sum(np.interp(table[name], nodes, phi[:, q]) for name, (nodes, phi) in inner.items())
        total = total + np.interp(offset[q] + u, np.linspace(0, 1, 12), outer[:, q])
    assert total == pytest.approx(model.predict(table), abs=1e-4)
    figure = plot_ka_functions(model)
    figure.draw_without_rendering()
    np.testing.assert_array_equal(figure.axes[5].lines[0].get_ydata(), outer[:, 0])


def test_two_models_find_the_mean_and_the_variance():
    found = scores(cr.MeanVarianceRegressor(random_state=0), PROBLEMS["multimodal"])
    assert found.r_mean > 0.99 and found.r_var > 0.96


def test_ddr_finds_the_shape_and_medians_beat_the_published_rule():
    median, mean = (
        scores(cr.DDRRegressor(split=split, random_state=0), PROBLEMS["multimodal"])
        for split in ("median", "mean")
    )
    assert median.kl < 0.025 and median.w1 < 0.065 and mean.w1 > 1.3 * median.w1


@pytest.mark.parametrize("kind", KINDS)
def test_few_rows_widen_the_intervals(kind):
    problem = PROBLEMS["smooth"]
    X, y = problem.data(1000, seed=0)
    few = [
        kind(random_state=s).fit(*problem.data(50, s + 1)).predict_posterior(X) for s in range(8)
    ]
    many = kind(random_state=0).fit(*problem.data(5000, seed=9)).predict_posterior(X)
    assert np.mean([coverage(post, y) for post in few]) == pytest.approx(0.9, abs=0.04)
    assert coverage(many, y) == pytest.approx(0.9, abs=0.03)
    assert np.mean([post.std for post in few]) > 1.3 * many.std.mean()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("member", [LinearRegression(), DecisionTreeRegressor()])
def test_rigid_and_memorising_members_are_calibrated(kind, member):
    rng = np.random.default_rng(0)
    X = rng.random((3000, 2))
    y = 3 * X[:, 0] + rng.normal(size=3000)
    post = kind(member, bags=5, random_state=0).fit(X[:1000], y[:1000]).predict_posterior(X[1000:])
    assert 0.86 < coverage(post, y[1000:]) < 0.96


def test_ddr_has_tails():
    problem = PROBLEMS["heavy"]
    X, y = problem.data(4000, seed=1)
    post = cr.DDRRegressor(random_state=0).fit(*problem.data(4000, seed=0)).predict_posterior(X)
    assert coverage(post, y, 0.99) == pytest.approx(0.99, abs=0.007)
    truth = stats.t(2.5, np.sin(2 * np.pi * X[:, 0]) + 2 * X[:, 1], 0.1 + 0.4 * X[:, 2])
    assert np.mean(truth.logpdf(y) - post.log_prob(y)) < 0.08


@pytest.mark.parametrize("bounds", [None, {"y": (0, None)}])
def test_ddr_heaps_exact_zeros(bounds):
    problem = PROBLEMS["zeros"]
    X, y = problem.data(300, seed=1)
    model = cr.DDRRegressor(bounds=bounds, random_state=0).fit(*problem.data(4000, seed=0))
    post = model.predict_posterior(X)
    heap = post.cdf(0)
    assert np.abs(heap[:, 0] - (0.9 - 0.8 * X[:, 0])).mean() < 0.03
    assert post.log_prob(y).min() > -15


@pytest.mark.parametrize("kind", KINDS)
def test_a_bounded_density_integrates_to_one(kind):
    rng = np.random.default_rng(0)
    X = rng.random((1000, 1))
    y = rng.beta(2 + 6 * X[:, 0], 3)
    post = kind(bounds={"y": (0, 1)}, random_state=0).fit(X, y).predict_posterior([[0.1], [0.9]])
    grid = np.tile((np.arange(5000) + 0.5) / 5000, (2, 1))[..., None]
    assert np.exp(post.log_prob(grid)).mean(axis=1) == pytest.approx(1, abs=0.01)
    assert post.mean[:, 0] == pytest.approx([2.6 / 5.6, 7.4 / 10.4], abs=0.04)


def test_the_gradient_of_the_smoothing():
    rng = np.random.default_rng(0)
    shape = KernelLayout(np.sort(rng.normal(size=(50, 7))), unit=0.7)
    loss = partial(shape.loss, y=rng.standard_t(3, 50), weights=rng.random(50))
    theta = PRIOR_MEAN + rng.normal(0, 0.3, 9)
    assert check_grad(lambda t: loss(t)[0], lambda t: loss(t)[1], theta) < 1e-4
