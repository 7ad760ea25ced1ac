"""`credibly fit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from credibly.cli import options as o
from credibly.cli.fitting import EstimatorOptions, Fitting
from credibly.cli.printing import say
from credibly.cli.reading import Training
from credibly.errors import InputError
from credibly.runtime.ranks import WORLD


@o.spread
def fit(
    data: o.Data,
    target: o.Target,
    out: Annotated[Path, Option(help="The model file to write.")],
    method: Annotated[str, Option(help="neural, ddr or mean-variance.")] = "neural",
    seed: Annotated[int, Option(help="Fixes the split and the fit.")] = 0,
    *,
    fitting: Fitting,
    reading: Training,
    settings: EstimatorOptions,
) -> None:
    """Fit a model, holding out a test share that `evaluate` finds again."""
    from credibly.runtime.files import check_output, check_output_folder, resolve
    from credibly.workflow import methods

    if WORLD.leads:  # the other ranks write nothing
        check_output(out, data, *reading.files, kind="model")
    if WORLD.leads and (folder := fitting.checkpoint):
        check_output_folder(folder, data)
        if resolve(folder).is_relative_to(resolve(out)):
            raise InputError(f"{out} cannot be both the model's file and a folder for checkpoints")
    model = methods.method(method, **{"random_state": seed} | settings.options)
    fit_and_save(model, reading.read(data, target), out, fitting)


def fit_and_save(model: Any, examples: Any, out: Path, fitting: Fitting) -> Any:
    """Write a fitted copy of `model`, print what it was fitted to, and return it."""
    from credibly.workflow.holdout import fit_dataset

    with fitting.running([model], out):
        model = fit_dataset(model, examples, fitting.test)
        model.save(out)
    say([*model.coder_.notes, *getattr(model, "target_notes_", ())])
    say(f"Bounds of {name}: {pair}" for name, pair in (model.bounds or {}).items())
    say([f"Split: {model.provenance_.split}", f"Wrote {out}"])
    return model
