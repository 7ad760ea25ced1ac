from dataclasses import replace

import numpy as np
import pytest

from credibly.diagnostics import evaluate
from credibly.posterior import Posterior
from credibly.posterior.links import Link
from credibly.posterior.truncated import SingleTruncated


def test_a_calibrated_posterior_rarely_fails(gaussian):
    verdicts = [evaluate(*gaussian(n=60, seed=seed)).verdict.trusted for seed in range(100)]
    assert verdicts.count(True) >= 97


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"bias": 0.35}, "too high"),
        ({"bias": -0.35}, "too low"),
        ({"width": 0.75}, "too narrow"),
        ({"width": 1.35}, "too wide"),
    ],
)
def test_faults_are_named_in_any_units(gaussian, change, fault, unit):
    verdict = evaluate(*gaussian(unit=unit, **change)).verdict
    assert verdict.trusted is False
    assert all(fault in verdict.faults[name] for name in "abc")


def test_a_wrong_correlation_fails_only_jointly(mixture):
    y = np.random.default_rng(0).standard_normal((400, 2))
    factor = np.linalg.cholesky([[1, 0.9], [0.9, 1]])
    verdict = evaluate(mixture(1.0, np.zeros((400, 1, 2)), factor), y).verdict
    assert verdict.faults == {"All targets together": ["too narrow"]}


def test_two_peaks_pass_and_a_gaussian_with_their_moments_fails(mixture):
    post = mixture(0.5, np.broadcast_to([[-1.0], [1.0]], (400, 2, 1)), 0.1)
    y = post.sample(1, seed=0)[:, 0]
    assert evaluate(post, y).verdict.trusted
    assert evaluate(mixture(1.0, np.zeros((400, 1, 1)), 1.005), y).verdict.trusted is False


def test_few_rows_can_expose_a_posterior_but_not_clear_it(gaussian):
    verdict = evaluate(*gaussian(n=20)).verdict
    assert verdict.trusted is None and "too few" in verdict.headline
    assert evaluate(*gaussian(n=20, width=0.1)).verdict.trusted is False


def test_many_rows_do_not_fail_a_harmless_departure(gaussian):
    scores = evaluate(*gaussian(n=20_000, d=1, width=1.04))
    coverage = scores["coverage_68"]["a"]
    assert coverage.value - 0.68 > 4 * coverage.error and scores.verdict.trusted


@pytest.mark.parametrize("draws", [12, 200])
def test_bare_samples_are_not_misjudged(gaussian, draws):
    post, y = gaussian(n=1000)
    samples = Posterior.from_samples(post.sample(draws, seed=1), post.names)
    scores = evaluate(samples, y)
    assert scores.verdict.trusted
    assert scores["joint_coverage_68"].value == pytest.approx(0.68, abs=0.045)
    assert evaluate(samples.scaled(0.4), y).verdict.faults["a"] == ["too narrow"]


def test_counts_are_not_misjudged():
    rng = np.random.default_rng(0)
    rate = rng.uniform(0.2, 2, (1000, 1))
    y, samples = rng.poisson(rate), rng.poisson(rate, (1000, 100))
    assert evaluate(Posterior.from_samples(samples, ["a"]), y).verdict.trusted
    wrong = Posterior.from_samples(rng.poisson(1.5 * rate, (1000, 100)), ["a"])
    assert "too high" in evaluate(wrong, y).verdict.faults["a"]


@pytest.mark.parametrize(("zeros", "trusted"), [(0.6, True), (0.4, False)])
def test_exact_zeros_are_not_misjudged(zeros, trusted):
    rng = np.random.default_rng(0)
    y = np.where(rng.random(2000) < 0.6, 0, rng.normal(6, 1, 2000))
    parts = [np.tile(part, (2000, 1)) for part in ([zeros, 1 - zeros], [0.5, 7], [0.01, 1])]
    link = Link(atoms=(0.0,), gaps=(1.0,))

    def source(rows):
        return SingleTruncated(*(part[rows] for part in parts), link)

    post = Posterior(["a"], source, np.arange(2000), 2, {})
    assert evaluate(post, y).verdict.trusted is trusted


def test_sentences_wrap_on_a_terminal_and_nowhere_else(gaussian, monkeypatch):
    scores = evaluate(*gaussian(n=60))
    piped, stored = str(scores.verdict), scores.to_dict()
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    shown = str(scores.verdict)
    assert max(map(len, shown.splitlines())) <= 60 < max(map(len, piped.splitlines()))
    assert shown.split() == piped.split() and shown in str(scores)
    assert scores.to_dict() == stored


