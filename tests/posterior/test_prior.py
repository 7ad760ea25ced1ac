import numpy as np
import pandas as pd
import pytest
from scipy import stats

import credibly as cr
from credibly.data import Dataset
from credibly.posterior import GaussianMixture, Posterior
from credibly.posterior.links import Lattice, Link
from credibly.posterior.smc import Population

NAMES = ["Omega_m", "sigma_8", "h"]
JOINT = stats.multivariate_normal([1, 2], [[1, 0.5], [0.5, 2]])


def gaussian(mean, cov, names=NAMES, **fields):
    means = np.atleast_2d(mean).astype(float)[:, None]
    factors = np.tile(np.linalg.cholesky(cov), (len(means), 1, 1, 1))

    def source(rows):
        return GaussianMixture(np.ones((len(rows), 1)), means[rows], factors[rows])

    return Posterior(list(names), source, np.arange(len(means)), 20, **fields)


def assert_gaussian(post, mean, cov):
    white = np.linalg.inv(np.linalg.cholesky(cov))
    np.testing.assert_allclose(white @ (post.mean[0] - mean), 0, atol=0.07)
    np.testing.assert_allclose(white @ post.cov[0] @ white.T, np.eye(len(mean)), atol=0.1)


def product(*gaussians):
    precisions = [np.linalg.inv(cov) for _, cov in gaussians]
    cov = np.linalg.inv(sum(precisions))
    return cov @ sum(p @ mean for p, (mean, _) in zip(precisions, gaussians, strict=True)), cov


def test_a_prior_is_a_mix_of_scipys_distributions():
    laws = {"rate": stats.loguniform(10, 1000), "tau": (0.5, 8), ("a", "b"): JOINT}
    prior = cr.Prior(laws | {"k": stats.poisson(3), "z": stats.Normal(mu=2, sigma=3)})
    x = prior.sample(2000, 0)
    logs = laws["rate"].logpdf(x[:, 0]) - np.log(7.5) + JOINT.logpdf(x[:, 2:4])
    logs += stats.poisson(3).logpmf(x[:, 4]) + stats.norm(2, 3).logpdf(x[:, 5])
    np.testing.assert_allclose(prior.log_prob(x), logs)
    np.testing.assert_allclose(
        prior.log_prob(pd.DataFrame(x, columns=prior.names).iloc[:, ::-1]), logs
    )
    assert x.mean(axis=0) == pytest.approx([215, 4.25, 1, 2, 3, 2], rel=0.1)
    assert [name for name in prior if prior.discrete[name]] == ["k"]
    assert (prior["tau"], prior["a"], prior["k"]) == ((0.5, 8), (None, None), (0, None))
    assert prior.log_prob([20, 9, 0, 0, 1, 0]) == prior.log_prob([20, 1, 0, 0, 1.5, 0]) == -np.inf
    assert prior.select("b").log_prob([0.3]) == pytest.approx(stats.norm(2, 2**0.5).logpdf(0.3))


@pytest.mark.parametrize(
    ("laws", "names", "cause"),
    [
        ({"a": (2, 1)}, None, "low < high"),
        ({"a": (0, np.inf)}, None, "finite"),
        ({"a": 3.0}, None, "a pair"),
        ({"a": stats.norm(0, -1)}, None, "invalid"),
        ({"a": stats.gamma}, None, "each of its arguments"),
        ({"a": JOINT}, None, "must draw 1"),
        (JOINT, None, "names"),
        (JOINT, ["a", "b", "c"], "must draw 3"),
        (JOINT, ["a", "a"], "distinct"),
        (stats.dirichlet([1, 1, 1]), ["a", "b", "c"], "fix another"),
    ],
)
def test_a_wrong_prior_is_named(laws, names, cause):
    with pytest.raises(cr.InputError, match=cause):
        cr.Prior(laws, names)


@pytest.mark.parametrize("kind", [cr.NeuralRegressor, cr.DDRRegressor])
def test_a_fit_takes_a_prior_for_its_bounds_and_keeps_it(kind, tmp_path):
    prior = cr.Prior({"a": stats.expon(scale=2)})
    y = prior.sample(1500, 0)
    model = kind(bounds=prior, random_state=0)
    model.fit(y + np.random.default_rng(1).normal(size=y.shape), y[:, 0]).save(tmp_path / "m")
    post = cr.load(tmp_path / "m").predict_posterior([[4.0]])
    assert post.names == ["a"] and post.bounds == {"a": (0, None)}
    assert post.mean.item() == pytest.approx(3.5, abs=0.2)
    moved = post.reweight(cr.Prior({"a": (0, 20)})).mean - post.mean
    assert moved.item() == pytest.approx(post.std.item() ** 2 / 2, rel=0.25)


