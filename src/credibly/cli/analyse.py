"""`credibly analyse`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from credibly.cli import options as o
from credibly.cli.printing import say


def analyse(
    analysis: Annotated[Path, Argument(help="A TOML file of the targets, prior and samples.")],
    out: o.Report,
    simulations: Annotated[
        int, Option(help="How many sets of multipoles the network learns from.")
    ] = 800_000,
    seed: Annotated[int, Option(help="Decides those, and the training.")] = 0,
    title: o.Title = "",
    scheduler: o.Scheduler = None,
) -> None:
    """Infer a cosmology from the multipoles of galaxies. Run it again to resume."""
    from credibly.report import check_folder
    from credibly.report.analysis import summary, write_analysis
    from credibly.workflow.analysis import inference
    from credibly.workflow.analysis.settings import read_analysis

    settings = read_analysis(analysis)
    check_folder(out, *settings.paths)
    with o.running(scheduler):
        result = inference.analyse(settings, simulations=simulations, random_state=seed)
        write_analysis(out, result, title or analysis.name)
    say([*summary(result), "", f"Wrote {out / 'index.html'} and {out / 'posterior.csv'}"])
