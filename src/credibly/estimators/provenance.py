"""What a model remembers of the data set that taught it. Only `credibly.workflow` reads it."""

from dataclasses import dataclass

from credibly.data.fingerprints import Hashes
from credibly.posterior import Array


@dataclass(frozen=True, eq=False)
class LearnedExamples:
    """Which examples a fit or an adaptation learned, and which it held out.

    Attributes:
        seen, test: a hash of each.
        repeats: the share of the examples that had an equal.
        groups: hashes of the groups that were learned, if the split followed groups.
        needs_groups: whether other data must name its groups too, as the user named these.
        until: the latest time that was learned, if the split followed times.
    """

    seen: Hashes
    test: Hashes
    repeats: float
    groups: Hashes | None = None
    needs_groups: bool = True
    until: float | None = None


@dataclass(frozen=True, eq=False)
class Source:
    """What the data was, so that more of its kind can be picked from another file or suite.

    `kind`, `k`, `redshift` and `quantity` are the `Dataset`'s, and the rest were reading options.
    """

    kind: str
    k: Array | None = None
    redshift: float | None = None
    quantity: str | None = None
    array: str | None = None
    group: str | None = None
    time: str | None = None
    id: list[str] | None = None
    censored: str | None = None


@dataclass(frozen=True, eq=False)
class Provenance:
    """It is empty, and so false, after a plain `fit`. `split` gives the parts' sizes in words."""

    source: Source | None = None
    split: str = ""
    fitted: LearnedExamples | None = None
    adapted: LearnedExamples | None = None

    def __bool__(self) -> bool:
        return bool(self.fitted or self.adapted)
