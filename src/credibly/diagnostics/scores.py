"""`evaluate`, which gives every score with its sampling error, and cheaper single scores."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, final

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtr

from credibly.diagnostics import ranks
from credibly.diagnostics.calibration import thirds
from credibly.diagnostics.estimate import as_json, count_groups, effective_rows
from credibly.diagnostics.measurements import (
    DRAWS,
    Joint,
    Marginal,
    joined,
    measure_rows,
    original_names,
    ranked_probability_score,
    restricted,
    true_values,
)
from credibly.diagnostics.metrics import (
    BINS,
    JOINT,
    PER_TARGET,
    WITH_CENSORING,
    calibration_errors,
    reliability,
)
from credibly.diagnostics.ranks import LEVELS, band, coverage_curve
from credibly.diagnostics.tables import Table
from credibly.diagnostics.verdict import judge
from credibly.errors import InputError, UnavailableError
from credibly.posterior import Array, Distribution, Posterior
from credibly.posterior.formatting import notebook_html, terminal_text
from credibly.runtime.checks import whole

PIT_BINS = 10
TARGETS_ACROSS = 5
"""More targets in one table would not fit across a page."""
MAIN_SCORES = ("rmse", "bias", "crps", "coverage_68", "coverage_95")


def evaluate(
    post: Posterior, y: Any, seed: int = 0, *, groups: Any = None, censored: Any = None
) -> "Scores":
    """Score a posterior against the true values y of rows that its model has not seen.

    Joint scores cover the targets that are not derived. `seed` fixes the draws behind the ranks.
    Rows with one label in `groups`, such as a patient's, count as related in every error and test.
    Without it, so do rows that share their true values by design, such as a simulation's maps.
    `censored` is as in `fit`; it leaves out the scores that need every true value.
    """
    return Scores(*measure_rows(post, y, seed, groups, censored), post.notes, post.origin)


@final
class Scores(Mapping[str, Any]):
    """Scores by key: `scores["rmse"]["Omega_m"]` for a target's, `scores["nll"]` for a joint one.

    Each is an `Estimate` with a `value` and an `error`, or None if it is unavailable. Printing
    gives the verdict and the main scores, and `text(all_scores=True)` gives them all.

    Attributes:
        names, main_names: all targets, and those that are not derived (all, if every one is).
        rows, groups: how many there are; without groups, each row is one.
        verdict: how tight the posterior is, and whether its error bars can be trusted.
        thirds: each target's rows within each third of the range of its posterior mean.
        notes: the model's own sentences.
        beyond_spectrum: from a report with a baseline, the sentence on what the field adds.
        targets, joint: the numbers of each row from which the scores come.
    """

    def __init__(
        self,
        targets: dict[str, Marginal],
        joint: Joint,
        notes: Sequence[str] = (),
        origin: str = "",
    ) -> None:
        self.targets, self.joint, self.notes = targets, joint, tuple(notes)
        self.thirds = {name: thirds(target) for name, target in targets.items()}
        self.names = list(targets)
        self.beyond_spectrum: str | None = None
        self.main_names = list(joint.targets) or self.names
        self.rows = len(targets[self.names[0]].truth)
        self.groups = count_groups(joint.groups, self.rows)
        self.verdict = judge(targets, joint, origin)
        self._scores: dict[str, Any] = {
            key: {name: metric.function(target) for name, target in targets.items()}
            for key, metric in PER_TARGET.items()
        } | {key: metric.function(joint) for key, metric in JOINT.items()}
        if any(target.is_censored for target in targets.values()):
            for key in self._scores.keys() - WITH_CENSORING:
                self._scores[key] = dict.fromkeys(targets) if key in PER_TARGET else None

    def __getitem__(self, key: str) -> Any:
        return self._scores[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._scores)

    def __len__(self) -> int:
        return len(self._scores)

    def __repr__(self) -> str:
        return self.text()

    def text(self, all_scores: bool = False) -> str:
        """The notes, the verdict, and a table of the main scores or all the tables."""
        blocks = [
            *([f"Note: {note}"] for note in self.notes),
            self.verdict.sentences(),
            self._baseline_sentences(),
        ]
        said = map(terminal_text, filter(None, blocks))
        tables = self._all_tables() if all_scores else [self.main_table()]
        return "\n\n".join([*said, *map(repr, tables)])

    def main_table(self) -> Table:
        """A handful of scores, with a row for each target that is not derived."""
        rows = [
            [name, *(PER_TARGET[key].show(self[key][name]) for key in MAIN_SCORES)]
            for name in self.main_names
        ]
        return Table(["Target", *(PER_TARGET[key].title for key in MAIN_SCORES)], rows)

    @property
    def effective_rows(self) -> int:
        """How many independent rows these are worth, for the target whose rows are most alike."""
        return round(min(effective_rows(t.pit, t.groups) for t in self.targets.values()))

    def _repr_html_(self) -> str:
        said = [*(f"Note: {note}" for note in self.notes), *self.verdict.sentences()]
        return notebook_html(
            [*said, *self._baseline_sentences()], [table.html for table in self._all_tables()]
        )

    def _baseline_sentences(self) -> list[str]:
        return [self.beyond_spectrum] if self.beyond_spectrum else []

    def _all_tables(self) -> list[Table]:
        return [*self.tables(), *filter(None, [self.thirds_table()])]

    def thirds_table(self) -> Table | None:
        """Coverage within each third of the range of the posterior mean, if that varies."""
        rows = []
        for name, found in self.thirds.items():
            for third in found:
                held = [third.coverage(level).percent() for level in (0.68, 0.95)]
                rows.append([name, third.name, f"{len(third.pit):,}", *held])
        header = ["Target", "Third of the means", "Rows", "68% coverage", "95% coverage"]
        return Table(header, rows) if rows else None

    def tables(self) -> list[Table]:
        """The targets' scores, a few targets to a table, and then the joint ones."""
        tables = []
        for start in range(0, len(self.names), TARGETS_ACROSS):
            names = self.names[start : start + TARGETS_ACROSS]
            rows = [[m.title, *(m.show(self[k][n]) for n in names)] for k, m in PER_TARGET.items()]
            tables.append(Table(["Score", *names], rows))
        rows = [[metric.title, metric.show(self[key])] for key, metric in JOINT.items()]
        return [*tables, Table(["Joint score", "Value"], rows)]

    def to_dict(self) -> dict[str, Any]:
        """Everything but the single rows, as strict JSON: what is missing or infinite is None."""
        joint, (low, high) = self.joint, band(self.effective_rows)
        return {
            "rows": self.rows,
            "groups": self.groups,
            "targets": self.names,
            "joint_targets": list(self.joint.targets),
            "verdict": self.verdict.to_dict(),
            "notes": list(self.notes),
            "novel_rows": None if joint.novel is None else int(joint.novel.sum()),
            "prior": {
                "targets": {n: t.prior and t.prior.kind for n, t in self.targets.items()},
                "joint": joint.prior and joint.prior.kind,
            },
            **{key: {name: as_json(self[key][name]) for name in self.names} for key in PER_TARGET},
            **{key: as_json(self[key]) for key in JOINT},
            "coverage_curve": {
                "levels": LEVELS.round(2).tolist(),
                "targets": {n: _curve(t.rank) for n, t in self.targets.items()},
                "joint": _curve(joint.rank),
            },
            "rank_curve": {
                "levels": LEVELS.round(2).tolist(),
                "band": {"low": low.tolist(), "high": high.tolist()},
                "targets": {n: _curve(t.pit) for n, t in self.targets.items()},
                "tarp": _curve(joint.tarp),
            },
            "coverage_by_third": {
                name: {third.name: third.to_dict() for third in found}
                for name, found in self.thirds.items()
            },
            "pit_histogram": {n: pit_histogram(t).tolist() for n, t in self.targets.items()},
            "reliability": {name: _bins(target) for name, target in self.targets.items()},
        }


