"""The tests of calibration behind the verdict.

A calibrated posterior has uniform ranks. Several tests look for departures from that, and share one
false-alarm rate by Bonferroni's rule. With very many rows every real model departs detectably, so
a departure must also be large enough to matter. Rows in groups count for what they are worth.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc, chdtrc, chdtri, kolmogorov, ndtr, stdtr

from credibly.diagnostics import ranks
from credibly.diagnostics.estimate import (
    Estimate,
    Groups,
    count_groups,
    design_effect,
    effective_rows,
    mean_of,
    share_below,
)
from credibly.diagnostics.measurements import Joint, Marginal
from credibly.posterior import Array

FALSE_ALARMS, THIRDS_FALSE_ALARMS = 0.0075, 0.0025
"""Together, a calibrated posterior fails at most 1% of the time."""
TOLERANCE = {"shift": 0.025, "spread": 0.02, "tails": 0.015, "shape": 0.04, "bias": 0.11}
"""Harmless departures: a bias of 0.09 σ, a width off by 6%, 1.5 points of 95% coverage, and 4
points of any quantile's level. Within a third, twice these. The mean's bias is a share of its
mean absolute error, which is 0.8 σ for a Gaussian but stays small where large values are rare."""
NARROW_DIRECTION = "too narrow in some direction"
DIAGNOSTIC = {
    "shift": "ranks", "shape": "ranks", "spread": "coverage", "tails": "coverage", "bias": "bias"
}  # fmt: skip
"""The name in `Verdict.failed` for each kind of test."""
MOST_PRIOR_SIGMAS = 3.0
"""A fixed true value is taken to lie within this many of the prior's standard deviations."""
UNIFORM_VARIANCE = 1 / 12


class Test(NamedTuple):
    """A kind from `TOLERANCE`, the departure (positive if too low or too narrow), its p-value."""

    kind: str
    departure: float
    p: float


class Finding(NamedTuple):
    """What is wrong, and which diagnostics show it."""

    faults: list[str]
    failed: list[str]


class Findings(NamedTuple):
    """For each target that could be tested, and for all together.

    `threshold` is the p-value below which a test of all the rows fails. The means of the targets in
    `unconfirmed` are clearly off, but predicted values too rare for these rows could explain it.
    """

    targets: dict[str, Finding]
    together: Finding
    threshold: float
    unconfirmed: list[str]


class Third(NamedTuple):
    """The rows whose posterior mean lies between `start` and `stop`, with their PIT and reach."""

    name: str
    start: float
    stop: float
    pit: Array
    reach: Array
    groups: Groups

    def coverage(self, level: float) -> Estimate:
        return share_below(self.reach, level, self.groups)

    def to_dict(self) -> dict[str, Any]:
        held = {f"coverage_{percent}": self.coverage(percent / 100) for percent in (68, 95)}
        place = {"start": self.start, "stop": self.stop, "rows": len(self.pit)}
        return place | {key: found.to_dict() for key, found in held.items()}


def thirds(t: Marginal) -> list[Third]:
    """The thirds of the range of the posterior mean that hold rows; none if it never varies.

    The mean depends only on the input, so a right posterior is calibrated in every third. Thirds of
    the true values would not do: no posterior that a prior informs is calibrated in those.
    """
    if np.ptp(t.centre) <= 1e-9 * np.sqrt(t.variance.mean()):
        return []
    edges = np.linspace(t.centre.min(), t.centre.max(), 4).tolist()
    index = np.digitize(t.centre, edges[1:-1])
    found = []
    for i, name in enumerate(("low", "middle", "high")):
        if (rows := index == i).any():
            groups = None if t.groups is None else t.groups[rows]
            found.append(Third(name, edges[i], edges[i + 1], t.pit[rows], t.reach[rows], groups))
    return found


