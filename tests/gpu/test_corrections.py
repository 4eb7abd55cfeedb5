"""Any correction gives the same abundances on both back ends."""

import json

import numpy as np
import pytest
from command import run
from gpu.both import AXES, assert_same_inversion, on_both, simulate

SIZE = (40, 56)


def unmixed_alike(folder, *input_and_flags, rank, tolerances=()):
    """Fits on the CPU, then inverts with that model on both."""
    run("nncp", *input_and_flags, "--rank", rank, "--backend", "cpu", "--out", folder / "fit")
    assert_same_inversion(
        *on_both(folder, "unmix", *input_and_flags, "--model", folder / "fit" / "model.json"), *tolerances
    )


@pytest.fixture
def counts(tmp_path):
    """A camera's counts, with axes (excitation, emission, y, x), and frames that correct them."""
    light = np.nan_to_num(np.load(simulate(tmp_path, "cells", "--size", *SIZE).with_name("data.npy")))
    rng = np.random.default_rng(0)
    np.save(tmp_path / "dark.npy", rng.uniform(90, 110, SIZE))
    np.save(tmp_path / "flat.npy", rng.uniform(0.7, 1.3, SIZE))
    np.save(tmp_path / "mask.npy", np.tri(*SIZE, 20))
    return np.round(light * 3000 / light.max() + 100).clip(0).astype("u2")


@pytest.mark.parametrize(
    "flags",
    [
        ["--dark", 100, "--flat", 1.25, "--saturation", 2000],
        ["--dark", "dark.npy", "--flat", "flat.npy"],
        ["--mask", "mask.npy", "--threshold", 9000],
        ["--bin", 2, "--register", "--saturation", 2000],
    ],
    ids=["constants", "frames", "exclusions", "neighbours"],
)
def test_corrected_images_give_the_same_maps(tmp_path, counts, flags, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("counts.npy", counts)
    unmixed_alike(tmp_path, "counts.npy", *AXES, *flags, rank=3)


def test_exposures_filters_and_quantum_efficiency_give_the_same_maps(tmp_path, counts):
    (tmp_path / "curve.csv").write_text("nm,share\n400,0.9\n800,0.4\n")
    text = 'quantum_efficiency = "curve.csv"\ndark = 100\n'
    for index, stack in enumerate(counts):
        np.save(tmp_path / f"{index}.npy", stack)
        keys = dict(files=f"{index}.npy", excitation_nm=400 + 40 * index, emission_nm="450:10:680")
        keys |= dict(exposure_ms=10 + 7 * index, cut_on_nm=450 + 30 * index, filter="curve.csv")
        text += "[[stack]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    (tmp_path / "stacks.toml").write_text(text)
    unmixed_alike(tmp_path, tmp_path / "stacks.toml", rank=3)


@pytest.mark.parametrize(
    ("flags", "on_residual"),
    [(["--baseline", "auto"], 1e-4), (["--baseline", "pixel"], 1e-5), (["--align", "jitter"], 7e-6)],
)
def test_corrected_decays_give_the_same_maps(tmp_path, flags, on_residual):
    cube = min(simulate(tmp_path, "plaques", "--size", 20, 21, "--specimens", 3).parent.glob("*.npy"))
    np.save(tmp_path / "words.npy", np.load(cube) - np.int16(300))
    decays = (tmp_path / "words.npy", "--axes", "y,x,time", "--bands", 3, "--dt-ns", 0.25)
    unmixed_alike(tmp_path, *decays, *flags, rank=3, tolerances=(2e-5, on_residual))
