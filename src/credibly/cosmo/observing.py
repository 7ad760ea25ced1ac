"""Fields as an instrument sees them: through a function, smoothing, noise and a mask."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from credibly.cosmo.statistics.filters import squared_wavenumber, to_field, to_modes
from credibly.data import Dataset, Fields
from credibly.data.arrays.facts import as_axis
from credibly.data.arrays.stored import StoredArray
from credibly.data.suites.draws import Draws, write_draws
from credibly.errors import InputError
from credibly.runtime.arrays import as_floats
from credibly.runtime.checks import real, whole
from credibly.runtime.files import PathLike, resolve

BUILT_IN = ("smoothing", "noise")


def observe(
    data: Dataset,
    *,
    function: Callable[..., ArrayLike] | None = None,
    nuisances: Mapping[str, Any] | None = None,
    smoothing: Any = None,
    noise: Any = None,
    mask: ArrayLike | None = None,
    line_of_sight: int | str | None = None,
    draws: int = 1,
    random_state: int = 0,
    folder: PathLike | None = None,
) -> Dataset:
    """Observe each field `draws` times, by the steps that are given, in the order below.

    A nuisance parameter is a number, a pair for a uniform prior, or a `scipy.stats` distribution.
    Each draw has its own values, which the result lists as `nuisances`. The draws of one field are
    one group, and groups that the data has already are kept.

    Args:
        data: Cubes or maps with their targets, from `read_dataset`.
        function: Takes `(field, rng, **nuisances)`, and gives the observed field.
        nuisances: Its parameters, by name.
        smoothing: The standard deviation of a Gaussian kernel, in Mpc/h.
        noise: That of white Gaussian noise in each cell, in the field's own unit.
        mask: An array (N, N[, N]) that is 1 or True where a cell is observed. The others become 0.
        line_of_sight: The axis that `function` treats unlike the others, if any.
        draws: Observations of each field.
        random_state: Decides the nuisance parameters and the noise.
        folder: Write the fields there, where `read_dataset` finds them, skipping those that are
            there already. Without it, each is computed whenever it is read.
    """
    if not isinstance(data, Dataset) or not isinstance(data.X, Fields):
        raise InputError("observe needs a Dataset of cubes or maps, as read_dataset gives")
    fields, priors = data.X, dict(nuisances or {})
    draws, seed = whole("draws", draws, 1), whole("random_state", random_state, 0)
    if priors and function is None:
        raise InputError("nuisances are the parameters of a function, but none is given")
    for name in (name for name in priors if name in (*BUILT_IN, *data.y)):
        raise InputError(f"a nuisance parameter cannot be named {name}, which is taken")
    priors |= {n: p for n, p in zip(BUILT_IN, (smoothing, noise), strict=True) if p is not None}
    if function is None and mask is None and not priors:
        raise InputError(
            "give a function, smoothing, noise or a mask to observe the fields through"
        )
    if smoothing is not None and fields.box is None:
        raise InputError("smoothing is in Mpc/h, so it needs the side of the box; give it as box")
    values = draw_nuisances(priors, len(data) * draws, seed)
    for name in (name for name in BUILT_IN if name in values and values[name].min() < 0):
        raise InputError(f"{name} is a standard deviation, so it cannot be negative")

    instrument = Instrument(fields, function, None, values, draws, seed)
    one = instrument.observe(0, fields[0])  # the function may change the shape
    seen = Fields(one[None], dimensions=fields.dimensions)
    if mask is not None:
        instrument = replace(instrument, mask=_checked_mask(mask, one.shape[-fields.dimensions :]))
    axis = (
        fields.line_of_sight if line_of_sight is None else as_axis(line_of_sight, fields.dimensions)
    )
    facts = replace(fields.facts, line_of_sight=axis)
    rows = np.arange(len(data)).repeat(draws)
    groups = rows if data.groups is None else data.groups[rows]
    data = replace(data.subset(rows), ids=np.arange(len(rows)), groups=groups)
    if data.nuisances is not None:  # of an earlier observation
        values = data.nuisances.rename(columns={n: f"earlier_{n}" for n in values}).join(values)
    if folder is None:
        stored = _Observed("X", (len(rows), *one.shape), one.dtype, instrument, facts=facts)
        return replace(data, X=Fields(stored, dimensions=seen.dimensions), nuisances=values)

    record = {"seed": seed, "first field": instrument.checksum()}
    suite = Draws(draws, one.shape, seen.dimensions, facts, data.bounds, list(values), record)
    make, table = (
        instrument.observe_all,
        data.y.join(values.drop(columns=list(data.y), errors="ignore")),
    )
    write_draws(resolve(folder), suite, table, groups, make, range(len(fields)), "Observing")
    return replace(data, X=suite.fields(resolve(folder), len(rows)), nuisances=values)


def draw_nuisances(priors: Mapping[str, Any], count: int, seed: int) -> pd.DataFrame:
    """`count` independent draws. A longer run begins with the same ones."""
    return quantiles(priors, np.random.default_rng([seed, 1]).random((count, len(priors))))


def quantiles(priors: Mapping[str, Any], shares: NDArray[np.float64]) -> pd.DataFrame:
    """The values below which these shares (n, priors) of each prior lie."""
    values = {}
    for (name, prior), share in zip(priors.items(), shares.T, strict=True):
        if hasattr(prior, "ppf") or hasattr(prior, "icdf"):  # SciPy's two kinds of distribution
            values[name] = (prior.ppf if hasattr(prior, "ppf") else prior.icdf)(share)
        elif isinstance(prior, Real) or np.shape(prior) == (2,):
            low, high = (real(name, end, -math.inf) for end in np.broadcast_to(prior, 2).tolist())
            if low > high:
                raise InputError(f"the range of {name} must rise, but is {low:g} to {high:g}")
            values[name] = low + (high - low) * share
        else:
            raise InputError(f"{name} needs a number, a pair or a distribution, not {prior!r}")
    return pd.DataFrame(values, pd.RangeIndex(len(shares)))


@dataclass(frozen=True, eq=False)
class Instrument:
    """The steps of `observe`. Row r is a draw of field r // `draws`, with row r of `nuisances`."""

    fields: Fields
    function: Callable[..., ArrayLike] | None
    mask: NDArray[np.bool_] | None
    nuisances: pd.DataFrame
    draws: int
    seed: int

    def observe(self, row: int, field: NDArray[Any]) -> NDArray[np.float32]:
        """This overwrites `field`."""
        rng, values = np.random.default_rng([self.seed, 2, row]), self.nuisances.iloc[row].to_dict()
        radius, noise = (values.pop(name, 0) for name in BUILT_IN)
        if self.function:
            field = as_floats(self.function(field, rng, **values), "the function's field")
            if field.ndim - self.fields.dimensions not in (0, 1) or not np.isfinite(field).all():
                raise InputError(
                    f"the function must give finite fields of {self.fields.dimensions} dimensions, "
                    f"but for row {row} it gave {np.isfinite(field).sum()} in {field.shape}"
                )
            field = field.astype(np.float32)
        if radius:
            cells = field.shape[-self.fields.dimensions :]
            for channel in field.reshape(-1, *cells):
                in_cells = radius * len(channel) / self.fields.box
                channel[:] = _smoothed(channel, in_cells, self.fields.periodic is not False)
        if noise:
            field += np.float32(noise) * rng.standard_normal(field.shape, np.float32)
        return field if self.mask is None else np.where(self.mask, field, np.float32(0))

    def observe_all(self, index: int) -> NDArray[np.float32]:
        """Every draw of one field."""
        field, rows = self.fields[index], range(index * self.draws, (index + 1) * self.draws)
        return np.array([self.observe(row, field.copy()) for row in rows])

    def checksum(self) -> str:
        """Of the first observation. It tells another suite, function or mask from this one."""
        first = self.observe(0, self.fields[0]).astype(float)
        return f"{np.abs(first).ravel() @ np.linspace(1, 2, first.size):.5g}"


