"""Summaries of a periodic field that no shift, rotation or reflection of its grid changes.

With a line of sight, only those that keep it are symmetries.
Saved models hold weights for exactly these numbers, so their definitions and constants are fixed.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, singledispatch

import numpy as np
from scipy.special import ndtri

from credibly.cosmo.statistics.arrays import AnyArray, namespace, on_device_of, on_host
from credibly.cosmo.statistics.filters import gaussian, squared_cosine, to_field, to_modes
from credibly.cosmo.statistics.reconstruction import reconstruct
from credibly.cosmo.statistics.spectrum import mean_squares
from credibly.runtime.compiled import compiled

UNITS, MOST_UNITS = 32, 128
"""ReLU units for each channel, and in all."""
FINE_BINS = 100
"""Bins beyond these are merged until each is 2% wide."""
_TINY = 1e-30
"""Keeps the logarithms of a constant field finite."""
_BLOCK = 1024
"""Cells that go through all the units while they are in the first-level cache."""


def log_spectrum(modes: AnyArray, cut: float | None = None, axis: int | None = None) -> np.ndarray:
    """log P of a real FFT, in the bins that lie wholly below `cut` fundamentals.

    They go out to the grid's corner: aliased bins are no true P(k), but are informative. With a
    line of sight along `axis`, P is the monopole, and P₂/P₀ and P₄/P₀ follow it.
    """
    bins = slice(1, None if cut is None else int(cut))

    def binned(modes: AnyArray) -> np.ndarray:
        return mean_squares(modes, order=2)[bins] / len(modes) ** (2 * modes.ndim)

    power = binned(modes)
    power = power + 1e-12 * power.max() + _TINY
    if axis is None:
        return merge_fine_bins(np.log(power))
    mu2 = on_device_of(modes, squared_cosine, len(modes), modes.ndim, axis)
    second, fourth = binned(modes * mu2**0.5) / power, binned(modes * mu2) / power
    ratios = 5 / 2 * (3 * second - 1), 9 / 8 * (35 * fourth - 30 * second + 3)
    # In a bin of one direction they are constant, but for float32's rounding.
    return merge_fine_bins(np.array([np.log(power), *np.round(ratios, 4)])).ravel()


def merge_fine_bins(logs: np.ndarray) -> np.ndarray:
    """Average the bins (..., b) beyond the `FINE_BINS`, which a suite cannot tell apart."""
    count = logs.shape[-1]
    if count <= FINE_BINS:
        return logs
    wide = FINE_BINS * 1.02 ** np.arange(math.log(count / FINE_BINS, 1.02))
    starts = np.concatenate([np.arange(FINE_BINS), wide.astype(int)])
    starts = starts[starts < count]
    return np.add.reduceat(logs, starts, axis=-1) / np.diff(starts, append=count)


def summarise(
    fields: AnyArray,
    logs: Sequence[AnyArray | None],
    cut: float | None = None,
    axis: int | None = None,
    observed: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The hybrid encoder's summaries of one example (C, N, N[, N]).

    Args:
        fields: The channels.
        logs: The logarithm of each channel that is a density; None for the others.
        cut, axis: See `log_spectrum`.
        observed: A mask of the cells over which features are pooled; by default all.

    Returns:
        The log spectra of the most linear form of each channel: a cube's reconstruction, a map's
        logarithm, or else the channel itself. And the rest: the channels' own log spectra, and the
        `pooled_features` of four forms of each: its logarithm if it has one, that high-passed, and
        the channel smoothed by Gaussians of one and two cells. A line of sight adds four more:
        the parts μ² and μ⁴ of the two smoothed ones.
    """
    linear, raw, filtered = [], [], []
    for field, log in zip(fields, logs, strict=True):
        modes = to_modes(field)
        values, value_modes = (field, modes) if log is None else (log, to_modes(log))
        is_density_cube = log is not None and field.ndim == 3
        linear_modes = to_modes(reconstruct(value_modes)) if is_density_cube else value_modes
        linear.append(log_spectrum(linear_modes, cut, axis))
        raw.append(log_spectrum(modes, cut, axis))
        narrow, wide = (
            on_device_of(field, gaussian, len(field), field.ndim, r) for r in (1.0, 2.0)
        )
        filtered += [values, to_field(value_modes * (1 - narrow))]
        filtered += [to_field(modes * narrow), to_field(modes * wide)]
        if axis is not None:
            mu2 = on_device_of(field, squared_cosine, len(field), field.ndim, axis)
            filtered += [to_field(modes * (g * mu2**n)) for g in (narrow, wide) for n in (1, 2)]
    if observed is not None:
        filtered = [values[observed] for values in filtered]
    return np.concatenate(linear), np.concatenate([*raw, pooled_features(filtered)])


