"""`infer` against exact posteriors, and its checks against faults."""

import json

import numpy as np
import pytest
from scipy import stats

import credibly as cr
from credibly.workflow.inference import by_likelihood, checks, rounds, stacking

BOX = {"a": (-3, 3), "b": (-3, 3)}


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(stacking, "PILOT_STEPS", (0, 100, 100))
    monkeypatch.setattr(by_likelihood, "PILOT_STEPS", (0, 100, 100))
    monkeypatch.setattr(stacking, "FINAL_STEPS", (0, 500, 500))
    monkeypatch.setattr(by_likelihood, "FINAL_PARTICLES", 2048)
    monkeypatch.setattr(rounds, "DRAWS", 4096)


def noisy(theta, rng):
    return theta + rng.normal(size=theta.shape)


def assert_exact(result, prior, log_likelihood, bias=0.25, width=0.15):
    theta = cr.Prior(prior).sample(200_000, 0)
    logs = log_likelihood(theta)
    weights, theta = np.exp(logs - logs.max()), theta[:, : len(result.names)]
    mean = np.average(theta, axis=0, weights=weights)
    std = np.sqrt(np.average((theta - mean) ** 2, axis=0, weights=weights))
    np.testing.assert_allclose((result.posterior.mean[0] - mean) / std, 0, atol=bias)
    np.testing.assert_allclose(result.posterior.std[0] / std, 1, atol=width)


def test_a_posterior_on_a_bound_with_its_file_and_report(tmp_path):
    sizes, x = [], [3.2, 0]

    def counted(theta, rng):
        sizes.append(len(theta))
        return noisy(theta, rng)

    result = cr.infer(counted, BOX, x, 600, random_state=0)
    assert sum(sizes) == result.simulations == 600 and result.trusted
    assert_exact(result, BOX, lambda t: stats.norm.logpdf(x, t).sum(axis=1))
    assert result.posterior.sample(1000, 0).max() <= 3 and "passed every check" in repr(result)
    assert len(np.unique(result.posterior.sample(3000, 0)[0], axis=0)) > 2900
    exact = stats.truncnorm(-6.2, -0.2, 3.2).logpdf(2.5) + stats.norm.logpdf(0)
    assert result.posterior.log_prob([2.5, 0])[0] == pytest.approx(exact, abs=0.3)

    result.save(tmp_path / "result")
    again = cr.load(tmp_path / "result")
    assert repr(again) == repr(result) and again.prior["a"] == (-3, 3)
    np.testing.assert_array_equal(again.posterior.cov, result.posterior.cov)
    twice = cr.combine(result.posterior, again.posterior)
    assert twice.std[0, 1] == pytest.approx(result.posterior.std[0, 1] / 2**0.5, rel=0.1)
    cr.report_inference(again, tmp_path / "report")
    assert json.loads((tmp_path / "report/metrics.json").read_text())["trusted"]
    assert {path.stem for path in (tmp_path / "report").glob("*.png")} == {
        "corner",
        "ranks",
        "prediction",
    }


def test_two_modes_a_discrete_parameter_and_a_nuisance():
    prior = {"a": (-2, 2), "k": stats.randint(0, 6), "c": stats.norm(0, 0.5)}

    def mean(theta):
        return np.column_stack([theta[:, 0] ** 2, theta[:, 1] + theta[:, 2]])

    def simulator(theta, rng):
        return rng.normal(mean(theta), [0.2, 0.5])

    result = cr.infer(simulator, prior, [1.5, 2.3], 800, targets=["a", "k"], random_state=0)
    assert_exact(result, prior, lambda t: stats.norm.logpdf([1.5, 2.3], mean(t), [0.2, 0.5]).sum(1))
    (peaks,) = result.posterior.modes("a", prominence=0.9)
    assert sorted(peaks.value) == pytest.approx([-1.22, 1.22], abs=0.15)
    assert set(result.posterior.sample(500, 0)[0, :, 1]) <= set(range(6))


@pytest.mark.parametrize("raises", [False, True])
def test_the_posterior_is_right_where_failure_depends_on_theta(raises):
    def simulator(theta, rng):
        fails = rng.random(len(theta)) < stats.norm.cdf(2 * theta[:, 0] - 1)
        if raises and fails.any():
            raise FloatingPointError("too stiff")
        return np.where(fails[:, None], np.nan, noisy(theta, rng))

    result = cr.infer(simulator, BOX, [1, 0], 900, random_state=0)
    assert_exact(
        result,
        BOX,
        lambda t: stats.norm.logpdf([1, 0], t).sum(1) + stats.norm.logsf(2 * t[:, 0] - 1),
    )
    assert result.failed > 200 and result.raised == raises * result.failed
    assert ("too stiff" in repr(result)) == raises


