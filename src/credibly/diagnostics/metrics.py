"""Every score. A new one is a function under `@per_target` or `@jointly`.

Its name becomes its key, and it returns None where it is unavailable.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from credibly.diagnostics.estimate import Estimate, effective_rows, mean_of, ratio_of, share_below
from credibly.diagnostics.measurements import Joint, Marginal
from credibly.diagnostics.ranks import ks_distance
from credibly.diagnostics.tables import MISSING
from credibly.posterior import Array

Function = Callable[[Any], Estimate | None]

BINS = 10
"""Of predicted variance, for the uncertainty calibration error (UCE) of Laves et al."""


@dataclass(frozen=True)
class Metric:
    """A score's function, its title in tables, and whether it is a share, shown in per cent."""

    function: Function
    title: str
    percent: bool

    def show(self, estimate: Estimate | None) -> str:
        if estimate is None:
            return MISSING
        return estimate.percent() if self.percent else str(estimate)


PER_TARGET: dict[str, Metric] = {}
JOINT: dict[str, Metric] = {}
WITH_CENSORING = {
    "std", "coverage_68", "coverage_95", "width_68", "width_95", "aleatoric_share",
    "epistemic_share", "nll", "novel_share",
}  # fmt: skip
"""The scores that hold if some true values are only limits."""


def _registrar(metrics: dict[str, Metric]) -> Callable[..., Callable[[Function], Function]]:
    """A decorator `@register(title, percent=False)` that adds its function to `metrics`."""

    def titled(title: str, percent: bool = False) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            metrics[function.__name__] = Metric(function, title, percent)
            return function

        return register

    return titled


per_target, jointly = _registrar(PER_TARGET), _registrar(JOINT)


@per_target("RMSE")
def rmse(t: Marginal) -> Estimate:
    return mean_of(t.squared_error, t.groups).root()


@per_target("MSE")
def mse(t: Marginal) -> Estimate:
    return mean_of(t.squared_error, t.groups)


@per_target("r²")
def r2(t: Marginal) -> Estimate | None:
    """1 − MSE / var(y)."""
    if t.is_constant:
        return None
    unexplained = ratio_of(t.squared_error, (t.truth - t.truth.mean()) ** 2, t.groups)
    return unexplained and Estimate(1 - unexplained.value, unexplained.error)


@per_target("Bias")
def bias(t: Marginal) -> Estimate:
    return mean_of(t.mean - t.truth, t.groups)


@per_target("Mean predicted std")
def std(t: Marginal) -> Estimate:
    return mean_of(np.sqrt(t.variance), t.groups)


@per_target("68% coverage", percent=True)
def coverage_68(t: Marginal) -> Estimate:
    return share_below(t.reach, 0.68, t.groups)


@per_target("95% coverage", percent=True)
def coverage_95(t: Marginal) -> Estimate:
    return share_below(t.reach, 0.95, t.groups)


@per_target("Information gain (nats)")
def marginal_information_gain(t: Marginal) -> Estimate | None:
    return information_gain(t)


@per_target("68% interval width")
def width_68(t: Marginal) -> Estimate:
    return mean_of(t.width_68, t.groups)


@per_target("95% interval width")
def width_95(t: Marginal) -> Estimate:
    return mean_of(t.width_95, t.groups)


@per_target("CRPS")
def crps(t: Marginal) -> Estimate:
    return mean_of(t.crps, t.groups)


@per_target("Pinball loss")
def pinball(t: Marginal) -> Estimate:
    """(y − q)(τ − [y < q]), averaged over the quantiles q at τ = 0.05, 0.10, …, 0.95."""
    return mean_of(t.pinball, t.groups)


@per_target("UCE")
def uce(t: Marginal) -> Estimate:
    return mean_of(calibration_errors(t.variance, t.squared_error), t.groups)


@per_target("UCE / mean variance")
def uce_relative(t: Marginal) -> Estimate | None:
    return ratio_of(calibration_errors(t.variance, t.squared_error), t.variance, t.groups)


