"""Fixtures that every end-to-end test shares."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real files."""
    folder = os.environ.get("FLUOMIX_DATA")
    if not folder:
        pytest.skip("FLUOMIX_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def phantom(data, tmp_path_factory):
    """Makes an acceptance phantom, once for each set of arguments, and gives its folder.

    The generator lies beside the real files, and shares no code with the product.
    """
    made = {}

    def make(kind, *arguments):
        key = (kind, *map(str, arguments))
        if key not in made:
            made[key] = tmp_path_factory.mktemp(kind)
            generator = data.parent / "tools" / "phantoms.py"
            subprocess.run([sys.executable, generator, kind, made[key], *key[1:]], check=True)
        return made[key]

    return make
