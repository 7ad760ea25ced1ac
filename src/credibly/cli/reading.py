"""The options that say how to read DATA."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from credibly.cli.options import Names, names
from credibly.cli.printing import say
from credibly.errors import InputError


@dataclass(frozen=True)
class Reading:
    """What every command may need to know of its data."""

    sheet: Annotated[str | None, Option(help="Which sheet, where a workbook has several.")] = None
    decimal: Annotated[str | None, Option(help="A table's decimal mark: '.' or ','.")] = None
    dayfirst: Annotated[
        bool | None, Option("--dayfirst/--monthfirst", help="How to read 01/02/2024.")
    ] = None
    id: Annotated[Names, Option(help="Identifiers: no inputs, but `predict` copies them.")] = None
    params: Annotated[Path | None, Option(help="The parameter file; row i is simulation i.")] = None
    grid: Annotated[int | None, Option(help="Which grid, where a suite has several.")] = None
    redshift: Annotated[float | None, Option(help="Which redshift, likewise.")] = None
    scheme: Annotated[str | None, Option(help="Which painting: CIC or PCS.")] = None
    box: Annotated[float | None, Option(help="The box in Mpc/h, where the data lacks it.")] = None
    periodic: Annotated[
        bool | None, Option("--periodic/--not-periodic", help="Whether a field's faces join.")
    ] = None
    line_of_sight: Annotated[
        str | None,
        Option(help="The fields' axis of redshift space, if they do not tell: x, y or z."),
    ] = None
    array: Annotated[
        str | None, Option(help="Which array of an .npz or HDF5; 'spectra', or a kind like Pk_cb.")
    ] = None
    channels: Annotated[
        list[Path] | None, Option(help="A further file to stack as a channel; repeat for more.")
    ] = None
    dimensions: Annotated[int | None, Option(help="2 for maps or 3 for cubes, if unclear.")] = None

    @property
    def options(self) -> dict[str, Any]:
        return asdict(self) | {"id": names(self.id) or None}

    @property
    def files(self) -> list[Path | None]:
        """The inputs besides DATA."""
        return [self.params, *(self.channels or ())]


@dataclass(frozen=True)
class Splitting:
    """What keeps related rows of a table together, and marks its censored ones."""

    group: Annotated[
        str | None, Option(help="Rows with one value in this column never straddle a split.")
    ] = None
    time: Annotated[
        str | None, Option(help="Test on the latest rows by this column, not on random ones.")
    ] = None
    censored: Annotated[
        str | None,
        Option(
            help="The column that is 1 where the truth is at least the target; or COLUMN=VALUE."
        ),
    ] = None


@dataclass(frozen=True)
class Training(Splitting, Reading):
    """What `fit` and `compare` take besides."""

    features: Annotated[Names, Option(help="A table's inputs; by default all the rest.")] = None
    drop: Annotated[Names, Option(help="Columns of a table to leave out.")] = None
    text: Annotated[Names, Option(help="Columns that are categories, even if numeric.")] = None
    numeric: Annotated[Names, Option(help="Columns that are quantities, even if like 007.")] = None

    def read(self, path: Path, target: list[str]) -> Any:
        """Read a data set to fit to, and print what is used of it."""
        from credibly.data import read_dataset

        if not names(target):
            raise InputError("--target names nothing to predict")
        lists = {key: names(self.options[key]) for key in ("features", "drop", "text", "numeric")}
        lists = {key: value for key, value in lists.items() if self.options[key]}
        data = read_dataset(path, names(target), **self.options | lists)
        table = data.kind == "table"
        inputs = ", ".join(map(str, data.X)) if table else f"{data.kind} of shape {data.X.shape}"
        say([*data.notes, f"Features: {inputs}", f"Targets: {', '.join(data.y)}"])
        return data


@dataclass(frozen=True)
class Scoring(Splitting, Reading):
    """What `evaluate` and `adapt` take."""
