"""The prior against which information is gained, judged from the true values alone."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, digamma, kolmogorov, ndtri

from credibly.diagnostics import ranks
from credibly.diagnostics.estimate import Groups
from credibly.posterior import Array
from credibly.posterior.ties import Ties

SIGNIFICANCE = 0.01
"""Uniformity, or independence, is given up if its test has a p-value below this."""


class TruthsPrior(NamedTuple):
    """Where a prior comes from, and its log density (n,) at the true values."""

    kind: Literal["uniform", "estimated"]
    log_prob: Array


def marginal_prior(
    truth: Array,
    limits: tuple[float, float] | None,
    is_mass: NDArray[np.bool_],
    groups: Groups = None,
) -> TruthsPrior | None:
    """Uniform if the truths (n,) are consistent with that, else estimated; None for a constant.

    Where the posterior gives a value a point mass, so does the prior.
    """
    values, index, counts = np.unique(truth, return_inverse=True, return_counts=True)
    if len(values) == 1:
        return None
    if limits and not is_mass.any():
        low, high = limits
        # Repeats, such as several maps of one simulation, are no further evidence.
        evidence = len(truth) if Ties.of(truth, groups).atoms().any() else len(values)
        distance = ranks.ks_distance((truth - low) / (high - low))
        if kolmogorov(distance * math.sqrt(evidence)) > SIGNIFICANCE:
            return TruthsPrior("uniform", np.full(len(truth), -math.log(high - low)))

    log_rows, others = np.log(counts), np.unique(index[~is_mass])
    if len(others) > 1:  # a lone value has no spacing
        log_rows[others] = _log_rows_per_unit(values[others], counts[others])
    else:
        log_rows[others] -= np.log(np.ptp(values))
    return TruthsPrior("estimated", log_rows[index] - math.log(len(truth)))


def joint_prior(truths: Sequence[Array], priors: Sequence[TruthsPrior]) -> TruthsPrior | None:
    """The product of the marginal priors, times a Gaussian copula if the truths are correlated.

    The copula's log density is ½ (zᵀz − zᵀR⁻¹z − log |R|), for the truths' normal scores z and
    their correlations R. None if one target fixes another.
    """
    from scipy.stats import rankdata  # slow to import

    log_prob, d = np.sum([prior.log_prob for prior in priors], axis=0), len(priors)
    uniform = all(prior.kind == "uniform" for prior in priors)
    independent = TruthsPrior("uniform" if uniform else "estimated", log_prob)
    distinct = max(len(np.unique(truth)) for truth in truths)
    if d == 1 or distinct <= d + 1:
        return independent
    scores = ndtri(rankdata(np.transpose(truths), axis=0) / (len(log_prob) + 1))
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    correlation = scores.T @ scores / len(scores)
    if (distance := ranks.squared_distances(scores, correlation[None])) is None:
        return None
    log_det, pairs = np.linalg.slogdet(correlation)[1], d * (d - 1) / 2
    size = distinct - 1 - (2 * d + 5) / 6
    if chdtrc(pairs, max(-size * log_det, 0)) > SIGNIFICANCE:  # Bartlett's test
        return independent
    by_chance = pairs / size  # the mean of −log |R| for independent targets
    copula = ((scores**2).sum(axis=1) - distance - log_det - by_chance) / 2
    return TruthsPrior("estimated", log_prob + copula)


def _log_rows_per_unit(values: Array, counts: NDArray[np.intp]) -> Array:
    """log(rows per unit) at distinct, sorted values, by Vasicek's m-spacings estimate of entropy.

    The digammas take away the bias of a logarithm, exactly so for a uniform density.
    """
    size = len(values)
    index, reach = np.arange(size), max(1, round(size ** (1 / 3) / 2))
    first, last = np.maximum(index - reach, 0), np.minimum(index + reach, size - 1)
    middle = np.cumsum(counts) - counts / 2
    repeats = (middle[last] - middle[first]) / (last - first)
    share = digamma(last - first) - digamma(size + 1)
    return share + np.log(size * repeats) - np.log(values[last] - values[first])
