"""`analyse`, and its result."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from credibly.diagnostics import Scores, evaluate
from credibly.posterior import Array, Posterior
from credibly.runtime.checks import whole
from credibly.workflow.analysis import summaries
from credibly.workflow.analysis.best_fit import BestFits, best_fits
from credibly.workflow.analysis.network import trained_network
from credibly.workflow.analysis.settings import Analysis, read_analysis

TEST_SIZE = 1000
"""Simulated observations that test the network. They measure a coverage of 68% to 1.5 points."""


@dataclass(frozen=True, eq=False)
class AnalysisResult:
    """What `analyse` found.

    Attributes:
        posterior: A row for each observation. One is `novel` if it is unlike all the simulated
            ones, or if the model fits it poorly.
        fits: Each observation's best fit, with its `chi2` and `p_value`.
        scores: The network's, on simulated observations that it has not seen.
        analysis: The settings, with their defaults filled in.
        simulations, random_state: As they were given.
    """

    posterior: Posterior
    fits: BestFits
    scores: Scores
    analysis: Analysis
    simulations: int
    random_state: int

    def fits_frame(self) -> pd.DataFrame:
        """The best fits. With several samples, a nuisance's name ends in its sample's number."""
        columns = {"chi2": self.fits.chi2, "p_value": self.fits.p_value}
        samples, shared = self.analysis.samples, self.analysis.parameters
        for number, (sample, points) in enumerate(zip(samples, self.fits.points, strict=True), 1):
            for name, values in zip(sample.model.names, points.T, strict=True):
                is_plain = name in shared or len(samples) == 1
                columns[name if is_plain else f"{name}_{number}"] = values
        return pd.DataFrame(columns)


def analyse(analysis: Any, *, simulations: int = 800_000, random_state: int = 0) -> AnalysisResult:
    """The posterior of a cosmology, from the multipoles of galaxies in periodic boxes.

    It simulates what the cache lacks, on every core or within `parallel.cluster`, and trains a
    network that then serves all data with the same bins and priors. A stopped run resumes.

    Args:
        analysis: A TOML file, or a mapping with the same keys: `targets`, `prior` and `sample`.
            There a sample's `spectra` may also be what `cosmo.multipoles` gives, or a list.
        simulations: How many sets of multipoles the network learns from.
        random_state: Decides those, and the training.
    """
    simulations = whole("simulations", simulations, 1000)
    seed = whole("random_state", random_state, 0)
    settings = analysis if isinstance(analysis, Analysis) else read_analysis(analysis)
    network = trained_network(settings, simulations, seed)
    features, truth = summaries.simulated(settings, TEST_SIZE, [seed, 0])
    tested = replace(network.predict_posterior(features), origin="the model of galaxies")
    scores = evaluate(tested, truth)

    posterior = network.predict_posterior(summaries.observed(settings))
    fits = best_fits(settings, _start(settings, posterior))
    notes = list(settings.notes)
    if poor := (fits.misfit > 1).sum():
        notes.append(
            f"Poor fits, whose limits are in doubt: {poor} of {len(posterior)}. "
            "Check the units, the redshift, the bins and the shot noise; or widen the "
            "priors, or lower kmax."
        )
    novelty = np.maximum(posterior.novelty, fits.misfit)
    posterior = replace(posterior, strangeness=novelty.__getitem__, notes=tuple(notes))
    return AnalysisResult(posterior, fits, scores, settings, simulations, seed)


def _start(analysis: Analysis, posterior: Posterior) -> Array:
    """The best fits' first u: the targets at their means, and all else at its prior's median."""
    start = np.zeros((len(posterior), analysis.dimensions))
    for name, mean in zip(posterior.names, posterior.mean.T, strict=True):
        share = analysis.prior[name].cdf(mean).clip(0.01, 0.99)
        start[:, analysis.parameters.index(name)] = ndtri(share)
    return start
