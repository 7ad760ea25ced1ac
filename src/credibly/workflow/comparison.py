"""Several methods, one split, several seeds."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone

from credibly.data import Dataset
from credibly.errors import InputError, UnavailableError
from credibly.estimators.inputs.summaries import SummaryCoder
from credibly.estimators.splits import Split, related_rows
from credibly.parallel import each, on_cluster
from credibly.posterior import Bounds, Posterior
from credibly.runtime.checks import whole
from credibly.runtime.threads import within_cores
from credibly.workflow import methods as spelling
from credibly.workflow.holdout import fit_dataset


@dataclass(frozen=True)
class Run:
    """One fit: its posteriors for the test and validation examples, and its ELBO on the former."""

    method: str
    seed: int
    test: Posterior
    validation: Posterior
    elbo: float | None
    seconds: float
    history: list[dict[str, float]]


@dataclass(frozen=True)
class Comparison:
    """Every run, and the true targets that they share. `report.write_comparison` shows it."""

    runs: list[Run]
    y_test: pd.DataFrame
    y_validation: pd.DataFrame
    notes: tuple[str, ...] = ()
    bounds: Bounds = field(default_factory=dict)
    groups_test: Any = None


def compare(
    methods: Mapping[str, Any] | Sequence[str],
    data: Dataset,
    seeds: int | Iterable[int] = 3,
    test: float = 0.2,
    jobs: int = 1,
    *,
    seed: int | None = None,
) -> Comparison:
    """Fit each method once for each seed, all on one split.

    Args:
        methods: Unfitted models by name; or words as in `--methods`, such as ["ddr", "mnf+flow"].
        data: What `read_dataset` gave.
        seeds: How many fits of each method, or their seeds.
        test: The share of the examples to hold out.
        jobs: How many fits run at once, in processes that share the cores. Inside
            `parallel.cluster` the workers take a fit each instead; but for a method that reads
            summaries they measure those.
        seed: Fixes the split, and is the first of a count of seeds. By default the first of a
            list, or 0.
    """
    if not isinstance(methods, Mapping):
        methods = spelling.methods(methods.split(",") if isinstance(methods, str) else methods)
    seeds = _listed(seeds, seed or 0)
    if not methods or not seeds or not test or jobs < 1:
        raise InputError("a comparison needs a method, a seed, a job and a test share above 0")
    if data.censored is not None and data.censored.any():
        raise InputError("methods cannot be compared on censored targets; fit and evaluate each")
    for model in methods.values():  # before any time is spent on the others
        model.check_options(data.X, data.k)
    split = Split.of(len(data), test, seeds[0] if seed is None else seed, data.groups, data.times)
    fits = [
        (name, clone(model).set_params(random_state=own))
        for own in seeds
        for name, model in methods.items()
    ]
    runs = _run_all(fits, data, split, jobs)
    bounds: dict[str, tuple[float | None, float | None]] = dict(data.bounds)
    for model in methods.values():
        bounds |= model.bounds or {}
    truths = data.subset(split.test).y, data.subset(split.validation).y
    notes = *data.notes, f"Every run had the same {split}."
    return Comparison(runs, *truths, notes, bounds, related_rows(data.subset(split.test)))


def _listed(seeds: int | Iterable[int], first: int) -> list[int]:
    if not isinstance(seeds, Iterable):
        return list(range(first, first + whole("seeds", seeds, 0)))
    given = [whole("each of the seeds", seed, 0) for seed in seeds]
    if len(set(given)) < len(given):
        raise InputError("a seed is repeated, which would understate the spread over seeds")
    return given


def _run_all(fits: list[tuple[str, Any]], data: Dataset, split: Split, jobs: int) -> list[Run]:
    run = partial(_run, data, split)
    if not on_cluster():
        return Parallel(jobs)(map(delayed(run), fits))
    here = {name for name, model in fits if _reads_summaries(model, data)}
    sent = iter(list(each(run, [fit for fit in fits if fit[0] not in here], "Fitting")))
    return [run(fit) if fit[0] in here else next(sent) for fit in fits]


def _reads_summaries(model: Any, data: Dataset) -> bool:
    """Measuring then outweighs training by far, and one worker would measure every field alone."""
    if not hasattr(model, "encoder"):
        return False
    from credibly.estimators.neural.settings import resolve_options  # imports torch

    return resolve_options(model.get_params(deep=False), data.X, data.k)[0] is SummaryCoder


@within_cores()
def _run(data: Dataset, split: Split, fit: tuple[str, Any]) -> Run:
    name, model = fit
    if model.get_params(deep=False).get("baseline", False) is None:
        model.set_params(baseline=False)  # it would add its time to the method's
    start = time.perf_counter()
    model = fit_dataset(model, data, split)
    seconds = time.perf_counter() - start + getattr(model, "resumed_seconds_", 0.0)
    tested, validated = data.subset(split.test), data.subset(split.validation)
    posteriors = model.predict_posterior(tested.X), model.predict_posterior(validated.X)
    history = getattr(model, "history_", [])
    return Run(name, model.random_state, *posteriors, _elbo(model, tested), seconds, history)


def _elbo(model: Any, data: Dataset) -> float | None:
    try:
        return model.elbo(data.X, data.y) if hasattr(model, "elbo") else None
    except UnavailableError:
        return None
