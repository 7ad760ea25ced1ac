"""`infer`: rounds of simulations, each aimed by what the ones before it have shown."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import pairwise
from typing import Any

import numpy as np

from credibly.errors import InputError
from credibly.estimators.examples import Examples
from credibly.estimators.links import find_links
from credibly.estimators.neural.settings import resolve_options
from credibly.estimators.splits import generator
from credibly.parallel import cluster
from credibly.posterior import Array
from credibly.posterior.links import Link
from credibly.posterior.prior import Prior
from credibly.runtime.arrays import as_floats
from credibly.runtime.checks import whole
from credibly.runtime.files import PathLike
from credibly.runtime.resources import check_memory, cores
from credibly.runtime.threads import within_cores
from credibly.workflow.inference import checks
from credibly.workflow.inference.by_likelihood import ByLikelihood
from credibly.workflow.inference.by_posterior import ByPosterior
from credibly.workflow.inference.estimate import DRAWS, Estimate, Question
from credibly.workflow.inference.folder import keeping
from credibly.workflow.inference.result import Inference
from credibly.workflow.inference.simulations import Caller, Runner, Runs, Simulator, names_of

MOST_SAMPLED, MOST_COMPRESSED = 20, 10
"""A likelihood is learned for at most so many parameters, with short data and with long."""
FEWEST_SIMULATIONS, MOST_SIMULATIONS, FEWEST_WORKED = 100, 10**7, 40
PREDICTIVE_SHARE, FEWEST_PREDICTIVE, MOST_PREDICTIVE = 0.04, 20, 200
"""Of the budget, for the posterior predictive check."""
PRIOR_DRAWS, EARLIER_DRAWS, MOST_SHOWN = 4000, 2048, 400


@within_cores()
def infer(
    simulator: Simulator,
    prior: Any,
    observed: Any,
    simulations: int = 1000,
    *,
    targets: Sequence[str] | str | None = None,
    vectorised: bool = True,
    encoder: Any = "auto",
    folder: PathLike | None = None,
    version: str | None = None,
    n_jobs: int = 1,
    scheduler: str | None = None,
    random_state: int | np.random.RandomState | None = None,
) -> Inference:
    """The posterior of one observation, from at most so many runs of a simulator.

    Arguments:
        simulator: from θ (n, d), in the prior's order, and a NumPy `Generator` to data (n, ...).
            Runs that raise, or give NaN, count as failed.
        prior: a `Prior`, or the mapping that makes one.
        observed: the data, in the shape of one run's.
        simulations: the budget. It includes what `folder` holds.
        targets: the parameters that are wanted; the others are marginalised. By default all.
        vectorised: if False, the simulator gets one θ (d,) at a time, and gives one run's data.
        encoder: for long data, any that `NeuralRegressor` takes.
        folder: keeps every simulation, for a run that is killed, or goes on with a larger budget.
        version: your name for this simulator, by which `folder` then knows it instead of by its
            code.
        n_jobs: processes that run the simulator; −1 takes every core. With 1 it runs in this one.
        scheduler: the address of a Dask scheduler, whose workers then run it.
        random_state: fixes the result, whatever the workers.
    """
    if not callable(simulator):
        raise InputError("the simulator must be a function of theta and a NumPy Generator")
    budget = whole("simulations", simulations, FEWEST_SIMULATIONS, MOST_SIMULATIONS)
    workers = cores() if n_jobs == -1 else whole("n_jobs", n_jobs, 1)
    seed = int(generator(random_state).integers(2**31))
    question = _question(Prior(prior), targets, observed, encoder, seed)
    method = _method(question)
    check_memory(3 * budget * question.observed.nbytes, f"keeping {budget:,} simulations")
    caller = Caller(simulator, question.observed.shape, names_of(observed), vectorised)
    runner = Runner(caller, seed, workers, keep=lambda _: None)
    with ExitStack() as stack:
        if folder is not None:
            aim = question.observed, question.targets if method is ByPosterior else None
            stack.enter_context(keeping(folder, aim, question.prior, runner, version))
        stack.enter_context(cluster(scheduler))

        # Simulate in rounds. The first draws from the prior, and so do any until enough work.
        edges, prior, earlier = _round_edges(method, budget), question.prior, None
        for start, end in pairwise([0, *edges]):
            is_needed, rng = len(runner.missing(start, end)) > 0, question.generator(start)
            is_ready = start > 0 and runner.runs(start).worked.sum() >= FEWEST_WORKED
            if is_ready and (is_needed or end == edges[-1]):
                earlier = method(question, runner.runs(start), final=False)
            if is_needed and is_ready and earlier:
                runner.run(start, *earlier.propose(end - start, rng))
            elif is_needed:
                everywhere = np.outer([-np.inf, np.inf], np.ones(len(prior)))
                runner.run(start, prior.sample(end - start, rng), everywhere)
            _check_enough(runner.runs(end), FEWEST_WORKED if end == edges[-1] else 1, vectorised)

        # Learn from them all, and spend the rest of the budget on the posterior's own draws.
        estimate = method(question, runner.runs(edges[-1]), final=True)
        rng = question.generator(budget)
        draws, unknown = estimate.sample(DRAWS, rng), np.full((2, len(prior)), np.nan)
        runner.run(edges[-1], estimate.predictive(budget - edges[-1], rng), unknown, True)
    return _judged(question, estimate, earlier, draws, runner.runs(budget), edges)


def _question(prior: Prior, targets: Any, observed: Any, encoder: Any, seed: int) -> Question:
    names = prior.names if targets is None else [targets] if isinstance(targets, str) else targets
    if not len(names) or len(set(names)) < len(names) or not set(names) <= set(prior.names):
        raise InputError(f"targets must be distinct names of {', '.join(prior.names)}, not {names}")
    values = np.atleast_1d(as_floats(observed, "observed").squeeze())
    if not values.size or not np.isfinite(values).all():
        raise InputError("observed must hold finite numbers; leave missing ones out of the data")
    if encoder != "auto":  # its axes are the encoder's to read
        values = np.atleast_1d(as_floats(observed, "observed"))
        resolve_options({"encoder": encoder}, values[None], None)
    return Question(prior, _links(prior), list(names), values, encoder, seed)


def _links(prior: Prior) -> tuple[Link, ...]:
    """Which parameters are discrete, and which span decades."""
    examples = Examples(prior.sample(PRIOR_DRAWS, 0), np.ones(PRIOR_DRAWS))
    no_features = examples.y[:, :0]
    return find_links(examples, examples.used, no_features, prior.names, prior, prior.discrete)


def _method(question: Question) -> type[Estimate]:
    most = MOST_SAMPLED if question.is_short else MOST_COMPRESSED
    return (
        ByLikelihood if question.encoder == "auto" and len(question.prior) <= most else ByPosterior
    )


def _round_edges(method: type[Estimate], budget: int) -> list[int]:
    """The number of simulations after each round. Each has the same factor more than the last."""
    end = budget - int(np.clip(PREDICTIVE_SHARE * budget, FEWEST_PREDICTIVE, MOST_PREDICTIVE))
    first, rounds = min(6 * math.sqrt(budget), 0.6 * end), 5 if budget >= 500 else 3
    if method is ByPosterior:
        first, rounds = (0.35 * end, 3) if budget >= 500 else (0.6 * end, 2)
    return [round(edge) for edge in np.geomspace(first, end, rounds)]


def _check_enough(runs: Runs, least: int, vectorised: bool) -> None:
    if (worked := runs.worked.sum()) >= least:
        return
    said = f"only {worked} of {len(runs):,} simulations gave a result, and {least} are needed"
    said = said if worked else f"all {len(runs):,} simulations failed"
    if not runs.raised.any():
        raise InputError(
            f"{said}: the others gave NaN or infinity"
            if worked
            else f"{said}, with NaN or infinity"
        )
    hint = ". If it takes one θ at a time, give vectorised=False" * (vectorised and not worked)
    raise InputError(f"{said}; the first error was {runs.errors[runs.raised][0]}{hint}")


def _judged(
    question: Question,
    estimate: Estimate,
    earlier: Estimate | None,
    draws: Array,
    runs: Runs,
    edges: list[int],
) -> Inference:
    names, rng = question.targets, question.generator(len(runs), 1)
    worked = runs[runs.worked]
    simulated, (observed,) = map(estimate.summarise, (worked.x, question.observed[None]))
    predicted, ranks = (
        simulated[worked.is_predictive & (worked.numbers >= edges[-1])],
        estimate.ranks(rng),
    )
    novelty = checks.novelty(simulated, observed)
    found = {
        "observation": checks.observation(novelty, len(worked)),
        "prediction": checks.prediction(predicted, observed),
        "calibration": checks.calibration(ranks, names),
        "convergence": checks.Check(None, "Too few simulations worked before the last round."),
    }
    if earlier:
        before = earlier.sample(EARLIER_DRAWS, rng)
        found["convergence"] = checks.convergence(before, draws, names, (edges[-2], edges[-1]))
    prior = question.prior
    with suppress(InputError):  # a joint prior with no known marginals stays whole
        prior = prior.select(*names)
    shown = slice(None, None, math.ceil(len(observed) / MOST_SHOWN))
    return Inference(
        prior=prior,
        names=names,
        links=tuple(question.links[j] for j in question.columns),
        draws=np.ascontiguousarray(draws),
        prior_draws=question.prior.sample(PRIOR_DRAWS, rng)[:, question.columns],
        checks=found,
        method=estimate.description,
        simulations=len(runs),
        failed=len(runs) - len(worked),
        raised=int(runs.raised.sum()),
        first_error=str(next(iter(runs.errors[runs.raised]), "")),
        novelty=novelty,
        ranks=ranks,
        predicted=predicted[:, shown],
        observed=observed[shown],
    )
