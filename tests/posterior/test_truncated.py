import numpy as np
import pytest
from scipy import stats

from credibly.posterior import Posterior
from credibly.posterior.links import Lattice, Link, Warp
from credibly.posterior.truncated import linked_mixture

LEVELS = np.array([0.01, 0.3, 0.5, 0.9])


def gaussian(means, factor, *links):
    parts = np.ones((1, 1)), np.reshape(means, (1, 1, -1)), np.atleast_2d(factor)[None, None]
    names = list("abc"[: len(links)])
    return Posterior(names, lambda rows: linked_mixture(*parts, links), np.arange(1), 9, {})


@pytest.mark.parametrize("mean", [-0.5, 0.4, 1.0])
def test_a_bounded_gaussian_is_scipys_truncated_normal(mean):
    post = gaussian(mean, 0.3, Link(0.0, 1.0, (0.0, 1.0)))
    law = stats.truncnorm(-mean / 0.3, (1 - mean) / 0.3, mean, 0.3)
    for y in (0, 1e-9, 0.2, 1):
        assert post.log_prob(y)[0] == pytest.approx(law.logpdf(y), abs=1e-5)
        assert post.cdf(y).item() == pytest.approx(law.cdf(y), abs=1e-6)
    assert post.log_prob(1.01)[0] == -np.inf
    assert post.quantile(LEVELS).ravel() == pytest.approx(law.ppf(LEVELS), abs=1e-5)
    assert [post.mean.item(), post.std.item()] == pytest.approx([law.mean(), law.std()], rel=1e-4)
    assert stats.kstest(post.sample(2000, 0).ravel(), law.cdf).pvalue > 0.01


def test_an_atom_on_a_bound_is_the_tobit_model():
    post, zero = gaussian(1.5, 1.0, Link(0.0, atoms=(0.0,), gaps=(1.0,))), stats.norm.cdf(-0.5)
    assert [post.cdf(0).item(), np.exp(post.log_prob(0)[0])] == pytest.approx([zero, zero], 1e-5)
    assert post.cdf(-1e-9).item() == 0 and post.interval(0.9)[0].item() == 0
    assert post.mean.item() == pytest.approx(0.5 * (1 - zero) + stats.norm.pdf(0.5), rel=1e-5)
    assert np.mean(post.sample(20_000, 0) == 0) == pytest.approx(zero, abs=0.01)


def test_a_lattice_is_the_ordered_probit_model():
    post, values = gaussian(2.2, 1.1, Link(1.0, 5.0, lattice=Lattice())), np.arange(1.0, 6)
    masses = np.diff(stats.norm(2.2, 1.1).cdf([-np.inf, 1.5, 2.5, 3.5, 4.5, np.inf]))
    law = stats.rv_discrete(values=(values, masses))
    assert [post.log_prob(y)[0] for y in values] == pytest.approx(np.log(masses), abs=1e-5)
    assert post.log_prob(2.5)[0] == -np.inf and post.cdf(2.9).item() == pytest.approx(law.cdf(2))
    assert post.quantile(LEVELS).ravel().tolist() == law.ppf(LEVELS).tolist()
    assert [post.mean.item(), post.std.item()] == pytest.approx([law.mean(), law.std()], rel=1e-5)
    assert set(post.sample(2000, 0).ravel()) == set(values)


def test_far_from_its_centre_a_warp_gives_a_log_normal():
    post, law = (
        gaussian(20.0, 0.8, Link(warp=Warp(0.0, 2.0, 1e30))),
        stats.lognorm(0.8, 0, np.e**20),
    )
    assert post.log_prob(3e8)[0] == pytest.approx(law.logpdf(3e8))
    assert [post.mean.item(), post.std.item()] == pytest.approx([law.mean(), law.std()], rel=1e-4)


def test_joint_draws_follow_the_joint_density_and_give_the_marginals():
    box = Link(0.0, 1.0, (0.0, 1.0))
    post = gaussian([0.1, 0.7], [[0.4, 0], [0.3, 0.2]], box, box)
    axis = (np.arange(200) + 0.5) / 200
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    mass, draws = np.exp(post.log_prob(grid[None]))[0] / len(grid), post.sample(20_000, 0)[0]
    assert mass.sum() == pytest.approx(1, abs=1e-3) and draws.min() >= 0 and draws.max() <= 1
    for mean, cov in (post.mean[0], post.cov[0]), (draws.mean(axis=0), np.cov(draws.T)):
        np.testing.assert_allclose(mean, mass @ grid, atol=4e-3)
        np.testing.assert_allclose(cov, np.cov(grid.T, aweights=mass), atol=1.5e-3)
    assert post.cdf([0.3, 0.8])[0] == pytest.approx(mass @ (grid < [0.3, 0.8]), abs=3e-3)
