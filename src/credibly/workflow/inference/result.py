"""What `infer` returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, final

import numpy as np

from credibly.diagnostics.limits import limits_table
from credibly.estimators.storage import modelfile
from credibly.posterior import Array, Posterior
from credibly.posterior.formatting import notebook_html, terminal_text
from credibly.posterior.links import Link
from credibly.posterior.particles import Particles
from credibly.posterior.prior import Prior
from credibly.runtime.files import PathLike
from credibly.workflow.inference.checks import Check

DOUBTS = {
    "observation": "the simulator may be unable to produce the observation",
    "prediction": "simulations from it do not resemble the observation",
    "calibration": "it is not calibrated near the observation",
    "convergence": "more simulations may still change it",
}


@final
@dataclass(frozen=True, eq=False, repr=False)
class Inference:
    """The posterior of one observation, and whether to believe it. Print it, or write a report.

    Attributes:
        prior: of the targets; `names` are theirs, in the posterior's order.
        draws, prior_draws: (m, d), of the posterior and of the prior.
        checks: a `Check` for each of "observation", "prediction", "calibration" and "convergence".
        method: how the posterior was learned, in words.
        simulations, failed, raised: how many were run; gave no finite result; and of those, raised.
        first_error: the message of the first that raised, or "".
        novelty: of the observation among the simulations. Above 1 it is flagged.
        ranks: (n, d), the PIT of held-out simulations near the observation.
        predicted, observed: the summaries (n, p) of simulations from the posterior, and of the
            data.
    """

    prior: Prior
    names: list[str]
    links: tuple[Link, ...]
    draws: Array
    prior_draws: Array
    checks: dict[str, Check]
    method: str
    simulations: int
    failed: int
    raised: int
    first_error: str
    novelty: float
    ranks: Array
    predicted: Array
    observed: Array

    def __post_init__(self) -> None:
        shapes = {each.shape[1:] for each in (self.draws, self.prior_draws, self.ranks)}
        if shapes != {(len(self.names),)} or len(self.links) != len(self.names):
            raise ValueError("its draws do not match its names")

    @cached_property
    def posterior(self) -> Posterior:
        """Of one row. Its notes name any check that failed."""
        notes = () if self.trusted is not False else (self.headline,)
        return Particles(self.draws[None], self.links).posterior(
            self.names, prior=self.prior, notes=notes, strangeness=np.array([self.novelty]).take
        )

    @property
    def trusted(self) -> bool | None:
        """False if any check failed; else None if any could not be made."""
        results = {check.passed for check in self.checks.values()}
        return False if False in results else None if None in results else True

    @property
    def headline(self) -> str:
        if doubts := [text for name, text in DOUBTS.items() if self.checks[name].passed is False]:
            return f"Do not rely on this posterior yet: {'; '.join(doubts)}."
        if self.trusted is None:
            return "There were too few simulations to check this posterior."
        return "The posterior passed every check, for this simulator and prior."

    @property
    def notes(self) -> list[str]:
        """Sentences on the method and on the runs that failed."""
        notes = [f"From {self.simulations:,} simulations, by {self.method}."]
        if self.failed:
            notes.append(
                f"{self.failed:,} of them failed: {self.failed - self.raised:,} gave NaN or "
                f"infinity, and {self.raised:,} raised an error. The posterior takes it that the "
                "observation did not."
            )
        return notes + [f"The first error was {self.first_error}"] * bool(self.first_error)

    @property
    def statements(self) -> list[tuple[str, str]]:
        """Each check's title, with its outcome, and its sentences."""
        words = {True: "passed", False: "FAILED", None: "not made"}
        return [(f"{n.capitalize()} ({words[c.passed]})", c.text) for n, c in self.checks.items()]

    def save(self, path: PathLike) -> None:
        """Write it to one file, which `credibly.load` reads."""
        modelfile.save(self, path)

    def __repr__(self) -> str:
        return f"{terminal_text(self._lines())}\n\n{self._limits()!r}"

    def _repr_html_(self) -> str:
        return notebook_html(self._lines(), [self._limits().html])

    def _lines(self) -> list[str]:
        return [
            self.headline,
            *(f"  {name}: {text}" for name, text in self.statements),
            *self.notes,
        ]

    def _limits(self) -> Any:
        return limits_table({"": self.posterior})
