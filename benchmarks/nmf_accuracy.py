"""The accuracy table of docs/methods/nmf.md: WMAPE of `nmf` beside that of the true signatures.

Give PicoQuant's sFLIM Pattern.mat as an argument to add mixtures of its measured decays.
"""

import itertools
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.io
import tifffile
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment, nnls
from timing import fluomix

Matrix = NDArray[np.float64]
# Writes data.npy for a seed, and gives the signatures and the fractions, a column a component.
Phantom = Callable[[Path, int], tuple[Matrix, Matrix]]
SEEDS = range(5)


def artery(rank: int, snr_db: float) -> Phantom:
    def make(folder: Path, seed: int) -> tuple[Matrix, Matrix]:
        fluomix("simulate", "artery", "--rank", rank, "--snr-db", snr_db, "--seed", seed, "--out", folder, "--force")
        truth = np.load(folder / "truth.npz")
        return truth["signatures"], truth["abundance"].reshape(rank, -1).T

    return make


def measured(file: str, snr_db: float) -> Phantom:
    """The artery's fractions of three labels, each 2 pulses x 8 bands x 84 samples."""
    patterns = scipy.io.loadmat(file)["pat"].transpose(3, 1, 2, 0).reshape(-1, 3)

    def make(folder: Path, seed: int) -> tuple[Matrix, Matrix]:
        _, fractions = artery(3, snr_db)(folder, seed)
        clean = fractions @ patterns.T
        noisy = np.random.default_rng(seed).normal(clean, np.sqrt((clean**2).mean() / 10 ** (snr_db / 10)))
        np.save(folder / "data.npy", noisy.reshape(100, 100, -1).astype(np.float32))
        return patterns, fractions

    return make


def wmape(found: Matrix, truth: Matrix) -> float:
    return float(100 * np.abs(found - truth).sum() / truth.sum())


def score(phantom: Phantom, folder: Path, seed: int) -> list[float]:
    """The errors of the fractions, of the fractions from the true signatures, and of the signatures."""
    signatures, fractions = phantom(folder, seed)
    fluomix("nmf", folder / "data.npy", "--axes", "y,x,time", "--out", folder / "fit", "--force")
    found = np.loadtxt(folder / "fit" / "signatures.csv", delimiter=",", skiprows=1)[:, 1:]
    if found.shape != signatures.shape:
        sys.exit(f"seed {seed}: rank {found.shape[1]} instead of {signatures.shape[1]}")
    order = linear_sum_assignment(np.abs(signatures[:, :, None] - found[:, None]).sum(0))[1]
    maps = tifffile.imread(folder / "fit" / "fraction.ome.tif").reshape(len(order), -1)[order].T
    basis, triangle = np.linalg.qr(signatures)
    best = np.array([nnls(triangle, pixel)[0] for pixel in np.load(folder / "data.npy").reshape(len(maps), -1) @ basis])
    floor = wmape(best / best.sum(1, keepdims=True), fractions)
    return [wmape(maps, fractions), floor, wmape(found[:, order], signatures)]


def main() -> None:
    levels = (10, 15, 30)
    cases = [(f"`artery`, rank {rank}", db, artery(rank, db)) for rank, db in itertools.product((3, 4, 5), levels)]
    cases += [("Measured decays, rank 3", db, measured(file, db)) for file in sys.argv[1:] for db in levels]
    print("| Phantom | SNR (dB) | Fractions | Fractions with the true signatures | Signatures |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, snr_db, phantom in cases:
            means = np.mean([score(phantom, Path(folder), seed) for seed in SEEDS], axis=0)
            print(f"| {name} | {snr_db} | " + " | ".join(f"{mean:.1f}" for mean in means) + " |", flush=True)


if __name__ == "__main__":
    main()
