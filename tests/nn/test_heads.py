import numpy as np
import pytest
import torch
from scipy import stats

from credibly.estimators.neural.targets import standardise
from credibly.nn.devices import seeded
from credibly.nn.heads import HEADS
from credibly.nn.heads.base import TargetMap, TorchMixture
from credibly.nn.heads.flow import FlowHead
from credibly.nn.heads.mixture import MixtureHead
from credibly.posterior import Support
from credibly.posterior.links import Lattice, Link, Warp


def test_gaussian_nll_known_answer():
    diagonal = torch.tensor([1.0, 2, 3], dtype=torch.float64).sub(1e-5).expm1().log()
    outputs = torch.cat([torch.zeros(3), diagonal, torch.tensor([1.0, 0, 1])])
    head = HEADS["cholesky"](3, 1)
    assert head.in_features == 9
    assert -head.log_prob(outputs, torch.tensor([1.0, 3, 4])).item() == pytest.approx(6.048575)


@pytest.mark.parametrize("d", [1, 4])
@pytest.mark.parametrize(
    "make", [lambda d: MixtureHead(d, 1), lambda d: MixtureHead(d, 3), FlowHead]
)
def test_training_and_prediction_see_one_distribution(make, d):
    with seeded(0):
        head = make(d).double().requires_grad_(False)
        outputs, u = torch.randn(5, 2, head.in_features).double(), torch.randn(5, 1, d).double()
    scale = np.full((5, d), 3.0)
    place = TargetMap(scale + 1, scale, Support.unbounded(d), np.full(d, 0.7), np.zeros(d))
    distribution = head.predictive(outputs, place)
    expected = head.log_prob(outputs, u, 0.7).logsumexp(1).numpy() - np.log(2) - d * np.log(3)
    np.testing.assert_allclose(distribution.log_prob(4 + 3 * u.numpy())[:, 0], expected)

    noise = np.random.default_rng(0).normal(size=(1, 2000, distribution.noise_size))
    draws = distribution.draw(noise)
    assert stats.kstest(distribution.cdf(draws), "uniform", axis=1).pvalue.min() > 1e-3
    if d == 1:  # the draws follow the density
        grid = np.linspace(-60, 70, 4001)
        density = np.exp(distribution.log_prob(np.tile(grid[:, None], (5, 1, 1))))
        cdf = distribution.cdf(np.tile(grid[:, None], (5, 1, 1)))[..., 0]
        np.testing.assert_allclose(
            np.cumsum(density, axis=1) * 130 / 4000, cdf - cdf[:, :1], atol=0.03
        )


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("name", ["mixture", "separate", "linear", "cholesky"])
def test_the_mixtures_formulas_equal_torchs_and_the_adapters(name, d):
    with seeded(0):
        head = HEADS[name](d, 3).double().requires_grad_(False)
        outputs, u = torch.randn(5, 2, head.in_features).double() / 2, torch.randn(5, 1, d).double()
    torch.testing.assert_close(head.log_prob(outputs, u), head.distribution(outputs).log_prob(u))
    support = Support.of(np.eye(d), list("abc"[:d]), {} if head.truncates else {"a": (-1, 2)})
    place = TargetMap(np.zeros((5, d)), np.full((5, d), 0.5), support, np.ones(d), np.zeros(d))
    exact, adapted = head.predictive(outputs, place), TorchMixture(head, outputs, place)
    points = exact.draw(np.random.default_rng(0).normal(size=(5, 7, exact.noise_size)))
    np.testing.assert_allclose(adapted.log_prob(points), exact.log_prob(points))
    np.testing.assert_allclose(adapted.cdf(points), exact.cdf(points), atol=0.03)
    np.testing.assert_allclose(adapted.moments().cov, exact.moments().cov, atol=0.02, rtol=0.1)


LINKS = [
    Link(-1.0, 2.0, (-1.0, 2.0)),
    Link(0.0, atoms=(0.0, 1.0), gaps=(0.5, 0.3), warp=Warp(0.0, 0.7, 20.0)),
    Link(1.0, 5.0, lattice=Lattice()),
]


@pytest.mark.parametrize("links", [*zip(LINKS), LINKS, LINKS[::-1]])
def test_training_and_prediction_agree_on_bounds_and_point_masses(links):
    d, ones = len(links), np.ones((50, len(links)))
    with seeded(0):
        head = MixtureHead(d, 3).double().requires_grad_(False)
        outputs = torch.randn(50, 1, head.in_features).double() / 3
    place = TargetMap(ones, ones, Support.unbounded(d), ones[0], 0 * ones[0], tuple(links), True)
    predicted = head.posterior(outputs, place)
    y = predicted.draw(np.random.default_rng(0).normal(size=(50, 1, predicted.noise_size)))
    observed, log_slopes = standardise(y[:, 0], place)
    trained = head.log_likelihood(outputs[:, 0], torch.from_numpy(observed)).numpy() + log_slopes
    np.testing.assert_allclose(trained, predicted.log_prob(y)[:, 0], atol=1e-3)
