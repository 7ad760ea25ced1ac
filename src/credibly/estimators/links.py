"""What kind of quantity each target is, judged from its values: its `Link`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from credibly.errors import InputError
from credibly.estimators.examples import Examples
from credibly.estimators.scaling import robust_scale
from credibly.estimators.splits import Rows
from credibly.posterior import Array, Bounds, Support
from credibly.posterior.links import Lattice, Link, Warp
from credibly.posterior.ties import Ties

Discrete = bool | Mapping[str, bool | Sequence[float]] | None

MOST_STEPS = 100
"""Values on a grid are discrete if nine in ten of them lie within so many of its steps."""
MOST_DECIMALS = 3
ATOM_SHARE, ATOM_COUNT = 0.01, 5
"""An atom has this share of the rows, and this many."""
STANDS_OUT, PLAIN_SHARE = 3, 0.05
"""It must also have so many times its neighbours' rows, unless it has this share."""
ENOUGH_MISSED = 10
"""Tied values end where the next would have had so many rows, had their counts gone on falling."""
FEWEST_IN_BOX = 200
"""Fewer values cannot tell a uniform distribution's edge from a Gaussian's tail."""
MARGIN = 8
"""A uniform distribution's bound lies within so many mean spacings of its extreme, but for e⁻⁸."""
LEAST_GAIN = 0.1
"""A warp must make the values so many nats likelier under a Gaussian. A log-normal gains ¾σ²."""
LEAST_SKEWNESS, LEAST_KURTOSIS = 1.0, 6.0
"""With less of both there is no long tail, and a mixture draws the large values better unwarped."""
JUDGED_ROWS, STRAY_SHARE = 2000, 0.01


def find_links(
    examples: Examples,
    training: Rows,
    X: Array,
    names: Sequence[str],
    bounds: Bounds | None,
    discrete: Discrete,
) -> tuple[Link, ...]:
    """Each target's link. Masses and bounds suit all the examples that have any weight.

    The warp is chosen on the `training` rows, with their features X (n, p). A target that `bounds`
    names has those, and no others. `discrete` is the option of that name.
    """
    stated = Support.of(examples.y, names, bounds).ranges
    choices, links = _choices(discrete, names), []
    for j, name in enumerate(names):
        rows = examples.used[examples.censored[examples.used, j] == 0]
        if not len(rows):
            raise InputError(f"every value of {name} is censored, so nothing shows its size")
        y, every = examples.y[rows, j], examples.y[examples.used, j]
        ties = Ties.of(y, None if examples.groups is None else examples.groups[rows])
        link = Link(stated[j].low, stated[j].high, (stated[j].low, stated[j].high))
        if len(ties.values) > 1:
            link = _with_masses(link, ties, choices[j], name)
            if len(own := np.intersect1d(rows, training)):
                link = replace(link, warp=_warp(link, examples.y[own, j], X[own]))
            if name not in (bounds or {}):
                link = _with_found_bounds(link, ties, every, examples.censored[examples.used, j])
            link = _with_gaps(_on_lattice(link), y)
        links.append(link)
    return tuple(links)


def admitting(link: Link, y: Array) -> Link:
    """The link without the found bounds that these further values pass."""
    low = link.stated[0] if y.min() < link.low else link.low
    high = link.stated[1] if y.max() > link.high else link.high
    return _on_lattice(replace(link, low=low, high=high))


def describe_links(links: Sequence[Link], names: Sequence[str]) -> list[str]:
    """A sentence on what was found of each target, if anything was."""
    sentences = []
    for name, link in zip(names, links, strict=False):
        said = []
        if grid := link.lattice:
            step = grid.step / grid.divisor
            said.append("discrete, in " + (f"steps of {step:g}" if step != 1 else "whole steps"))
        elif link.atoms:
            values = ", ".join(f"{atom:g}" for atom in link.atoms)
            said.append(f"having point masses at {values}")
        low, high = link.low > link.stated[0], link.high < link.stated[1]
        if low and high:
            said.append(f"lying between {link.low:g} and {link.high:g}")
        elif low or high:
            said.append(f"never below {link.low:g}" if low else f"never above {link.high:g}")
        if said:
            sentences.append(f"{name} is taken as {', and '.join(said)}.")
    if sentences:
        sentences[-1] += " The options `bounds` and `discrete` overrule this."
    return sentences


