"""A prior: independent blocks of named parameters, each with a `scipy.stats` distribution."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, final

import numpy as np

from credibly.errors import InputError, UnavailableError
from credibly.posterior.distribution import Array
from credibly.runtime.arrays import as_floats, as_pandas
from credibly.runtime.checks import whole

JOINT_ARGUMENTS = {
    "multivariate_normal": ("mean", "cov"),
    "multivariate_t": ("loc", "shape", "df"),
}
"""The joint distributions that a file can hold, and whose marginals are known."""
LEAST_ACCEPTED, BATCH = 2e-4, 2**16
"""Draws within a box are refused if it holds less of a block, as batches of this size show."""


@dataclass(frozen=True, eq=False)
class Block:
    """Parameters with one distribution, `law`; that is None if a file could not hold it."""

    names: tuple[str, ...]
    law: Any
    low: float = -math.inf
    high: float = math.inf
    is_discrete: bool = False

    @classmethod
    def of(cls, names: Sequence[str], law: Any) -> "Block":
        """Check a user's distribution, or pair of bounds."""
        from scipy import stats  # slow to import

        what = f"the prior of {', '.join(names)}"
        if isinstance(law, tuple | list | np.ndarray):
            if len(law) != 2 or not all(isinstance(x, Real) and math.isfinite(x) for x in law):
                raise InputError(f"{what} must be two finite numbers or a distribution, not {law}")
            if not law[0] < law[1]:
                raise InputError(f"{what} must have low < high, not {tuple(law)}")
            uniform = stats.uniform(float(law[0]), float(law[1] - law[0]))
            return cls(tuple(names), uniform, float(law[0]), float(law[1]))._checked(what)
        if not (hasattr(law, "rvs") or hasattr(law, "sample")):
            raise InputError(f"{what} must be a pair, or a scipy.stats distribution, not {law!r}")
        try:
            low, high = map(float, law.support()) if len(names) == 1 else (-math.inf, math.inf)
        except AttributeError:
            low, high = -math.inf, math.inf
        except TypeError:
            raise InputError(f"{what} needs one number for each of its arguments") from None
        if not low < high:
            raise InputError(f"{what} has invalid arguments, or only one value")
        block = cls(tuple(names), law, low, high)
        # SciPy's newer classes have both methods; a discrete one's density is infinite.
        point = block._draw(what, 3)[0]
        is_discrete = not hasattr(law, "logpdf") or (
            hasattr(law, "logpmf") and bool(np.isposinf(law.logpdf(point)).all())
        )
        return cls(tuple(names), law, low, high, is_discrete)._checked(what)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        law = self._law()
        draws = law.rvs(size=count, random_state=rng) if hasattr(law, "rvs") else None
        draws = law.sample(count, rng=rng) if draws is None else draws
        return np.reshape(draws, (count, len(self.names))).astype(float)

    def log_prob(self, x: Array) -> Array:
        """(n,), at x (n, k)."""
        density = self._law().logpmf if self.is_discrete else self._law().logpdf
        with np.errstate(divide="ignore", invalid="ignore"):
            found = np.reshape(density(x[:, 0] if x.shape[1] == 1 else x), len(x))
        return np.where(found < np.inf, found, -np.inf)  # NaN, or a pole on a bound

    def select(self, names: Sequence[str]) -> "Block":
        """The marginal of those of these names that it has."""
        from scipy import stats

        kept = [j for j, name in enumerate(self.names) if name in names]
        if len(kept) == len(self.names):
            return self
        family, arguments = self._described()
        if family not in JOINT_ARGUMENTS:
            raise InputError(f"the joint prior of {', '.join(self.names)} has no known marginals")
        centre, matrix, *rest = arguments
        law = getattr(stats, family)(centre[kept], matrix[np.ix_(kept, kept)], *rest)
        return Block(tuple(self.names[j] for j in kept), law)

    def to_tree(self) -> dict[str, Any]:
        family, arguments = self._described()
        keywords = getattr(self.law, "kwds", {}) if family else {}
        ends = {"low": self.low, "high": self.high, "is_discrete": self.is_discrete}
        law = {"family": family, "arguments": arguments, "keywords": keywords}
        return {"names": list(self.names), **law, **ends}

    @classmethod
    def from_tree(cls, tree: Mapping[str, Any]) -> "Block":
        from scipy import stats

        family, law = tree["family"], None
        if family:
            make = getattr(stats, family)
            is_law = isinstance(make, stats.rv_continuous | stats.rv_discrete)
            if not (is_law or family in JOINT_ARGUMENTS):
                raise ValueError(f"{family} is no distribution")
            law = make(*tree["arguments"], **tree["keywords"])
        return cls(tuple(tree["names"]), law, tree["low"], tree["high"], tree["is_discrete"])

    def __str__(self) -> str:
        family, arguments = self._described()
        if family == "uniform":
            return f"({self.low:g}, {self.high:g})"
        if not family or family in JOINT_ARGUMENTS:
            return family or type(self.law).__name__
        shown = [f"{x:g}" for x in arguments] + [f"{k}={x:g}" for k, x in self.law.kwds.items()]
        return f"{family}({', '.join(shown)})"

    def _described(self) -> tuple[str, list[Any]]:
        """The distribution's name in `scipy.stats` and its arguments; "" if it has none there."""
        from scipy import stats

        joint = type(self.law).__name__.removesuffix("_frozen")
        if joint in JOINT_ARGUMENTS:
            return joint, [getattr(self.law, name) for name in JOINT_ARGUMENTS[joint]]
        maker = getattr(self.law, "dist", None)
        family = str(getattr(maker, "name", ""))
        if family and type(getattr(stats, family, None)) is type(maker):
            return family, list(self.law.args)
        return "", []

    def _law(self) -> Any:
        if self.law is None:
            raise UnavailableError(f"a file could not hold the prior of {', '.join(self.names)}")
        return self.law

    def _draw(self, what: str, count: int) -> Array:
        try:
            return self.sample(count, np.random.default_rng(0))
        except (TypeError, ValueError) as error:
            raise InputError(f"{what} must draw {len(self.names)} numbers: {error}") from error

    def _checked(self, what: str) -> "Block":
        draws = self._draw(what, 20 + 2 * len(self.names))
        offsets = draws - draws.mean(axis=0)
        offsets = offsets[:, offsets.any(axis=0)]
        if offsets.size and np.linalg.cond(offsets / offsets.std(axis=0)) > 1e10:
            raise InputError(
                f"in {what}, some parameters fix another. Give it free ones: for a Dirichlet, "
                "gamma variables that the simulator divides by their sum"
            )
        if not np.isfinite(self.log_prob(draws)).any():
            raise InputError(f"{what} gives its own draws no density")
        return self


