"""Small inputs for the tests of what fluomix writes."""

import numpy as np
import pytest


@pytest.fixture
def scene(tmp_path):
    """Saves two dyes on pixels of a given shape. Gives the file and the true abundances."""

    def save(*pixels, name="scene.npy"):
        bands = np.arange(12.0)[:, None]
        emission = np.exp(-0.5 * ((bands - [3, 8]) / 1.5) ** 2)
        excitation = np.array([[1, 0.1], [0.5, 0.6], [0.1, 1]])
        abundance = np.random.default_rng(0).uniform(-20, 100, (2, *pixels)).clip(0)
        abundance[0] *= 3
        values = np.einsum("kr,ir,r...->ki...", excitation / excitation.sum(0), emission / emission.sum(0), abundance)
        np.save(tmp_path / name, values.astype("f4"))
        return tmp_path / name, abundance

    return save
