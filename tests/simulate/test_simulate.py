"""`simulate` writes what it says, and `demo` needs nothing."""

import shlex

import numpy as np
import pytest
from command import curves, refusal, run, summary


def simulated(folder, kind, *arguments):
    run("simulate", kind, "--out", folder, *arguments)
    return np.load(folder / "truth.npz")


def test_a_retina_is_its_truth_under_photon_and_read_noise(tmp_path):
    # More pixels than are written at a time.
    truth = simulated(tmp_path, "retina", "--size", 150, 301, "--rank", 3)
    stack = np.load(tmp_path / "data.npy")
    mean = np.einsum("kr,ir,ryx->kiyx", truth["excitation"], truth["emission"], truth["abundance"])
    assert stack.shape == (4, 26, 150, 301) and stack.dtype == np.float32
    assert np.isnan(stack).all(axis=(2, 3)).sum() == np.isnan(stack).any(axis=(2, 3)).sum() == 25
    standard = (stack - mean) / np.sqrt(mean + 4**2)
    # Both bounds are one standard error.
    assert abs(np.nanmean(standard)) < 5e-4 and abs(np.nanstd(standard) - 1) < 3.7e-4
    wavelengths, emission = curves(tmp_path / "truth" / "emission.csv")
    assert list(wavelengths) == list(range(470, 721, 10))
    np.testing.assert_array_equal(emission, truth["emission"])


def test_an_artery_has_no_pure_pixel_and_the_stated_noise(tmp_path):
    truth = simulated(tmp_path, "artery")
    cube, fractions = np.load(tmp_path / "data.npy"), truth["abundance"]
    clean = np.einsum("tr,ryx->yxt", truth["signatures"], fractions)
    assert cube.shape == (100, 100, 510)
    assert 0.6998 < fractions.max() <= 0.7
    np.testing.assert_allclose(fractions.sum(0), 1, atol=1e-6)
    assert 10 * np.log10((clean**2).mean() / (cube - clean).var()) == pytest.approx(15, abs=0.008)


@pytest.mark.parametrize(
    ("kind", "counts"), [("plaques", {"HC": 4, "HL": 4, "LCL": 13}), ("donors", {"AMD": 10, "control": 5})]
)
def test_a_cohort_lists_its_specimens(tmp_path, kind, counts):
    simulated(tmp_path, kind, "--size", 5, 6)
    rows = [line.split(",") for line in (tmp_path / "samples.csv").read_text().splitlines()[1:]]
    labels = [label for _, label in rows]
    assert {label: labels.count(label) for label in labels} == counts
    assert len({(tmp_path / file).with_suffix(".npy").read_bytes() for file, _ in rows}) == len(rows)


@pytest.mark.parametrize("kind", ["retina", "gaussians", "cells", "artery", "plaques", "donors"])
def test_the_printed_next_command_runs(tmp_path, kind):
    printed = run("simulate", kind, "--size", 24, 32, "--out", tmp_path / "it's here").stderr
    program, *arguments = shlex.split(printed.split("Next: ")[1])
    run(*arguments)
    assert program == "fluomix" and (tmp_path / "it's here" / "results" / "report.html").exists()


def test_the_files_depend_on_the_seed_and_not_on_the_threads(tmp_path):
    def files(name, *arguments):
        simulated(tmp_path / name, "cells", "--size", 40, 50, *arguments)
        return [(tmp_path / name / file).read_bytes() for file in ("data.npy", "truth.npz")]

    assert files("one", "--threads", 1) == files("two", "--threads", 2) != files("other", "--seed", 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["retina", "--size", 0, 5], "each side"),
        (["retina", "--rank", 13], "1 to 12 components"),
        (["artery", "--snr-db", "nan"], "signal-to-noise"),
        (["artery", "--specimens", 2], "one image"),
    ],
)
def test_impossible_settings_are_refused(tmp_path, arguments, cause):
    assert cause in refusal("simulate", *arguments, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_demo_finds_its_stains_and_runs_twice(tmp_path):
    for _ in range(2):
        printed = run("demo", cwd=tmp_path).stderr
    folder = tmp_path / "fluomix-demo"
    assert "report.html" in printed and (folder / "report.html").exists()
    assert summary(folder)["rank"] == 3
    truth = simulated(tmp_path / "truth", "cells", "--size", 1, 1)["emission"]
    found = curves(folder / "emission.csv")[1]
    cosines = (truth / np.linalg.norm(truth, axis=0)).T @ (found / np.linalg.norm(found, axis=0))
    assert cosines.max(1).min() > 1 - 3.8e-5


def test_the_demo_spares_other_results(tmp_path):
    simulated(tmp_path, "artery", "--size", 2, 2)
    assert "--force" in refusal("demo", "--out", tmp_path)
