"""Limits on the threads of BLAS, OpenMP and torch, for blocks that may overlap in time."""

import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

from credibly.runtime.resources import cores

_LOCK = threading.RLock()
_blas_limits: list[int] = []  # of the blocks that are open, in any thread
_blas_before: dict[str, int] = {}  # each library's count before the first of them


@contextmanager
def blas_threads(most: int) -> Iterator[None]:
    """BLAS has one count for the process, so the least limit holds until the last block ends."""
    with _LOCK:
        _blas_limits.append(most)
        _limit_blas()
    try:
        yield
    finally:
        with _LOCK:
            _blas_limits.remove(most)
            _limit_blas()


@contextmanager
def openmp_threads(most: int) -> Iterator[None]:
    """Limit OpenMP, which has a count for each thread."""
    with ExitStack() as stack:
        for pool in _pools("openmp"):
            if (pool.num_threads or 0) > most:
                stack.callback(pool.set_num_threads, pool.num_threads)
                pool.set_num_threads(most)
        yield


@contextmanager
def torch_threads(most: int, surely: bool = False) -> Iterator[None]:
    """Limit torch in this thread, if it is imported. With little to do, more threads only spin.

    torch reports OpenMP's count, but its MKL has one of its own, which a limit on OpenMP leaves
    higher. So long work sets both `surely`, which takes a fraction of a millisecond.
    """
    with ExitStack() as stack:
        torch = sys.modules.get("torch")
        with _LOCK:
            if torch and (surely or torch.get_num_threads() > most):
                stack.callback(_set_torch_here, before := torch.get_num_threads())
                _set_torch_here(min(most, before))
        yield


@contextmanager
def one_thread() -> Iterator[None]:
    """For many small operations, in which threads only wait for each other on a busy machine."""
    with torch_threads(1, surely=True), blas_threads(1), openmp_threads(1):
        yield


def limit_this_thread(most: int) -> None:
    """Limit OpenMP and torch for the rest of a worker thread's life."""
    if "torch" in sys.modules:
        _set_torch_here(most)
    for pool in _pools("openmp"):
        pool.set_num_threads(most)


def _set_torch_here(count: int) -> None:
    """Set torch's count in this thread only.

    `set_num_threads` also changes the default of all later threads, which a spare thread restores.
    """
    torch = sys.modules["torch"]
    with _LOCK, ThreadPoolExecutor(1) as new:
        torch.get_num_threads()  # or this thread's first use of torch would take the default
        default = new.submit(torch.get_num_threads).result()
        torch.set_num_threads(count)
        new.submit(torch.set_num_threads, default).result()


def _limit_blas() -> None:
    for pool in _pools("blas"):
        before = _blas_before.setdefault(pool.filepath, pool.num_threads or 1)
        pool.set_num_threads(min([before, *_blas_limits]))
    if not _blas_limits:
        _blas_before.clear()


def _pools(kind: str) -> list[Any]:
    return [pool for pool in _controller(len(sys.modules)).lib_controllers if pool.user_api == kind]


@lru_cache(maxsize=1)
def _controller(modules: int) -> ThreadpoolController:
    """The search for libraries is slow, so it is repeated only when the modules' number changes."""
    return ThreadpoolController()


@contextmanager
def within_cores() -> Iterator[None]:
    """Hold BLAS, and torch if it is imported, to `cores()`: they heed neither Slurm nor a quota."""
    most = cores()
    with torch_threads(most), ExitStack() as stack:
        if most < (os.cpu_count() or 1):  # else finding the pools would only cost time
            stack.enter_context(blas_threads(most))
            stack.enter_context(openmp_threads(most))
        yield
