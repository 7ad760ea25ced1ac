"""What an analysis asks for, read from TOML or a mapping and checked before any simulation."""

import math
import os
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from credibly.cosmo.observing import quantiles
from credibly.cosmo.tracers.model import DEFAULT_KMAX, GalaxyModel
from credibly.cosmo.tracers.ranges import LIMITS
from credibly.data.suites.quijote import PRIOR
from credibly.data.tables.delimited import read_text
from credibly.errors import InputError
from credibly.posterior import Array
from credibly.runtime.checks import positive, real
from credibly.workflow.analysis.spectra import MeasuredMultipoles, read_multipoles

KEYS = ("targets", "prior", "sample")
SAMPLE_KEYS = ("spectra", "redshift", "box", "kmin", "kmax", "poles", "number_density", "nuisances")
SURVEY_KEYS = ("mocks", "covariance", "fiducial_Omega_m", "window")
DEFAULT_TARGETS = ("Omega_m", "sigma_8", "h")
NORMAL_REACH, LEAST_REACH = 4, 2.5
"""A parameter's normal prior is cut so many standard deviations out, or at the model's limits.
Those may not be nearer than the second, where the cut takes 0.6% of the prior."""


@dataclass(frozen=True, eq=False)
class Sample:
    """One sample of galaxies.

    Attributes:
        measured: Its multipoles, as they were read.
        model: What predicts those of them that are used.
        observed: Those, as (rows, `model.size`).
        nuisances: The prior of each: a number, or a `scipy.stats` distribution.
        shot_noise: 1/n̄ of each row, if it is known. Its prior then only spans the simulations.
    """

    measured: MeasuredMultipoles
    model: GalaxyModel
    observed: Array
    nuisances: dict[str, Any]
    shot_noise: Array | None


@dataclass(frozen=True, eq=False)
class Analysis:
    """Independent samples of one cosmology.

    Attributes:
        targets: The parameters of the posterior. All others are marginalised.
        prior: That of each cosmological parameter: a number, or a `scipy.stats` distribution.
        samples: Each has as many rows as the others, and its own nuisance parameters.
        notes: Sentences on what was assumed.
        paths: The files that were read.
    """

    targets: list[str]
    prior: dict[str, Any]
    samples: list[Sample]
    notes: list[str]
    paths: list[Path]

    @property
    def parameters(self) -> list[str]:
        """The free cosmological parameters."""
        return self.samples[0].model.parameters

    @property
    def dimensions(self) -> int:
        """How many parameters there are, with the nuisances of every sample."""
        return len(self.parameters) + sum(len(sample.nuisances) for sample in self.samples)

    def points(self, shares: Array) -> list[Array]:
        """Each sample's points (n, names), at these quantiles (n, `dimensions`) of the priors."""
        priors = [{name: self.prior[name] for name in self.parameters}]
        priors += [sample.nuisances for sample in self.samples]
        parts = np.split(shares, np.cumsum([len(each) for each in priors[:-1]]), axis=1)
        theta, *nuisances = map(quantiles, priors, parts)
        return [np.hstack([theta, own]) for own in nuisances]

    def priors_in_words(self) -> dict[str, dict[str, str]]:
        """The cosmology's, and then each sample's."""
        found = {"Cosmology": {name: _in_words(prior) for name, prior in self.prior.items()}}
        for number, sample in enumerate(self.samples, 1):
            own = {name: _in_words(prior) for name, prior in sample.nuisances.items()}
            known = {} if sample.shot_noise is None else {"shot_noise": "known"}
            found[f"Sample {number}"] = own | known
        return found


