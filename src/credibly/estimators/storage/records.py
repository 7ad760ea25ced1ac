"""Typed records as trees of plain values, and back. A stored part needs no code of its own.

A tree is made of dicts, lists, JSON values and numeric arrays. A dataclass becomes the dict of its
fields, so **a field's name is part of the file format**. Reading checks each value against the
field's annotation, and builds only the classes that annotations name.
"""

import dataclasses
import types
import typing
from abc import ABC
from collections.abc import Mapping, Sequence
from functools import cache
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from credibly.posterior.prior import Prior

LARGEST_COUNT = 2**32
"""No stored count or size is larger, so a forged one cannot ask for endless work."""


class Variant(ABC):
    """A base whose subclasses are stored under the `name` in their class statement."""

    variant: ClassVar[str]
    _named: ClassVar[list[type["Variant"]]] = []

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if name:
            cls.variant = name
            Variant._named.append(cls)

    @classmethod
    def variants(cls) -> dict[str, Any]:
        """This class's subclasses by name, in the order of their definition."""
        return {each.variant: each for each in Variant._named if issubclass(each, cls)}


def to_tree(value: Any) -> Any:
    """Records become dicts, tensors arrays, and a torch module its state. All else stays."""
    if dataclasses.is_dataclass(value):
        tree = {name: to_tree(getattr(value, name)) for name in _annotations(value.__class__)}
        return tree | {"variant": value.variant} if isinstance(value, Variant) else tree
    if hasattr(value, "state_dict"):
        return to_tree(value.state_dict())
    if hasattr(value, "detach"):
        return value.detach().cpu().numpy()
    if isinstance(value, Mapping) and not isinstance(value, Prior):
        return {key: to_tree(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_tree(item) for item in value]
    return value


def from_tree(annotation: Any, tree: Any) -> Any:
    """Invert `to_tree`, or raise TypeError. What the annotation does not describe stays a tree."""
    kind, parts = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if kind in (typing.Union, types.UnionType):
        return _first_that_fits(parts, tree)
    if kind in (list, tuple, Sequence):
        items = [from_tree(parts[0], item) for item in _checked(tree, list)]
        return tuple(items) if kind is tuple else items
    if kind in (dict, Mapping):
        return {key: from_tree(parts[1], item) for key, item in _checked(tree, dict).items()}
    if isinstance(kind, type) and issubclass(kind, Variant):
        tree = dict(_checked(tree, dict))
        kind = _variant(kind, tree.pop("variant"))
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = _annotations(kind)
        return kind(
            **{name: from_tree(fields[name], item) for name, item in _checked(tree, dict).items()}
        )
    if kind is np.ndarray and np.isnan(_checked(tree, np.ndarray)).any():
        raise ValueError("an array holds NaN")
    if kind is int and abs(_checked(tree, Integral)) > LARGEST_COUNT:
        raise ValueError("a count is too large")
    if kind in (float, bool):
        return kind(_checked(tree, Real))
    return _checked(tree, kind) if kind in (str, Prior, types.NoneType) else tree


@cache
def _annotations(record: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(record)
    return {field.name: hints[field.name] for field in dataclasses.fields(record)}


def _checked(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"a {type(value).__name__} stands for a {kind.__name__}")
    return value


def _first_that_fits(annotations: Sequence[Any], tree: Any) -> Any:
    if tree is None and types.NoneType in annotations:
        return None
    *others, last = (each for each in annotations if each is not types.NoneType)
    for annotation in others:
        try:
            return from_tree(annotation, tree)
        except (TypeError, KeyError):
            continue
    return from_tree(last, tree)


def _variant(base: type[Variant], name: str) -> Any:
    if name not in base.variants():
        raise ValueError(f"no {base.__name__} is named {name!r}; import the module that defines it")
    return base.variants()[name]
