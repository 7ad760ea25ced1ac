"""The report of an analysis of galaxies."""

from importlib import metadata
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from credibly.diagnostics import Table, limits_table
from credibly.report import calibration, captions
from credibly.report.corner import corner_plot
from credibly.report.evaluation import limits_files
from credibly.report.folder import check_folder
from credibly.report.page import Opening, Section, picture, publish
from credibly.report.style import BAND, GUIDE, blank, colour, few_ticks, house_style
from credibly.runtime.files import PathLike

if TYPE_CHECKING:
    from credibly.workflow.analysis.inference import AnalysisResult
    from credibly.workflow.analysis.settings import Sample

MOST_LISTED = 10
"""Observations in the table of means. posterior.csv has them all."""
_SETTINGS = ("redshift", "box", "poles", "edges")


def write_analysis(folder: PathLike, result: "AnalysisResult", title: str = "") -> None:
    """Write posterior.csv, best_fits.csv, index.html, metrics.json and the figures into `folder`.

    The tables have a row for each observation, and the figures show the first.
    """
    check_folder(folder, *result.analysis.paths)
    post, samples = result.posterior, result.analysis.samples
    limits, which = limits_table({"": post}), "Row 1. " * (len(post) > 1)
    with house_style():
        corner = corner_plot({"": post})
        contours = picture("corner", corner, f"{which}Densities, and 68% and 95% contours.")
        fits = [
            picture(
                f"fit_{i + 1}",
                _fit_figure(sample, result.fits.power[i][0], result.fits.errors[i][0]),
                f"{which}The multipoles of sample {i + 1} with the model's errors, and its best "
                "fit. Below are the residuals in units of those errors.",
            )
            for i, sample in enumerate(samples)
        ]
        curves = calibration.coverage_curves({"": [result.scores]})
        coverage = picture("coverage", curves, captions.COVERAGE)
    means = means_table(result)
    tested = f"On {result.scores.rows:,} simulated observations that the network has not seen."
    sections = [
        Section("Limits", [contours, which + captions.LIMITS, limits, means, means.note]),
        Section("Fit", [fit_sentence(result), *fits]),
        Section("Calibration", [tested, result.scores.main_table(), coverage]),
        Section("Settings", [_method(result), _samples_table(samples), *_prior_tables(result)]),
    ]
    tables = {"posterior.csv": post.to_frame(), "best_fits.csv": result.fits_frame()}
    texts = {n: t.to_csv(index=False, lineterminator="\n").rstrip() for n, t in tables.items()}
    title, texts = title or "Galaxy analysis", texts | limits_files(limits)
    publish(folder, title, _opening(result), sections, _metrics(result), texts)


def summary(result: "AnalysisResult") -> list[object]:
    """What a terminal is told."""
    opening = _opening(result)
    lines = [f"  {name}: {text}" for name, text in opening.lines]
    return [*opening.alerts, opening.headline, *lines, "", means_table(result)]


def means_table(result: "AnalysisResult") -> Table:
    """The first observations' means and standard deviations."""
    post, fits, rows = result.posterior[:MOST_LISTED], result.fits, []
    for row, (means, stds) in enumerate(zip(post.mean, post.std, strict=True)):
        places = (1 - np.floor(np.log10(stds))).astype(int).clip(0)
        cells = [f"{m:.{p}f} ± {s:.{p}f}" for m, s, p in zip(means, stds, places, strict=True)]
        rows.append([str(row + 1), *cells, f"{fits.chi2[row]:.1f}", "yes" * int(post.novel[row])])
    total = len(result.posterior)
    note = f"The first {len(post)} of {total} rows." * (total > len(post))
    return Table(["Row", *post.names, "χ²", "Novel"], rows, note)


def fit_sentence(result: "AnalysisResult") -> str:
    fits = result.fits
    if len(fits.chi2) == 1:
        return f"χ² = {fits.chi2[0]:.1f} for {fits.degrees} bins, so p = {fits.p_value[0]:.2g}."
    return (
        f"The median χ² is {np.median(fits.chi2):.1f} for {fits.degrees} bins, and the highest "
        f"{fits.chi2.max():.1f}."
    )


