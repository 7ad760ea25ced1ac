"""`credibly galaxies`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from credibly.cli.options import Nuisances, priors, spread
from credibly.cli.printing import say
from credibly.cli.simulate import Boxes


@spread
def galaxies(
    suite: Annotated[Path, Argument(help="The folder to write, or to go on with.")],
    boxes: Boxes,
    draws: Annotated[int, Option(help="Fields for each box, each with its own nuisances.")] = 8,
    nuisances: Nuisances = None,
    line_of_sight: Annotated[str, Option(help="x, y or z; or none, for real space.")] = "z",
    catalogues: Annotated[
        bool, Option("--catalogues", help="Draw points, write them too, and paint them.")
    ] = False,
) -> None:
    """Simulate a suite of galaxy fields or catalogues. Run it again to resume."""
    from credibly.cosmo import simulate_galaxies

    tally = simulate_galaxies(
        suite,
        draws=draws,
        nuisances=priors(nuisances),
        line_of_sight=None if line_of_sight == "none" else line_of_sight,
        catalogues=catalogues,
        **vars(boxes),
    )
    there = tally.boxes - tally.simulated
    say([f"{suite}: {tally.simulated} simulated, {there} already there; {draws} draws of each"])
