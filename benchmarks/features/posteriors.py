"""Every method of `Posterior`, for every kind of model."""

from collections import deque
from functools import partial
from typing import Any

import inputs
from cases import Task, Tasks, case

import credibly as cr

ROWS = {"Mixture": 400, "MNF": 40, "Flow": 200, "DDR": 400, "Mean-variance": 1000, "Samples": 100}
"""The usual size of each kind."""
SLOW = 20
"""The slow methods get this many times fewer rows."""

METHODS = {
    "Floor: the model alone, chunk by chunk": lambda post, y: deque(post.chunks(), 0),
    "`mean`, `std`, `cov` and its shares": lambda post, y: post.cov,
    "`sample(256)`": lambda post, y: post.sample(256, seed=0),
    "`log_prob`": lambda post, y: post.log_prob(y),
    "`cdf`": lambda post, y: post.cdf(y),
    "`interval`, or `quantile` at 2 levels": lambda post, y: post.interval(),
    "`to_frame`, with `novelty`": lambda post, y: post.to_frame(),
    "`select`, `scaled`, then `std`": lambda post, y: post.select(post.names[0]).scaled(1.2).std,
    "`evaluate`": cr.evaluate,
}
SLOW_METHODS = {
    "`derive`, then `std`": lambda post, y: post.derive(z=lambda p: p[post.names[0]] ** 2).std,
    "`reweight`, then `std`": lambda post, y: post.reweight(lambda p: p[post.names[0]] / 9).std,
    "`modes`": lambda post, y: post.modes(post.names[0]),
    "`regions`": lambda post, y: post.regions(0.9, post.names[0]),
    "`to_getdist`": lambda post, y: [post.to_getdist(row, 2000) for row in range(len(post))],
}


def _apply(method: Any, post: cr.Posterior, y: Any, rows: int) -> object:
    return method(post[:rows], y[:rows])  # a slice remembers no moments


def methods(kind: str, n: int) -> Tasks:
    X, y = inputs.examples(n, kind)
    post = cr.load(inputs.model("DDR" if kind == "Samples" else kind)).predict_posterior(X)
    if kind == "Samples":
        post = cr.Posterior.from_samples(post.sample(1024, seed=0), post.names)
    for chosen, rows in ((METHODS, n), (SLOW_METHODS, max(1, n // min(SLOW, ROWS[kind])))):
        for title, method in chosen.items():
            yield Task(title, partial(_apply, method, post, y, rows), count=rows)


for kind, usual in ROWS.items():
    name = f"posterior-{kind.lower()}"
    case("Posterior", kind, max(2, usual // 10), usual, 2, name)(partial(methods, kind))
