"""Fails unless a model holds the emission spectra of a phantom's truth."""

import json
import sys
from pathlib import Path

import numpy as np

truth = np.load(sys.argv[1])["emission"]
components = json.loads(Path(sys.argv[2]).read_text())["components"]
found = np.array([component["factors"][-1] for component in components], float).T
cosines = (truth / np.linalg.norm(truth, axis=0)).T @ (found / np.linalg.norm(found, axis=0))
worst = cosines.max(axis=1).min()
print(f"the least alike spectrum has a cosine of {worst:.4f} with the truth")
sys.exit(0 if worst > 0.99 else 1)