@per_target("UCE over weight draws")
def uce_paper(t: Marginal) -> Estimate | None:
    """Hortúa et al. take the error of each weight draw: meanₜ (y − μₜ)² = (y − μ̄)² + epistemic."""
    if t.epistemic is None:
        return None
    return mean_of(calibration_errors(t.variance, t.squared_error + t.epistemic), t.groups)


@per_target("Aleatoric share", percent=True)
def aleatoric_share(t: Marginal) -> Estimate | None:
    return None if t.aleatoric is None else ratio_of(t.aleatoric, t.variance, t.groups)


@per_target("Epistemic share", percent=True)
def epistemic_share(t: Marginal) -> Estimate | None:
    return None if t.epistemic is None else ratio_of(t.epistemic, t.variance, t.groups)


@jointly("NLL (nats)")
def nll(j: Joint) -> Estimate | None:
    return None if j.log_prob is None else mean_of(-j.log_prob, j.groups)


@jointly("Information gain (nats)")
def information_gain(j: Joint | Marginal) -> Estimate | None:
    """mean log q(y | x) − log p(y), for the prior p that the true values suggest."""
    if j.log_prob is None or j.prior is None:
        return None
    return mean_of(j.log_prob - j.prior.log_prob, j.groups)


@jointly("Joint 68% coverage", percent=True)
def joint_coverage_68(j: Joint) -> Estimate | None:
    return None if j.rank is None else share_below(j.rank, 0.68, j.groups)


@jointly("Joint 95% coverage", percent=True)
def joint_coverage_95(j: Joint) -> Estimate | None:
    return None if j.rank is None else share_below(j.rank, 0.95, j.groups)


@jointly("TARP's largest gap", percent=True)
def tarp_gap(j: Joint) -> Estimate | None:
    """The curve's distance from the diagonal. Chance alone gives (0.87 ± 0.26)/√n."""
    if j.tarp is None:
        return None
    return Estimate(ks_distance(j.tarp), 0.26 / math.sqrt(effective_rows(j.tarp, j.groups)))


@jointly("χ² 68% coverage", percent=True)
def chi2_coverage_68(j: Joint) -> Estimate | None:
    return None if j.chi2_rank is None else share_below(j.chi2_rank, 0.68, j.groups)


@jointly("χ² 95% coverage", percent=True)
def chi2_coverage_95(j: Joint) -> Estimate | None:
    return None if j.chi2_rank is None else share_below(j.chi2_rank, 0.95, j.groups)


@jointly("σ-scaling factor s")
def sigma_scale(j: Joint) -> Estimate | None:
    """s = mean(d²)/D, for the Mahalanobis distance d over D targets."""
    return None if j.distance is None else mean_of(j.distance / len(j.targets), j.groups)


@jointly("Novel inputs", percent=True)
def novel_share(j: Joint) -> Estimate | None:
    return None if j.novel is None else mean_of(j.novel.astype(float), j.groups)


class Reliability(NamedTuple):
    """For each bin that holds rows: their number, U = mean variance, E = mean squared error."""

    rows: NDArray[np.intp]
    predicted: Array
    observed: Array


def reliability(variance: Array, squared_error: Array, bins: int = BINS) -> Reliability:
    """The points of a reliability diagram, from each row's variance and squared error (n,)."""
    index = _bin_index(variance, bins)
    rows = np.bincount(index)
    return Reliability(
        rows, np.bincount(index, variance) / rows, np.bincount(index, squared_error) / rows
    )


def calibration_errors(variance: Array, squared_error: Array, bins: int = BINS) -> Array:
    """Each row's e² − σ², signed as its bin's E − U. Their mean is UCE = Σ (count/n) |E − U|."""
    index, excess = _bin_index(variance, bins), squared_error - variance
    return np.sign(np.bincount(index, excess))[index] * excess


def _bin_index(variance: Array, bins: int) -> NDArray[np.intp]:
    """Equal-width bins from the least variance to the greatest, numbered without the empty ones."""
    span = np.ptp(variance)
    if span <= 1e-9 * variance.max():  # equal but for rounding
        return np.zeros(len(variance), np.intp)
    index = np.minimum(((variance - variance.min()) / span * bins).astype(np.intp), bins - 1)
    return np.unique(index, return_inverse=True)[1]
