"""One pass over a posterior that keeps, for each row, the few numbers that every score needs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtr, ndtr, ndtri

from credibly.data.groups import groups_by_truth
from credibly.diagnostics import ranks
from credibly.diagnostics.estimate import Groups
from credibly.diagnostics.prior import TruthsPrior, joint_prior, marginal_prior
from credibly.errors import InputError, UnavailableError
from credibly.posterior import Array, Distribution, Moments, Posterior
from credibly.posterior.distribution import sobol_noise
from credibly.posterior.samples import Samples
from credibly.runtime.arrays import as_floats, as_pandas, censored_sides, group_codes, paired

Fields = dict[str, Any]
"""Arrays of some rows, under their names in `Marginal` or `Joint`."""

COARSE = 0.02
"""A target is coarse if, on average, more than this posterior mass ties with its true values."""
DRAWS = 1024
"""Stratified draws a row, which give quantiles to about a thousandth of the mass."""
PINBALL_LEVELS = np.linspace(0.05, 0.95, 19)


@dataclass(frozen=True, eq=False)
class Marginal:
    """One target in n rows. Each array is (n,), and a share that the model lacks is None.

    Attributes:
        limits: the target's range, if it has two bounds.
        centre: the mean, by which rows may be grouped. Stored samples that fall high by chance
            raise their mean and lower the PIT, so for them it counts the truth as one more.
        aleatoric, epistemic: the parts of `variance`.
        pit: the posterior mass below the truth, randomised over ties.
        tied_mass: the posterior mass that ties with the truth.
        reach: the least level whose equal-tailed interval holds the truth. Without ties it is
            `rank`.
        is_mass: whether `log_prob` is that of a point mass.
        crps, pinball: the two scoring rules, in the target's units.
        width_68, width_95: the lengths of the equal-tailed intervals.
        log_prob: the marginal log density at the truth, or None if there is no density.
        groups: which rows belong together, or None if all are independent.
        is_censored: whether some of `truth` are only limits. They tie with all beyond them.
    """

    truth: Array
    limits: tuple[float, float] | None
    mean: Array
    centre: Array
    variance: Array
    aleatoric: Array | None
    epistemic: Array | None
    pit: Array
    tied_mass: Array
    reach: Array
    is_mass: NDArray[np.bool_]
    crps: Array
    pinball: Array
    width_68: Array
    width_95: Array
    log_prob: Array | None
    groups: Groups = None
    is_censored: bool = False

    @cached_property
    def prior(self) -> TruthsPrior | None:
        if self.is_censored:
            return None
        return marginal_prior(self.truth, self.limits, self.is_mass, self.groups)

    @property
    def squared_error(self) -> Array:
        return (self.mean - self.truth) ** 2

    @property
    def rank(self) -> Array:
        """The level of the equal-tailed interval that just holds the PIT."""
        return np.abs(2 * self.pit - 1)

    @property
    def is_constant(self) -> bool:
        return not np.ptp(self.truth)

    @property
    def is_coarse(self) -> bool:
        return bool(self.tied_mass.mean() > COARSE)


@dataclass(frozen=True, eq=False)
class Joint:
    """The targets that are not derived, together. Each array is (n,), or None if unavailable.

    Attributes:
        log_prob: the log density at the truth.
        whitened: (n, d), the truth's offset from the mean in units of the covariance.
        rank: the level of the highest-density region that just holds the truth.
        tarp: the mass that is nearer to a random point than the truth is.
        novel: whether the input is unlike the training data.
    """

    targets: dict[str, Marginal]
    log_prob: Array | None = None
    whitened: Array | None = None
    rank: Array | None = None
    tarp: Array | None = None
    novel: NDArray[np.bool_] | None = None
    groups: Groups = None

    @cached_property
    def prior(self) -> TruthsPrior | None:
        priors = [t.prior for t in self.targets.values() if t.prior]
        if not priors or len(priors) < len(self.targets):
            return None
        return joint_prior([t.truth for t in self.targets.values()], priors)

    @property
    def distance(self) -> Array | None:
        """d², the truth's squared Mahalanobis distance from the mean."""
        return None if self.whitened is None else (self.whitened**2).sum(axis=1)

    @property
    def chi2_rank(self) -> Array | None:
        """The level of the ellipsoid that just holds the truth, were the posterior Gaussian."""
        return None if self.distance is None else chdtr(len(self.targets), self.distance)

    @property
    def impossible(self) -> int:
        """The number of rows whose truth has no density."""
        return 0 if self.log_prob is None else int(np.isneginf(self.log_prob).sum())


