"""Sentences as a terminal shows them best. A pipe gets whole lines."""

import shutil
import sys
import textwrap


def columns() -> int | None:
    """The width of the terminal that is printed to, if there is one."""
    return shutil.get_terminal_size().columns if sys.stdout and sys.stdout.isatty() else None


def filled(line: str, width: int | None, indent: bool) -> str:
    """Wrapped between words. A word, such as a path, that is longer than a line stays whole."""
    if width is None:
        return line
    hanging = "    " * indent
    return textwrap.fill(
        line, width, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
    )
