"""What a survey or a periodic box measures of one sample of galaxies, for any parameters."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from credibly.cosmo.statistics.multipoles import POLES, checked_edges, checked_poles
from credibly.cosmo.tracers.bias import LARGEST_K, default_priors, noise_shapes, to_bias
from credibly.cosmo.tracers.binning import MU, BoxModes, Nodes, Window
from credibly.cosmo.tracers.bispectrum import Triangles
from credibly.cosmo.tracers.emulator import Emulator, Simulations, emulate, pair_count
from credibly.cosmo.tracers.ranges import LIMITS, Ranges
from credibly.cosmo.tracers.spectra import SIGNAL, stretches
from credibly.errors import InputError
from credibly.runtime.arrays import as_floats
from credibly.runtime.checks import positive, real

DEFAULT_KMAX = 0.25
"""In h/Mpc: up to here the model is trusted in a box."""
SURVEY_KMIN, SURVEY_KMAX = 0.02, 0.2
"""Below the first, a survey's edges and systematic errors matter more than the model allows. It has
more volume than the boxes on which the model was tested, so it ends sooner."""
LARGEST_REDSHIFT = 3.0
SURVEY_DENSITY = 2e-4
"""n̄ where a survey does not state it. It only scales the priors of the noise, so it errs low."""
ALPHAS = ("alpha0", "alpha1", "alpha2")
CHUNK = 256
"""Points at a time, whose tables stay in the second-level cache."""


class GalaxyModel:
    """The multipoles of one sample of galaxies, as a function of the cosmology and the nuisances.

    Making one only checks its arguments. The first prediction, or `prepare`, runs the simulations.
    They depend on the ranges and the redshift alone, and are kept in the cache.

    Args:
        ranges: A pair (low, high) or a fixed value for each of `Omega_m`, `h`, `n_s`, `sigma_8`,
            and `Omega_b` or `omega_b`, which is Ω_b h².
        redshift: The sample's.
        edges: Those of the measurement's bins, in h/Mpc.
        poles: Its multipoles, among 0, 2 and 4.
        kmin, kmax: Only the bins that lie between these are used. By default they are 0 and 0.25
            in a box, and 0.02 and 0.2 in a survey.
        box: The side of a periodic box in Mpc/h, whose discrete modes then fill the bins. With it
            the model knows the noise too.
        fiducial_Omega_m: That with which a survey turned redshifts into distances.
        window: A survey's, unless it is divided out.
        number_density: n̄ in (h/Mpc)³. Without it, a box has the nuisance `shot_noise` = 1/n̄, and
            a survey's priors of the noise are scaled to 2 × 10⁻⁴.
        triangles: The middles (bins, 3) of a survey's bins of the bispectrum's monopole, with the
            window divided out. Those up to k = 0.08 h/Mpc are used.
        simulations: The boxes behind the model.

    Attributes:
        parameters: The names of the free cosmological parameters.
        nuisances: The name and the default `scipy.stats` prior of each nuisance parameter.
        names: Both, in the order of a point's columns.
        bins: Which bins of the measurement are used, as a mask.
        edges, k: The edges and the middles of those.
        size: The length of a prediction: each pole's bins in turn, and then the triangles.
    """

    def __init__(
        self,
        ranges: Mapping[str, float | Sequence[float]],
        redshift: float,
        edges: ArrayLike,
        poles: Sequence[int] = POLES,
        *,
        kmin: float | None = None,
        kmax: float | None = None,
        box: float | None = None,
        fiducial_Omega_m: float | None = None,
        window: Window | None = None,
        number_density: float | None = None,
        triangles: ArrayLike | None = None,
        simulations: Simulations | None = None,
    ) -> None:
        self.ranges, self.simulations = Ranges.of(ranges), simulations or Simulations()
        pair_count(self.ranges, self.simulations)
        self.redshift = real("redshift", redshift, 0, LARGEST_REDSHIFT)
        self.poles, self.box = checked_poles(poles), None if box is None else positive("box", box)
        of_surveys = {
            "fiducial_Omega_m": fiducial_Omega_m,
            "window": window,
            "triangles": triangles,
        }
        for name in (name for name, value in of_surveys.items() if box and value is not None):
            raise InputError(f"{name} is for a survey, and does not go with a periodic box")
        self.fiducial_Omega_m = fiducial_Omega_m
        if fiducial_Omega_m is not None:
            real("fiducial_Omega_m", fiducial_Omega_m, *LIMITS["Omega_m"])
        self.number_density = None if box else SURVEY_DENSITY
        if number_density is not None:
            self.number_density = positive("number_density", number_density, 1)

        edges = checked_edges(edges)
        lowest, highest = (0, DEFAULT_KMAX) if box else (SURVEY_KMIN, SURVEY_KMAX)
        self.kmin = real("kmin", lowest if kmin is None else kmin, 0)
        self.kmax = positive("kmax", highest if kmax is None else kmax)
        self.bins = _bins_between(edges, self.kmin, self.kmax)
        used = np.append(edges[:-1][self.bins], edges[1:][self.bins][-1])
        self.edges, self.k = used, (used[:-1] + used[1:]) / 2
        self._nodes = Nodes.up_to(LARGEST_K + 0.03 if window else used[-1])
        self._modes = BoxModes.of(box, used, self.poles, self._nodes) if box else None
        if self._modes:
            self._to_bins = self._modes.mean
        elif window:
            self._to_bins = window.from_nodes(self._nodes, len(self.poles), self.bins)
        else:
            self._to_bins = self._nodes.shells(used, self.poles)
        self._noise = np.reshape(noise_shapes(self._nodes.k**2, MU[:, None] ** 2), (3, -1))
        self._triangles = None if triangles is None else Triangles.of(triangles)

        self.parameters, self.nuisances = self.ranges.free, default_priors()
        if self.number_density:
            del self.nuisances["shot_noise"]
        if self._triangles:
            self.nuisances |= self._triangles.priors()
        self.names = [*self.parameters, *self.nuisances]
        self.size = len(self._to_bins) + (len(self._triangles.shells) if self._triangles else 0)

    def prepare(self) -> "GalaxyModel":
        """Run the simulations that the cache lacks: on every core, or within `parallel.cluster`."""
        self._emulator  # noqa: B018
        return self

    def select(self, power: ArrayLike, bispectrum: ArrayLike | None = None) -> np.ndarray:
        """The measurements that a prediction stands for, (…, size).

        Args:
            power: (…, poles, bins), over all the bins, less the shot noise.
            bispectrum: The monopole (…, triangles), over all of them, if the model has triangles.
        """
        power, shape = as_floats(power, "power"), (len(self.poles), len(self.bins))
        if power.shape[-2:] != shape:
            raise InputError(f"power needs {shape[0]} poles of {shape[1]} bins, not {power.shape}")
        parts = [power[..., self.bins].reshape(*power.shape[:-2], -1)]
        if (bispectrum is None) != (self._triangles is None):
            raise InputError("a bispectrum and its triangles go together")
        if self._triangles:
            values, used = as_floats(bispectrum, "the bispectrum"), self._triangles.used
            if values.shape != (needed := (*power.shape[:-2], len(used))):
                raise InputError(f"the bispectrum needs the shape {needed}, not {values.shape}")
            parts.append(values[..., used])
        selected = np.concatenate(parts, axis=-1)
        if not np.isfinite(selected).all():
            raise InputError("a bin that the model uses holds a NaN or an infinity")
        return selected

    def predict(self, points: ArrayLike) -> np.ndarray:
        """The expected measurements (n, size), at points (n, names)."""
        return np.concatenate([state.mean for state in self._states(points)])

    def simulate(self, points: ArrayLike, rng: np.random.Generator) -> np.ndarray:
        """What a periodic box would measure, (n, size): a noisy draw at each point."""
        modes = self._box_modes()
        return np.concatenate([s.mean + modes.noise(s.total, rng) for s in self._states(points)])

    def moments(self, points: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The mean of `simulate`, and its covariance (n, bins, poles, poles) within each bin."""
        modes = self._box_modes()
        parts = [(state.mean, modes.covariance(state.total)) for state in self._states(points)]
        means, covariances = map(np.concatenate, zip(*parts, strict=True))
        return means, covariances

    def bias(self, points: ArrayLike) -> dict[str, np.ndarray]:
        """The fields of `Bias`, each (n,), that the points stand for."""
        return to_bias(self._named(self._checked(points)))

    @property
    def templates(self) -> dict[str, np.ndarray]:
        """For each nuisance that only adds a fixed vector to a prediction, that vector (size,).

        Their priors are normal, so a likelihood can add them to its covariance in place of
        sampling them. With a free `shot_noise` there are none.
        """
        if not self.number_density:
            return {}
        rows = np.zeros((4, self.size))
        rows[:3, : len(self._to_bins)] = self._noise @ self._to_bins.T / self.number_density
        rows[3, len(self._to_bins) :] = self.number_density**-2
        pairs = zip((*ALPHAS, "beta0"), rows, strict=True)
        return {name: row for name, row in pairs if name in self.nuisances}

    @cached_property
    def _emulator(self) -> Emulator:
        return emulate(self.ranges, self.redshift, self.simulations)

    def _box_modes(self) -> BoxModes:
        if self._modes is None:
            raise InputError("only a periodic box has a model of its noise; a survey needs mocks")
        return self._modes

    def _checked(self, points: ArrayLike) -> np.ndarray:
        points = as_floats(points, "the points")
        if points.ndim != 2 or points.shape[1] != len(self.names) or not len(points):
            shape = f"(n, {len(self.names)}), for {', '.join(self.names)}"
            raise InputError(f"the points need the shape {shape}; not {points.shape}")
        if not np.isfinite(points).all():
            raise InputError("the points hold a NaN or an infinity")
        self.ranges.check(points[:, : len(self.parameters)])
        return points

    def _named(self, points: np.ndarray) -> dict[str, np.ndarray]:
        values = dict(zip(self.names, points.T, strict=True))
        if self.number_density:
            values["shot_noise"] = np.full(len(points), 1 / self.number_density)
        return values

    def _states(self, points: ArrayLike) -> Iterator["_State"]:
        points = self._checked(points)
        return map(self._state, np.split(points, range(CHUNK, len(points), CHUNK)))

    def _state(self, points: np.ndarray) -> "_State":
        theta, values = points[:, : len(self.parameters)], self._named(points)
        spectra, shot = self._emulator.at(theta), values["shot_noise"][:, None]
        bias = to_bias(values)
        signal = np.column_stack([bias[name] for name in SIGNAL])
        Omega_m = self.ranges.complete(theta)["Omega_m"]
        stretch = stretches(Omega_m, self.fiducial_Omega_m, self.redshift)
        power = spectra.galaxies(signal, stretch, self._nodes.k, MU).reshape(len(points), -1)
        power += (shot * np.column_stack([bias[name] for name in ALPHAS])) @ self._noise
        mean = power @ self._to_bins.T
        if self._triangles:
            linear = spectra.linear(stretch, self._triangles.k.ravel())
            monopole = self._triangles.monopole(linear, spectra.background.rate, values | bias)
            mean = np.hstack([mean, monopole])
        return _State(mean, power + shot)


@dataclass(frozen=True, eq=False)
class _State:
    """At n points: the prediction, and the power with all its noise at the nodes."""

    mean: np.ndarray
    total: np.ndarray


def _bins_between(edges: np.ndarray, kmin: float, kmax: float) -> np.ndarray:
    if kmax > LARGEST_K:
        raise InputError(f"the model ends at k = {LARGEST_K} h/Mpc, so kmax cannot be {kmax:g}")
    slack = 1e-3 * np.diff(edges)  # edges that were read from text are rounded
    used = (edges[:-1] >= kmin - slack) & (edges[1:] <= kmax + slack)
    if not used.any():
        raise InputError(f"no bin lies between k = {kmin:g} and {kmax:g} h/Mpc")
    return used