def run_tests(targets: dict[str, Marginal], joint: Joint) -> Findings:
    """Test each target on all rows and within each third, and then the targets together.

    A third, or TARP, names a fault only where the plainer tests find none. The exception is "too
    wide", which would pass for safe: it hides no sign of overconfidence.
    """
    varied = {name: t for name, t in targets.items() if not t.is_constant}
    whole = {
        name: _target_tests(t) if name in varied else _fixed_truth_tests(t)
        for name, t in targets.items()
    }
    by_third = {
        name: {third.name: _pit_tests(third.pit, third.groups) for third in thirds(t)}
        for name, t in varied.items()
    }
    regions, tarp = _joint_tests(joint)

    threshold = FALSE_ALARMS / max(1, sum(map(len, [*whole.values(), regions, tarp])))
    count = sum(len(tests) for each in by_third.values() for tests in each.values())
    third_threshold = THIRDS_FALSE_ALARMS / max(1, count)
    found = {
        name: _finding(whole[name], threshold, by_third.get(name, {}), third_threshold)
        for name in targets
    }

    together = _finding(regions, threshold, {}, third_threshold)
    faults = [fault for each in (together, *found.values()) for fault in each.faults]
    tarp_failures = _failures(tarp, threshold)
    tarp_too_narrow = tarp_failures.get("spread", 0) > 0
    if tarp_failures:
        together.failed.append("tarp")
    if tarp_failures and not faults:
        together.faults.append("wrong shape")
    elif only_too_wide(faults) and (tarp_too_narrow or _has_narrow_direction(joint)):
        together.faults.append(NARROW_DIRECTION)
    if joint.impossible:
        together.faults.append("impossible")

    unconfirmed = [
        name
        for name, t in varied.items()
        if _failures([_bias_test(t, allow_rare_values=False)], threshold)
    ]
    return Findings(found, together, threshold, unconfirmed)


def only_too_wide(faults: list[str]) -> bool:
    return bool(faults) and all(fault.startswith("too wide") for fault in faults)


def is_unfamiliar(joint: Joint) -> bool:
    """Whether over 5% of the inputs are novel, and more than a true rate of 2% could explain."""
    if joint.novel is None:
        return False
    share = joint.novel.mean()
    rows = len(joint.novel) / design_effect(joint.novel.astype(float), joint.groups)
    return bool(share > 0.05 and _at_least(share * rows, rows, 0.02) < 0.001)


def _has_narrow_direction(joint: Joint) -> bool:
    """Whether some combination of the targets errs by clearly more than its predicted width.

    By chance alone, the largest variance of n whitened rows in d dimensions is near (1 + √(d/n))².
    """
    if joint.whitened is None or len(joint.targets) < 2:
        return False
    n, d = count_groups(joint.groups, len(joint.whitened)), joint.whitened.shape[1]
    worst = np.linalg.eigh(joint.whitened.T @ joint.whitened)[1][:, -1]
    variance = mean_of((joint.whitened @ worst) ** 2, joint.groups)
    chance = (1 + max(math.sqrt(d / n), math.pi * TOLERANCE["spread"])) ** 2
    return variance.value - 2 * variance.error > chance


def _finding(
    whole: list[Test], threshold: float, parts: dict[str, list[Test]], part_threshold: float
) -> Finding:
    """From the tests of all rows, and those of each third, which get twice the tolerance."""
    failures = _failures(whole, threshold)
    local = [
        f"{fault} in the {name} third"
        for name, tests in parts.items()
        for fault in _faults(_failures(tests, part_threshold, leeway=2))
    ]
    failed = list(dict.fromkeys(DIAGNOSTIC[kind] for kind in failures))
    if local:
        failed.append("thirds")
    faults = _faults(failures)
    if only_too_wide(faults):
        faults += [fault for fault in local if not only_too_wide([fault])]
    return Finding(faults or local, failed)


def _target_tests(t: Marginal) -> list[Test]:
    shape = _shape_test(t.pit, effective_rows(t.pit, t.groups))
    return [*_pit_tests(t.pit, t.groups), shape, _bias_test(t)]


def _joint_tests(joint: Joint) -> tuple[list[Test], list[Test]]:
    """The tests of the highest-density regions, and TARP's. They need several varied targets."""
    regions, tarp = [], []
    if len(joint.targets) > 1 and not any(t.is_constant for t in joint.targets.values()):
        if joint.rank is not None:
            regions = _width_tests(joint.rank, effective_rows(joint.rank, joint.groups))
        if joint.tarp is not None:
            rows = effective_rows(joint.tarp, joint.groups)
            spread = _mean_test("spread", abs(2 * joint.tarp - 1), UNIFORM_VARIANCE, rows)
            tarp = [spread, _shape_test(joint.tarp, rows)]
    return regions, tarp


def _pit_tests(pit: Array, groups: Groups) -> list[Test]:
    """Shift and width. A narrow posterior scatters its PIT more widely, which is no shift."""
    rows = effective_rows(pit, groups)
    shift = _mean_test("shift", pit, max(float(pit.var()), UNIFORM_VARIANCE), rows)
    return [shift, *_width_tests(np.abs(2 * pit - 1), rows)]


