"""Each diagnostic passes a right posterior, and fails wrong ones."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from credibly.diagnostics import evaluate
from credibly.diagnostics.prior import marginal_prior
from credibly.diagnostics.ranks import References, band, coverage_curve, tarp_ranks
from credibly.posterior import Posterior, Support


def leaves_band(curve, limits):
    return bool(((np.array(curve) < limits[0]) | (np.array(curve) > limits[1])).any())


@pytest.mark.parametrize("change", [{}, {"bias": 1.2}, {"width": 0.5}, {"width": 2}])
def test_each_diagnostic_in_any_units(gaussian, mixture, change):
    post, y = gaussian(d=2, seed=1, **change)
    part, units = post.source(post.rows), np.array([1e-9, 1e9])
    moved = mixture(1.0, (part.means + 100) * units, part.factors * units[:, None])
    found, other = evaluate(post, y).to_dict(), evaluate(moved, (y + 100) * units).to_dict()
    expected = {"ranks", "coverage", "thirds"} if change else set()
    expected |= change.keys() & {"bias"}
    for each in found, other:
        failed, curves = each["verdict"]["failed"], each["rank_curve"]
        assert set(failed.get("a", [])) == set(failed.get("b", [])) == expected
        assert ("tarp" in failed.get("All targets together", [])) == bool(change)
        limits = curves["band"]["low"], curves["band"]["high"]
        for curve in curves["tarp"], *curves["targets"].values():
            assert leaves_band(curve, limits) == bool(change)
    assert other["rank_curve"]["tarp"] == found["rank_curve"]["tarp"]
    assert other["information_gain"] == pytest.approx(found["information_gain"])
    if change:
        best = evaluate(*gaussian(d=2, seed=1))["information_gain"].value
        assert found["information_gain"]["value"] < best - 0.3


def test_the_band_holds_95_percent_of_whole_curves():
    ranks = np.random.default_rng(1).random((2000, 150))
    outside = [leaves_band(coverage_curve(each), band(150)) for each in ranks]
    assert np.mean(outside) == pytest.approx(0.05, abs=0.02)


def test_tarp_of_a_gaussian_is_a_noncentral_chi_square():
    rng, units = np.random.default_rng(0), np.array([1.0, 50.0])
    truth, points = rng.normal(size=(2, 20, 2))
    draws = rng.normal(size=(20, 2, 20_000)) * units[:, None]
    found = tarp_ranks(draws, truth * units, References(points * units, units), rng)
    exact = stats.ncx2.cdf(((truth - points) ** 2).sum(axis=1), 2, (points**2).sum(axis=1))
    assert found == pytest.approx(exact, abs=0.015)


def test_tarp_finds_a_wrong_correlation_without_a_density(mixture):
    y = np.random.default_rng(0).standard_normal((1500, 1)) * [1, -1]
    post = mixture(1.0, np.zeros((1500, 1, 2)), np.array([[1, 0], [1, 1e-9]]))
    samples = post.from_samples(post.sample(50, seed=1), post.names)
    assert evaluate(samples, y).verdict.faults == {"All targets together": ["wrong shape"]}


def test_thirds_are_fair_to_a_few_samples_of_the_prior():
    y, *samples = np.random.default_rng(0).standard_normal((6, 3000, 1))
    assert evaluate(Posterior.from_samples(np.stack(samples, axis=1), ["a"]), y).verdict.trusted


def test_thirds_find_errors_that_cancel_on_average(mixture):
    rng = np.random.default_rng(0)
    means = rng.uniform(-6, 6, 1500)
    y = means + rng.standard_normal(1500) * np.select([means < -2, means > 2], [1.25, 0.7], 1)
    scores = evaluate(mixture(1.0, means[:, None, None], 1.0), y)
    assert scores.verdict.failed == {"a": ["thirds"]}
    assert scores.verdict.faults["a"] == [
        "too narrow in the low third",
        "too wide in the high third",
    ]
    low = scores.to_dict()["coverage_by_third"]["a"]["low"]
    rows = means < means.min() + np.ptp(means) / 3
    assert low["rows"] == rows.sum()
    assert low["coverage_95"]["value"] == np.mean(abs(y - means)[rows] < 1.959964)


@pytest.mark.parametrize("repeats", [1, 15])
@pytest.mark.parametrize("law", [stats.norm(), stats.lognorm(1.5), stats.dweibull(6), stats.t(2)])
def test_an_estimated_prior_has_the_true_entropy(law, repeats):
    truth = np.repeat(law.rvs(1000, random_state=0), repeats)
    prior = marginal_prior(truth, None, np.zeros(len(truth), bool))
    assert prior.log_prob.mean() == pytest.approx(law.logpdf(truth).mean(), abs=0.04)


def test_counts_get_their_frequencies_as_the_prior():
    truth = np.random.default_rng(0).binomial(3, 0.5, 2000).astype(float)
    prior = marginal_prior(truth, (0, 3), np.ones(len(truth), bool))
    assert prior.log_prob == pytest.approx(stats.binom.logpmf(truth, 3, 0.5), abs=0.15)


@pytest.mark.parametrize(
    ("factor", "kinds"),
    [
        (np.eye(2), ("uniform", "uniform")),
        (0.1 * np.eye(2), ("estimated", "estimated")),
        (np.array([[1, 0], [0.9, 0.19**0.5]]), ("uniform", "estimated")),
    ],
)
def test_a_model_that_returns_the_prior_gains_nothing(mixture, factor, kinds):
    support = Support.of(np.ones((1, 2)), ["a", "b"], {"a": (0, 2), "b": (0, 9)})
    post = mixture(1.0, np.zeros((600, 1, 2)), factor, support)
    scores = evaluate(post, post.sample(1, seed=0)[:, 0])
    prior = scores.to_dict()["prior"]
    assert (prior["targets"]["a"], prior["joint"]) == kinds and kinds[1] in str(scores.verdict)
    for gain in scores["information_gain"], *scores["marginal_information_gain"].values():
        assert gain.value == pytest.approx(0, abs=0.06)


def test_each_targets_gain_is_its_mutual_information(gaussian):
    gains = evaluate(*gaussian(n=2000, d=2))["marginal_information_gain"]
    exact = np.log(9 + 13 / 12) / 2 - stats.uniform(0.5, 1).expect(np.log)
    assert [gain.value for gain in gains.values()] == pytest.approx([exact] * 2, abs=0.06)


@pytest.mark.parametrize(("count", "unfamiliar"), [(0, False), (5, False), (30, True)])
def test_novel_inputs_are_counted(gaussian, count, unfamiliar):
    post, y = gaussian(n=200, d=1)
    assert evaluate(post, y).to_dict()["novel_rows"] is None
    post = replace(post, strangeness=lambda rows: 2.0 * (rows < count), notes=("Mind this.",))
    scores = evaluate(post, y)
    assert scores.to_dict()["novel_rows"] == count and scores["novel_share"].value == count / 200
    assert f"{count} of 200" in str(scores) and str(scores).startswith("Note: Mind this.")
    assert scores.verdict.unfamiliar == ("too many" in scores.verdict.headline) == unfamiliar
