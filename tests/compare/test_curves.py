"""`compare --curves`, against SciPy and published values."""

import itertools

import numpy as np
import pytest
from command import refusal, run, summary
from scipy import stats

GRID = np.array([420, 430, 445, 450, 470, 480, 500, 510, 515, 530, 560, 570, 600, 640, 700])
GROUPS = ["AMD"] * 10 + ["control"] * 5


@pytest.fixture
def compare(tmp_path):
    """Writes a table and tests it. Gives the one component's entry, or the refusal."""

    def call(header, rows, *options, refused=False, separator=","):
        lines = [separator.join(map(str, row)).replace("nan", "") for row in [header, *rows]]
        (tmp_path / "table.csv").write_text("\n".join(lines))
        arguments = ["compare", "--curves", tmp_path / "table.csv", "--group", "group", "--out", tmp_path / "out"]
        if refused:
            return refusal(*arguments, "--force", *options)
        run(*arguments, "--force", *options)
        (component,) = summary(tmp_path / "out")["components"]
        return component

    return call


def spectra(shift=0, gain=1, seed=0):
    """Rows of ten shifted or brighter spectra and five plain ones."""
    rng = np.random.default_rng(seed)
    diseased = np.array(GROUPS) == "AMD"
    peaks, heights = rng.normal(515 + shift * diseased, 2), rng.normal(1, 0.05, 15) * np.where(diseased, gain, 1)
    values = heights[:, None] * np.exp(-0.5 * ((GRID - peaks[:, None]) / 45) ** 2) + rng.normal(0, 0.002, (15, 15))
    return [[group, *curve] for group, curve in zip(GROUPS, values, strict=True)]


def single_values(samples):
    return ["group", "value"], [(group, value) for group, sample in enumerate(samples) for value in sample]


def scipy_test(samples, variant, resamples):
    method = stats.PermutationMethod(n_resamples=resamples, rng=0)
    return stats.anderson_ksamp(samples, variant=variant, method=method)


def test_the_example_of_scholz_and_stephens_gives_its_published_statistics(compare):
    # The smoothness of paper as four laboratories measured it, from Scholz and Stephens 1987.
    laboratories = [
        [38.7, 41.5, 43.8, 44.5, 45.5, 46.0, 47.7, 58.0],
        [39.2, 39.3, 39.7, 41.4, 41.8, 42.9, 43.3, 45.8],
        [34.0, 35.0, 39.0, 40.0, 43.0, 43.0, 44.0, 45.0],
        [34.0, 34.8, 34.8, 35.4, 37.2, 37.8, 41.2, 42.8],
    ]
    found = compare(*single_values(laboratories))
    assert found["statistic"] == pytest.approx(4.449262232403134, rel=1e-14, abs=0)
    assert found["statistic_midrank"] == pytest.approx(4.479780627135335, rel=1e-14, abs=0)
    assert found["p_value"] == pytest.approx(0.002, abs=1.5e-4)


def test_multiple_sclerosis_changes_the_tract_profile(data, tmp_path):
    run("compare", "--curves", data / "dti" / "derived_cca_visit1.csv", "--group", "case", "--out", tmp_path)
    (found,) = summary(tmp_path)["components"]
    assert found["p_value"] < 1e-4 and found["significant"]
    assert found["statistic"] == pytest.approx(24.16, rel=0.022)


@pytest.mark.parametrize("variant", ["midrank", "right"])
@pytest.mark.parametrize("levels", [3, 6, 10**6])
@pytest.mark.parametrize("sizes", [(2, 2), (4, 6), (10, 5), (3, 2, 3)])
def test_exact_p_values_equal_scipys(compare, sizes, levels, variant):
    rng = np.random.default_rng([levels, *sizes])
    samples = [rng.integers(0, levels, size) + group for group, size in enumerate(sizes)]
    expected = scipy_test(samples, variant, np.inf)
    found = compare(*single_values(samples), "--statistic", variant)
    assert found["exact"] and found["p_value"] == pytest.approx(expected.pvalue, rel=1e-14, abs=0)
    assert found["statistic_midrank" if variant == "midrank" else "statistic"] == pytest.approx(
        expected.statistic, abs=3e-14
    )


def test_drawn_p_values_agree_with_scipys_and_depend_only_on_the_seed(compare):
    rng = np.random.default_rng(1)
    samples = [rng.normal(0, 1, 20).round(1), rng.normal(0.4, 1, 25).round(1)]
    header, rows = single_values(samples)
    found = compare(header, rows, "--threads", 1)
    assert not found["exact"]
    assert found["p_value"] == pytest.approx(scipy_test(samples, "midrank", 3999).pvalue, abs=0.0055)
    assert compare(header, rows[::-1], "--threads", 2)["p_value"] == found["p_value"]
    assert compare(header, rows, "--seed", 1)["p_value"] != found["p_value"]


