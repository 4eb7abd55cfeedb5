"""Values in memory count as they would in a file."""

import fluomix
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

NM = np.arange(500.0, 600, 10)
PIXELS = np.random.default_rng(0).random((10, 4, 4))
SPECTRAL = {"axes": "emission,y,x", "emission_nm": NM}


@pytest.mark.parametrize("remark", [True, "checked", pd.array([True] * 9 + [None])])
def test_a_column_of_remarks_is_no_dye(remark):
    table = pd.DataFrame({"nm": NM, "dye": np.hanning(10), "ok": remark})
    assert fluomix.unmix(PIXELS, spectra=table, **SPECTRAL).names == ["dye"]


@pytest.mark.parametrize(
    ("spectra", "cause"),
    [(pd.DataFrame({"nm": NM, "dye": 1.0, "day": pd.Timestamp("2020-01-02")}), "2020-01-02"), ([], "one or more")],
)
def test_what_is_no_spectrum_is_refused(spectra, cause):
    with pytest.raises(ValueError, match=cause):
        fluomix.unmix(PIXELS, spectra=spectra, **SPECTRAL)


def test_numbers_may_be_text():
    options = SPECTRAL | {"emission_nm": [str(nm) for nm in NM], "memory": ".5GB"}
    result = fluomix.unmix(PIXELS, spectra=np.hanning(10), **options)
    assert_array_equal(result.coordinates["emission"], NM)
    assert result.summary["settings"]["memory"] == 500_000_000


def test_a_response_may_end_in_missing_values(artery):
    times, *curves = np.loadtxt(artery / "irf.csv", delimiter=",", skiprows=1).T
    response = xr.DataArray(curves[0], coords={"time": times})
    decays, options = np.load(artery / "data.npy")[:8, :8], {"axes": "y,x,time", "bands": 3, "dt_ns": 0.25}
    padded, cut = (fluomix.lifetime(decays, irf, **options) for irf in (response.where(times < 20), response[:80]))
    assert_array_equal(padded.lifetime, cut.lifetime)


def test_save_takes_no_other_keyword(tmp_path):
    with pytest.raises(TypeError, match="forse"):
        fluomix.unmix(PIXELS, spectra=np.hanning(10), **SPECTRAL).save(tmp_path / "model.json", forse=True)
