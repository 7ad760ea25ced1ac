"""The inputs that a model knows: their statistics, and the simulator that made them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from credibly.estimators.examples import Examples
from credibly.estimators.inputs.base import Inputs
from credibly.estimators.inputs.novelty import Detector

Origin = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Domain:
    """A detector of novel inputs, and the training inputs' `origin` if it is known.

    Two simulators can differ by more than a posterior's width in ways that no one field shows. So
    inputs that are known to have another origin are all novel. So are those of the `former`
    origin, from which `adapt` moved the model to inputs of an unknown one.
    """

    detector: Detector
    origin: Origin | None = None
    former: Origin | None = None

    @classmethod
    def fit(cls, inputs: Inputs, examples: Examples) -> "Domain":
        return cls(inputs.coder.fit_detector(inputs, examples), inputs.origin)

    def adapted(self, inputs: Inputs, examples: Examples) -> "Domain":
        return replace(self.fit(inputs, examples), former=self.former or self.origin)

    def judge(self, inputs: Inputs) -> dict[str, Any]:
        """The `strangeness`, `notes` and `origin` of these inputs' `Posterior`."""
        warnings = self._warnings(inputs.origin)
        if warnings:
            inputs = replace(inputs, unseen=True)
        novelty: Any = partial(inputs.novelty, self.detector)
        if inputs.summaries is not None or not inputs.streams:  # else they are read only on demand
            novelty = novelty(np.arange(len(inputs))).__getitem__
        origin = ""
        if inputs.coder.is_simulated:
            origin = _our_simulator(inputs.origin) or "this simulator"
        return {"strangeness": novelty, "notes": (*warnings, *inputs.notes), "origin": origin}

    def _warnings(self, origin: Origin | None) -> tuple[str, ...]:
        if not origin or origin == self.origin:
            return ()
        if origin == self.former:
            why, cure = "has since been adapted to others", "Use the model from before `adapt`."
        elif self.origin:
            why = f"learned those of {_describe(self.origin)}"
            cure = "Correct it with `adapt` and about 100 of these."
        else:
            return ()
        return (
            f"These fields come from {_describe(origin)}, but the model {why}. Its answers can be "
            f"off by many error bars, so all are flagged as novel. {cure}",
        )


def _describe(origin: Origin) -> str:
    return _our_simulator(origin) or "another N-body code"


def _our_simulator(origin: Origin | None) -> str | None:
    if not origin or "particles" not in origin:
        return None
    whose = f"the {origin['tracer']} of " if "tracer" in origin else ""
    return (
        f"{whose}credibly's simulator (version {origin.get('simulator_version')}, "
        f"{origin['particles']}³ particles, {origin.get('steps')} steps)"
    )
