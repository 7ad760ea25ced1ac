"""Quantiles of a mixture, from its distribution function."""

from collections.abc import Callable

import numpy as np

from credibly.posterior.distribution import Array


def inverted(cdf: Callable[[Array], Array], levels: Array, low: Array, high: Array) -> Array:
    """Where `cdf` reaches the levels (m,), given points (n, m, d) below and above each.

    The level 0 gives `low`, and 1 gives `high`.
    """
    from scipy.optimize.elementwise import find_root  # slow to import

    goals = np.broadcast_to(levels[:, None], low.shape).ravel()
    x = np.where(goals < 1, low.ravel(), high.ravel())

    def excess(trial: Array, at: np.ndarray) -> Array:
        x[at] = trial
        mass = cdf(x.reshape(low.shape)).ravel()
        return (mass[at] - goals[at]) / np.minimum(goals[at], 1 - goals[at])

    at = np.flatnonzero((low < high).ravel() & (goals > 0) & (goals < 1))
    if len(at):
        ends = low.ravel()[at], high.ravel()[at]
        found = find_root(excess, ends, args=(at,), tolerances={"fatol": 1e-9}, maxiter=50)
        # Rounding, or a step in `cdf`, can put both ends on one side.
        x[at] = np.where(np.isnan(found.x), np.where(found.f_bracket[0] > 0, *ends), found.x)
    return x.reshape(low.shape)
