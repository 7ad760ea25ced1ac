"""The protocol of every kind of input, and the choice among the kinds."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from credibly.data import Dataset
from credibly.data.arrays.symmetries import Symmetries
from credibly.data.fingerprints import Hashes
from credibly.errors import InputError
from credibly.estimators.examples import Examples
from credibly.estimators.inputs.novelty import CERTAIN, Detector, RowDetector
from credibly.estimators.splits import Rows
from credibly.estimators.storage.records import Variant
from credibly.posterior import Array
from credibly.runtime.resources import check_memory

OWN_ENCODER = "module"
"""The name that settings and files give a user's own torch module, which no option can spell."""
COPIES = 6
"""About how many copies of the features or summaries a fit holds at once."""


@dataclass(frozen=True, eq=False)
class Inputs:
    """n inputs, coded for a model. A kind that streams from disk overrides the methods.

    Attributes:
        features: (n, p), what the dense layers read. p is 0 where an encoder reads `batch`.
        summaries: (n, q), the numbers by which novelty is judged; by default the features.
        unseen: (n,), whether each input is novel for certain, as one with a new level is.
        origin: which simulator made them, where that is known.
        notes: sentences on what the model must take on trust about them.
        symmetries: in a fit, those that augmentation may use.
        fingerprints: in a fit that had to read each input from disk, their hashes (n,).
        spectra: in a fit to fields, an X for a model of their power spectra alone.
    """

    coder: "Coder"
    features: Array
    summaries: Array | None = None
    unseen: NDArray[np.bool_] | bool = False
    origin: dict[str, Any] | None = None
    notes: tuple[str, ...] = ()
    symmetries: Symmetries | None = None
    fingerprints: Hashes | None = None
    spectra: Any = None

    streams: ClassVar[bool] = False

    def __len__(self) -> int:
        return len(self.features)

    @property
    def shape(self) -> list[int]:
        """Of one input in a `batch`."""
        return [self.features.shape[1]]

    def batch(self, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        """What the network is given for these rows, which may have any shape."""
        return self.features.take(rows, axis=0).astype(np.float32)

    def summarise(self) -> Array:
        return self.features if self.summaries is None else self.summaries

    def novelty(self, detector: Detector, rows: Rows) -> Array:
        """The scores of some rows. One above 1 flags its input."""
        scores = detector.scores(self.summarise()[rows], self.features[rows])
        return np.maximum(scores, CERTAIN * np.broadcast_to(self.unseen, len(self))[rows])


class Coder(Variant):
    """One kind of input, and how a fitted model codes it.

    A subclass is a frozen dataclass, which a model file stores by its fields. It gives its `name`
    in the class statement, and writes the four abstract methods.

    Attributes:
        description: the kind, as errors call it.
        encoders: the keys of `neural.settings.ENCODERS` that can read it.
        is_default: whether "auto" picks this kind, with the first of those.
        is_simulated: whether a simulator makes it, so that `kmax` applies and a verdict says so.
        is_whitened: whether its features are centred and whitened, which `adapt` may do anew.
    """

    description: ClassVar[str]
    encoders: ClassVar[tuple[str, ...]] = ("mlp", OWN_ENCODER)
    is_default: ClassVar[bool] = True
    is_simulated: ClassVar[bool] = False
    is_whitened: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def recognises(cls, X: Any) -> bool:
        """Whether X is of this kind. It reads no values."""

    @classmethod
    @abstractmethod
    def fit(cls, X: Any, y: Array, rows: Rows, options: Mapping[str, Any]) -> Inputs:
        """Learn a coder from these rows alone, and code all rows. y is (n, d)."""

    @abstractmethod
    def code(self, X: Any, device: str | None = None) -> Inputs:
        """Code new inputs, or refuse them."""

    @abstractmethod
    def example(self) -> Any:
        """An X of one input, on which a loaded model is tried; None if that would be slow."""

    def refit(self, inputs: Inputs, y: Array, rows: Rows) -> Inputs:
        """The same inputs, under a coder that has seen the targets of only these rows."""
        return inputs

    def compressed(self, X: Any, y: Array, rows: Rows) -> Inputs | None:
        """X under another coder, which compresses it linearly; or None, if that cannot help."""
        return None

    def fit_detector(self, inputs: Inputs, examples: Examples) -> Detector:
        """Learn what is familiar from the examples that have any weight."""
        return RowDetector.fit(inputs.summarise()[examples.used], examples.used_groups)

    def fingerprints(self, data: Dataset) -> Hashes:
        """A hash of what the model sees of each example, by which it is known again."""
        return data.fingerprints()

    def reading_options(self) -> dict[str, Any]:
        """The options of `read_dataset` that pick such inputs from a file or a suite."""
        return {}

    @property
    def column_count(self) -> int | None:
        return None

    @property
    def column_names(self) -> list[str]:
        """Those that the user gave."""
        return []

    @property
    def numeric(self) -> int:
        """How many leading features are single quantities, which a network may embed one by one."""
        return 0

    @property
    def notes(self) -> list[str]:
        """Sentences on what the model cannot see of its inputs."""
        return []


def choose_coder(X: Any, encoder: str) -> tuple[type[Coder], str]:
    """The kind of X that this encoder reads, and the encoder with "auto" resolved.

    Of several kinds that would do, the one that was defined last wins, so a user's outranks ours.
    """
    every: list[type[Coder]] = list(Coder.variants().values())[::-1]
    kinds = [kind for kind in every if kind.recognises(X)]
    default = next(kind for kind in kinds if kind.is_default)
    if encoder == "auto":
        return default, default.encoders[0]
    for kind in (default, *kinds):
        if encoder in kind.encoders:
            return kind, encoder
    needs = " or ".join({kind.description: 0 for kind in every if encoder in kind.encoders})
    raise InputError(f"the encoder {encoder} needs {needs}, but X is {default.description}")


def check_room(rows: int, width: int, what: str) -> None:
    """Refuse a fit whose float64 features or summaries would not fit in memory."""
    check_memory(8 * COPIES * rows * width, f"a fit to {what} of {width:,} numbers each")
