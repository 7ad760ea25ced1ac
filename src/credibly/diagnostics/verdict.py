"""How tight is a posterior, and can its error bars be trusted? The answer in words."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from credibly.diagnostics import metrics
from credibly.diagnostics.calibration import (
    NARROW_DIRECTION,
    TOLERANCE,
    Finding,
    is_unfamiliar,
    only_too_wide,
    run_tests,
)
from credibly.diagnostics.estimate import count_groups, effective_rows
from credibly.diagnostics.measurements import Joint, Marginal
from credibly.posterior import Array
from credibly.posterior.formatting import notebook_html, one_line, terminal_text

ENOUGH_ROWS = 50
"""Fewer rows, or groups of them, can expose a bad posterior, but cannot clear one."""
TOGETHER = "All targets together"
PRIORS = {"uniform": "the uniform prior", "estimated": "a prior estimated from the true values"}
WORDS = {
    "too high": "Biased: the predictions are too high.",
    "too low": "Biased: the predictions are too low.",
    "too narrow": "Too narrow.",
    "too wide": "Too wide.",
    "wrong shape": "The distributions have the wrong shape.",
}


@dataclass(frozen=True, repr=False)
class Verdict:
    """The plain answer.

    Attributes:
        trusted: whether the posterior passes every test on these rows; None if they cannot tell.
        headline: that answer as a sentence. A pass names its scope.
        faults: for each target that fails, some of "too high", "too low", "too narrow",
            "too wide", "wrong shape" and "impossible", or a fault and its place, such as
            "too narrow in the low third" or "too narrow in some direction".
        failed: for each target, the diagnostics that it fails, of "ranks", "coverage", "bias",
            "thirds" and "tarp".
        unfamiliar: whether far more of the inputs are novel than is normal.
        lines: a target's name, and a sentence on its tightness and its calibration.
        caveats: what the test could not see.
    """

    trusted: bool | None
    headline: str
    faults: dict[str, list[str]]
    failed: dict[str, list[str]]
    unfamiliar: bool
    lines: list[tuple[str, str]]
    caveats: list[str]

    def __repr__(self) -> str:
        return terminal_text(self.sentences())

    def _repr_html_(self) -> str:
        return notebook_html(self.sentences(), [])

    def sentences(self) -> list[str]:
        return [self.headline, *(f"  {name}: {text}" for name, text in self.lines), *self.caveats]

    def to_dict(self) -> dict[str, Any]:
        keys = ("trusted", "faults", "failed", "unfamiliar")
        text = "\n".join(map(one_line, self.sentences()))
        return {key: getattr(self, key) for key in keys} | {"text": text}


def judge(targets: dict[str, Marginal], joint: Joint, origin: str = "") -> Verdict:
    """Run the tests and put them into words. `origin` says what made the inputs, if known."""
    rows = len(next(iter(targets.values())).truth)
    found, together, threshold, unconfirmed = run_tests(targets, joint)
    joint_key = f"{TOGETHER} (joint)" if TOGETHER in targets else TOGETHER
    everything = {**found, joint_key: together}
    faults = {name: each.faults for name, each in everything.items() if each.faults}
    failed = {name: each.failed for name, each in everything.items() if each.failed}
    lines = [(name, _target_line(t, found[name])) for name, t in targets.items()]
    only_jointly = bool(together.failed) and faults.keys().isdisjoint(joint.targets)
    if said := _joint_line(joint, together, only_jointly):
        lines.append((TOGETHER if len(joint.targets) > 1 else "Overall", said))

    groups = count_groups(joint.groups, rows)
    examples = rows_in_groups(rows, groups)
    varied = [t for t in targets.values() if not t.is_constant]
    trusted: bool | None
    if faults:
        trusted, headline = False, _failure_headline(faults, only_jointly)
    elif doubt := _why_undecided(bool(varied), groups, examples, unconfirmed):
        trusted, headline = None, doubt
    else:
        trusted, scope = True, f"{examples} from {origin}" if origin else examples
        headline = (
            f"The error bars pass every test on these {scope}, "
            f"which shows their widths good to about {_resolution(varied, threshold):.0%} for "
            "inputs like them."
        )

    unfamiliar = is_unfamiliar(joint)
    if joint.novel is not None:
        count = f"{joint.novel.sum():,} of {rows:,} ({joint.novel.mean():.1%})"
        lines.append(("Novel inputs", f"{count} are unlike the training data; about 1% is normal."))
        if unfamiliar:
            opening = "But far" if trusted else "Far"
            headline += f" {opening} too many inputs are unlike the training data: {count}."
    return Verdict(trusted, headline, faults, failed, unfamiliar, lines, _caveats(targets))


def rows_in_groups(rows: int, groups: int) -> str:
    return f"{rows:,} rows in {groups:,} groups" if groups < rows else f"{rows:,} rows"


def _resolution(targets: list[Marginal], threshold: float) -> float:
    """The relative error in the widths that could go unseen.

    The mean rank is (2/π) arctan k for Gaussian errors k times the predicted ones.
    """
    rows = min(effective_rows(t.pit, t.groups) for t in targets)
    return math.pi * max(-ndtri(threshold / 2) / math.sqrt(12 * rows), TOLERANCE["spread"])


def _why_undecided(varied: bool, groups: int, examples: str, unconfirmed: list[str]) -> str:
    """Why rows that show no fault are still no proof; empty if they are."""
    if groups < ENOUGH_ROWS:
        return f"Cannot tell whether the error bars hold: {examples} are too few."
    if not varied:
        return "Cannot tell whether the error bars hold: the true values never vary."
    if unconfirmed:
        return (
            f"Cannot tell whether the mean of {', '.join(unconfirmed)} holds: it is biased on "
            f"these {examples}, unless rare values that none of them has make up for that."
        )
    return ""


def _failure_headline(faults: dict[str, list[str]], only_jointly: bool) -> str:
    if only_jointly:
        return "The error bars cannot be trusted together: the correlations may be wrong."
    if only_too_wide([fault for found in faults.values() for fault in found]):
        return "The error bars are not calibrated: some are too wide, so they err on the safe side."
    return "The error bars cannot be trusted as they stand."


def _target_line(t: Marginal, found: Finding) -> str:
    said = [_tightness(t), _gain(t), _calibration(t.reach, found.faults, "intervals")]
    if "bias" in found.failed:
        said.append(f"The means average {t.mean.mean():.4g}, and the truths {t.truth.mean():.4g}.")
    return " ".join(filter(None, said))


def _gain(found: Marginal | Joint) -> str:
    gain = metrics.information_gain(found)
    if not (gain and found.prior and math.isfinite(gain.value)):
        return ""
    return f"It gains {gain} nats over {PRIORS[found.prior.kind]}."


def _tightness(t: Marginal) -> str:
    """The RMSE against the standard deviation of the true values."""
    if t.is_censored:
        return ""
    error = math.sqrt(t.squared_error.mean())
    if t.is_constant or not error:
        return f"Typical error {error:.2g}."
    r2, spread = metrics.r2(t), float(t.truth.std())
    factor = spread / error
    if not (r2 and r2.value > 2 * r2.error and factor >= 1.005):  # less would round to 0%
        gain = "not clearly below"
    elif factor < 1.5:
        gain = f"{1 - 1 / factor:.0%} below"
    else:
        gain = f"{_two_digits(factor)} times tighter than"
    baseline = f"the spread of the true values ({_two_digits(spread)})"
    return f"Typical error {_two_digits(error)}, which is {gain} {baseline}."


def _two_digits(value: float) -> str:
    return f"{float(f'{value:.2g}'):g}"


def _calibration(rank: Array, faults: list[str], regions: str) -> str:
    held = f"{np.mean(rank <= 0.68):.0%} and {np.mean(rank <= 0.95):.0%}"
    said = [WORDS[fault] for fault in faults if fault in WORDS]
    if local := [fault for fault in faults if fault.endswith("third")]:
        opening = "Yet" if said else "Right on average, but"
        said.append(f"{opening} {' and '.join(local)} of the predictions' range.")
    return " ".join([f"The 68% and 95% {regions} hold {held} of the truths.", *said])


def _joint_line(joint: Joint, found: Finding, only_jointly: bool) -> str:
    said, several = [], len(joint.targets) > 1
    if joint.impossible:
        said.append(f"The posterior rules out the truth in {joint.impossible:,} of the rows.")
    elif gain := metrics.information_gain(joint):
        if several:  # else the target's own line has it
            said.append(_gain(joint))
        if gain.value < 2 * gain.error:
            said.append("There is no clear gain, and a prior is calibrated too.")
    if several and joint.rank is not None:
        said.append(_calibration(joint.rank, found.faults, "joint regions"))
    if several and joint.tarp is not None:
        said.append(f"The TARP test {'fails' if 'tarp' in found.failed else 'passes'}.")
    if NARROW_DIRECTION in found.faults:
        said.append("Some combination of the targets has error bars that are too narrow.")
    if only_jointly:
        said.append("Each target passes alone, so their correlations may be wrong.")
    return " ".join(filter(None, said))


def _caveats(targets: dict[str, Marginal]) -> list[str]:
    constant = ", ".join(name for name, t in targets.items() if t.is_constant)
    coarse = ", ".join(name for name, t in targets.items() if t.is_coarse and not t.is_constant)
    caveats = []
    if constant:
        caveats.append(f"One true value can expose a fault but cannot rule one out: {constant}.")
    if coarse:
        caveats.append(
            f"An interval that ends on a point mass rightly holds more than its level: {coarse}."
        )
    if any(t.is_censored for t in targets.values()):
        caveats.append("Beyond the censored values, the posterior is taken on trust.")
    return caveats
