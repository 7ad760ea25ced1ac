"""A sheet of an Excel or OpenDocument workbook."""

import unicodedata
import zipfile
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from credibly.data.capacity import check_memory
from credibly.data.cells import TEXT, spell
from credibly.data.layout import SAMPLE, Row, Sheet, find_header, lay_out, span
from credibly.data.table_limits import check_size
from credibly.errors import InputError


def read_workbook(path: Path, name: str | None) -> Sheet:
    """The sheet of this name, or else the only visible one that holds anything."""
    try:
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:  # .xls is no archive
            check_memory(2 * sum(part.file_size for part in archive.infolist()), f"reading {path}")
        with CalamineWorkbook.from_path(path) as book:
            values, top = _values(path, _choose(path, book, name))
    except (CalamineError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"cannot read {path} as a workbook: {cause}") from error
    cells = np.frompyfunc(spell, 1, 1)(values)
    typical = list(islice(filter(span, map(list, cells)), SAMPLE))
    header = find_header(path, map(Row, count(top + 1), map(list, cells)), typical)
    columns = [pa.array(column, TEXT) for column in cells[header.line - top :].T]
    sheet = lay_out(path, header, columns, np.arange(header.line, top + len(cells)) + 1)
    body = values[sheet.lines - top - 1]
    return sheet._replace(columns=[pd.Series(column, dtype=object) for column in body.T])


def _choose(path: Path, book: CalamineWorkbook, name: str | None) -> CalamineSheet:
    def load(name: str) -> CalamineSheet:
        return book.get_sheet_by_name(name, load_merged_cells=_has_merges(path))

    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if name is not None:
        if name not in (names := [sheet.name for sheet in sheets]):
            raise InputError(f"{path} has no sheet {name!r}; it has {_listed(names)}")
        return load(name)
    names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if len(names) > 1:
        names = [name for name in names if load(name).height]
    if len(names) > 1:
        raise InputError(f"{path} has the sheets {_listed(names)}; choose with sheet (--sheet)")
    if not names:
        raise InputError(f"{path} holds no data rows")
    return load(names[0])


def _values(path: Path, sheet: CalamineSheet) -> tuple[Any, int]:
    """The cells of the used area, and the number of empty rows above it."""
    if not sheet.height or sheet.start is None:
        raise InputError(f"{path} holds no data rows in the sheet {sheet.name!r}")
    check_size(path, sheet.height, sheet.width, 30 * sheet.height * sheet.width)
    values = np.array(sheet.to_python(preserve_errors=True), dtype=object)
    values, (top, left) = np.frompyfunc(_plain, 1, 1)(values), sheet.start
    for (first, column), (last, right) in sheet.merged_cell_ranges if _has_merges(path) else ():
        # A cell merged downwards shows its value in each of its rows.
        if column == right and 0 <= first - top < len(values) and 0 <= column - left < sheet.width:
            values[first - top : last - top + 1, column - left] = values[first - top, column - left]
    return values, top


def _plain(value: Any) -> Any:
    value = value.value if isinstance(value, CellError) else value
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def _has_merges(path: Path) -> bool:
    return path.suffix.lower() != ".ods"


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))
