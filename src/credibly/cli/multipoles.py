"""`credibly multipoles`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from credibly.cli.options import numbers, spread
from credibly.cli.points import PointOptions
from credibly.cli.printing import say


@spread
def multipoles(
    catalogues: Annotated[
        list[Path], Argument(help="Catalogues, snapshots or cubes. Each gives a row of the output.")
    ],
    out: Annotated[Path, Option(help="The .npz file to write; or .txt, for one catalogue.")],
    points: PointOptions,
    grid: Annotated[int | None, Option(help="Cells per side.", show_default="256")] = None,
    kmin: Annotated[
        float | None, Option(help="The first edge, in h/Mpc.", show_default="dk")
    ] = None,
    kmax: Annotated[
        float | None, Option(help="The most for the last.", show_default="the Nyquist frequency")
    ] = None,
    dk: Annotated[float | None, Option(help="A bin's width.", show_default="2π/box")] = None,
    poles: Annotated[str, Option(help="Any of 0, 2 and 4.")] = "0,2,4",
    scheme: Annotated[str | None, Option(help="CIC or PCS.", show_default="PCS")] = None,
    interlace: Annotated[bool, Option(help="Cancel the main aliases, with a second grid.")] = True,
) -> None:
    """Measure the multipoles of the power spectrum of points in a periodic box."""
    from credibly.cosmo.statistics import multipoles as measuring
    from credibly.runtime.files import check_output

    measuring.check_name(out, len(catalogues))
    check_output(out, *catalogues, kind="file of multipoles")
    orders = numbers([poles], int, "poles are among 0, 2 and 4")
    bins = {"kmin": kmin, "kmax": kmax, "dk": dk}
    options = {"scheme": scheme, "interlace": interlace, **bins, **points.arguments()}
    rows = []
    for path in catalogues:
        rows.append(measuring.multipoles(path, grid, poles=orders, **options))
        say([f"{path}: {rows[-1].description}"])
    measuring.save_multipoles(out, rows)
    names, edges = ", ".join(f"P{pole}" for pole in orders), rows[0].edges
    say(
        [f"Wrote {names} in {len(edges) - 1} bins, k = {edges[0]:.4g} to {edges[-1]:.4g}, to {out}"]
    )
