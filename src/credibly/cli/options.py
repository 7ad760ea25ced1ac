"""Arguments that several commands share, and their parsing."""

import csv
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

from credibly.errors import InputError

Number = TypeVar("Number", int, float)
Names = list[str] | None

Data = Annotated[Path, Argument(help="A suite folder, a table, or a file of fields or spectra.")]
Model = Annotated[Path, Argument(help="A model file from `credibly fit`.")]
Report = Annotated[Path, Option(help="The folder for index.html, metrics.json and the figures.")]
Title = Annotated[str, Option(help="The report's heading.", show_default=False)]
AllScores = Annotated[
    bool, Option("--all-scores", help="Print every score, not only the main ones.")
]
Target = Annotated[list[str], Option(help="What to predict: names, separated by commas.")]
Device = Annotated[
    str | None,
    Option(help="cpu, cuda, cuda:1 or another torch device.", show_default="a GPU where it pays"),
]
Scheduler = Annotated[
    str | None, Option(help="Run on the Dask scheduler at this address.", metavar="ADDRESS")
]
Nuisances = Annotated[
    list[str] | None,
    Option(help="A nuisance's value or uniform range; repeat for more.", metavar="NAME=LOW[,HIGH]"),
]


def spread(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass argument as an option, and pass them on as one."""
    own = inspect.signature(command).parameters.values()
    bundles: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    fields = {name: inspect.signature(kind).parameters for name, kind in bundles.items()}

    @wraps(command)
    def gathered(*arguments: Any, **options: Any) -> None:
        for name, kind in bundles.items():
            options[name] = kind(**{key: options.pop(key) for key in fields[name] & options.keys()})
        command(*arguments, **options)

    shown = [p for p in own if p.name not in bundles]
    shown += [p.replace(kind=p.KEYWORD_ONLY) for each in fields.values() for p in each.values()]
    gathered.__annotations__ = {p.name: p.annotation for p in shown}
    vars(gathered)["__signature__"] = inspect.Signature(shown)
    return gathered


@contextmanager
def running(scheduler: str | None) -> Iterator[None]:
    """Send parallel work to the scheduler, if any, and keep the rest within the allowed cores.

    Enter it once the model exists, since only then is torch imported.
    """
    from credibly.parallel import cluster
    from credibly.runtime.threads import within_cores

    with within_cores(), cluster(scheduler):
        yield


def names(values: Names) -> list[str]:
    """The items of an option that is repeated, or has commas; quotes protect a name's own comma."""
    rows = csv.reader(values or [], skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def numbers(values: Names, kind: Callable[[str], Number], rule: str) -> list[Number]:
    """The `names` as numbers. `rule` says what they must be, if one is not."""
    try:
        return [kind(item) for item in names(values)]
    except ValueError:
        raise InputError(f"{rule}, not {','.join(values or ())!r}") from None


def prior(text: str) -> float | list[float]:
    """A fixed value, or the two ends of a uniform prior."""
    ends = numbers([text], float, "a nuisance is a number, or a range such as 0.1,0.5")
    return ends[0] if len(ends) == 1 else ends


def priors(values: Names) -> dict[str, float | list[float]]:
    """Those of options like b=0.1,0.5, by name."""
    for text in (text for text in values or () if "=" not in text):
        raise InputError(f"a nuisance is given as NAME=VALUE or NAME=LOW,HIGH, not {text!r}")
    pairs = (text.split("=", 1) for text in values or ())
    return {name.strip(): prior(text) for name, text in pairs}
