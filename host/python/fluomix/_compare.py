"""Tests between groups of donors, or of curves."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import _keywords, _native
from ._data import Data, FilePath, is_path, real_numbers
from ._jobs import as_chunked, prepare
from ._options import engine_call, job_keywords, write_table
from ._results import Curves, Result

T = TypeVar("T")

DONOR_FIELDS = ("relative_error", "corcondia", "converged", "full_passes", "warnings")


class Comparison(Result):
    """The result of `compare`. A table of curves counts as one component.

    Attributes:
        components: Each one's test, as in summary.json: `peak_nm`, `p_value`, `significant`, `shifts` and more.
        p_values: Each component's p-value, adjusted for their number.
        curves: The tested curves: components by members by positions.
        positions: The wavelengths or other coordinates of the curves.
        groups: Each member's group.
    """

    _title = "Comparison"

    def __init__(self, outcome: "_native.Outcome") -> None:
        super().__init__(outcome)
        self.components: list[dict[str, Any]] = self.summary["components"]
        self.p_values: Curves = np.array([component["p_value"] for component in self.components])
        self.curves: Curves = np.array(self.summary.pop("curves"), float)
        self.positions: Curves = np.array(self.summary.pop("positions"))
        self.groups: list[str] = self.summary.pop("groups")
        self._report: str = self.summary.pop("page")

    def _page(self) -> str:
        return self._report

    def __repr__(self) -> str:
        return f"<fluomix.Comparison: {len(self.groups)} members, p = {', '.join(f'{p:.3g}' for p in self.p_values)}>"


def compare(
    donors: Iterable[Data] | Mapping[str, Data] | FilePath | None = None,
    groups: Iterable[object] | None = None,
    *,
    curves: Data | None = None,
    positions: ArrayLike | None = None,
    group: str | None = None,
    columns: str | None = None,
    **options: Unpack[_keywords.Compare],
) -> Comparison:
    """Tests whether spectra differ between groups. Donors are decomposed one after another, at one rank.

    Args:
        donors: An array or path for each donor, in a list or by name; or the path of a sample sheet.
        groups: The group of each donor or curve. A sheet or table has its own.
        curves: In the place of donors: an array with a row for each curve, or the path of such a table.
        positions: The coordinate of each column of that array. Columns count from 0 without it.
        group: The column of a sheet or table that holds the groups.
        columns: Takes only the table's columns whose names start with this.
        options: The other flags of `fluomix compare`.
    """
    if curves is None and isinstance(donors, np.ndarray) and donors.ndim == 2:
        donors, curves = None, donors
    if (donors is None) == (curves is None):
        raise ValueError("give either donors or curves=")
    if (groups is None) != is_path(donors if curves is None else curves):
        raise ValueError("arrays need groups=, with a label each; a sheet or table names its column with group=")
    labels = [] if groups is None else [_label(label) for label in groups]
    with engine_call() as folder:
        if curves is None:
            outcome = _compare_donors(donors, labels, group, options, folder)
        elif is_path(curves):
            keywords = job_keywords(options, folder)
            outcome = _native.compare_curves(os.fspath(curves), group or "group", columns, keywords)
        else:
            table = _write_curves(folder / "curves.csv", curves, positions, labels)
            outcome = _native.compare_curves(table, "group", None, job_keywords(options, folder))
    result = Comparison(outcome)
    result._warn()
    return result


def _label(label: object) -> str:
    text = " ".join(str(label).split())
    if label is None or text in ("", "nan", "<NA>"):
        raise ValueError("groups= lacks a label; give one for each member")
    return text


def _write_curves(path: Path, curves: Any, positions: Any, labels: list[str]) -> str:
    values = real_numbers(curves)
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2 or len(values) != len(labels):
        raise ValueError(f"curves= has shape {values.shape}; give a row for each of the {len(labels)} labels")
    grid = np.arange(values.shape[1]) if positions is None else real_numbers(positions)
    if grid.shape != values.shape[1:] or not np.isfinite(grid).all():
        raise ValueError(f"positions= needs a finite number for each of the curves' {values.shape[1]} columns")
    rows = [[at, label, *curve] for at, (label, curve) in enumerate(zip(labels, values.tolist(), strict=True))]
    return write_table(path, ["id", "group", *grid.tolist()], rows)


def _compare_donors(
    donors: Any, labels: list[str], column: str | None, options: Mapping[str, Any], folder: Path
) -> "_native.Outcome":
    if is_path(donors):
        donors, labels = _native.read_sample_sheet(os.fspath(donors), column)
    if isinstance(donors, Mapping):
        members = [(str(name), donor) for name, donor in donors.items()]
    else:
        members = [(os.fspath(d) if is_path(d) else f"donor {at}", d) for at, d in enumerate(donors)]
    if len(members) != len(labels):
        raise ValueError(f"there are {len(members)} donors, but groups= has {len(labels)} labels")
    for name in options.keys() & _keywords.References.__optional_keys__:
        raise TypeError(f"unexpected keyword argument '{name}'")

    # As in a sample sheet, letter case makes no new group.
    folded = list(dict.fromkeys(label.lower() for label in labels))
    indices = [folded.index(label.lower()) for label in labels]
    groups = [labels[indices.index(index)] for index in range(len(folded))]
    design = {"names": [name for name, _ in members], "groups": groups, "indices": indices}
    tested = _keywords.Test.__optional_keys__
    test = {name: value for name, value in options.items() if name in tested | _keywords.General.__optional_keys__}
    solver = {name: value for name, value in options.items() if name not in tested}

    def each(work: Callable[[Any, Mapping[str, Any], Path], T]) -> list[T]:
        done = []
        for name, donor in members:
            try:
                done.append(work(donor, solver, folder))
            except ValueError as error:
                raise ValueError(f"{name}: {str(error).removeprefix(f'{name}: ')}") from None
        return done

    def fit_all() -> str:
        trials = each(_try_ranks) if solver.get("rank") is None or str(solver["rank"]).lower() == "auto" else []
        if trials:
            solver["rank"] = _native.cohort_rank(json.dumps(trials))
        return json.dumps([each(_fit), trials])

    return _native.compare_donors(json.dumps(design), job_keywords(test, folder), fit_all)


def _decompose(donor: Any, options: Mapping[str, Any], folder: Path) -> "_native.Outcome":
    if chunked := as_chunked(donor, options):
        from . import _dask

        return _dask.nncp(chunked, options, folder)[0]
    (source,), keywords = prepare([donor], options, folder)
    return _native.nncp(source, keywords, False)


def _try_ranks(donor: Any, options: Mapping[str, Any], folder: Path) -> Any:
    if as_chunked(donor, options):
        return json.loads(_decompose(donor, options, folder)["summary"])["rank_trials"]
    (source,), keywords = prepare([donor], options, folder)
    return json.loads(_native.rank_trials(source, keywords))


def _fit(donor: Any, options: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    outcome = _decompose(donor, options, folder)
    summary = json.loads(outcome["summary"])
    return {"model": json.loads(str(outcome["model"]))} | {field: summary[field] for field in DONOR_FIELDS}
