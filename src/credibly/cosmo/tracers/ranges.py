"""The cosmologies that a model of galaxies covers: a range or a value for each parameter."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from credibly.cosmo.linear.cosmology import Cosmology
from credibly.cosmo.linear.power import LN_OMEGA, table_coordinates
from credibly.errors import InputError
from credibly.runtime.checks import real

LIMITS = {
    "Omega_m": (0.1, 0.6),
    "Omega_b": (0.02, 0.08),
    "omega_b": (0.01, 0.04),
    "h": (0.5, 1.0),
    "n_s": (0.7, 1.3),
    "sigma_8": (0.4, 1.3),
}
"""The widest ranges. `omega_b` is Ω_b h², and stands in place of `Omega_b`."""


@dataclass(frozen=True)
class Ranges:
    """The lowest and highest value of five parameters, which are equal for a fixed one."""

    bounds: dict[str, tuple[float, float]]

    def __hash__(self) -> int:
        return hash(tuple(self.bounds.items()))

    @classmethod
    def of(cls, given: Mapping[str, float | Sequence[float]]) -> "Ranges":
        """From a pair for each free parameter, and a number for each fixed one."""
        if unknown := [name for name in given if name not in LIMITS]:
            raise InputError(f"unknown parameter {unknown[0]!r}; choose from {', '.join(LIMITS)}")
        if ("Omega_b" in given) == ("omega_b" in given):
            raise InputError("give one of Omega_b and omega_b, which is Omega_b h²")
        if absent := [name for name in LIMITS if name not in given and name.lower() != "omega_b"]:
            raise InputError(f"{absent[0]} needs a range or a value")
        ranges = cls({name: _bounds(name, given[name]) for name in LIMITS if name in given})
        corners = np.array(list(product(*ranges.bounds.values())))
        _, omega_b, omega_m = densities(dict(zip(ranges.bounds, corners.T, strict=True)))
        if (omega_b >= omega_m).any() or abs(table_coordinates(omega_b, omega_m)).max() > 1:
            (b0, b1), (c0, c1) = np.exp(LN_OMEGA)
            raise InputError(
                f"the ranges must keep Omega_b h² within {b0:g} to {b1:g}, and "
                f"(Omega_m − Omega_b) h² within {c0:g} to {c1:g}"
            )
        return ranges

    @property
    def free(self) -> list[str]:
        return [name for name, (low, high) in self.bounds.items() if low < high]

    def check(self, theta: np.ndarray) -> None:
        """Refuse free parameters (n, d) that lie outside, where a polynomial would go astray."""
        for name, values in zip(self.free, theta.T, strict=True):
            low, high = self.bounds[name]
            for value in values[(values < low * (1 - 1e-6)) | (values > high * (1 + 1e-6))][:1]:
                raise InputError(f"the model covers {name} from {low:g} to {high:g}, not {value:g}")

    def complete(self, theta: np.ndarray) -> dict[str, np.ndarray]:
        """All five parameters, each (n,), from the free ones (n, d)."""
        fixed = {name: np.full(len(theta), low) for name, (low, _) in self.bounds.items()}
        return fixed | dict(zip(self.free, theta.T, strict=True))

    def cosmologies(self, theta: np.ndarray) -> list[Cosmology]:
        values = self.complete(theta)
        h, omega_b, _ = densities(values)
        columns = values["Omega_m"], omega_b / h**2, h, values["n_s"], values["sigma_8"]
        return [Cosmology(*row) for row in zip(*columns, strict=True)]

    def scaled(self, theta: np.ndarray) -> np.ndarray:
        """The logarithms of the free parameters (n, d), scaled to [−1, 1]."""
        low, high = self._logs
        return 2 * (np.log(theta) - low) / (high - low) - 1

    def design(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, d): a Sobol sequence, drawn towards the faces, where a polynomial errs most."""
        from scipy.stats import qmc  # slow to import

        with warnings.catch_warnings(action="ignore"):  # that the count is no power of two
            even = 2 * qmc.Sobol(len(self.free), rng=rng).random(count) - 1
        low, high = self._logs
        return np.exp(low + (high - low) * (2 + even + np.sin(np.pi / 2 * even)) / 4)

    @property
    def _logs(self) -> np.ndarray:
        return np.log([self.bounds[name] for name in self.free]).reshape(-1, 2).T


def densities(values: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """h, ω_b = Ω_b h² and ω_m = Ω_m h²."""
    h = values["h"]
    omega_b = values["omega_b"] if "omega_b" in values else values["Omega_b"] * h**2
    return h, omega_b, values["Omega_m"] * h**2


def _bounds(name: str, given: Any) -> tuple[float, float]:
    pair = list(given) if np.ndim(given) else [given, given]
    if len(pair) != 2:
        raise InputError(f"{name} needs a number or a pair (low, high), not {given!r}")
    low, high = (round(real(name, value, -np.inf), 12) for value in pair)
    if low > high:
        raise InputError(f"the range of {name} must rise, but is {low:g} to {high:g}")
    if low < LIMITS[name][0] or high > LIMITS[name][1]:
        found = f"{low:g}" if low == high else f"{low:g} to {high:g}"
        least, most = LIMITS[name]
        raise InputError(f"the model holds for {name} from {least:g} to {most:g}, not {found}")
    return low, high
