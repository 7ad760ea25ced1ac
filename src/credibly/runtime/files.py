"""The one way to write a file: whole or not at all, and never at the cost of another.

An output's name is resolved first, so the checks and the write mean the same file. Its contents go
to a draft beside that file, and the draft then takes its name in one step.
"""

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
from typing import Literal

from credibly.errors import InputError

PathLike = str | os.PathLike[str]
Kind = Literal[
    "model", "checkpoint", "table", "cube", "array", "file of multipoles", "file of arrays"
]

PARQUET_SUFFIXES = (".parquet", ".pq")
TABLE_SUFFIXES = (".csv", ".tsv", *PARQUET_SUFFIXES)
RESULT_SUFFIXES = (".credibly", ".safetensors", ".xlsx", *TABLE_SUFFIXES)
"""Models and predictions may be kept inside a suite. Any other file there counts as its data."""
DEVICE_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))

NPY_MAGIC = b"\x93NUMPY"
SIGNATURES: dict[Kind, bytes] = {
    # safetensors: eight bytes of length, then JSON. Our own metadata lies under the key named here.
    "model": rb'.{8}\{.*?"__metadata__".{,999}?"credibly"\s*:',
    "checkpoint": rb'.{8}\{.*?"__metadata__".{,999}?"credibly checkpoint"\s*:',
    "cube": NPY_MAGIC + rb".{,99}'shape': \((\d+), \1, \1\)",
    "array": NPY_MAGIC,
    "file of multipoles": rb"# Multipoles in a periodic box|PK\x03\x04.{26}edges\.npy",
    "file of arrays": rb"\x89HDF|PK\x03\x04.{26}[^\0]+?\.npy",  # HDF5 or .npz
    "table": rb"PAR1|[^\n]*_mean,[^\n]*_std,",  # Parquet, or the header of our predictions
}
"""How each kind of file begins. The first that matches counts."""
SIGNATURE_BYTES = 2**16
"""Enough for the start of a model's metadata, or a table's header."""

DRAFT = re.compile(r"\.draft-(?P<host>[0-9a-f]{8})-(?P<process>\d{1,9})-[0-9a-f]{12}(\..*)?")
ABANDONED_SECONDS = 24 * 3600
"""Another machine's processes cannot be seen, so its drafts go when they are this old."""


def resolve(path: PathLike) -> Path:
    """The file that writing to `path` means: absolute, with `~`, `..` and every link followed.

    It need not exist, and nor need its folders.
    """
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 (Path's raises at "~x")


def check_output(output: PathLike, *inputs: PathLike | None, kind: Kind | None = None) -> None:
    """Refuse an output file that cannot or must not be written, before any work is spent on it.

    Args:
        output: The file to write.
        inputs: The files and folders that the work reads. They are compared by identity, so no
            link, and no other spelling of a name, hides one.
        kind: What will be written. Without it, only `writing` can refuse a file of another kind.
    """
    target = _writable_file(output)
    check_place(target.parent)
    # A file that is, or will be, a model is no suite's data, whatever its name.
    is_model = kind == "model" and (not target.exists() or kind_of(target) == "model")
    for source in filter(None, inputs):
        if _same(target, resolve(source)) or _is_part_of(target, Path(source), is_model):
            raise InputError(f"{output} is an input, or would join one; choose another output")
    if kind:
        _check_kind(output, kind)


def check_output_folder(output: PathLike, *inputs: PathLike | None) -> None:
    """Refuse a folder for results that cannot be made, or that lies within a table's folder."""
    folder = resolve(output)
    check_place(folder)
    for source in filter(None, inputs):
        if _is_parquet(Path(source)) and _lies_in(folder, resolve(source)):
            raise InputError(f"{output} would join the table {source}; choose another folder")


def kind_of(path: Path, suffix: str = "") -> Kind | None:
    """What a file holds, judged by its start so that a damaged one counts too. None if unknown.

    Text is a table if its suffix or this other `suffix` says so, or if it holds predictions.
    """
    with path.open("rb") as file:
        start = file.read(SIGNATURE_BYTES)
    for kind, signature in SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return kind
    if re.search(rb"[\0-\x08]", start):  # no text has these control characters
        return None
    return "table" if {path.suffix.lower(), suffix.lower()} & set(TABLE_SUFFIXES) else None


@contextmanager
def writing(path: PathLike, *, any_kind: bool = False) -> Iterator[Path]:
    """Yield a draft with the suffix of `path`, which becomes that file if the block ends well.

    A link is written through. The draft replaces only an empty file or one of its own kind, unless
    the caller knows the name to be its own, and so allows `any_kind`.
    """
    with _draft_of(path) as (draft, target):
        yield draft
        _finish(draft)
        if not any_kind and target.exists():
            _check_kind(path, kind_of(draft))
        draft.replace(target)


def write_together(contents: Mapping[Path, bytes], old: Iterable[Path]) -> None:
    """Put a set of files in place of the `old` ones, so that no kill leaves some of each.

    Once all are on the disk the old ones go, and then the new take their names, each in order.
    Links stay: it is their targets that go and come.
    """
    with ExitStack() as stack:
        drafts: dict[Path, Path] = {}
        for path, content in contents.items():
            draft, target = stack.enter_context(_draft_of(path))
            if drafts.setdefault(target, draft) != draft:
                raise InputError(f"{path} and another output are both links to {target}")
            draft.write_bytes(content)
            _finish(draft)
        for path in old:
            resolve(path).unlink()
        for target, draft in drafts.items():
            draft.replace(target)


def clear_drafts(folder: Path, *, locked: bool = False) -> None:
    """Remove the drafts that killed runs left in a folder. If it is `locked`, that is all of them.

    A draft is known by the whole form of its name, so no file of the user's passes for one.
    """
    import psutil

    for draft in folder.glob(".draft-*"):
        if owner := DRAFT.fullmatch(draft.name):
            with suppress(OSError):  # it has just gone, or is another user's
                dead = owner["host"] == _host() and not psutil.pid_exists(int(owner["process"]))
                if locked or dead or time.time() - draft.stat().st_mtime > ABANDONED_SECONDS:
                    draft.unlink()


def _writable_file(output: PathLike) -> Path:
    """`resolve`, refusing what is no plain file that we may write."""
    given, target = Path(output), resolve(output)
    if target.is_dir():
        raise InputError(f"{output} is a folder; name a file to write")
    # /dev/stdout passes for a file when it is redirected to one.
    special = any(path.exists() and not path.is_file() for path in (given, target))
    if special or given.absolute().parent in DEVICE_FOLDERS:
        raise InputError(f"{output} is a device or a pipe; name a file to write")
    if target.is_symlink():
        raise InputError(f"{output} is a loop of links")
    if target.exists() and not os.access(target, os.W_OK):  # renaming would not heed this
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(output))
    return target


