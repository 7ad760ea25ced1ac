"""Read more data for a fitted model, in the way that its own was read."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from credibly.data import Dataset, Fields, read_dataset
from credibly.data.arrays.facts import Facts
from credibly.data.arrays.fields import check_dimensions
from credibly.data.arrays.sources import ARRAY_SUFFIXES, open_field
from credibly.data.reading import source_kind
from credibly.data.suites.quijote import SPECTRUM_HINT
from credibly.data.suites.spectra import MATTER
from credibly.errors import InputError
from credibly.estimators.provenance import Source
from credibly.estimators.storage.modelfile import load
from credibly.runtime.files import PathLike
from credibly.workflow.methods import on_device

_NAMED_ARRAYS = set(ARRAY_SUFFIXES) - {".npy"}


def load_probabilistic(path: PathLike, device: str | None = None) -> Any:
    """A saved model that answers with a posterior."""
    if not hasattr(model := load(path), "predict_posterior"):
        raise InputError(f"{path} is a point model, which has no posterior; use it from Python")
    return on_device(model, device)


def source_of(data: Dataset) -> Source:
    """What says which kind of data this is, whatever file it comes in."""
    options = {name: data.options.get(name) for name in ("array", "group", "time", "censored")}
    ids = None if data.labels is None else list(data.labels)
    return Source(data.kind, data.k, data.redshift, data.quantity, id=ids, **options)


def read_for(model: Any, path: PathLike, *, targets: bool = False, **options: Any) -> Dataset:
    """Read what a fitted model needs of a file or suite, picking the kind of data that it learned.

    The `options` go to `read_dataset`, and outrank what the model remembers.
    """
    path, learned = Path(path).expanduser(), model.provenance_.source
    if learned and path.exists() and (source_kind(path) == "table") != (learned.kind == "table"):
        raise _other_kind(learned, path)
    given = {name: value for name, value in options.items() if value is not None}
    options = _remembered(model, path, targets) | given
    if "id" in given:
        options.pop("optional_id", None)
    if "text" in given and "numeric" not in given:
        options.pop("numeric", None)
    data = read_dataset(path, model.target_names_ if targets else (), **options)
    if learned:
        data = _like_learned(data, learned, path, any_quantity="array" in given)
    if "dimensions" not in given and isinstance(data.X, Fields) and path.is_file():
        array = options.get("array") if path.suffix.lower() in _NAMED_ARRAYS else None
        check_dimensions(open_field(path, array), data.X.dimensions)
    return data


def _remembered(model: Any, path: Path, scoring: bool) -> dict[str, Any]:
    """Those of the model's reading options that apply to this path."""
    learned, container = model.provenance_.source or Source("unknown"), source_kind(path)
    known = model.coder_.reading_options()
    if container == "table":
        options = {name: known.get(name) for name in ("features", "text", "numeric")}
        reserved = list(dict.fromkeys([*model.target_names_, *model.coder_.column_names]))
        split = {name: getattr(learned, name) for name in ("group", "time", "censored") if scoring}
        return options | split | {"optional_id": learned.id, "reserved": reserved}
    known = {"redshift": learned.redshift, "array": learned.array} | known
    if container == "stack":
        picks = ["dimensions", "array"] if path.suffix.lower() in _NAMED_ARRAYS else ["dimensions"]
    elif learned.kind == "spectra":
        return {"array": _quantity(learned), "redshift": learned.redshift}
    elif container == "suite":
        picks = ["grid", "redshift", "scheme"]
    else:  # CAMELS' files, among which the array's name picks a field
        picks = ["grid", "redshift", "dimensions", "array"]
        known["array"] = learned.array or (learned.quantity or "").split(",")[0] or None
    return {name: known.get(name) for name in picks}


def _like_learned(data: Dataset, learned: Source, path: Path, any_quantity: bool) -> Dataset:
    """Refuse data of another kind, time, quantity or bins. Spectra are cut to the learned bins."""
    if data.kind != learned.kind:
        raise _other_kind(learned, path)
    Facts(redshift=learned.redshift).require(Facts(redshift=data.redshift))
    quantity = _quantity(learned)
    if quantity and data.quantity and quantity != data.quantity and not any_quantity:
        raise InputError(
            f"the model learned {quantity}, but {path} holds {data.quantity}; "
            "to use it anyway, name it as array"
        )
    if learned.k is None:
        return data
    k = np.asarray(data.k)[: len(learned.k)]  # a file may go on to smaller scales
    if not (k.shape == learned.k.shape and np.allclose(learned.k, k, rtol=1e-3)):
        raise InputError(f"{path} has other wavenumbers than the spectra that the model learned")
    return replace(data, X=np.asarray(data.X)[:, : len(k)], k=k)


def _quantity(learned: Source) -> str | None:
    """Spectra of no stated kind count as matter's."""
    return learned.quantity or (MATTER if learned.kind == "spectra" else None)


def _other_kind(learned: Source, path: Path) -> InputError:
    hint = f"; {SPECTRUM_HINT}" if learned.kind == "spectra" else ""
    return InputError(
        f"the model was fitted to {learned.kind} data, which {path} does not hold{hint}"
    )
