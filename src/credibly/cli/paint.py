"""`credibly paint`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from credibly.cli.options import spread
from credibly.cli.points import PointOptions
from credibly.cli.printing import say
from credibly.errors import InputError


@spread
def paint(
    snapshot: Annotated[
        Path,
        Argument(
            help="Any file of a Gadget snapshot, their shared name or their folder; or a "
            "catalogue in a table, .npy, .npz, HDF5 or FITS."
        ),
    ],
    out: Annotated[Path, Option(help="The .npy file to write.")],
    points: PointOptions,
    grid: Annotated[int, Option(help="Cells per side of the cube.")] = 64,
    scheme: Annotated[str, Option(help="CIC or PCS.")] = "CIC",
    interlace: Annotated[
        bool, Option("--interlace", help="Cancel the main aliases, with a second grid.")
    ] = False,
) -> None:
    """Paint a snapshot's mass or a catalogue's points onto a grid, and write the overdensity."""
    from credibly.cosmo.painting import checked_mesh, open_points, paint_points
    from credibly.runtime.files import check_output

    grid, scheme = checked_mesh(grid, scheme, interlace)
    source = open_points(snapshot, **points.arguments())
    check_output(out, *source.paths, kind="cube")
    if out.suffix != ".npy":
        raise InputError(f"the cube is a .npy file, so it cannot be named {out}")
    delta = paint_points(source, grid, scheme)
    delta.save(out)
    side = f"{source.side:.10g} in an unknown unit (give --box, so that models can check it)"
    side = side if delta.box is None else f"{delta.box:g} Mpc/h"
    when = "an unknown redshift" if delta.redshift is None else f"redshift {delta.redshift:g}"
    wrote = f"Wrote the {delta.scheme} overdensity on a grid of {grid} to {out}"
    say([source.description, f"Box: {side}, at {when}", wrote])