def check_place(folder: Path) -> None:
    """Refuse a folder in which, once it is made, no file could be."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, so it cannot be used as a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"the folder {nearest} is write-protected")


def _check_kind(output: PathLike, kind: Kind | None) -> None:
    target = resolve(output)
    if not target.exists() or target.stat().st_size == 0:
        return
    if (found := kind_of(target, Path(output).suffix)) != kind:
        raise InputError(
            f"{output} exists, and a new {kind or 'file'} would replace the {found or 'file'} "
            "that is there; choose another output, or remove it"
        )


def _is_part_of(target: Path, source: Path, is_model: bool) -> bool:
    """Whether reading the folder `source` reads this file, or would once it is written.

    Every file in a Parquet folder is part of its table. A suite may hold results beside its data.
    """
    folder, is_table = resolve(source), _is_parquet(source)

    def is_data(file: Path) -> bool:
        return is_table or not (is_model or file.suffix.lower() in RESULT_SUFFIXES)

    if not folder.is_dir() or (is_model and not is_table):
        return False
    if is_data(target) and _lies_in(target, folder):
        return True
    # Under another name, by a link of either sort, it may be in there all the same.
    return target.exists() and any(
        is_data(file) and _same(target, file) for _, files in _walk(folder) for file in files
    )


def _is_parquet(source: Path) -> bool:
    return source.suffix.lower() in PARQUET_SUFFIXES


def _lies_in(path: Path, folder: Path) -> bool:
    """Whether a resolved path is the folder or is within it, or within one that it links to."""
    above = [place.stat() for place in (path, *path.parents) if place.is_dir()]
    inner = (place.stat() for place, _ in _walk(folder))
    return any(os.path.samestat(one, other) for one in inner for other in above)


def _walk(folder: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder under this one, with its files. Linked folders count, and are entered once."""
    seen = {folder}
    for parent, folders, names in os.walk(folder, followlinks=True):
        places = {resolve(Path(parent, name)): name for name in folders}
        folders[:] = [name for place, name in places.items() if place not in seen]
        seen.update(places)
        yield Path(parent), [Path(parent, name) for name in names]


def _same(one: Path, other: Path) -> bool:
    with suppress(OSError):  # either is absent
        return one.samefile(other)
    return False


@contextmanager
def _draft_of(path: PathLike) -> Iterator[tuple[Path, Path]]:
    """An empty draft, which goes at the block's end, and the file beside it that `path` means.

    Whichever library fails to write the draft, the error names `path` and the system's cause.
    """
    target = _writable_file(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    clear_drafts(target.parent)
    name = f".draft-{_host()}-{os.getpid()}-{uuid.uuid4().hex[:12]}{Path(path).suffix}"
    draft = target.with_name(name)
    try:
        draft.touch()
        with suppress(OSError):  # there is no old file, or the file system has no permissions
            shutil.copymode(target, draft)
        yield draft, target
    except OSError as error:
        if error.filename not in (None, str(draft)):
            raise
        if number := error.errno or _write_error(draft):
            raise OSError(number, os.strerror(number), str(path)) from error
        raise OSError(f"cannot write {path}: {error}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _write_error(draft: Path) -> int | None:
    """Why a draft cannot grow. NumPy tells only how many values it wrote, and drops the errno."""
    try:
        with draft.open("ab") as file:
            file.write(bytes(2**20))  # more than its last block has room for
    except OSError as error:
        return error.errno
    return None


def _finish(draft: Path) -> None:
    """See that the draft is whole and on the disk."""
    with draft.open("r+b") as written:
        os.fsync(written.fileno())
        start = written.read(len(NPY_MAGIC))
    # `np.save` raises nothing if the disk fills during its last kilobytes, even its only ones.
    if draft.suffix == ".npy" and NPY_MAGIC.startswith(start):
        import numpy as np

        try:
            np.lib.format.open_memmap(draft, "r")
        except ValueError:
            raise OSError("the array was cut short; is the disk full?") from None


def _host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"
