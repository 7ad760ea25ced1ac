"""Hashes by which a prior and a simulator are known again."""

import hashlib
import inspect
import sys
import sysconfig
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any

import joblib

from credibly.posterior.prior import Prior

LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def prior_fingerprint(prior: Prior) -> str:
    """From its names and seeded draws, which any change of a distribution would move."""
    digits = [f"{value:.8g}" for value in prior.sample(256, 0).ravel()]
    return hashlib.sha256(repr((prior.names, digits)).encode()).hexdigest()


def simulator_fingerprints(simulator: Any) -> tuple[str, str]:
    """Hashes of the user's code that a simulator reaches, and of the values that this code
    reads."""
    code, values, seen, pending = [], [], list[Any](), [simulator]
    while pending:
        if any(item is pending[-1] for item in seen):
            pending.pop()
            continue
        seen.append(item := pending.pop())
        if isinstance(item, partial):
            pending += [item.func, *item.args, *item.keywords.values()]
        elif inspect.ismethod(item):
            pending += [item.__func__, item.__self__]
        elif hasattr(item, "__wrapped__") and not inspect.isfunction(item):
            pending.append(item.__wrapped__)
        elif inspect.isfunction(item) and (item is simulator or _is_users(item)):
            text, names = _compiled(item.__code__)
            code.append(text)
            pending += [*(item.__defaults__ or ()), *(item.__kwdefaults__ or {}).values()]
            with suppress(ValueError):  # a cell that is still empty
                pending += [cell.cell_contents for cell in item.__closure__ or ()]
            read = [item.__globals__[name] for name in names if name in item.__globals__]
            modules = [vars(each) for each in read if inspect.ismodule(each) and _is_users(each)]
            pending += read + [each[name] for each in modules for name in names if name in each]
        elif inspect.isclass(item) and _is_users(item):
            pending += item.__bases__
            pending += [
                each
                for name, each in vars(item).items()
                if inspect.isfunction(each) or not name.startswith(("__", "_abc"))
            ]
        elif isinstance(item, property):
            pending.append(item.fget)
        elif isinstance(item, dict) and any(map(callable, item.values())):
            pending += [*item, *item.values()]
        elif isinstance(item, list | tuple) and any(map(callable, item)):
            pending += item
        elif inspect.ismodule(item) or inspect.isroutine(item) or inspect.isclass(item):
            code.append(getattr(item, "__name__", ""))
        elif _is_users(type(item)) and hasattr(item, "__dict__"):
            pending += [type(item), *vars(item).values()]
        else:
            with suppress(Exception):  # such as an open file
                values.append(joblib.hash(item))
    return joblib.hash(sorted(set(code))), joblib.hash(values)


def _compiled(code: CodeType) -> tuple[str, list[str]]:
    """A function's instructions and constants, without its place; and the names that it reads."""
    inner = [_compiled(each) for each in code.co_consts if isinstance(each, CodeType)]
    constants = [
        sorted(map(repr, each)) if isinstance(each, frozenset) else each
        for each in code.co_consts
        if not isinstance(each, CodeType)
    ]
    text = repr((code.co_code, constants, code.co_names, [text for text, _ in inner]))
    return text, [*code.co_names, *(name for _, names in inner for name in names)]


def _is_users(item: Any) -> bool:
    module = item if inspect.ismodule(item) else sys.modules.get(item.__module__ or "")
    if getattr(module, "__name__", "__main__") == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return bool(file) and not str(file).startswith(LIBRARIES)