def _shape_test(rank: Array, rows: float) -> Test:
    """Kolmogorov and Smirnov's test of uniformity."""
    gap = ranks.ks_distance(rank)
    return Test("shape", gap, kolmogorov(gap * math.sqrt(rows)))


def _width_tests(rank: Array, rows: float) -> list[Test]:
    """The mean coverage over all levels, and an exact binomial test of the 95% level."""
    missed = float((rank > 0.95).mean())
    p = 2 * min(_at_least(missed * rows, rows, 0.05), _at_least((1 - missed) * rows, rows, 0.95))
    return [_mean_test("spread", rank, UNIFORM_VARIANCE, rows), Test("tails", missed - 0.05, p)]


def _at_least(count: float, trials: float, chance: float) -> float:
    """The binomial probability of so many successes or more. Neither number need be whole."""
    return float(betainc(count, trials - count + 1, chance)) if count > 0 else 1.0


def _mean_test(kind: str, rank: Array, variance: float, rows: float) -> Test:
    """The two-sided z-test of a mean rank of ½."""
    departure = float(rank.mean()) - 0.5
    return Test(kind, departure, 2 * ndtr(-abs(departure) / math.sqrt(variance / rows)))


def _bias_test(t: Marginal, allow_rare_values: bool = True) -> Test:
    """Student's t of truth − mean. Ranks cannot see a mean that misses rare, large values.

    Rows without such values scatter too little, so the standard error is at least the one that the
    posterior predicts. A few of them inflate it, so a bias of two standard errors also fails if
    Chebyshev's inequality, p ≤ (predicted error / bias)², rules out the posterior.
    """
    errors = t.truth - t.mean
    bias = mean_of(errors, t.groups)
    if not bias.error or t.is_censored:
        return Test("bias", 0.0, 1.0)
    predicted = math.sqrt(t.variance.mean() * design_effect(errors, t.groups) / len(errors))
    error = max(bias.error, predicted) if allow_rare_values else bias.error
    freedom = max(1, count_groups(t.groups, len(errors)) - 1)
    p = 2 * stdtr(freedom, -abs(bias.value) / error)
    if abs(bias.value) > 2 * bias.error:
        p = min(p, (predicted / bias.value) ** 2)
    return Test("bias", bias.value / float(np.abs(errors).mean()), p)


def _fixed_truth_tests(t: Marginal) -> list[Test]:
    """Tests for rows that share one true value, whose ranks need not be uniform.

    For a Gaussian prior and likelihood, z = (truth − mean)/σ has the variance R ≤ 1, the data's
    share of the precision. Its mean is the prior's pull: √(1 − R) times the truth's distance from
    the prior's mean, in the prior's widths. More scatter or more pull than that is a fault.
    """
    if not t.variance.all():
        return []
    z = (t.truth - t.mean) / np.sqrt(t.variance)
    rows = len(z) / design_effect(z, t.groups)
    low, median, high = np.quantile(z, [0.25, 0.5, 0.75])
    scatter = max((high - low) / 1.349, 1e-12)  # the standard deviation, robustly
    freedom = max(1, 0.37 * rows)  # quartiles are 37% as efficient as the sample variance
    least_share = scatter**2 * freedom / chdtri(freedom, 0.001)
    pull = MOST_PRIOR_SIGMAS * math.sqrt(max(0, 1 - least_share))
    excess = max(0, abs(median) - pull)
    error = 1.253 * max(scatter, 1) / math.sqrt(rows)  # of a median
    return [
        Test("bias", math.copysign(excess, median), 2 * ndtr(-excess / error)),
        Test("spread", max(0, scatter - 1) / math.pi, chdtrc(freedom, freedom * scatter**2)),
    ]


def _failures(tests: list[Test], threshold: float, leeway: float = 1) -> dict[str, float]:
    """The departures, by kind, that are both significant and more than is tolerated."""
    return {
        kind: departure
        for kind, departure, p in tests
        if p < threshold and abs(departure) > leeway * TOLERANCE[kind]
    }


def _faults(failures: dict[str, float]) -> list[str]:
    """The failures in words. A spread and tails that err in opposite ways are a wrong shape."""
    faults = []
    shifts = [failures[kind] for kind in ("shift", "bias") if kind in failures]
    if shifts:
        faults.append("too low" if shifts[0] > 0 else "too high")
    widths = [failures[kind] for kind in ("spread", "tails") if kind in failures]
    if widths and min(widths) > 0:
        faults.append("too narrow")
    elif widths and max(widths) < 0:
        faults.append("too wide")
    elif widths or (failures and not shifts):
        faults.append("wrong shape")
    return faults
