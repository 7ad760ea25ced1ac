"""Power spectra, and fields that are known by their summaries. Both are compressed linearly."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, final

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from credibly.cosmo.statistics.filters import low_pass
from credibly.cosmo.statistics.spectrum import power_spectrum
from credibly.cosmo.statistics.summaries import merge_fine_bins
from credibly.data import Dataset, Fields
from credibly.data.fingerprints import Hashes, fingerprints, landmarks
from credibly.data.tables.frames import dense
from credibly.errors import InputError
from credibly.estimators.examples import Examples
from credibly.estimators.inputs.base import Coder, Inputs, check_room
from credibly.estimators.inputs.compression import Compression
from credibly.estimators.inputs.geometry import Geometry, is_fields
from credibly.estimators.inputs.measuring import RECIPES, Measurements, measure, spectrum_size
from credibly.estimators.inputs.novelty import Detector, SummaryDetector
from credibly.estimators.inputs.table import select_columns
from credibly.estimators.splits import Rows
from credibly.posterior import Array
from credibly.runtime.arrays import as_floats, as_pandas

COMBINATIONS = {"spectrum": 5, "hybrid": 7}
"""How many combinations of a spectrum's bins are kept: one for each of ΛCDM's five parameters, and
two more after reconstruction. Each further channel adds `COMBINATIONS_A_CHANNEL`."""
COMBINATIONS_A_CHANNEL = 2
COMBINATIONS_OF_MULTIPOLES = 9
"""Those that a line of sight adds, for the biases, motions and noise of galaxies."""
MOST_POOLED = 200
"""About how many summaries a field has besides its spectra."""
UNFITTED = Compression(np.empty(0), np.empty(0))


class SimulatedCoder(Coder):
    """Inputs whose summaries lie on a thin manifold, since a few parameters set them all."""

    is_simulated = True

    def fit_detector(self, inputs: Inputs, examples: Examples) -> Detector:
        summaries, features, y = (
            a[examples.used] for a in (inputs.summarise(), inputs.features, examples.y)
        )
        return SummaryDetector.fit(summaries, features, y, examples.used_groups)


@final
@dataclass(frozen=True, eq=False)
class SpectraCoder(SimulatedCoder, name="spectra"):
    """Compresses the logarithms of the `kept` bins. A data frame's bins are matched by `names`."""

    kept: NDArray[np.bool_]
    names: list[str] | None
    compression: Compression

    description = "a table"
    encoders = ("spectrum",)
    is_default = False
    is_whitened = True

    @classmethod
    def recognises(cls, X: Any) -> bool:
        return not (is_fields(X) or isinstance(X, Measurements))

    @classmethod
    def fit(cls, X: Any, y: Array, rows: Rows, options: Mapping[str, Any]) -> Inputs:
        power, k, kmax = _as_spectra(X), options["k"], options.get("kmax")
        kept = np.ones(power.shape[1], bool)
        if kmax is not None:
            if np.shape(k) != kept.shape:
                raise InputError("kmax needs the wavenumber of each bin: fit(X, y, k=k)")
            kept = as_floats(k, "k") <= kmax
            if not kept.any():
                raise InputError(f"kmax must be at least {np.min(k):.3g} h/Mpc, not {kmax:g}")
        names = [str(name) for name in X] if isinstance(X, pd.DataFrame) else None
        coder, logs = cls(kept, names, UNFITTED), _log_power(power, kept)
        return coder.refit(Inputs(coder, logs, logs), y, rows)

    def refit(self, inputs: Inputs, y: Array, rows: Rows) -> Inputs:
        bins = inputs.summarise().shape[1]
        return _compressed(self, inputs, y, rows, bins, COMBINATIONS["spectrum"])

    def code(self, X: Any, device: str | None = None) -> Inputs:
        X = as_pandas(X)
        if self.names and isinstance(X, pd.DataFrame):
            X = select_columns(X.rename(columns=str), self.names)
        power = _as_spectra(X)
        if power.shape[1] != len(self.kept):
            raise InputError(f"the model needs {len(self.kept)} bins, not {power.shape[1]}")
        logs = _log_power(power, self.kept)
        return Inputs(self, self.compression(logs), logs)

    def example(self) -> Array:
        return np.ones((1, len(self.kept)))

    def fingerprints(self, data: Dataset) -> Hashes:
        if self.names and isinstance(data.X, pd.DataFrame):
            return fingerprints(select_columns(data.X.rename(columns=str), self.names), data.y)
        return data.fingerprints()

    def reading_options(self) -> dict[str, Any]:
        return {"features": self.names} if self.names else {}

    @property
    def column_count(self) -> int | None:
        return len(self.kept) if self.names else None

    @property
    def column_names(self) -> list[str]:
        return self.names or []


@dataclass(frozen=True, eq=False)
class FieldsCoder(SimulatedCoder):
    """What the ways to code cubes and maps share."""

    geometry: Geometry

    description = "fields (n, N, N, N)"

    @classmethod
    def recognises(cls, X: Any) -> bool:
        return is_fields(X) or isinstance(X, Measurements)

    def example(self) -> Fields | None:
        return self.geometry.example()

    def fingerprints(self, data: Dataset) -> Hashes:
        return landmarks(data.X) if isinstance(data.X, Fields) else data.fingerprints()

    def reading_options(self) -> dict[str, Any]:
        return self.geometry.reading_options()


