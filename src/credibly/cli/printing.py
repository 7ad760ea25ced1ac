"""What the commands print."""

import re
import shutil
import sys
import textwrap
from collections.abc import Iterable

import typer

RULE = re.compile(r"^-[- ]*$", re.MULTILINE)
"""The line under a table's header."""


def say(items: Iterable[object]) -> None:
    """Print each item. A terminal gets sentences wrapped between words, and a pipe whole lines."""
    for text in map(str, items):
        typer.echo(wrapped(text, shutil.get_terminal_size().columns) if _on_terminal() else text)


def wrapped(text: str, width: int) -> str:
    """Tables stay as they are, and so does a word, such as a path, that is longer than a line."""
    return "\n\n".join(
        block if RULE.search(block) else "\n".join(_fill(line, width) for line in block.split("\n"))
        for block in text.split("\n\n")
    )


def _fill(line: str, width: int) -> str:
    hanging = "    " if line.startswith(" ") else ""
    return textwrap.fill(
        line, width, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
    )


def _on_terminal() -> bool:
    return sys.stdout is not None and sys.stdout.isatty()
