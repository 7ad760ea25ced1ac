"""Readers: tables, suites of simulations, cubes, maps, spectra, snapshots and catalogues."""

from credibly.data.arrays.fields import Fields
from credibly.data.catalogues import Catalogue, read_catalogue
from credibly.data.dataset import Dataset
from credibly.data.reading import read_dataset
from credibly.data.snapshots.snapshot import Snapshot, open_snapshot
from credibly.data.suites.parameters import read_params
from credibly.data.suites.quijote import write_params
from credibly.data.suites.suite import Suite, read_suite
from credibly.data.tables.table import read_table, write_table

__all__ = [
    "Catalogue",
    "Dataset",
    "Fields",
    "Snapshot",
    "Suite",
    "open_snapshot",
    "read_catalogue",
    "read_dataset",
    "read_params",
    "read_suite",
    "read_table",
    "write_params",
    "write_table",
]
