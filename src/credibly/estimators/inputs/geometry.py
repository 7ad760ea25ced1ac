"""What all the fields that a model sees must share, and their conversion to its convention."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from credibly.cosmo.statistics.arrays import AnyArray, namespace
from credibly.cosmo.statistics.filters import cropped_grid, low_pass
from credibly.cosmo.statistics.spectrum import SMALLEST_GRID
from credibly.data.arrays.facts import Facts
from credibly.data.arrays.fields import FieldArray, Fields, check_dimensions
from credibly.data.arrays.sources import open_source
from credibly.data.arrays.symmetries import (
    FEWEST_TO_SHOW,
    Mask,
    Symmetries,
    judge_steps,
    plane_steps,
    symmetries_of,
)
from credibly.errors import InputError
from credibly.estimators.examples import Rows

FLOORS = {"overdensity": 0.01, "positive": 1e-6}
"""The density, over the usual one, that an emptier cell counts as having when its log is taken."""
LOOKED_AT = 16
"""So many training fields show their convention."""
FEWEST_MODES = 3
"""`kmax` in fundamental modes must leave two bins of the spectrum."""
LARGEST_EXAMPLE = 128**3
"""A trial field of more cells would make loading a model slow."""
LEAST_TOLERANCE, SCATTERS = 0.1, 10
"""The mean of few cells is zero only by so many times its scatter among the training fields."""


def example_shape(X: Any) -> tuple[int, ...]:
    """The shape of one of X's examples, without reading it; () if X does not tell."""
    if isinstance(X, list | tuple):
        return np.shape(X[0]) if X else ()
    return tuple(getattr(X, "shape", ())[1:])


def is_fields(X: Any) -> bool:
    """Whether X is a stack of cubes or maps, with any channels first or last."""
    shape = example_shape(X)
    return isinstance(X, Fields) or any(a == b >= SMALLEST_GRID for a, b in pairwise(shape))


@dataclass(frozen=True)
class Convention:
    """What one channel's values are.

    Attributes:
        kind: "overdensity" for δ, and for 1 + δ or counts, which become δ. "positive" for a density
            whose mean varies, and so says something. "signed" for anything else.
        centred: whether every example has the mean zero, once it is converted.
        unit: the values' usual size, by which they are divided.
        tolerance: a mean within this many of a field's standard deviations counts as zero.
    """

    kind: str
    centred: bool
    unit: float = 1.0
    tolerance: float = LEAST_TOLERANCE

    @classmethod
    def of(cls, lows: np.ndarray, means: np.ndarray, spreads: np.ndarray) -> "Convention":
        """From the least value, the mean and the standard deviation of some examples."""
        positive = (lows >= 0) & (means > 0)
        centred = np.abs(means) <= LEAST_TOLERANCE * spreads
        offsets = np.divide(
            means, spreads, np.zeros(len(means)), where=centred & ~positive & (spreads > 0)
        )
        tolerance = max(LEAST_TOLERANCE, SCATTERS * math.sqrt(np.mean(offsets**2)))
        if positive.all() and np.ptp(means) > 1e-4 * means.mean():
            return cls("positive", False, float(np.median(means)))
        if lows.min() > -1.001 and (centred | positive).all():
            return cls("overdensity", True, tolerance=tolerance)
        if (
            lows.min() > -1.001 and lows.max() < 0 and np.abs(means).max() < 1
        ):  # parts of a larger box
            return cls("overdensity", False)
        return cls("signed", bool(centred.all()), float(np.median(spreads)) or 1.0, tolerance)

    def convert(self, values: FieldArray, name: str) -> None:
        """Bring one example to this convention in place, where that is exact."""
        mean, low = float(values.mean(dtype=float)), values.min()
        density = (low >= 0 and mean > 0) or abs(mean - 1) < 1e-3
        # On a fine grid the spread of 1 + δ dwarfs its mean, which is still no zero.
        zero = abs(mean) <= self.tolerance * values.std()
        zero = zero and not (density and self.kind == "overdensity")
        if self.kind == "positive" and zero and low < 0:
            raise InputError(
                f"{name} is an overdensity, but the model needs densities with their own mean, "
                "which δ has lost"
            )
        if self.kind == "overdensity" and not self.centred and low >= 0 and mean > 0.5:
            raise InputError(
                f"{name} is 1 + δ or counts, but the model needs δ: it learned parts of a larger "
                "box, whose mean density is unknown here"
            )
        if self.centred and not zero:
            if self.kind != "overdensity" or not density:
                needs = "δ, 1 + δ or counts" if self.kind == "overdensity" else "the mean 0"
                raise InputError(f"{name} has the mean {mean:.3g}, but the model needs {needs}")
            values /= np.float32(mean)
            values -= 1
        elif self.unit != 1:
            values /= np.float32(self.unit)

    def log(self, values: AnyArray) -> AnyArray | None:
        """The logarithm of a converted density; None if the values are none."""
        if self.kind == "signed":
            return None
        density, xp = values + float(self.kind == "overdensity"), namespace(values)
        return xp.log(xp.clip(density, FLOORS[self.kind], None, out=density), out=density)


