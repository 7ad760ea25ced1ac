"""From many noisy summaries to a few features that keep what they say of the targets.

A suite has too few boxes for a network to learn each summary's noise, so a linear map goes first.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincc
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import scale

from credibly.errors import InputError
from credibly.estimators.scaling import whitening
from credibly.posterior import Array

MOST_LEVERAGE = 1 / 3
"""A ridge that spends a larger share of the rows' degrees of freedom reproduces their targets."""
SIGNIFICANCE = 1e-3
"""The chance that a useless column is kept."""
NUISANCES = 2
"""A table keeps so many more principal directions than it has targets."""


@dataclass(frozen=True, eq=False)
class Compression:
    """features = (summaries − centre) · projection, uncorrelated and of unit variance."""

    centre: Array
    projection: Array

    def __call__(self, summaries: Array) -> Array:
        return (summaries - self.centre) @ self.projection

    @classmethod
    def fit(cls, x: Array, y: Array, bins: int, count: int) -> tuple["Compression", Array]:
        """Learn from summaries x (n, p) and targets y (n, d), and give these rows' features (n, q).

        The features span two sets of directions. One is the `count` combinations of the leading
        `bins` columns, a spectrum, that vary most against their noise: they also tell of parameters
        that are no targets. The other is the ridge prediction of each target from the remaining
        columns, or from the spectrum if there are none.
        """
        centre, d = x.mean(axis=0), y.shape[1]
        spread = np.where(x.std(axis=0) > 1e-7, x.std(axis=0), np.inf)  # less is float32's rounding
        z = (x - centre) / spread
        rest = slice(bins % z.shape[1], None)
        ridge = RidgeCV(np.logspace(-5, 3, 17), alpha_per_target=True).fit(z[:, rest], scale(y))
        principal = _signal_directions(z[:, :bins], count)
        directions = np.zeros((z.shape[1], d + len(principal)))
        directions[rest, :d] = np.atleast_2d(ridge.coef_).T
        directions[:bins, d:] = principal.T
        white = whitening(z @ directions)
        if not white.size:
            raise InputError("the inputs are all the same, so they say nothing about the targets")
        fitted = cls(centre, directions @ white / spread[:, None])
        changes = _leave_one_out_changes(z[:, rest], scale(y), np.atleast_1d(ridge.alpha_))
        return fitted, fitted(x) + changes @ white[:d]

    @classmethod
    def of_columns(cls, x: Array, y: Array) -> tuple["Compression", Array]:
        """`fit`, for a table of whose columns many may say nothing. Those get no weight."""
        kept = informative(x, y)
        found, features = cls.fit(x[:, kept], y, int(kept.sum()), y.shape[1] + NUISANCES)
        projection = np.zeros((len(kept), features.shape[1]))
        projection[kept] = found.projection
        return cls(x.mean(axis=0), projection), features


def ridge_error(x: Array, y: Array) -> float:
    """The mean over the targets of the log of their leave-one-out squared error under a ridge."""
    return float(np.log(1e-300 - _ridge(x, y).best_score_).mean())


def _ridge(x: Array, y: Array) -> RidgeCV:
    return RidgeCV(np.logspace(-5, 5, 21), alpha_per_target=True).fit(x, scale(y))


def informative(x: Array, y: Array) -> NDArray[np.bool_]:
    """The columns that the targets predict, or that those columns do; or all, if the rest help."""
    standard = scale(y)
    kept = _is_predicted(x, np.hstack([standard, standard**2]))
    if kept.all() or not kept.any():
        return np.ones(len(kept), bool)
    leading = np.linalg.svd(scale(x[:, kept]), full_matrices=False).U[:, : len(x) // 10]
    kept |= _is_predicted(x, leading, SIGNIFICANCE**2)
    if kept.all():
        return kept
    residuals = standard - _ridge(x[:, kept], y).predict(x[:, kept]).reshape(y.shape)
    return kept | (ridge_error(x[:, ~kept], residuals) < -0.02)


def _is_predicted(x: Array, terms: Array, significance: float = SIGNIFICANCE) -> NDArray[np.bool_]:
    """Whether a linear function of the terms (n, k) explains each column, by the F test."""
    n, k = terms.shape
    if k > n / 2:
        return np.ones(x.shape[1], bool)
    basis = np.linalg.qr(terms - terms.mean(axis=0)).Q
    explained = ((basis.T @ scale(x)) ** 2).sum(axis=0) / n
    return np.asarray(betaincc(k / 2, (n - k - 1) / 2, explained.clip(0, 1)) < significance)


def _signal_directions(z: Array, count: int) -> Array:
    """The first principal axes (count, p) of standardised columns, each over its own noise.

    A column's noise is what the others cannot predict of it: 1/√(C⁻¹)ᵢᵢ, for their covariance C.
    """
    precision = np.sqrt(np.diag(np.linalg.inv(z.T @ z / len(z) + 1e-5 * np.eye(z.shape[1]))))
    return np.linalg.svd(z * precision, full_matrices=False).Vh[:count] * precision


def _leave_one_out_changes(x: Array, y: Array, alphas: Array) -> Array:
    """Leave-one-out less in-sample ridge predictions, −r·h/(1 − h), (n, d), for centred x and y.

    r is the residual and h the leverage. With about as many columns as rows, a network would learn
    to trust the in-sample ones without limit. Below `MOST_LEVERAGE` recalibration copes: it is 0.
    """
    u, sizes, _ = np.linalg.svd(x, full_matrices=False)
    shares = sizes[:, None] ** 2 / (sizes[:, None] ** 2 + alphas)
    leverage, residuals = 1 / len(x) + u**2 @ shares, y - u @ (shares * (u.T @ y))
    changes = -residuals * leverage / np.maximum(1 - leverage, 1e-12)
    return changes * (leverage.mean(axis=0) > MOST_LEVERAGE)
