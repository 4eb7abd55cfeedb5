"""Times `nmf` on a cohort the size of Pande et al.'s, beside NumPy's Gram matrix of the same data."""

import tempfile
from pathlib import Path

import numpy as np
from timing import best_seconds, fluomix, peak_bytes, show

CUBES = 58


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fluomix("simulate", "plaques", "--specimens", CUBES, "--out", folder)
        files = sorted(folder.glob("*.npy"))
        command = ("nmf", *files, "--axes", "y,x,time", "--bands", 3, "--out", folder / "results", "--force")
        ours, peak = best_seconds(lambda: fluomix(*command)), peak_bytes(*command)
        pixels = np.concatenate([np.load(file).reshape(-1, 768) for file in files], dtype=np.float32)
        gram = best_seconds(lambda: pixels.T @ pixels)
    show(
        f"`nmf` on {CUBES} cubes of 60 x 60 x 768, the whole command",
        f"{ours:.2f} s in {peak / 1e6:.0f} MB: {ours / gram:.2f} times NumPy's float32 Gram matrix ({gram:.2f} s)",
        "at most 3 times",
    )


if __name__ == "__main__":
    main()
