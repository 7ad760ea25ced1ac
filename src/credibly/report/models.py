"""The report on a fitted model, from a data set."""

from collections.abc import Sequence
from typing import Any

from credibly.data import Dataset, Fields
from credibly.diagnostics import Scores, feature_importance
from credibly.errors import InputError
from credibly.estimators.splits import related_rows
from credibly.report.evaluation import write_report
from credibly.report.folder import check_folder
from credibly.runtime.files import PathLike
from credibly.workflow.provenance import unseen

MOST_FEATURES = 200
"""Each feature's importance costs a prediction of its own, so wider tables go without."""


def report_on(
    model: Any, data: Dataset, folder: PathLike, title: str = "", rows: Sequence[object] = ()
) -> tuple[Scores, tuple[str, ...]]:
    """Score a model on the examples that it was not fitted to, and write the report.

    `rows` names those whose densities are drawn, as `--rows` does, by their `data.ids`: a table's
    rows count from 1, and a suite's have their simulations' numbers.

    Returns the scores, and the notes: which examples those were, and then the model's own.
    """
    check_folder(folder)
    data = unseen(model, data)
    labels = [str(label) for label in data.ids]
    for label in set(map(str, rows)) - set(labels):
        raise InputError(f"{label} is not among the scored examples: {', '.join(labels[:12])}, …")
    fields = data.X if isinstance(data.X, Fields) else None
    post, baseline = model.predict_posterior(data.X), getattr(model, "baseline_", None)
    notes, importance, groups = data.notes, None, related_rows(data)
    notes += tuple(getattr(model, "target_notes_", ()))
    if data.kind == "table" and data.X.shape[1] > MOST_FEATURES:
        notes += (f"Features are ranked only in tables of up to {MOST_FEATURES}.",)
    elif data.kind == "table" and len(data) > 1 and data.censored is None:
        importance = feature_importance(model, data.X, data.y, groups=groups)
    scores = write_report(
        folder,
        post,
        data.y,
        title=title,
        notes=notes,
        field=None if fields is None else _first(fields),
        box=None if fields is None else fields.box,
        ids=data.ids.tolist(),
        rows=[labels.index(str(label)) for label in rows] or None,
        history=getattr(model, "history_", None),
        baseline=None if baseline is None else baseline.predict_posterior(data.X),
        importance=importance,
        groups=groups,
        censored=data.censored,
    )
    return scores, (*notes, *post.notes)


def _first(fields: Fields) -> Any:
    """The first example as (C, N, N, depth), so that no stack of maps is taken for a cube."""
    example = fields.read(0)
    return example[..., None] if fields.dimensions == 2 else example