def test_a_constant_target_is_not_judged(mixture):
    verdict = evaluate(mixture(1.0, np.zeros((100, 1, 1)), 1e-6), np.zeros(100)).verdict
    assert verdict.trusted is None and "never vary" in verdict.headline


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("width", [1, 1.2])
def test_a_missed_correlation_is_never_called_safe(mixture, seed, width):
    rng = np.random.default_rng(seed)
    means = 2 * rng.normal(size=(1000, 2))
    y = means + rng.multivariate_normal([0, 0], [[1, 0.95], [0.95, 1]], 1000)
    verdict = evaluate(mixture(1.0, means[:, None], width * np.eye(2)), y).verdict
    assert verdict.trusted is False and "safe" not in verdict.headline
    assert ("correlations may be wrong" in verdict.headline) == (width == 1)


def test_too_wide_is_safe_only_if_no_part_is_too_narrow(gaussian, mixture):
    assert "safe side" in evaluate(*gaussian(width=1.35)).verdict.headline
    rng = np.random.default_rng(0)
    means = np.append(np.linspace(0, 0.3, 150), np.linspace(0.4, 1, 2850))
    y = means + rng.normal(size=3000) * np.where(means < 0.35, 1.7, 0.6)
    verdict = evaluate(mixture(1.0, means[:, None, None], 1.0), y).verdict
    assert verdict.faults == {"a": ["too wide", "too narrow in the low third"]}
    assert "safe" not in verdict.headline and "Too wide. Yet too narrow" in str(verdict)


def test_tables_fit_a_terminal(gaussian, monkeypatch):
    post, y = gaussian(n=60, d=6, unit=1e-5)
    scores = evaluate(post, y)
    table = scores.tables()[0]
    whole = str(table)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert max(map(len, f"{scores}\n{post}".splitlines())) <= 80 < len(whole.splitlines()[1])
    assert all(str(cell) in str(table) for row in table.rows for cell in row)
    assert table.text == whole


def test_a_pass_names_its_scope_first(gaussian):
    post, y = gaussian(n=400, d=1)
    first = evaluate(replace(post, origin="this simulator"), y).verdict.headline
    assert first.count(".") == 1 and "these 400 rows from this simulator" in first
    assert "good to about 14%" in first  # π z / √(12 n), with z = 3.17 for five tests


def claims(size, rows=3000, seed=0):
    """2% of the truths are e^N(8, 1). The posterior gives such claims `size` times their value."""
    rng = np.random.default_rng(seed)
    y, draws = np.split(rng.lognormal(8, 1, (rows, 401)) * (rng.random((rows, 401)) < 0.02), [1], 1)
    return Posterior.from_samples(size * draws, ["claim"]), y


@pytest.mark.parametrize(("size", "fault"), [(5e-4, "too low"), (0.2, "too low"), (8, "too high")])
def test_a_mean_that_misses_rare_large_values_fails(size, fault):
    verdict = evaluate(*claims(size)).verdict
    assert fault in verdict.faults["claim"] and "bias" in verdict.failed["claim"]


def test_rare_large_values_are_no_bias():
    assert all(evaluate(*claims(1, 1000, seed)).verdict.trusted is not False for seed in range(8))


def test_a_mean_that_rests_on_an_unseen_tail_is_not_cleared(mixture):
    y = np.random.default_rng(0).normal(size=500)
    post = mixture([1 - 1e-5, 1e-5], np.broadcast_to([[0.0], [1e6]], (500, 2, 1)), 1.0)
    verdict = evaluate(post, y).verdict
    assert verdict.trusted is None and "biased" in verdict.headline


@pytest.mark.parametrize(
    ("offset", "scatter", "fault"),
    [(10, 1, "too high"), (-10, 0.1, "too low"), (3, 1, "too high"), (0, 3, "too narrow")],
)
def test_boxes_of_one_cosmology_can_fail(mixture, offset, scatter, fault):
    means = 0.3 + 0.01 * (offset + scatter * np.random.default_rng(0).normal(size=(55, 1, 1)))
    assert evaluate(mixture(1.0, means, 0.01), np.full(55, 0.3)).verdict.faults == {"a": [fault]}


@pytest.mark.parametrize("noise", [0.1, 1, 10])
def test_the_priors_pull_on_one_true_value_is_no_fault(mixture, noise):
    """The exact posterior of θ ~ N(0, 1) given x ~ N(θ, noise²), always at θ = 2."""
    share = 1 / (1 + noise**2)
    for seed in range(10):
        x = 2 + noise * np.random.default_rng(seed).normal(size=(200, 1, 1))
        post = mixture(1.0, share * x, (1 - share) ** 0.5)
        assert evaluate(post, np.full(200, 2.0)).verdict.trusted is None


def test_printing_gives_a_handful_of_scores(gaussian):
    scores = evaluate(*gaussian(n=60))
    assert len(str(scores).splitlines()) <= 12 < 40 < len(scores.text(all_scores=True).splitlines())
    assert str(scores["crps"]["b"]) in str(scores)
