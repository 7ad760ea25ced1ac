"""Saving and loading a model: its options, and the attributes that its class annotates."""

import inspect
import typing
from collections.abc import Sequence
from functools import cache
from pkgutil import resolve_name
from typing import Any

import numpy as np

from credibly.errors import InputError
from credibly.estimators.storage import soundness
from credibly.estimators.storage.older import upgrade
from credibly.estimators.storage.records import from_tree, to_tree
from credibly.estimators.storage.trees import as_one_line, read_tree, write_tree
from credibly.runtime.files import PathLike, check_output
from credibly.runtime.ranks import WORLD

KINDS = {
    "neural": "neural.regressor:NeuralRegressor",
    "ka": "bagging.ka:KARegressor",
    "mean-variance": "bagging.mean_variance:MeanVarianceRegressor",
    "ddr": "bagging.ddr:DDRRegressor",
}
"""The name that a file, or `--method`, gives each public estimator, and its module and class."""
RESULTS = {"inference": "credibly.workflow.inference.result:Inference"}
"""The records, other than estimators, that a model file may hold."""
LOCAL_SETTINGS = ("checkpoint", "device")
"""These describe a machine, not a model, so no file sets them."""


def estimator_of(kind: str) -> Any:
    """The class, imported only now, since a network's brings torch."""
    return resolve_name(f"credibly.estimators.{KINDS[kind]}")


@cache
def learned_attributes(estimator: type) -> dict[str, Any]:
    """The annotation of each attribute that a fit sets and a file holds."""
    ours = next(base for base in estimator.__mro__ if base.__module__.startswith("credibly."))
    hints = typing.get_type_hints(ours)
    return {name: hint for name, hint in hints.items() if name.endswith("_") and name[0] != "_"}


def save(model: Any, path: PathLike) -> None:
    """Write a model, in place of nothing but another model or an empty file."""
    if WORLD.leads:
        check_output(path, kind="model")
        name = type(model).__name__
        kind = next((kind for kind, home in RESULTS.items() if home.endswith(f":{name}")), None)
        tree = {"kind": kind, "record": to_tree(model)} if kind else describe(model)
        write_tree(path, "credibly", tree)


def load(path: PathLike, *, trusted: Sequence[str] = (), **settings: Any) -> Any:
    """Read a model, or a result of `infer`, that `save` wrote.

    A file holds no code, so a model with an encoder of your own needs a module of the same
    architecture to put the stored weights in: `load(path, encoder=MyEncoder())`.
    Member regressors may be built only of the types that skops trusts, and those in `trusted`.
    """
    stored = read_tree(path, "credibly", trusted)
    with as_one_line(path):
        if stored.tree.get("kind") in RESULTS:
            return from_tree(resolve_name(RESULTS[stored.tree["kind"]]), stored.tree["record"])
        description = upgrade(stored.tree, stored.format)
        with soundness.budget(description["kind"], stored.arrays):
            model = rebuild(description, **settings)
        with soundness.budget(description["kind"], None):
            soundness.try_out(model)
    return model


def describe(model: Any) -> dict[str, Any]:
    """A fitted model as a tree."""
    classes = [base.__name__ for base in type(model).__mro__]
    learned = {name[:-1]: getattr(model, name) for name in learned_attributes(model.__class__)}
    if learned.get("baseline"):
        learned["baseline"] = describe(learned["baseline"])
    return {
        "kind": next(kind for kind, home in KINDS.items() if home.split(":")[1] in classes),
        "settings": _plain_settings(model),
        "learned": to_tree(learned),
    }


def rebuild(description: dict[str, Any], **settings: Any) -> Any:
    """Invert `describe`. The `settings` replace stored ones."""
    estimator = estimator_of(description["kind"])
    for name in settings.keys() - inspect.signature(estimator).parameters.keys():
        raise InputError(f"{estimator.__name__} has no option {name!r}")
    stored = description["settings"]
    stored = {name: value for name, value in stored.items() if name not in LOCAL_SETTINGS}
    if isinstance(stored.get("regressor"), dict):
        stored["regressor"] = estimator_of("ka")(**stored["regressor"])
    model = estimator(**stored | settings)
    for name, annotation in learned_attributes(estimator).items():
        setattr(model, name, from_tree(annotation, description["learned"][name[:-1]]))
    if description["kind"] == "neural":
        from credibly.estimators.neural.fitting import restore_network  # imports torch

        model.network_ = restore_network(model, weights=model.network_)
        model.baseline_ = model.baseline_ and rebuild(model.baseline_)
    return model


def _plain_settings(model: Any) -> dict[str, Any]:
    """The options, without generators, machines or code. A KA member is given by its options."""
    settings = model.get_params(deep=False)
    settings |= {name: None for name in LOCAL_SETTINGS if name in settings}
    if isinstance(settings["random_state"], np.random.RandomState | np.random.Generator):
        settings["random_state"] = None
    if not isinstance(settings.get("encoder", ""), str):
        settings["encoder"] = model.settings_.encoder
    if isinstance(settings.get("regressor"), estimator_of("ka")):
        settings["regressor"] = settings["regressor"].get_params() | {"random_state": None}
    return settings
