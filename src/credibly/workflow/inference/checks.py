"""Whether to believe the posterior of one observation."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from credibly.estimators.inputs.novelty import CERTAIN, RowDetector
from credibly.estimators.scaling import robust_scale
from credibly.posterior import Array

SIGNIFICANCE = 0.01
"""Of each test, over all the targets."""
FEWEST_RANKS, FEWEST_PREDICTIVE = 25, 15
MOST_SCATTER, MOST_BIAS = 1.2, 0.25
"""Errors may scatter by so many of the posteriors' widths, and be off by so many on average."""
MOST_SHIFT, MOST_RATIO = 0.35, 1.3
"""The last round may move a mean by so many standard deviations, and a width by this factor."""
PREDICTIVE_SLACK = 1.2
"""A few dozen simulations place the limit of what is familiar no better than this factor."""


@dataclass(frozen=True)
class Check:
    """`passed` is None where there were too few simulations to tell."""

    passed: bool | None
    text: str


def calibration(ranks: Array, names: list[str]) -> Check:
    """From the PIT (n, d) of held-out simulations, whose normal scores should be standard."""
    n, d = ranks.shape
    if n < FEWEST_RANKS:
        return Check(None, f"Only {n} held-out simulations lie near the observation.")
    z = ndtri(ranks.clip(ndtr(-3.5), ndtr(3.5)))
    scatter, bias = np.sqrt(np.mean(z**2, axis=0)), np.abs(z.mean(axis=0))
    noise = -ndtri(SIGNIFICANCE / (3 * d)) / math.sqrt(n)
    is_narrow = scatter > max(MOST_SCATTER, 1 + noise / math.sqrt(2))
    is_biased = bias > max(MOST_BIAS, noise)
    held = [np.mean(np.abs(ranks - 0.5) < level / 2) for level in (0.68, 0.95)]
    text = f"On {n} held-out simulations near the observation, 68% and 95% intervals hold "
    text += f"{held[0]:.0%} and {held[1]:.0%} of the truths."
    for fault, found in (("too narrow", is_narrow), ("off centre", is_biased)):
        if found.any():
            text += f" They are {fault} for {', '.join(np.array(names)[found])}."
    return Check(not (is_narrow | is_biased).any(), text)


def convergence(earlier: Array, final: Array, names: list[str], counts: tuple[int, int]) -> Check:
    """From draws (m, d) of the posteriors before and after the last round, and their
    simulations."""
    spreads = np.array([earlier.std(axis=0), final.std(axis=0)])
    spreads += 0.02 * spreads.max(axis=0) + 1e-300
    shifts = np.abs(final.mean(axis=0) - earlier.mean(axis=0)) / spreads[1]
    ratios = spreads.max(axis=0) / spreads.min(axis=0)
    moved = (shifts > MOST_SHIFT) | (ratios > MOST_RATIO)
    text = f"From {counts[0]:,} simulations to {counts[1]:,}, the means moved by at most "
    text += f"{shifts.max():.2f}σ, and the widths by at most {ratios.max() - 1:.0%}. "
    if moved.any():
        text += f"More simulations may still change {', '.join(np.array(names)[moved])}."
    else:
        text += "More are unlikely to change much."
    return Check(not moved.any(), text)


def novelty(simulated: Array, observed: Array) -> float:
    """Of the summaries (p,) among those (n, p) of simulations. About 1% of their like pass 1."""
    is_constant = np.ptp(simulated, axis=0) == 0
    # A count that is nearly always 0 looks constant too, so only many simulations make it sure.
    is_broken = is_constant & ~np.isclose(observed, simulated[0], rtol=1e-6, atol=0)
    if is_broken.any() and len(simulated) >= 200:
        return CERTAIN
    if is_constant.all():
        return CERTAIN * bool(is_broken.any())
    every = np.vstack([simulated, observed])[:, ~is_constant]
    centre, scale = np.transpose([robust_scale(column) for column in every[:-1].T])
    every = 3 * np.arcsinh((every - centre) / (3 * np.where(scale, scale, 1)))
    return float(RowDetector.fit(every[:-1]).scores(every[-1:], every[-1:])[0])


def observation(score: float, count: int) -> Check:
    """From the observation's `novelty` among so many simulations."""
    if score > 1:
        return Check(
            False,
            f"The observation is unlike all {count:,} simulations: under this prior, the simulator "
            "may be unable to produce it.",
        )
    return Check(True, f"The observation lies among the {count:,} simulations.")


def prediction(simulated: Array, observed: Array) -> Check:
    """From the summaries (n, p) of simulations at the posterior's draws, and the observed ones."""
    if (n := len(simulated)) < FEWEST_PREDICTIVE:
        return Check(None, f"There are only {n} results of simulations from the posterior.")
    passed = novelty(simulated, observed) <= PREDICTIVE_SLACK
    verb = "resemble" if passed else "do not resemble"
    return Check(passed, f"{n} new simulations from the posterior {verb} the observation.")
