"""Every setting of a fit: the encoder's defaults, then the preset, then the user's options."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from torch import nn

from credibly.errors import InputError
from credibly.estimators.inputs import OWN_ENCODER, Coder, Inputs, choose_coder
from credibly.nn.heads import HEADS
from credibly.nn.network import LAYERS, Architecture
from credibly.nn.resnet import ResNet18
from credibly.nn.training import Recipe
from credibly.posterior import Array
from credibly.posterior.links import Link
from credibly.runtime.checks import positive, whole


@dataclass(frozen=True)
class Encoder:
    """The settings that suit one way of reading inputs.

    Attributes:
        defaults: `effort` multiplies the steps that `epochs=None` takes, and `learning_rate` may be
            a function of the width.
        module: makes a member's torch module from one input's shape and the option `width`. A GPU
            replays its steps as a graph, so they must not branch on values.
        pilots: whether short trial fits choose among the `CANDIDATES`.
    """

    defaults: Mapping[str, Any]
    module: Callable[[list[int], int], nn.Module] | None = None
    pilots: bool = False


def _resnet18(shape: list[int], width: int) -> nn.Module:
    return ResNet18(shape[0], width, len(shape) - 1)


def _resnet_rate(width: int) -> float:
    """Any faster, and a wide one settles on the fields' amplitude and learns nothing else."""
    return 0.032 / max(16, width)


_OF_COLUMNS = {
    "weights": "point", "members": 8, "width": 64, "depth": 2, "components": 8,
    "learning_rate": 0.03, "weight_decay": 0.05, "trend": 0.15,
}  # fmt: skip
_OF_SUMMARIES = {
    "weights": "mnf", "members": 4, "width": 32, "depth": 2, "components": 2,
    "learning_rate": 0.02, "weight_decay": 0.05, "trend": 1.0, "effort": 3,
}  # fmt: skip
_OF_MODULES = {
    "weights": "mnf", "members": 1, "width": 64, "depth": 0, "components": 2,
    "learning_rate": 0.002, "weight_decay": 0.01, "batch_size": 32, "epochs": 40, "folds": 0,
}  # fmt: skip
ENCODERS = {
    "mlp": Encoder(_OF_COLUMNS, pilots=True),
    "spectrum": Encoder(_OF_SUMMARIES),
    "hybrid": Encoder(_OF_SUMMARIES),
    "resnet18": Encoder(_OF_MODULES | {"learning_rate": _resnet_rate}, _resnet18),
    OWN_ENCODER: Encoder(_OF_MODULES),
}
PRESETS: dict[str, dict[str, Any]] = {
    "hortua": {
        "encoder": "resnet18", "weights": "mnf", "head": "cholesky", "components": 1, "members": 1,
        "unit_targets": True, "validation_share": 0.125, "augment": False, "recalibrate": False,
        "epochs": 500, "batch_size": 32, "learning_rate": 1e-3, "schedule": "plateau",
        "warm_up": 10, "patience": 30, "weight_decay": 0.0, "beta2": 0.999, "clip": None,
    },
    "polar": {
        "encoder": "mlp", "weights": "mean-field", "bayesian": "all", "members": 1, "trend": 0.0,
        "width": 8, "depth": 2, "activation": "sigmoid", "components": 4, "recalibrate": False,
        "epochs": 300, "batch_size": 256, "learning_rate": 0.02, "weight_decay": 0.0, "warm_up": 0,
    },
}  # fmt: skip

CHOICES: dict[str, Collection[str]] = {
    "encoder": ("auto", *(name for name in ENCODERS if name != OWN_ENCODER)),
    "weights": LAYERS,
    "head": HEADS,
    "bayesian": ("last", "all"),
    "schedule": ("one-cycle", "plateau"),
    "preset": PRESETS,
}
LEAST = dict.fromkeys(("members", "epochs", "components", "width", "flow_width", "batch_size"), 1)
LEAST |= {"depth": 0, "flow_depth": 0, "warm_up": 0, "draws": 2, "folds": 0}
"""The options that are whole numbers, and the least that each may be."""