def _choices(discrete: Discrete, names: Sequence[str]) -> list[Any]:
    """For each target None, True, False or its atoms."""
    if discrete is None or isinstance(discrete, bool | np.bool_):
        return [discrete if discrete is None else bool(discrete)] * len(names)
    if not isinstance(discrete, Mapping):
        raise InputError(f"discrete must be true, false, or like {{{names[0]!r}: False}}")
    choices = dict.fromkeys(names)
    for name, choice in discrete.items():
        if name not in names:
            raise InputError(f"discrete names {name!r}, but the targets are {', '.join(names)}")
        if isinstance(choice, bool | np.bool_):
            choices[name] = bool(choice)
        elif (
            isinstance(choice, Iterable)
            and all(map(np.isreal, choice))
            and np.isfinite(choice).all()
        ):
            choices[name] = np.unique(np.array(choice, float))
        else:
            raise InputError(f"discrete must give {name} true, false or a list of point masses")
    return list(choices.values())


def _with_masses(link: Link, ties: Ties, choice: Any, name: str) -> Link:
    if choice is False:
        return link
    if isinstance(choice, np.ndarray):
        if ((choice < link.low) | (choice > link.high)).any():
            raise InputError(f"a point mass of {name} lies outside its bounds")
        return replace(link, atoms=tuple(choice.tolist()))
    lattice = _lattice(ties.values)
    if choice and not lattice:
        raise InputError(f"{name} cannot be discrete: its values lie on no grid of decimals")
    if lattice and (choice or _is_coarse(lattice, ties)):
        return replace(link, lattice=lattice)
    return replace(link, atoms=tuple(_atoms(ties).tolist()))


def _lattice(values: Array) -> Lattice | None:
    """The coarsest grid of decimals that holds these values. Whole numbers may be one apart."""
    for decimals in range(MOST_DECIMALS + 1):
        whole = np.rint(values * 10**decimals)
        if np.abs(whole).max() < 2**53 and (whole / 10**decimals == values).all():
            step = np.gcd.reduce(np.diff(whole).astype(np.int64))
            return Lattice(float(whole[0] % step), float(step), 10.0**decimals)
    return None


def _is_coarse(lattice: Lattice, ties: Ties) -> bool:
    """Whether values repeat, and apart from the commonest, such as 0, span few steps."""
    others = np.delete(np.arange(len(ties.values)), ties.counts.argmax())
    steps, counts = lattice.nearest(ties.values[others]), ties.counts[others]
    low, high = np.quantile(steps, [0.05, 0.95], weights=counts, method="inverted_cdf")
    return bool(ties.counts.sum() >= 2 * len(ties.counts) and high - low <= MOST_STEPS)


