"""The one way to write a file: whole or not at all, and never over an input."""

import errno
import os
import re
import shutil
import socket
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from credibly.errors import InputError

PathLike = str | os.PathLike[str]

RESULT_SUFFIXES = (".credibly", ".safetensors", ".csv", ".tsv", ".parquet", ".xlsx")
"""Models and predictions may be kept inside a suite. Any other file there counts as its data."""
DRAFT = re.compile(r"\.draft-(?P<host>[0-9a-f]{8})-(?P<process>\d{1,9})-[0-9a-f]{12}(\..*)?")
ABANDONED_SECONDS = 24 * 3600
"""Another machine's processes cannot be seen, so its drafts go when they are this old."""


@contextmanager
def writing(path: PathLike) -> Iterator[Path]:
    """Yield a hidden neighbour of `path`, of its suffix, to replace it if the block ends well."""
    with _draft_of(path := Path(path)) as draft:
        yield draft
        _finish(draft, path)
        draft.replace(path)


def write_together(contents: Mapping[Path, bytes], old: Iterable[Path]) -> None:
    """Put a set of files in place of the `old` ones, so that no kill leaves some of each.

    Once all are on the disk the old ones go, and then the new take their names, each in order.
    """
    with ExitStack() as stack:
        drafts = {}
        for path, content in contents.items():
            drafts[path] = stack.enter_context(_draft_of(path))
            drafts[path].write_bytes(content)
            _finish(drafts[path], path)
        for path in old:
            path.unlink()
        for path, draft in drafts.items():
            draft.replace(path)


def clear_drafts(folder: Path) -> None:
    """Remove the drafts that killed processes left in a folder. Those being written stay."""
    import psutil

    for draft in folder.glob(".draft-*"):
        if owner := DRAFT.fullmatch(draft.name):
            with suppress(OSError):  # it has just gone, or is another user's
                dead = owner["host"] == _host() and not psutil.pid_exists(int(owner["process"]))
                if dead or time.time() - draft.stat().st_mtime > ABANDONED_SECONDS:
                    draft.unlink()


@contextmanager
def exclusive(output: PathLike, lock: Path) -> Iterator[None]:
    """Keep other runs from `output` by locking the file `lock`. The lock dies with the process."""
    import filelock

    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
        held = filelock.FileLock(lock).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another run is writing to {output}") from None
    except OSError as error:
        raise InputError(f"cannot use {lock.parent} as a folder: {error.strerror}") from None
    with held:
        yield


def check_output(output: PathLike, *inputs: PathLike | None) -> None:
    """Refuse an output file that is a folder or an input, before any work is spent on it.

    Files are compared by identity, so no link, and no other spelling of a name, hides an input.
    """
    path = Path(output)
    _refuse_special(path)
    if not path.exists():
        return
    result = path.resolve().suffix.lower() in RESULT_SUFFIXES
    for source in (Path(source) for source in inputs if source):
        files = _files_under(source) if source.is_dir() and not result else [source]
        if any(file.exists() and path.samefile(file) for file in files):
            raise InputError(f"{output} is an input; choose another output")


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """A new name beside `path`, which the block's end frees. An error about it names `path`."""
    _refuse_special(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    clear_drafts(path.parent)
    draft = path.with_name(f".draft-{_host()}-{os.getpid()}-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield draft
    except OSError as error:
        if error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _finish(draft: Path, path: Path) -> None:
    """See that the draft is whole and on the disk, and give it the old file's permissions."""
    with draft.open("r+b") as written:
        os.fsync(written.fileno())
    if path.suffix == ".npy":
        _check_array(draft)
    with suppress(OSError):  # there is no old file, or the file system has no permissions
        shutil.copymode(path, draft)


def _check_array(draft: Path) -> None:
    """`np.save` raises nothing if the disk fills during its last few kilobytes."""
    import numpy as np

    try:
        np.lib.format.open_memmap(draft, "r")
    except ValueError:
        raise OSError(errno.ENOSPC, "the array was cut short; is the disk full?") from None


def _files_under(folder: Path) -> Iterator[Path]:
    """Also those in linked folders, each of which is entered once."""
    seen = {folder.resolve()}
    for parent, folders, names in os.walk(folder, followlinks=True):
        places = {Path(parent, name).resolve(): name for name in folders}
        folders[:] = [name for place, name in places.items() if place not in seen]
        seen.update(places)
        yield from (Path(parent, name) for name in names)


def _refuse_special(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    # /dev/stdout passes for a file when it is redirected to one.
    if path.absolute().parent == Path("/dev") or (path.exists() and not path.is_file()):
        raise InputError(f"{path} is a device or a pipe; name a file to write")


def _host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"
