"""The layout of Quijote's Latin hypercube, which simulated suites share, and of its Sobol set."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from credibly.data.tables import Table
from credibly.files import PathLike, writing

PARAMETERS = ("Omega_m", "Omega_b", "h", "n_s", "sigma_8")
PRIOR = {
    "Omega_m": (0.1, 0.5),
    "Omega_b": (0.03, 0.07),
    "h": (0.5, 0.9),
    "n_s": (0.8, 1.2),
    "sigma_8": (0.6, 1.0),
}
PARAMS_FILE = "latin_hypercube_params.txt"
SOBOL_PRIOR = PRIOR | {"Omega_b": (0.02, 0.08)}
SOBOL_FILE = "BSQ_params.txt"
RECORD_FILE = "credibly-suite.json"
_REDSHIFT = r"z=(?P<z>[0-9]+(\.[0-9]+)?)"
CUBE_NAME = re.compile(
    rf"df_m(_(?P<grid>[0-9]+))?(_(?P<scheme>CIC|PCS))?_{_REDSHIFT}\.(npy|hdf5|h5)"
)
SPECTRUM_NAME = re.compile(rf"Pk_m_{_REDSHIFT}\.txt$")
SPECTRUM_HINT = "a text file is read as a power spectrum only if its name ends like Pk_m_z=0.txt"


def cube_path(folder: PathLike, index: int, grid: int, redshift: float) -> Path:
    """Where simulation `index` keeps its CIC overdensity, e.g. `7/df_m_64_CIC_z=0.5.npy`."""
    z = np.format_float_positional(float(redshift) + 0.0, trim="-")
    return Path(folder) / str(index) / f"df_m_{grid}_CIC_z={z}.npy"


def read_params(path: PathLike) -> pd.DataFrame:
    """Read a parameter file. Row i belongs to simulation i."""
    table = Table(path)
    return table.frame(table.names, numeric=PARAMETERS)


def write_params(path: PathLike, frame: pd.DataFrame) -> None:
    """Write a parameter file as Quijote does, with digits enough to read back every bit."""
    header = " ".join(f"{name:<24}" for name in frame.columns).rstrip()
    with writing(path) as draft:
        np.savetxt(draft, frame.to_numpy(float), header=header, comments="#", encoding="utf-8")


def spans_prior(params: pd.DataFrame, prior: dict[str, tuple[float, float]] = PRIOR) -> bool:
    """Whether these cosmologies were evidently drawn from this prior.

    There must be 50 or more, all inside it, that come within min(5%, 10/n) of its width of all ten
    edges. n uniform draws miss an edge by 10/n with probability e⁻¹⁰, so a large suite from a
    slightly narrower prior is told apart, and one from a wider prior has points outside.
    """
    if len(params) < 50:
        return False
    low, high = np.array([prior[name] for name in PARAMETERS]).T
    unit = (params[list(PARAMETERS)].to_numpy(float) - low) / (high - low)
    gaps = np.concatenate([unit.min(axis=0), 1 - unit.max(axis=0)])
    return bool(((gaps >= 0) & (gaps <= min(0.05, 10 / len(params)))).all())
