import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from credibly import InputError, Posterior, UnavailableError
from credibly.posterior import GaussianMixture, Support
from credibly.posterior.formatting import with_error
from credibly.posterior.support import Range

RANGES = {
    "open": (Range(), Range()),
    "boxed": (Range(0.1, 0.5), Range(-3, 7)),
    "heavy": (Range(scale=0.5, centre=3), Range()),
    "one-sided": (Range(low=2, scale=1.5), Range(high=-1, scale=0.5)),
}


def wrap(weights, means, factors, support=None, models=1):
    names = list("abc"[: means.shape[-1]])

    def source(rows):
        return GaussianMixture(weights[rows], means[rows], factors[rows], support, models)

    bounds = support.bounds(names) if support else {}
    return Posterior(names, source, np.arange(len(means)), factors[0].size, bounds)


def parameters(seed, n=3, c=4):
    rng = np.random.default_rng(seed)
    factors = np.tril(rng.normal(0, 0.3, (n, c, 2, 2)), -1)
    factors += np.eye(2) * rng.uniform(0.2, 0.7, (n, c, 2, 1))
    return rng.dirichlet(np.ones(c), n), rng.normal(0, 0.6, (n, c, 2)), factors


@pytest.fixture(params=RANGES)
def post(request):
    return wrap(*parameters(0), Support(RANGES[request.param]), models=2)


def test_density_matches_scipy():
    weights, means, factors = parameters(1)
    y = np.random.default_rng(0).normal(size=(3, 2))
    expected = [
        sum(
            w * stats.multivariate_normal(m, f @ f.T).pdf(point)
            for w, m, f in zip(*row, strict=True)
        )
        for point, *row in zip(y, weights, means, factors, strict=True)
    ]
    np.testing.assert_allclose(wrap(weights, means, factors).log_prob(y), np.log(expected))


def test_uncertainty_split_known_answer():
    means = np.array([[[1.0, 1, 0], [-1, -1, 0]]])
    post = wrap(np.full((1, 2), 0.5), means, np.tile(np.eye(3), (1, 2, 1, 1)), models=2)
    np.testing.assert_allclose(post.cov[0], [[2, 1, 0], [1, 2, 0], [0, 0, 1]])
    np.testing.assert_allclose(post.aleatoric[0], np.eye(3))
    np.testing.assert_allclose(post.epistemic[0], [[1, 1, 0], [1, 1, 0], [0, 0, 0]])


def test_a_standard_normal_between_bounds_is_uniform():
    post = wrap(
        np.ones((1, 1)), np.zeros((1, 1, 1)), np.ones((1, 1, 1, 1)), Support((Range(2, 6),))
    )
    np.testing.assert_allclose([post.mean.item(), post.cov.item()], [4, 16 / 12])
    np.testing.assert_allclose(post.quantile([0, 0.25, 1]).ravel(), [2, 3, 6])
    points = np.array([1.9, 2, 3, 6, 6.1]).reshape(1, -1, 1)
    np.testing.assert_allclose(np.exp(post.log_prob(points))[0], [0, 0.25, 0.25, 0.25, 0])
    np.testing.assert_allclose(post.cdf(points).ravel(), [0, 0, 0.25, 1, 1])


@pytest.mark.parametrize("s", [None, 0.8, 4.0])
def test_density_integrates_to_one(post, s):
    post = post[0] if s is None else post[0].scaled(s)
    edges = post.quantile(stats.norm.cdf(np.linspace(-4.5, 4.5, 301)))[0]
    grid = np.stack(np.meshgrid(*((edges[1:] + edges[:-1]) / 2).T, indexing="ij"), axis=-1)
    areas = np.outer(*np.diff(edges, axis=0).T).ravel()
    assert np.exp(post.log_prob(grid.reshape(1, -1, 2)))[0] @ areas == pytest.approx(1, abs=2e-3)