def test_a_series_is_read_by_its_memory():
    def simulator(theta, rng):
        x = rng.normal(size=(len(theta), 120))
        for i in range(1, 120):
            x[:, i] += theta[:, 0] * x[:, i - 1]
        return x

    x, prior = simulator(np.array([[0.5]]), np.random.default_rng(1))[0], {"phi": (-0.9, 0.9)}
    result = cr.infer(simulator, prior, x, 480, random_state=0)
    linear, square = x[1:] @ x[:-1], x[:-1] @ x[:-1]
    assert_exact(result, prior, lambda t: t[:, 0] * linear - t[:, 0] ** 2 * square / 2, 0.7, 0.3)


def test_an_encoder_that_is_named_learns_the_posterior_itself():
    result = cr.infer(noisy, {"a": (-20, 20)}, [3.0], 600, encoder="mlp", random_state=0)
    assert "learned posterior" in result.method
    assert_exact(result, {"a": (-20, 20)}, lambda t: stats.norm.logpdf(3, t[:, 0]), 0.3, 0.25)


def test_trials_are_known_by_being_exchangeable():
    rng = np.random.default_rng(0)
    theta = rng.uniform(-1, 1, (500, 2))
    trials = theta[:, None] + rng.normal(size=(500, 4, 2))
    assert by_likelihood._exchangeable(trials, theta)
    assert not by_likelihood._exchangeable(trials.reshape(500, 8, 1), theta)
    assert not by_likelihood._exchangeable(trials + 0.3 * np.arange(4)[:, None], theta)


@pytest.mark.parametrize("observed", [[-2, 0, 2], [9, 9, 9]])
def test_an_observation_that_the_simulator_cannot_produce_is_flagged(observed):
    def simulator(theta, rng):
        return theta + 0.2 * rng.normal(size=(len(theta), 3))

    result = cr.infer(simulator, {"a": (-3, 3)}, observed, 300, random_state=0)
    assert result.checks["observation"].passed is result.checks["prediction"].passed is False
    assert result.trusted is False and result.posterior.novel[0]
    assert "unable to produce" in repr(result.posterior)


def test_an_overconfident_likelihood_fails_calibration(monkeypatch):
    honest = stacking.Product.__call__
    monkeypatch.setattr(stacking.Product, "__call__", lambda *given: 4 * honest(*given))
    check = cr.infer(noisy, BOX, [0, 0], 800, random_state=0).checks["calibration"]
    assert check.passed is False and "too narrow" in check.text


def test_the_checks_pass_what_is_right_and_fail_what_is_not():
    rng = np.random.default_rng(0)
    z, names = rng.normal(size=(100, 100, 3)), list("abc")
    for change, share in [
        (lambda x: x, 1),
        (lambda x: 1.6 * x, 0),
        (lambda x: x + np.array([0, 0, 0.6]), 0),
    ]:
        passed = [checks.calibration(stats.norm.cdf(change(each)), names).passed for each in z]
        assert np.mean(passed) == pytest.approx(share, abs=0.04)
    assert np.mean([checks.prediction(each[:40], each[40]).passed for each in z]) > 0.95
    first, second = rng.normal(size=(2, 2000, 3))
    found = [
        checks.convergence(first, x, names, (1, 2)).passed
        for x in (second, second + 0.5, second / 2)
    ]
    assert found == [True, False, False]


def broken(theta, rng):
    return theta[:, 5]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"simulator": broken}, "all .* failed; the first error was IndexError.*in broken"),
        ({"simulator": lambda theta, rng: np.nan * theta}, "all .* failed, with NaN"),
        ({"observed": [1, 2, 3]}, r"must give the shape \(1, 3\)"),
        ({"observed": [1, np.nan]}, "finite"),
        ({"targets": ["c"]}, "targets must be"),
        ({"simulations": 20}, "at least 100"),
        ({"encoder": "hybrid"}, "needs"),
    ],
)
def test_bad_input_is_named(options, cause):
    with pytest.raises(cr.InputError, match=cause):
        cr.infer(**{"simulator": noisy, "prior": BOX, "observed": [0, 0]} | options)
