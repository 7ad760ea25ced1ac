"""Numbers written to as many digits as their error deserves."""

import math


def rounded(values: list[float], error: float, finest: float = 1e-7) -> tuple[list[str], int]:
    """Write values to the second digit of `error`, with a shared power of ten if they need one.

    An error below the share `finest` of the values counts as that.
    """
    size = max(error, *map(abs, values)) or 1.0
    power = 0 if 1e-3 <= size < 1e6 else math.floor(math.log10(size))
    error = max(error, size * finest) if error else size * 1e-2
    places = max(0, 1 + power - math.floor(math.log10(error)))
    return [f"{value / 10.0**power:z.{places}f}" for value in values], power


def with_error(value: float, error: float, finest: float = 1e-7) -> str:
    """A finite value ± its positive error, both to the same place."""
    (first, second), power = rounded([value, error], error, finest)
    return f"({first} ± {second})e{power}" if power else f"{first} ± {second}"