@dataclass(frozen=True, eq=False)
class _Observed(StoredArray):
    instrument: Instrument

    def read(self, index: int | None = None) -> NDArray[Any]:
        if index is None:
            return np.array([self.read(row) for row in range(self.shape[0])])
        field = self.instrument.observe(
            index, self.instrument.fields[index // self.instrument.draws]
        )
        if field.shape != self.shape[1:]:
            raise InputError(f"the function gave the shapes {self.shape[1:]} and {field.shape}")
        return field


def _smoothed(field: NDArray[np.float32], radius: float, periodic: bool) -> NDArray[np.float32]:
    """A field whose faces do not join is mirrored in them. The radius is in cells."""
    n, margin = len(field), 0 if periodic else min(math.ceil(4 * radius), len(field))
    padded = np.pad(field, margin, "symmetric")
    kernel = np.exp(squared_wavenumber(len(padded), field.ndim) * np.float32(-(radius**2) / 2))
    return to_field(to_modes(padded) * kernel)[(slice(margin, margin + n),) * field.ndim]


def _checked_mask(mask: ArrayLike, cells: tuple[int, ...]) -> NDArray[np.bool_]:
    values = as_floats(mask, "the mask")
    if values.shape != cells:
        raise InputError(f"the mask needs the shape {cells}, not {values.shape}")
    if not np.isin(values, (0, 1)).all() or not values.any():
        raise InputError("the mask must be 1 in the observed cells, of which it needs some, else 0")
    return values == 1