def crps(post: Posterior, y: Any) -> Array:
    """The continuous ranked probability score (n, d) of each row and target, in its units."""
    truth = true_values(post, y)

    def score(rows: slice, part: Distribution) -> Array:
        return ranked_probability_score(part, truth[rows])

    return np.concatenate(post.map_chunks(score, DRAWS))


def uce(post: Posterior, y: Any, bins: int = BINS) -> Array:
    """The uncertainty calibration error (d,) of each target, in its units squared."""
    bins = whole("the number of bins", bins, 1)
    columns = zip((true_values(post, y) - post.mean).T, post.std.T, strict=True)
    return np.array([calibration_errors(std**2, error**2, bins).mean() for error, std in columns])


def sigma_scale(post: Posterior, y: Any) -> float:
    """s = mean(d²)/D, for `post.scaled(s)`. Fit it on validation rows; s > 1 means too narrow."""
    post, truth = _original(post, y)
    return float(_distances(post, truth).mean() / len(post.names))


def expected_coverage(
    post: Posterior,
    y: Any,
    levels: ArrayLike = (0.68, 0.95),
    method: Literal["density", "chi2"] = "density",
    seed: int = 0,
) -> Array:
    """The share of rows whose truth lies in the joint region of each level.

    The regions are those of highest density, or with "chi2" the ellipsoids d² ≤ χ²_D(level).
    """
    wanted = np.asarray(levels, dtype=float)
    if not ((wanted >= 0) & (wanted <= 1)).all():
        raise InputError(f"levels must lie between 0 and 1, not {levels!r}")
    post, truth = _original(post, y)
    if method == "chi2":
        rank = chdtr(len(post.names), _distances(post, truth))
    elif method == "density":
        count = ranks.draws_for_ranks(len(truth))

        def ranked(rows: slice, part: Distribution) -> Array | None:
            return ranks.density_ranks(part, truth[rows], count, ranks.generator(seed, rows.start))

        rank = joined(post.map_chunks(ranked, count))
    else:
        raise InputError(f"method must be 'density' or 'chi2', not {method!r}")
    if rank is None:
        raise UnavailableError("this posterior has no joint density; try method='chi2'")
    return np.mean(rank <= wanted[..., None], axis=-1)


def _original(post: Posterior, y: Any) -> tuple[Posterior, Array]:
    return restricted(post, true_values(post, y), original_names(post) or post.names)


def _distances(post: Posterior, truth: Array) -> Array:
    distances = ranks.squared_distances(truth - post.mean, post.cov)
    if distances is None:
        raise UnavailableError("this posterior's covariance is singular")
    return distances


def pit_histogram(target: Marginal) -> Array:
    """The number of rows in each tenth of the posterior."""
    return np.histogram(target.pit.clip(0, 1), PIT_BINS, (0, 1))[0]


def _curve(rank: Array | None) -> list[float] | None:
    return None if rank is None else coverage_curve(rank).tolist()


def _bins(target: Marginal) -> dict[str, list[float]]:
    bins = reliability(target.variance, target.squared_error)
    return {key: values.tolist() for key, values in bins._asdict().items()}
