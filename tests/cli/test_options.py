"""Options have the same names and values in Python and on the command line."""

import inspect
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import typer

import credibly as cr
from credibly import cosmo, parallel, report
from credibly.cli import app, main
from credibly.cli.printing import wrapped
from credibly.data.reading import read_simulations
from credibly.data.tables.records import read_records
from credibly.diagnostics import Scores, Table
from credibly.report.summary import Summary
from credibly.workflow.rereading import load_probabilistic

READ = [cr.read_dataset, read_records, read_simulations, parallel.cluster]
MODELS = [cr.NeuralRegressor, cr.DDRRegressor]
COUNTERPARTS = {
    "demo": [cosmo.simulate_suite],
    "simulate": [cosmo.simulate_suite],
    "galaxies": [cosmo.simulate_galaxies],
    "observe": [*READ, cosmo.observe],
    "paint": [cosmo.paint],
    "multipoles": [cosmo.multipoles, cosmo.paint],
    "analyse": [cr.analyse, report.write_analysis, parallel.cluster],
    "fit": [*READ, *MODELS, cr.fit_dataset],
    "predict": [*READ, cr.NeuralRegressor, cr.Posterior.to_frame],
    "evaluate": [*READ, cr.NeuralRegressor, cr.report_on, Scores.text],
    "compare": [*READ, *MODELS, cr.compare, report.write_comparison, Summary.text],
    "adapt": [*READ, cr.NeuralRegressor, cr.adapt_dataset],
}
OWN = {"out", "set", "method"}
"""In Python these are a path, the keywords themselves, and the choice of a class."""
COMMANDS = typer.main.get_command(app).commands


def succeed(command):
    with pytest.raises(SystemExit) as stop:
        main(command.split())
    assert stop.value.code == 0


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_has_its_name_in_python(command):
    python = {name for f in COUNTERPARTS[command] for name in inspect.signature(f).parameters}
    python |= {"seed"} if "random_state" in python else set()
    flags = [p.opts[0] for p in COMMANDS[command].params if p.opts[0].startswith("--")]
    assert flags and {flag[2:].replace("-", "_") for flag in flags} - OWN <= python
    assert ("--device" in flags) == (cr.NeuralRegressor in COUNTERPARTS[command])


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = np.random.default_rng(0).normal(size=(80, 2))
    pd.DataFrame(rows, columns=["x", "y"]).to_csv("t.csv", index=False)
    return cr.read_dataset("t.csv", "y")


@pytest.mark.parametrize(
    ("flags", "options", "seeds", "split"),
    [
        ("--seeds 2 --seed 4", {"seeds": 2, "seed": 4}, [4, 5], 4),
        ("--seeds 7,2", {"seeds": np.array([7, 2])}, [7, 2], 7),
        ("--seeds 3, --seed 0", {"seeds": [3], "seed": 0}, [3], 0),
    ],
)
def test_seeds_are_a_count_or_a_list_on_both_sides(data, monkeypatch, flags, options, seeds, split):
    found, method = [], "mean-variance+bags=5"
    summary = SimpleNamespace(text=str)
    monkeypatch.setattr(
        report, "write_comparison", lambda _, got, title: found.append(got) or summary
    )
    succeed(f"compare t.csv --target y --out r --methods {method} {flags}")
    model = cr.fit_dataset(cr.MeanVarianceRegressor(bags=5, random_state=split), data)
    for result in found[0], cr.compare([method], data, **options):
        assert [run.seed for run in result.runs] == seeds
        assert sorted(result.y_test.y) == sorted(cr.unseen(model, data).y.y)


def test_rows_are_the_datas_own_numbers_on_both_sides(data, monkeypatch):
    drawn = []

    def write_report(folder, post, y, *, rows, **_):
        drawn.append(y.y.iloc[rows].tolist())
        return cr.evaluate(post, y)

    monkeypatch.setattr("credibly.report.models.write_report", write_report)
    model = cr.fit_dataset(cr.MeanVarianceRegressor(bags=5, random_state=0), data)
    model.save("m")
    row = cr.unseen(model, data).ids[3]
    succeed(f"evaluate m t.csv --out r --rows {row} --device cpu")
    cr.report_on(model, data, "r", rows=[row])
    assert drawn == [[data.y.y.iloc[row - 1]]] * 2


def test_a_loaded_network_gets_the_device(data):
    cr.NeuralRegressor(epochs=1, members=1, folds=0).fit(data.X, data.y).save("m")
    assert [load_probabilistic("m", device).device for device in (None, "cpu")] == [None, "cpu"]


def test_a_terminal_gets_wrapped_sentences_and_whole_tables():
    table = Table(["a wide header", "and another one"], [["1 ± 2", "3 ± 4"]]).text
    text = f"one two three four\n  y: five six seven\n\n{table}\n\nWrote a-long/path-name"
    expected = (
        f"one two three\nfour\n  y: five six\n    seven\n\n{table}\n\nWrote\na-long/path-name"
    )
    assert wrapped(text, 13) == expected


def test_the_demo_gives_each_note_once(tmp_path, monkeypatch, capsys):
    simulate = cosmo.simulate_suite
    quick = {"encoder": "spectrum", "epochs": 1, "members": 1, "folds": 0, "draws": 4}
    monkeypatch.setattr(cosmo, "simulate_suite", lambda s, n: simulate(s, n, grid=8, particles=8))
    monkeypatch.setattr("credibly.report.evaluation.picture", lambda *_: None)
    fit = cr.fit_dataset
    monkeypatch.setattr(
        "credibly.workflow.holdout.fit_dataset",
        lambda m, *rest: fit(m.set_params(**quick), *rest),
    )
    succeed(f"demo --n 30 --out {tmp_path}")
    out = capsys.readouterr().out
    assert out.count("own simulator") == out.count("Scored only the 6 test examples") == 1
    assert "own simulator" in (tmp_path / "index.html").read_text("utf-8")
