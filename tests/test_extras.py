import re
import shlex
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import credibly as cr
from credibly.cli import main
from credibly.extras import install_command, needs

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
FOR_USERS = sorted(EXTRAS.keys() - {"all", "test", "dev"})


@pytest.fixture
def base_install(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for module in ("h5py", "arviz"):
        monkeypatch.setitem(sys.modules, module, None)


@pytest.mark.parametrize("extra", FOR_USERS)
def test_the_command_installs_what_the_extra_declares(extra):
    assert shlex.split(install_command(extra)) == ["pip", "install", *EXTRAS[extra]]


def test_the_source_the_readme_and_all_name_the_same_extras():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    assert sorted(set(re.findall(r'with needs\(\s*"(\w+)"', source))) == FOR_USERS
    assert EXTRAS["all"] == [f"credibly[{','.join(FOR_USERS)}]"]
    assert all(f"| `{extra}` |" in (ROOT / "README.md").read_text("utf-8") for extra in FOR_USERS)


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("fit data.h5 --target y --params data.csv --method ddr --out model", "hdf5"),
        ("paint data.h5 --out cube.npy", "hdf5"),
    ],
)
def test_a_command_names_its_missing_extra_in_one_line(base_install, command, extra):
    Path("data.csv").write_text("x,y\n1,2\n")
    Path("data.h5").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(600))
    with pytest.raises(SystemExit) as stop:
        main(command.split())
    assert re.fullmatch(f"error: .*: {re.escape(install_command(extra))}", stop.value.code)


def test_python_gets_an_import_error(base_install):
    with pytest.raises(ImportError, match='pip install "arviz>='):
        cr.Posterior.from_samples(np.arange(50.0)[:, None], ["a"]).to_arviz()


def test_a_broken_library_keeps_its_own_error():
    with pytest.raises(ImportError, match=r"^undefined symbol$"), needs("hdf5", "a file"):
        raise ImportError("undefined symbol")
