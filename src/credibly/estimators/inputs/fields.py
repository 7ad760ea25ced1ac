"""Fields as they are, streamed from disk to a convolutional encoder."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from credibly.data import Fields
from credibly.errors import InputError
from credibly.estimators.inputs.base import OWN_ENCODER, Inputs
from credibly.estimators.inputs.geometry import Geometry
from credibly.estimators.inputs.measuring import measure
from credibly.estimators.inputs.summaries import FieldsCoder
from credibly.estimators.splits import Rows
from credibly.posterior import Array
from credibly.runtime.resources import check_memory


@final
@dataclass(frozen=True)
class VoxelCoder(FieldsCoder, name="voxels"):
    """Takes the logarithm of densities, and standardises each channel by one `mean` and `scale`."""

    mean: Array
    scale: Array

    encoders = ("resnet18", OWN_ENCODER)
    is_default = False

    @classmethod
    def fit(cls, X: Any, y: Array, rows: Rows, options: Mapping[str, Any]) -> Inputs:
        """The other rows are read too, so that a bad field is found at once."""
        fields = Fields.of(X)
        geometry = Geometry.of(fields, rows, options.get("box"), options.get("kmax"))
        measured = measure(fields, geometry, "moments", fingerprint=True)
        means, variances = np.hsplit(measured.summaries[rows, -2 * fields.channels :], 2)
        scale = np.sqrt(variances.mean(axis=0) + means.var(axis=0))
        if not scale.any():
            raise InputError("the fields are all one constant, so they say nothing of the targets")
        coder, spectra = (
            cls(geometry, means.mean(axis=0), np.where(scale, scale, 1.0)),
            measured.own_spectra(),
        )
        return StreamedInputs(
            coder,
            np.empty((len(fields), 0)),
            spectra.summaries,
            origin=fields.origin,
            symmetries=geometry.symmetries(fields[rows]) if options.get("augment", True) else None,
            fingerprints=measured.fingerprints,
            spectra=spectra,
            fields=fields,
        )

    def code(self, X: Any, device: str | None = None) -> Inputs:
        fields = self.geometry.admit(X)
        notes, features = self.geometry.assumptions(fields), np.empty((len(fields), 0))
        inputs = StreamedInputs(self, features, origin=fields.origin, notes=notes, fields=fields)
        # The caller's array may hold other fields by the time that novelty is asked for.
        return inputs if fields.on_disk else replace(inputs, summaries=inputs.summarise())


@final
@dataclass(frozen=True, eq=False)
class StreamedInputs(Inputs):
    """Fields that are read anew for each batch. Their summaries are their spectra."""

    coder: VoxelCoder
    fields: Fields = field(kw_only=True)

    streams = True

    @property
    def shape(self) -> list[int]:
        return self.coder.geometry.shape

    def batch(self, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        """(B, C, N, N[, N])."""
        geometry, size = self.coder.geometry, 4 * len(rows) * math.prod(self.shape)
        check_memory(2 * size, f"a batch of {len(rows)} fields (see batch_size and kmax)")
        batch = np.empty((len(rows), *self.shape), np.float32)
        for slot, row in zip(batch, rows.tolist(), strict=True):
            example = geometry.prepare(self.fields.read(row), row)
            for c, values in enumerate(geometry.log_or_values(example)):
                values -= np.float32(self.coder.mean[c])
                np.divide(values, np.float32(self.coder.scale[c]), out=slot[c])
        return batch

    def summarise(self) -> Array:
        return self._spectra if self.summaries is None else self.summaries

    @cached_property
    def _spectra(self) -> Array:
        return measure(self.fields, self.coder.geometry, "spectrum").summaries
