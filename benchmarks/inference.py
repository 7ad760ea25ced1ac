"""The public benchmark of simulation-based inference: C2ST against exact posteriors, beside sbi.

`fit` and `npe` learn once from the prior's simulations, and answer every observation. The others
run in rounds for each, and their times are for one. Times are CPU seconds on one thread, without
the simulations. sbi's methods need sbi installed.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from simulators import Task, c2st, tasks
from threadpoolctl import threadpool_limits

import credibly as cr
from credibly.posterior import Array
from credibly.runtime.files import writing

DRAWS, ROUNDS = 10_000, 5
Method = Callable[[Task, Array, int, int], tuple[list[Array], float]]
"""From a task, observations, a budget and a seed to each observation's draws, and the seconds."""


def simulations(task: Task, count: int, seed: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    theta = task.draw(count, rng)
    return theta, task.simulate(theta, rng)


def fit(task: Task, observed: Array, budget: int, seed: int) -> tuple[list[Array], float]:
    theta, x = simulations(task, budget, seed)
    model, start = cr.NeuralRegressor(bounds=task.bounds, random_state=seed), time.process_time()
    model.fit(x, pd.DataFrame(theta, columns=task.names))
    seconds = time.process_time() - start
    return list(model.predict_posterior(observed).sample(DRAWS, seed)), seconds


class Timed:
    """A task's simulator, which counts its own CPU seconds."""

    def __init__(self, task: Task) -> None:
        self.task, self.seconds = task, 0.0

    def __call__(self, theta: Array, rng: np.random.Generator) -> Array:
        start, x = time.process_time(), self.task.simulate(theta, rng)
        self.seconds += time.process_time() - start
        return x


def infer(task: Task, observed: Array, budget: int, seed: int) -> tuple[list[Array], float]:
    simulator, start, draws = Timed(task), time.process_time(), []
    for i, x in enumerate(observed):
        result = cr.infer(simulator, task.prior, x, budget, random_state=100 * seed + i)
        draws.append(result.posterior.sample(DRAWS, seed)[0])
        print(result.method, {name: check.passed for name, check in result.checks.items()})
    return draws, (time.process_time() - start - simulator.seconds) / len(observed)


def sequential(
    kind: str, task: Task, observed: Array, budget: int, seed: int
) -> tuple[list[Array], float]:
    """sbi's NPE-C or NLE at their defaults, in as many rounds as `infer` takes."""
    import sbi.inference
    import torch

    torch.manual_seed(seed)
    simulator, start, draws = Timed(task), time.process_time(), []
    rng, quiet = np.random.default_rng(seed), {"show_progress_bars": False}
    for x in torch.FloatTensor(observed):
        proposal: Any = torch_prior(task)
        inference = getattr(sbi.inference, kind)(proposal, **quiet)
        for done in range(ROUNDS):
            theta = proposal.sample((budget // ROUNDS,), **quiet if done else {})
            data = torch.FloatTensor(simulator(theta.double().numpy(), rng))
            inference.append_simulations(
                theta, data, **{"proposal": proposal} if kind == "NPE" else {}
            )
            inference.train()
            proposal = inference.build_posterior().set_default_x(x)
        draws.append(proposal.sample((DRAWS,), **quiet).numpy())
    return draws, (time.process_time() - start - simulator.seconds) / len(observed)


def npe(task: Task, observed: Array, budget: int, seed: int) -> tuple[list[Array], float]:
    import torch
    from sbi.inference import NPE

    torch.manual_seed(seed)
    data, start = map(torch.FloatTensor, simulations(task, budget, seed)), time.process_time()
    inference = NPE(torch_prior(task), show_progress_bars=False)
    inference.append_simulations(*data).train()
    seconds, posterior = time.process_time() - start, inference.build_posterior()
    draws = (
        posterior.sample((DRAWS,), torch.FloatTensor(x), show_progress_bars=False) for x in observed
    )
    return [each.numpy() for each in draws], seconds


def torch_prior(task: Task) -> object:
    import torch
    from sbi.utils import BoxUniform
    from torch import distributions

    if task.box:
        return BoxUniform(*(torch.full([task.size], float(end)) for end in task.box))
    mean, cov = torch.FloatTensor(task.mean), torch.FloatTensor(task.cov)
    if task.is_log:
        return distributions.Independent(distributions.LogNormal(mean, cov.diag().sqrt()), 1)
    return distributions.MultivariateNormal(mean, cov)


METHODS: dict[str, Method] = {
    "fit": fit,
    "npe": npe,
    "infer": infer,
    "snpe": partial(sequential, "NPE"),
    "snle": partial(sequential, "NLE"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of TASK.npz")
    parser.add_argument("out", type=Path, help="the folder of results; those in it are not redone")
    parser.add_argument("--methods", nargs="*", choices=list(METHODS), default=["fit"])
    parser.add_argument("--budgets", nargs="+", type=int, default=[1000, 10_000])
    parser.add_argument("--tasks", nargs="+")
    parser.add_argument("--observations", type=int, default=5, help="the first so many")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    known = tasks(args.data)
    fit(known["two_moons"], np.zeros((1, 2)), 100, 0)  # compiles
    for budget in args.budgets:
        for name in args.tasks or known:
            stored = np.load(args.data / f"{name}.npz")
            observed = stored["observed"][: args.observations].astype(float)
            for method in args.methods:
                path = args.out / f"{name}-{budget}-{method}-{args.seed}.json"
                if path.exists():
                    continue
                with threadpool_limits(1):
                    draws, seconds = METHODS[method](known[name], observed, budget, args.seed)
                    scores = list(map(c2st, stored["reference"], draws))
                row = {"task": name, "budget": budget, "method": method, "CPU s": seconds}
                with writing(path) as draft:
                    draft.write_text(json.dumps(row | {"C2ST": scores}))
    rows = pd.DataFrame(json.loads(path.read_text()) for path in args.out.glob("*.json"))
    rows = rows.explode("C2ST").astype({"C2ST": float}).groupby(["budget", "method", "task"])
    table = rows.agg({"C2ST": ["mean", "std"], "CPU s": "mean"})
    print(table.round(3).to_string(), table.groupby(["budget", "method"]).mean().round(3), sep="\n")


if __name__ == "__main__":
    main()