def test_samples_agree_with_moments_and_cdf(post):
    draws = post.sample(200_000, seed=0)
    assert np.abs((draws.mean(axis=1) - post.mean) / post.std).max() < 0.012
    sampled = np.array([np.cov(row.T) for row in draws])
    assert np.abs((sampled - post.cov) / (post.std[:, None] * post.std[..., None])).max() < 0.025
    np.testing.assert_allclose(post.cov, post.aleatoric + post.epistemic)
    uniform = post.cdf(draws[:, :5000])
    assert stats.kstest(uniform, "uniform", axis=1).pvalue.min() > 1e-3


def test_quantile_inverts_cdf(post):
    levels = np.array([1e-6, 0.025, 0.5, 0.9, 1 - 1e-6])
    np.testing.assert_allclose(post.cdf(post.quantile(levels)) / levels[:, None], 1, rtol=1e-6)
    np.testing.assert_allclose(post.cdf(post.interval(0.9)[1]), 0.95)


@pytest.mark.parametrize("seed", range(5))
def test_quantiles_of_sharp_distant_peaks(seed):
    rng = np.random.default_rng(seed)
    scales = 10 ** rng.uniform(-5, 1, (20, 6, 1, 1))
    post = wrap(rng.dirichlet(np.ones(6), 20), rng.normal(0, 100, (20, 6, 1)), scales)
    levels = rng.uniform(size=9)
    np.testing.assert_allclose(post.cdf(post.quantile(levels))[..., 0] - levels, 0, atol=1e-7)


def test_chunks_change_nothing(post, monkeypatch):
    def answers(p):
        return p.mean, p.cov, p.sample(5, seed=1), p.quantile([0.3]), p.log_prob(p.mean)

    whole = answers(post[:])
    monkeypatch.setattr("credibly.posterior.posterior.CHUNK", 1)
    for a, b in zip(whole, answers(post[:]), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-12)


def test_select_marginalises(post):
    swapped, y = post.select("b", "a"), post.mean
    np.testing.assert_allclose(swapped.log_prob(y[:, ::-1]), post.log_prob(y))
    slope = (post.cdf(y + 1e-6) - post.cdf(y - 1e-6))[:, 1] / 2e-6
    np.testing.assert_allclose(np.exp(post.select("b").log_prob(y[:, 1])), slope, rtol=1e-5)


def test_derive_known_answer(post):
    wider = post.derive(total=lambda p: p["a"] + p["b"], twice=lambda p: 2 * p["total"])
    assert wider.names == ["a", "b", "total", "twice"]
    np.testing.assert_allclose(wider.mean[:, :2], post.mean)
    np.testing.assert_allclose(wider.mean[:, 3], 2 * post.mean.sum(axis=1), atol=0.01)
    np.testing.assert_allclose(wider.std[:, 2] ** 2, post.cov.sum(axis=(1, 2)), rtol=0.01)
    np.testing.assert_allclose(wider[2].mean, wider.mean[2:])
    np.testing.assert_array_equal(wider[0].align({"b": [2], "a": [1]}), [[1, 2, 3, 6]])
    with pytest.raises(UnavailableError, match="select"):
        wider.log_prob(wider.mean)
    with pytest.raises(InputError, match="'Omega'"):
        post.derive(x=lambda p: p["Omega"])


def tilted(post):
    """Reweighted towards high a, with b cut below every row's median."""
    centre, width, cut = post.mean[:, 0].max(), post.std[:, 0].max(), post.quantile(0.3)[:, 1].min()
    return post.reweight(lambda p: -(((p["a"] - centre) / width) ** 2), bounds={"b": (cut, None)})


