"""The report on one model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from credibly.diagnostics import (
    Importance,
    Improvement,
    Scores,
    Table,
    evaluate,
    improvement,
    limits_table,
    with_paper_derived,
)
from credibly.diagnostics.measurements import true_values
from credibly.diagnostics.verdict import rows_in_groups
from credibly.errors import InputError
from credibly.posterior import Array, Posterior
from credibly.posterior.exports import check_row
from credibly.report import accuracy, calibration, captions
from credibly.report.corner import MOST_TARGETS, corner_plot, predicted_densities, typical_rows
from credibly.report.fields import as_channels, field_caption, field_picture
from credibly.report.folder import check_folder
from credibly.report.page import Opening, Picture, Section, picture, publish
from credibly.report.style import house_style
from credibly.runtime.files import PathLike

MOST_ROWS = 24
"""More rows' densities would not be legible in one figure."""


def write_report(
    folder: PathLike,
    post: Posterior,
    y: Any,
    *,
    title: str = "",
    notes: Sequence[str] = (),
    field: ArrayLike | None = None,
    box: float | None = None,
    ids: Sequence[Any] | None = None,
    history: accuracy.History | None = None,
    rows: Sequence[int] | None = None,
    baseline: Posterior | None = None,
    importance: Importance | None = None,
    groups: Any = None,
    censored: Any = None,
) -> Scores:
    """Score `post` against y, and write index.html, metrics.json and the figures into `folder`.

    Arguments:
        notes: sentences to show under the verdict, such as where the rows come from.
        field: the map or cube of row 0, which is the row in the corner plot; channels come first.
        box: its side in Mpc/h.
        ids: a name for each row; by default its number, counted from 1.
        history: a mapping per epoch, with the keys epoch, loss, validation and rate.
        rows: the positions, from 0, of the rows whose densities are drawn.
        baseline: the same rows' posterior from their power spectra alone.
        importance: what `feature_importance` found.
        groups: a label for each row, where rows are related: see `evaluate`.
        censored: which true values are only limits, likewise.
    """
    check_folder(folder)
    if box is not None and not 0 < box < np.inf:
        raise InputError(f"the box's side must be positive, not {box!r}")
    notes = [notes] if isinstance(notes, str) else list(map(str, notes))
    channels = None if field is None else as_channels(field)
    post, truth = with_derived(post, y)
    names = _row_names(len(post), ids, rows)
    scores = evaluate(post, truth, groups=groups, censored=censored)
    models, gain = {"": post}, None
    if baseline is not None:
        models = {"Field": post, "P(k)": _derived_like(post, baseline)}
        gain = improvement(scores, models["P(k)"])
        scores.beyond_spectrum = gain.sentence
    limits = limits_table(models, 0, truth)
    shown = {row: names[row] for row in (typical_rows(scores) if rows is None else rows)}
    with house_style():
        densities = predicted_densities(post, scores, shown) if shown else None
        training = accuracy.loss_history({"": [history or []]})
        sections = [
            *_accuracy(scores, gain, importance),
            *_calibration(scores),
            _example(models, scores, names[0], limits, channels, box),
            Section("Densities", [picture("densities", densities, "True values are dashed.")]),
            Section("Training", [picture("history", training, captions.HISTORY)]),
        ]
    metrics = scores.to_dict() | {
        "notes": [*notes, *scores.notes],
        "baseline": gain and gain.to_dict(),
        "importance": importance and importance.to_dict(),
    }
    opening = _opening(scores, gain, notes)
    publish(folder, title or "Posterior report", opening, sections, metrics, limits_files(limits))
    return scores


def with_derived(post: Posterior, y: Any) -> tuple[Posterior, Array]:
    """The posterior with the paper's derived targets, and the true values of all its targets."""
    truth, wider = true_values(post, y), with_paper_derived(post)
    if wider is post:
        return post, truth
    return wider, true_values(wider, dict(zip(post.names, truth.T, strict=True)))


def _derived_like(post: Posterior, baseline: Posterior) -> Posterior:
    """The baseline, with the derived targets that `post` has."""
    if not isinstance(baseline, Posterior):
        raise InputError(f"the baseline must be a Posterior, not {type(baseline).__name__}")
    missing = {name: f for name, f in post.formulas.items() if name not in baseline.names}
    return baseline.derive(**missing) if missing else baseline


