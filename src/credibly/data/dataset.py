"""Examples with their targets, whatever file they came from."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from credibly.data.arrays.fields import Fields, Rows
from credibly.data.fingerprints import Hashes, fingerprints
from credibly.errors import InputError

Bounds = dict[str, tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Dataset:
    """n examples with their targets."""

    X: pd.DataFrame | Fields | NDArray[np.float64]  # a table, cubes, or spectra (n, bins)
    y: pd.DataFrame  # (n, d) float64; d is 0 where no target was asked for
    kind: Literal["table", "fields", "spectra"]
    ids: NDArray[np.intp]  # simulation numbers from 0, or a table's data rows from 1
    bounds: Bounds = field(default_factory=dict)  # the targets' prior, where it is known
    notes: tuple[str, ...] = ()  # sentences for the user
    k: NDArray[np.float64] | None = None  # the wavenumbers of spectra
    redshift: float | None = None
    groups: NDArray[np.intp] | None = None  # examples with one number stay on one side of a split
    times: NDArray[np.float64] | None = None  # the latest examples test, and those before validate
    labels: pd.DataFrame | None = None  # a table's identifier columns, as text
    options: dict[str, Any] = field(default_factory=dict)  # those that `read_dataset` was given
    quantity: str | None = None  # what the files' names say was measured: "Pk_cb", or "Mgas, T"
    nuisances: pd.DataFrame | None = None  # those with which each field was observed
    censored: NDArray[np.float64] | None = None  # 1 where the truth is at least y; −1, at most

    def __post_init__(self) -> None:
        if not len(self.X) == len(self.y) == len(self.ids):
            raise InputError(
                f"unequal lengths: {len(self.X)} inputs, {len(self.y)} rows of targets "
                f"and {len(self.ids)} ids"
            )
        for name in ("groups", "times", "labels", "nuisances", "censored"):
            if (values := getattr(self, name)) is not None and len(values) != len(self):
                raise InputError(f"unequal lengths: {len(self)} examples and {len(values)} {name}")

    def __len__(self) -> int:
        return len(self.ids)

    def subset(self, rows: Rows) -> Dataset:
        """The examples at these positions: a slice, integers or a mask."""
        rows = np.arange(len(self))[rows]
        names = ("X", "y", "ids", "groups", "times", "labels", "nuisances", "censored")
        return replace(self, **{name: _take(getattr(self, name), rows) for name in names})

    def fingerprints(self) -> Hashes:
        """A hash of each example's inputs and targets, (n,), whatever its row or column order."""
        return fingerprints(self.X, self.y)


def _take(values: Any, rows: NDArray[np.intp]) -> Any:
    if isinstance(values, pd.DataFrame):
        return values.iloc[rows].reset_index(drop=True)
    return None if values is None else values[rows]
