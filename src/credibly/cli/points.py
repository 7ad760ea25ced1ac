"""The options of the commands that read a snapshot or a catalogue."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from credibly.cli.options import names, numbers


@dataclass(frozen=True)
class PointOptions:
    box: Annotated[
        float | None, Option(help="The side in Mpc/h, where the file does not tell.")
    ] = None
    redshift: Annotated[float | None, Option(help="The redshift, where the file has none.")] = None
    types: Annotated[
        str | None,
        Option(help="A snapshot's particle types, as 0,1; 1 is dark matter.", show_default="all"),
    ] = None
    positions: Annotated[
        str | None,
        Option(help="A catalogue's columns, by name or number from 0.", show_default="x,y,z"),
    ] = None
    weights: Annotated[
        str | None, Option(help="Its column of weights, or none.", show_default="weight, if any")
    ] = None
    velocities: Annotated[
        str | None,
        Option(help="Its columns in km/s, as vx,vy,vz. They move the points to redshift space."),
    ] = None
    Omega_m: Annotated[
        float | None,
        Option("--Omega-m", help="With the redshift, it turns velocities into distances."),
    ] = None
    line_of_sight: Annotated[
        str | None, Option(help="The axis of redshift space: x, y or z.", show_default="z")
    ] = None

    def arguments(self) -> dict[str, Any]:
        """Those of `cosmo.paint` and `cosmo.multipoles`."""
        rule = "types are whole numbers, such as 0,1,4"
        return {
            "box": self.box,
            "redshift": self.redshift,
            "types": None if self.types is None else numbers([self.types], int, rule),
            "positions": self.positions and names([self.positions]),
            "weights": False if self.weights == "none" else self.weights,
            "velocities": self.velocities and names([self.velocities]),
            "Omega_m": self.Omega_m,
            "line_of_sight": self.line_of_sight,
        }