@final
class Prior(Mapping[str, tuple[float | None, float | None]]):
    """The distribution of some named parameters before any data.

        Prior({"rate": scipy.stats.loguniform(10, 1000), "tau": (0.5, 8)})
        Prior(scipy.stats.multivariate_normal(mean, cov), names=["a", "b"])
        Prior({("a", "b"): scipy.stats.multivariate_normal(mean, cov), "k": scipy.stats.poisson(3)})

    A pair is uniform, and a tuple of names takes a joint distribution. Any object with SciPy's
    `rvs` and `logpdf` or `logpmf` serves. As a mapping it gives each name's bounds, so a fit takes
    it in place of `bounds`.

    Attributes:
        names: the parameters, in the order of every array's last axis.
    """

    def __init__(self, laws: Any, names: Sequence[str] | None = None) -> None:
        if isinstance(laws, Prior):
            self.blocks: tuple[Block, ...] = laws.blocks
        elif isinstance(laws, Mapping) == (names is not None):
            raise InputError("a prior is a mapping by name, or one distribution and its `names`")
        else:
            pairs = laws.items() if names is None else [(names, laws)]
            self.blocks = tuple(
                law if isinstance(law, Block) else Block.of(_names(key), law) for key, law in pairs
            )
        self.names = [name for block in self.blocks for name in block.names]
        if not self.names or len(set(self.names)) < len(self.names):
            raise InputError(f"a prior needs one or more distinct names, not {self.names}")

    def __getitem__(self, name: str) -> tuple[float | None, float | None]:
        block = self._by_name()[name]
        low, high = (end if math.isfinite(end) else None for end in (block.low, block.high))
        return low, high

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, Prior) and other.names == self.names
        return is_alike and np.allclose(self.sample(64, 0), other.sample(64, 0), 1e-9, 0)  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        parts = (", ".join(block.names) + f" ~ {block}" for block in self.blocks)
        return f"Prior({'; '.join(parts)})"

    @property
    def discrete(self) -> dict[str, bool]:
        """Whether each parameter is discrete."""
        return {name: block.is_discrete for name, block in self._by_name().items()}

    def sample(
        self,
        count: int,
        seed: int | np.random.Generator | None = None,
        within: tuple[Array, Array] | None = None,
    ) -> Array:
        """Independent draws (count, d); given two corners (d,), only those `within` that box."""
        whole("the number of samples", count, 1)
        rng, parts = np.random.default_rng(seed), []
        low, high = within or np.outer([-np.inf, np.inf], np.ones(len(self)))
        for block, columns in self._columns():
            kept, tried = np.empty((0, len(block.names))), 0
            while len(kept) < count:
                if tried > BATCH and len(kept) < LEAST_ACCEPTED * tried:
                    raise InputError(f"the prior of {', '.join(block.names)} misses that box")
                draws = block.sample(BATCH if tried else count, rng)
                inside = ((draws >= low[columns]) & (draws <= high[columns])).all(axis=1)
                kept, tried = np.vstack([kept, draws[inside]]), tried + len(draws)
            parts.append(kept[:count])
        return np.hstack(parts)

    def log_prob(self, theta: Any) -> Array:
        """The log density or mass (...) at theta (..., d), or at a frame or a mapping by name."""
        if isinstance(theta, Mapping) or hasattr(as_pandas(theta), "columns"):
            for name in (name for name in self.names if name not in theta):
                raise InputError(f"the prior needs values of {name}")
            theta = np.stack(np.broadcast_arrays(*(theta[name] for name in self.names)), axis=-1)
        values = np.atleast_1d(as_floats(theta, "theta"))
        if values.shape[-1] != len(self):
            raise InputError(f"theta must have the shape (..., {len(self)}), not {values.shape}")
        flat = values.reshape(-1, len(self))
        parts = [block.log_prob(flat[:, columns]) for block, columns in self._columns()]
        return np.sum(parts, axis=0).reshape(values.shape[:-1])

    def select(self, *names: str) -> "Prior":
        """The marginal prior of some parameters, which keep this prior's order."""
        for name in (name for name in names if name not in self):
            raise InputError(f"the prior has no {name!r}, but only {', '.join(self.names)}")
        blocks = [block.select(names) for block in self.blocks if set(block.names) & set(names)]
        return Prior({block.names: block for block in blocks})

    def of_any(self, names: Sequence[str]) -> "Prior | None":
        """The marginal of those of these names that it has; None if it has none."""
        known = [name for name in names if name in self]
        return self.select(*known) if known else None

    def log_ratio(self, old: "Prior | None", values: Mapping[str, Array]) -> Array:
        """log(this prior / the old one) at values by name. None stands for a uniform prior."""
        before = old.log_prob(values) if old else np.zeros(())
        return np.where(before > -np.inf, self.log_prob(values) - before, -np.inf)

    def replacing(self, old: "Prior | None", targets: Sequence[str]) -> "Prior | None":
        """This prior, with the `old` one's marginal for any others of these targets.

        None if that would part a joint distribution, whose rest then still depends on these.
        """
        for name in (name for name in self.names if name not in targets):
            raise InputError(f"there is no target {name!r} among {', '.join(targets)}")
        others = [name for name in old or () if name in targets and name not in self]
        for block in old.blocks if old else ():
            if set(block.names) & set(others) and set(block.names) & set(self.names):
                return None
        blocks = self.blocks + (old.select(*others).blocks if old and others else ())
        return Prior({block.names: block for block in blocks})

    def to_tree(self) -> list[Any]:
        """Plain values for a file. They hold no distribution of a class of your own."""
        return [block.to_tree() for block in self.blocks]

    @classmethod
    def from_tree(cls, tree: Sequence[Any]) -> "Prior":
        return cls({block.names: block for block in map(Block.from_tree, tree)})

    def _by_name(self) -> dict[str, Block]:
        return {name: block for block in self.blocks for name in block.names}

    def _columns(self) -> Iterator[tuple[Block, slice]]:
        for block in self.blocks:
            first = self.names.index(block.names[0])
            yield block, slice(first, first + len(block.names))


def _names(key: Any) -> list[str]:
    names = [key] if isinstance(key, str) or not np.iterable(key) else list(key)
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"a prior's names must be text, not {key!r}")
    return [str(name) for name in names]
