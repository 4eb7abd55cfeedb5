"""The Python package beside the command. Both start from the same file."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import fluomix
import numpy as np
import timing

Job = Callable[..., fluomix.Result]


def race(job: Job, phantom: Path, **options: Any) -> None:
    data, out = phantom / "data.npy", phantom / "results"
    flags = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    command = timing.best_seconds(partial(timing.fluomix, job.__name__, data, *flags, "--out", out, "--force"))
    from_file = timing.best_seconds(partial(job, data, **options))
    from_array = timing.best_seconds(partial(job, np.load(data), **options))
    times = f"{from_array:.3f} s on an array, {from_file:.3f} s on the file; the command takes {command:.3f} s"
    ratio = max(from_array, from_file) / command
    timing.show(f"`fluomix.{job.__name__}` on `{phantom.name}`", f"{times}: {ratio:.2f} times", "at most 1")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        retina, artery, model = Path(scratch, "retina"), Path(scratch, "artery"), Path(scratch, "model.json")
        timing.fluomix("simulate", "retina", "--out", retina)
        race(fluomix.nncp, retina, axes="excitation,emission,y,x", rank=2, backend="cpu")
        (retina / "results" / "model.json").rename(model)
        race(fluomix.unmix, retina, axes="excitation,emission,y,x", model=model, backend="cpu")
        timing.fluomix("simulate", "artery", "--out", artery)
        race(fluomix.nmf, artery, axes="y,x,time", bands=3, backend="cpu")
        race(fluomix.lifetime, artery, axes="y,x,time", bands=3, dt_ns=0.25, irf=artery / "irf.csv")
