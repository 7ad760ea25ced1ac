"""Models of formats 1 and 2, as trees of the present format. Nothing else knows the old ones.

Format 1 lacks only fields that have defaults. Each function gives its part the present layout.
"""

import re
from typing import Any

import numpy as np

Tree = dict[str, Any]


def upgrade(description: Tree, stored_format: int) -> Tree:
    return description if stored_format >= 3 else _model(description)


def _model(old: Tree) -> Tree:
    parts = (_network_parts if old["kind"] == "neural" else _bagged_parts)(old["learned"])
    common = {"target_names": old["targets"], "flat": old["flat"]}
    learned = parts | common | {"provenance": _provenance(old["provenance"])}
    return {"kind": old["kind"], "settings": old["settings"], "learned": learned}


def _provenance(old: Tree) -> Tree:
    def examples(record: Tree) -> Tree | None:
        names = ("seen", "test", "repeats", "groups", "until")
        return {name: record.get(name) for name in names} if "seen" in record else None

    source = None
    if "kind" in old:
        source = {name: old["reading"].get(name) for name in ("array", "group", "time", "id")}
        source |= {name: old[name] for name in ("kind", "k", "redshift")}
    steps = {"fitted": examples(old), "adapted": examples(old.get("adapted", {}))}
    return {"source": source, "split": old.get("split", ""), **steps}


def _network_parts(old: Tree) -> Tree:
    same = ("settings", "input_shape", "seed", "history", "training_size", "validation_rows")
    ((kind, coder),) = old["inputs"].items()
    familiar, targets = old["familiar"], old["targets"]
    detector = (_row_detector if familiar["table"] else _summary_detector)(familiar["detector"])
    architecture = old["settings"]["architecture"]
    if architecture["head"] == "gaussian":
        architecture["components"] = 1
    if architecture["head"] in ("mixture", "gaussian"):  # their outputs were Cholesky factors
        architecture["head"] = "cholesky"
    return {name: old[name] for name in (*same, "adapted_size")} | {
        "coder": {"table": _table, "summary": _summaries, "cubes": _voxels}[kind](coder),
        "targets": targets | {"support": _support(targets["support"])},
        "network": _weights(old["network"]),
        "domain": {
            "detector": detector,
            "origin": familiar["origin"],
            "former": familiar["former"],
        },
        "first_widths": old.get("first_widths", {}),
        "baseline": old["baseline"] and _model(old["baseline"]),
    }


def _bagged_parts(old: Tree) -> Tree:
    new = {"coder": _table(old["coder"]), "centre": old["centre"], "scale": old["scale"]}
    if "support" not in old:  # KARegressor
        return new | {"members": _members(old["committee"])}
    new |= {
        "support": _support(old["support"]),
        "domain": {"detector": _row_detector(old["novelty"])},
    }
    if "models" in old:
        models = old["models"]
        return new | {
            "models": models | {name: _members(models[name]) for name in ("mean", "variance")}
        }
    low, high = old["atoms"].tolist()
    ensemble = {"members": _members(old["committee"]), "atoms": {"low": low, "high": high}}
    return new | {"ensemble": ensemble | {name: old[name] for name in ("windows", "smoothing")}}


def _table(old: Tree) -> Tree:
    """The levels were stored as text."""
    from credibly.estimators.inputs.columns import hash_levels

    for column in old["columns"]:
        for name in ("levels", "rare"):
            if column[name]:
                column[name] = hash_levels(column[name], column.get("is_code", False))
    return old | {"variant": "table"}


def _summaries(old: Tree) -> Tree:
    names = ("geometry", "recipe") if old["geometry"] else ("kept", "names")
    compression = {name: old[name] for name in ("centre", "projection")}
    variant = "summaries" if old["geometry"] else "spectra"
    return {name: old[name] for name in names} | {"compression": compression, "variant": variant}


def _voxels(old: Tree) -> Tree:
    return old | {"variant": "voxels"}


def _row_detector(old: Tree) -> Tree:
    detector = old["detector"]
    return {"clusters": detector.pop("cloud"), **detector, "variant": "rows"}


def _summary_detector(old: Tree) -> Tree:
    sheet = old["sheet"]
    return {
        "clusters": sheet.pop("cloud"),
        **sheet,
        "limits": old["limits"],
        "variant": "summaries",
    }


def _support(old: np.ndarray) -> Tree:
    """A row (low, high, scale, centre) for each target, with NaN for no centre."""
    ranges = [
        {"low": low, "high": high, "scale": scale, "centre": None if np.isnan(centre) else centre}
        for low, high, scale, centre in old.tolist()
    ]
    return {"ranges": ranges}


def _members(old: Tree) -> Tree:
    return old | {"variant": "foreign" if "regressors" in old else "ka"}


def _weights(old: Tree) -> Tree:
    """A flow head was zuko's `NSF`, and a mixture's floor had a second axis."""
    new = {name: value for name, value in old.items() if not name.startswith("head.flow.")}
    new["head.floor"] = new["head.floor"].ravel()
    for name, value in old.items():
        if found := re.fullmatch(r"head\.flow\.transform\.transforms\.(\d)\.(.*)", name):
            part = found[2].replace("hyper.0", "inner").replace("hyper.2", "outer")
            new[f"head.steps.{found[1]}.{part.replace('.mask', '_mask')}"] = value
    for step in ("head.steps.0", "head.steps.1"):
        if f"{step}.inner.weight" in new and f"{step}.order" not in new:  # of one target
            inner = new[f"{step}.inner.weight"] = np.pad(
                new[f"{step}.inner.weight"], [(0, 0), (1, 0)]
            )
            new[f"{step}.inner_mask"] = np.tile(np.arange(inner.shape[1]) > 0, (len(inner), 1))
            new[f"{step}.outer_mask"] = np.ones(new[f"{step}.outer.weight"].shape, bool)
            new[f"{step}.order"] = np.zeros(1, np.int64)
    return new
