"""Series, sets and other arrays that are no fields: as they are for an encoder, or else flat."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from credibly.errors import InputError
from credibly.estimators.inputs.base import OWN_ENCODER, Coder, Inputs
from credibly.estimators.inputs.geometry import example_shape, is_fields
from credibly.estimators.inputs.table import TableCoder
from credibly.estimators.splits import Rows
from credibly.posterior import Array
from credibly.runtime.arrays import as_floats

MOST_SUMMARIES = 512
"""Novelty is judged on about so many of an example's numbers, evenly spaced."""


@final
@dataclass(frozen=True)
class ArrayCoder(Coder, name="arrays"):
    """Examples of one `shape`. With a `table`, each of their numbers is a column of that."""

    shape: list[int]
    table: TableCoder | None = None

    description = "arrays that are no square maps or cubes"

    @classmethod
    def recognises(cls, X: Any) -> bool:
        return len(example_shape(X)) > 1 and not is_fields(X)

    @classmethod
    def fit(cls, X: Any, y: Array, rows: Rows, options: Mapping[str, Any]) -> Inputs:
        coder = cls(list(example_shape(X)))
        if options["encoder"] == OWN_ENCODER:
            return coder.code(X)
        return coder._own(TableCoder.fit(coder._flat(X), y, rows, options))

    def code(self, X: Any, device: str | None = None) -> Inputs:
        flat = self._flat(X)
        if self.table:
            return self._own(self.table.code(flat))
        values = flat.astype(np.float32)
        for row in np.flatnonzero(~np.isfinite(values).all(axis=1))[:1]:
            raise InputError(f"example {row} holds a NaN, a masked value or an infinity")
        summaries = flat[:, :: math.ceil(flat.shape[1] / MOST_SUMMARIES)].copy()
        return ArrayInputs(self, flat[:, :0], summaries, values=values.reshape(-1, *self.shape))

    def example(self) -> Array:
        return np.ones((1, *self.shape))

    def refit(self, inputs: Inputs, y: Array, rows: Rows) -> Inputs:
        if not self.table:
            return inputs
        return self._own(self.table.refit(replace(inputs, coder=self.table), y, rows))

    def compressed(self, X: Any, y: Array, rows: Rows) -> Inputs | None:
        found = self.table.compressed(self._flat(X), y, rows) if self.table else None
        return found and self._own(found)

    @property
    def numeric(self) -> int:
        return self.table.numeric if self.table else 0

    def _own(self, inputs: Inputs) -> Inputs:
        """A table's inputs, as those of this kind."""
        return replace(inputs, coder=replace(self, table=inputs.coder))  # type: ignore[arg-type]

    def _flat(self, X: Any) -> Array:
        values = as_floats(X, "X")
        if list(values.shape[1:]) != self.shape:
            raise InputError(
                f"the model needs examples of shape {tuple(self.shape)}, not {values.shape[1:]}"
            )
        return values.reshape(len(values), -1)


@final
@dataclass(frozen=True, eq=False)
class ArrayInputs(Inputs):
    """Arrays that an encoder reads as they are."""

    values: NDArray[np.float32] = field(kw_only=True)

    @property
    def shape(self) -> list[int]:
        return list(self.values.shape[1:])

    def batch(self, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        return self.values[rows]
