"""The quasi-random noise from which summaries are drawn, where no formula gives them."""

from functools import cache

from scipy.special import ndtri

from credibly.posterior.distribution import Array

POINTS = 4096


@cache
def even_noise(size: int, count: int = POINTS) -> Array:
    """Standard normal Sobol points (1, count, size).

    They integrate better than random ones, and since every row gets the same, a row's answer does
    not depend on its batch.
    """
    from scipy.stats import qmc  # slow to import

    return ndtri(qmc.Sobol(size, rng=0).random(count) + 2.0**-31)[None]
