"""From keywords to the command's flags, and from its messages back to keywords.

A flag that names a file also takes an array here. Such arrays are small, and reach the engine through a temporary
file, so that they meet the same readers and checks.
"""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ._axes import PIXEL_AXES, split_names
from ._data import Labelled, is_instance, is_path, real_numbers

Keywords = list[tuple[str, list[str]]]

SAVE_OPTIONS = ("out", "force", "regions")
FLAG = re.compile(r"(?<![^\s'(`])--([a-z]+(?:-[a-z]+)*)(?: <[^>]*>)?")


def in_keywords(message: str) -> str:
    """Writes `--max-passes` as `max_passes=`."""
    return FLAG.sub(lambda flag: flag[1].replace("-", "_") + "=", message).replace("= ao-admm", '="ao-admm"')


@contextmanager
def engine_call() -> Iterator[Path]:
    """Gives a folder for the call's small files, and puts its refusals in Python's terms."""
    with TemporaryDirectory(prefix="fluomix-") as folder:
        try:
            yield Path(folder)
        except ValueError as error:
            if error.args and isinstance(error.args[0], str):
                message = re.sub(re.escape(folder + os.sep) + r"(\w+)\.\w+", r"\1=", error.args[0])
                error.args = (in_keywords(message), *error.args[1:])
            raise


def job_keywords(options: Mapping[str, Any], folder: Path) -> Keywords:
    for name in SAVE_OPTIONS:
        if name in options:
            raise TypeError(f"unexpected keyword argument '{name}'; the result's save() writes the files")
    return keywords(options, folder)


def keywords(options: Mapping[str, Any], folder: Path) -> Keywords:
    return [(name, [] if value is None else _texts(name, value, folder)) for name, value in options.items()]


def _texts(name: str, value: Any, folder: Path) -> list[str]:
    if name == "axes":
        return [",".join(split_names(value))]
    if is_path(value):
        return [os.fspath(value)]
    if name in ("spectra", "known"):
        if isinstance(value, list | tuple) and all(map(is_path, value)):
            return [os.fspath(path) for path in value]
        return [_write_spectra(folder / f"{name}.csv", value)]
    if name == "model":
        if not hasattr(value, "to_json"):
            raise TypeError("model= takes the path of a model.json, or a result of nncp, nmf or unmix")
        (folder / "model.json").write_text(value.to_json(), encoding="utf-8")
        return [str(folder / "model.json")]
    if name == "irf":
        return [_write_response(folder, Labelled.of(value, {}))]
    if np.ndim(value) == 0:
        return [str(np.asarray(value).item())]
    if name in ("dark", "flat", "mask", "regions"):
        return [_write_array(folder / f"{name}.npy", value)]
    return [",".join(map(str, np.ravel(value).tolist()))]


def write_table(path: Path, header: Iterable[Any], rows: Iterable[Sequence[Any]]) -> str:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return str(path)


def _write_array(path: Path, values: Any) -> str:
    np.save(path, real_numbers(values))
    return str(path)


def _write_spectra(path: Path, spectra: Any) -> str:
    if is_instance(spectra, "pandas", "DataFrame"):
        spectra.to_csv(path, index=not is_instance(spectra.index, "pandas", "RangeIndex"), index_label="wavelength")
        return str(path)
    if not isinstance(spectra, Mapping):
        columns = np.atleast_2d(real_numbers(spectra).T)
        spectra = {f"spectrum {number}": column for number, column in enumerate(columns, 1)}
    curves = [real_numbers(curve) for curve in spectra.values()]
    if len({curve.shape for curve in curves}) != 1 or curves[0].ndim != 1:
        raise ValueError(f"{path.stem}= needs one or more spectra, each with one value for each band")
    # Row numbers in the place of wavelengths keep a rising spectrum from being taken for them.
    rows = np.column_stack([np.arange(len(curves[0])), *curves]).tolist()
    return write_table(path, ["wavelength", *spectra], rows)


def _write_response(folder: Path, response: Labelled) -> str:
    kinds = [axis.kind for axis in response.labels.axes]
    times = response.labels.axes[kinds.index("time")].coordinates() if "time" in kinds else None
    if times is None:
        return _write_array(folder / "irf.npy", response.values)
    places = tuple(at for at, kind in enumerate(kinds) if kind in PIXEL_AXES)
    summed = real_numbers(response.values).sum(places, dtype=float, keepdims=True)
    curves = np.moveaxis(summed, kinds.index("time"), 0).reshape(times.size, -1)
    header = ["time_ns", *(f"band {number + 1}" for number in range(curves.shape[1]))]
    return write_table(folder / "irf.csv", header, np.column_stack([times, curves]).tolist())
