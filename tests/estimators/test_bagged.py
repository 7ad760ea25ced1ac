"""The contract that KARegressor, MeanVarianceRegressor and DDRRegressor share."""

import subprocess
import sys
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import check_grad
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import ThreadpoolController

import credibly as cr
from credibly.data.problems import PROBLEMS
from credibly.estimators.bagging import base as bagged
from credibly.estimators.bagging import resorting, smoothing
from credibly.ka.bags import Bag, Bagging

KINDS = [cr.KARegressor, cr.MeanVarianceRegressor, cr.DDRRegressor]
X, Y = PROBLEMS["smooth"].data(300, seed=0)


def quick(kind, **options):
    if kind is cr.KARegressor:
        return kind(bags=5, effort=0.2, random_state=0, **options)
    return kind(cr.KARegressor(effort=0.2), bags=5, random_state=0, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_scikit_learns_checks(kind):
    reason = "a randomised fit weighs rows only statistically"
    failing = {f"check_sample_weight_equivalence_on_{X}_data": reason for X in ("dense", "sparse")}
    check_estimator(quick(kind), expected_failed_checks=failing, on_skip=None)


@pytest.mark.parametrize("kind", KINDS)
def test_weights_act_like_repeated_rows(kind):
    rng = np.random.default_rng(0)
    x, ones = rng.random((2000, 1)), rng.random(2000) < 0.5
    y = ones + rng.normal(0, 0.1, 2000)
    model = quick(kind).fit(x, y, np.where(ones, 4, 1))
    assert model.predict(x).mean() == pytest.approx(0.8, abs=0.04)
    if kind is not cr.KARegressor:
        assert model.predict_posterior(x).std.mean() == pytest.approx(np.sqrt(0.17), abs=0.04)


@pytest.mark.parametrize("kind", KINDS)
def test_rows_without_weight_change_nothing(kind):
    weights = np.arange(300) >= 30
    wild = np.where(weights[:, None], X, 1e3), np.where(weights, Y, -1e3)
    first, second = (quick(kind).fit(*data, weights).predict(X) for data in ((X, Y), wild))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("weight", [0.1, 1e308])
def test_equal_weights_are_no_weights(weight):
    plain, weighted = (quick(cr.KARegressor).fit(X, Y, w) for w in (None, np.full(300, weight)))
    np.testing.assert_array_equal(weighted.predict(X), plain.predict(X))


def test_weights_that_are_text_are_refused():
    with pytest.raises(cr.InputError, match=r"sample_weight must be numbers.*heavy"):
        quick(cr.KARegressor).fit(X, Y, ["heavy"] * 300)


@pytest.mark.parametrize("stray", [-999_999, 1e25])
@pytest.mark.parametrize("member", [cr.KARegressor(effort=0.2), Ridge()])
def test_a_few_stray_targets_do_not_spoil_ddr(member, stray):
    model = cr.DDRRegressor(member, bags=5, depth=2, random_state=0)
    new, spoilt = PROBLEMS["smooth"].data(500, seed=1), np.where(np.arange(300) < 2, stray, Y)
    fits = (
        model.fit(X, y).predict_posterior(new[0]).quantile([0.1, 0.5, 0.9]) for y in (Y, spoilt)
    )
    clean, found = (np.abs(each[..., 0] - new[1][:, None]).mean() for each in fits)
    assert found == pytest.approx(clean, rel=0.3)


@pytest.mark.parametrize("kind", [cr.KARegressor, cr.MeanVarianceRegressor])
def test_least_squares_refuses_a_mark_for_a_gap_but_keeps_rare_claims(kind):
    with pytest.raises(cr.InputError, match="row 1 is -999999"):
        quick(kind).fit(X, np.where(np.arange(300) < 2, -999_999, Y))
    claims = np.where(np.arange(300) % 60, 0, np.arange(300.0) + 1000)
    assert quick(kind).fit(X, claims).predict(X).mean() == pytest.approx(claims.mean(), rel=0.5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_target_that_would_overflow_is_refused_unless_it_has_no_weight(kind):
    filled = np.where(np.arange(300) == 6, 1e200, Y)
    with pytest.raises(cr.InputError, match=r"target y in row 7 is 1e\+200"):
        quick(kind).fit(X, filled)
    assert np.isfinite(quick(kind).fit(X, filled, filled < 1e200).predict(X)).all()


@pytest.mark.parametrize("kind", KINDS)
def test_gaps_and_categories_are_learned(kind):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(1000), "town": rng.choice(list("abc"), 1000), "one": 1})
    table.loc[::4, "x"] = np.nan
    truth = table["x"].fillna(3) + table["town"].map({"a": 0, "b": 2, "c": -1})
    model = quick(kind).fit(table, truth + rng.normal(0, 0.1, 1000))
    assert np.std(model.predict(table[["town", "one", "x"]]) - truth) < 0.08
    assert np.isfinite(model.predict(table[:3].assign(town="new", x=1e9))).all()


