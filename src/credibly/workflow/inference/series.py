"""Summaries of series and of sets of trials, whose information a linear map would not find.

A stochastic series tells its parameters by its spread and its memory, and a set by the shape of its
histogram. The network's compression then gives no weight to the summaries that say nothing.
"""

import numpy as np
from scipy.fft import rfft

from credibly.posterior import Array

LEVELS = [0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 1]
LAGS, BANDS = (1, 2, 3, 5, 8), 8
MOST_CHANNELS, MOST_VALUES = 8, 600
"""With more channels only their mean is summarised. More values are averaged in blocks."""
TINY = 1e-12


def with_summaries(x: Array) -> Array:
    """(n, p): the values of x (n, ...), followed by each channel's summaries.

    The longest axis is that of time, or of the trials.
    """
    x = np.moveaxis(x, 1 + int(np.argmax(x.shape[1:])), -1)
    x = x.reshape(len(x), -1, x.shape[-1])
    parts = [_block_means(x, max(1, MOST_VALUES // x.shape[1]))]
    if x.shape[1] > 1:
        parts += [x.mean(axis=(1, 2)), _log_spread(x.reshape(len(x), 1, -1))]
    if x.shape[1] > MOST_CHANNELS:
        parts += [x.mean(axis=2), _log_spread(x)]
        x = x.mean(axis=1, keepdims=True)
    offsets, steps = x - x.mean(axis=2, keepdims=True), np.diff(x)
    z = offsets / np.exp(_log_spread(x))[..., None]
    parts += [x.mean(axis=2), _log_spread(x), _log_spread(steps), (x == 0).mean(axis=2)]
    parts += [np.arcsinh((z**power).mean(axis=2)) for power in (3, 4)]
    parts += [np.moveaxis(np.quantile(x, LEVELS, axis=2), 0, -1), np.abs(z).mean(axis=2)]
    parts += [np.moveaxis(np.quantile(steps, [0.1, 0.5, 0.9], axis=2), 0, -1)]
    parts += [(z[..., lag:] * z[..., :-lag]).mean(axis=2) for lag in LAGS if lag < x.shape[2]]
    parts += [(np.abs(z[..., 1:]) * np.abs(z[..., :-1])).mean(axis=2)]
    power = np.abs(rfft(z)[..., 1:]) ** 2
    starts = np.unique(np.geomspace(1, max(power.shape[2], 1), BANDS, endpoint=False).astype(int))
    parts += [np.log(np.add.reduceat(power, starts - 1, axis=2) + TINY), power.argmax(axis=2)]
    first, second = np.triu_indices(x.shape[1], 1)
    together, lagged = z @ z.mT / x.shape[2], z[..., 1:] @ z[..., :-1].mT / x.shape[2]
    parts += [together[:, first, second], lagged[:, first, second], lagged[:, second, first]]
    return np.hstack([part.reshape(len(x), -1) for part in parts])


def _log_spread(x: Array) -> Array:
    return np.log(x.std(axis=2) + TINY * np.abs(x).max(axis=2) + 1e-150)


def _block_means(x: Array, most: int) -> Array:
    starts = np.linspace(0, x.shape[2], min(most, x.shape[2]), endpoint=False).astype(int)
    return np.add.reduceat(x, starts, axis=2) / np.diff(starts, append=x.shape[2])
