import threading

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import logsumexp, ndtr, owens_t

from credibly import diagnostics
from credibly.posterior import GaussianMixture, Posterior, kernels, mixture
from credibly.posterior.kernels import normal_cdf
from credibly.posterior.samples import Samples

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("scale", [0.01, 0.3, 1, 4, 10])
def test_probit_moments_match_owens_formula_and_quadrature(scale):
    means = np.linspace(-4, 4, 150)[None] * np.hypot(1, scale)
    series = np.empty((1, 10, 150))
    shares, variances = kernels.probit_series(means, np.full_like(means, scale), series)
    np.testing.assert_allclose(shares, ndtr(means / np.hypot(1, scale)))
    h = -np.abs(means) / np.hypot(1, scale)
    exact = ndtr(h) * ndtr(-h) - 2 * owens_t(h, (1 + 2 * scale**2) ** -0.5)
    np.testing.assert_allclose(variances, exact, rtol=1e-7, atol=1e-15)
    if scale <= 1:
        values = ndtr(means[..., None] + scale * mixture.NODES)
        summed = values @ (mixture.MASSES[:, None] * mixture.HERMITE)
        np.testing.assert_allclose(series.mT, summed, atol=1e-5)


@pytest.mark.parametrize("count", [1, 3, 200])
def test_a_pick_falls_in_the_component_that_a_search_finds(count):
    weights = RNG.dirichlet(np.full(count, 0.05), 2)
    edges = np.cumsum(weights, axis=1)[:, :-1]
    picks = np.concatenate([[0, 1], edges[0].clip(0, 1), np.arange(64) / 64, RNG.random(500)])[None]
    found = kernels.pick(weights, picks)
    np.testing.assert_array_equal(found, [np.searchsorted(e, picks[0]) for e in edges])


def test_quantiles_invert_wild_mixtures():
    shape, levels = (300, 6), np.array([1e-9, 0.01, 0.3, 0.5, 0.9, 1 - 1e-6])
    weights, means = RNG.dirichlet(np.full(6, 0.3), 300), RNG.standard_t(2, shape)[..., None]
    part = GaussianMixture(weights, means, RNG.lognormal(-2, 2, shape)[..., None, None])
    found = part.cdf(part.quantile(levels))[..., 0]
    np.testing.assert_allclose(found, np.broadcast_to(levels, found.shape), rtol=1e-7)


def test_sample_quantiles_are_numpys():
    values, levels = RNG.normal(size=(4, 37, 2)), np.linspace(0, 1, 13)
    expected = np.quantile(values, levels, axis=1).swapaxes(0, 1)
    np.testing.assert_allclose(Samples(values).quantile(levels), expected, atol=1e-14)


def test_weighted_samples_are_numpys():
    values, weights = RNG.normal(size=(2, 37, 2)), RNG.dirichlet(np.ones(37), 2)
    part, levels = Samples(values, weights=weights), np.linspace(0, 1, 13)
    points = np.concatenate([values[:, :5], np.full((2, 1, 2), -9)], axis=1)
    for i in range(2):
        expected = np.quantile(values[i], levels, 0, method="inverted_cdf", weights=weights[i])
        np.testing.assert_array_equal(part.quantile(levels)[i], expected)
        np.testing.assert_allclose(
            part.cdf(points)[i], weights[i] @ (values[i] <= points[i, :, None])
        )


def test_threads_give_the_answers_of_one(monkeypatch):
    post = Posterior.from_samples(RNG.normal(size=(40, 50, 2)), ["a", "b"])

    def answers():
        found = post[:].cov, post.to_frame(), post.cdf(post.mean), post.sample(9, seed=0)
        return [*found, *post.regions(0.5, "a")]

    def scores():
        return diagnostics.evaluate(post, post.mean + 0.5).to_dict()

    expected = answers()
    monkeypatch.setattr("credibly.posterior.posterior.CHUNK", 600)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    alone = scores()
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    for name in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK"):
        monkeypatch.delenv(name, raising=False)
    assert threading.get_ident() not in post.map_chunks(lambda *_: threading.get_ident())
    for ours, theirs in zip(answers(), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-12)
    assert scores() == alone


def test_a_model_runs_on_one_of_torchs_threads():
    import torch

    before, seen = torch.get_num_threads(), []

    def source(rows):
        seen.append(torch.get_num_threads())
        return Samples(RNG.normal(size=(len(rows), 5, 1)))

    torch.set_num_threads(3)
    try:
        Posterior(["a"], source, np.arange(2), 5).sample(1)
        assert seen == [1] and torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


def test_the_normal_distribution_function_is_scipys_far_into_the_tail():
    x = np.r_[-np.inf, -1e300, np.linspace(-37, 9, 5001), 1e300, np.inf, np.nan]
    np.testing.assert_allclose(normal_cdf(x), ndtr(x), rtol=1e-12)


def test_log_density_is_exact_however_far_the_point():
    rng = np.random.default_rng(1)
    weights, means = rng.dirichlet(np.ones(21)), rng.normal(size=21)
    scales, x = rng.lognormal(-2, 1, 21), np.append(0, np.geomspace(1e-2, 1e9, 400))[:, None]
    part = GaussianMixture(weights[None], means[None, :, None], scales[None, :, None, None])
    exact = logsumexp(stats.norm.logpdf(x, means, scales), axis=1, b=weights)
    np.testing.assert_allclose(part.log_prob(x[None])[0], exact, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("count", [1, 2, 19])
def test_a_mixtures_crps_is_the_integral(count):
    rng = np.random.default_rng(count)
    weights, means = rng.dirichlet(np.ones(count), 1), rng.normal(size=(1, count, 2))
    part = GaussianMixture(weights, means, np.tril(rng.uniform(0.1, 1, (1, count, 2, 2))))
    y = rng.normal(size=2)
    for j, found in enumerate(part.crps(y[None])[0]):

        def gap(x, j=j):
            return (
                weights[0] @ ndtr((x - means[0, :, j]) / part.scales[0, :, j]) - (x > y[j])
            ) ** 2

        assert found == pytest.approx(integrate.quad(gap, -15, 15, points=[y[j]])[0], 1e-8)
