"""Single scores, for when `evaluate` would do more work than is needed."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtr

from credibly.diagnostics import quantiles, ranks
from credibly.diagnostics.derived import original_names
from credibly.diagnostics.reliability import BINS, calibration_errors
from credibly.diagnostics.survey import joined, restricted, true_values
from credibly.errors import InputError, UnavailableError
from credibly.posterior import Array, Distribution, Posterior


def crps(post: Posterior, y: Any) -> Array:
    """The continuous ranked probability score (n, d) of each row and target, in its units."""
    truth = true_values(post, y)

    def score(rows: slice, part: Distribution) -> Array:
        return quantiles.ranked_probability_score(part, truth[rows])

    return np.concatenate(post.map_chunks(score, quantiles.DRAWS))


def uce(post: Posterior, y: Any, bins: int = BINS) -> Array:
    """The uncertainty calibration error (d,) of each target, in its units squared."""
    if not isinstance(bins, int | np.integer) or bins < 1:
        raise InputError(f"the number of bins must be a positive integer, not {bins!r}")
    columns = zip((true_values(post, y) - post.mean).T, post.std.T, strict=True)
    return np.array([calibration_errors(std**2, error**2, bins).mean() for error, std in columns])


def sigma_scale(post: Posterior, y: Any) -> float:
    """s = mean(d²)/D, for `post.scaled(s)`. Fit it on validation rows; s > 1 means too narrow."""
    post, truth = _original(post, y)
    return float(_distances(post, truth).mean() / len(post.names))


def expected_coverage(
    post: Posterior,
    y: Any,
    levels: ArrayLike = (0.68, 0.95),
    method: Literal["density", "chi2"] = "density",
    seed: int = 0,
) -> Array:
    """The share of rows whose truth lies in the joint region of each level.

    The regions are those of highest density, or with "chi2" the ellipsoids d² ≤ χ²_D(level).
    """
    wanted = np.asarray(levels, dtype=float)
    if not ((wanted >= 0) & (wanted <= 1)).all():
        raise InputError(f"levels must lie between 0 and 1, not {levels!r}")
    post, truth = _original(post, y)
    if method == "chi2":
        rank = chdtr(len(post.names), _distances(post, truth))
    elif method == "density":
        count = ranks.draws_for_ranks(len(truth))

        def ranked(rows: slice, part: Distribution) -> Array | None:
            return ranks.density_ranks(part, truth[rows], count, ranks.generator(seed, rows.start))

        rank = joined(post.map_chunks(ranked, count))
    else:
        raise InputError(f"method must be 'density' or 'chi2', not {method!r}")
    if rank is None:
        raise UnavailableError("this posterior has no joint density; try method='chi2'")
    return np.mean(rank <= wanted[..., None], axis=-1)


def _original(post: Posterior, y: Any) -> tuple[Posterior, Array]:
    return restricted(post, true_values(post, y), original_names(post) or post.names)


def _distances(post: Posterior, truth: Array) -> Array:
    distances = ranks.squared_distances(truth - post.mean, post.cov)
    if distances is None:
        raise UnavailableError("this posterior's covariance is singular")
    return distances
