import numpy as np
import pytest

from credibly.diagnostics import Table
from credibly.diagnostics.tables import OneTail
from credibly.posterior import GaussianMixture, Posterior, Support
from credibly.posterior.support import Range
from credibly.report import corner_plot
from credibly.report.page import Opening, Section, publish


def drawn(weights, means, scales):
    """The points of the curve that a corner plot draws for a mixture within (0, 1)."""
    parts = np.array([weights]), np.reshape(means, (1, -1, 1)), np.reshape(scales, (1, -1, 1, 1))
    law = GaussianMixture(*parts, Support((Range(0, 1),)))
    post = Posterior(["h"], lambda rows: law, np.arange(1), 10, {"h": (0, 1)})
    (ax,) = corner_plot({"": post}).axes
    return *ax.lines[0].get_data(), ax.get_ylim()[1]


def test_a_sliver_at_a_bound_draws_no_spike():
    x, density, _ = drawn([0.98, 0.02], [0.0, 0.0], [0.4, 2.5])
    assert density[abs(x - 0.5) > 0.45].max() < 0.05 * density.max()


def test_a_pile_at_a_bound_is_drawn_whole():
    x, density, top = drawn([1.0], [1.0], [1.2])
    assert x[density.argmax()] == pytest.approx(1, abs=0.002) and density.max() < top < 12


def test_one_tailed_limits_on_a_page(tmp_path):
    table = Table(list("pabc"), [["h", OneTail("<", "5.6", -7), OneTail(">", "0.68"), OneTail()]])
    publish(tmp_path, "", Opening(None, "", [], []), [Section("Limits", [table])], {}, {})
    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert "&lt; 5.6 × 10<sup>-7</sup>" in page and "&gt; 0.68" in page and "—" in page