def read_analysis(source: Any) -> Analysis:
    """From a TOML file, whose paths start from its folder, or from a mapping of the same keys."""
    folder, paths = Path(), []
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        folder, paths = path.parent, [path]
        try:
            source = tomllib.loads(read_text(path)[0].decode())
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path} is not TOML: {error}") from None
    given = _table(source, "the analysis", KEYS)
    prior, notes = _prior(_table(given.get("prior", {}), "the prior", LIMITS))
    ranges = {name: p if isinstance(p, Real) else p.support() for name, p in prior.items()}
    tables = given.get("sample")
    tables = [tables] if isinstance(tables, Mapping) else tables
    if not tables or not isinstance(tables, list | tuple):
        raise InputError("the analysis needs a [[sample]], with its spectra, redshift and box")
    samples = []
    for number, table in enumerate(tables, 1):
        try:
            samples.append(_sample(table, ranges, folder))
        except InputError as error:
            raise InputError(f"sample {number}: {error}" if len(tables) > 1 else error) from None
    if len(counts := {len(sample.observed) for sample in samples}) > 1:
        raise InputError(
            f"the samples have {min(counts)} and {max(counts)} rows; each needs one for each "
            "observation"
        )
    if (kmax := max(sample.model.edges[-1] for sample in samples)) > DEFAULT_KMAX * 1.001:
        notes.append(
            f"The bins reach k = {kmax:.3g} h/Mpc, but the model is trusted only up to "
            f"{DEFAULT_KMAX}. Check that the limits hold with the default kmax."
        )
    paths += [path for sample in samples for path in sample.measured.paths]
    targets = _targets(given.get("targets"), samples[0].model.parameters)
    return Analysis(targets, prior, samples, notes, paths)


def _table(given: Any, name: str, keys: Collection[str]) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"{name} must be a table of {', '.join(keys)}; not {given!r}")
    for key in (key for key in given if key not in keys):
        raise InputError(f"unknown key {key!r} in {name}; choose from {', '.join(keys)}")
    return given


def _targets(given: Any, free: list[str]) -> list[str]:
    if not free:
        raise InputError("the prior fixes every parameter, so there is nothing to infer")
    if given is None:
        return [name for name in DEFAULT_TARGETS if name in free] or free
    names = list(given) if isinstance(given, list | tuple) else [given]
    for name in (name for name in names if name not in free):
        raise InputError(f"the target {name!r} is not among the free parameters {', '.join(free)}")
    if not names or len(set(names)) < len(names):
        raise InputError("targets must name one parameter or more, and each once")
    return names


