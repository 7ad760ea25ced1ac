"""Marginal densities of single rows."""

from collections.abc import Mapping

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from credibly.diagnostics import Scores
from credibly.errors import UnavailableError
from credibly.posterior import Posterior
from credibly.posterior.labels import figure_label
from credibly.report.style import GUIDE, add_legend, colour, panels

TALLEST_PILE = 3
"""How many times higher than the rest of a density the axis follows it at a bound."""


def draw_density(ax: Axes, post: Posterior, name: str, shade: str, relative: bool) -> Artist:
    """Draw one target's density in a posterior of one row; a line, if all its mass is at a point.

    Quantiles join an even grid, so that no narrow peak falls between two points. A `relative`
    density peaks at 1. The axis cuts off a pile at a bound that would dwarf the rest.
    """
    marginal = post.select(name)
    marks = np.quantile(marginal.sample(4000, seed=0), np.linspace(0.002, 0.998, 100))
    pad = 0.1 * np.ptp(marks)
    bounds = np.array([end for end in post.bounds.get(name, ()) if end is not None])
    start, stop = (
        end if (abs(bounds - end) <= pad).any() else end + step
        for end, step in ((marks[0], -pad), (marks[-1], pad))
    )
    grid = np.union1d(marks, np.linspace(start, stop, 300))
    try:
        (cells,) = marginal.cells()
    except UnavailableError:
        cells = None
    if cells is None or not cells.density.size:
        return ax.axvline(marks[0], color=shade)
    places = cells.centres
    places[[0, -1]] = cells.edges[[0, -1]]  # a pile at a bound slopes up to it, with no shelf
    density = np.interp(grid, places, cells.density)
    inner = (abs(grid[:, None] - bounds) >= pad / 2).all(axis=1)
    peak = min(density.max(), TALLEST_PILE * density[inner].max()) or 1.0
    density, top = (density / peak, 1.1) if relative else (density, 1.1 * peak)
    ax.set_ylim(0, top if ax.get_autoscaley_on() else max(top, ax.get_ylim()[1]))
    ax.fill_between(grid, density, color=shade, alpha=0.15, linewidth=0)
    return ax.plot(grid, density, color=shade)[0]


def predicted_densities(post: Posterior, scores: Scores, rows: Mapping[int, str]) -> Figure:
    """Some labelled rows' densities and true values: a panel per target, or per row if only one."""
    names = scores.main_names
    apart = len(names) == 1
    figure, axes = panels(len(rows) if apart else len(names), height=1.9)
    entries = {}
    for i, (row, label) in enumerate(rows.items()):
        shade = colour(0 if apart else i)
        for ax, name in zip([axes[i]] if apart else axes, names, strict=True):
            entries[label] = draw_density(ax, post[row], name, shade, relative=not apart)
            line = ax.axvline(scores.targets[name].truth[row], **GUIDE)
            ax.set(xlabel=figure_label(name), ylabel="Density" if apart else "Density / peak")
            if apart:
                ax.set_title(figure_label(label), loc="right", fontsize=8.5)
            else:
                line.set_color(shade)
    if not apart:
        add_legend(figure, entries)
    return figure


def typical_rows(scores: Scores) -> list[int]:
    """A few rows, from a narrow posterior of the first target to a wide one."""
    order = np.argsort(scores.targets[scores.names[0]].variance, kind="stable")
    count = 6 if len(scores.names) == 1 else 3
    places = (np.arange(count) + 0.5) / count * len(order)
    return list(dict.fromkeys(order[places.astype(int)].tolist()))