@pytest.mark.parametrize("kind", KINDS)
def test_threads_and_storage_keep_the_result(kind, tmp_path):
    options = {} if kind is cr.KARegressor else {"bounds": {"y": (-5, None)}}
    model = quick(kind, n_jobs=1, **options).fit(X, Y)
    model.save(tmp_path / "model")
    joblib.dump(model, tmp_path / "pickle")
    loaded = cr.load(tmp_path / "model")
    threaded = clone(loaded).set_params(n_jobs=2).fit(X, Y)
    for other in loaded, joblib.load(tmp_path / "pickle"), threaded:
        np.testing.assert_array_equal(other.predict(X), model.predict(X))


@pytest.mark.parametrize("kind", KINDS)
def test_a_constant_target_and_extreme_units(kind):
    assert quick(kind).fit(X, np.full(300, 7.0)).predict(X) == pytest.approx(7, abs=1e-4)
    plain, tiny = (quick(kind).fit(X * unit, Y * unit).predict(X * unit) for unit in (1, 2.0**-80))
    assert tiny * 2.0**80 == pytest.approx(plain, abs=1e-6)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (cr.KARegressor(0), "addends"),
        (cr.KARegressor(inner_nodes=6), "inner_nodes must be one of"),
        (cr.KARegressor(effort=0), "effort"),
        (cr.KARegressor(n_jobs=0), "n_jobs"),
        (cr.MeanVarianceRegressor(bags=2), "at least 5"),
        (cr.MeanVarianceRegressor("ridge"), "scikit-learn regressor"),
        (cr.DDRRegressor(split="mode"), "unknown split"),
        (cr.DDRRegressor(depth=12), "empty blocks"),
        (cr.DDRRegressor(bounds={"y": (0, 1)}), "outside its bounds"),
    ],
)
def test_bad_options_are_named(model, cause):
    with pytest.raises(cr.InputError, match=cause):
        model.fit(X, Y)


@pytest.mark.parametrize("kind", KINDS)
def test_several_targets_are_refused(kind):
    with pytest.raises(cr.InputError, match="one target, not 2 jointly"):
        kind().fit(X, np.column_stack([Y, Y]))


@pytest.mark.parametrize("kind", KINDS[1:])
def test_foreign_members_are_saved(kind, tmp_path):
    pytest.importorskip("skops")
    model = kind(Ridge(0.3), bags=5, random_state=0).fit(X, Y)
    model.save(tmp_path / "model")
    loaded = cr.load(tmp_path / "model")
    ours, theirs = (each.predict_posterior(X).log_prob(Y) for each in (model, loaded))
    np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(clone(loaded).fit(X, Y).predict(X), model.predict(X))


@pytest.mark.parametrize("kind", KINDS[1:])
def test_what_a_foreign_member_cannot_do_is_said(kind):
    with pytest.raises(cr.InputError, match="takes no sample_weight"):
        kind(KNeighborsRegressor(), bags=5).fit(X, Y, X[:, 0])


@pytest.mark.parametrize("kind", KINDS[1:])
def test_validation_rows_are_not_trained_on(kind):
    class Blind(Ridge):
        def fit(self, X, y):
            assert np.abs(X).max() < 3
            return super().fit(X, y)

    far = X + 100 * (np.arange(300) < 3)[:, None]
    kind(Blind(), bags=5).fit(far, Y, validation=np.arange(30))
    with pytest.raises(AssertionError):
        kind(Blind(), bags=5).fit(far, Y, validation=np.arange(100, 130))


def test_scorers_reach_through_a_pipeline_and_a_search():
    pipeline = make_pipeline(StandardScaler(), "passthrough", cr.MeanVarianceRegressor(bags=5))
    grid = {"meanvarianceregressor__regressor": [Ridge(1e9), Ridge(1)]}
    scoring = {"nll": cr.neg_nll, "crps": cr.neg_crps}
    search = GridSearchCV(pipeline, grid, scoring=scoring, refit="crps", cv=2).fit(X, Y)
    assert [list(search.cv_results_[f"rank_test_{name}"]) for name in scoring] == [[2, 1]] * 2
    post = cr.predict_posterior(search, X)
    np.testing.assert_array_equal(post.mean[:, 0], search.predict(X))
    assert cr.neg_nll(search, X, Y, np.arange(300) == 7) == post.log_prob(Y)[7]
    with pytest.raises(cr.InputError, match="Ridge gives no posterior"):
        cr.neg_nll(Ridge().fit(X, Y), X, Y)


