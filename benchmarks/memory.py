"""Data larger than memory: `nncp` on ten times the full-size retina, under `--memory 1GB`.

Needs 7 GB in the temporary folder.
"""

import tempfile
from pathlib import Path

from timing import best_seconds, fluomix, peak_bytes, show

HEIGHT, WIDTH = 1040, 1392
LIMIT = ["--memory", "1GB"]


def measure(folder: Path, times: int) -> tuple[float, float, int]:
    """The seconds without the limit and with it, and the peak bytes with it."""
    fluomix("simulate", "retina", "--size", times * HEIGHT, WIDTH, "--out", folder)
    fit = ["nncp", folder / "experiment.toml", "--rank", 2, "--backend", "cpu", "--out", folder / "results", "--force"]
    peak = peak_bytes(*fit, *LIMIT)
    return best_seconds(lambda: fluomix(*fit), 2), best_seconds(lambda: fluomix(*fit, *LIMIT), 2), peak


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        small_free, small_limited, _ = measure(Path(folder, "small"), 1)
        free, limited, peak = measure(Path(folder, "large"), 10)
    for name, large, small in [
        ("no limit", free, small_free),
        ("both under --memory 1GB", limited, small_limited),
        ("only the large one under --memory 1GB", limited, small_free),
    ]:
        result = f"{large / small:.1f} times ({large:.2f} s against {small:.2f} s)"
        show(f"Time for 6 GB against 0.6 GB, {name}", result, "at most 12 times")
    show("Peak resident memory for 6 GB under --memory 1GB", f"{peak / 1e6:.0f} MB", "at most 1,000 MB")


if __name__ == "__main__":
    main()
