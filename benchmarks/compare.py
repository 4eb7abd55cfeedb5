"""The cost of `fluomix compare`, and the level and power of its test.

python benchmarks/compare.py speed [--size H W]    15 donors against 15 single fits; 9 GB of scratch space
python benchmarks/compare.py power                 redraws docs/methods/compare-power.svg
"""

import argparse
import csv
import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from timing import ROOT, best_seconds, fluomix, peak_bytes, show

BANDS_NM = np.arange(470, 721, 10)
DISEASED = np.arange(15) < 10
SHIFTS_NM = (0, 1, 2, 3, 4, 5, 6, 8, 10, 12)


def speed(scratch: Path, size: list[int]) -> None:
    """Times the cohort against its donors one by one, in alternation."""
    fluomix("simulate", "donors", "--size", *size, "--out", scratch)
    with (scratch / "samples.csv").open() as sheet:
        donors = [scratch / row["file"] for row in csv.DictReader(sheet)]

    def arguments(command: str, source: Path, parent: str) -> list[object]:
        # A fresh folder each time, so that no fit is resumed.
        return [command, source, "--rank", 2, "--out", tempfile.mkdtemp(dir=parent)]

    def singly(parent: str) -> None:
        for donor in donors:
            fluomix(*arguments("nncp", donor, parent))

    def together(parent: str) -> None:
        fluomix(*arguments("compare", scratch / "samples.csv", parent))

    seconds = {singly: np.inf, together: np.inf}
    for work in [*seconds] * 3:
        with tempfile.TemporaryDirectory(dir=scratch) as parent:
            seconds[work] = min(seconds[work], best_seconds(partial(work, parent), repeats=1))
    ratio = seconds[together] / seconds[singly]
    show(f"{len(donors)} donors over as many single fits", f"{ratio:.2f} ({seconds[together]:.2f} s)", "at most 1.2")
    one = peak_bytes(*arguments("nncp", donors[0], str(scratch)))
    cohort = peak_bytes(*arguments("compare", scratch / "samples.csv", str(scratch)))
    show("Peak memory over that of one fit", f"{cohort / one:.2f} ({cohort / 1e6:.0f} MB)", "about 1")


def rejected(scratch: Path, shift_nm: float, cohorts: int, *options: str) -> float:
    """The share of simulated cohorts that differ at the 5% level."""
    rng = np.random.default_rng(0)
    count = 0
    for _ in range(cohorts):
        offsets = BANDS_NM - rng.normal(515 - shift_nm * DISEASED, 2)[:, None]
        spectra = rng.normal(1, 0.05, (15, 1)) * np.exp(-0.5 * (offsets / np.where(offsets < 0, 30, 60)) ** 2)
        rows = np.column_stack([DISEASED, rng.normal(spectra, 0.01)])
        header = ",".join(["group", *map(str, BANDS_NM)])
        np.savetxt(scratch / "curves.csv", rows, fmt="%.6f", delimiter=",", header=header, comments="")
        fluomix("compare", "--curves", scratch / "curves.csv", "--out", scratch / "out", "--force", *options)
        count += json.loads((scratch / "out" / "summary.json").read_text())["components"][0]["significant"]
    return count / cohorts


def power(scratch: Path) -> None:
    """Measures the level on 1,000 cohorts and the power on 200 a shift, and draws both."""
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    for label, colour, options in [("weighted spectra", "#0072b2", []), ("--shape-only", "#e69f00", ["--shape-only"])]:
        shares = [100 * rejected(scratch, shift, 200 if shift else 1000, *options) for shift in SHIFTS_NM]
        show(f"Null cohorts rejected, {label}", f"{shares[0]:.1f}%", "at most 6.5%")
        show(f"Power at {SHIFTS_NM[1:]} nm, {label}", ", ".join(f"{share:.0f}%" for share in shares[1:]), "")
        axes.plot(SHIFTS_NM, shares, "o-", color=colour, label=label, clip_on=False)
    axes.axhline(5, color="grey", linestyle=":", label="the 5% level")
    axes.set(xlabel="shift of the peak (nm)", ylabel="cohorts rejected (%)", xlim=(0, SHIFTS_NM[-1]), ylim=(0, 100))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="center right")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fluomix"}):
        figure.savefig(ROOT / "docs" / "methods" / "compare-power.svg", metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["speed", "power"], nargs="?", default="speed")
    parser.add_argument("--size", type=int, nargs=2, default=[1040, 1392], metavar=("H", "W"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.what == "speed":
            speed(Path(scratch), arguments.size)
        else:
            power(Path(scratch))


if __name__ == "__main__":
    main()
