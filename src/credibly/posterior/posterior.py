"""The one answer of every probabilistic model."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any, TypeVar, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from credibly.errors import InputError, UnavailableError
from credibly.parallel import threaded
from credibly.posterior import exports
from credibly.posterior.distribution import POINTS, Array, Distribution, Index, Moments
from credibly.posterior.named import Formula, aligned, extended
from credibly.posterior.prior import Prior
from credibly.posterior.regions import (
    EDGES,
    Cells,
    Ends,
    Modes,
    find_cells,
    find_modes,
    find_regions,
)
from credibly.posterior.samples import ORDER, Samples, as_samples
from credibly.posterior.support import Bounds, Support, limits
from credibly.posterior.transformed import (
    POOL,
    Derived,
    Reweighting,
    narrowed_support,
    sigma_scaled,
)
from credibly.runtime.arrays import as_array, as_floats, paired
from credibly.runtime.checks import positive, whole
from credibly.runtime.resources import recycle_memory
from credibly.runtime.threads import torch_threads

if TYPE_CHECKING:
    import pandas as pd
    from getdist import MCSamples

Item = TypeVar("Item")
Result = TypeVar("Result")

CHUNK = 2**20
"""About how many numbers describe the rows of one chunk: 8 MB, so that temporaries stay small."""
FEWEST_THREADED, MOST_THREADS = 3, 8
"""Threads pay from this many chunks. Each holds a chunk, so their number bounds the memory."""


@final
@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """A batch of n distributions, one per input row, over d named targets, in the user's units.

    Everything is computed on demand, a chunk of rows at a time. Get one from a model's
    `predict_posterior`, or from `from_samples`.

    Attributes:
        names: the targets' names.
        source: gives the distributions of some rows.
        rows: the rows of `source` that this batch holds.
        row_size: about how many numbers describe one row; it sets the length of a chunk.
        bounds: the limits of the targets that have any.
        formulas: how the derived targets follow from the others.
        strangeness: gives the `novelty` of some rows of `source`, if the model can tell.
        notes: sentences from the model that whoever reads these distributions must see.
        labels: the pandas index of all the rows of `source`, if the inputs had one.
        origin: what made the inputs, such as a simulator, for the verdict to name its scope.
        prior: the one that it was made under, if that is known.
        is_reweighted: whether a function has changed its prior, which is then unknown.
    """

    names: list[str]
    source: Callable[[Index], Distribution]
    rows: Index
    row_size: int
    bounds: Bounds = field(default_factory=dict)
    formulas: Mapping[str, Formula] = field(default_factory=dict)
    strangeness: Callable[[Index], Array] | None = None
    notes: tuple[str, ...] = ()
    labels: "pd.Index | None" = None
    origin: str = ""
    prior: Prior | None = None
    is_reweighted: bool = False

    @classmethod
    def from_samples(
        cls, samples: ArrayLike, names: Sequence[str], bounds: Bounds | None = None
    ) -> "Posterior":
        """Wrap another tool's samples, of shape (n, draws, d), or (draws, d) for one input.

        With a single name, (n, draws) serves too. `log_prob` is then a kernel estimate, and the
        aleatoric and epistemic shares are unavailable.
        """
        names = [names] if isinstance(names, str) else [str(name) for name in names]
        values = as_samples(samples, names)
        support = Support.of(values.reshape(-1, len(names)), names, bounds)
        source, size = partial(_stored, values, support), values[0].size * len(names)
        return cls(names, source, np.arange(len(values)), size, support.bounds(names))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: int | slice | ArrayLike) -> "Posterior":
        """The batch of some rows. One row is a batch of one."""
        if isinstance(rows, str):
            raise InputError(f"index by rows; for a target, use select({rows!r})")
        if not isinstance(rows, slice):
            rows = as_array(paired(rows, self.row_labels, "the mask") if _is_mask(rows) else rows)
            rows = rows if rows.size else rows.astype(np.intp)
        return replace(self, rows=np.atleast_1d(self.rows[rows]))

    def __repr__(self) -> str:
        return exports.as_text(self)

    def _repr_html_(self) -> str:
        return exports.as_html(self)

    @property
    def index(self) -> "pd.Index":
        """The rows' labels in the frame that they came from, or else 0 to n − 1."""
        import pandas as pd

        return pd.RangeIndex(len(self)) if self.labels is None else self.row_labels

    @property
    def row_labels(self) -> Any:
        """`index`, or None if the inputs had none."""
        return None if self.labels is None else self.labels.take(self.rows)

    @property
    def mean(self) -> Array:
        """(n, d)."""
        return self._moments.mean.copy()

    @property
    def std(self) -> Array:
        """(n, d)."""
        return np.sqrt(np.einsum("naa->na", self._moments.cov))

    @property
    def cov(self) -> Array:
        """(n, d, d): the sum of `aleatoric` and `epistemic`, where the model has them."""
        return self._moments.cov.copy()

    @property
    def aleatoric(self) -> Array:
        """(n, d, d): the covariance that more training data would not remove."""
        if self._moments.aleatoric is None:
            raise UnavailableError("this posterior does not split its covariance into shares")
        return self._moments.aleatoric.copy()

    @property
    def epistemic(self) -> Array:
        """(n, d, d): the covariance of the mean over weight draws and ensemble members."""
        if self._moments.epistemic is None:
            raise UnavailableError("an epistemic share needs Bayesian weights or an ensemble")
        return self._moments.epistemic.copy()

    @property
    def novelty(self) -> Array:
        """(n,): how unlike the training data each input is. About 1% of familiar ones pass 1."""
        if self.strangeness is None:
            raise UnavailableError("this posterior does not know its model's training inputs")
        return self.strangeness(self.rows)

    @property
    def novel(self) -> NDArray[np.bool_]:
        """(n,): whether the input is unlike the training data, so that its answer is in doubt."""
        return self.novelty > 1

    def sample(self, count: int, seed: int | np.random.Generator | None = None) -> Array:
        """Independent draws (n, count, d)."""
        what = "the number of samples"
        positive(what, whole(what, count, 0))
        rng, out = np.random.default_rng(seed), np.empty((len(self), count, len(self.names)))
        cuts = self._slices(count)
        first = self._part(cuts[0])
        # The noise is drawn in order, so that threads change no draw.
        noises = (rng.standard_normal((len(out[rows]), count, first.noise_size)) for rows in cuts)

        def fill(item: tuple[slice, Array]) -> None:
            rows, noise = item
            out[rows] = (self._part(rows) if rows.start else first).draw(noise)

        _in_threads(fill, zip(cuts, noises, strict=True), len(cuts))
        return out

    def log_prob(self, y: Any) -> Array:
        """Joint log density (n,) at y (n, d); or (n, m) at m points a row, (n, m, d)."""
        return self._at(y, lambda part, points: part.log_prob(points))

    def cdf(self, y: Any) -> Array:
        """Marginal distribution functions (n, d) at y (n, d); or (n, m, d) at (n, m, d).

        Here and in `log_prob`, one value for each target stands for every row: `post.cdf(2e5)`.
        """
        return self._at(y, lambda part, points: part.cdf(points))

    def quantile(self, levels: ArrayLike) -> Array:
        """Marginal quantiles (n, m, d) at m levels; or (n, d) at a single number."""
        q = _levels(levels)
        values = np.concatenate(self.map_chunks(lambda _, part: part.quantile(q), len(q)))
        return values if np.ndim(levels) else values[:, 0]

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """Lower and upper ends, each (n, d), of the equal-tailed marginal intervals."""
        if not 0 < level < 1:
            raise InputError(f"an interval's level must lie between 0 and 1, not {level!r}")
        ends = self.quantile([(1 - level) / 2, (1 + level) / 2])
        return ends[:, 0], ends[:, 1]

    def modes(self, name: str | None = None, prominence: float = 0.1) -> list[Modes]:
        """Each row's peaks of one target's marginal density: their `value`, `density` and `mass`.

        A peak counts if the density falls by the share `prominence` before it rises any higher.
        One at a bound must also hold 1% of the mass above the valley beside it.
        """
        if not 0 <= prominence <= 1:
            raise InputError(f"prominence must lie between 0 and 1, not {prominence!r}")
        return self._from_cells(name, partial(find_modes, prominence))

    def regions(self, level: float = 0.95, name: str | None = None) -> list[Array]:
        """Each row's smallest region with this marginal mass, as k disjoint intervals (k, 2)."""
        if not 0 < level < 1:
            raise InputError(f"a region's level must lie between 0 and 1, not {level!r}")
        return self._from_cells(name, partial(find_regions, level))

    def cells(self, name: str | None = None) -> list[Cells]:
        """Each row's marginal density as `modes` sees it: a fine histogram, finite at a bound."""
        return self._from_cells(name, find_cells)

    def select(self, *names: str) -> "Posterior":
        """The marginal posterior of some targets."""
        if not names or len(set(names)) < len(names) or not set(names) <= set(self.names):
            raise InputError(f"select distinct targets of {', '.join(self.names)}, not {names}")
        columns = [self.names.index(name) for name in names]
        return replace(
            self,
            names=list(names),
            source=partial(_then, self.source, methodcaller("marginal", columns)),
            bounds={name: pair for name, pair in self.bounds.items() if name in names},
        )

    def derive(self, **formulas: Formula) -> "Posterior":
        """Append targets, each an elementwise function of a mapping from names to values."""
        for name in formulas:
            if name in self.names:
                raise InputError(f"{name!r} is a target already")
        names, size = [*self.names, *formulas], len(self.names)
        extend = partial(extended, self.names, formulas)
        extend(self[0].sample(2, seed=0))  # a misspelt name fails here, not at first use
        return replace(
            self,
            names=names,
            source=lambda rows: Derived(self.source(rows), size, extend, range(len(names))),
            row_size=self.row_size + POINTS * len(names),
            formulas={**self.formulas, **formulas},
        )

    def scaled(self, s: float) -> "Posterior":
        """σ-scaling: s times the covariance about the same mean. With s > 1 it has no bounds."""
        if not 0 < s < np.inf:
            raise InputError(f"the scale s must be positive, not {s!r}")
        change = partial(sigma_scaled, s=s, keep_range=bool(self.bounds) and s < 1)
        bounds = self.bounds if s <= 1 else {}
        return replace(self, source=partial(_then, self.source, change), bounds=bounds)

    def reweight(
        self, log_ratio: Formula | Prior | None = None, *, bounds: Bounds | None = None
    ) -> "Posterior":
        """The posterior under another prior, by importance weights.

        Arguments:
            log_ratio: log(new prior / training prior) up to a constant, as an elementwise function
                of a mapping from names to values. After a uniform prior, that is log(new prior).
                Or a new `Prior` of some targets. It replaces their `prior`, or else a uniform one.
            bounds: cut the prior to these limits, which cannot widen the present ones.

        Where the weights collapse, a row is sampled anew. One for which the new prior lies far out
        in the tail raises `InputError`: the first rows at once, and others when they are computed.
        """
        new = None
        if isinstance(log_ratio, Prior):
            if self.is_reweighted:
                raise InputError(
                    "this posterior was reweighted by a function; give the Prior first"
                )
            new, cuts = log_ratio.replacing(self.prior, self.names), dict(log_ratio)
            log_ratio = partial(
                log_ratio.log_ratio, self.prior and self.prior.of_any(log_ratio.names)
            )
            bounds = narrowed_support(self.names, cuts, bounds, self[:1].mean).bounds(self.names)
        if not (callable(log_ratio) or (log_ratio is None and bounds)):
            raise InputError(
                "reweight needs a Prior, a function that gives the log ratio, or bounds"
            )
        support = narrowed_support(self.names, self.bounds, bounds, self[:1].sample(256, seed=0)[0])
        post = replace(
            self,
            source=Reweighting(self.source, self.rows, self.names, log_ratio, support),
            row_size=self.row_size + POOL * len(self.names),
            bounds=support.bounds(self.names),
            prior=new if log_ratio else self.prior,
            is_reweighted=self.is_reweighted or (new is None and log_ratio is not None),
        )
        next(post.chunks())  # a collapse in the first rows fails here, not at first use
        return post

    def align(self, y: Any) -> Array:
        """True values as an array (n, d), or (n, m, d), in the order of `names`.

        A data frame or a mapping is matched by name, and its derived targets are computed. Rows
        pair by label if y has the inputs' index in another order, and otherwise by position.
        """
        return aligned(y, self)

    def check_order(self, truths: int) -> None:
        """Blame the order of stored samples' axes, if it explains a wrong number of true values."""
        stored = self._part(slice(1)).stored if len(self) else None
        if stored is not None and stored.shape[1] == truths:
            raise InputError(
                f"there are {truths:,} true rows, but the samples hold {len(self):,} inputs of "
                f"{truths:,} draws: their order must be {ORDER}, so try samples.swapaxes(0, 1)"
            )

    def to_frame(self, levels: Sequence[float] = (0.025, 0.16, 0.5, 0.84, 0.975)) -> "pd.DataFrame":
        """A row per input, with the columns NAME_mean, NAME_std and NAME_qLEVEL of each target.

        `novel` and `novelty` follow, where the model can tell. The frame has the inputs' `index`.
        """
        return exports.summary_frame(self, _levels(levels))

    def sample_frame(
        self, count: int, seed: int | np.random.Generator | None = None
    ) -> "pd.DataFrame":
        """The draws of `sample`, with a column per target and the index (row, draw).

        A row is named by its label in `index`.
        """
        return exports.sample_frame(self.sample(count, seed), self.index, self.names)

    def to_getdist(self, row: int = 0, count: int = 20_000, seed: int = 0) -> "MCSamples":
        """One row's samples for GetDist, with labels and the bounds as ranges.

        In a name, all but letters and digits become underscores. Stored samples go as they are.
        """
        return exports.getdist_samples(self, row, count, seed)

    def to_arviz(self, row: int = 0, count: int = 4000, seed: int = 0) -> Any:
        """One row's samples for ArviZ, as one chain. Stored samples go as they are."""
        return exports.arviz_data(self, row, count, seed)

    def chunks(self, points: int = 0) -> Iterator[tuple[slice, Distribution]]:
        """Slices of rows and their distributions, short enough to hold `points` points a row."""
        return ((rows, self._part(rows)) for rows in self._slices(points))

    def map_chunks(
        self, function: Callable[[slice, Distribution], Result], points: int = 0
    ) -> list[Result]:
        """`function(rows, part)` for each of `chunks`, in order. Many are shared among threads."""
        cuts = self._slices(points)
        return _in_threads(lambda rows: function(rows, self._part(rows)), cuts, len(cuts))

    @cached_property
    def _moments(self) -> Moments:
        parts = zip(*self.map_chunks(lambda _, part: part.moments()), strict=True)
        mean, cov, *shares = (None if p[0] is None else np.concatenate(p) for p in parts)
        return Moments(np.asarray(mean), np.asarray(cov), *shares)

    def _from_cells(
        self, name: str | None, read: Callable[[Distribution, Ends], list[Result]]
    ) -> list[Result]:
        if name is None and len(self.names) > 1:
            raise InputError(f"name one of the targets {', '.join(self.names)}")
        marginal = self if name is None else self.select(name)
        (low,), (high,) = limits(marginal.names, marginal.bounds)
        parts = marginal.map_chunks(lambda _, part: read(part, (low, high)), EDGES)
        return [row for part in parts for row in part]

    def _at(self, y: Any, function: Callable[[Distribution, Array], Array]) -> Array:
        """`function(part, points)` over all chunks, for one point a row or several."""
        values = aligned(y, self, repeat=True)
        points = values[:, None] if values.ndim == 2 else values
        parts = self.map_chunks(lambda rows, part: function(part, points[rows]), points.shape[1])
        out = np.concatenate(parts)
        return out[:, 0] if values.ndim == 2 else out

    def _part(self, rows: slice) -> Distribution:
        with torch_threads(1):  # the chunks are what runs in parallel
            return self.source(self.rows[rows])

    def _slices(self, points: int) -> list[slice]:
        """The chunks, if each row needs room for so many points besides its own numbers."""
        if not len(self):
            raise InputError("this posterior has no rows")
        length = max(1, CHUNK // (self.row_size + points * len(self.names)))
        if len(self) > length:
            recycle_memory()
        starts = range(0, len(self), length)
        return [slice(start, min(start + length, len(self))) for start in starts]


def _is_mask(rows: Any) -> bool:
    return getattr(getattr(rows, "dtype", None), "kind", "") == "b"


def _levels(levels: ArrayLike) -> Array:
    q = np.array(as_floats(levels, "quantile levels"), ndmin=1)
    if q.ndim > 1 or not ((q >= 0) & (q <= 1)).all():
        raise InputError(f"quantile levels must lie between 0 and 1, not {levels!r}")
    return q


def _then(
    source: Callable[[Index], Distribution],
    change: Callable[[Distribution], Distribution],
    rows: Index,
) -> Distribution:
    return change(source(rows))


def _stored(values: Array, support: Support, rows: Index) -> Samples:
    return Samples(values[rows], support)


def _in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], count: int
) -> list[Result]:
    """The function of each of `count` items, which are read in order as they are needed."""
    if count < FEWEST_THREADED:
        return list(map(function, items))
    return threaded(function, items, min(count, MOST_THREADS))
