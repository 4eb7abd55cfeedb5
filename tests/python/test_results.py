"""What a result can do."""

import html
import pickle
import re
from pathlib import Path

import fluomix
import numpy as np
import pytest
import tensorly
from command import ROOT
from numpy.testing import assert_array_equal
from trilinear import cosines, scene

AXES = ["excitation", "emission", "y", "x"]
TRUTH = scene()


def misfit(result, tensor):
    return np.linalg.norm(tensorly.cp_to_tensor(result.to_tensorly()) - tensor) / np.linalg.norm(tensor)


def test_the_factors_are_the_true_ones():
    result = fluomix.nncp(TRUTH.values, axes=AXES)
    assert result.rank == 3 and result.abundance.shape == (3, 30, 41) and result.axes == ("y", "x")
    assert cosines(TRUTH.emission, result.emission).max(axis=1).min() > 0.999
    assert not hasattr(result, "time")


@pytest.mark.parametrize(("order", "shape"), [((0, 1, 2, 3), (4, 20, -1)), ((3, 2, 1, 0), (-1, 20, 4))])
def test_the_tensorly_tensor_rebuilds_the_data_in_their_order(order, shape):
    values = TRUTH.values.transpose(order)
    result = fluomix.nncp(values, axes=[AXES[at] for at in order], rank=3)
    assert misfit(result, values.reshape(shape)) == pytest.approx(result.relative_error, rel=1e-3)


@pytest.mark.parametrize(("job", "shape"), [(fluomix.nncp, (1800, 3, -1)), (fluomix.nmf, (1800, -1))])
def test_the_tensorly_tensor_of_decays(artery, job, shape):
    values = np.load(artery / "data.npy")
    result = job(values, axes="y,x,time", bands=3, rank=3, baseline="off", saturation="off")
    assert misfit(result, values.reshape(shape)) == pytest.approx(result.relative_error, rel=1e-3)


def test_signatures_follow_the_engines_order_and_tensorly_the_inputs():
    values = TRUTH.values.transpose(1, 0, 2, 3)
    axes = "emission,excitation,y,x"
    result = fluomix.unmix(values, fluomix.nncp(values, axes=axes, rank=3), axes=axes)
    assert misfit(result, values.reshape(80, -1)) == pytest.approx(result.relative_error, rel=1e-3)


def test_a_notebook_shows_plots_and_maps_and_names_stay_text(artery):
    name = '<b onclick="x">&'
    spectra = dict(zip([name, "b", "c"], TRUTH.emission.T, strict=True))
    rows = np.moveaxis(TRUTH.values[:, :, 0], -1, 0)
    shown = [
        (fluomix.nncp(TRUTH.values, axes=AXES, rank=3), 2, 3),
        (fluomix.nncp(rows, axes="sample,excitation,emission", rank=3), 3, 0),
        (fluomix.lifetime(artery / "experiment.toml", artery / "irf.csv"), 0, 3),
        (fluomix.compare(np.random.default_rng(0).random((10, 6)), "ab" * 5), 1, 0),
        (fluomix.unmix(TRUTH.values[0], spectra=spectra, axes=AXES[1:]), 1, 3),
    ]
    for result, plots, maps in shown:
        page = html.unescape(re.fullmatch(r'<iframe [^>]*?srcdoc="([^"]*)" .*</iframe>', result._repr_html_())[1])
        assert page.count("<svg") >= plots and page.count("data:image/png") >= maps
        assert type(result).__name__ in repr(result)
    assert name not in page and name in html.unescape(page)


def test_warnings_are_issued_in_pythons_terms(cube):
    with pytest.warns(fluomix.FitWarning, match="raise max_passes=") as caught:
        result = fluomix.nncp(cube, axes=AXES, rank=3, solver="ao-admm", max_passes=1)
    assert [str(warning.message) for warning in caught] == result.warnings
    assert Path(caught[0].filename).name == "test_results.py"


@pytest.mark.parametrize("name", ["results", "model.json"])
def test_saving_replaces_nothing_unasked(tmp_path, name):
    result = fluomix.nncp(TRUTH.values, axes=AXES, rank=3)
    result.save(tmp_path / name)
    with pytest.raises(ValueError, match="force="):
        result.save(tmp_path / name)
    result.save(tmp_path / name, force=True)


def test_maps_are_not_saved_from_an_input_that_has_changed(tmp_path):
    values = TRUTH.values.copy()
    result = fluomix.nncp(values, axes=AXES, rank=3)
    values -= 1
    with pytest.raises(ValueError, match="has changed"):
        result.save(tmp_path / "results")


def test_a_pickled_result_keeps_its_maps_and_model(tmp_path):
    result = fluomix.nncp(TRUTH.values, axes=AXES, rank=3)
    copy = pickle.loads(pickle.dumps(result))
    assert_array_equal(copy.abundance, result.abundance)
    assert copy._repr_html_() == result._repr_html_()
    copy.save(tmp_path / "copy")
    assert (tmp_path / "copy" / "model.json").read_text() == result.to_json()
    result.save(tmp_path / "whole")
    with pytest.raises(ValueError, match="another model"):
        copy.save(tmp_path / "whole", force=True)


def test_the_first_example_in_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = (ROOT / "docs" / "python.md").read_text()
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
    assert (tmp_path / "results" / "report.html").exists()
