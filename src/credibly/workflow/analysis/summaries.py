"""The network's inputs, from observed multipoles or from those of draws from the priors."""

import numpy as np
import pandas as pd

from credibly.cosmo.tracers.model import GalaxyModel
from credibly.posterior import Array
from credibly.workflow.analysis.settings import Analysis

WIDEST_MERGED = 0.0101
"""In h/Mpc: finer bins are merged up to this, which leaves six to each baryon wiggle."""
AMPLITUDE_K = 0.15
"""In h/Mpc: the amplitude is the monopole's mean up to here, where signal outweighs noise."""
LEAST_AMPLITUDE = 300.0
"""In (Mpc/h)³: a tenth of matter's at z = 0.5. It keeps noise from making one negative."""


def observed(analysis: Analysis) -> Array:
    """(rows, features)."""
    return np.hstack([_of(s.model, s.observed, s.shot_noise) for s in analysis.samples])


def simulated(analysis: Analysis, count: int, seed: list[int]) -> tuple[Array, pd.DataFrame]:
    """Those of so many draws from the priors, and their targets."""
    rng, parts = np.random.default_rng(seed), []
    points = analysis.points(rng.random((count, analysis.dimensions)))
    for sample, own in zip(analysis.samples, points, strict=True):
        model = sample.model
        known = None if sample.shot_noise is None else own[:, model.names.index("shot_noise")]
        parts.append(_of(model, model.simulate(own, rng), known))
    truth = {name: points[0][:, analysis.parameters.index(name)] for name in analysis.targets}
    return np.hstack(parts), pd.DataFrame(truth)


def _of(model: GalaxyModel, power: Array, shot_noise: Array | None) -> Array:
    """ln a, asinh(4P₀/a), each P_ℓ/(|P₀| + a/2), and ln 1/n̄ if known; a is the amplitude.

    The priors span two decades of amplitude, and in these terms the parameters act nearly linearly.
    Less its shot noise the monopole can be negative, so it has no logarithm.
    """
    power, volumes = power.reshape(len(power), len(model.poles), -1), np.diff(model.edges**3)
    large = volumes * (model.k <= max(AMPLITUDE_K, model.k[0]))
    amplitude = (power[:, 0] @ large / large.sum()).clip(LEAST_AMPLITUDE)[:, None]
    monopole, *others = power.swapaxes(0, 1) @ _merging(model.edges, volumes)
    ratios = [pole / (abs(monopole) + amplitude / 2) for pole in others]
    known = [] if shot_noise is None else [np.log(shot_noise)]
    parts = [np.log(amplitude), np.arcsinh(4 * monopole / amplitude), *ratios, *known]
    return np.column_stack(parts).astype(np.float32)


def _merging(edges: Array, weights: Array) -> Array:
    """(bins, merged bins): the weighted means of neighbours."""
    firsts = [0]
    for i in range(1, len(weights)):
        firsts.append(i if edges[i + 1] - edges[firsts[-1]] > WIDEST_MERGED else firsts[-1])
    matrix = np.equal.outer(firsts, np.unique(firsts)) * weights[:, None]
    return matrix / matrix.sum(axis=0)
