"""Fit or adapt to a `Dataset` with a test share held out, and find that share again later."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from credibly.data import Dataset
from credibly.errors import InputError
from credibly.estimators.provenance import Provenance
from credibly.estimators.splits import Split
from credibly.posterior.prior import Prior
from credibly.workflow.provenance import record, were_learned
from credibly.workflow.rereading import source_of

MOST_RELEARNED = 0.1
"""A few examples may equal learned ones by chance. More would make `adapt` overconfident."""


def fit_dataset(model: Any, data: Dataset, test: float | Split = 0.2) -> Any:
    """A fitted copy of `model` that has not seen a `test` share of the data, and remembers that.

    The split follows the data's groups or times. The data's prior gives the bounds that the model
    does not set, spectra get their encoder, and fields a baseline from their own power spectrum.
    """
    if not hasattr(model, "predict_posterior"):
        raise InputError(f"{type(model).__name__} has no posterior to score; use its own `fit`")
    split = test
    if not isinstance(split, Split):
        split = Split.of(len(data), split, model.random_state, data.groups, data.times)
    model, settings = clone(model), model.get_params(deep=False)
    if settings.get("baseline", False) is None:
        model.set_params(baseline=True)
    if data.bounds and not isinstance(settings["bounds"], Prior):
        model.set_params(bounds={**data.bounds, **(settings["bounds"] or {})})
    # With no weight, the test rows are checked like the rest, but nothing is learned from them.
    seen = ~np.isin(np.arange(len(data)), split.test)
    if data.groups is not None and np.isin(data.groups[~seen], data.groups[seen]).any():
        raise InputError("the test rows must be whole groups")
    groups = data.groups if data.times is None else split.spans(data.times)
    extra: dict[str, Any] = {"k": data.k} if has_fit_parameter(model, "k") else {}
    if data.censored is not None:
        if not has_fit_parameter(model, "censored"):
            raise InputError(f"{type(model).__name__} takes no censored targets")
        extra["censored"] = data.censored
    model.fit(data.X, data.y, seen, validation=split.validation, groups=groups, **extra)
    hashes = vars(model).pop("fingerprints_", None)  # of fields, which need not be read again
    hashes = model.coder_.fingerprints(data) if hashes is None else hashes
    model.provenance_ = Provenance(source_of(data), str(split), record(data, hashes, seen))
    return model


def adapt_dataset(model: Any, data: Dataset, test: float = 0.0, seed: int = 0) -> Any:
    """A copy of a fitted `model`, adapted to all of the data but a `test` share.

    It remembers these examples beside those of its fit, so it is scored on neither.
    """
    if not hasattr(model, "adapt"):
        raise InputError(f"only a network can be adapted, not a {type(model).__name__}")
    if data.censored is not None and data.censored.any():
        raise InputError("a model cannot be adapted to censored targets")
    held = Split.of(len(data), test, seed, data.groups, data.times).test
    seen, hashes = ~np.isin(np.arange(len(data)), held), model.coder_.fingerprints(data)
    if model.provenance_.fitted:
        learned = were_learned(model.provenance_.fitted, hashes)[seen]
        if learned.mean() > MOST_RELEARNED:
            raise InputError(
                f"the model was fitted to {learned.sum()} of these examples, on which it errs too "
                "little; adapt it to others"
            )
    used, model = data.subset(seen), copy.deepcopy(model)
    model.adapt(used.X, used.y, groups=used.groups)
    model.provenance_ = replace(model.provenance_, adapted=record(data, hashes, seen))
    return model
