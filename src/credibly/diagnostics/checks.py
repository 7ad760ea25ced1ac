"""The tests behind the verdict.

A calibrated posterior has uniform ranks. Several tests look for departures from that, and share one
false-alarm rate by Bonferroni's rule. With very many rows every real model departs detectably, so
a departure must also be large enough to matter.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc, kolmogorov, ndtr

from credibly.diagnostics import ranks
from credibly.diagnostics.estimate import mean_of
from credibly.diagnostics.survey import Joint, Marginal
from credibly.diagnostics.thirds import thirds
from credibly.posterior import Array

FALSE_ALARMS, THIRDS_FALSE_ALARMS = 0.0075, 0.0025
TOLERANCE = {"shift": 0.025, "spread": 0.02, "tails": 0.015, "shape": 0.04}
"""Harmless departures: a bias of 0.09 σ, a width off by 6%, 1.5 points of 95% coverage, and 4
points of any quantile's level. Within a third, twice these."""
NARROW_DIRECTION = "too narrow in some direction"
DIAGNOSTIC = {"shift": "ranks", "shape": "ranks", "spread": "coverage", "tails": "coverage"}


class Test(NamedTuple):
    kind: str
    departure: float
    p: float


class Finding(NamedTuple):
    """What is wrong, and which diagnostics show it."""

    faults: list[str]
    failed: list[str]


class Findings(NamedTuple):
    """For each target that could be tested, and for all together.

    `threshold` is the p-value below which a test of all the rows fails.
    """

    targets: dict[str, Finding]
    together: Finding
    threshold: float


def examine(targets: dict[str, Marginal], joint: Joint) -> Findings:
    """A third, or TARP, names a fault only where the plainer tests find none.

    The exception is "too wide", which would pass for safe: it hides no sign of overconfidence.
    """
    whole = {
        name: [_shift_test(t.pit), *_width_tests(t.rank), _shape_test(t.pit)]
        for name, t in targets.items()
        if not t.is_constant
    }
    parts = {
        name: {
            third.name: [_shift_test(third.pit), *_width_tests(third.rank)]
            for third in thirds(targets[name])
        }
        for name in whole
    }
    regions, tarp = [], []
    if len(joint.targets) > 1 and set(joint.targets) <= set(whole):
        if joint.rank is not None:
            regions = _width_tests(joint.rank)
        if joint.tarp is not None:
            tarp = [_mean_test("spread", abs(2 * joint.tarp - 1), 1 / 12), _shape_test(joint.tarp)]
    threshold = FALSE_ALARMS / max(1, sum(map(len, [*whole.values(), regions, tarp])))
    count = sum(len(tests) for each in parts.values() for tests in each.values())
    found = {
        name: _finding(whole[name], threshold, parts[name], THIRDS_FALSE_ALARMS / max(1, count))
        for name in whole
    }
    together = _finding(regions, threshold, {}, 0)
    faults = [fault for each in (together, *found.values()) for fault in each.faults]
    if missed := _failures(tarp, threshold):
        together.failed.append("tarp")
    if missed and not faults:
        together.faults.append("wrong shape")
    elif only_too_wide(faults) and (missed.get("spread", 0) > 0 or _has_narrow_direction(joint)):
        together.faults.append(NARROW_DIRECTION)
    if joint.impossible:
        together.faults.append("impossible")
    return Findings(found, together, threshold)


def only_too_wide(faults: list[str]) -> bool:
    return bool(faults) and all(fault.startswith("too wide") for fault in faults)


def is_unfamiliar(joint: Joint) -> bool:
    """Whether over 5% of the inputs are novel, and more than a true rate of 2% could explain."""
    if joint.novel is None:
        return False
    count, rows = int(joint.novel.sum()), len(joint.novel)
    return bool(count > 0.05 * rows and bdtrc(count - 1, rows, 0.02) < 0.001)


def _has_narrow_direction(joint: Joint) -> bool:
    """Whether some combination of the targets errs by clearly more than its predicted width.

    By chance alone, the largest variance of n whitened rows in d dimensions is near (1 + √(d/n))².
    """
    if joint.whitened is None or len(joint.targets) < 2:
        return False
    n, d = joint.whitened.shape
    worst = np.linalg.eigh(joint.whitened.T @ joint.whitened)[1][:, -1]
    variance = mean_of((joint.whitened @ worst) ** 2)
    chance = (1 + max(math.sqrt(d / n), math.pi * TOLERANCE["spread"])) ** 2
    return variance.value - 2 * variance.error > chance


def _finding(
    whole: list[Test], threshold: float, parts: dict[str, list[Test]], part_threshold: float
) -> Finding:
    failures = _failures(whole, threshold)
    local = [
        f"{fault} in the {name} third"
        for name, tests in parts.items()
        for fault in _faults(_failures(tests, part_threshold, leeway=2))
    ]
    failed = [*dict.fromkeys(DIAGNOSTIC[kind] for kind in failures), *["thirds"] * bool(local)]
    faults = _faults(failures)
    if only_too_wide(faults):
        faults += [fault for fault in local if not only_too_wide([fault])]
    return Finding(faults or local, failed)


def _shift_test(pit: Array) -> Test:
    """A narrow posterior scatters its PIT more widely than a uniform one, which is no bias."""
    return _mean_test("shift", pit, max(float(pit.var()), 1 / 12))


def _shape_test(rank: Array) -> Test:
    gap = ranks.gap(rank)
    return Test("shape", gap, kolmogorov(gap * math.sqrt(len(rank))))


def _width_tests(rank: Array) -> list[Test]:
    """The mean coverage over all levels, and an exact binomial test of the 95% level."""
    n, misses = len(rank), int((rank > 0.95).sum())
    p = 2 * min(bdtr(misses, n, 0.05), bdtrc(misses - 1, n, 0.05))
    return [_mean_test("spread", rank, 1 / 12), Test("tails", misses / n - 0.05, p)]


def _mean_test(kind: str, rank: Array, variance: float) -> Test:
    departure = float(rank.mean()) - 0.5
    return Test(kind, departure, 2 * ndtr(-abs(departure) / math.sqrt(variance / len(rank))))


def _failures(tests: list[Test], threshold: float, leeway: float = 1) -> dict[str, float]:
    return {
        kind: departure
        for kind, departure, p in tests
        if p < threshold and abs(departure) > leeway * TOLERANCE[kind]
    }


def _faults(failed: dict[str, float]) -> list[str]:
    faults = ["too low" if failed["shift"] > 0 else "too high"] if "shift" in failed else []
    narrow = {failed[kind] > 0 for kind in ("spread", "tails") if kind in failed}
    if len(narrow) == 1:
        faults.append("too narrow" if narrow.pop() else "too wide")
    elif narrow or (failed and not faults):
        faults.append("wrong shape")
    return faults
