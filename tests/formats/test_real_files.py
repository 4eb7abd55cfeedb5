"""Every real image and array reads as an independent reader gives it."""

import czifile
import h5py
import numpy as np
import ptufile
import pytest
import scipy.io
import sdtfile
import spectral
import tifffile
from formats.reading import assert_reads, info, values


def files(data, *patterns):
    found = [path for pattern in patterns for path in sorted(data.rglob(pattern))]
    assert found
    return found


def test_tiff_and_lsm_match_tifffile(data):
    for path in files(data, "*.tif", "*.tiff", "*.lsm"):
        assert_reads(path, tifffile.imread(path))


@pytest.mark.parametrize(
    ("name", "axes"),
    [
        ("formats/tiff/2ch_ij.tif", "frame,emission,y,x"),
        ("formats/tiff/multi-channel.ome.tif", "emission,y,x"),
        ("formats/tiff/BigTIFFMotorola.tif", "y,x,emission"),
        ("formats/tiff/int16.tif", "y,x"),
        ("formats/envi/toy.hdr", "y,x,emission"),
        ("formats/czi/RGB-multichannel.czi", "emission,y,x,?"),
        ("formats/npy/f-order.npy", "?,?,?"),
        ("sdt_skala/Tcells-002.sdt", "y,x,time"),
        ("sdt_curves/140507p.sdt", "sample,time"),
        ("ptu_beads_2ch/beads.ptu", "y,x,emission,time"),
        ("leica_3dye_multiexc", "emission,y,x"),
    ],
)
def test_axes_are_those_that_the_file_states(data, name, axes):
    assert ",".join(info(data / name)["axes"]) == axes


def test_lsm_gives_band_centres_and_pixel_size(data):
    path = data / "lsm_5dye" / "mixture.lsm"
    described = info(path)
    np.testing.assert_allclose(described["emission_nm"], np.arange(423, 700, 10), atol=0.25)
    with tifffile.TiffFile(path) as tiff:
        assert described["x_um"] == pytest.approx(tiff.lsm_metadata["VoxelSizeX"] * 1e6, rel=2e-14)


def test_czi_matches_czifile(data):
    for path in files(data, "*.czi"):
        assert_reads(path, czifile.imread(path).squeeze())


def test_envi_matches_spectral_by_either_file(data):
    for header in files(data, "*.hdr"):
        (cube,) = set(header.parent.glob(header.stem + ".*")) - {header}
        expected = np.array(spectral.envi.open(header, cube).open_memmap(interleave="bip"))
        assert_reads(header, expected)
        assert_reads(cube, expected)


def test_npy_and_npz_match_numpy(data):
    for path in files(data, "*.npy"):
        assert_reads(path, np.load(path))
    for path in files(data, "*.npz"):
        for name, expected in np.load(path).items():
            assert_reads(path, expected, "--var", name)


def test_mat_v5_matches_scipy(data):
    checked = 0
    for path in files(data, "*.mat"):
        if not h5py.is_hdf5(path):
            for name, expected in scipy.io.loadmat(path).items():
                if not name.startswith("__") and expected.dtype.kind in "uif":
                    assert_reads(path, expected, "--var", name)
                    checked += 1
    assert checked >= 11


def test_wavelengths_can_come_from_other_variables(data):
    options = ["--axes", "sample,emission,excitation", "--emission-nm", "EmAx", "--excitation-nm", "ExAx"]
    described = info(data / "amino" / "claus.mat", *options)
    assert described["emission_nm"] == list(range(250, 451))
    assert described["excitation_nm"] == list(range(240, 301))


def test_hdf5_matches_h5py(data):
    for path in files(data, "*.hdf5"):
        with h5py.File(path) as file:
            names = []
            file.visit(names.append)
            for name in names:
                if isinstance(file[name], h5py.Dataset):
                    assert_reads(path, file[name][()], "--var", name)


@pytest.mark.parametrize(
    ("file", "name"),
    [("v73_testfile14.mat", "data")]
    + [("v73_testfile1.mat", f"data/arr_{kind}") for kind in ("bool", "char", "double", "float")],
)
def test_mat_v73_has_matlab_axis_order(data, file, name):
    path = data / "formats" / "mat" / file
    with h5py.File(path) as opened:
        for spelling in (name, name.replace("/", ".")):
            assert_reads(path, opened[name][()].T, "--var", spelling)


def test_mat_v73_cells_are_numbered_from_one(data):
    path = data / "formats" / "mat" / "v73_testfile1.mat"
    with h5py.File(path) as opened:
        assert_reads(path, opened[opened["data/cell_"][0, 0]][()].T, "--var", "data.cell_{1}")


def test_sdt_matches_sdtfile_bin_for_bin(data):
    for path in files(data, "*.sdt"):
        with sdtfile.SdtFile(path) as sdt:
            for index, (expected, times) in enumerate(zip(sdt.data, sdt.times, strict=True)):
                assert_reads(path, expected, "--block", index)
                assert info(path, "--block", index)["dt_ns"] == pytest.approx(times[1] * 1e9, rel=2e-7)


def test_sdt_photons_match_the_vendor_export(data):
    folder = data / "sdt_skala"
    np.testing.assert_array_equal(values(folder / "Tcells-002.sdt").sum(-1), values(folder / "Tcells-002_photons.asc"))


def test_ptu_matches_ptufile_bin_for_bin(data):
    for path in files(data, "*.ptu"):
        with ptufile.PtuFile(path) as ptu:
            # ptufile ends at the last bin with a photon, and we at the end of the laser period.
            expected = ptu[:].squeeze()
            bins = int(np.ceil(ptu.global_resolution / ptu.tcspc_resolution))
            assert_reads(path, np.pad(expected, [(0, 0)] * (expected.ndim - 1) + [(0, bins - expected.shape[-1])]))
            described = info(path)
            assert described["dt_ns"] == pytest.approx(ptu.tcspc_resolution * 1e9, rel=1e-14)
            assert described["x_um"] == ptu.tags["ImgHdr_PixResol"]


def test_text_arrays_match_numpy(data):
    for path in files(data, "*.asc", "*.emn", "irf.csv"):
        assert_reads(path, np.loadtxt(path))
    for path in files(data / "spectra_dyes", "*.csv"):
        header = [line.startswith("wavelength") for line in path.read_text().splitlines()].index(True)
        assert_reads(path, np.loadtxt(path, delimiter=",", skiprows=header + 1))
    for path in files(data, "derived_*.csv"):
        assert_reads(path, np.genfromtxt(path, delimiter=",", skip_header=1))
    for path in files(data, "Hoechst_*.csv"):
        assert_reads(path, np.genfromtxt(path, delimiter=","))


def test_an_experiment_file_is_described_and_converted(data):
    path = data / "leica_3dye_multiexc" / "experiment.toml"
    described, cube = info(path), values(path)
    assert described["excitation_nm"] == [488, 514, 561]
    assert list(cube.shape) == described["shape"]
    assert np.isnan(cube).sum() == described["missing"] == 9 * 512 * 512
    planes = np.array([tifffile.imread(file) for file in files(path.parent, "*.tif")])
    assert np.nansum(cube, dtype=np.float64) == planes.sum()
    assert described["saturated"] == (planes == 255).sum()
