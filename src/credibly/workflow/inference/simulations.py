"""Calling a user's simulator: in batches, on any workers, within a budget, and through failures.

Simulations are numbered from 0. A call's generator depends only on the seed and its first number,
and the calls only on earlier results, so neither workers nor a resumed run change anything.
"""

import math
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from itertools import pairwise
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from credibly.errors import InputError
from credibly.parallel import each, on_cluster
from credibly.posterior import Array
from credibly.runtime.arrays import as_floats, as_pandas
from credibly.runtime.terminal import progress

Simulator = Callable[[Array, np.random.Generator], Any]

SINGLES = 16
"""So many of the first calls get one θ each. If any call raises, so do those of later waves."""
WAVES, CALLS, MOST_IN_CALL = (SINGLES, 80), 16, 250
"""Calls grow only once the simulations before these numbers have returned, so that the first
error loses few others. A wave is cut into so many calls, of at most so many θ."""


@dataclass(frozen=True, eq=False)
class Runs:
    """n simulations, in order. `x` (n, ...) is NaN where a call raised.

    Attributes:
        errors: the message of the call that raised, or "".
        is_alone: whether the call had no other θ, so that its error is surely this one's.
        is_predictive: whether θ is a draw from a final posterior.
        box: (n, 2, d), the corners of the part of the prior that θ was drawn from; NaN for any
            other proposal.
    """

    numbers: NDArray[np.intp]
    theta: Array
    x: NDArray[Any]
    box: Array
    errors: NDArray[np.str_]
    is_alone: NDArray[np.bool_]
    is_predictive: NDArray[np.bool_]
    seeds: NDArray[np.int64]

    @classmethod
    def joined(cls, parts: Sequence["Runs"]) -> "Runs":
        """Of two with one number, the first counts."""
        whole = cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))
        return whole[np.unique(whole.numbers, return_index=True)[1]]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> "Runs":
        return Runs(*(getattr(self, f.name)[rows] for f in fields(self)))

    @property
    def worked(self) -> NDArray[np.bool_]:
        return np.isfinite(self.x).all(axis=tuple(range(1, self.x.ndim)))

    @property
    def raised(self) -> NDArray[np.bool_]:
        return self.errors != ""


@final
@dataclass(frozen=True, eq=False)
class Caller:
    """A simulator, each of whose runs gives data of this `shape`, with these `names` if it has
    any."""

    simulator: Simulator
    shape: tuple[int, ...]
    names: list[Any] | None
    vectorised: bool

    def __call__(
        self, seed: int, box: Array, is_predictive: bool, job: tuple[NDArray[np.intp], Array]
    ) -> Runs:
        (numbers, theta), message = job, ""
        count, rng = len(numbers), np.random.default_rng([seed, 1, numbers[0]])
        try:
            answer = self.simulator(theta.copy() if self.vectorised else theta[0].copy(), rng)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            cause = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
            answer, message = None, f"{cause} (in {place.name}, line {place.lineno})"
        x = np.full(count, np.nan) if answer is None else self._numbers(answer)
        facts = (np.full(count, each) for each in (message, count == 1, is_predictive, seed))
        boxes = np.broadcast_to(box, (count, *box.shape))
        return Runs(numbers, theta, _shaped(x, count, self.shape), boxes, *facts)

    def _numbers(self, answer: Any) -> Array:
        if self.names and (names := names_of(answer)):
            if set(names) != set(self.names):
                raise InputError(
                    f"the simulator gives {names}, but the observation has {self.names}"
                )
            answer = np.stack([np.asarray(answer[name]) for name in self.names], axis=-1)
        return as_floats(answer, "the simulator's result")


def names_of(data: Any) -> list[Any] | None:
    """The keys of a mapping, or the labels of a frame's columns or a series, if they are text."""
    data = data if isinstance(data, Mapping) else as_pandas(data)
    names = list(data.keys()) if hasattr(data, "keys") else []
    return names if names and all(isinstance(name, str) for name in names) else None


@final
@dataclass(eq=False)
class Runner:
    """Runs the simulations that `parts` does not hold yet, and hands each call's to `keep`."""

    caller: Caller
    seed: int
    n_jobs: int
    keep: Callable[[Runs], None]
    parts: list[Runs] = field(default_factory=list)

    def runs(self, end: int) -> Runs:
        """Those with numbers below `end`."""
        self.parts = [every := Runs.joined(self.parts)]
        return every[: np.searchsorted(every.numbers, end)]

    def missing(self, start: int, end: int) -> NDArray[np.intp]:
        known = [part.numbers for part in self.parts]
        return np.setdiff1d(np.arange(start, end), np.concatenate([[-1], *known]))

    def run(self, start: int, theta: Array, box: Array, is_predictive: bool = False) -> None:
        """Simulate θ (m, d), which were drawn from this `box`, under the numbers from `start`."""
        end = start + len(theta)
        edges = [start, *(edge for edge in WAVES if start < edge < end), end]
        for first, last in pairwise(edges):
            has_raised = any(part.raised[part.numbers < first].any() for part in self.parts)
            size = min(math.ceil((last - first) / CALLS), MOST_IN_CALL)
            size = 1 if has_raised or not self.caller.vectorised else size
            missing = self.missing(first, last)
            calls = np.split(missing, np.flatnonzero(np.diff((missing - first) // size)) + 1)
            jobs = [(numbers, theta[numbers - start]) for numbers in calls if len(numbers)]
            call = partial(self.caller, self.seed, box, is_predictive)
            for part in self._results(call, jobs):
                self.keep(part)
                self.parts.append(part)

    def repeats(self, part: Runs) -> bool:
        """Whether the simulator gives one earlier call's result again."""
        job, seed = (part.numbers, part.theta), int(part.seeds[0])
        again = self.caller(seed, part.box[0], False, job)
        return np.allclose(again.x, part.x, rtol=1e-9, atol=0)

    def _results(self, call: Callable[[Any], Runs], jobs: list[Any]) -> Iterator[Runs]:
        if on_cluster():
            yield from each(call, jobs, "Simulating")
            return
        from joblib import Parallel, delayed

        # With one job, joblib calls in this very thread.
        workers = Parallel(self.n_jobs, "loky", return_as="generator_unordered", batch_size=1)
        with progress("Simulating") as report:
            for done, part in enumerate(workers(map(delayed(call), jobs)), 1):
                report(done, len(jobs), "")
                yield part


def _shaped(x: Array, count: int, shape: tuple[int, ...]) -> Array:
    """(count, *shape). Axes of length 1 may come and go, and one NaN stands for a whole result."""
    wanted = (count, *shape)
    if x.size == count and np.isnan(x).all():
        return np.full(wanted, np.nan)
    if [n for n in x.shape if n != 1] != [n for n in wanted if n != 1]:
        raise InputError(
            f"for {count} θ the simulator must give the shape {wanted}, as the observation has "
            f"{shape}; but it gave {x.shape}"
        )
    return x.reshape(wanted).copy()  # the simulator may use its array again
