"""`analyse`, on a small model of galaxies, and the files that it reads."""

import json

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from credibly import InputError, cosmo
from credibly.cli import main
from credibly.cosmo.statistics.multipoles import Multipoles, Shells, save_multipoles
from credibly.cosmo.tracers import model
from credibly.cosmo.tracers.emulator import Simulations
from credibly.workflow.analysis import inference, network
from credibly.workflow.analysis.settings import read_analysis
from credibly.workflow.analysis.spectra import read_multipoles

EDGES = np.linspace(0.01, 0.16, 11)
PRIOR = {"Omega_m": [0.2, 0.4], "sigma_8": 0.8, "h": 0.68, "omega_b": 0.022, "n_s": 0.96}
SPECTRA = {"edges": EDGES, "poles": [0, 2], "power": np.ones((3, 2, 10))}
SAMPLE = {"spectra": SPECTRA, "redshift": 0.5, "box": 1000}
TOML = """
[prior]
Omega_m = [0.2, 0.4]
sigma_8 = 0.8
h = 0.68
omega_b = 0.022
n_s = 0.96

[[sample]]
spectra = "boxes.npz"
redshift = 0.5
"""


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(model, "Simulations", lambda: Simulations(6, 300, 16, 1, 32))
    monkeypatch.setattr(inference, "TEST_SIZE", 200)
    quick = {"epochs": 4, "batch_size": 128, "components": 2}
    monkeypatch.setattr(network, "TRAINING", network.TRAINING | quick)


def observations(count, seed, samples=1, **nuisances):
    """Each sample's spectra, for draws from the priors; and the first one's points."""
    given = {"prior": PRIOR, "sample": [SAMPLE | {"nuisances": nuisances}] * samples}
    analysis, rng = read_analysis(given), np.random.default_rng(seed)
    points, galaxies = (
        analysis.points(rng.random((count, analysis.dimensions))),
        analysis.samples[0].model,
    )
    spectra = [SPECTRA | {"power": galaxies.simulate(x, rng).reshape(count, 2, -1)} for x in points]
    return spectra, pd.DataFrame(points[0], columns=galaxies.names)


def test_it_is_calibrated_and_a_second_sample_narrows_it(small):
    spectra, truth = observations(150, 1, samples=2)
    samples, widths = [SAMPLE | {"spectra": each} for each in spectra], []
    for count in (1, 2):
        result = cr.analyse({"prior": PRIOR, "sample": samples[:count]}, simulations=8000)
        post, fits = result.posterior, result.fits
        pulls = (post.mean - truth[["Omega_m"]].to_numpy()) / post.std
        assert abs(pulls.mean()) < 0.25 and pulls.std() == pytest.approx(1, abs=0.2)
        assert fits.chi2.mean() == pytest.approx(20 * count, rel=0.12) and post.novel.sum() < 8
        widths.append(post.std.mean())
    assert widths[1] < 0.85 * widths[0] < 0.85 * 0.5 * 0.2 / 12**0.5
    assert {"Omega_m", "b1_1", "b1_2", "p_value"} < set(result.fits_frame())


def test_the_command_resumes_and_flags_bad_data(small, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CREDIBLY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("credibly.report.analysis.calibration.coverage_curves", lambda _: None)
    (tmp_path / "a.toml").write_text(TOML)
    words = [
        "analyse",
        str(tmp_path / "a.toml"),
        "--out",
        str(tmp_path / "r"),
        "--simulations=4000",
    ]

    def write(seed, shot_noise):
        power = observations(5, seed, shot_noise=shot_noise)[0][0]["power"]
        power[4, 0, 7] *= 1.5
        rows = [Multipoles(EDGES[1:], EDGES, [0, 2], x, [], shot_noise, 1000) for x in power]
        save_multipoles(tmp_path / "boxes.npz", rows)

    def stop(*_):
        raise KeyboardInterrupt

    write(1, 3000)
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(cr.NeuralRegressor, "save", stop)
        main(words)
    monkeypatch.setattr("credibly.nn.training.Trainer.run_epoch", None)
    first = cr.analyse(tmp_path / "a.toml", simulations=4000).posterior
    assert first.novel.tolist() == [False] * 4 + [True]

    monkeypatch.setattr(cr.NeuralRegressor, "fit", None)
    with pytest.raises(SystemExit, match="0"):
        main(words)
    assert "in doubt: 1 of 5" in capsys.readouterr().out
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "r" / "posterior.csv"), first.to_frame())
    assert set(pd.read_csv(tmp_path / "r" / "best_fits.csv").shot_noise) == {3000}
    metrics = json.loads((tmp_path / "r" / "metrics.json").read_text())
    assert metrics["priors"]["Cosmology"]["Omega_m"] == "uniform from 0.2 to 0.4"

    write(2, 800)
    assert (cr.analyse(tmp_path / "a.toml", simulations=4000).posterior.mean != first.mean).all()


def test_whatever_changes_the_network_changes_its_place_in_the_cache():
    changes = [{}, {"redshift": 0.6}, {"box": 900}, {"kmax": 0.1}, {"poles": [0]}]
    changes += [{"number_density": n} for n in (1e-3, 1e-2)] + [{"nuisances": {"bs": 0}}]
    given = [{"prior": PRIOR, "sample": SAMPLE | change} for change in changes]
    for change in ({"h": 0.7}, {"h": [0.6, 0.8]}, {"h": {"mean": 0.7, "std": 0.025}}):
        given.append({"prior": PRIOR | change, "sample": SAMPLE})
    given.append(given[-1] | {"targets": ["h"]})
    assert len({repr(network._identity(read_analysis(each))) for each in given}) == len(given)


