"""The examples of the README and the guides, run as they are written.

A page's `python` and `sh` blocks run in order, in an empty folder. `bash` blocks install or take
minutes, so their commands are only parsed; `.ci/wheel` runs the install and the demo.
"""

import re
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

import credibly as cr
from credibly.cli import app, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(name):
    return (ROOT / name).read_text("utf-8")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a page, and give its variables."""
    monkeypatch.chdir(tmp_path)

    def run(page):
        variables = {}
        for block in re.finditer(r"^```(\w*)\n(.*?)^```$", text(page), re.M | re.S):
            language, code = block.groups()
            assert language in ("python", "sh", "bash", "text")
            if language == "python":
                above = "\n" * block.string.count("\n", 0, block.start(2))
                exec(compile(above + code, str(ROOT / page), "exec"), variables)
            elif language != "text":
                for line in code.splitlines():
                    command(shlex.split(line, comments=True), language == "sh")
        return variables

    return run


def command(words, really):
    if really:
        assert words[0] == "credibly"
        with pytest.raises(SystemExit) as stop:
            main(words[1:])
        assert stop.value.code == 0
    elif words[0] == "credibly":
        typer.main.get_command(app).commands[words[1]].make_context(words[1], words[2:])


def test_readme(run):
    made = run("README.md")
    assert np.corrcoef(made["post"].mean[:, 0], made["y"][350:])[0, 1] > 0.6


def test_guide_to_fields(run):
    made = run("docs/guide-fields.md")
    for figure in ("corner.pdf", "report/corner.pdf"):
        assert Path(figure).read_bytes().startswith(b"%PDF")
    for table in ("limits.tex", "report/limits.tex"):
        assert r"\sigma_8" in Path(table).read_text("utf-8").replace("{8}", "8")
    post = made["post"]
    assert (abs(post.mean - [made["truth"][name] for name in post.names]) < 3 * post.std).all()
    assert post.std[0, 1] < 0.8 * 0.4 / 12**0.5  # σ8 is tighter than its prior


def test_guide_to_tables(run):
    made = run("docs/guide-tables.md")
    truth = made["y_test"].to_numpy()[:, None]
    assert 0.84 < ((made["low"] < truth) & (truth < made["high"])).mean() < 0.96
    assert len(made["post"][0].regions(0.8)[0]) == 2
    assert pd.read_csv("predictions.csv", dtype=str).order[7] == "00007"


def test_guide_to_research(run):
    made = run("docs/guide-research.md")
    exact = 0.8 * made["x"][made["size"] :].numpy()
    assert abs(made["post"].mean - exact).mean() < 0.1
    assert made["post"].std.mean() == pytest.approx(0.2**0.5, rel=0.15)
    assert "too narrow" in made["verdict"].faults["theta"]


@pytest.mark.parametrize("page", PAGES[1:], ids=lambda page: page.name)
def test_every_page_is_listed(page):
    assert f'"{page.name}"' in text("zensical.toml")
    assert page.name == "index.md" or f"(docs/{page.name})" in text("README.md")


def test_the_readme_points_at_files_that_exist():
    links = re.findall(r'(?:\]\(|src=")([^)"#:]+)[)"#]', text("README.md"))
    assert "docs/corner.png" in links
    assert [link for link in links if not (ROOT / link).exists()] == []


def test_the_reference_has_every_public_name():
    listed = set(re.findall(r"^::: (\S+)", text("docs/api.md"), re.M))
    public = {f"credibly.{name}" for name in cr.__all__}
    assert public - listed == set()


def test_one_version_everywhere():
    version = tomllib.loads(text("pyproject.toml"))["project"]["version"]
    assert f"\nversion: {version}\n" in text("CITATION.cff")
    assert re.search(r"^## (\S+)", text("CHANGELOG.md"), re.M)[1] == version


def test_guide_to_simulators(run):
    made = run("docs/guide-simulator.md")
    assert made["result"].trusted and Path("report/corner.png").exists()
    rate, tau = (grid.ravel() for grid in np.mgrid[150:260:0.5, 2:4:0.01])
    means = rate[:, None] * np.exp(-made["times"] / tau[:, None])
    logs = np.log(means) @ made["observed"] - means.sum(axis=1) - np.log(rate)
    mean = np.average(tau, weights=np.exp(logs - logs.max()))
    assert made["result"].posterior.mean[0, 1] == pytest.approx(mean, abs=0.04)
    assert made["both"].std[0, 0] < 0.85 * made["result"].posterior.std[0, 1]
