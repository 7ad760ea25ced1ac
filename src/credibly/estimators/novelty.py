"""How unlike the training inputs a new input is. A score above 1 flags it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

import numpy as np

from credibly.estimators.columns import TableCoder
from credibly.estimators.examples import Rows
from credibly.estimators.partition import folds
from credibly.posterior import Array

Shape = TypeVar("Shape")

LEAST_EXCESS = 0.07
"""An input is not out of range until it is about this share of the range beyond an end."""
CERTAIN = 2.0
"""The least score of an input that is known to be novel, such as one with an unseen level."""
FOLDS, MOST_ROWS, MOST_COLUMNS = 5, 4000, 400
MOST_CLUSTERS, CLUSTER_SIZE, LEAST_CLUSTER = 24, 40, 5


@dataclass(frozen=True)
class Cloud:
    """Where some points lie: the centres of their clusters, in coordinates that whiten them."""

    mean: Array
    whiten: Array
    centres: Array

    @classmethod
    def fit(cls, x: Array, clusters: int, count: int) -> "Cloud":
        """A set of `count` points seems thinner than it is, so only a third as many axes narrow."""
        rank = min(count, MOST_ROWS) // 3 + 1
        mean, spread = x.mean(axis=0), x.std(axis=0)
        spread = np.where(spread > 1e-9 * (1 + np.abs(mean)), spread, np.inf)
        z = (x - mean) / spread
        variances, axes = np.linalg.eigh(z.T @ z / len(z))
        floor = variances[-rank] if rank < len(variances) else 0
        whiten = axes / np.sqrt(np.maximum(variances, max(floor, 1e-8))) / spread[:, None]
        return cls(mean, whiten, _centres((x - mean) @ whiten, clusters))

    def distance(self, x: Array) -> Array:
        """From each point to the nearest centre."""
        z = (x - self.mean) @ self.whiten
        return np.sqrt(np.maximum(_gaps(z, self.centres).min(axis=1) + (z**2).sum(axis=1), 0))


def limits(
    count: int,
    groups: Rows | None,
    fit: Callable[[Rows], Shape],
    measure: Callable[[Shape, Rows], Array],
    false_alarms: Sequence[float],
) -> tuple[Shape, Array]:
    """Fit a shape to `count` examples, and cross-validate a limit for each of its k measures.

    `measure` gives (k, rows), ending with an `excess`. Measure j passes its limit for about the
    share `false_alarms[j]` of new examples. Few examples cannot place each limit, so all are
    scaled to keep the total share.
    """
    rng = np.random.default_rng(0)
    parts = folds(np.arange(count), min(FOLDS, count), rng, groups)
    parts = parts if groups is None else [rng.permutation(part) for part in parts]
    capped = [part[: MOST_ROWS // FOLDS] for part in parts]
    chosen = np.concatenate(capped)
    chosen = chosen if groups is None else rng.permutation(chosen)
    unseen = np.hstack([measure(fit(chosen[~np.isin(chosen, held)]), held) for held in capped])

    def limit(values: Array, share: float, spare: int = 0) -> float:
        rank = min(math.ceil((len(values) + 1) * (1 - share)), len(values) - spare)
        return max(float(np.sort(values)[max(rank, 1) - 1]), 1e-6)

    own = np.array([limit(*pair, 3) for pair in zip(unseen, false_alarms, strict=True)])
    own[-1] = max(own[-1], LEAST_EXCESS)
    return fit(chosen), 1.001 * own * limit((unseen.T / own).max(axis=1), sum(false_alarms))


@dataclass(frozen=True)
class Detector:
    """Flags a point that is far from the training cloud, or well outside a feature's range.

    The distance finds broken correlations and the gaps between clusters. The range finds one
    feature astray among many.
    """

    cloud: Cloud
    low: Array
    high: Array
    limits: Array

    @classmethod
    def fit(cls, x: Array, clusters: int, groups: Rows | None = None) -> "Detector":
        def fit(rows: Rows) -> Detector:
            part = x[rows]
            cloud = Cloud.fit(thinned(part), clusters, len(x))
            return cls(cloud, part.min(axis=0), part.max(axis=0), np.ones(2))

        fitted, found = limits(
            len(x), groups, fit, lambda own, rows: own.measures(x[rows]), (0.008, 0.002)
        )
        return cls(fitted.cloud, x.min(axis=0), x.max(axis=0), found)

    def measures(self, x: Array) -> Array:
        return np.stack([self.cloud.distance(thinned(x)), excess(x, self.low, self.high)])

    def scores(self, x: Array) -> Array:
        parts = np.array_split(x, math.ceil(len(x) / 2**14))
        return (np.hstack([self.measures(part) for part in parts]).T / self.limits).max(axis=1)

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Detector":
        return cls(Cloud(**state.pop("cloud")), **state)


@dataclass(frozen=True)
class TableNovelty:
    """A `Detector` of a table's numbers, and the coder's knowledge of its levels and gaps."""

    coder: TableCoder
    detector: Detector

    @classmethod
    def fit(
        cls, coder: TableCoder, X: Any, coded: Array, rows: Rows, groups: Rows | None
    ) -> "TableNovelty":
        numbers = _numbers(coder, coded)[rows]
        clusters = min(max(1, len(rows) // CLUSTER_SIZE), MOST_CLUSTERS)
        return cls(coder, Detector.fit(numbers, clusters, None if groups is None else groups[rows]))

    def scores(self, X: Any, coded: Array) -> Array:
        numbers = _numbers(self.coder, coded)
        return np.maximum(self.detector.scores(numbers), CERTAIN * self.coder.unseen(X))

    def state(self) -> dict[str, Any]:
        return {"coder": self.coder.state(), "detector": self.detector.state()}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "TableNovelty":
        return cls(TableCoder.restore(state["coder"]), Detector.restore(state["detector"]))


def _numbers(coder: TableCoder, coded: Array) -> Array:
    return coded[:, : coder.numeric] if coder.numeric else np.zeros((len(coded), 1))


def thinned(x: Array) -> Array:
    return x[:, :: math.ceil(x.shape[1] / MOST_COLUMNS)]


def excess(x: Array, low: Array, high: Array) -> Array:
    """How far each point's worst feature is beyond its range, as a share of that range."""
    width = np.where(high > low, high - low, 1)
    return np.maximum((np.abs(x - (low + high) / 2) - (high - low) / 2) / width, 0).max(axis=1)


def _gaps(z: Array, centres: Array) -> Array:
    """Squared distances (n, centres), less each point's own squared length."""
    return z @ (-2 * centres.T) + (centres**2).sum(axis=1)


def _centres(z: Array, count: int) -> Array:
    """Two rounds of k-means on shuffled points. A centre of very few would give them away."""
    centres = z[:count]
    for _ in range(2):
        nearest = _gaps(z, centres).argmin(axis=1)
        sizes = np.bincount(nearest, minlength=len(centres))
        sums = np.stack([np.bincount(nearest, column, len(centres)) for column in z.T], axis=1)
        kept = sizes >= min(LEAST_CLUSTER, sizes.max())
        centres = sums[kept] / sizes[kept, None]
    return centres
