"""A table as a `Dataset`: which columns are inputs, targets, identifiers, groups and times."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from credibly.data.dataset import Dataset
from credibly.data.fingerprints import fingerprints
from credibly.data.groups import grouping_identifier, groups_by_truth, names_subjects
from credibly.data.tables.columns import unpadded
from credibly.data.tables.frames import float_values
from credibly.data.tables.table import Names, Table, as_names
from credibly.errors import InputError


def read_records(
    path: Path,
    targets: list[str],
    *,
    features: Names | None = None,
    drop: Names = (),
    text: Names = (),
    numeric: Names = (),
    id: Names = (),
    optional_id: Names = (),
    reserved: Names = (),
    group: str | None = None,
    time: str | None = None,
    censored: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
) -> Dataset:
    """Read the examples in a table. Rows that lack a target are left out.

    Args:
        features: the inputs; by default every named column that has no other part. Where they
            are given, as a model gives them, the table may spell names as `match_names` allows.
        drop: columns to leave out.
        text: columns that are categories, even if they look like numbers.
        numeric: columns that are quantities, even if zeros pad them like codes.
        id: identifier columns, which `labels` keeps as they are written. One that repeats is the
            `group`, unless that or `time` is given. So is an undeclared one like `patient_id`.
        optional_id: more of those, which the table may lack.
        reserved: a model's other names, whose columns must not stand in for those asked for.
        group: rows with one value in this column stay on one side of every split.
        time: the rows that are latest by this column test, and those before them validate.
        censored: a column that is 1 or true where the true value is at least the target, and −1
            where it is at most that. Or COLUMN=VALUE, such as "died=0", for the first.
        sheet, decimal, dayfirst: see `Table`.
    """
    if group is not None and time is not None:
        raise InputError("split either by group or by time, not by both")
    table = Table(path, sheet=sheet, decimal=decimal, dayfirst=dayfirst)
    marks, _, mark = (
        (censored or "").partition("=") if censored not in table.names else (censored, "", "")
    )
    if features is not None:
        lists = (targets, features, drop, text, numeric, id, optional_id, reserved)
        table.adopt_names([*chain(*map(as_names, lists)), *filter(None, (group, time, marks))])

    # Give each column its part.
    drop, id = table.require([*as_names(drop), *filter(None, [marks])]), table.require(id)
    id += [name for name in as_names(optional_id) if name in table.names and name not in id]
    no_inputs = {*table.require(targets), *drop}
    infers_group = bool(targets) and group is None and time is None
    if group in as_names(optional_id) and group not in id:
        group = None
    if infers_group:
        declared = {*targets, *id, *chain(*map(as_names, (features or (), text, numeric)))}
        others = [name for name in table.names if name not in declared]
        id += [name for name in others if _holds_subjects(table, name)]
    if features is None:
        features = _other_columns(table, {*no_inputs, *id, group, time})
    features = table.require(features)
    for name in targets:
        if name in features or name in drop:
            raise InputError(f"{name!r} is a target, so it cannot be a feature or be dropped")
    features = [name for name in features if name not in no_inputs]
    if not features:
        raise InputError(f"{path} has no column left to predict from")

    # Read them.
    y = table.frame(targets, numeric=targets)
    rows = _rows_with_targets(table, y)
    X = table.inputs(features, text, numeric)
    table.note_units(X, y)
    data = Dataset(X, y, "table", np.arange(len(y)) + 1, labels=table.text(id) if id else None)
    if marks:
        data = replace(data, censored=_censoring(table, marks, mark, rows))
    if len(rows) < len(data):
        data = data.subset(rows)

    # Find what a split must follow.
    if infers_group and data.labels is not None:
        group = grouping_identifier(data.labels, data.y)
        if group is not None:
            table.notes.append(
                f"The identifier {group!r} repeats, so its rows are split and scored as groups. "
                "To learn from it as a category, name it in text (--text) and not in id."
            )
    data = replace(data, notes=tuple(table.notes))
    if time is not None:
        return replace(data, times=_times(table, time, rows))
    if group is not None:
        labels = table.text(group).iloc[rows]
        if group not in id:
            table.complete(labels, "group")
        return replace(data, groups=_group_hashes(labels[group], data), options={"group": group})
    if groups_by_truth(data.y.to_numpy()) is not None:
        note = "Rows share their targets by design, so they are split and scored as groups."
        groups = fingerprints(data.y[[]], data.y).view(np.intp)
        return replace(data, groups=groups, notes=(*data.notes, note))
    return data


def _holds_subjects(table: Table, name: str) -> bool:
    return names_subjects(name, lambda: table.text(name)[name])


def _other_columns(table: Table, taken: set[str | None]) -> list[str]:
    """The named columns that are not `taken`. Those without a name get a note."""
    for name in table.unnamed:
        if name not in taken:
            table.notes.append(f"Left out {name!r}, a column with no name in the header.")
    return [name for name in table.names if name not in taken and name not in table.unnamed]


def _rows_with_targets(table: Table, y: pd.DataFrame) -> NDArray[np.intp]:
    """The positions of the rows that have every target. Any others get a note."""
    missing = np.isnan(y.to_numpy(float))
    lacking, names = missing.any(axis=1), " or ".join(map(repr, y.columns[missing.any(axis=0)]))
    if lacking.all():
        raise InputError(f"{table.path}: the target {names} is missing in every row")
    if lacking.any():
        table.notes.append(
            f"Left out {lacking.sum()} of {len(y)} rows, in which the target {names} is missing; "
            f"the first is row {lacking.argmax() + 1}."
        )
    return np.flatnonzero(~lacking)


def _censoring(table: Table, name: str, mark: str, rows: NDArray[np.intp]) -> NDArray[np.float64]:
    """1, −1 or 0 for every row of the table. The `rows` that are used must have a value."""
    cells = table.text(name)
    table.complete(cells.iloc[rows], "censoring")
    if mark:
        is_marked = (
            cells[name].map(lambda cell: unpadded(str(cell)).lower())
            == unpadded(mark.strip()).lower()
        )
        if not is_marked.any():
            table.notes.append(f"No row has {name} = {mark}, so none is censored.")
        return is_marked.to_numpy(float)
    sides = table.frame(name)[name]
    if not sides.iloc[rows].isin([-1, 0, 1]).all():
        raise InputError(
            f"{table.path}: {name!r} must hold 1 or true for a censored row, and else 0 or false; "
            f"or name the value that marks one, as {name}=VALUE"
        )
    return sides.to_numpy(float)


def _group_hashes(labels: pd.Series, data: Dataset) -> NDArray[np.intp]:
    """A number that a label has in every file, even where a spreadsheet has made 7 of 007.

    A row without a label is a group of its own.
    """
    codes, distinct = labels.factorize()
    plain = pd.DataFrame({"group": distinct.map(unpadded)})
    groups = fingerprints(plain, plain[[]])[codes]
    groups[codes < 0] = data.subset(codes < 0).fingerprints()
    return groups.view(np.intp)


def _times(table: Table, name: str, rows: NDArray[np.intp]) -> NDArray[np.float64]:
    """Numbers as they are, and dates as seconds since 1970."""
    values = table.complete(table.frame(name).iloc[rows], "time")[name]
    if values.dtype.kind not in "fM":
        raise InputError(
            f"{table.path}: the time {name!r} must be numbers or dates, not text like {values[0]!r}"
        )
    return float_values(values)
