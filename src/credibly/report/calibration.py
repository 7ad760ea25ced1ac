"""Figures that test the error bars. A grey band is where a calibrated model stays, at 95%."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import binom

from credibly.diagnostics import Scores
from credibly.diagnostics.estimate import effective_rows
from credibly.diagnostics.metrics import reliability
from credibly.diagnostics.ranks import LEVELS, band, coverage_curve
from credibly.diagnostics.scores import PIT_BINS, pit_histogram
from credibly.posterior import Array
from credibly.posterior.formatting import figure_label
from credibly.report.style import BAND, GUIDE, add_legend, colour, panels


def coverage_curves(models: Mapping[str, Sequence[Scores]]) -> Figure:
    """Coverage against level, for each target and jointly: a colour per model, a line per run."""
    runs = [(i, label, scores) for i, (label, each) in enumerate(models.items()) for scores in each]
    first = runs[0][2]
    names: list[str | None] = [*first.main_names]  # None is the joint panel
    if len(names) > 1 and any(scores.joint.rank is not None for *_, scores in runs):
        names.append(None)
    figure, axes = panels(len(names))
    low, high = _binomial_range(first.effective_rows, LEVELS)
    entries: dict[str, Artist] = {}
    for ax, name in zip(axes, names, strict=True):
        ax.fill_between(LEVELS, low, high, **BAND)
        ax.plot([0, 1], [0, 1], **GUIDE)
        for i, label, scores in runs:
            rank = scores.joint.rank if name is None else scores.targets[name].rank
            if rank is not None:
                width = 1.3 if len(runs) == 1 else 0.9
                (entries[label],) = ax.plot(LEVELS, coverage_curve(rank), c=colour(i), lw=width)
        ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="Credible level", ylabel="Coverage")
        ax.set(xticks=np.linspace(0, 1, 6), yticks=np.linspace(0.2, 1, 5))
        ax.set_title("Joint" if name is None else figure_label(name))
        gain = (
            first["marginal_information_gain"][name]
            if name is not None
            else first["information_gain"]
        )
        if gain and len(runs) == 1:
            ax.text(0.96, 0.04, f"Gain over the prior:\n{gain} nats", ha="right", fontsize=7.5)
    if len(models) > 1:
        add_legend(figure, entries)
    return figure


def rank_curves(scores: Scores) -> Figure:
    """Each target's distribution function of the ranks, less the uniform one."""
    figure, axes = panels(len(scores.main_names), height=1.9)
    for ax, name in zip(axes, scores.main_names, strict=True):
        draw_excess(ax, scores.targets[name].pit, scores.effective_rows)
        ax.set(xlabel="Rank of the truth", ylabel="ECDF − uniform", title=figure_label(name))
    return figure


def tarp_curve(scores: Scores) -> Figure | None:
    """TARP's expected coverage, and beside it the distance from the diagonal."""
    if (rank := scores.joint.tarp) is None:
        return None
    figure, (whole, excess) = panels(2, height=2.1)
    whole.fill_between(LEVELS, *band(scores.effective_rows), **BAND)
    whole.plot([0, 1], [0, 1], **GUIDE)
    whole.plot(LEVELS, coverage_curve(rank), color=colour(0))
    whole.set(xlim=(0, 1), ylim=(0, 1), xlabel="Credible level", ylabel="TARP coverage")
    whole.set(xticks=np.linspace(0, 1, 6), yticks=np.linspace(0.2, 1, 5))
    draw_excess(excess, rank, scores.effective_rows)
    excess.set(xlabel="Credible level", ylabel="Coverage − level")
    return figure


def coverage_by_third(scores: Scores) -> Figure | None:
    """The 68% and 95% coverage within each third of the range of the posterior mean."""
    names = [name for name in scores.main_names if scores.thirds[name]]
    if not names:
        return None
    figure, axes = panels(len(names), height=2.1)
    entries: dict[str, Artist] = {}
    for ax, name in zip(axes, names, strict=True):
        thirds = scores.thirds[name]
        places, rows = np.arange(len(thirds)), [effective_rows(t.pit, t.groups) for t in thirds]
        for i, level in enumerate((0.68, 0.95)):
            low, high = _binomial_range(np.round(rows), level)
            at, held = places + 0.3 * (i - 0.5), [third.coverage(level).value for third in thirds]
            ax.bar(at, high - low, 0.24, low, **BAND)
            ax.axhline(level, **GUIDE)
            (entries[f"{level:.0%} intervals"],) = ax.plot(
                at, held, "os"[i], color=colour(i), markersize=4, clip_on=False
            )
        ax.set_xticks(places, [f"{t.name}\n{len(t.pit):,}" for t in thirds])
        ax.set(ylim=(max(0, ax.get_ylim()[0] - 0.03), 1.02), ylabel="Coverage")
        ax.set_title(figure_label(name))
        ax.tick_params(axis="x", length=0)
    add_legend(figure, entries)
    return figure


