"""How one column of a table becomes a standardised number, or indicators."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from credibly.data.groups import is_identifier
from credibly.data.tables.cells import MISSING
from credibly.data.tables.columns import type_column, unpadded
from credibly.data.tables.frames import as_levels, float_values, numbers_or_dates, unit_of
from credibly.data.tables.layout import MOST_CATEGORIES
from credibly.errors import InputError
from credibly.estimators.examples import Rows
from credibly.estimators.scaling import deviation, robust_scale
from credibly.posterior import Array

MOST_LEVELS = 256
"""A category gets an indicator for each of this many commonest levels; the rest share none."""

MOST_REMEMBERED = 10_000
"""With more levels than this, a new one is no news."""

NEW_LEVELS = 0.01
"""Nor is it where more than this share of rows had a level of their own, which by Good and Turing
is how often a familiar row brings a new one."""

LINEAR_UP_TO = 4.0
"""Beyond this many standard deviations a feature grows logarithmically, which tames outliers."""

HEAPED = 0.1
"""A quarter of a Gaussian's sizes are below 0.32 of its standard deviation, and of an exponential's
0.29. A log-normal of σ = 1.5 has 0.08."""

LARGEST = 12.0
"""There it stops, some 3,000 standard deviations out, or a stray 1e30 would derail a network."""


@dataclass(frozen=True)
class Column:
    """How to code one column. Text has `levels`; a constant number has the `scale` 0.

    `rare` lists the levels that training had besides `levels`; it is None where new ones are usual.
    Both hold hashes, so that a model carries no cell's text. The levels of a column that `is_code`
    match with or without their leading zeros. `has_zone` is None where it is not known. Numbers
    over many decades have a `knee`, and `centre` and `scale` are then those of asinh(x / knee).
    """

    name: str
    levels: list[str] | None = None
    centre: float = 0.0
    scale: float = 0.0
    has_gaps: bool = False
    is_date: bool = False
    rare: list[str] | None = None
    is_empty: bool = False
    is_identifier: bool = False
    is_code: bool = False
    has_zone: bool | None = None
    unit: str | None = None
    knee: float = 0.0

    @classmethod
    def fit(cls, name: str, values: pd.Series, y: Array | None = None) -> "Column":
        """The targets y (n, d) serve only to tell a row counter that would give them away."""
        if (column := numbers_or_dates(values)) is None:
            return cls._of_text(name, values, y)
        numbers, is_date = float_values(column), column.dtype.kind == "M"
        if not is_date and is_identifier(name, numbers, y):
            return cls(name, is_identifier=True)
        gaps = np.isnan(numbers)
        knee = 0.0 if is_date else _knee(numbers[~gaps])
        centre, scale = robust_scale(_bent(numbers[~gaps], knee))
        fitted = cls(
            name, None, centre, scale, bool(gaps.any()), is_date, is_empty=bool(gaps.all())
        )
        has_zone = column.dt.tz is not None if is_date else None
        return replace(fitted, has_zone=has_zone, unit=unit_of(values, column), knee=knee)

    @classmethod
    def _of_text(cls, name: str, values: pd.Series, y: Array | None) -> "Column":
        codes, texts = as_levels(values)
        digits = np.fromiter(map(str.isdecimal, texts), bool)
        if digits.all() and is_identifier(name, np.append(texts.astype(float), np.nan)[codes], y):
            return cls(name, [], is_identifier=True)
        counts = np.bincount(codes[codes >= 0], minlength=len(texts))
        repeats = counts > 1  # a level seen once, such as an identifier, could only be memorised
        if repeats.sum() > MOST_CATEGORIES:
            raise InputError(
                f"the column {name!r} is past the limit of {MOST_CATEGORIES:,} categories; "
                "drop it, or split by it as a group"
            )
        is_open = bool((~repeats).sum() > max(1, NEW_LEVELS * len(values)))
        closed = not is_open and len(texts) <= MOST_REMEMBERED
        kept = repeats | closed
        ranked = [text for _, text in sorted(zip(-counts[kept], texts[kept], strict=True))]
        is_code = bool(digits.any()) and len(set(map(unpadded, texts))) == len(texts)
        ranked = hash_levels(ranked, is_code)
        levels = ranked[: min(repeats.sum(), MOST_LEVELS)]
        rare, gaps = ranked[len(levels) :] if closed else None, bool((codes < 0).any())
        column = cls(name, levels, has_gaps=gaps, rare=rare, is_identifier=is_open and not levels)
        return replace(column, is_code=is_code)

    def logarithmic(self, frame: pd.DataFrame) -> "Column":
        """The same column coded by its logarithm, if it holds positive numbers in this frame."""
        if not self.scale or self.is_date:
            return self
        numbers = self.floats(frame[self.name])
        numbers = numbers[~np.isnan(numbers)]
        if numbers.min() <= 0:
            return self
        knee = float(numbers.min()) / 100
        centre, scale = robust_scale(_bent(numbers, knee))
        return replace(self, knee=knee, centre=centre, scale=scale) if scale else self

    @property
    def flags(self) -> int:
        """How many indicators it has: one for gaps, and then one for each level."""
        return self.has_gaps + len(self.levels or ())

    def floats(self, values: pd.Series) -> Array:
        """The values (n,) of numbers or dates, with NaN for a gap, if they mean what they did."""
        if values.dtype.kind in "cM" and not self.is_date:
            kind = "dates" if values.dtype.kind == "M" else "complex data"
            raise InputError(
                f"the column {self.name!r} holds {kind}, but the model learned numbers"
            )
        values = values.astype(object) if isinstance(values.dtype, pd.CategoricalDtype) else values
        column = type_column(values, numeric=not self.is_date)
        if self.is_date and column.notna().any():
            if column.dtype.kind != "M":
                raise InputError(f"the column {self.name!r} must hold dates, such as ISO 8601's")
            if self.has_zone == (column.dt.tz is None):
                learned, given = ("with", "have none") if self.has_zone else ("without", "have one")
                raise InputError(
                    f"the model learned the times in {self.name!r} {learned} a time zone, but "
                    f"these {given}; give them alike, as with tz_localize"
                )
        if self.unit and (unit := unit_of(values, column)) not in (None, self.unit):
            raise InputError(f"the model learned {self.name!r} in {self.unit}, not in {unit}")
        numbers = float_values(column)
        if self.unit == "%" and unit_of(values, column) is None and self._are_percents(numbers):
            raise InputError(
                f"the model learned {self.name!r} in %, and these look like percentages without "
                "the sign; write 31.8 as 31.8% or 0.318"
            )
        return numbers

    def _are_percents(self, numbers: Array) -> bool:
        """Whether most numbers are far beyond the learned fractions, but near 100 times those."""
        far = 3 * LINEAR_UP_TO * self.scale
        as_given, divided = (
            np.abs(_bent(numbers / unit, self.knee) - self.centre) for unit in (1, 100)
        )
        return 2 * ((as_given > far) & (divided < far)).sum() > np.isfinite(numbers).sum()

    def number(self, values: pd.Series) -> Array:
        """The standardised values (n,), with the centre for a gap."""
        z = (_bent(self.floats(values), self.knee) - self.centre) / self.scale
        z[np.isnan(z)] = 0
        far = np.abs(z) > LINEAR_UP_TO
        beyond = np.minimum(np.log1p(np.abs(z[far]) - LINEAR_UP_TO), LARGEST - LINEAR_UP_TO)
        z[far] = np.sign(z[far]) * (LINEAR_UP_TO + beyond)
        return z

    def original(self, coded: Array) -> Array:
        """Invert `number`."""
        inner = np.clip(coded, -LINEAR_UP_TO, LINEAR_UP_TO)
        x = self.centre + self.scale * (inner + np.sign(coded) * np.expm1(np.abs(coded - inner)))
        return self.knee * np.sinh(x) if self.knee else x

    def flag(self, values: pd.Series) -> Rows:
        """Which of its indicators each value (n,) sets, or -1 for none."""
        if self.levels is None:
            return np.where(self._gaps(values) & self.has_gaps, 0, -1)
        codes, gaps = self._find(self.levels, values)
        return np.select([gaps & self.has_gaps, codes >= 0], [0, codes + self.has_gaps], -1)

    def unseen(self, values: pd.Series) -> NDArray[np.bool_]:
        """Which values (n,) are a level or a gap that training never had, or break a constant."""
        if self.is_identifier:
            return np.zeros(len(values), bool)
        if self.levels is not None:
            codes, gaps = self._find(self.levels + (self.rare or []), values)
            return np.where(gaps, not self.has_gaps, (codes < 0) & (self.rare is not None))
        gaps, new = self._gaps(values), np.zeros(len(values), bool)
        if not self.scale:
            new[:] = True
            with suppress(InputError):  # a constant is not needed, so it may hold anything now
                new = self.is_empty | (deviation(self.floats(values), self.centre) != 0)
        return np.where(gaps, not self.has_gaps, new)

    def spelled(self, values: pd.Series) -> tuple[Rows, list[str]]:
        """Each value's place among some texts, or -1 for a gap; and those, as they are matched."""
        codes, texts = as_levels(values)
        return codes, list(map(unpadded, texts) if self.is_code else texts)

    def _gaps(self, values: pd.Series) -> NDArray[np.bool_]:
        """Of a column of numbers or dates, in which text such as "NA" is a gap too."""
        if values.dtype.kind not in "OU":
            return values.isna().to_numpy()
        return np.isnan(self.floats(values)) if self.scale else self._find([], values)[1]

    def _find(self, levels: list[str], values: pd.Series) -> tuple[Rows, NDArray[np.bool_]]:
        """Each value's place among the levels, or -1; and which values are gaps."""
        codes, texts = self.spelled(values)
        hashes = pd.Index(hash_levels(texts), dtype=object)
        places = pd.Index(levels, dtype=object).get_indexer(hashes)
        # A file spells a gap "NA", which pandas may have read as one in training.
        gaps = np.array([text.lower() in MISSING for text in texts], bool) & (places < 0)
        return np.append(places, -1)[codes], np.append(gaps, True)[codes]


def _knee(numbers: Array) -> float:
    """Where a logarithm should begin, if a linear scale would heap the small values; else 0.

    It would if a quarter of the sizes are below `HEAPED` of the standard deviation.
    """
    sizes = np.abs(numbers[numbers != 0])
    if len(np.unique(sizes[:10_000])) < 10:
        return 0.0
    least, quarter = np.quantile(sizes, [0.02, 0.25])
    return float(least) if quarter < HEAPED * robust_scale(numbers[numbers != 0])[1] else 0.0


def _bent(numbers: Array, knee: float) -> Array:
    return np.arcsinh(numbers / knee) if knee else numbers


def hash_levels(texts: Iterable[str], is_code: bool = False) -> list[str]:
    """64 bits of each text's SHA-256, in hexadecimal. A code's leading zeros do not count."""
    texts = map(unpadded, texts) if is_code else texts
    return [hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16] for text in texts]
