"""Workers, seeds and the folder. A linear likelihood keeps these runs short."""

import os

import numpy as np
import pytest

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
    infer(lambda theta, rng: 1 / 0, folder=tmp_path, version="1")
    with pytest.raises(cr.InputError, match="another simulator"):
        infer(Simulator(), folder=tmp_path, version="2")


def test_a_folder_of_failures_or_of_other_files(tmp_path):
    with pytest.raises(cr.InputError, match="ZeroDivisionError"):
        infer(lambda theta, rng: 1 / 0, folder=tmp_path / "runs")
    assert infer(Simulator(), folder=tmp_path / "runs").failed == 0
    with pytest.raises(cr.InputError, match="holds other files"):
        infer(Simulator(), folder=tmp_path)