def test_ddr_is_wider_where_its_members_err_though_they_fit_every_training_row(tmp_path):
    X = np.random.default_rng(0).uniform(-1, 1, (1300, 3))
    y = X[:, 1] + 2 * np.maximum(X[:, 0] - 0.4, 0) * np.sin(6 * X[:, 1]) * np.cos(5 * X[:, 2])
    model = cr.DDRRegressor(bags=10, random_state=0).fit(X[:300], y[:300])
    new = X[300:]
    std = model.predict_posterior(new).std
    assert np.median(std[new[:, 0] > 0.7]) > 1.4 * np.median(std[new[:, 0] < 0.2])
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(cr.load(tmp_path / "model").predict_posterior(new).std, std)


def holding(*held):
    """Bags that hold out these rows."""
    bags = [Bag(None, None, np.array(rows), None) for rows in held]
    return Bagging(bags, np.ones(1 + max(map(max, held))))


def test_disagreement_is_among_the_bags_that_hold_a_row_out():
    values = [[1.0, 0.0, 7.0], [3.0, 3.0], [6.0]]
    pooled = resorting._pooled(holding([0, 2, 3], [0, 2], [2]), [np.c_[part] for part in values])
    assert pooled.quantiles[:, 0] == pytest.approx([2, 3, 7])
    assert pooled.disagreement[:, 0] == pytest.approx([2, 9, 5.5])
    assert pooled.surplus == pytest.approx((1 / 2 + 1 / 3 + 1) / 3 - 1 / 3)
    assert resorting._pooled(holding([0], [1]), [np.ones((1, 1))] * 2).disagreement is None


def test_the_widths_are_those_of_all_bags_though_few_judge_each_row():
    """Twenty bags share one error and each has its own, both of a size that differs by row."""
    rng, n = np.random.default_rng(0), 2000
    size = np.tile([1.0, 4.0], n // 2)
    errors = size[:, None] * (rng.normal(size=(n, 1)) + rng.normal(size=(n, 20)))
    quantile_models, y = np.repeat(errors[..., None], 3, axis=2), np.zeros(n)
    pooled = smoothing.Pooled(
        quantile_models[:, :2].mean(axis=1), np.outer(size**2, [1] * 3), 1 / 2 - 1 / 20
    )
    weights, _, variances = smoothing.Smoothing.fit(pooled, y, np.ones(n))(quantile_models)
    std = np.sqrt(variances @ weights).reshape(-1, 2).mean(axis=0)
    assert std == pytest.approx(np.sqrt(1 + 1 / 20) * size[:2], rel=0.1)


def test_the_gradient_of_the_smoothing_with_disagreement():
    rng = np.random.default_rng(0)
    shape = smoothing.KernelLayout(np.sort(rng.normal(size=(50, 7))), 0.7, rng.random((50, 7)))
    loss = partial(shape.loss, y=rng.standard_t(3, 50), weights=rng.random(50))
    theta = np.append(smoothing.PRIOR_MEAN, 0) + rng.normal(0, 0.3, 10)
    assert check_grad(lambda t: loss(t)[0], lambda t: loss(t)[1], theta) < 1e-4


@pytest.mark.parametrize("bags", [1, 2, 6])
@pytest.mark.parametrize("validation", [None, np.arange(60)])
def test_ddr_is_calibrated_with_few_bags(bags, validation):
    model = cr.DDRRegressor(Ridge(), depth=1, bags=bags, random_state=0)
    new, y = PROBLEMS["smooth"].data(1000, seed=1)
    levels = model.fit(X, Y, validation=validation).predict_posterior(new).cdf(y)
    assert np.mean(np.abs(levels - 0.5) < 0.45) == pytest.approx(0.9, abs=0.06)


def test_ddr_does_without_torch():
    script = (
        "import sys, numpy, credibly; x = numpy.arange(50.0);"
        "credibly.DDRRegressor(bags=1).fit(x[:, None], x).predict([[1]]);"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_members_on_threads_share_the_cores(monkeypatch):
    seen = set()

    class Spy(Ridge):
        def fit(self, X, y):
            seen.update(pool["num_threads"] for pool in pools.info())
            return super().fit(X, y)

    monkeypatch.setattr(bagged, "cores", lambda: 2)
    pools = ThreadpoolController()
    with pools.limit(limits=2):
        cr.MeanVarianceRegressor(Spy(), bags=5, n_jobs=2).fit(X, Y)
        assert {pool["num_threads"] for pool in pools.info()} == {2}
    assert seen == {1}
