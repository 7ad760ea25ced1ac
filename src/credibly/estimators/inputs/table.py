"""Tables: from columns of any type to a matrix of standardised numbers and indicators."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from credibly.data import Dataset
from credibly.data.fingerprints import Hashes, fingerprints
from credibly.data.tables.cells import MISSING
from credibly.data.tables.frames import as_frame
from credibly.data.tables.layout import check_names
from credibly.data.tables.table import as_names, match_names
from credibly.errors import InputError
from credibly.estimators.examples import Rows
from credibly.estimators.inputs.base import Coder, Inputs, check_room
from credibly.estimators.inputs.columns import MOST_LEVELS, Column
from credibly.estimators.inputs.compression import Compression, ridge_error
from credibly.estimators.inputs.geometry import example_shape, is_fields
from credibly.estimators.inputs.measuring import Measurements
from credibly.posterior import Array
from credibly.runtime.arrays import as_pandas
from credibly.runtime.resources import check_memory

FEWEST_COMPRESSED = 25
"""With fewer columns of numbers, a network can learn each one's noise itself."""


@dataclass(frozen=True, eq=False)
class CodedColumns(Inputs):
    """Compressed inputs, with the `coded` columns that each fold compresses anew."""

    coded: Array = field(kw_only=True)


@dataclass(frozen=True)
class TableCoder(Coder, name="table"):
    """Codes a table as its `numeric` standardised numbers, followed by 0-or-1 indicators.

    A data frame's columns are matched by name, and others in it are ignored. Constant columns and
    identifiers are left out. An unseen level sets no indicator. A `compression` may follow.
    """

    columns: tuple[Column, ...]
    named: bool
    compression: Compression | None = None

    description = "a table"

    def __post_init__(self) -> None:
        if not 0 < len(self.columns) == len(set(self.names)):
            raise ValueError("a table needs columns with distinct names")

    @classmethod
    def recognises(cls, X: Any) -> bool:
        return len(example_shape(X)) < 2 and not isinstance(X, Measurements)

    @classmethod
    def fit(cls, X: Any, y: Array, rows: Rows, options: Mapping[str, Any]) -> Inputs:
        coder = cls.of(X, rows, y)
        features = coder.transform(X)
        check_room(len(y), features.shape[1], f"{len(y):,} rows")
        return Inputs(coder, features, coder.numbers(features))

    def code(self, X: Any, device: str | None = None) -> Inputs:
        if is_fields(X):
            raise InputError("the model was fitted to a table, but X holds fields")
        X = as_pandas(X)
        features = self.transform(X)
        numbers = self.numbers(features)
        features = self.compression(features) if self.compression else features
        return Inputs(self, features, numbers, self.unseen(X))

    def compressed(self, X: Any, y: Array, rows: Rows) -> Inputs | None:
        """For many columns of numbers. Positive ones go as logarithms, if those predict better."""
        if self.numeric < max(FEWEST_COMPRESSED, 4 * y.shape[1]) or len(rows) < FEWEST_COMPRESSED:
            return None
        frame = self.select(X).iloc[rows]
        logs = replace(self, columns=tuple(c.logarithmic(frame) for c in self.columns))
        tried = [
            (coder, coder.transform(X)) for coder in ([self] if logs == self else [self, logs])
        ]
        coder, coded = min(tried, key=lambda pair: ridge_error(pair[1][rows], y[rows]))
        return coder._compressing(
            CodedColumns(coder, coded, coder.numbers(coded), coded=coded), y, rows
        )

    def refit(self, inputs: Inputs, y: Array, rows: Rows) -> Inputs:
        return self._compressing(inputs, y, rows) if isinstance(inputs, CodedColumns) else inputs

    def _compressing(self, inputs: "CodedColumns", y: Array, rows: Rows) -> Inputs:
        compression, own_features = Compression.of_columns(inputs.coded[rows], y[rows])
        features = compression(inputs.coded)
        features[rows] = own_features
        return replace(inputs, coder=replace(self, compression=compression), features=features)

    def example(self) -> Any:
        gaps = np.full((1, len(self.columns)), np.nan)
        return pd.DataFrame(gaps, columns=self.names) if self.named else gaps

    def fingerprints(self, data: Dataset) -> Hashes:
        """Of the needed columns. Codes go without their zeros, or as numbers if learned as such."""
        if not (self.named and isinstance(data.X, pd.DataFrame)):
            return data.fingerprints()
        names = [column.name for column in self.needed]
        frame = select_columns(data.X.rename(columns=str), names, data.y).copy(deep=False)
        text = as_names(data.options.get("text", ()))
        for column in self.needed:
            name, values = column.name, frame[column.name]
            if column.is_code:
                places, texts = column.spelled(values)
                levels = [None if level.lower() in MISSING else level for level in (*texts, "")]
                frame[name] = np.array(levels, object)[places]
            elif column.levels is None and values.dtype == "category" and name not in text:
                frame[name] = column.floats(values)
        return fingerprints(frame, data.y)

    def reading_options(self) -> dict[str, Any]:
        if not self.named:
            return {}
        return {
            "features": [column.name for column in self.needed],
            "text": [column.name for column in self.needed if column.levels is not None],
            "numeric": [column.name for column in self.needed if column.levels is None],
        }

    @property
    def column_count(self) -> int:
        return len(self.columns)

    @property
    def column_names(self) -> list[str]:
        return self.names if self.named else []

    @classmethod
    def of(cls, X: Any, rows: Rows, y: Array | None = None) -> "TableCoder":
        """Learn scales and levels from the given rows alone; for the targets y, see `Column`."""
        frame, named = as_frame(X)
        check_names("the table", list(frame))
        y = y[rows] if y is not None and frame.shape[1] > 1 else None
        return cls(tuple(Column.fit(name, frame[name].iloc[rows], y) for name in frame), named)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def ignored(self) -> list[str]:
        """The constant columns and the identifiers."""
        return [c.name for c in self.columns if not (c.scale or c.flags)]

    @property
    def notes(self) -> list[str]:
        """Sentences on what the model cannot see of the table."""
        full = [c.name for c in self.columns if len(c.levels or ()) == MOST_LEVELS]
        lists = {
            "Ignored, as constant or as identifiers": self.ignored,
            f"Only the {MOST_LEVELS} commonest levels are told apart in": full,
        }
        return [f"{what}: {', '.join(names)}" for what, names in lists.items() if names]

    @property
    def needed(self) -> list[Column]:
        """The columns that new data must have."""
        needed = [column for column in self.columns if column.has_gaps or not column.is_identifier]
        return needed or list(self.columns)

    @property
    def numeric(self) -> int:
        return 0 if self.compression else self.number_count

    @property
    def number_count(self) -> int:
        return sum(column.scale > 0 for column in self.columns)

    def transform(self, X: Any) -> Array:
        """A finite matrix (n, p), with p ≥ 1."""
        frame, start = self.select(X), self.number_count
        width = start + sum(column.flags for column in self.columns)
        check_memory(16 * len(frame) * width, f"coding {len(frame):,} rows as {width:,} numbers")
        coded = np.zeros((len(frame), max(width, 1)))
        if numbers := [c.number(frame[c.name]) for c in self.columns if c.scale]:
            coded[:, :start] = np.transpose(numbers)
        for column in (column for column in self.columns if column.flags):
            flag = column.flag(frame[column.name])
            rows = np.flatnonzero(flag >= 0)
            coded[rows, start + flag[rows]] = 1
            start += column.flags
        return coded

    def numbers(self, features: Array) -> Array:
        """The features that are no indicators; a column of zeros, if there are none."""
        return (
            features[:, : self.number_count] if self.number_count else np.zeros((len(features), 1))
        )

    def unseen(self, X: Any) -> NDArray[np.bool_]:
        """Which rows (n,) have a value of a kind that training never had: see `Column.unseen`."""
        frame = self.select(X)
        return np.any([column.unseen(frame[column.name]) for column in self.needed], axis=0)

    def select(self, X: Any) -> pd.DataFrame:
        """The columns that are `needed`, under their names."""
        frame, named = as_frame(X)
        if self.named and named:
            return select_columns(frame, [column.name for column in self.needed], self.names)
        if frame.shape[1] != len(self.columns):
            raise InputError(
                f"X has {frame.shape[1]} features, but credibly is expecting "
                f"{len(self.columns)} features as input"
            )
        return frame.set_axis(self.names, axis=1)


def select_columns(
    frame: pd.DataFrame, names: list[str], others: Iterable[str] = ()
) -> pd.DataFrame:
    """The columns of these names, in whatever case, unless one of the `others` may be meant."""
    if any(name not in frame for name in names):
        matched = match_names([*names, *others], frame.columns)
        frame = frame.rename(columns={own: name for name, own in matched.items()})
    if absent := [name for name in names if name not in frame]:
        raise InputError(f"the model needs the column {absent[0]!r}, which is not in the data")
    return frame[names]
