"""Whether one method beats another by more than the spread over seeds, and that in words."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from credibly.diagnostics import Estimate

Claim = dict[str, Any]
"""The `best` method; those that it `beats`, `ties` with, or for which that is `unknown`; and under
`pairs`, what each method beats."""

CRITERIA = {
    "mse": "Accuracy (MSE)",
    "nll": "Density (NLL)",
    "nll_scaled": "Density (NLL) after σ-scaling",
    "uce": "Calibration (UCE)",
    "uce_scaled": "Calibration (UCE) after σ-scaling",
    "coverage_gap": "Calibration (coverage gap)",
    "coverage_gap_scaled": "Calibration (coverage gap) after σ-scaling",
}


def claim_of(means: Mapping[str, Estimate | None]) -> Claim | None:
    """How the method with the lowest mean fares against the others, and whom each one beats."""
    known = {m: mean for m, mean in means.items() if mean and not math.isnan(mean.value)}
    if len(known) < 2:
        return None
    order = sorted(known, key=lambda method: known[method].value)
    pairs = {a: [b for b in order if _outcome(known[a], known[b]) == "beats"] for a in known}
    best, *others = order
    claim: Claim = {"best": best, "beats": [], "ties": [], "unknown": [], "pairs": pairs}
    for method in others:
        claim[_outcome(known[best], known[method])].append(method)
    return claim


def headline(claims: Mapping[str, Claim]) -> str:
    """Who wins on how many criteria."""
    if not claims:
        return "There is only one method, so nothing is compared."
    if any(claim["unknown"] for claim in claims.values()):
        return "Cannot tell which method is best: a spread over seeds needs two or more."
    wins = Counter(claim["best"] for claim in claims.values() if not claim["ties"])
    if not wins:
        return "No method beats all the others by more than the spread over seeds."
    first, *rest = wins.most_common()
    others = "".join(f", and {method} on {count}" for method, count in rest)
    return (
        f"{first[0]} beats every other method by more than the spread over seeds on "
        f"{first[1]} of {len(claims)} criteria{others}."
    )


def sentence(claim: Claim) -> str:
    forms = {
        "beats": "It beats {} by more than the spread over seeds.",
        "ties": "Its lead over {} is within the spread over seeds.",
        "unknown": "One seed cannot tell whether it beats {}.",
    }
    said = [form.format(_listed(claim[key])) for key, form in forms.items() if claim[key]]
    return " ".join([f"Best: {claim['best']}.", *said])


def _outcome(mean: Estimate, other: Estimate) -> str:
    """One mean beats another if it is lower by more than √(sd₁² + sd₂²)."""
    gap, spread = other.value - mean.value, math.hypot(mean.error, other.error)
    if gap > spread or gap == math.inf:
        return "beats"
    return "unknown" if math.isnan(spread) else "ties"


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
