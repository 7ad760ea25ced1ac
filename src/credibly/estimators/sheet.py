"""The thin, curved sheet on which simulations' summaries lie, and how far from it a field is."""

import warnings
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import PolynomialFeatures

from credibly.estimators.examples import Rows
from credibly.estimators.novelty import Cloud, excess, limits, thinned
from credibly.posterior import Array

MOST_AXES = 12
MOST_PATCHES, PATCH_SIZE = 5, 250  # examples for each patch
SHRINK = 5.0
"""The ridge penalty of the quadratic that predicts x's usual distance."""
FALSE_ALARMS = (0.004, 0.004, 0.002)
"""The share of familiar examples that each of the three measures may flag."""


@dataclass(frozen=True)
class Sheet:
    """Three measures of how unlike the training examples some summaries x and features f are.

    1. x's whitened distance, over what is usual for such features. Noise and painting raise it.
       It is far larger in some corners of a prior than in others, which would hide both.
    2. f's distance from the nearest of a few Gaussian patches. Smoothing moves f off them.
    3. How far a linear prediction of a target lies beyond its range.
    """

    cloud: Cloud  # of x
    centre: Array  # of f
    axes: Array  # they turn f into its whitened principal components z
    usual: Array  # the logarithm of x's distance, as a quadratic in z
    patches: Array  # their centres in z
    precisions: Array  # their Cholesky factors
    slopes: Array  # of the standardised targets in z
    ranges: Array  # (2, 1 + d): the least and the most that `usual` and `slopes` gave in training

    @classmethod
    def fit(cls, x: Array, f: Array, y: Array, count: int) -> "Sheet":
        """`count` is the size of the whole set, which all its folds must treat alike."""
        cloud, centre = Cloud.fit(x, 1, count), f.mean(axis=0)
        _, sizes, turn = np.linalg.svd(f - centre, full_matrices=False)
        kept = np.flatnonzero(sizes > 1e-9 * sizes[0])[: min(MOST_AXES, count // 4 + 1)]
        axes = turn[kept].T * np.sqrt(len(f)) / sizes[kept] if len(kept) else 0 * turn[:1].T
        z, logs = (f - centre) @ axes, np.log(cloud.distance(x) + 1e-9)
        terms = _terms(z)
        ridge = SHRINK * np.diag(np.arange(terms.shape[1]) > 0)
        usual: Any = np.linalg.solve(terms.T @ terms + ridge, terms.T @ logs)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            patches = int(np.clip(count // PATCH_SIZE, 1, MOST_PATCHES))
            mixture = GaussianMixture(patches, tol=0.01, random_state=0).fit(z)
        slopes = np.linalg.lstsq(z, (y - y.mean(axis=0)) / (y.std(axis=0) + 1e-300))[0]
        seen = np.column_stack([terms @ usual, z @ slopes])
        ranges = np.stack([seen.min(axis=0), seen.max(axis=0)])
        shape = mixture.means_, mixture.precisions_cholesky_
        return cls(cloud, centre, axes, usual, *shape, slopes, ranges)

    def measures(self, x: Array, f: Array) -> Array:
        """(3, n)."""
        z = (f - self.centre) @ self.axes
        usual = np.exp(np.clip(_terms(z) @ self.usual, *self.ranges[:, 0]))
        off = np.linalg.norm((z - self.patches[:, None]) @ self.precisions, axis=2).min(axis=0)
        beyond = excess(z @ self.slopes, *self.ranges[:, 1:])
        return np.stack([self.cloud.distance(x) / usual, off, beyond])


@dataclass(frozen=True)
class SummaryNovelty:
    """A `Sheet`, and the limit of each of its measures."""

    sheet: Sheet
    limits: Array

    @classmethod
    def fit(
        cls, summaries: Array, features: Array, y: Array, groups: Rows | None
    ) -> "SummaryNovelty":
        x = thinned(summaries)

        def fit(rows: Rows) -> Sheet:
            return Sheet.fit(x[rows], features[rows], y[rows], len(x))

        sheet, found = limits(
            len(x),
            groups,
            fit,
            lambda sheet, rows: sheet.measures(x[rows], features[rows]),
            FALSE_ALARMS,
        )
        return cls(sheet, found)

    def scores(self, summaries: Array, features: Array) -> Array:
        return (self.sheet.measures(thinned(summaries), features).T / self.limits).max(axis=1)

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "SummaryNovelty":
        sheet = state["sheet"]
        return cls(Sheet(**sheet | {"cloud": Cloud(**sheet["cloud"])}), state["limits"])


def _terms(z: Array) -> Array:
    return PolynomialFeatures(2).fit_transform(z)
