"""What is known of fields besides their values, and how it travels with them.

In memory the facts ride on an `Overdensity`. A .npy file of ours ends in one line of text after its
values, which NumPy ignores:

    #credibly {"box": 1000.0, "redshift": 0.5, "scheme": "CIC", "periodic": true}
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from credibly.errors import InputError
from credibly.runtime.files import PathLike, writing

SCHEMES = ("CIC", "PCS", "CIC interlaced", "PCS interlaced")
AXES = ("x", "y", "z")

TOLERANCE = 2e-4
"""Boxes, and values of 1 + z, are equal if they agree to this share. Codes take their output times
as scale factors of as few as four digits, and convert lengths with constants of as few."""

_MUST_AGREE = {
    "box": "a box of {} Mpc/h",
    "redshift": "the redshift {}",
    "scheme": "the painting scheme {}",
    "line_of_sight": "the line of sight along axis {}",
}
"""The facts on which two sources may not differ, as messages word them."""
_TRAILER = b"\n#credibly "


@dataclass(frozen=True)
class Facts:
    """What is known of cubes or maps. Each is None where it is unknown.

    Attributes:
        box: The side, in Mpc/h.
        redshift: When the fields were taken.
        scheme: How the particles were painted: one of `SCHEMES`.
        periodic: Whether opposite faces join.
        origin: Which simulator made the fields, and with which settings.
        line_of_sight: The axis along which velocities have moved the particles, from 0.
    """

    box: float | None = None
    redshift: float | None = None
    scheme: str | None = None
    periodic: bool | None = None
    origin: dict[str, Any] | None = None
    line_of_sight: int | None = None

    def __post_init__(self) -> None:
        if self.box is not None and not 0 < self.box < math.inf:
            raise InputError(f"the box must be a positive length in Mpc/h, not {self.box}")
        if self.redshift is not None and not -1 < self.redshift < math.inf:
            raise InputError(f"the redshift must be a number above -1, not {self.redshift}")
        if self.periodic not in (None, True, False):
            raise InputError(f"periodic must be True, False or None, not {self.periodic!r}")
        plain: dict[str, Any] = {"scheme": as_scheme, "periodic": bool, "origin": dict}
        plain["line_of_sight"] = as_axis
        for name, value in self.known.items():
            object.__setattr__(self, name, plain.get(name, float)(value))

    @property
    def known(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def with_options(self, options: Facts, name: str) -> Facts:
        """These facts of the data `name`, completed by the user's options.

        A box, redshift, scheme or line of sight that contradicts the data is refused. The user has
        the last word on the other two.
        """
        if fact := self._conflict(options):
            raise InputError(f"{name} has {self._phrase(fact)}, not {options._value(fact)}")
        own = {fact: value for fact, value in self.known.items() if fact in _MUST_AGREE}
        return Facts(**self.known | options.known | own)

    def require(self, found: Facts) -> None:
        """Refuse data whose box, redshift or scheme contradicts these, which a model learned."""
        if fact := self._conflict(found):
            raise InputError(f"the model needs {self._phrase(fact)}, not {found._value(fact)}")

    def unconfirmed(self, found: Facts) -> list[str]:
        """In words, each of this box, redshift and scheme that the data does not state."""
        unknown = self.known.keys() - found.known.keys()
        return [self._phrase(fact) for fact in _MUST_AGREE if fact in unknown]

    @classmethod
    def shared(cls, sources: Iterable[tuple[str, Facts]]) -> Facts:
        """The facts of a stack, from the names and the facts of its examples.

        What is known of one example is taken for all, and a disagreement on the box, redshift or
        scheme is refused. The origin is kept only if all have the same.
        """
        sources = list(sources)
        for fact in _MUST_AGREE:
            knowing = [(name, facts) for name, facts in sources if fact in facts.known]
            for name, facts in knowing[1:]:
                first_name, first = knowing[0]
                if not _equal(fact, getattr(first, fact), getattr(facts, fact)):
                    raise InputError(
                        f"{first_name} has {first._phrase(fact)}, but {name} has "
                        f"{facts._value(fact)}; the fields of one stack must agree"
                    )
        known = {fact: value for _, facts in sources[::-1] for fact, value in facts.known.items()}
        if any(facts.origin != known.get("origin") for _, facts in sources):
            del known["origin"]
        return cls(**known)

    def _conflict(self, other: Facts) -> str | None:
        """The first fact that both state and that differs."""
        for fact in _MUST_AGREE:
            own, theirs = getattr(self, fact), getattr(other, fact)
            if own is not None and theirs is not None and not _equal(fact, own, theirs):
                return fact
        return None

    def _phrase(self, fact: str) -> str:
        return _MUST_AGREE[fact].format(self._value(fact))

    def _value(self, fact: str) -> str:
        return format(getattr(self, fact), "" if fact == "scheme" else "g")


def as_scheme(name: str) -> str:
    """The painting scheme of this name, in any case."""
    for scheme in SCHEMES:
        if str(name).upper() == scheme.upper():
            return scheme
    raise InputError(f"the scheme must be CIC or PCS, not {name!r}")


def as_axis(axis: int | str, dimensions: int = 3) -> int:
    """The number of a line of sight that is given as 0, 1 or 2, or as x, y or z."""
    names = [*AXES, *"012"]
    if str(axis).lower() not in names:
        raise InputError(f"the line of sight must be x, y or z, or 0, 1 or 2, not {axis!r}")
    if (number := names.index(str(axis).lower()) % 3) >= dimensions:
        raise InputError("a map's line of sight must be one of its two axes: x or y, or 0 or 1")
    return number


def nominal_box(box: float) -> float:
    """A side that was converted from other units, without the noise: 999.9994 becomes 1000."""
    rounded = float(f"{box:.3g}")
    return rounded if _equal("box", box, rounded) else float(f"{box:.6g}")


def nominal_redshift(redshift: float) -> float:
    """The redshift that a run aimed at: 2e-16 becomes 0, and 0.4999999 becomes 0.5."""
    rounded = round(redshift, 2) + 0.0  # and never −0
    return rounded if _equal("redshift", redshift, rounded) else redshift


def _equal(fact: str, first: Any, second: Any) -> bool:
    if fact in ("scheme", "line_of_sight"):
        return bool(first == second)
    offset = 1 if fact == "redshift" else 0
    return math.isclose(offset + first, offset + second, rel_tol=TOLERANCE)


@lru_cache(maxsize=16)  # a suite's files share their facts
def read_trailer(tail: bytes) -> Facts:
    """The facts in the bytes after a .npy file's values. Other programs' bytes are ignored."""
    if not tail or not _TRAILER.startswith(tail[: len(_TRAILER)]):
        return Facts()
    if not tail.endswith(b"}\n"):
        raise ValueError("cut")
    try:
        record = json.loads(tail.removeprefix(_TRAILER))
        return Facts(**{name: record.get(name) for name in vars(Facts())})
    except InputError as error:  # so that the message names the file
        raise ValueError("impossible facts") from error


# The NumPy functions whose results keep the facts, as long as the cubes stay whole.
_JOINING = (np.stack, np.concatenate, np.vstack)
_TURNING = (np.rot90, np.transpose, np.swapaxes, np.moveaxis)
_MOVING = (
    *(np.copy, np.reshape, np.expand_dims, np.squeeze, np.broadcast_to, np.repeat),
    *(np.roll, np.flip, *_TURNING),
)


def _turned(facts: Iterable[Facts]) -> tuple[Facts, ...]:
    return tuple(replace(each, line_of_sight=None) for each in facts)


class Overdensity(np.ndarray):
    """A NumPy array of one cube δ (N, N, N) or a stack of them, with their `Facts`.

    The facts stay for as long as they must be true: through copies, casts, pickling, new leading
    axes, `np.stack`, periodic shifts, rotations, and the addition of a constant, as in 1 + δ.
    Other arithmetic gives a plain array. A cut-out, a slice or an overwritten cube has no facts.
    A cube whose axes are swapped forgets its line of sight.

    Attributes:
        facts: The distinct facts of its cubes: one, unless unlike cubes were stacked; or none.
    """

    facts: tuple[Facts, ...] = ()

    @classmethod
    def of(cls, values: NDArray[Any], *facts: Facts) -> Overdensity:
        """A view of the values that has these facts."""
        cube = values.view(cls)
        cube.facts = tuple(each for i, each in enumerate(facts) if each not in facts[:i])
        return cube

    @property
    def box(self) -> float | None:
        """The side in Mpc/h. It and the next two are None where unknown."""
        return self._shared().box

    @property
    def redshift(self) -> float | None:
        return self._shared().redshift

    @property
    def scheme(self) -> str | None:
        return self._shared().scheme

    def save(self, path: PathLike, *, any_kind: bool = False) -> None:
        """Write a .npy file that holds the facts too, which `np.save` would leave out.

        It replaces only another such array, unless it may replace `any_kind` of file.
        """
        with writing(path, any_kind=any_kind) as draft, draft.open("wb") as file:
            np.save(file, np.asarray(self))
            file.write(_TRAILER + json.dumps(self._shared().known).encode() + b"\n")

    def transpose(self, *axes: Any) -> Any:
        turned = super().transpose(*axes)
        turned.facts = _turned(turned.facts)
        return turned

    def swapaxes(self, first: Any, second: Any, /) -> Any:
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.transpose(order)

    T = property(transpose)

    def _shared(self) -> Facts:
        return Facts.shared(("another" if i else "a cube", f) for i, f in enumerate(self.facts))

    def __array_finalize__(self, parent: Any) -> None:
        """NumPy calls this on each new view or copy of `parent`."""
        self.facts = getattr(parent, "facts", ())
        if self.facts and self.shape != parent.shape:
            # Equal strides tell stack[0] from the slices stack[:, 0], which may have its shape.
            cubes = (
                self.shape[-3:] == parent.shape[-3:] and self.strides[-3:] == parent.strides[-3:]
            )
            if not cubes or len(self.facts) > 1:  # of unlike cubes, it is unknown which were picked
                self.facts = ()

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """NumPy calls this on the result of arithmetic. `context` has the ufunc and operands."""
        adds = context is not None and context[0] in (np.add, np.subtract)
        others = [operand for operand in context[1][:2] if operand is not self] if adds else []
        if len(others) == 1 and np.ndim(others[0]) == 0:
            return result if result is self else Overdensity.of(result, *self.facts)
        if result is self:  # in place
            self.facts = ()
            return self
        return result[()] if return_scalar else np.asarray(result)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """NumPy calls this in place of its functions, such as `np.stack`."""
        result = super().__array_function__(function, types, args, kwargs)
        if type(result) not in (np.ndarray, Overdensity):
            return result
        if args and function in _JOINING and isinstance(args[0], Sequence):
            sources = args[0]
        elif args and function in _MOVING:
            sources = [args[0]]
        else:
            return np.asarray(result)
        facts = [each for source in sources for each in facts_of(source)]
        if function in _TURNING:
            facts = list(_turned(facts))
        whole = all(np.shape(source)[-3:] == result.shape[-3:] for source in sources)
        return Overdensity.of(result, *facts) if whole else np.asarray(result)

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)
        self.facts = ()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return Overdensity.of, (np.asarray(self), *self.facts)


def facts_of(array: Any) -> tuple[Facts, ...]:
    """The distinct facts of an array's cubes. Those of a plain array are all unknown."""
    return (array.facts if isinstance(array, Overdensity) else ()) or (Facts(),)
