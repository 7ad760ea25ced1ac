"""A tree in one file: safetensors arrays with JSON metadata. Reading it runs nothing."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import metadata
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialise

from credibly.errors import InputError
from credibly.estimators.storage import foreign
from credibly.posterior.prior import Prior
from credibly.runtime.files import PathLike, resolve, writing

FORMAT = 3
"""Of the files that are written. `older.py` brings the models of earlier formats up to it."""


def write_tree(path: PathLike, label: str, tree: Any) -> None:
    """Write nested values: the arrays as tensors, and the rest as JSON under the key `label`."""
    arrays: dict[str, np.ndarray] = {}
    text = json.dumps(_pack(tree, arrays))
    header = {"format": str(FORMAT), "version": metadata.version("credibly"), label: text}
    with writing(path, any_kind=True) as draft:  # `save` has checked; a checkpoint's name is ours
        draft.write_bytes(serialise(arrays, header | {"sha256": _digest(text, arrays)}))


class Stored(NamedTuple):
    """A file's tree, its format, and the number of its arrays."""

    tree: Any
    format: int
    arrays: int


def read_tree(path: PathLike, label: str, trusted: Sequence[str] = ()) -> Stored:
    """Invert `write_tree`, refusing a file that is foreign, newer or damaged."""
    header, arrays = _read(path, label)
    count = len(arrays)
    with as_one_line(path):
        return Stored(
            _unpack(json.loads(header[label]), arrays, trusted), int(header["format"]), count
        )


@contextmanager
def as_one_line(path: PathLike) -> Iterator[None]:
    """Nonsense under a valid checksum can fail in any way. Each becomes one line."""
    try:
        yield
    except (InputError, ImportError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
        raise InputError(f"{path} is damaged, or not from this release: {cause!r}") from error


def _read(path: PathLike, label: str) -> tuple[dict[str, str], dict[str, np.ndarray]]:
    """The metadata and the arrays of a file of this format whose checksum matches."""
    if not (resolved := resolve(path)).is_file():
        raise InputError(f"there is no file {path}")
    resolved.open("rb").close()  # safetensors reports a forbidden file as absent
    try:
        with safe_open(resolved, "numpy") as file:
            header = file.metadata() or {}
            if label not in header:
                raise InputError(f"{path} is not a {label} file")
            if header.get("format") not in [str(known) for known in range(1, FORMAT + 1)]:
                raise InputError(
                    f"{path} has format {header.get('format')!r:.20}, from credibly "
                    f"{header.get('version')!r:.40}; this one reads up to {FORMAT}, so upgrade it"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, TypeError, AttributeError):  # NumPy lacks some tensor types
        raise InputError(f"{path} is cut short, damaged, or not a {label} file") from None
    if header.get("sha256") != _digest(header[label], arrays):
        raise InputError(f"{path} is damaged: its checksum does not match")
    return header, arrays


def _pack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Every JSON object is tagged with its kind, so no user's name can pass for a tag."""
    if hasattr(value, "fit") and hasattr(value, "get_params"):
        return {"regressor": _pack(foreign.dump(value), arrays)}
    if isinstance(value, np.ndarray):
        arrays[name := str(len(arrays))] = np.require(value, requirements="C")
        return {"array": name}
    if isinstance(value, Prior):
        return {"prior": _pack(value.to_tree(), arrays)}
    if isinstance(value, Mapping):
        return {"dict": {key: _pack(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [_pack(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _unpack(value: Any, arrays: dict[str, np.ndarray], trusted: Sequence[str]) -> Any:
    """Each array is used once, so a small file cannot describe a large model."""
    if isinstance(value, list):
        return [_unpack(item, arrays, trusted) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays.pop(value["array"])
    if "prior" in value:
        return Prior.from_tree(_unpack(value["prior"], arrays, trusted))
    if "regressor" in value:
        return foreign.restore(arrays.pop(value["regressor"]["array"]), trusted)
    return {key: _unpack(item, arrays, trusted) for key, item in value["dict"].items()}


def _digest(text: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
