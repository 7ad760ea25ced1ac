"""The report of one observation's posterior."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtr

from credibly.diagnostics.limits import limits_table
from credibly.errors import InputError, UnavailableError
from credibly.posterior.formatting import figure_label
from credibly.posterior.particles import Particles
from credibly.report import captions
from credibly.report.calibration import draw_excess
from credibly.report.corner import MOST_TARGETS, corner_plot
from credibly.report.evaluation import limits_files
from credibly.report.folder import check_folder
from credibly.report.page import Opening, Section, picture, publish
from credibly.report.style import BAND, GUIDE, blank, colour, house_style, panels
from credibly.runtime.files import PathLike

if TYPE_CHECKING:
    from credibly.workflow.inference.result import Inference

CORNER = "The posterior's 68% and 95% contours. The dashed curves are the prior, to another scale."
RANKS = (
    "The distribution function of the true values' ranks, less the uniform one, for held-out "
    "simulations near the observation. A calibrated posterior keeps within the band 19 times in 20."
)
PREDICTION = (
    "Each number or summary of the observation, in standard deviations from the mean of new "
    "simulations at the posterior's draws. The bands hold 68% and 95% of those."
)


def report_inference(result: "Inference", folder: PathLike, *, title: str = "") -> None:
    """Write index.html, metrics.json, the limits and the figures of what `infer` gave."""
    check_folder(folder)
    post = result.posterior
    limits, checks = limits_table({"": post}), result.checks
    with house_style():
        corner = _corner(result)
        ranks, prediction = _ranks(result), _prediction(result)
        sections = [
            Section("The posterior", [picture("corner", corner, CORNER), captions.LIMITS, limits]),
            Section("Calibration", [checks["calibration"].text, picture("ranks", ranks, RANKS)]),
            Section(
                "Posterior predictive check",
                [checks["prediction"].text, picture("prediction", prediction, PREDICTION)],
            ),
        ]
    metrics = {
        "trusted": result.trusted,
        "checks": {name: asdict(check) for name, check in checks.items()},
        **{name: getattr(result, name) for name in ("simulations", "failed", "raised", "method")},
        "mean": dict(zip(result.names, post.mean[0].tolist(), strict=True)),
        "std": dict(zip(result.names, post.std[0].tolist(), strict=True)),
    }
    opening = Opening(result.trusted, result.headline, result.statements, result.notes)
    publish(folder, title or "One observation", opening, sections, metrics, limits_files(limits))


def _corner(result: "Inference") -> Figure:
    """The axes suit the posterior, which is often far narrower than the prior."""
    shown = result.names[:MOST_TARGETS]
    figure = corner_plot({"": result.posterior.select(*shown)})
    smoothed = Particles(result.prior_draws[None], result.links).posterior(result.names)
    for i, (name, link) in enumerate(zip(shown, result.links, strict=False)):
        ax = figure.axes[i * (i + 3) // 2]
        limits, values = ax.axis(), np.linspace(*ax.get_xlim(), 200).clip(link.low, link.high)
        if link.lattice:
            values = np.unique(link.lattice.value(link.lattice.nearest(values)))
        try:
            logs = result.prior.select(name).log_prob(values[:, None])
        except (InputError, UnavailableError):  # its marginal is known only by draws
            logs = smoothed.select(name).log_prob(values[None, :, None])[0]
        ax.plot(values, 0.5 * limits[3] * np.exp(logs - logs.max()), "--", color=colour(1))
        ax.axis(limits)
    return figure


def _ranks(result: "Inference") -> Figure:
    figure, axes = panels(min(len(result.names), 12))
    for ax, name, ranks in zip(axes, result.names, result.ranks.T, strict=False):
        draw_excess(ax, ranks, len(ranks))
        ax.set(title=figure_label(name), xlabel="Rank", ylabel="Excess")
    return figure


def _prediction(result: "Inference") -> Figure | None:
    if len(result.predicted) < 2:
        return None
    mean, spread = result.predicted.mean(axis=0), result.predicted.std(axis=0)
    spread, figure = np.where(spread, spread, 1), blank(6.5, 2.6)
    ax, places = figure.add_subplot(), np.arange(len(mean))
    for sigmas in (1, 2):
        low, high = np.quantile((result.predicted - mean) / spread, ndtr([-sigmas, sigmas]), axis=0)
        ax.bar(places, high - low, 1 if len(mean) > 30 else 0.8, low, **BAND)
    ax.axhline(0, **GUIDE)
    ax.plot(places, (result.observed - mean) / spread, "o", color=colour(0), markersize=3)
    ax.use_sticky_edges = False
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ax.set(xlabel="Number or summary", ylabel="Standard deviations")
    return figure
