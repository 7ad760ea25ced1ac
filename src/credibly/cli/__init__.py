"""The command line. Each command imports the library only when it runs, so help is instant."""

import atexit
import gc
import sys
import traceback
from typing import Annotated

import typer

from credibly.cli import (
    adapt,
    analyse,
    compare,
    demo,
    evaluate,
    fit,
    galaxies,
    multipoles,
    observe,
    paint,
    predict,
    simulate,
)
from credibly.errors import InputError, TrainingError

app = typer.Typer(
    help="Calibrated posterior distributions from simulations or records.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    simulate.simulate,
    galaxies.galaxies,
    observe.observe,
    paint.paint,
    multipoles.multipoles,
    analyse.analyse,
    fit.fit,
    predict.predict,
    evaluate.evaluate,
    compare.compare,
    adapt.adapt,
):
    app.command(short_help=command.__doc__)(command)  # which wraps, where the default is cut


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"credibly {version('credibly')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Show the version and exit.", callback=_show_version, is_eager=True
        ),
    ] = False,
) -> None:
    """The options that come before a command."""


INTERRUPTED = 130


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A failure that the user can mend is one line and a failing exit code."""
    if arguments is None:  # the process is the command's own
        _spare_the_collector()
    try:
        app(arguments, prog_name="credibly")
    except (InputError, TrainingError, OSError, MemoryError) as error:
        sys.exit(f"error: {_one_line(error)}")
    except SystemExit as stop:
        if stop.code == INTERRUPTED:
            typer.echo("Interrupted. Run the same command again to resume.", err=True)
            if arguments is None:  # objects that were left half made fail again as they are freed
                sys.unraisablehook = lambda unraisable: None
        raise


def _one_line(error: Exception) -> str:
    line = " ".join(str(error).split()) or "out of memory"
    # Our own writes name their file. numba's do not, and go to another disk than the output's.
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__") == "numba.core.caching":
            return f"{line}, in numba's cache of kernels; set NUMBA_CACHE_DIR to another folder"
    return line


def _spare_the_collector() -> None:
    """The libraries' objects live until the end, and walking them costs a short command dearly.

    So full collections are made rarer, and those at exit skip them. Young garbage goes as usual.
    """
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)