def measure_rows(
    post: Posterior, y: Any, seed: int, groups: Any, censored: Any = None
) -> tuple[dict[str, Marginal], Joint]:
    """Measure every row against its truth: each target alone, and the original ones jointly."""
    truth = true_values(post, y)
    if len(post) < 2:
        raise InputError("scores need at least 2 rows")
    groups = group_codes(groups, len(post), post.row_labels)
    groups = groups_by_truth(truth) if groups is None else groups
    sides = censored_sides(paired(censored, post.row_labels, "censored"), truth.shape)
    original = original_names(post)
    derived = [name for name in post.names if name not in original]

    targets: dict[str, Marginal] = {}
    together: Fields = {}
    if original:
        targets, together = _measure(*restricted(post, truth, original), groups, seed, True, sides)
    if any(target.is_censored for target in targets.values()):
        together["rank"] = together["tarp"] = None
    if any(target.is_constant for target in targets.values()):
        together["tarp"] = None
    with suppress(UnavailableError):
        together["novel"] = post.novel
    joint = Joint(targets, **together, groups=groups)
    if derived:
        targets = targets | _measure(*restricted(post, truth, derived), groups, seed, False)[0]
    return {name: targets[name] for name in post.names}, joint


def true_values(post: Posterior, y: Any) -> Array:
    """Finite true values (n, d). An array may leave out the derived targets."""
    if not isinstance(post, Posterior):
        raise InputError(f"expected a Posterior, not {type(post).__name__}")
    original = original_names(post)
    if original != post.names and not hasattr(y := as_pandas(y), "keys"):
        y = as_floats(y, "y")
        if y.shape[1:] == (len(original),):
            y = dict(zip(original, y.T, strict=True))
    truth = post.align(y)
    if truth.ndim != 2:
        raise InputError(f"y must have the shape ({len(post)}, {len(post.names)})")
    if not np.isfinite(truth).all():
        row, column = np.argwhere(~np.isfinite(truth))[0]
        raise InputError(f"{post.names[column]} is infinite in row {row + 1} of y")
    return truth


def restricted(post: Posterior, truth: Array, names: list[str]) -> tuple[Posterior, Array]:
    """The posterior and the true values of some targets."""
    if names == post.names:
        return post, truth
    return post.select(*names), truth[:, [post.names.index(name) for name in names]]


def original_names(post: Posterior) -> list[str]:
    """The targets that are not derived. Only they have a joint density."""
    return [name for name in post.names if name not in post.formulas]


def joined(parts: list[Any]) -> Array | None:
    """The chunks' arrays as one, or None if any chunk lacks its own."""
    return None if any(part is None for part in parts) else np.concatenate(parts)


def ranked_probability_score(
    part: Distribution, truth: Array, draws: Samples | None = None
) -> Array:
    """CRPS = E|X − y| − ½ E|X − X′|, (n, d), by a formula or else from the stratified `draws`.

    For m sorted draws, ½ E|X − X′| = Σᵢ (2i − m − 1) xᵢ / m².
    """
    if (exact := part.crps(truth)) is not None:
        return exact
    offsets = (draws or _stratified_draws(part)).ordered - truth[..., None]
    count = offsets.shape[-1]
    spread = offsets @ ((2 * np.arange(count) + 1 - count) / count**2)
    return np.abs(offsets, out=offsets).mean(axis=-1) - spread


def _measure(
    post: Posterior,
    truth: Array,
    groups: Groups,
    seed: int,
    jointly: bool,
    sides: Array | None = None,
) -> tuple[dict[str, Marginal], Fields]:
    """Each target's `Marginal` and, if asked for, the fields of `Joint`. The model runs once."""
    sides = np.zeros(truth.shape) if sides is None else sides
    count = ranks.draws_for_ranks(len(post))
    points, units = ranks.tarp_references(truth, ranks.generator(seed, 0))

    def measure_chunk(rows: slice, part: Distribution) -> tuple[Fields, Fields]:
        rng = ranks.generator(seed, jointly, rows.start)
        moments, draws, true = part.moments(), _stratified_draws(part), truth[rows]
        if not (np.isfinite(moments.mean).all() and np.isfinite(moments.cov).all()):
            raise InputError("the posterior's mean or covariance is not finite")
        apart = _marginal_fields(part, moments, draws, true, sides[rows], rng)
        if not jointly:
            return apart, {}
        log_prob = apart["log_prob"] if len(post.names) == 1 else _log_prob(part, true)
        references = ranks.References(points[rows], units)
        return apart, {
            "log_prob": log_prob[:, 0],
            "whitened": ranks.whitened(true - moments.mean, moments.cov),
            "rank": ranks.density_ranks(part, true, count, rng),
            "tarp": ranks.tarp_ranks(draws.values.mT, true, references, rng),
        }

    apart, together = map(_joined_fields, zip(*post.map_chunks(measure_chunk, DRAWS), strict=True))
    targets = {}
    for j, name in enumerate(post.names):
        own: Fields = {key: v if v is None else v[:, j] for key, v in apart.items()}
        own["log_prob"] = _none_if_nan(own["log_prob"])
        low, high = post.bounds.get(name, (None, None))
        limits = None if low is None or high is None else (low, high)
        targets[name] = Marginal(
            truth[:, j], limits, **own, groups=groups, is_censored=bool(sides.any())
        )
    return targets, together | {"log_prob": _none_if_nan(together.get("log_prob"))}


