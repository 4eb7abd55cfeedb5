"""Inputs that the tests of the Python package share."""

import numpy as np
import pytest
from command import run
from trilinear import scene


@pytest.fixture(scope="session")
def cube():
    """Excitation x emission x y x x, with more pixels than the solver's sample."""
    values = scene(size=(120, 131)).values
    values.flags.writeable = False
    return values


@pytest.fixture(scope="session")
def artery(tmp_path_factory):
    """The folder of a phantom of y x x x time, with three bands of decays at 0.25 ns."""
    folder = tmp_path_factory.mktemp("artery") / "phantom"
    run("simulate", "artery", "--size", 40, 45, "--out", folder)
    return folder


@pytest.fixture
def command(tmp_path):
    """Runs the command on an array or a file, and gives its output folder."""

    def run_on(job, values, *arguments):
        folder = tmp_path / f"command{len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        if isinstance(values, np.ndarray):
            np.save(folder / "data.npy", values)
            values = folder / "data.npy"
        run(job, values, *arguments, "--out", folder / "out")
        return folder / "out"

    return run_on