@final
@dataclass(frozen=True, eq=False)
class SummaryCoder(FieldsCoder, name="summaries"):
    """Measures each field by a `recipe` of `measuring.RECIPES`, and compresses that."""

    recipe: str
    compression: Compression

    encoders = ("hybrid", "spectrum")
    is_whitened = True

    @classmethod
    def fit(cls, X: Any, y: Array, rows: Rows, options: Mapping[str, Any]) -> Inputs:
        if not isinstance(X, Measurements):
            fields = Fields.of(X)
            geometry = Geometry.of(fields, rows, options.get("box"), options.get("kmax"))
            bins = spectrum_size(geometry)  # their covariance adds as many rows
            check_room(len(fields) + bins, 2 * bins + MOST_POOLED, f"{len(fields):,} fields")
            X = measure(fields, geometry, options["encoder"], options.get("device"), True)
        coder = cls(X.geometry, X.recipe, UNFITTED)
        spectra = None if X.recipe == "spectrum" else X.own_spectra()
        inputs = Inputs(
            coder,
            X.summaries,
            X.summaries,
            origin=X.origin,
            fingerprints=X.fingerprints,
            spectra=spectra,
        )
        return coder.refit(inputs, y, rows)

    def refit(self, inputs: Inputs, y: Array, rows: Rows) -> Inputs:
        further = COMBINATIONS_A_CHANNEL * (len(self.geometry.conventions) - 1)
        further += COMBINATIONS_OF_MULTIPOLES * (self.geometry.line_of_sight is not None)
        count = COMBINATIONS[self.recipe] + further
        return _compressed(self, inputs, y, rows, spectrum_size(self.geometry), count)

    def code(self, X: Any, device: str | None = None) -> Inputs:
        if self.recipe == "spectrum" and not self.geometry.could_be(X):
            summaries, origin = _like_measured(X, self.geometry), None
        else:
            X = self.geometry.admit(X)
            summaries, origin = measure(X, self.geometry, self.recipe, device).summaries, X.origin
        notes = self.geometry.assumptions(X)
        return Inputs(self, self.compression(summaries), summaries, origin=origin, notes=notes)


def _compressed(
    coder: SpectraCoder | SummaryCoder, inputs: Inputs, y: Array, rows: Rows, bins: int, count: int
) -> Inputs:
    """The inputs under this coder with a compression that was fitted to some of their rows."""
    summaries = inputs.summarise()
    compression, own_features = Compression.fit(summaries[rows], y[rows], bins, count)
    features = compression(summaries)
    features[rows] = own_features
    return replace(inputs, coder=replace(coder, compression=compression), features=features)


def _as_spectra(X: Any) -> Array:
    if is_fields(X):
        raise InputError("the model was fitted to power spectra, but X holds fields")
    power = as_floats(dense(X), "power spectra")
    if power.ndim != 2 or not power.size:
        raise InputError(f"power spectra need the shape (n, bins), not {power.shape}")
    return power


def _log_power(power: Array, kept: Any) -> Array:
    """The logarithms of the kept bins of spectra (n, bins), with the finest ones merged."""
    for row, column in np.argwhere(kept & ~((power > 0) & np.isfinite(power)))[:1]:
        raise InputError(
            f"example {row} has the power {power[row, column]:g} in bin {column}, "
            "but the spectrum encoder needs positive power in every bin"
        )
    return merge_fine_bins(np.log(power[:, kept]))


def _like_measured(X: Any, geometry: Geometry) -> Array:
    """The summaries of fields, from their spectra or the pair (k, P) of `cosmo.power_spectrum`.

    The two differ in each bin by a factor, which a point mass shows: its power is flat.
    """
    k, power = X if isinstance(X, tuple) and len(X) == 2 else (None, X)
    power = np.atleast_2d(as_floats(power, "power spectra"))
    point = np.zeros([geometry.grid] * geometry.dimensions, np.float32)
    point.flat[0] = 1
    modes, flat = power_spectrum(point, 2 * np.pi, corners=True)  # k in fundamental modes
    kept = np.arange(1, len(modes) + 1) < (int(geometry.cut) if geometry.cut else np.inf)
    box = geometry.box if k is None else 2 * np.pi * modes[0] / as_floats(k, "k").flat[0]
    if len(geometry.conventions) > 1:
        raise InputError("the model learned the spectra of several channels, so give it the fields")
    if geometry.line_of_sight is not None or geometry.mask:
        raise InputError("the model learned a line of sight or a mask, so give it the fields")
    if not kept.sum() <= power.shape[1] <= len(modes) or not box:
        raise InputError(
            f"the model needs fields, or {kept.sum()} bins of their spectra on a grid of "
            f"{geometry.grid}: give it what cosmo.power_spectrum(delta, box, corners=True) returns"
        )
    if geometry.box and not np.isclose(box, geometry.box, rtol=1e-3):
        raise InputError(f"the model needs a box of {geometry.box:g} Mpc/h, but k is of {box:.4g}")
    unit = (box / (2 * np.pi)) ** geometry.dimensions * geometry.conventions[0].unit ** 2
    seen = low_pass(point, geometry.cut) if geometry.cut else point
    offset = RECIPES["spectrum"].summarise(geometry, seen[None]) - _log_power(flat[None], kept)
    return _log_power(power / unit, kept[: power.shape[1]]) + offset