def _prior(given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """A parameter that is not given has Quijote's prior, with a note."""
    absent = [name for name in PRIOR if name not in given]
    absent = [name for name in absent if name != "Omega_b" or "omega_b" not in given]
    prior = {name: _distribution(name, PRIOR[name]) for name in absent}
    for name, value in given.items():
        prior[name] = found = _distribution(name, value)
        if _family(found) == "norm":
            mean, std = found.mean(), found.std()
            low, high = (np.array(LIMITS[name]) - mean) / std
            if min(-low, high) < LEAST_REACH:
                raise InputError(
                    f"the model holds for {name} from {LIMITS[name][0]:g} to {LIMITS[name][1]:g}, "
                    f"which leaves out much of the prior {mean:g} ± {std:g}"
                )
            ends = np.clip([low, high], -NORMAL_REACH, NORMAL_REACH) * (1 - 1e-9)
            prior[name] = stats.truncnorm(*ends, mean, std)
    ranges = ", ".join(f"{name} {PRIOR[name][0]:g} to {PRIOR[name][1]:g}" for name in absent)
    notes = [f"Took Quijote's prior where none was given: {ranges}."] * bool(absent)
    return {name: prior[name] for name in LIMITS if name in prior}, notes


def _family(prior: Any) -> str:
    """SciPy's name for a frozen distribution, such as "norm"; else nothing."""
    return getattr(getattr(prior, "dist", None), "name", "")


def _distribution(name: str, given: Any) -> Any:
    """A pair is uniform, and {mean, std} is normal. A number or a SciPy distribution stays."""
    if hasattr(given, "ppf"):
        return given
    if isinstance(given, Mapping) and set(given) == {"mean", "std"}:
        mean = real(f"the mean of {name}", given["mean"], -math.inf)
        return stats.norm(mean, positive(f"the std of {name}", given["std"]))
    if isinstance(given, Real):
        return real(name, given, -math.inf)
    if not isinstance(given, list | tuple | np.ndarray) or len(given) != 2:
        raise InputError(f"{name} needs a number, a pair or {{ mean, std }}, not {given!r}")
    low, high = (real(name, end, -math.inf) for end in given)
    if low > high:
        raise InputError(f"the range of {name} must rise, but is {low:g} to {high:g}")
    return stats.uniform(low, high - low) if low < high else low


def _in_words(prior: Any) -> str:
    """A prior, as a report states it."""
    if isinstance(prior, Real):
        return f"fixed at {prior:g}"
    kind, (low, high) = _family(prior), prior.support()
    if kind in ("uniform", "loguniform"):
        return f"{kind.replace('log', 'log-')} from {low:.6g} to {high:.6g}"
    if kind in ("norm", "truncnorm"):
        return f"normal: {prior.mean():.6g} ± {prior.std():.3g}"
    low, high = prior.ppf([0.025, 0.975])
    return f"{kind or 'custom'}: 95% from {low:.3g} to {high:.3g}"


def _sample(given: Any, ranges: Mapping[str, Any], folder: Path) -> Sample:
    for key in (key for key in SURVEY_KEYS if isinstance(given, Mapping) and key in given):
        raise InputError(f"{key} is for a survey, but only a periodic box can be analysed")
    given = _table(given, "a sample", SAMPLE_KEYS)
    for key in (key for key in ("spectra", "redshift") if key not in given):
        raise InputError(f"a sample needs its {key}")
    box = positive("box", given["box"]) if "box" in given else None
    measured = read_multipoles(given["spectra"], folder, box)
    if box and measured.box and not math.isclose(box, measured.box, rel_tol=1e-4):
        raise InputError(f"{measured.name} has a box of {measured.box:g} Mpc/h, not {box:g}")
    if not (box := measured.box or box):
        raise InputError("a sample needs the side of its periodic box in Mpc/h, as box = 1000")

    own, poles = measured.poles.tolist(), np.ravel(given.get("poles", measured.poles)).tolist()
    if 0 not in poles or not set(poles) <= set(own):
        has = ", ".join(f"{pole:g}" for pole in own)
        raise InputError(f"poles must include 0, and be among those of {measured.name}: {has}")
    cuts = {key: given[key] for key in ("kmin", "kmax") if key in given}
    model = GalaxyModel(ranges, given["redshift"], measured.edges, sorted(poles), box=box, **cuts)
    observed = model.select(measured.power[:, [own.index(pole) for pole in model.poles]])

    chosen = _table(given.get("nuisances", {}), "the nuisances", model.nuisances)
    nuisances = model.nuisances | {name: _distribution(name, p) for name, p in chosen.items()}
    shot_noise = _shot_noise(measured, given.get("number_density"))
    if shot_noise is not None:
        if "shot_noise" in chosen:
            raise InputError("the sample's number density is known, so shot_noise has no prior")
        nuisances["shot_noise"] = _spanning(nuisances["shot_noise"], shot_noise)
    elif not quantiles({"": nuisances["shot_noise"]}, np.zeros((1, 1))).iloc[0, 0] > 0:
        raise InputError("shot_noise is 1/n̄, so its prior must keep it positive")
    return Sample(measured, model, observed, nuisances, shot_noise)


def _shot_noise(measured: MeasuredMultipoles, density: Any) -> Array | None:
    """1/n̄ of each row, from the measurement or from the user."""
    own = measured.shot_noise
    if own is not None and not own.all():
        raise InputError(
            f"{measured.name} has no shot noise subtracted, as when it comes from a cube; measure "
            "the catalogue itself"
        )
    if density is None:
        return own
    stated = np.full(len(measured.power), 1 / positive("number_density", density, 1))
    if own is not None and not np.allclose(own, stated, rtol=0.2):
        raise InputError(
            f"the shot noise of {measured.name} is not that of number_density = {density:g}; "
            "leave the latter out"
        )
    return stated if own is None else own


def _spanning(prior: Any, values: Array) -> Any:
    """A log-uniform prior, widened by whole decades so that many data sets share one network."""
    low, high = prior.support()
    below, above = np.ceil(np.log10([low / values.min(), values.max() / high])).clip(0)
    return stats.loguniform(low / 10**below, high * 10**above)