@pytest.mark.parametrize("change", [tilted, lambda post: post.scaled(0.8)])
def test_a_changed_posterior_obeys_the_same_laws(post, change):
    post = change(post)
    draws, levels = post.sample(20_000, seed=0), np.array([0.025, 0.5, 0.9])
    assert np.abs((draws.mean(axis=1) - post.mean) / post.std).max() < 0.03
    np.testing.assert_allclose(draws.std(axis=1), post.std, rtol=0.04)
    assert stats.kstest(post.cdf(draws[:, :2000]), "uniform", axis=1).pvalue.min() > 1e-3
    assert len(np.unique(draws[0, :, 0])) > 19_900 and np.isfinite(post.log_prob(draws)).all()
    np.testing.assert_allclose(post.cdf(post.quantile(levels)) - levels[:, None], 0, atol=1e-3)
    np.testing.assert_allclose(post[2].cov, post.cov[2:])
    np.testing.assert_allclose(post.select("b").std, post.std[:, 1:])
    y = post.mean
    np.testing.assert_allclose(post.select("b", "a").log_prob(y[:, ::-1]), post.log_prob(y))


def test_reweighting_gaussians_by_a_gaussian():
    post = wrap(np.ones((1, 1)), np.zeros((1, 1, 2)), np.array([[[[1, 0], [0.6, 0.8]]]]))
    new = post.reweight(lambda p: 7 + stats.norm.logpdf(p["a"], 1, 0.5))
    cov = np.linalg.inv(np.linalg.inv(post.cov[0]) + np.diag([4, 0]))
    exact = stats.multivariate_normal(cov @ [4, 0], cov)
    np.testing.assert_allclose(new.mean[0], exact.mean, atol=2e-3)
    np.testing.assert_allclose(new.cov[0], cov, atol=3e-3)
    np.testing.assert_allclose(new.log_prob([0.3, 1]), exact.logpdf([0.3, 1]), atol=2e-3)
    marginal = stats.norm.logpdf(1, exact.mean[1], cov[1, 1] ** 0.5)
    np.testing.assert_allclose(new.select("b").log_prob([1]), marginal, atol=0.05)
    twice = post.derive(c=lambda p: 2 * p["a"]).reweight(lambda p: -((p["c"] - 2) ** 2) / 2)
    np.testing.assert_allclose(twice.mean[0, :2], exact.mean, atol=2e-3)
    half = post.reweight(bounds={"a": (0, None)})
    assert half.bounds == {"a": (0, None)} and half.quantile(0)[0, 0] >= 0
    gains = half.log_prob([[[1, 0], [-1, 0]]]) - post.log_prob([[[1, 0], [-1, 0]]])
    np.testing.assert_allclose(gains[0], [np.log(2), -np.inf], atol=1e-3)


def test_reweighting_stored_samples_is_a_weighted_mean():
    draws = np.random.default_rng(0).normal(size=(1, 500, 1))
    new = Posterior.from_samples(draws, ["a"]).reweight(lambda p: p["a"] / 2)
    assert new.mean.item() == pytest.approx(np.average(draws, weights=np.exp(draws / 2)))
    assert np.isin(new.sample(50, seed=0), draws).all()


def test_a_collapse_names_its_row(monkeypatch):
    post = wrap(np.ones((3, 1)), np.array([0.0, 9, 0]).reshape(3, 1, 1), np.ones((3, 1, 1, 1)))
    with pytest.raises(InputError, match="index 0 an effective sample size of 0 out"):
        post[1:].reweight(bounds={"a": (-1, 1)})
    monkeypatch.setattr("credibly.posterior.posterior.CHUNK", 1)
    lazy = post.reweight(lambda p: -(p["a"] ** 2))
    with pytest.raises(InputError, match="index 1 an effective sample size"):
        lazy.sample(1)
    assert "effective sample size" in repr(lazy)


@pytest.mark.parametrize("s", [0.01, 0.5, 0.99])
def test_shrinking_rules_out_no_value_within_the_bounds(s):
    post = wrap(*parameters(0), Support(RANGES["boxed"]), models=2)
    y = np.broadcast_to([0.1001, 6.99], (3, 2))
    for each in post, Posterior.from_samples(post.sample(99, seed=0), post.names, post.bounds):
        small = each.scaled(s)
        assert np.isfinite(small.log_prob(y)).all() and small.bounds == post.bounds
        np.testing.assert_allclose(small.mean, each.mean)
        np.testing.assert_allclose(small.cov, s * each.cov)


