"""`infer` on other kinds of problem, against exact posteriors from importance sampling.

Each run has an observation of its own. A shift is the distance of a mean from the exact one, and a
ratio that of the widths; both are over the exact standard deviation.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

import credibly as cr
from credibly.posterior import Array

Rng = np.random.Generator
K = np.hypot(*np.ix_(*[np.fft.fftfreq(40)] * 2)).clip(1e-3)
SLOPES = 0.2 * np.random.default_rng(0).normal(size=(3, 200))


class Problem(NamedTuple):
    prior: dict[str, Any]
    simulate: Callable[[Array, Rng], Array]
    log_likelihood: Callable[[Array, Array], Array]


def counts(theta: Array, rng: Rng) -> Array:
    successes = rng.binomial(theta[:, :1].astype(int), theta[:, 1:2], (len(theta), 5))
    return np.column_stack([successes, rng.poisson(theta[:, 2])])


def counts_log(x: Array, theta: Array) -> Array:
    logs = stats.binom.logpmf(x[:5], theta[:, :1], theta[:, 1:2]).sum(axis=1)
    return logs + stats.poisson.logpmf(x[5], theta[:, 2])


def failing(theta: Array, rng: Rng) -> Array:
    works = rng.random((len(theta), 1)) < stats.norm.sf(theta[:, :1])
    return np.where(works, rng.normal(theta), np.nan)


def failing_log(x: Array, theta: Array) -> Array:
    return stats.norm.logpdf(x, theta).sum(axis=1) + stats.norm.logsf(theta[:, 0])


def series(theta: Array, rng: Rng) -> Array:
    x = theta[:, 1:] * rng.normal(size=(len(theta), 200))
    for i in range(1, 200):
        x[:, i] += theta[:, 0] * x[:, i - 1]
    return x


def series_log(x: Array, theta: Array) -> Array:
    phi, noise = theta.T
    squares = x @ x - 2 * phi * (x[1:] @ x[:-1]) + phi**2 * (x[:-1] @ x[:-1])
    return -len(x) * np.log(noise) - squares / (2 * noise**2)


def trials(theta: Array, rng: Rng) -> Array:
    return rng.gamma(theta[:, :1], theta[:, 1:], (len(theta), 50))


def trials_log(x: Array, theta: Array) -> Array:
    return stats.gamma.logpdf(x, theta[:, :1], scale=theta[:, 1:]).sum(axis=1)


def power(theta: Array) -> Array:
    return np.where(K > 1e-3, theta[:, :1, None] * (K / 0.3) ** theta[:, 1:, None], 0)


def maps(theta: Array, rng: Rng) -> Array:
    return np.fft.ifft2(
        np.fft.fft2(rng.normal(size=(len(theta), *K.shape))) * power(theta) ** 0.5
    ).real


def maps_log(x: Array, theta: Array) -> Array:
    measured, expected = np.abs(np.fft.fft2(x)[K > 1e-3]) ** 2 / K.size, power(theta)[:, K > 1e-3]
    return -(measured / expected + np.log(expected)).sum(axis=1) / 2


PROBLEMS = {
    "a discrete parameter": Problem(
        {"n": stats.randint(1, 30), "p": stats.beta(2, 2), "rate": stats.loguniform(0.1, 1000)},
        counts,
        counts_log,
    ),
    "half of the runs fail": Problem({"a": (-3, 3), "b": (-3, 3)}, failing, failing_log),
    "200 summaries": Problem(
        dict.fromkeys("abc", stats.norm()),
        lambda theta, rng: rng.normal(theta @ SLOPES),
        lambda x, theta: -((x - theta @ SLOPES) ** 2).sum(axis=1) / 2,
    ),
    "a series of 200": Problem(
        {"phi": (-0.9, 0.9), "noise": stats.loguniform(0.1, 10)}, series, series_log
    ),
    "50 trials": Problem(
        {"shape": (0.5, 8), "scale": stats.loguniform(0.1, 10)}, trials, trials_log
    ),
    "a 40² map": Problem({"amplitude": (0.5, 3), "tilt": (-2, 0)}, maps, maps_log),
}


def run(problem: Problem, budget: int, seed: int) -> tuple[Array, Array, float, bool | None]:
    prior, rng = cr.Prior(problem.prior), np.random.default_rng(seed)
    x = next(x for x in problem.simulate(prior.sample(20, rng), rng) if np.isfinite(x).all())
    theta = prior.sample(200_000, rng)
    logs = np.concatenate([problem.log_likelihood(x, part) for part in np.split(theta, 100)])
    weights = np.exp(logs - logs.max())
    mean = np.average(theta, axis=0, weights=weights)
    std = np.sqrt(np.average((theta - mean) ** 2, axis=0, weights=weights))
    start = time.process_time()
    result = cr.infer(problem.simulate, prior, x, budget, random_state=seed)
    post = result.posterior
    return (
        (post.mean[0] - mean) / std,
        post.std[0] / std,
        time.process_time() - start,
        result.trusted,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    print(
        "| Problem | RMS shift | Ratio of widths | Passed every check | CPU s |\n"
        + "|---" * 5
        + "|"
    )
    for name, problem in PROBLEMS.items():
        with threadpool_limits(1):
            runs = [run(problem, args.budget, seed) for seed in range(args.runs)]
        shifts, ratios, seconds, trusted = map(np.array, zip(*runs, strict=True))
        cells = f"{np.sqrt(np.mean(shifts**2)):.2f} | {ratios.mean():.2f} ± {ratios.std():.2f}"
        passed = f"{sum(map(bool, trusted))} of {args.runs}"
        print(f"| {name} | {cells} | {passed} | {seconds.mean():.0f} |", flush=True)


if __name__ == "__main__":
    main()
