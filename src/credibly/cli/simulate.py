"""`credibly simulate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from credibly.cli.options import Scheduler, spread
from credibly.cli.printing import say


@dataclass(frozen=True)
class Boxes:
    """The arguments of `simulate_suite`."""

    n: Annotated[
        int | None, Option(help="How many boxes.", show_default="2000, or all of --params")
    ] = None
    params: Annotated[
        Path | None,
        Option(
            help="A file with the columns Omega_m, Omega_b, h, n_s and sigma_8; row i is box i.",
            show_default="a Latin hypercube over Quijote's prior",
        ),
    ] = None
    grid: Annotated[int, Option(help="Cells per side of each cube.")] = 64
    box: Annotated[float, Option(help="The side of the box, in Mpc/h.")] = 1000.0
    redshift: Annotated[float, Option(help="The redshift of the cubes.")] = 0.0
    preset: Annotated[str, Option(help="fast or accurate.")] = "fast"
    particles: Annotated[
        int | None, Option(help="Particles and force cells per side.", show_default="the preset's")
    ] = None
    steps: Annotated[int | None, Option(help="Time steps.", show_default="the preset's")] = None
    seed: Annotated[int, Option(help="The Latin hypercube's seed. Box i always has seed i.")] = 0
    workers: Annotated[
        int | None, Option(help="The most boxes at a time.", show_default="every core")
    ] = None
    scheduler: Scheduler = None


@spread
def simulate(
    suite: Annotated[Path, Argument(help="The folder to write, or to go on with.")], boxes: Boxes
) -> None:
    """Simulate a suite of universes in Quijote's layout. Run it again to resume."""
    from credibly.cosmo import simulate_suite

    tally = simulate_suite(suite, **vars(boxes))
    say([f"{suite}: {tally.simulated} simulated, {tally.boxes - tally.simulated} already there"])