def test_novelty_and_notes_go_wherever_the_rows_go():
    novelty = np.array([0.2, 3, 0.9])
    post = replace(wrap(*parameters(0)), strangeness=novelty.__getitem__, notes=("Mind this.",))
    changed = tilted(post[::-1].derive(c=lambda p: -p["a"]).scaled(2)).select("c")[1:]
    assert changed.notes == post.notes and "Mind this." in repr(changed)
    table = changed.to_frame([])
    assert table["novel"].tolist() == [True, False] and table["novelty"].tolist() == [3, 0.2]


def test_printing_a_million_rows_computes_five():
    asked, one = [], wrap(*parameters(0))

    def source(rows):
        asked.append(len(rows))
        return one.source(rows % 3)

    post = replace(one, source=source, rows=np.arange(10**6))
    for shown in repr(post), post._repr_html_():
        assert "1,000,000 rows" in shown and with_error(one.mean[1, 1], one.std[1, 1]) in shown
    assert asked == [5, 5] and "0 rows" in repr(post[:0])


def test_samples_as_a_frame(post):
    frame = post.sample_frame(4, seed=0)
    assert frame.index.names == ["row", "draw"] and list(frame) == post.names
    np.testing.assert_array_equal(frame.loc[2], post.sample(4, seed=0)[2])


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_arviz_gets_one_chain():
    pytest.importorskip("arviz")
    draws = np.random.default_rng(0).normal(size=(2, 50, 3))
    found = Posterior.from_samples(draws, ["a b", "draw", "../x"]).to_arviz(1).posterior
    assert list(found.data_vars) == ["a b", "draw_2", ".._x"]
    np.testing.assert_array_equal(found["draw_2"].sel(chain=0), draws[1, :, 1])


def test_a_missing_arviz_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(ImportError, match=r"credibly\[arviz\]"):
        wrap(*parameters(0)).to_arviz()


def test_bare_samples():
    cov = np.array([[1, 0.6], [0.6, 2]])
    draws = np.random.default_rng(0).multivariate_normal([1, -1], cov, (2, 20_000))
    post = Posterior.from_samples(draws, ["a", "b"])
    np.testing.assert_allclose(post.cov[0], np.cov(draws[0].T))
    np.testing.assert_allclose(post.cdf([[1, -1]] * 2), 0.5, atol=0.01)
    exact = stats.multivariate_normal([1, -1], cov).logpdf([1.5, 0])
    np.testing.assert_allclose(post.log_prob([[1.5, 0]] * 2), exact, atol=0.06)
    assert np.isin(post.sample(9, seed=0)[1], draws[1]).all()
    for share in ("epistemic", "aleatoric"):
        with pytest.raises(UnavailableError):
            getattr(post, share)


def test_frames_match_by_name(post):
    frame = pd.DataFrame({"other": "x", "b": post.mean[:, 1], "a": post.mean[:, 0]})
    np.testing.assert_array_equal(post.log_prob(frame), post.log_prob(post.mean))
    assert post[0].log_prob(frame[["b", "a"]].iloc[0]) == post.log_prob(frame)[0]
    table = post.to_frame([0.5])
    assert list(table) == ["a_mean", "a_std", "a_q0.5", "b_mean", "b_std", "b_q0.5"]
    np.testing.assert_array_equal(table["b_q0.5"], post.quantile(0.5)[:, 1])