def _marginal_fields(
    part: Distribution,
    moments: Moments,
    draws: Samples,
    truth: Array,
    sides: Array,
    rng: np.random.Generator,
) -> Fields:
    """One chunk's share of the fields of `Marginal`, each (n, d)."""
    singles = [part.marginal([j]) for j in range(truth.shape[1])]
    log_prob = np.hstack([_log_prob(one, truth[:, [j]]) for j, one in enumerate(singles)])
    is_mass = np.zeros(truth.shape, bool)
    for j, one in enumerate(singles):
        is_mass[:, j] = one.links[0].is_mass(truth[:, j]) if one.links else False
    pull = 0 if part.stored is None else 1 / (part.stored.shape[1] + 1)
    ends = np.stack([np.where(sides < 0, -np.inf, truth), np.where(sides > 0, np.inf, truth)], 1)
    pit, below, upto = ranks.marginal_ranks(part, ends, rng)
    is_tied = (upto - below > 1e-9) & (sides == 0)
    excess, tau = truth[:, None] - _quantiles(draws, PINBALL_LEVELS), PINBALL_LEVELS[:, None]
    return {
        "mean": moments.mean,
        "centre": moments.mean + pull * (truth - moments.mean),
        "variance": _diagonal(moments.cov),
        "aleatoric": _diagonal(moments.aleatoric),
        "epistemic": _diagonal(moments.epistemic),
        "pit": pit,
        "tied_mass": np.where(is_tied, upto - below, 0),
        "reach": np.where(is_tied, np.maximum(2 * below - 1, 1 - 2 * upto), np.abs(2 * pit - 1)),
        "is_mass": is_mass,
        "crps": ranked_probability_score(part, truth, draws),
        "pinball": (excess * (tau - (excess < 0))).mean(axis=1),
        "width_68": np.ptp(_quantiles(draws, np.array([0.16, 0.84])), axis=1),
        "width_95": np.ptp(_quantiles(draws, np.array([0.025, 0.975])), axis=1),
        "log_prob": np.where(sides, np.log(np.maximum(upto - below, 1e-16)), log_prob),
    }


def _stratified_draws(part: Distribution) -> Samples:
    """The stored samples, or else `DRAWS` quasi-random draws that every row makes alike."""
    stored = part.stored
    values = part.draw(_stratified_noise(part.noise_size)) if stored is None else stored
    return Samples(np.ascontiguousarray(values.mT).mT)  # each target contiguous, for TARP's sums


@cache
def _stratified_noise(size: int) -> Array:
    """Sobol points, each moved to the middle of its stratum."""
    return ndtri((np.floor(ndtr(sobol_noise(size)[:, :DRAWS]) * DRAWS) + 0.5) / DRAWS)


def _quantiles(draws: Samples, levels: Array) -> Array:
    """(n, levels, d). The i-th of m draws stands at its stratum's middle, (i − ½)/m (Hazen)."""
    m = draws.values.shape[1]
    return draws.quantile(np.clip((levels * m - 0.5) / (m - 1), 0, 1))


def _joined_fields(chunks: Sequence[Fields]) -> Fields:
    return {key: joined([chunk[key] for chunk in chunks]) for key in chunks[0]}


def _log_prob(part: Distribution, truth: Array) -> Array:
    """(n, 1), and NaN if there is no density."""
    found = ranks.log_density(part, truth[:, None])
    return np.full((len(truth), 1), np.nan) if found is None else found


def _none_if_nan(values: Array | None) -> Array | None:
    return None if values is None or np.isnan(values).any() else values


def _diagonal(cov: Array | None) -> Array | None:
    return None if cov is None else np.einsum("naa->na", cov).copy()
