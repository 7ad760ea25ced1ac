"""Measured multipoles of the power spectrum: arrays in a .npz or HDF5 file, or columns of text."""

import glob
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from credibly.cosmo.statistics.multipoles import DEFAULT_GRID, Shells, checked_edges
from credibly.data.arrays.sources import ARRAY_SUFFIXES, list_arrays
from credibly.data.messages import listed
from credibly.data.suites.spectra import named_columns
from credibly.data.tables.delimited import read_text
from credibly.errors import InputError
from credibly.runtime.arrays import as_floats

ARRAYS = ("power", "k", "edges", "poles", "box", "shot_noise")
BINS_COMPARED, MOST_MISMATCH = 30, 0.03
"""Edges are found from so many first bins, whose k they must give to this share of a width."""

_POLE = re.compile(r"p(?:k|ower)?_?(?:l|ell)?_?([024])(?:\(k\))?|(p|pk|p\(k\))", re.IGNORECASE)
_K = re.compile(r"k($|h$|[\W_]|mean|avg|eff|mid|cen)", re.IGNORECASE)
_REMARKS = {
    "edges": r"edges:(.*)",
    "box": r"Multipoles in a periodic box of (\S+)",
    "shot_noise": r"shot noise, subtracted:(.*)",
}
"""As `Multipoles.save` writes them."""


@dataclass(frozen=True, eq=False)
class MeasuredMultipoles:
    """P_ℓ(k) of one or more observations, in the same bins.

    Attributes:
        name: Where they come from, for messages.
        power: (rows, poles, bins), in (Mpc/h)³.
        edges: (bins + 1,), in h/Mpc.
        poles: The orders ℓ.
        box: The side in Mpc/h, if the source tells.
        shot_noise: (rows,): what was subtracted, if the source tells.
        paths: The files that were read.
    """

    name: str
    power: np.ndarray
    edges: np.ndarray
    poles: np.ndarray
    box: float | None
    shot_noise: np.ndarray | None
    paths: tuple[Path, ...] = ()


def read_multipoles(source: Any, folder: Path, box: float | None = None) -> MeasuredMultipoles:
    """Read a file, a pattern with *, a mapping or a record of the `ARRAYS`, or a list of these.

    Paths start from the `folder`. The `box` helps to find edges where the source has only k.
    """
    parts = []
    for each in source if isinstance(source, list | tuple) else [source]:
        if isinstance(each, str | os.PathLike):
            for path in _matches(folder, Path(each).expanduser()):
                parts.append(replace(_checked(_read_file(path), str(path), box), paths=(path,)))
        elif is_dataclass(each) or isinstance(each, Mapping):
            parts.append(_checked(vars(each) if is_dataclass(each) else each, "the spectra", box))
        else:
            raise InputError(f"spectra must be a file or a mapping, not {type(each).__name__}")
    if not parts:
        raise InputError("the list of spectra is empty")
    first, noises = parts[0], [part.shot_noise for part in parts if part.shot_noise is not None]
    for part in parts[1:]:
        same = part.power.shape[1:] == first.power.shape[1:] and part.box == first.box
        if not (same and np.allclose(part.edges, first.edges) and all(part.poles == first.poles)):
            raise InputError(f"{part.name} has other bins, poles or another box than {first.name}")
    return replace(
        first,
        power=np.concatenate([part.power for part in parts]),
        shot_noise=np.concatenate(noises) if len(noises) == len(parts) else None,
        paths=tuple(path for part in parts for path in part.paths),
    )


def _matches(folder: Path, path: Path) -> list[Path]:
    """The file; or those that match it as a pattern, with the numbers in their names rising."""
    if (folder / path).is_file():
        return [folder / path]
    names = [name for name in glob.glob(str(path), root_dir=folder) if (folder / name).is_file()]  # noqa: PTH207 (Path's takes no absolute pattern)
    if not names:
        raise InputError(f"there is no file {folder / path}")
    names.sort(key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(20), name))
    return [folder / name for name in names]


def _read_file(path: Path) -> dict[str, Any]:
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return {name: array.load() for name, array in list_arrays(path).items() if name in ARRAYS}
    columns = named_columns(path)
    if list(columns) == [f"#{i + 1}" for i in range(len(columns))] and len(columns) <= 5:
        columns = dict(zip(("k", "P0", "P2", "P4"), columns.values(), strict=False))
    found = [(_POLE.fullmatch(name), values) for name, values in columns.items()]
    poles = sorted(((int(match[1] or 0), i) for i, (match, _) in enumerate(found) if match))
    k = [values for name, values in columns.items() if _K.match(name) and not _is_edge(name)]
    if not k or not poles:
        raise InputError(f"{path} needs columns named k, P0, P2 and P4, not {listed(columns)}")
    arrays = {"k": k[0], "poles": [p for p, _ in poles], "power": [found[i][1] for _, i in poles]}
    text = read_text(path)[0].decode()
    for name, pattern in _REMARKS.items():
        if remark := re.search(rf"^#\s*{pattern}", text, re.MULTILINE):
            arrays[name] = remark[1].replace(",", " ").split()
    return arrays