def test_the_p_value_is_bonferronis_over_the_scores_in_the_table(compare, tmp_path):
    found = compare(["group", *GRID], spectra(shift=-3))
    scores = np.genfromtxt(tmp_path / "out" / "principal_scores.csv", delimiter=",", skip_header=1)[:, 2:-1]
    p_values = [scipy_test([score[:10], score[10:]], "midrank", np.inf).pvalue for score in scores.T]
    assert len(p_values) == 2 and found["p_value"] == pytest.approx(2 * min(p_values), rel=1e-14)


@pytest.mark.parametrize("sizes", [(10, 5), (70, 60)])
def test_the_shifts_interval_is_what_the_mann_whitney_test_does_not_reject(compare, sizes):
    rng = np.random.default_rng(2)
    reference, group = (rng.normal(mean, 1, size) for mean, size in enumerate(sizes))
    (shift,) = compare(*single_values([reference, group]), "--permutations", 99)["shifts"]
    assert shift["estimate"] == pytest.approx(np.median(group[:, None] - reference), rel=1e-14)
    method = "exact" if sizes == (10, 5) else "asymptotic"
    for end, outward in [(shift["low"], -1e-9), (shift["high"], 1e-9)]:
        inside, outside = (stats.mannwhitneyu(group - end - by, reference, method=method) for by in (-outward, outward))
        assert outside.pvalue <= 0.05 < inside.pvalue


def test_a_shift_is_found_on_an_uneven_grid_with_gaps(compare):
    rows = spectra(shift=-12)
    for row, column in [(0, 1), (3, 8), (3, 9), (12, 15), (14, 5)]:
        rows[row][column] = np.nan
    found = compare(["group", *GRID], rows)
    (shift,) = found["shifts"]
    assert found["significant"] and (shift["group"], shift["reference"]) == ("AMD", "control")
    peaks = np.random.default_rng(0).normal([503] * 10 + [515] * 5, 2)
    assert shift["estimate"] == pytest.approx(np.median(peaks[:10, None] - peaks[10:]), abs=0.55)
    assert found["peak_nm"] == pytest.approx(peaks.mean(), abs=0.09)


def test_shape_only_ignores_brightness_but_not_a_shift(compare):
    header = ["group", *GRID]
    assert compare(header, spectra(gain=2))["significant"]
    plain, brighter = compare(header, spectra(), "--shape-only"), spectra()
    for row in brighter[:10]:
        row[1:] = [2 * value for value in row[1:]]
    assert compare(header, brighter, "--shape-only")["p_value"] == plain["p_value"] > 0.05
    assert compare(header, spectra(shift=-12, gain=2), "--shape-only")["significant"]


def test_order_spelling_scale_and_other_columns_change_nothing(compare):
    rows = spectra(shift=-3)
    expected = compare(["group", *GRID], rows)
    spellings = itertools.cycle([str.upper, str.lower, lambda name: f" {name} "])
    order = np.random.default_rng(0).permutation(15)
    messy = [[n, 60 + n, next(spellings)(rows[n][0]), *(1e6 * np.array(rows[n][:0:-1]))] for n in order]
    found = compare(["ID", "age", "Group", *(f"{nm} nm" for nm in GRID[::-1])], messy, separator=";")
    assert found["p_value"] == expected["p_value"] and found["peak_nm"] == pytest.approx(expected["peak_nm"], rel=1e-14)


def test_hopeless_tests_say_so(compare, tmp_path):
    assert compare(*single_values([[1, 2], [3, 4]]))["p_value"] == pytest.approx(1 / 3, rel=1e-14)
    assert "too small" in summary(tmp_path / "out")["warnings"][0]
    assert compare(*single_values([[1, 1], [1, 1]]))["p_value"] == 1
    assert "the same" in summary(tmp_path / "out")["warnings"][0]


def test_group_names_stay_text(compare, tmp_path):
    compare(["group", "value"], [("<script>", 1), ("<script>", 2), ("=1+1", 3), ("=1+1", 4)])
    assert "<script" not in (tmp_path / "out" / "report.html").read_text()
    assert ",'=1+1," in (tmp_path / "out" / "curves.csv").read_text()


FOUR = [["a", 1, 2, 3, 4], ["a", 2, 3, 4, 6], ["b", 1, 5, 3, 2], ["b", 4, 4, 1, 0]]


@pytest.mark.parametrize(
    ("header", "rows", "cause"),
    [
        ("group 1 2 3 4", FOUR[:2], "only one group"),
        ("group 1 2 3 4", FOUR[:3], '"b" has only one member'),
        ("kind 1 2 3 4", FOUR, "no column is named group"),
        ("group 1 2 2 4", FOUR, "lie at 2"),
        ("group left1 left2 right1 right2", FOUR, "--columns"),
        ("group id wavelength value error", FOUR, "a row for each curve"),
        ("group id age weight value", FOUR, "--columns"),
        ("group 1 2 3 4", [*FOUR, ["b", 1, "nan", "nan", "nan"]], "line 6 lacks 3"),
        ("group 1 2 3 4", [*FOUR, ["b", 1, "high", 2, 3]], "is not a number"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(compare, tmp_path, header, rows, cause):
    message = compare(header.split(), rows, refused=True)
    assert cause in message and "table.csv" in message and not (tmp_path / "out").exists()