def _opening(result: "AnalysisResult") -> Opening:
    post, verdict = result.posterior, result.scores.verdict
    reach = max(sample.model.edges[-1] for sample in result.analysis.samples)
    count = f"{len(post)} observation{'s' * (len(post) > 1)}"
    headline = f"{', '.join(post.names)} from {count}, up to k = {reach:.3g} h/Mpc."
    lines = [
        ("Fit", fit_sentence(result)),
        ("Novel", f"{post.novel.sum()} of {len(post)}, where chance gives about 1 in 100."),
        ("On simulations", verdict.headline),
    ]
    return Opening(None if verdict.trusted else False, headline, lines, [], post.notes)


def _fit_figure(sample: "Sample", power: np.ndarray, errors: np.ndarray) -> Figure:
    k, poles = sample.model.k, sample.model.poles
    figure, heights = blank(6, 3 + 0.7 * len(poles)), [4] + [1] * len(poles)
    top, *below = figure.subplots(1 + len(poles), sharex=True, height_ratios=heights)
    curves = (values.reshape(len(poles), -1) for values in (sample.observed[0], power, errors))
    for i, (ax, pole, data, fit, error) in enumerate(zip(below, poles, *curves, strict=True)):
        style: dict[str, Any] = {"color": colour(i), "markersize": 2.5}
        top.errorbar(
            k, k * data, k * error, fmt="o", linewidth=0.7, label=f"$\\ell={pole}$", **style
        )
        top.plot(k, k * fit, **style)
        ax.axhspan(-1, 1, **BAND)
        ax.axhline(0, **GUIDE)
        ax.plot(k, (data - fit) / error, "o", **style)
        ax.set_ylabel(f"$\\Delta P_{pole}/\\sigma$")
    few_ticks(top)
    top.set_ylabel(r"$k P_\ell$ [(Mpc/$h$)$^2$]")
    top.legend(ncols=len(poles))
    below[-1].set_xlabel("$k$ [$h$/Mpc]")
    return figure


def _method(result: "AnalysisResult") -> str:
    boxes = result.analysis.samples[0].model.simulations
    return (
        f"credibly {metadata.version('credibly')}, seed {result.random_state}. The model is a "
        f"hybrid Lagrangian bias expansion in flat ΛCDM, on pairs of boxes of {boxes.box:g} Mpc/h "
        f"with {boxes.particles}³ particles. A network learned from {result.simulations:,} sets of "
        "its multipoles. Every parameter below that is no target and is not fixed is marginalised."
    )


def _samples_table(samples: list["Sample"]) -> Table:
    rows = [
        [
            f"{number}: {sample.measured.paths[0].name}" if sample.measured.paths else str(number),
            f"{sample.model.redshift:g}",
            f"{sample.model.box:g}",
            " ".join(map(str, sample.model.poles)),
            f"{sample.model.edges[0]:.3g} to {sample.model.edges[-1]:.3g}",
            str(len(sample.model.k)),
        ]
        for number, sample in enumerate(samples, 1)
    ]
    return Table(["Sample", "Redshift", "Box in Mpc/h", "Poles", "k in h/Mpc", "Bins"], rows)


def _prior_tables(result: "AnalysisResult") -> list[Table]:
    tables = result.analysis.priors_in_words().items()
    return [Table([title, "Prior"], list(priors.items())) for title, priors in tables]


def _metrics(result: "AnalysisResult") -> dict[str, Any]:
    samples = [
        {name: np.asarray(getattr(sample.model, name)).tolist() for name in _SETTINGS}
        | {"files": list(map(str, sample.measured.paths))}
        for sample in result.analysis.samples
    ]
    return {
        "version": metadata.version("credibly"),
        "seed": result.random_state,
        "simulations": result.simulations,
        "targets": result.posterior.names,
        "priors": result.analysis.priors_in_words(),
        "samples": samples,
        "degrees_of_freedom": result.fits.degrees,
        "notes": list(result.posterior.notes),
        "on_simulations": result.scores.to_dict(),
    }
