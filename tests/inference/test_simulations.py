"""Workers, seeds and the folder. A linear likelihood keeps these runs short."""

import os

import numpy as np
import pytest
from scipy import stats

import credibly as cr
from credibly.workflow.inference import by_likelihood, rounds, stacking


@pytest.fixture(autouse=True)
def linear_only(monkeypatch):
    monkeypatch.setattr(stacking, "NETWORKS", {})
    monkeypatch.setattr(stacking, "IN_ROUNDS", ())
    monkeypatch.setattr(by_likelihood, "PARTICLES", 256)
    monkeypatch.setattr(rounds, "DRAWS", 256)


class Simulator:
    def __init__(self, noise=1.0):
        self.noise, self.runs = noise, 0

    def __call__(self, theta, rng):
        if self.runs >= int(os.environ.get("DIES_AT", 10**9)):
            raise KeyboardInterrupt
        self.runs += len(theta)
        return theta + self.noise * rng.normal(size=theta.shape)


def infer(simulator, budget=200, prior=(-3, 3), observed=0.5, **options):
    return cr.infer(simulator, {"a": prior}, observed, budget, random_state=0, **options)


def test_one_seed_fixes_the_result_at_any_number_of_workers():
    def simulator(theta, rng):
        return theta + rng.normal(size=theta.shape)

    alone = infer(simulator).draws
    np.testing.assert_array_equal(infer(simulator, n_jobs=2).draws, alone)
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster:
        np.testing.assert_array_equal(
            infer(simulator, scheduler=cluster.scheduler_address).draws, alone
        )


def test_a_simulator_may_take_one_theta_at_a_time():
    def simulator(theta, rng):
        (a,) = theta
        return rng.normal(float(a), 0.5)

    post = infer(simulator, 300, vectorised=False).posterior
    assert [post.mean.item(), post.std.item()] == pytest.approx([0.5, 0.5], abs=0.12)


def test_a_killed_run_resumes_and_a_larger_budget_reuses_it(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("DIES_AT", "130")
        with pytest.raises(KeyboardInterrupt):
            infer(killed := Simulator(), folder=tmp_path)
    resumed = infer(second := Simulator(), folder=tmp_path)
    assert killed.runs + second.runs == 200
    np.testing.assert_array_equal(resumed.draws, infer(Simulator()).draws)
    assert infer(second, 500, folder=tmp_path).simulations == killed.runs + second.runs == 500
    infer(other := Simulator(), observed=-2, folder=tmp_path)
    assert 50 < other.runs < 150  # only the prior's draws serve another observation


def test_another_prior_or_simulator_is_not_mixed_in(tmp_path):
    infer(Simulator(), folder=tmp_path)
    with pytest.raises(cr.InputError, match="another prior"):
        infer(Simulator(), prior=(-3, 4), folder=tmp_path)
    for other in (Simulator(noise=2.0), lambda theta, rng: theta):
        with pytest.raises(cr.InputError, match="another simulator"):
            infer(other, folder=tmp_path)
    used = Simulator()
    used.runs = 7  # its state differs, and its results do not
    infer(used, folder=tmp_path)
    assert used.runs == 9
    with pytest.raises(cr.InputError, match="another simulator"):
        infer(Simulator(noise=2.0), folder=tmp_path, version="1")
    infer(lambda theta, rng: rng.normal(theta), folder=tmp_path, version="1")
    with pytest.raises(cr.InputError, match="another simulator"):
        infer(Simulator(), folder=tmp_path, version="2")


def test_a_folder_of_failures_or_of_other_files(tmp_path):
    with pytest.raises(cr.InputError, match="ZeroDivisionError"):
        infer(lambda theta, rng: 1 / 0, folder=tmp_path / "runs")
    assert infer(Simulator(), folder=tmp_path / "runs").failed == 0
    with pytest.raises(cr.InputError, match="holds other files"):
        infer(Simulator(), folder=tmp_path)


def test_a_change_in_a_class_that_the_simulator_inherits_is_seen(tmp_path):
    class Base:
        noise = 1.0

        def __call__(self, theta, rng):
            return rng.normal(theta, self.noise)

    class Model(Base):
        pass

    infer(Model(), folder=tmp_path)
    Base.noise = 5.0
    with pytest.raises(cr.InputError, match="another simulator"):
        infer(Model(), folder=tmp_path)


def test_a_smaller_budget_passes_off_no_other_runs_as_predictive(tmp_path):
    infer(Simulator(), 300, folder=tmp_path)
    assert infer(Simulator(), 100, folder=tmp_path).checks["prediction"].passed is None


def test_named_data_are_matched_by_name():
    def simulator(theta, rng):
        return {"u": rng.normal(theta[:, 0], 0.1), "v": rng.normal(size=len(theta))}

    assert infer(simulator, observed={"v": -2, "u": 2}).draws.mean() == pytest.approx(2, abs=0.05)
    with pytest.raises(cr.InputError, match="but the observation has"):
        infer(simulator, observed={"w": -2, "u": 2})


def test_a_copy_of_a_number_is_no_further_trial():
    result = infer(lambda theta, rng: np.tile(rng.normal(theta, 0.3), 2), 400, observed=[1, 1])
    assert result.draws.std() == pytest.approx(0.3, rel=0.15)


def test_a_small_table_of_trials_tells_its_spread():
    def simulator(theta, rng):
        return theta[..., None] * rng.normal(size=(len(theta), 8, 5))

    x = simulator(np.ones((1, 1)), np.random.default_rng(0))[0]
    draws = infer(simulator, 500, (0.5, 2), x).draws
    assert draws.mean() == pytest.approx(x.std(), abs=0.15) and draws.std() < 0.2


@pytest.mark.parametrize("budget", [200, 300, 450])
def test_long_data_keep_a_discrete_parameter_that_they_have_settled(budget):
    def simulator(theta, rng):
        return theta + 0.3 * rng.normal(size=(len(theta), 50))

    x = simulator(np.ones((1, 1)), np.random.default_rng(0))[0]
    assert infer(simulator, budget, stats.bernoulli(0.5), x).draws.mean() > 0.99