def _is_edge(name: str) -> bool:
    return bool(re.search("min|max|lo|hi|left|right", name, re.IGNORECASE))


def _checked(given: Mapping[str, Any], name: str, box: float | None) -> MeasuredMultipoles:
    arrays = {key: as_floats(given[key], f"{key} in {name}") for key in ARRAYS if key in given}
    if "power" not in arrays or not {"k", "edges"} & set(arrays):
        raise InputError(f"{name} needs the arrays power (rows, poles, bins), edges and poles")
    power, k, sides = arrays["power"], arrays.get("k"), np.unique(arrays.get("box", []))
    if len(sides) > 1 or not (sides > 0).all():
        raise InputError(f"the box of {name} must be a cube of a positive side")
    own_box = sides.item() if len(sides) else None
    edges = arrays["edges"] if "edges" in arrays else _edges(arrays["k"], own_box or box, name)
    edges = checked_edges(edges)
    if "poles" not in arrays and power.ndim != 3:
        raise InputError(f"{name} needs the array poles, such as [0, 2], to say what power holds")
    poles = np.ravel(arrays["poles"]) if "poles" in arrays else 2 * np.arange(power.shape[1])
    shape = len(poles), edges.size - 1
    if power.shape[-2:] != shape or power.ndim > 3 or not power.size:
        raise InputError(
            f"{name} has {shape[0]} poles and {edges.size} edges, so its power needs the shape "
            f"(rows, {shape[0]}, {shape[1]}), not {power.shape}"
        )
    if k is not None and (k.shape != shape[1:] or ((k < edges[:-1]) | (k > edges[1:])).any()):
        raise InputError(f"the wavenumbers k of {name} do not lie between its edges")
    power, noise = power.reshape(-1, *shape), arrays.get("shot_noise")
    if noise is not None:
        if noise.size not in (1, len(power)) or not (np.isfinite(noise) & (noise >= 0)).all():
            raise InputError(f"the shot_noise of {name} needs a positive value for each row")
        noise = np.broadcast_to(noise.ravel(), len(power))
    return MeasuredMultipoles(name, power, edges, poles, own_box, noise)


def _edges(k: np.ndarray, box: float | None, name: str) -> np.ndarray:
    """Of equal bins, whose middles or mean wavenumbers are k.

    A box's modes can lie just on an edge, so the edges must be exact. They are the round numbers,
    in h/Mpc or in the box's fundamental mode, that give the k nearest to these.
    """
    unknown = InputError(f"cannot tell the bins of {name} from its k; give their edges")
    if k.ndim != 1 or len(k) < 4 or not (np.diff(k) > 0).all() or not np.isfinite(k).all():
        raise unknown
    first_bins = k[:BINS_COMPARED]
    later = np.arange(len(first_bins) // 2, len(first_bins))  # where a mean nears the middle
    step, candidates = np.polyfit(later, k[later], 1)[0], []
    for unit in [5e-4, *([np.pi / box] if box else [])]:
        for width in np.unique(unit * (round(step / unit) + np.arange(-1, 2)).clip(1)):
            first = round(np.mean(k[later] - (later + 0.5) * width) / unit)
            lowest = np.unique(unit * (first + np.arange(-2, 2)).clip(0))
            candidates += [low + width * np.arange(len(k) + 1) for low in lowest]
    errors = [_mismatch(first_bins, edges[: len(first_bins) + 1], box) for edges in candidates]
    if min(errors) > MOST_MISMATCH * step:
        raise unknown
    return candidates[np.argmin(errors)]


def _mismatch(k: np.ndarray, edges: np.ndarray, box: float | None) -> float:
    """The mean distance of k from the bins' middles, or means over volume or modes: the least."""
    if ((k < edges[:-1]) | (k > edges[1:])).any():
        return np.inf
    expected = [(edges[:-1] + edges[1:]) / 2, 0.75 * np.diff(edges**4) / np.diff(edges**3)]
    if box and (grid := 2 + 2 * int(edges[-1] * box / (2 * np.pi))) <= DEFAULT_GRID:
        with suppress(InputError):  # a bin has no mode
            expected.append(Shells(box, grid, edges).k)
    return abs(np.array(expected) - k).mean(axis=1).min()