CANDIDATES: list[dict[str, Any]] = [
    {"depth": 1, "width": 32, "components": 2, "weight_decay": 1.0, "trend": 1.0},
    {"depth": 1, "width": 32, "components": 6, "weight_decay": 0.01, "learning_rate": 0.08,
     "effort": 1.8, "head": "separate"},
    {"effort": 1.5, "handicap": 0.03},
    {"waves": 16, "weight_decay": 0.02, "effort": 2.5, "handicap": 0.03},
]  # fmt: skip
"""No one network suits all tables. From the simplest on, these suit data that is nearly linear or
scarce, smooth, full of interactions, and sharp. Deep networks start faster, so a short pilot
flatters them: they must win by their `handicap`, in nats."""
_DEEP = {
    "members": 4, "learning_rate": 0.01, "weight_decay": 0.03, "precondition": True,
    "batch_size": 128, "depth": 4, "residual": True,
}  # fmt: skip
JOINT_CANDIDATES: list[dict[str, Any]] = [
    _DEEP | {"depth": 0, "head": "linear", "components": 1, "members": 2, "trend": 1.0,
             "effort": 0.7},
    CANDIDATES[0],
    _DEEP | {"width": 28, "members": 8, "components": 1, "trend": 1.0, "weight_decay": 0.3,
             "effort": 4},
    _DEEP | {"width": 64, "components": 2, "trend": 0.0, "effort": 3.5},
    _DEEP | {"depth": 6, "width": 32, "residual": False, "activation": "relu", "trend": 0.5,
             "weight_decay": 0.08, "learning_rate": 0.015, "effort": 5, "pilot_steps": 330},
]  # fmt: skip
"""For several targets: linear and Gaussian; nearly so; curved but Gaussian; smooth; and thin curves
and many modes. The last is slow to start, so its pilot is longer."""
PILOT = {"members": 2, "weights": "point", "warm_up": 0, "effort": 0.33}
MOST_PERIODIC_FEATURES, FEWEST_PERIODIC_ROWS = 100, 300
"""Periodic embeddings can memorise few rows, and so few validation rows cannot show that."""
FEWEST_LARGE_VALUES = 400
"""With fewer values beside its point masses, a long tail gets the simplest network. Validation
cannot see a larger one memorise them, though that makes the mean several times too high."""
MANY_ROWS = 20_000
"""Enough to fill a larger network, and to steady fewer members."""
MOST_FOLDS, ENOUGH_HELD_OUT = 4, 600
"""So many held-out rows measure a width to 3%."""
MOST_DRAWS = 1_000_000


@dataclass(frozen=True)
class FitSettings:
    """A fit's settings, with nothing left to choose.

    Attributes:
        encoder: a key of `ENCODERS`.
        draws: how many sets of Bayesian weights make a prediction, over all the members.
        folds: how many more networks are trained, only to recalibrate.
        trend: a linear trend is taken out of each target of whose spread it leaves at most this.
        unit_targets: scale the targets to [0, 1], and let the posterior pass their bounds.
    """

    architecture: Architecture
    recipe: Recipe
    encoder: str
    width: int
    draws: int = 200
    folds: int = 0
    trend: float = 0.0
    unit_targets: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.draws <= MOST_DRAWS:
            raise ValueError(f"draws must be from 1 to {MOST_DRAWS:,}")


@dataclass(frozen=True)
class Candidate:
    """A coding and settings that may suit the data, and the short `pilot` that is to show whether
    they do."""

    inputs: Inputs
    settings: FitSettings
    pilot: FitSettings
    handicap: float


def resolve_options(
    options: Mapping[str, Any], X: Any, k: Any
) -> tuple[type[Coder], dict[str, Any]]:
    """The kind of X, and the checked options over the preset's, with the encoder named."""
    given = {name: value for name, value in options.items() if value is not None}
    encoder = given.pop("encoder", "auto")
    for name, value in given.items():
        _check(name, value)
    merged = PRESETS.get(given.get("preset", ""), {}) | given | {"k": k}
    if isinstance(encoder, nn.Module):
        encoder = OWN_ENCODER
    else:
        _check("encoder", encoder)
    if encoder == "auto":
        encoder = merged.get("encoder", "auto" if k is None else "spectrum")
    coder, merged["encoder"] = choose_coder(X, encoder)
    if "bayesian" in merged:  # asking where they go is asking for Bayesian weights
        merged.setdefault("weights", "mnf")
    if "kmax" in merged and not coder.is_simulated:
        raise InputError(f"kmax applies to fields and their spectra, but X is {coder.description}")
    return coder, merged