def _row_names(count: int, ids: Sequence[Any] | None, rows: Sequence[int] | None) -> list[str]:
    if ids is not None and len(ids) != count:
        raise InputError(f"there are {len(ids)} ids for {count} rows")
    if rows is not None:
        if len(rows) > MOST_ROWS:
            raise InputError(f"at most {MOST_ROWS} rows' densities can be drawn, not {len(rows)}")
        for row in rows:
            check_row(row, count)
    return [f"Row {i + 1}" for i in range(count)] if ids is None else [f"Input {i}" for i in ids]


def _opening(scores: Scores, gain: Improvement | None, notes: list[str]) -> Opening:
    """The verdict. A pass on unfamiliar inputs is not shown as good."""
    verdict = scores.verdict
    good = None if verdict.trusted and verdict.unfamiliar else verdict.trusted
    lines = list(verdict.lines)
    if gain:
        lines.append(("Beyond P(k)", gain.sentence))
    return Opening(good, verdict.headline, lines, verdict.caveats + notes, scores.notes)


def _accuracy(
    scores: Scores, gain: Improvement | None, importance: Importance | None
) -> list[Section]:
    points = accuracy.true_against_predicted(scores)
    errors = (
        f"Each ± is the sampling error from having {rows_in_groups(scores.rows, scores.groups)}, "
        "and n/a marks a score that is not available for this posterior."
    )
    sections = [
        Section(
            "True against predicted", [picture("predictions", points, captions.predictions(scores))]
        )
    ]
    if gain:
        title = "What the field adds to its power spectrum"
        sections.append(Section(title, [gain.sentence, gain.table()]))
    if importance:
        bars = accuracy.importance_bars(importance)
        ranked = picture("importance", bars, captions.importance(importance))
        sections.append(Section("Which features matter", [ranked]))
    return [*sections, Section("Scores", [errors, *scores.tables()])]


def _calibration(scores: Scores) -> list[Section]:
    alone = {"": [scores]}
    items: list[Table | Picture | None] = [
        picture("coverage", calibration.coverage_curves(alone), captions.COVERAGE),
        picture("ranks", calibration.rank_curves(scores), captions.RANKS),
        picture("pit", calibration.pit_histograms(scores), captions.PIT),
        picture("reliability", calibration.reliability_diagrams(alone), captions.RELIABILITY),
        picture("tarp", calibration.tarp_curve(scores), captions.TARP),
        picture("thirds", calibration.coverage_by_third(scores), captions.THIRDS),
        scores.thirds_table(),
    ]
    shares = picture("shares", accuracy.variance_shares(scores), captions.SHARES)
    no_shares = "Not available: the split needs Bayesian weights or an ensemble."
    return [
        Section("Calibration", items),
        Section("Aleatoric and epistemic shares", [shares or no_shares]),
    ]


def _example(
    models: Mapping[str, Posterior],
    scores: Scores,
    name: str,
    limits: Table,
    channels: Array | None,
    box: float | None,
) -> Section:
    """Row 0, which is called `name`: its corner plot, its limits and its field."""
    items: list[str | Table | Picture | None] = [
        limits.note or None,
        corner_picture(models, scores, name),
        captions.LIMITS,
        limits,
    ]
    if channels is not None:
        items.append(picture("field", field_picture(channels, box), field_caption(channels)))
    return Section("One example", items)


def corner_picture(posteriors: Mapping[str, Posterior], scores: Scores, row: str) -> Picture | None:
    """The corner plot of row 0, which the caption calls `row`."""
    shown = scores.main_names[:MOST_TARGETS]
    truth = [scores.targets[name].truth[0] for name in shown]
    corner = corner_plot({label: p.select(*shown) for label, p in posteriors.items()}, 0, truth)
    return picture("corner", corner, f"{row}. {captions.corner(len(scores.main_names))}")


def limits_files(table: Table) -> dict[str, str]:
    return {"limits.txt": table.text, "limits.tex": table.latex}