def test_the_defaults():
    wide = SPECTRA | {"edges": np.linspace(0, 0.5, 11)}
    found = read_analysis(
        {"prior": {"h": {"mean": 0.7, "std": 0.02}}, "sample": SAMPLE | {"spectra": wide}}
    )
    assert found.targets == ["Omega_m", "sigma_8", "h"]
    assert found.samples[0].model.ranges.bounds["h"] == pytest.approx((0.62, 0.78))
    assert found.prior["h"].std() == pytest.approx(0.02, rel=1e-3)
    assert found.samples[0].model.edges[-1] == model.DEFAULT_KMAX
    assert len(found.notes) == 1 and "Omega_b 0.03 to 0.07, n_s" in found.notes[0]
    past = read_analysis({"prior": PRIOR, "sample": SAMPLE | {"spectra": wide, "kmax": 0.3}})
    assert "trusted only up to" in past.notes[0]


@pytest.mark.parametrize(
    ("top", "sample", "message"),
    [
        ({"target": ["h"]}, {}, "unknown key 'target' in the analysis"),
        ({"targets": ["h"]}, {}, "'h' is not among the free parameters Omega_m"),
        ({"prior": {"Omega_m": [0, 1]}}, {}, "holds for Omega_m from 0.1 to 0.6"),
        ({"prior": {"h": {"mean": 0.6, "std": 0.1}}}, {}, "leaves out much of the prior"),
        ({"prior": {"h": "0.7"}}, {}, "a number, a pair or"),
        ({"prior": PRIOR | {"Omega_m": 0.3}}, {}, "nothing to infer"),
        ({"sample": []}, {}, r"needs a \[\[sample"),
        ({"sample": [SAMPLE, {"spectra": SPECTRA}]}, {}, "sample 2: .* needs its redshift"),
        ({"sample": [SAMPLE, SAMPLE | {"spectra": [SPECTRA] * 2}]}, {}, "3 and 6 rows"),
        ({}, {"mocks": "m.npz"}, "only a periodic box"),
        ({}, {"kmax": 0.4}, "kmax cannot be 0.4"),
        ({}, {"poles": [0, 4]}, "among those of the spectra: 0, 2"),
        ({}, {"nuisances": {"b7": 1}}, "unknown key 'b7'"),
        ({}, {"nuisances": {"shot_noise": {"mean": 9, "std": 1}}}, "keep it positive"),
        ({}, {"spectra": "none.npz"}, "no file none.npz"),
        ({}, {"spectra": SPECTRA | {"box": 500}}, "box of 500 Mpc/h, not 1000"),
        ({}, {"spectra": SPECTRA | {"shot_noise": 0}}, "no shot noise subtracted"),
        ({}, {"spectra": SPECTRA | {"shot_noise": 99}, "number_density": 1e-3}, "is not that of"),
        ({}, {"spectra": SPECTRA | {"poles": [0]}}, r"shape \(rows, 1, 10\)"),
        ({}, {"spectra": SPECTRA | {"k": EDGES[1:] * 0.7}}, "do not lie between its edges"),
        ({}, {"spectra": [SPECTRA, SPECTRA | {"edges": EDGES * 1.1}]}, "other bins"),
    ],
)
def test_bad_settings_are_refused(top, sample, message):
    with pytest.raises(InputError, match=message):
        cr.analyse({"prior": PRIOR, "sample": SAMPLE | sample} | top)


@pytest.mark.parametrize(
    "edges",
    [
        np.arange(1, 12) * 2 * np.pi / 1000,
        np.arange(0.5, 30) * 2 * np.pi / 1000,
        0.008 + 0.005 * np.arange(40),
        0.01 * np.arange(21),
    ],
)
def test_text_needs_only_its_wavenumbers(edges, tmp_path):
    power = np.random.default_rng(0).uniform(1, 2, (3, len(edges) - 1))
    middles, means = (edges[1:] + edges[:-1]) / 2, Shells(1000, 80, edges).k
    np.savetxt(tmp_path / "p10.txt", np.c_[means, power.T, means])  # Pylians' fifth is the modes
    pd.DataFrame(np.c_[power.T[:, ::-1], middles], columns=["P4", "P_2", "p0", "k [h/Mpc]"]).mul(
        [2, 2, 2, 1]
    ).to_csv(tmp_path / "p9.txt", index=False)
    found = read_multipoles("p*.txt", tmp_path, 1000)
    assert found.edges == pytest.approx(edges, abs=1e-12)
    assert found.power == pytest.approx(np.array([2 * power, power]))


def test_what_multipoles_measures_is_read_back(tmp_path):
    points = np.random.default_rng(0).uniform(0, 300, (1000, 3))
    measured = cosmo.multipoles(points, 16, box=300, poles=[0, 4])
    for name in ("p.txt", "p.npz"):
        measured.save(tmp_path / name)
    found = read_multipoles([measured, "p.txt", "p.npz"], tmp_path)
    assert (found.box, found.poles.tolist()) == (300, [0, 4])
    assert found.shot_noise == pytest.approx([27_000] * 3)
    assert found.power == pytest.approx(np.array([measured.power] * 3))
    # Rounded edges must keep the modes that lie just on them.
    edges = read_multipoles("p.txt", tmp_path).edges
    assert Shells(300, 16, edges).modes.tolist() == measured.modes.tolist()
    np.savetxt(tmp_path / "log.txt", np.c_[np.geomspace(0.01, 0.2, 20), np.ones(20)])
    with pytest.raises(InputError, match="cannot tell the bins"):
        read_multipoles("log.txt", tmp_path)