def has_pilots(options: Mapping[str, Any]) -> bool:
    """Whether the options leave the network to be chosen by trial."""
    is_fixed = "preset" in options or options.get("depth") == 0
    return ENCODERS[options["encoder"]].pilots and not is_fixed


def candidates(
    options: Mapping[str, Any],
    inputs: Inputs,
    compressed: Inputs | None,
    y: Array,
    held: int,
    links: Sequence[Link],
) -> list[Candidate]:
    """What is worth trying, for the training rows' targets y (n, d) and `held` validation rows."""
    rows = len(y)
    folds = min(max(0, math.ceil((ENOUGH_HELD_OUT - held) / (rows / MOST_FOLDS))), MOST_FOLDS)
    defaults = {"folds": folds, **ENCODERS[options["encoder"]].defaults}
    changes = CANDIDATES if len(links) == 1 else JOINT_CANDIDATES
    if len(links) == 1 and links[0].warp:  # a component left decades behind would rule the mean
        changes = [change | {"head": "mixture"} for change in changes]
        if links[0].atoms and np.sum(~np.isin(y, links[0].atoms)) < FEWEST_LARGE_VALUES:
            changes = changes[:1]
    if not has_pilots(options):
        changes = [{}]
    elif rows > MANY_ROWS:
        defaults |= {"width": 128, "depth": 3, "members": 4, "learning_rate": 0.012}
    if not (0 < inputs.coder.numeric <= MOST_PERIODIC_FEATURES and rows >= FEWEST_PERIODIC_ROWS):
        changes = [change for change in changes if "waves" not in change]
    tried = [(inputs, change) for change in changes] + [(compressed, _OF_SUMMARIES)] * bool(
        compressed
    )
    pilot = PILOT | ({"epochs": math.ceil(options["epochs"] / 3)} if "epochs" in options else {})
    if options.get("head") == "flow":  # too slow to try
        pilot["head"] = "mixture"
    found = []
    for coded, change in tried:
        each: dict[str, Any] = defaults | change | dict(options) | _augmentation(inputs)
        short = {"least_steps": each.get("pilot_steps", 0)}
        settings = filled_settings(each, rows), filled_settings(each | pilot | short, rows)
        found.append(Candidate(coded or inputs, *settings, each.get("handicap", 0.0)))
    return found


def _augmentation(inputs: Inputs) -> dict[str, Any]:
    symmetries = inputs.symmetries
    if symmetries is None or not symmetries.homogeneous:
        return {"augment": False}
    return {"augment": True, "shifts": symmetries.periodic, "fixed_axis": symmetries.line_of_sight}


def filled_settings(given: Mapping[str, Any], rows: int) -> FitSettings:
    """Fill in what depends on the number of rows: batches and steps both grow as its root."""
    values = dict(given)
    batch_size = values.setdefault("batch_size", min(max(32, round(3 * math.sqrt(rows))), 1024))
    steps = values.get("effort", 1) * min(max(300, 10 * math.sqrt(rows)), 3000)
    steps = max(steps, values.get("least_steps", 0))
    epochs = values.setdefault("epochs", math.ceil(steps / max(1, round(rows / batch_size))))
    values.setdefault("warm_up", 0 if values["weights"] == "point" else min(10, epochs // 4))
    values.setdefault("patience", epochs)  # a falling rate brings its gains late
    if values.get("head") == "flow":  # each draw is a flow to integrate
        values.setdefault("draws", 16)
    if callable(values["learning_rate"]):
        values["learning_rate"] = values["learning_rate"](values["width"])
    values["hidden"] = [values["width"]] * values["depth"]
    return _fill(FitSettings, values, _fill(Architecture, values), _fill(Recipe, values))


def _fill(record: Any, values: Mapping[str, Any], *first: Any) -> Any:
    return record(*first, **{f.name: values[f.name] for f in fields(record) if f.name in values})


def _check(name: str, value: Any) -> None:
    if name in CHOICES and not (isinstance(value, str) and value in CHOICES[name]):
        raise InputError(f"unknown {name} {value!r}; choose from {', '.join(CHOICES[name])}")
    if name in LEAST:
        whole(
            name, value, LEAST[name], {"folds": MOST_FOLDS, "draws": MOST_DRAWS}.get(name, math.inf)
        )
    if name in ("augment", "recalibrate", "baseline") and value not in (True, False):
        raise InputError(f"{name} must be true or false, not {value!r}")
    if name in ("learning_rate", "kmax", "box"):
        positive(name, value)
