"""`cosmo.multipoles` beside Pylians, on one catalogue and one mesh: agreement and CPU seconds.

Run it with OMP_NUM_THREADS=1. PYTHON is that of an environment from requirements-pylians.txt.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from credibly import cosmo
from credibly.cosmo.statistics.multipoles import Multipoles, Shells

BOX, REPEATS = 1000.0, 5
CASES = [(3e-4, 128, "CIC"), (3e-4, 256, "CIC"), (3e-4, 256, "PCS"), (1e-2, 256, "CIC")]
CASES += [(1e-2, 256, "PCS"), (3e-4, 512, "CIC")]


def timed(x: np.ndarray, grid: int, **options: Any) -> tuple[Multipoles, float]:
    seconds = []
    for _ in range(REPEATS):
        start = time.process_time()
        found = cosmo.multipoles(x, grid, box=BOX, **options)
        seconds.append(time.process_time() - start)
    return found, float(np.median(seconds))


def with_shot_noise(found: Multipoles, grid: int) -> np.ndarray:
    """Pylians leaves it in. It reaches P₄ too, since a shell's modes have few directions."""
    flat = np.ones((grid, grid, grid // 2 + 1), np.complex64)
    leak = Shells(BOX, grid, found.edges).multipoles(flat, np.ones(grid // 2 + 1), 2, found.poles)
    return found.power + found.shot_noise * leak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    python, peer = parser.parse_args().python, Path(__file__).with_name("multipoles_pylians.py")
    box = cosmo.GalaxyBox(cosmo.Cosmology(0.3175, 0.049, 0.6711, 0.9624, 0.834), 15, redshift=0.5)
    print("| Points | Grid | Scheme | Worst ΔP_ℓ/P₀ | Pylians | credibly | Ratio | Interlaced |")
    for density, grid, scheme in CASES:
        points = box.catalogue(cosmo.Bias(b1=1, dispersion=10, number_density=density))
        x = np.float32(points.in_redshift_space().positions % BOX)
        x = np.random.default_rng(0).permutation(x)
        with tempfile.TemporaryDirectory() as folder:
            source, out = Path(folder, "x.npy"), Path(folder, "out.npz")
            np.save(source, x)
            words = python, peer, source, BOX, grid, scheme, REPEATS, out
            subprocess.run(list(map(str, words)), check=True, stdout=subprocess.DEVNULL)
            with np.load(out) as stored:
                theirs, slow = stored["power"], np.median(stored["seconds"])
        found, fast = timed(x, grid, scheme=scheme, interlace=False)
        ours = with_shot_noise(found, grid)
        error = np.abs((theirs[:, : len(found.k)] - ours) / ours[0]).max()
        times = (
            f"{slow:.3f} | {fast:.3f} | {slow / fast:.1f}× | {timed(x, grid, scheme=scheme)[1]:.3f}"
        )
        print(f"| {len(x):,} | {grid}³ | {scheme} | {error:.0e} | {times} |", flush=True)


if __name__ == "__main__":
    main()
