"""The most probable parameters of each observation, and whether the model can reproduce it at all.

Each parameter is the prior's quantile Φ(u), so that u is a standard normal and has no bounds. With
the residuals r = L⁻¹(data − model), for the model's own covariance LLᵀ, the fit minimises

    |r|² + |u|² + 2 ln det L

by Levenberg and Marquardt's steps. For data from the model, |r|² + |u|² is then about χ² with a
degree of freedom for each bin.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import chdtrc, chdtri, ndtr

from credibly.parallel import threaded
from credibly.posterior import Array
from credibly.workflow.analysis.settings import Analysis

FALSE_ALARMS = 1e-3
"""A fit is poor if chance would give so high a χ² less often."""
STEP, FARTHEST = 0.01, 7.0
"""In u: that of the finite differences, far above float32's rounding; and where Φ nears 1."""
LONGEST_STEP = 1.0
"""A longer one can reach the end of a uniform prior, where u has no gradient to return by."""
MOST_STEPS, LEAST_GAIN = 40, 0.05
ROWS = 50
"""Observations that are fitted together."""


@dataclass(frozen=True, eq=False)
class BestFits:
    """For each observation; the lists have an entry for each sample.

    Attributes:
        chi2: (rows,), with the priors' part.
        points: The parameters, as (rows, the model's names).
        power, errors: The model's multipoles and their standard deviations, as (rows, size).
    """

    chi2: Array
    points: list[Array]
    power: list[Array]
    errors: list[Array]

    @property
    def degrees(self) -> int:
        return sum(power.shape[1] for power in self.power)

    @property
    def p_value(self) -> Array:
        return chdtrc(self.degrees, self.chi2)

    @property
    def misfit(self) -> Array:
        """χ²'s excess over its mean, in units of that which `FALSE_ALARMS` allow."""
        allowed = chdtri(self.degrees, FALSE_ALARMS) - self.degrees
        return (self.chi2 - self.degrees).clip(0) / allowed


def best_fits(analysis: Analysis, start: Array) -> BestFits:
    """Descend from u = `start` (rows, dimensions)."""
    rows = np.arange(len(start))
    parts = np.split(rows, range(ROWS, len(rows), ROWS))
    u = np.vstack(threaded(partial(_descend, analysis, start), parts, len(parts)))
    residuals, _ = _residuals(analysis, u, rows)
    points, power, errors = _points(analysis, u, rows), [], []
    for sample, own in zip(analysis.samples, points, strict=True):
        mean, covariance = sample.model.moments(own)
        power.append(mean)
        errors.append(np.einsum("nbll->nlb", covariance).reshape(mean.shape) ** 0.5)
    return BestFits((residuals**2).sum(axis=1), points, power, errors)


def _descend(analysis: Analysis, start: Array, rows: np.ndarray) -> Array:
    u, d = start[rows], start.shape[1]
    damping, active = np.ones(len(rows)), np.arange(len(rows))
    for _ in range(MOST_STEPS):
        shifted = u[active, None] + STEP * np.eye(d + 1, d, -1)
        r, log_det = _residuals(analysis, shifted.reshape(-1, d), rows[active].repeat(d + 1))
        r, log_det = r.reshape(len(active), d + 1, -1), log_det.reshape(len(active), -1)
        jacobian = (r[:, 1:] - r[:, :1]) / STEP
        gradient = np.einsum("ndr,nr->nd", jacobian, r[:, 0])
        gradient += (log_det[:, 1:] - log_det[:, :1]) / STEP

        # Several dampings are tried at once, since they cost less than one Jacobian.
        tried = damping[active, None] * [0.1, 1, 10, 100]
        curvature = (jacobian @ jacobian.swapaxes(1, 2))[:, None]
        curvature = curvature + tried[..., None, None] * np.eye(d)
        steps = np.linalg.solve(curvature, gradient[:, None, :, None])[..., 0]
        steps /= (abs(steps).max(axis=2, keepdims=True) / LONGEST_STEP).clip(1)
        moved = (u[active, None] - steps).clip(-FARTHEST, FARTHEST)
        new, new_det = _residuals(analysis, moved.reshape(-1, d), rows[active].repeat(4))
        costs = ((new**2).sum(axis=1) + 2 * new_det).reshape(-1, 4)
        best = np.arange(len(active)), costs.argmin(axis=1)
        gain = (r[:, 0] ** 2).sum(axis=1) + 2 * log_det[:, 0] - costs[best]
        u[active[gain > 0]] = moved[best][gain > 0]
        damping[active] = np.where(gain > 0, tried[best], 10 * tried[:, -1])
        active = active[(gain > LEAST_GAIN) | ((gain <= 0) & (damping[active] < 1e6))]
        if not len(active):
            break
    return u


def _points(analysis: Analysis, u: Array, rows: np.ndarray) -> list[Array]:
    points = analysis.points(ndtr(u))
    for sample, own in zip(analysis.samples, points, strict=True):
        if sample.shot_noise is not None:
            own[:, sample.model.names.index("shot_noise")] = sample.shot_noise[rows]
    return points


def _residuals(analysis: Analysis, u: Array, rows: np.ndarray) -> tuple[Array, Array]:
    """(r, u) side by side, and ln det L, at points u (n, d) for these observations (n,)."""
    parts, log_det = [], np.zeros(len(u))
    for sample, points in zip(analysis.samples, _points(analysis, u, rows), strict=True):
        mean, covariance = sample.model.moments(points)
        poles = covariance.shape[-1]
        # A bin whose few modes lie in fewer directions than there are poles is singular.
        factor = np.linalg.cholesky(covariance + 1e-4 * covariance[..., :1, :1] * np.eye(poles))
        gaps = (sample.observed[rows] - mean).reshape(len(u), poles, -1).swapaxes(1, 2)
        parts.append(np.linalg.solve(factor, gaps[..., None]).reshape(len(u), -1))
        log_det += np.log(np.einsum("nbll->nbl", factor)).sum(axis=(1, 2))
    return np.hstack([*parts, u]), log_det