@pytest.mark.filterwarnings("ignore::DeprecationWarning:getdist")
def test_getdist_gets_names_labels_and_ranges():
    draws = np.random.default_rng(0).uniform(0.1, 0.5, (500, 2))
    post = Posterior.from_samples(draws, ["Omega_m", "my x*"], {"Omega_m": (0.1, None)})
    chain = post.to_getdist(0)
    assert chain.getParamNames().list() == ["Omega_m", "my_x_"]
    assert chain.getParamNames().names[0].label == r"\Omega_\mathrm{m}"
    assert (chain.getLower("Omega_m"), chain.getUpper("Omega_m")) == (0.1, None)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda p: p.log_prob(np.zeros((2, 2))), "shape"),
        (lambda p: p.cdf(np.full((3, 2), np.nan)), "a is missing in row 1"),
        (lambda p: p.quantile([95]), "between 0 and 1"),
        (lambda p: p.interval(95), "between 0 and 1"),
        (lambda p: p.sample(0), "positive"),
        (lambda p: p["a"], "select"),
        (lambda p: p.derive(r=lambda t: np.sqrt(t["a"])).mean, "r is NaN"),
        (lambda p: p.select("z"), "a, b"),
        (lambda p: p.to_getdist(3), "no row 3"),
        (lambda p: p.reweight(), "needs a Prior, a function"),
        (lambda p: p.reweight(lambda t: t["z"]), "no target 'z'"),
        (lambda p: p.reweight(lambda t: t["a"] > 0), "use bounds"),
        (lambda p: p.reweight(lambda t: np.log(t["a"])), "NaN"),
        (lambda p: p.reweight(bounds={"a": (0, 1)}).reweight(bounds={"a": (2, 3)}), "outside"),
        (lambda p: p.from_samples(np.zeros((3, 9, 2)), ["a"]), "shape"),
        (lambda p: p.from_samples(np.full((3, 9, 1), np.inf), ["a"]), "infinity"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(InputError, match=cause):
        call(wrap(*parameters(0)))


@pytest.mark.parametrize(
    ("mean", "std", "shown"),
    [
        (3412.3, 736.2, "3412 ± 736"),
        (0.00123, 0.52, "0.00 ± 0.52"),
        (-2.134e-5, 1.6e-6, "(-2.13 ± 0.16)e-5"),
        (1.7e9 + 4, 1.5, "(1.7000000040 ± 0.0000000015)e9"),
        (2.5, 0, "2.5 ± 0"),
    ],
)
def test_a_printed_mean_is_rounded_to_its_error(mean, std, shown):
    post = Posterior.from_samples([[mean - std, mean, mean + std]], ["a"])
    assert repr(post).endswith(f" {shown}") and f">{shown}<" in post._repr_html_()


def test_the_index_follows_the_rows(post):
    labels = pd.Index(["x", "y", "x"], name="id")
    assert post[1:].to_frame().index.tolist() == [0, 1]
    post = replace(post, labels=labels)
    changed = post.derive(c=lambda p: p["a"] + 1).scaled(0.9).reweight(lambda p: 0).select("c")
    pd.testing.assert_index_equal(changed[::-1][1:].to_frame().index, labels[[1, 0]])
    assert post[1:].sample_frame(2).index.tolist() == [("y", 0), ("y", 1), ("x", 0), ("x", 1)]
    assert repr(post[1]).splitlines()[-1].startswith("y ")
    truths = pd.DataFrame(post.mean, ["y", "x", "x"], post.names)
    with pytest.raises(InputError, match="some repeat"):
        post.align(truths)
    np.testing.assert_array_equal(post.align(truths.reset_index(drop=True)), post.mean)


@pytest.mark.parametrize("names", [["a"], ["a", "b"]])
def test_samples_in_another_order_are_blamed(names):
    samples = np.random.default_rng(0).normal(size=(50, 7, len(names))).squeeze()
    post, order = Posterior.from_samples(samples, names), r"\(inputs, draws, targets\)"
    for y in samples[0], pd.DataFrame(samples[0], columns=names):
        with pytest.raises(InputError, match=order):
            post.cdf(y)
    with pytest.raises(InputError, match="y must have the shape"):
        post.cdf(samples[0, :5])
    with pytest.raises(InputError, match=order):
        Posterior.from_samples(np.zeros((7, len(names), 50)), names)
