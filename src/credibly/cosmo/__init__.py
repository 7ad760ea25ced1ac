"""Simulated universes: linear theory, initial conditions, gravity, galaxies, painting and spectra.

Each name is imported on first use, so that measuring a spectrum does not load the simulator.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from credibly.cosmo.linear.cosmology import Cosmology
    from credibly.cosmo.linear.power import linear_power
    from credibly.cosmo.nbody.simulation import simulate
    from credibly.cosmo.observing import observe
    from credibly.cosmo.painting import paint
    from credibly.cosmo.statistics.multipoles import multipoles
    from credibly.cosmo.statistics.spectrum import mode_counts, power_spectrum
    from credibly.cosmo.suite import simulate_suite
    from credibly.cosmo.tracers.bias import Bias
    from credibly.cosmo.tracers.binning import Window
    from credibly.cosmo.tracers.box import GalaxyBox
    from credibly.cosmo.tracers.model import GalaxyModel
    from credibly.cosmo.tracers.suite import simulate_galaxies

__all__ = [
    "Bias",
    "Cosmology",
    "GalaxyBox",
    "GalaxyModel",
    "Window",
    "linear_power",
    "mode_counts",
    "multipoles",
    "observe",
    "paint",
    "power_spectrum",
    "simulate",
    "simulate_galaxies",
    "simulate_suite",
]

_HOMES = {
    "Cosmology": "linear.cosmology",
    "linear_power": "linear.power",
    "mode_counts": "statistics.spectrum",
    "multipoles": "statistics.multipoles",
    "paint": "painting",
    "power_spectrum": "statistics.spectrum",
    "simulate": "nbody.simulation",
    "simulate_suite": "suite",
    "Bias": "tracers.bias",
    "GalaxyBox": "tracers.box",
    "GalaxyModel": "tracers.model",
    "Window": "tracers.binning",
    "observe": "observing",
    "simulate_galaxies": "tracers.suite",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