def pooled_features(inputs: Sequence[AnyArray]) -> np.ndarray:
    """Each input's mean and standard deviation, and the mean over cells of ReLU units of them all.

    With isotropic filters before it, this is a convolutional network of one hidden layer that has
    the box's symmetries exactly. The units see standardised inputs through fixed weights, which are
    spread evenly enough to describe their joint distribution. Only their read-out is learned.
    """
    xp = namespace(inputs[0])
    x = xp.stack(inputs).reshape(len(inputs), -1)
    means = x.mean(axis=1, dtype=xp.float64)
    x -= xp.asarray(means[:, None], dtype=xp.float32)
    sigmas = np.sqrt(on_host(xp.square(x).mean(axis=1)).astype(float) + _TINY)
    weights = _unit_weights(len(x))
    units = mean_units(x, (weights[:, 1:] / sigmas).astype(np.float32), weights[:, 0].copy())
    # The read-out is linear, and only the data can say which power of σ suits it.
    powers = [np.log(sigmas), sigmas, sigmas**2]
    levels = np.arcsinh(on_host(means)).round(5)  # δ's mean is 0 but for rounding
    return np.concatenate([levels, *powers, units])


@lru_cache
def _unit_weights(inputs: int) -> np.ndarray:
    """(units, 1 + inputs): a bias and weights, as a quasi-random sample of a Gaussian.

    Entry (i, j) is its quantile at i √nⱼ mod 1, with nⱼ the square-free numbers: a Weyl sequence.
    """
    count = min(UNITS * inputs // 4, MOST_UNITS)
    free = [n for n in range(2, 2 * inputs + 8) if all(n % (p * p) for p in range(2, n))]
    levels = np.outer(np.arange(1, count + 1), np.sqrt(free[: inputs + 1])) % 1
    scales = np.array([0.7] + [1.4 / math.sqrt(inputs)] * inputs)
    return (ndtri(levels) * scales).astype(np.float32)


@singledispatch
def mean_units(x: AnyArray, weights: np.ndarray, biases: np.ndarray) -> np.ndarray:
    """The mean over cells of ReLU(weights · x + biases), for inputs x (4 C, cells)."""
    return _mean_units(x, weights, biases)


@compiled(fastmath=True)
def _mean_units(x: np.ndarray, weights: np.ndarray, biases: np.ndarray) -> np.ndarray:
    """NumPy, in blocks, takes five times as long. Inputs go by fours, and ReLU z = (|z| + z)/2."""
    sums, z = np.zeros(len(weights)), np.empty(_BLOCK, np.float32)
    for start in range(0, x.shape[1], _BLOCK):
        end = min(start + _BLOCK, x.shape[1])
        for unit in range(len(weights)):
            z[:] = biases[unit]
            for j in range(0, len(x), 4):
                a, b = x[j, start:end], x[j + 1, start:end]
                c, d = x[j + 2, start:end], x[j + 3, start:end]
                wa, wb, wc, wd = weights[unit, j : j + 4]
                for i in range(end - start):
                    z[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
            total = np.float32(0)
            for i in range(end - start):
                total += abs(z[i]) + z[i]
            sums[unit] += total
    return sums / (2 * x.shape[1])
