"""The lines of a comparison's tables: which scores they show, and how each is read from a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from credibly.diagnostics import Estimate, Scores
from credibly.diagnostics.curves import LEVELS, coverage_curve
from credibly.diagnostics.metrics import JOINT, PER_TARGET
from credibly.diagnostics.tables import MISSING, Scored

Units = Mapping[str, float]
"""For each target that is not derived, the variance by which its MSE and UCE are divided."""


@dataclass(frozen=True)
class Result:
    """One run's test scores, before and after σ-scaling by the s of its validation rows."""

    seed: int
    seconds: float
    elbo: float | None
    s: float | None
    before: Scores
    after: Scores | None


class Line(NamedTuple):
    """A row of a table: its key in metrics.json, its title, and its value in one run."""

    key: str
    title: str | Scored
    read: Callable[[Result], float | Estimate | None]
    percent: bool = False

    def show(self, mean: Estimate | None) -> str:
        if mean is None:
            return MISSING
        if self.key.startswith("trusted"):  # a share of the seeds has no spread over them
            return f"{mean.value:.0%}"
        return mean.percent() if self.percent else str(mean)


def line_groups(names: Sequence[str], units: Units) -> dict[str, list[Line]]:
    """Each table's lines, by its title."""
    return {
        "Score": _overall_lines(units),
        "By target": _target_lines(names, units),
        "Before σ-scaling": _calibration_lines("", units, lambda run: run.before),
        "After σ-scaling": [
            Line("s", "σ-scaling factor s", lambda run: run.s),
            *_calibration_lines("_scaled", units, lambda run: run.after),
        ],
    }


def _overall_lines(units: Units) -> list[Line]:
    return [
        Line("mse", "MSE, normalised", lambda run: _normalised(run.before, "mse", units)),
        Line("elbo", "ELBO per example", lambda run: run.elbo),
        Line("nll", JOINT["nll"].title, lambda run: run.before["nll"]),
        Line("seconds", "Fit time (s)", lambda run: run.seconds),
    ]


def _target_lines(names: Sequence[str], units: Units) -> list[Line]:
    def line(key: str, name: str) -> Line:
        metric = PER_TARGET[key]

        def read(run: Result) -> float | Estimate | None:
            if key.startswith("uce"):
                return _normalised(run.before, key, {name: units[name]})
            return run.before[key][name]

        title = metric.title + (", normalised" if key.startswith("uce") else "")
        return Line(f"{key}/{name}", Scored(title, name), read, metric.percent)

    keys = ("uce", "uce_paper", "rmse", "crps", "coverage_68", "coverage_95")
    return [line("r2", name) for name in names] + [line(k, name) for k in keys for name in units]


def _calibration_lines(
    suffix: str, units: Units, stage: Callable[[Result], Scores | None]
) -> list[Line]:
    def line(key: str, title: str, read: Callable[[Scores], Any], percent: bool = False) -> Line:
        return Line(
            key + suffix, title, lambda run: read(s) if (s := stage(run)) else None, percent
        )

    def joint(key: str) -> Line:
        return line(key, JOINT[key].title, lambda scores: scores[key], JOINT[key].percent)

    return [
        joint("nll"),
        line("uce", "UCE, normalised", lambda scores: _normalised(scores, "uce", units)),
        line("coverage_gap", "Coverage gap", _coverage_gap, percent=True),
        joint("joint_coverage_68"),
        joint("joint_coverage_95"),
        line("trusted", "Runs that pass the verdict", lambda s: s.verdict.trusted),
    ]


def _normalised(scores: Scores, key: str, units: Units) -> float | None:
    """The mean over the targets of a score that has the units of a variance."""
    found = [scores[key][name] and scores[key][name].value / unit for name, unit in units.items()]
    return None if None in found else float(np.mean(found))


def _coverage_gap(scores: Scores) -> float:
    """|coverage − level|, averaged over all levels and over the targets."""
    curves = [coverage_curve(target.rank) for target in scores.joint.targets.values()]
    return float(np.abs(np.array(curves) - LEVELS).mean())
