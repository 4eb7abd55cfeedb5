"""The whole `lifetime` command on 256 x 256 x 256 photon counts, beside a SciPy fit of each pixel."""

import tempfile
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray
from scipy.optimize import curve_fit
from timing import best_seconds, fluomix, show

SIDE = 256
STEP_NS = 0.05
TIME_NS: NDArray[np.float64] = np.arange(256, dtype=np.float64) * STEP_NS
RESPONSE = np.exp(-0.5 * ((TIME_NS - 1.5) / 0.1) ** 2)
PHOTONS = 3000
SCIPY_PIXELS = 512


def decay(time: NDArray[np.float64], amplitude: float, lifetime: float) -> NDArray[np.float64]:
    """The simplest model that a fit could have: one exponential, with no delay or background to find."""
    return amplitude * np.convolve(RESPONSE, np.exp(-time / lifetime))[: len(time)]


def scipy_lifetimes(pixels: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.array([curve_fit(decay, TIME_NS, pixel, (pixel.max() / RESPONSE.sum(), 2.0))[0][1] for pixel in pixels])


def main(folder: Path) -> None:
    truth = np.linspace(1, 4, SIDE)
    shapes = np.array([decay(TIME_NS, 1, lifetime) for lifetime in truth])
    means = PHOTONS * shapes / shapes.sum(1, keepdims=True)
    counts = np.random.default_rng(0).poisson(means, (SIDE, *means.shape)).astype("u2")
    np.save(folder / "image.npy", counts)
    np.savetxt(folder / "irf.csv", np.c_[TIME_NS, RESPONSE], delimiter=",")

    options = (
        "--irf",
        folder / "irf.csv",
        "--axes",
        "y,x,time",
        "--dt-ns",
        STEP_NS,
        "--out",
        folder / "out",
        "--force",
    )
    ours = best_seconds(lambda: fluomix("lifetime", folder / "image.npy", *options))
    some = counts.reshape(-1, len(TIME_NS))[:SCIPY_PIXELS].astype(float)
    scipy = best_seconds(lambda: scipy_lifetimes(some), 3) * SIDE**2 / SCIPY_PIXELS
    result = f"{ours:.3f} s; `curve_fit` on each pixel takes {scipy:.0f} s: {scipy / ours:.0f} times"
    show("`lifetime` on 256 x 256 x 256, the whole command", result, "at least 100")
    maps = (tifffile.imread(folder / "out" / "lifetime.ome.tif"), scipy_lifetimes(some))
    our_error, scipy_error = (np.sqrt(np.mean((found.reshape(-1, SIDE) / truth - 1) ** 2)) for found in maps)
    show(f"Its RMS error at {PHOTONS} photons a pixel", f"{our_error:.1%}; `curve_fit` has {scipy_error:.1%}", "")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
