import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from credibly.cli import main

QUICK = "--epochs 4 --members 2"


def run(command, capsys):
    """The exit code, or the one line of an error; and what was printed."""
    with pytest.raises(SystemExit) as stop:
        main(command.split())
    return stop.value.code, capsys.readouterr().out


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "code": rng.choice(["01", "A7"], 300)})
    frame["y"] = frame.x + 5 * (frame.code == "01") + rng.normal(0, 0.2, 300)
    frame["leak"] = frame.y
    frame.to_csv("t.csv", index=False)
    return frame


@pytest.mark.parametrize("method", ["neural", "ddr", "mean-variance"])
def test_table_from_fit_to_predictions(table, method, capsys, tmp_path):
    fit = f"fit t.csv --target y --drop leak --out m --method {method} --device cpu"
    code, out = run(fit, capsys)
    assert code == 0
    assert "Features: x, code\n" in out
    assert "210 training, 30 validation and 60 test" in out
    (tmp_path / "new.csv").write_text("code;x\n01;1,5\n01;-0,5\n")  # codes that look like numbers
    assert run("predict m new.csv --out p.csv --levels 0.1,0.9 --device cpu", capsys)[0] == 0
    predictions = pd.read_csv("p.csv")
    assert list(predictions)[:4] == ["y_mean", "y_std", "y_q0.1", "y_q0.9"]
    np.testing.assert_allclose(predictions.y_mean, [6.5, 4.5], atol=0.3)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m", "new.csv", "p.csv", "t.csv"]


def test_predictions_carry_identifiers_and_flag_novel_rows(table, capsys, tmp_path):
    table.assign(who=[f"p{i % 30}" for i in range(300)]).to_excel("t.xlsx", index=False)
    fit = "fit t.xlsx --target y --id leak --group who --out m --method mean-variance"
    assert "Features: x, code\n" in run(fit, capsys)[1]
    (tmp_path / "new.csv").write_text("n;x;code\n007;1,000;01\n=1+1;0;B2\n1e3;900;01\n1.50;0;A7\n")
    assert "--decimal" in run("predict m new.csv --out p.csv", capsys)[0]
    code, out = run("predict m new.csv --out p.csv --id n --decimal ,", capsys)
    assert code == 0
    assert "training data: 2 of 4" in out
    predictions = pd.read_csv("p.csv", dtype={"n": str})
    assert predictions.n.tolist() == ["007", "'=1+1", "1e3", "1.50"]
    assert predictions.novel.tolist() == [False, True, True, False]
    np.testing.assert_allclose(predictions.y_mean[[0, 3]], [6, 0], atol=0.3)


def test_suite_from_simulation_to_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run("simulate s --n 60 --grid 16 --particles 16 --workers 1", capsys)[0] == 0
    assert run(f"fit s --target sigma_8,Omega_m --out m {QUICK} --set draws=8", capsys)[0] == 0
    assert cr.load("m").bounds == {"sigma_8": [0.6, 1.0], "Omega_m": [0.1, 0.5]}
    code, out = run("evaluate m s --out r", capsys)
    assert "99 is not among" in run("evaluate m s --out r --rows 99", capsys)[0]
    assert code == 0
    assert "only the 12 test examples" in out
    assert json.loads((tmp_path / "r/metrics.json").read_text())["baseline"]["text"] in out
    assert json.loads((tmp_path / "r/metrics.json").read_text())["rows"] == 12
    assert (tmp_path / "r/index.html").read_text().count("data:image") >= 6

    (tmp_path / "s/3/df_m_16_CIC_z=0.npy").rename("one.npy")
    assert run("predict m s --out all.csv", capsys)[0] == 0
    assert pd.read_csv("all.csv").simulation.tolist() == [0, 1, 2, *range(4, 60)]
    assert run("predict m one.npy --out one.csv", capsys)[0] == 0
    expected = cr.load("m").predict(np.load("one.npy")[None])
    np.testing.assert_allclose(pd.read_csv("one.csv")[["sigma_8_mean", "Omega_m_mean"]], expected)
    assert "is an input" in run("predict m s --out s/latin_hypercube_params.txt", capsys)[0]

    np.save("s/3/df_m_16_CIC_z=0.npy", np.full((16, 16, 16), np.nan))
    before = (tmp_path / "m").read_bytes()
    assert "3/df_m_16_CIC_z=0.npy holds NaN" in run("fit s --target h --out m", capsys)[0]
    assert (tmp_path / "m").read_bytes() == before


def test_compare_gives_every_run_one_split(table, capsys, tmp_path):
    methods = "--methods flipout+members=2,ddr --epochs 3 --set folds=0 --seeds 2"
    code, out = run(f"compare t.csv --target y --features x,code --out r {methods}", capsys)
    assert code == 0
    assert "same 210 training, 30 validation and 60 test" in out
    assert "2 of flipout+members=2, 2 of ddr" in (tmp_path / "r/index.html").read_text()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit t.csv --target z --out m", "'z'"),
        ("fit t.csv --target y --out t.csv", "is an input"),
        ("fit t.csv --target y --out .", "is a folder"),
        ("fit none.csv --target y --out m", "does not exist"),
        ("fit t.csv --target y --out m --bounds y=0:", "outside its bounds"),
        ("fit t.csv --target y --out m --bounds y", "NAME=LOW:HIGH"),
        ("fit t.csv --target y --out m --method forest", "unknown method 'forest'"),
        ("fit t.csv --target y --out m --method ddr --epochs 3", "no option 'epochs'"),
        ("fit t.csv --target y --out m --group code", "at least 4 different groups"),
        ("fit t.csv --target y --out m --time code", "numbers or dates"),
        ("fit t.csv --target y --out m --time x --group code", "not by both"),
        ("fit t.csv --target y --out m --sheet a", "no workbook"),
        ("fit t.csv --target y --out m --box 25", "'box' does not apply"),
        ("predict t.csv t.csv --out p.xlsx", "not written"),
        ("fit t.csv --target y --out m --test 1", "test share"),
        ("fit t.csv --target y --out m --seed -1", "seed"),
        ("compare t.csv --target y --out m --methods point,mnf+width=0", "width must be"),
        ("compare t.csv --target y --out m --methods ddr --seeds 1,1", "repeated"),
        ("compare t.csv --target y --out m --seeds few", "must be a count"),
        ("fit t.csv --target y --out m --method ddr --device cuda", "only on the CPU"),
        ("fit t.csv --target y --out m --device abacus", "'abacus' is not available"),
        ("predict t.csv t.csv --out m", "not a credibly file"),
        ("simulate m --params t.csv", "Omega_m"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(table, command, cause, capsys, tmp_path):
    message, _ = run(command, capsys)
    assert message.startswith("error: ")
    assert cause in message
    assert "\n" not in message
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]
    pd.testing.assert_frame_equal(pd.read_csv("t.csv"), table)


@pytest.mark.parametrize("command", ["--help", "fit t.csv --target y --out m --method ddr"])
def test_torch_is_imported_only_for_networks(table, command):
    python = [sys.executable, "-X", "importtime", "-m", "credibly", *command.split()]
    imported = subprocess.run(python, capture_output=True, text=True, check=True).stderr
    assert " typer\n" in imported
    assert " torch\n" not in imported
