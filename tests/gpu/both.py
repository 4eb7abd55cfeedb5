"""Runs a command on both back ends, and compares what they write."""

import numpy as np
import tifffile
from command import curves, run, summary

AXES = ["--axes", "excitation,emission,y,x"]


def on_both(folder, *arguments):
    """The output folders of the GPU and the CPU. The shaders must have done the GPU's work."""
    for backend in ("gpu", "cpu"):
        run(*arguments, "--backend", backend, "--out", folder / backend)
    name = summary(folder / "gpu")["backend"]
    assert name.startswith("gpu: ") and "took over" not in name, name
    assert summary(folder / "cpu")["backend"] == "cpu"
    return folder / "gpu", folder / "cpu"


def assert_same_map(gpu, cpu, name):
    """The maps agree to 1e-4 of their largest value, and exclude the same pixels."""
    found, expected = (tifffile.imread(folder / f"{name}.ome.tif") for folder in (gpu, cpu))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * np.nanmax(expected))


def assert_same_inversion(gpu, cpu):
    """For one model only: a residual is so small beside the signal that it magnifies any change of spectra."""
    assert_same_map(gpu, cpu, "abundance")
    assert_same_map(gpu, cpu, "residual")


def assert_same_fit(gpu, cpu):
    """Each factor agrees to 1e-4 of its peak, and the relative error to 1e-5."""
    tables = sorted(path.name for path in cpu.glob("*.csv"))
    assert len(tables) == 2
    for name in tables:
        found, expected = curves(gpu / name)[1], curves(cpu / name)[1]
        peaks = np.nanmax(expected, axis=0)
        np.testing.assert_allclose(found / peaks, expected / peaks, rtol=0, atol=1e-4)
    assert abs(summary(gpu)["relative_error"] - summary(cpu)["relative_error"]) <= 1e-5
    assert summary(gpu)["converged"] and summary(cpu)["converged"]


def simulate(folder, kind, *arguments):
    """The experiment file of a new phantom."""
    run("simulate", kind, *arguments, "--out", folder / kind)
    return folder / kind / "experiment.toml"
