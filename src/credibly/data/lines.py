"""A text file, which may be compressed, in checked blocks of whole lines."""

import bz2
import gzip
import io
import lzma
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from credibly.data.table_limits import LONGEST_LINE
from credibly.errors import InputError

COMPRESSED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BLOCK = 2**18  # characters; fewer than a line may have, so only a block's last can be too long
_FIRST_ACCENT = "\N{COMBINING GRAVE ACCENT}".encode()[0]  # text below it is in its normal form


class Block(NamedTuple):
    text: bytes  # UTF-8 with composed accents, in which "\n" ends every line
    last_line: int


def read_blocks(path: Path) -> Iterator[Block]:
    line = 0
    with _opened(path) as file:
        while text := file.read(_BLOCK) + file.readline(LONGEST_LINE + 2):
            if (nul := text.find("\0")) >= 0:
                line += text.count("\n", 0, nul) + 1
                raise InputError(f"{path}, line {line} holds a NUL byte; save it as 'CSV UTF-8'")
            text += "" if text.endswith("\n") else "\n"
            octets = np.frombuffer(encoded := text.encode(), np.uint8)
            line += int(np.count_nonzero(octets == ord("\n")))
            if len(text) - text.rfind("\n", 0, -1) - 2 > LONGEST_LINE:
                raise InputError(
                    f"{path}, line {line} is past the limit of {LONGEST_LINE:,} characters"
                )
            if octets.max() >= _FIRST_ACCENT:
                encoded = unicodedata.normalize("NFC", text).encode()
            yield Block(encoded, line)


def lines_of(texts: Iterable[bytes]) -> Iterator[str]:
    for text in texts:
        yield from map(bytes.decode, io.BytesIO(text))


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    try:
        with COMPRESSED.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {cause}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save the table as 'CSV UTF-8'") from error