@dataclass(frozen=True)
class Geometry:
    """The training fields' shape, and what was known of them. Scales beyond `kmax` are removed.

    The `line_of_sight` is the one that they declare or show. Cells outside the `mask` are given the
    mean density in every input, whatever they held.
    """

    grid: int
    dimensions: int
    conventions: tuple[Convention, ...]
    box: float | None = None
    scheme: str | None = None
    redshift: float | None = None
    kmax: float | None = None
    line_of_sight: int | None = None
    mask: Mask | None = None

    def __post_init__(self) -> None:
        if self.dimensions not in (2, 3):
            raise ValueError("fields have 2 or 3 dimensions")
        if self.mask and self.mask.observed.shape != (self.grid,) * self.dimensions:
            raise ValueError("the mask is of another grid")

    @classmethod
    def of(cls, fields: Fields, rows: Rows, box: float | None, kmax: float | None) -> "Geometry":
        if fields.grid < SMALLEST_GRID:
            raise InputError(f"fields need a grid of at least {SMALLEST_GRID}, not {fields.grid}")
        facts = fields.facts.with_options(Facts(box), "X")
        conventions, axis, mask = _look_at(fields[rows[:: math.ceil(len(rows) / LOOKED_AT)]])
        known = facts.box, facts.scheme, facts.redshift
        geometry = cls(fields.grid, fields.dimensions, conventions, *known, kmax, axis, mask)
        if kmax and not geometry.box:
            raise InputError("kmax needs the side of the box in Mpc/h; give it as box")
        if kmax and geometry.cut and geometry.cut < FEWEST_MODES:
            least = kmax * FEWEST_MODES / geometry.cut
            raise InputError(f"kmax must be at least {least:.3g} h/Mpc in this box, not {kmax:g}")
        geometry.admit(fields)
        return geometry

    @property
    def facts(self) -> Facts:
        return Facts(self.box, self.redshift, self.scheme, line_of_sight=self.line_of_sight)

    def symmetries(self, fields: Fields) -> Symmetries:
        """Those by which training may move these fields. A mask must stay where it is."""
        return Symmetries(homogeneous=False) if self.mask else symmetries_of(fields)

    @property
    def cut(self) -> float | None:
        """`kmax` in fundamental modes."""
        return self.kmax * self.box / (2 * math.pi) if self.kmax and self.box else None

    @property
    def shape(self) -> list[int]:
        """Of an example that `read` gives."""
        grid = cropped_grid(self.grid, self.cut) if self.cut else self.grid
        return [len(self.conventions), *[grid] * self.dimensions]

    def could_be(self, X: Any) -> bool:
        """Whether X has the axes of fields, or is one map on this grid."""
        one_map = self.dimensions == 2 and getattr(X, "shape", ()) == (self.grid,) * 2
        return one_map or is_fields(X)

    def assumptions(self, X: Any) -> tuple[str, ...]:
        """A note on what the model learned and X does not record, so that nothing can check it."""
        found = Fields.of(X, self.dimensions).facts if self.could_be(X) else Facts()
        assumed = ", ".join(self.facts.unconfirmed(found))
        note = f"These inputs do not record it, so the model assumes what it learned: {assumed}."
        return (note,) * bool(assumed)

    def admit(self, X: Any) -> Fields:
        """X as fields, if nothing that is known of them differs."""
        if not self.could_be(X):
            raise InputError("the model was fitted to fields, but X is a table")
        if not isinstance(X, Fields):
            check_dimensions(open_source(X, None, 2), self.dimensions)
        fields = Fields.of(X, self.dimensions)
        cubes = fields.ndim == 4 and fields.channels == fields.grid != len(self.conventions)
        if not len(fields):
            raise InputError("X holds no fields")
        for what, own, found in [
            ("{} dimensions", self.dimensions, 3 if cubes else fields.dimensions),
            ("{} channel(s)", len(self.conventions), fields.channels),
            ("a grid of {}", self.grid, fields.grid),
        ]:
            if own != found:
                raise InputError(f"the model needs {what.format(own)}, not {found}")
        self.facts.require(fields.facts)
        if self.line_of_sight is None and fields.line_of_sight is not None:
            raise InputError("X is in redshift space, but the model learned no line of sight")
        return fields

    def example(self) -> Fields | None:
        """One field of noise in these conventions; None if it would be large."""
        cells = (self.grid,) * self.dimensions
        if len(self.conventions) * math.prod(cells) > LARGEST_EXAMPLE:
            return None
        noise = np.random.default_rng(0).uniform(-0.5, 0.5, cells)
        noise -= noise.mean()
        channels = [own.unit * (noise + (own.kind == "positive")) for own in self.conventions]
        return Fields(np.array([channels]), dimensions=self.dimensions)

    def reading_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("grid", "dimensions", "scheme", "redshift")}

    def prepare(self, example: FieldArray, row: int) -> FieldArray:
        """An example (C, N, …), which this overwrites, in the model's convention and scales."""
        name = f"{'cube' if self.dimensions == 3 else 'map'} {row}"
        if self.mask:
            self.mask.check(example, name)
        for channel, (values, own) in enumerate(zip(example, self.conventions, strict=True)):
            seen = values[self.mask.observed] if self.mask else values
            own.convert(seen, f"channel {channel} of {name}" if len(example) > 1 else name)
            if self.mask:
                values[:] = own.kind == "positive"
                values[self.mask.observed] = seen
        return np.stack([low_pass(x, self.cut) for x in example]) if self.cut else example

    def logs(self, example: AnyArray) -> list[AnyArray | None]:
        return [own.log(x) for own, x in zip(self.conventions, example, strict=True)]

    def log_or_values(self, example: FieldArray) -> list[FieldArray]:
        """Each channel as a convolutional network sees it: its logarithm, if it is a density."""
        pairs = zip(example, self.logs(example), strict=True)
        return [values if log is None else log for values, log in pairs]


def _look_at(fields: Fields) -> tuple[tuple[Convention, ...], int | None, Mask | None]:
    """The conventions, the line of sight and the mask of a few fields.

    Each is read once, unless there is a mask, and none is kept.
    """
    sizes, steps, axis = [], [], fields.line_of_sight

    def measured(observed: Any = ...) -> Iterator[FieldArray]:
        for example in map(fields.read, range(len(fields))):
            channels = example[:, observed]
            sizes.append([(x.min(), x.mean(dtype=float), x.std(dtype=float)) for x in channels])
            if axis is None:
                steps.append(plane_steps(example))
            yield example

    if mask := Mask.of(measured()):  # its edges would pass for a direction
        sizes.clear()
        deque(measured(mask.observed), maxlen=0)
    elif len(steps) >= FEWEST_TO_SHOW:
        found = judge_steps(np.array(steps), fields)
        axis = found.line_of_sight if found.homogeneous else None
    return tuple(Convention.of(*each) for each in np.transpose(sizes, (1, 2, 0))), axis, mask