def pit_histograms(scores: Scores) -> Figure:
    """Each target's histogram of the posterior mass below the truth."""
    targets = {name: scores.targets[name] for name in scores.main_names}
    figure, axes = panels(len(targets), height=1.9)
    edges = np.linspace(0, 1, PIT_BINS + 1)
    for ax, (name, target) in zip(axes, targets.items(), strict=True):
        ax.stairs(pit_histogram(target), edges, baseline=None, color=colour(0), linewidth=1.3)
        ax.axhspan(*scores.rows * _binomial_range(scores.effective_rows, 1 / PIT_BINS), **BAND)
        ax.axhline(scores.rows / PIT_BINS, **GUIDE)
        ax.set(xlim=(0, 1), xlabel="Mass below the truth", ylabel="Rows", title=figure_label(name))
        ax.set(xticks=edges[::2], ylim=(0, 1.12 * ax.get_ylim()[1]))
    return figure


def reliability_diagrams(models: Mapping[str, Sequence[Scores]]) -> Figure:
    """Mean squared error against predicted variance. Each model shows its first run."""
    runs = [(i, label, each[0]) for i, (label, each) in enumerate(models.items()) if each]
    first = runs[0][2]
    names = first.main_names
    figure, axes = panels(len(names), height=2.5)
    entries: dict[str, Artist] = {}
    for ax, name in zip(axes, names, strict=True):
        values = []
        for i, label, scores in runs:
            target = scores.targets[name]
            rows, predicted, observed = reliability(target.variance, target.squared_error)
            (entries[label],) = ax.plot(predicted, observed, color=colour(i), linewidth=0.8)
            ax.scatter(predicted, observed, 4 + 90 * rows / scores.rows, colour(i), linewidths=0)
            values += [predicted, observed]
            if len(models) == 1:
                _label_counts(ax, rows, predicted, observed)
        unit = _draw_diagonal(ax, np.concatenate(values))
        ax.set(xlabel=f"Predicted variance{unit}", ylabel=f"Mean squared error{unit}")
        ax.set_title(figure_label(name))
    if len(models) > 1:
        add_legend(figure, entries)
    return figure


def _binomial_range(rows: Array | int, level: Array | float) -> Array:
    """The ends of the 95% range of a share with this expectation among independent rows."""
    return np.array(binom.interval(0.95, rows, level)) / rows


def draw_excess(ax: Axes, rank: Array, rows: int) -> None:
    """The ranks' distribution function less the uniform one, in the band for so many rows."""
    low, high = np.array(band(rows)) - LEVELS
    excess = coverage_curve(rank) - LEVELS
    ax.fill_between(LEVELS, low, high, **BAND)
    ax.axhline(0, **GUIDE)
    ax.plot(LEVELS, excess, color=colour(0))
    reach = 1.15 * np.abs([low, high, excess]).max()
    ax.set(xlim=(0, 1), ylim=(-reach, reach), xticks=np.linspace(0, 1, 6))


def _label_counts(ax: Axes, rows: Iterable[int], predicted: Array, observed: Array) -> None:
    """Write each bin's rows on the side away from the diagonal."""
    for count, x, y in zip(rows, predicted, observed, strict=True):
        offset, align = ((-3, 3), "right") if y > x else ((4, -4), "left")
        ax.annotate(f"{count}", (x, y), offset, textcoords="offset points", ha=align, fontsize=6)


def _draw_diagonal(ax: Axes, values: Array) -> str:
    """Draw the line of perfect calibration, and return the axes' unit for their labels.

    The axes are logarithmic if the values span two decades.
    """
    low, high = float(values.min()), float(values.max()) or 1.0
    ends, power = (-0.04 * high, 1.15 * high), int(np.floor(np.log10(high)))
    if 0 < 100 * low < high:
        ends, power = (low / 2, high * 2), 0
        ax.set(xscale="log", yscale="log")
        ax.minorticks_off()
    else:
        power = 0 if -1 <= power <= 3 else power
        for axis in ax.xaxis, ax.yaxis:
            axis.set_major_formatter(lambda value, _: f"{value / 10.0**power:g}")
    ax.plot(ends, ends, **GUIDE)
    ax.set(xlim=ends, ylim=ends)
    return f" [$10^{{{power}}}$]" if power else ""
