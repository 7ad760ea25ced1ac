"""Correct a trained network with a few examples of the data that it will really see."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from credibly.estimators.examples import Examples
from credibly.estimators.links import admitting
from credibly.estimators.neural.calibration import LOG_WIDEST, HeldOut, fit_widths
from credibly.estimators.neural.correction import Correction
from credibly.estimators.neural.predictive import Predictive, aligned
from credibly.estimators.neural.targets import TargetCoder
from credibly.posterior import Array

FEWEST_TO_ADAPT = 10
"""Fewer examples cannot place even a constant shift and a width."""
ROUNDS, NUDGE = 6, 0.1
"""The Gauss-Newton steps, and the finite difference in a shift that gives their slopes."""
MARGIN = 8.0
"""The nats, over all the examples, that each further change of the features must gain."""


def adapted(source: Predictive, examples: Examples, standardised: bool) -> TargetCoder:
    """The coding of the targets that moves and widens these rows' posteriors onto their truths.

    A network is lost on features far from those that it learned. If those were `standardised`,
    centring the new ones is tried too, and then scaling them.
    """
    if source.targets.truncated:  # other heads learned within their limits
        links = tuple(map(admitting, source.targets.links, examples.y.T))
        source = replace(source, targets=replace(source.targets, links=links))
    features = source.features[0].numpy()
    choices: list[tuple[Array | float, Array | float]] = [(0.0, 1.0)]
    if standardised:
        centre, spread = features.mean(axis=0), np.maximum(features.std(axis=0), 0.1)
        choices += [(centre, 1.0), (centre, 1 / spread)]
    trials = []
    for rank, (offset, gain) in enumerate(choices):
        moved = aligned(source.features, offset, gain)
        targets, correction, score = _corrected(replace(source, features=moved), examples)
        correction = replace(correction, offset=offset, gain=gain)
        trials.append((score - MARGIN * rank, replace(targets, correction=correction)))
    return max(trials, key=lambda trial: trial[0])[1]


def _corrected(source: Predictive, examples: Examples) -> tuple[TargetCoder, Correction, float]:
    """The targets with new widths, their correction, and its leave-one-out log likelihood.

    Gauss-Newton steps fit a `Correction` to the errors of the means, which bounds make non-linear
    in it. The widths are then recalibrated on the errors of fits that each leave out one example.
    """
    y, rows = examples.y, np.arange(len(examples.y))
    head, outputs, features = source.network.head, source.outputs(rows), source.features[0].numpy()
    targets = source.targets
    groups = rows if examples.groups is None else examples.groups

    def moments(shift: Array) -> tuple[Array, Array]:
        found = head.posterior(outputs, targets.to_targets(features, shift)).moments()
        return found.mean, np.einsum("naa->na", found.cov)

    shift = unseen = np.zeros_like(y)
    correction = Correction.zero(features, moments(shift)[0])
    least = 1e-6 * (y.std(axis=0) + 1e-6 * np.abs(y).max(axis=0) + 1e-100)
    for _ in range(ROUNDS):
        mean, variance = moments(shift)
        slope = (moments(shift + NUDGE)[0] - mean) / NUDGE
        # A posterior pressed against a bound barely moves, and is falsely narrow.
        slope = np.maximum(slope, np.quantile(slope, 0.9, axis=0) / 2 + least)
        variance = np.maximum(variance, np.median(variance, axis=0) / 2 + least**2)
        goals, weights = shift + (y - mean) / slope, slope**2 / variance
        correction, unseen = correction.fitted(features, goals, weights, groups)
        shift = correction(features)
    to_targets = targets.to_targets(features, unseen)
    # Real data can be far noisier than a simulation: too far for a search that starts from 1.
    needed = targets.widen * np.median(np.abs(goals - unseen) * weights**0.5, axis=0) / ndtri(0.75)
    around = np.where(needed > np.exp(LOG_WIDEST), needed, 1)
    widen, tail, score = fit_widths([HeldOut(head, outputs, to_targets, examples)], around)
    return replace(targets, widen=widen, tail=tail), correction, score