def _atoms(ties: Ties) -> Array:
    """The values that far more rows have than rounding would explain."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(ties.counts, 2, "reflect"), 5)
    places = np.flatnonzero(ties.atoms(ATOM_SHARE, ATOM_COUNT))
    neighbours = np.median(windows[places][:, [0, 1, 3, 4]], axis=1)
    stands_out = ties.counts[places] >= STANDS_OUT * neighbours
    is_all = ties.counts[places].sum() >= 0.9 * ties.counts.sum()
    is_plain = ties.atoms(PLAIN_SHARE, ATOM_COUNT)[places]
    return ties.values[places[stands_out | is_plain | is_all]]


def _warp(link: Link, y: Array, X: Array) -> Warp | None:
    """The warp under which the values are likeliest as Gaussians (Box and Cox 1964), if any.

    It must also leave them no less likely as Gaussians about a linear function of X.
    """
    rows = np.flatnonzero(~np.isin(y, link.atoms))
    one_sign = y.min() >= 0 or y.max() <= 0
    centre = 0.0 if one_sign else float(np.median(y))
    furthest, rows = (
        float(np.abs(y - centre).max()),
        rows[:: math.ceil(len(rows) / JUDGED_ROWS) or 1],
    )
    y, sizes = y[rows], np.abs(y[rows] - centre)
    if len(np.unique(y)) < 10:
        return None
    z = (y - y.mean()) / y.std()
    if abs(np.mean(z**3)) < LEAST_SKEWNESS and np.mean(z**4) < LEAST_KURTOSIS:
        return None
    scales = np.quantile(sizes[sizes > 0], [0, 0.1, 0.5, 0.9, 0.9]) * [1 / 3, 1, 1, 1, 3]
    if link.lattice:
        scales = np.maximum(scales, link.lattice.step / link.lattice.divisor)
    warps = [Warp(centre, scale, 2 * furthest / scale) for scale in scales.tolist()]
    if max(_gain(warp, y) for warp in warps) < LEAST_GAIN:
        return None
    # A few strays need some warp, but must not choose one that bends all the other values.
    is_usual = sizes <= np.quantile(sizes, 1 - STRAY_SHARE, method="lower")
    y, rows = y[is_usual], rows[is_usual]
    best = max(warps, key=lambda warp: _gain(warp, y))
    if _gain(best, y) < LEAST_GAIN:
        return best
    if not X.shape[1]:
        return best
    from sklearn.linear_model import RidgeCV

    both = np.column_stack([y / y.std(), best(y) / best(y).std()])
    errors = -RidgeCV(np.logspace(-4, 4, 9), alpha_per_target=True).fit(X[rows], both).best_score_
    return best if _gain(best, y) + np.log(errors[0] / errors[1]) / 2 > 0 else None


def _gain(warp: Warp, y: Array) -> float:
    """The nats a value by which a Gaussian fits better under the warp."""
    return float(np.log(y.std() / warp(y).std()) + warp.log_slope(y).mean())


def _with_found_bounds(link: Link, ties: Ties, every: Array, censored: Array) -> Link:
    """Zero, if `every` value is at least that; tied values' abrupt ends; or the box they fill."""
    ends = [0.0 if every.min() >= 0 else -np.inf, np.inf]
    for side, order in enumerate((slice(None), slice(None, None, -1))):
        (end, *_), (own, inner, *_) = ties.values[order], ties.counts[order]
        is_mass = link.is_mass(np.array([end]))[0]
        if is_mass and (own**2 >= ENOUGH_MISSED * inner or len(ties.values) == 2):
            ends[side] = float(end)
    if not link.has_masses and not censored.any():
        ends = _box(link, ties.values.repeat(ties.counts), ends[0]) or ends
    if ((censored < 0).any() and ends[0] > 0) or ends[0] > every.min():
        ends[0] = 0.0 if every.min() >= 0 else -np.inf
    if (censored > 0).any() or ends[1] < every.max():
        ends[1] = np.inf
    return replace(link, low=ends[0], high=ends[1])


def _box(link: Link, y: Array, least: float) -> list[float] | None:
    """The bounds, if sorted values stay as dense to both ends as in their outer quarters."""
    n, ends = len(y), []
    if n < FEWEST_IN_BOX:
        return None
    t = link.point(y)
    for inward, sign in ((t, -1), (t[::-1], 1)):
        counts = np.array([4, round(math.sqrt(n)), n // 4])
        outermost, outer, usual = np.abs(inward[counts] - inward[0]) / counts
        if not (0.4 * usual < outer < 1.7 * usual and outermost < 3.3 * usual):
            return None
        extreme, far = replace(link, low=-np.inf)(inward[0] + sign * np.array([0, MARGIN * usual]))
        ends.append(_roundest(y[0 if sign < 0 else -1], far - extreme))
    return [max(ends[0], least), ends[1]]


def _roundest(extreme: float, margin: float) -> float:
    """A number too round to lie within this signed margin by chance, or else the margin's end."""
    decimals = -math.ceil(math.log10(3 * abs(margin)))
    middle = round(float(extreme + margin / 2), decimals) + 0.0
    rounding = float(np.finfo(np.float32).eps) * abs(middle)
    if -rounding <= (middle - extreme) * np.sign(margin) <= abs(margin):
        return middle
    return round(float(extreme + margin), decimals + 3)


def _on_lattice(link: Link) -> Link:
    """With the bounds moved inwards to values that the target can have."""
    if not (grid := link.lattice):
        return link
    first, last = grid.nearest(link.low), grid.nearest(link.high)
    low = grid.value(first + (grid.value(first) < link.low))
    high = grid.value(last - (grid.value(last) > link.high))
    return replace(link, low=float(low), high=float(high))


def _with_gaps(link: Link, y: Array) -> Link:
    """Give each atom about the length that its share would fill at the others' density."""
    if not link.atoms:
        return link
    w, is_atom = link.warp(y) if link.warp else y, np.isin(y, link.atoms)
    spread = robust_scale(w[~is_atom])[1] if (~is_atom).sum() >= ATOM_COUNT else 0
    shares = np.array([np.mean(y == atom) for atom in link.atoms])
    gaps = (spread or w.std()) * np.clip(3 * shares / max(1 - shares.sum(), 0.01), 0.03, 3)
    return replace(link, gaps=tuple(gaps.tolist()))
