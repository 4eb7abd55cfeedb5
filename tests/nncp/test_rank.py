"""The automatic rank, on scenes that the rule was not built on."""

import numpy as np
import pytest
from trilinear import decompose, scene


@pytest.mark.parametrize(("rank", "most"), [(1, 1e-6), (2, 1.9e-5), (3, 7e-5), (4, 4.1e-5), (5, 1.6e-4), (6, 8.2e-5)])
@pytest.mark.parametrize("noise", [0.0, 8.0])
def test_the_true_rank_is_chosen(tmp_path, rank, most, noise):
    truth = scene(seed=rank, rank=rank, excitations=5, bands=28, noise=noise)
    result = decompose(tmp_path, truth.values)
    assert result.summary["rank"] == rank
    assert result.mismatch(truth) < (most if noise else 1e-11)


def test_photon_noise_in_a_few_bright_bands_is_no_component(tmp_path):
    rng = np.random.default_rng(0)
    emission = np.exp(-(((np.arange(60)[:, None] - [15, 20]) / 2.5) ** 2))
    excitation = np.array([[1, 0.1], [0.3, 0.4], [0.05, 1], [0.02, 0.1]])
    clean = np.einsum("kr,ir,ryx->kiyx", excitation, emission, 300 * rng.uniform(-0.2, 1, (2, 90, 90)).clip(0))
    assert decompose(tmp_path, rng.poisson(clean).astype("u2")).summary["rank"] == 2


def test_a_few_bright_beads_in_a_large_image_are_found(tmp_path):
    truth = scene(size=(400, 400), excitations=3, bands=12, noise=0)
    beads = np.zeros((400, 400))
    beads[100:104, 50:55] = 4000
    truth.abundance[2] = beads
    values = np.einsum("kr,ir,ryx->kiyx", truth.excitation, truth.emission, truth.abundance)
    result = decompose(tmp_path, (values + np.random.default_rng(0).normal(0, 2, values.shape)).astype("f4"))
    assert result.summary["rank"] == 3 and result.mismatch(truth) < 7.3e-6


def test_twelve_components_are_recovered(tmp_path):
    truth = scene(rank=12, excitations=6, bands=48, noise=0.5)
    result = decompose(tmp_path, truth.values, "--rank", 12)
    assert result.summary["converged"] and result.mismatch(truth) < 8.5e-7
