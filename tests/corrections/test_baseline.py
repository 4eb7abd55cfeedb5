"""The automatic baseline on photon counts, whose decays may last into the next pulse."""

import numpy as np
import pytest
from corrections.scenes import described, results, save


def level(folder, lifetimes_ns, photons, background):
    """What `nmf` subtracts from counts in a record that fills a period of 12.5 ns."""
    time, random = np.arange(256) * 12.5 / 256, np.random.default_rng(0)
    response = np.fft.rfft(np.exp(-0.5 * ((time - 1.2) / 0.1) ** 2))
    decays = np.fft.irfft(response * np.fft.rfft(np.exp(-time / np.array(lifetimes_ns)[:, None]))).clip(0)
    light = photons * random.uniform(0.3, 1.7, (len(decays), 400, 1)) * (decays / decays.sum(1, keepdims=True))[:, None]
    counts = save(folder, "counts", random.poisson(light + background).astype("u2"))
    out = results(folder, "nmf", counts, "--axes", "y,x,time", "--rank", 1)
    return (described(out).get("baseline_levels") or [0])[0]


@pytest.mark.parametrize(("lifetimes_ns", "photons"), [([0.3, 0.8, 2, 4, 6], 200), ([4], 50), ([2.5], 500), ([9], 100)])
def test_light_from_the_previous_pulse_is_no_baseline(tmp_path, lifetimes_ns, photons):
    assert level(tmp_path, lifetimes_ns, photons, 0) == 0


@pytest.mark.parametrize(
    ("lifetimes_ns", "background", "most"), [([0.5, 1], 0.1, 0.037), ([0.5, 1], 20, 0.0038), ([2, 4], 2, 0.016)]
)
def test_dark_counts_beyond_what_the_tail_explains_are_subtracted(tmp_path, lifetimes_ns, background, most):
    assert level(tmp_path, lifetimes_ns, 200, background) == pytest.approx(background, rel=most)