def test_smc_keeps_the_weights_of_far_modes_and_finds_the_evidence():
    prior, rng = cr.Prior({"x": (-10, 10), "k": stats.randint(0, 4)}), np.random.default_rng(0)

    def log_weight(theta):
        x, k = theta.T
        peaks = 0.8 * stats.norm(-6, 0.02).pdf(x) + 0.2 * stats.norm(5, 0.3).pdf(x)
        return np.log(peaks + 1e-300) + np.log((k + 1) / 10)

    links = Link(-10.0, 10.0), Link(0.0, 3.0, lattice=Lattice())
    start = Population.start(prior.sample(4000, rng), prior.log_prob, log_weight, links, rng)
    end = start.tempered(1.0, rng)
    x, k = end.multiplied(2, rng).theta.T
    assert np.mean(x < 0) == pytest.approx(0.8, abs=0.03)
    assert np.bincount(k.astype(int)) / len(k) == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.02)
    assert end.log_evidence == pytest.approx(-np.log(80), abs=0.2)


def test_a_prior_far_narrower_than_the_posterior():
    wide = np.array([0.3, 0.8, 0.7]), np.diag([0.05, 0.06, 0.1]) ** 2
    sigmas, correlation = np.array([0.0073, 0.006, 0.0054]), np.eye(3)
    correlation[0, 2] = correlation[2, 0] = -0.99
    planck = np.array([0.3153, 0.8111, 0.6736]), correlation * np.outer(sigmas, sigmas)
    prior = cr.Prior(stats.multivariate_normal(*planck), names=NAMES)
    post, exact = gaussian(*wide).reweight(prior), product(wide, planck)
    assert_gaussian(post, *exact)
    best = stats.multivariate_normal(*exact).logpdf(exact[0])
    assert post.log_prob(exact[0])[0] == pytest.approx(best, abs=0.3)
    derived = gaussian(*wide).derive(twice=lambda p: 2 * p["h"]).reweight(prior)
    assert derived.std[0, 3] == pytest.approx(2 * exact[1][2, 2] ** 0.5, rel=0.05)
    with pytest.raises(cr.InputError, match="too far"):
        gaussian(wide[0] + [0.4, 0, 0], wide[1]).reweight(prior)


def test_combining_divides_by_the_prior_that_each_has_used():
    base, prior = (JOINT.mean, JOINT.cov), cr.Prior(JOINT, names=["a", "b"])
    data = [(np.array(mean), 0.5 * np.eye(2)) for mean in ([0, 1], [0.5, 2], [1, 1.0])]
    (first, cov), (second, _), (third, _) = (product(base, each) for each in data)
    posts = gaussian([first, second], cov, "ab"), gaussian(third[::-1], cov[::-1, ::-1], "ba")
    assert_gaussian(cr.combine(*posts, prior=prior), *product(base, *data))
    other = gaussian(third, cov, "ab", prior=cr.Prior({"a": (-9, 9), "b": (-9, 9)}))
    with pytest.raises(cr.InputError, match="different priors"):
        cr.combine(posts[0], other, prior=prior)


@pytest.mark.parametrize("shift", [0.5, 3, 6, 12])
def test_tension_between_gaussians_is_the_chi_squared_test(shift):
    found = cr.tension(gaussian([0, 0, 0], np.eye(3)), gaussian([shift, 0], np.eye(2), NAMES[:2]))
    assert found.sigmas == pytest.approx(
        stats.norm.isf(stats.chi2(2).sf(shift**2 / 2) / 2), abs=0.1
    )


def test_bare_samples_combine_in_either_order_and_take_a_narrow_prior():
    draws = np.random.default_rng(0).normal(size=(2, 4000, 3))
    wide, narrow = (Posterior.from_samples(x, NAMES) for x in (draws[0], 0.1 * draws[1]))
    for pair in (wide, narrow), (narrow, wide):
        assert cr.combine(*pair).std[0] == pytest.approx(0.1, rel=0.1)
    prior = cr.Prior(dict.fromkeys(NAMES, stats.norm(0.5, 0.02)))
    assert_gaussian(wide.reweight(prior), np.full(3, 0.5), 0.02**2 * np.eye(3))


def test_a_posterior_whose_joint_prior_was_parted_does_not_claim_to_know_it():
    post = gaussian(JOINT.mean, JOINT.cov, "ab", prior=cr.Prior(JOINT, names=["a", "b"]))
    moved = post.reweight(cr.Prior({"a": stats.norm(1.2, 0.5)}))
    assert moved.prior is None and moved.mean[0] == pytest.approx([1.2, 2.1], abs=0.02)
    assert (
        cr.Prior({"a": stats.norm()})
        == cr.Prior({"a": stats.norm()})
        != cr.Prior({"a": stats.t(3)})
    )


def test_a_fit_to_a_data_set_keeps_the_prior_and_its_discrete_values():
    prior = cr.Prior({"k": stats.randint(0, 500), "other": (0, 1)})
    y = pd.DataFrame({"k": prior.sample(300, 0)[:, 0]})
    data = Dataset(
        pd.DataFrame({"x": y.k + 0.5}), y, "table", np.arange(300), bounds={"k": (0, 499)}
    )
    post = cr.fit_dataset(cr.DDRRegressor(bounds=prior), data).predict_posterior(data.X[:2])
    assert post.prior == prior and not (post.sample(20, 0) % 1).any()
