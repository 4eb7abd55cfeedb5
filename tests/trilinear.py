"""Small trilinear scenes with known factors, and ways to judge a decomposition."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from command import curves, run, summary
from scipy.optimize import linear_sum_assignment

AXES = ("--axes", "excitation,emission,y,x")


@dataclass
class Scene:
    values: np.ndarray
    emission: np.ndarray
    excitation: np.ndarray
    abundance: np.ndarray


def scene(seed=0, rank=3, excitations=4, bands=20, size=(30, 41), noise=2.0):
    """Overlapping bands, and components that are each absent from some pixels."""
    rng = np.random.default_rng(seed)
    peaks = (np.arange(rank) + rng.uniform(0.3, 0.7, rank)) * bands / rank
    emission = np.exp(-(((np.arange(bands)[:, None] - peaks) / (0.9 * bands / rank)) ** 2))
    excitation = rng.uniform(0.1, 1, (excitations, rank))
    abundance = 200 * rng.uniform(-0.3, 1, (rank, *size)).clip(0)
    clean = np.einsum("kr,ir,ryx->kiyx", excitation, emission, abundance)
    return Scene((clean + rng.normal(0, noise, clean.shape)).astype("f4"), emission, excitation, abundance)


@dataclass
class Result:
    folder: Path

    def __post_init__(self):
        self.summary = summary(self.folder)
        self.emission = curves(self.folder / "emission.csv")[1]
        self.excitation = curves(self.folder / "excitation.csv")[1]

    def image(self, name):
        return tifffile.imread(self.folder / f"{name}.ome.tif")

    def match(self, emission, excitation):
        """How far the worst component's factor match score is below 1, and each true component's column."""
        scores = cosines(emission, self.emission) * cosines(excitation, self.excitation)
        rows, columns = linear_sum_assignment(-scores)
        return 1 - scores[rows, columns].min(), columns

    def mismatch(self, truth):
        return self.match(truth.emission, truth.excitation)[0]

    def shortfalls(self, phantom):
        """The mismatch with a phantom's spectra, and how far the worst map's correlation with its truth is below 1."""
        truth = np.load(phantom / "truth.npz")
        mismatch, order = self.match(truth["emission"], truth["excitation"])
        maps = zip(self.image("abundance")[order], truth["abundance"], strict=True)
        return np.array([mismatch, 1 - min(np.corrcoef(found.ravel(), true.ravel())[0, 1] for found, true in maps)])

    def reconstruction(self):
        abundance = self.image("abundance")
        abundance = abundance.reshape(-1, *abundance.shape[-2:])
        return np.einsum("kr,ir,ryx->kiyx", self.excitation, self.emission, abundance)


def cosines(first, second):
    """Between the columns of two matrices, over the rows that the second has."""
    rows = ~np.isnan(second).any(1)
    first, second = first[rows], second[rows]
    return (first / np.linalg.norm(first, axis=0)).T @ (second / np.linalg.norm(second, axis=0))


def decompose(folder, values, *arguments, axes=AXES):
    """Runs `nncp` on an array or a file, in a new subfolder."""
    folder = folder / f"run{len(list(folder.iterdir()))}"
    folder.mkdir()
    if isinstance(values, np.ndarray):
        np.save(folder / "data.npy", values)
        values = folder / "data.npy"
    run("nncp", values, *axes, *arguments, "--out", folder / "out")
    return Result(folder / "out")
