"""How galaxies trace matter: the parameters of the model, and their priors.

    δ_g(k) = F(k) [δ₁ + (b₁ − b∇k²) δ_δ + b₂ δ_δ²/2 + bₛ δ_s²] + ε(k)

The four fields are the `operators`, painted. With κ = k/0.2 h/Mpc, small-scale motions give

    F = exp[(c₁ κ²μ⁴ + c₂ κ⁴μ⁴)/2] / (1 + k²μ²σ²/2)

and the noise ε has the power (1 + α₀ + α₁ κ² + α₂ κ²μ²)/n̄.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from credibly.runtime.checks import positive, real
from credibly.runtime.compiled import inlined

LARGEST_K = 0.3
"""In h/Mpc: where the model ends. In a field, the factors of k keep their values past it."""
UNIT_K = 0.2
"""In h/Mpc, so that c and α are the shares by which they change the power there."""


@dataclass(frozen=True)
class Bias:
    """The parameters of one sample of galaxies. The defaults are matter, sampled at 3 × 10⁻⁴.

    Attributes:
        b1, b2, bs: The Lagrangian biases of δ, δ²/2 and s². The usual linear bias is 1 + b1.
        b_nabla: That of ∇²δ, in (Mpc/h)².
        dispersion: σ², the variance of small-scale motions along the line of sight, in (Mpc/h)².
            It is negative for galaxies that move less than the simulated matter does.
        c1, c2: The counterterms of redshift space.
        alpha0, alpha1, alpha2: How the noise departs from Poisson's.
        number_density: n̄, in (h/Mpc)³.
    """

    b1: float = 0.0
    b2: float = 0.0
    bs: float = 0.0
    b_nabla: float = 0.0
    dispersion: float = 0.0
    c1: float = 0.0
    c2: float = 0.0
    alpha0: float = 0.0
    alpha1: float = 0.0
    alpha2: float = 0.0
    number_density: float = 3e-4

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, real(name, value, -np.inf))
        positive("number_density", self.number_density)


def default_priors() -> dict[str, Any]:
    """The nuisance parameters, each with its `scipy.stats` prior. They are independent.

    They are wide enough for luminous red galaxies near z = 0.5, in any cosmology. Most are
    fields of a `Bias`; `to_bias` says what the others mean.
    """
    from scipy.stats import lognorm, loguniform, norm, uniform

    return {
        "b1": uniform(0.2, 2.6),
        "b2_excess": norm(0, 1.5),
        "bs": norm(0, 1),
        "b_nabla": norm(-3, 7),
        "dispersion": lognorm(0.7, loc=-12, scale=24),
        "c1": norm(0, 0.2),
        "c2": norm(0, 0.1),
        "alpha0": norm(0, 0.5),
        "alpha1": norm(0, 0.15),
        "alpha2": norm(0, 0.3),
        "shot_noise": loguniform(500, 25_000),
    }


def to_bias(nuisances: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a `Bias`, from values of the `default_priors`, which may be arrays.

    b₂ = 0.6 (b₁ − 0.4)² − 0.3 + b2_excess, where the parabola follows haloes; and n̄ = 1/shot_noise.
    """
    derived = {
        "b2": 0.6 * (nuisances["b1"] - 0.4) ** 2 - 0.3 + nuisances["b2_excess"],
        "number_density": 1 / nuisances["shot_noise"],
    }
    return {f.name: nuisances[f.name] for f in fields(Bias) if f.name not in derived} | derived


def motions(k2: Any, mu2: Any, dispersion: float, c1: float, c2: float) -> Any:
    """F, from k² and μ². A negative σ² continues its denominator as the factor 1 − k²μ²σ²/2."""
    x, scaled = k2 * mu2 * dispersion / 2, k2 / UNIT_K**2
    counterterms = np.exp((c1 + c2 * scaled) * scaled * mu2**2 / 2)
    return counterterms * (1 - np.minimum(x, 0)) / (1 + np.maximum(x, 0))


compiled_motions = inlined(motions)


def noise_shapes(k2: np.ndarray, mu2: np.ndarray) -> list[np.ndarray]:
    """1, κ² and κ²μ²: the factors of α₀, α₁ and α₂."""
    return list(np.broadcast_arrays(np.ones_like(k2), k2 / UNIT_K**2, k2 * mu2 / UNIT_K**2))
