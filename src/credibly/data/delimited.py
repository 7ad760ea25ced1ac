"""Delimited text to columns of cells.

Arrow splits every file. It takes only the standard form, RFC 4180, so a body with runs of blanks,
loose quotes or rows of uneven width is first rewritten in that form, or refused by line.
"""

import csv
import io
from array import array
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice, tee
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from credibly.data.cells import TEXT, Cells
from credibly.data.dialect import find_separator, read_rows
from credibly.data.layout import (
    SAMPLE,
    Header,
    Lines,
    Row,
    Sheet,
    commonest,
    find_header,
    is_content,
    lay_out,
    span,
)
from credibly.data.lines import lines_of, read_blocks
from credibly.data.table_limits import check_size
from credibly.errors import InputError

_BLOCK = 2**24  # bytes that Arrow splits at once, and so the most in a row
_QUOTE, _BREAK = b'"\n'


def read_delimited(path: Path, decimal: str | None = None, bare: bool = False) -> Sheet:
    """Split a CSV, TSV or whitespace-separated file. Every row must match the header's width.

    A `bare` file of numbers need not have a header.
    """
    text, separator, typical = _read(path, decimal)
    rows = read_rows(path, lines_of([text]), separator)
    header = find_header(path, rows, typical, separator, optional=bare)
    return lay_out(path, header, *_body(path, text, separator, header), separator)


def _read(path: Path, decimal: str | None) -> tuple[bytes, str, list[list[str]]]:
    """The text, its separator and some typical rows. It stops once the text proves too large."""
    first, every = tee(read_blocks(path))
    sample = islice(filter(is_content, lines_of(block.text for block in first)), SAMPLE)
    separator, rows = find_separator(path, list(sample), decimal)
    typical = list(filter(span, rows))
    text, width = io.BytesIO(), commonest(map(len, typical))
    del first, sample  # or `tee` would keep every block for them
    for block in every:
        text.write(block.text)
        check_size(path, block.last_line - 1, width, text.tell())
    return text.getvalue(), separator, typical


def _body(path: Path, text: bytes, separator: str, header: Header) -> tuple[list[Cells], Lines]:
    """The columns below the header, and the line on which each row ends."""
    breaks = np.flatnonzero(np.frombuffer(text, np.uint8) == _BREAK)[header.line - 1 :]
    body, width = memoryview(text)[breaks[0] :], len(header.names)
    if header.line and (lines := _standard_lines(body, breaks - breaks[0], separator)) is not None:
        with suppress(pa.ArrowInvalid):  # a row has another width
            return _split(body, separator, width), header.line + lines
    rows = read_rows(path, islice(lines_of([text]), header.line, None), separator, header.line)
    body, lines = _standardised(path, rows, header)
    try:
        return _split(body, ",", width), lines
    except pa.ArrowInvalid as error:
        raise InputError(f"{path} has a row past the limit of {_BLOCK >> 20} MB") from error


def _standard_lines(body: memoryview, breaks: Lines, separator: str) -> Lines | None:
    """On which lines the rows end, if all quotes enclose whole cells and no cell is overlong."""
    octets = np.frombuffer(body, np.uint8)
    quotes = np.flatnonzero(octets == _QUOTE)
    if separator == " " or len(quotes) % 2:
        return None
    for outside in (octets[quotes[::2] - 1], octets[quotes[1::2] + 1]):
        if ((outside != ord(separator)) & (outside != _BREAK) & (outside != _QUOTE)).any():
            return None
    lines = np.flatnonzero(np.searchsorted(quotes, breaks) % 2 == 0)
    return lines[1:] if np.diff(breaks[lines]).max(initial=0) <= csv.field_size_limit() else None


def _standardised(path: Path, rows: Iterable[Row], header: Header) -> tuple[memoryview, Lines]:
    """The rows between commas and as wide as the header, and the lines that they came from."""
    width, named = len(header.names), span(header.names)
    text, lines = io.TextIOWrapper(io.BytesIO(), "utf-8", newline=""), array("q")
    write = csv.writer(text, lineterminator="\n").writerow
    write([])
    for line, cells in rows:
        if len(cells) != width:
            if span(cells) and not len(cells) >= named >= span(cells):  # not just trailing ones
                first = f"the header on line {header.line}" if header.line else "line 1"
                raise InputError(
                    f"{path}, line {line} has {len(cells)} field(s), but {first} has {width}"
                )
            cells = (cells + [""] * width)[:width]
        write(cells)
        lines.append(line)
    return text.detach().getbuffer(), np.array(lines, np.intp)


def _split(body: memoryview, separator: str, width: int) -> list[Cells]:
    """The columns of standard text, whose first line is empty."""
    names = list(map(str, range(width)))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
        ),
        pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, TEXT)),
    )
    return [column.chunk(0)[1:] for column in table.combine_chunks().columns]
