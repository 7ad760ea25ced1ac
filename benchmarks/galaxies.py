"""Galaxies: `analyse` on real and on finely simulated boxes, and what a field adds to multipoles.

real      Quijote's galaxies in DATA, which no part of the model has seen
own       catalogues of our own, from boxes with eight times the model's volume and twice its steps
fields    `hybrid` beside the multipoles, on the SUITE of `credibly galaxies`
haloes    the model's correlation with Quijote's heaviest haloes in DATA
"""

import argparse
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import credibly as cr
from credibly import cosmo
from credibly.cosmo.observing import draw_nuisances
from credibly.cosmo.statistics.multipoles import save_multipoles
from credibly.cosmo.suite import design
from credibly.cosmo.tracers.bias import default_priors, to_bias
from credibly.cosmo.tracers.suite import POISSON
from credibly.data import read_params

TARGETS = ["Omega_m", "sigma_8", "h"]
EDGES = 0.008 + 0.005 * np.arange(61)
BOXES, DRAWS, FIRST_SEED = 100, 2, 10_000


def scores(post: cr.Posterior, truth: pd.DataFrame) -> str:
    """A table's cells: the RMSEs, the biases in units of the widths, and the coverages."""
    errors, tails = post.mean - post.align(truth[TARGETS]), abs(2 * post.cdf(truth[TARGETS]) - 1)
    cells = [(np.sqrt(np.mean(errors**2, axis=0)), ".4f"), ((errors / post.std).mean(0), "+.2f")]
    cells += [(100 * (tails < level).mean(axis=0), ".1f") for level in (0.68, 0.95)]
    return " | ".join(", ".join(format(x, form) for x in values) for values, form in cells)


def analysed(spectra: Any, truth: pd.DataFrame, args: argparse.Namespace) -> None:
    print("| kmax | RMSE | Bias/σ | 68% | 95% | Median χ²/bins | Poor fits | Novel | CPU s |")
    for kmax in args.kmax:
        sample, start = {"spectra": spectra, "redshift": 0.5, "box": 1000}, time.process_time()
        result = cr.analyse({"sample": sample | {"kmax": kmax}}, random_state=args.seed)
        fits, post, seconds = result.fits, result.posterior, time.process_time() - start
        fit = f"{np.median(fits.chi2) / fits.degrees:.2f} | {(fits.misfit > 1).sum()}"
        print(f"| {kmax} | {scores(post, truth)} | {fit} | {post.novel.sum()} | {seconds:.0f} |")


def real(args: argparse.Namespace) -> None:
    truth = read_params(args.folder / "quijote" / "latin_hypercube_params.txt")[:200]
    analysed(args.folder / "galaxies" / "lh_hod_multipoles.npz", truth, args)


def own(args: argparse.Namespace) -> None:
    """Their bias is a positive function, and no expansion. The analysis is not told their n̄."""
    cosmologies, path = design(BOXES, None, 1)[0], args.folder / "multipoles.npz"
    if not path.exists():
        values = draw_nuisances(default_priors() | POISSON, BOXES * DRAWS, 1).to_dict("records")
        rows = []
        for i, cosmology in enumerate(cosmologies):
            box = cosmo.GalaxyBox(cosmology, FIRST_SEED + i, redshift=0.5, particles=256, steps=6)
            for j in range(i * DRAWS, (i + 1) * DRAWS):
                points = box.catalogue(cosmo.Bias(**to_bias(values[j])), random_state=j)
                rows.append(cosmo.multipoles(points, 128, edges=EDGES, poles=[0, 2]))
        save_multipoles(path, rows)
    spectra = {name: array for name, array in np.load(path).items() if name != "shot_noise"}
    truth = pd.DataFrame([asdict(each) for each in cosmologies for _ in range(DRAWS)])
    analysed(spectra, truth, args)


def fields(args: argparse.Namespace) -> None:
    data = cr.read_dataset(args.folder, TARGETS)
    model = cr.fit_dataset(cr.NeuralRegressor(kmax=args.kmax[0], random_state=args.seed), data)
    test = cr.unseen(model, data)
    posteriors = {"Field": model, "Multipoles": model.baseline_}
    posteriors = {name: each.predict_posterior(test.X) for name, each in posteriors.items()}
    for name, post in posteriors.items():
        print(f"| {name} | {scores(post, test.y)} | {-post.log_prob(test.y).mean():.2f} |")
    found = cr.evaluate(posteriors["Field"], test.y, groups=test.groups)
    print(cr.diagnostics.improvement(found, posteriors["Multipoles"]).sentence)


def haloes(args: argparse.Namespace) -> None:
    """In redshift space below 0.1 h/Mpc, with b₁ and b₂ from a least-squares fit to each box."""
    cosmologies = read_params(args.folder / "quijote" / "latin_hypercube_params.txt")
    print("| Box | b₁ | b₂ | Correlation | Residual power × n̄ |")
    for i, x in enumerate(np.load(args.folder / "galaxies" / "lh_halos.npy")):
        box = cosmo.GalaxyBox(cosmo.Cosmology(**cosmologies.iloc[i]), i)
        cubes = [
            cosmo.paint(x[:, :3], 32, box=1000, redshift=0, velocities=x[:, 3:6], interlace=True)
        ]
        cubes += [box.field(cosmo.Bias(*b, number_density=1e6), 32) for b in np.eye(3, 2, -1)]

        def power(cube: np.ndarray) -> float:
            return cosmo.multipoles(np.asarray(cube), box=1000, edges=[0.006, 0.1]).power[0, 0]

        target, *terms = (cube - cubes[1] for cube in (cubes[0], *cubes[2:]))
        cross = [[power(a + b) - power(a - b) for b in (*terms, target)] for a in terms]
        b1, b2 = np.linalg.solve(np.array(cross)[:, :2], np.array(cross)[:, 2])
        seen, model = cubes[0], cubes[1] + b1 * terms[0] + b2 * terms[1]
        r = (power(seen + model) - power(seen - model)) / 4 / (power(seen) * power(model)) ** 0.5
        print(f"| {i} | {b1:.1f} | {b2:.1f} | {r:.2f} | {power(seen - model) * len(x) / 1e9:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    cases = {case.__name__: case for case in (real, own, fields, haloes)}
    parser.add_argument("case", choices=cases)
    parser.add_argument(
        "folder", type=Path, help="DATA, SUITE, or where `own` keeps its multipoles"
    )
    parser.add_argument("--kmax", type=float, nargs="+", default=[0.25])
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    cases[args.case](args)


if __name__ == "__main__":
    main()
