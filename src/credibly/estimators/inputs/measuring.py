"""Fixed summaries of each field, measured on every core, a GPU or a cluster, and cached."""

import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from credibly.cosmo import statistics
from credibly.cosmo.statistics.arrays import AnyArray
from credibly.cosmo.statistics.filters import to_modes
from credibly.cosmo.statistics.summaries import log_spectrum, summarise
from credibly.data.arrays.fields import FieldArray, Fields
from credibly.data.fingerprints import Hashes, landmark
from credibly.estimators.inputs import geometry as conventions
from credibly.estimators.inputs.geometry import Geometry
from credibly.parallel import each, on_cluster
from credibly.posterior import Array
from credibly.runtime.caches import cache_folder
from credibly.runtime.files import writing
from credibly.runtime.resources import cores

FEWEST_CACHED = 2**15
"""Summaries of less work, in cells times `cost`, take less time than a file does."""
FEWEST_FOR_GPU = 2**18
"""With less work than this for each core, the cores are done before a GPU has its orders."""


@dataclass(frozen=True)
class Recipe:
    """How to summarise an example (C, N, …).

    Attributes:
        summarise: gives numbers (p,). They begin with blocks of log power, of `spectrum_size` each.
        cost: the relative work for one cell, which decides on the cache and the GPU.
        own_spectra: which of those blocks holds the fields' own spectra.
        tensors: whether `summarise` also takes a tensor, and so can run on a GPU.
    """

    summarise: Callable[[Geometry, AnyArray], Array]
    cost: float
    own_spectra: int = 0
    tensors: bool = True


def _spectra(geometry: Geometry, example: AnyArray) -> Array:
    axis = geometry.line_of_sight
    return np.concatenate([log_spectrum(to_modes(x), geometry.cut, axis) for x in example])


def _hybrid(geometry: Geometry, example: AnyArray) -> Array:
    observed = geometry.mask.on_grid(example.shape[-1]) if geometry.mask else None
    logs, axis = geometry.logs(example), geometry.line_of_sight
    return np.concatenate(summarise(example, logs, geometry.cut, axis, observed))


def _spectra_and_moments(geometry: Geometry, example: FieldArray) -> Array:
    """The spectra; then the mean of each channel as a network sees it, and then its variance."""
    channels = geometry.log_or_values(example)
    moments = [x.mean() for x in channels], [x.var() for x in channels]
    return np.concatenate([_spectra(geometry, example), *moments])


RECIPES = {
    "spectrum": Recipe(_spectra, cost=1 / 16),
    "hybrid": Recipe(_hybrid, cost=8, own_spectra=1),
    "moments": Recipe(_spectra_and_moments, cost=1 / 16, tensors=False),
}


def spectrum_size(geometry: Geometry) -> int:
    """The number of bins, over all channels."""
    return len(_spectra(geometry, np.zeros(geometry.shape, np.float32)))


@dataclass(frozen=True, eq=False)
class Measurements:
    """The `summaries` (n, p) of some fields by one `recipe`. They can stand for them as X."""

    geometry: Geometry
    recipe: str
    summaries: Array
    origin: dict[str, Any] | None
    fingerprints: Hashes | None = None

    def __len__(self) -> int:
        return len(self.summaries)

    def own_spectra(self) -> "Measurements":
        """What the recipe "spectrum" would have given."""
        size = spectrum_size(self.geometry)
        start = RECIPES[self.recipe].own_spectra * size
        spectra = np.ascontiguousarray(self.summaries[:, start : start + size])
        return Measurements(self.geometry, "spectrum", spectra, self.origin)


def measure(
    fields: Fields,
    geometry: Geometry,
    recipe: str,
    device: str | None = None,
    fingerprint: bool = False,
) -> Measurements:
    """Read each of some fields that the geometry admits once. No device picks the quicker."""
    costly = np.prod(geometry.shape) * RECIPES[recipe].cost >= FEWEST_CACHED
    folder = cache_folder("summaries") if costly and fields.on_disk else None
    summarise = partial(_cached_summaries, geometry, recipe, folder, _gpu(geometry, recipe, device))
    work = partial(_read_once, fields, summarise, fingerprint)
    hashes, summaries = zip(*each(work, range(len(fields)), "Measuring fields"), strict=True)
    fingerprints = np.array(hashes, np.uint64) if fingerprint else None
    return Measurements(geometry, recipe, np.array(summaries), fields.origin, fingerprints)


def _read_once(
    fields: Fields, summarise: Callable[[FieldArray, int], Array], fingerprint: bool, row: int
) -> tuple[np.uint64 | None, Array]:
    example = fields.read(row)
    return landmark(example) if fingerprint else None, summarise(example, row)


def _gpu(geometry: Geometry, recipe: str, asked: str | None) -> str | None:
    """The GPU to use, if any. A cluster's many workers use one only when asked to."""
    import torch  # here, since workers that measure on the CPU do without it

    from credibly.cosmo.statistics.gpu import BYTES_A_CELL
    from credibly.nn.devices import pick_device

    cells, cost = math.prod(geometry.shape), RECIPES[recipe].cost
    if not RECIPES[recipe].tensors:
        return None
    if on_cluster():
        return str(asked) if str(asked).startswith("cuda") else None
    device = pick_device(asked, heavy=cost > 1 and cells * cost >= FEWEST_FOR_GPU * cores())
    if device.type != "cuda":
        return None
    torch.cuda.empty_cache()  # what earlier work left to torch would count as used
    fits = torch.cuda.mem_get_info(device)[0] > BYTES_A_CELL * cells
    return str(device) if asked or fits else None


def _summarise(geometry: Geometry, recipe: str, gpu: str | None, example: FieldArray) -> Array:
    if gpu is None:
        return RECIPES[recipe].summarise(geometry, example)
    from credibly.cosmo.statistics.gpu import on_gpu
    from credibly.nn.devices import within_memory

    with within_memory("a field's summaries", "set kmax"), on_gpu(example, gpu) as tensor:
        return RECIPES[recipe].summarise(geometry, tensor)


def _cached_summaries(
    geometry: Geometry,
    recipe: str,
    folder: Path | None,
    gpu: str | None,
    example: FieldArray,
    row: int,
) -> Array:
    """A cache entry is named by a hash of the field, and holds its own checksum and the numbers."""
    path = None
    if folder:
        digest = hashlib.sha256(f"{_code()} {recipe} {geometry} {bool(gpu)}".encode())
        digest.update(example.data)
        path = folder / digest.hexdigest()[:2] / digest.hexdigest()[2:40]
        with suppress(OSError):
            stored = path.read_bytes()
            if hashlib.sha256(stored[32:]).digest() == stored[:32]:
                return np.frombuffer(stored[32:], "<f8")
    summaries = _summarise(geometry, recipe, gpu, geometry.prepare(example, row)).astype("<f8")
    if path:
        with suppress(OSError), writing(path, any_kind=True) as draft:  # it may be full
            draft.write_bytes(hashlib.sha256(summaries.data).digest() + summaries.tobytes())
    return summaries


@cache
def _code() -> str:
    """A hash of the code behind a summary, so that no other version's is ever served."""
    sources = sorted(Path(statistics.__file__).parent.glob("*.py"))
    sources += [Path(conventions.__file__), Path(__file__)]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
