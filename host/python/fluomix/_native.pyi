from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Final, TypeAlias, TypedDict, final, type_check_only

from numpy.typing import NDArray

# Each keyword, with its values as text.
_Keywords: TypeAlias = Sequence[tuple[str, Sequence[str]]]
# C-contiguous values, and their layout as JSON.
_Given: TypeAlias = tuple[NDArray[Any], str]
_Source: TypeAlias = str | _Given

__all__ = [
    "VERSION",
    "Memory",
    "Saver",
    "clipping_level",
    "cohort_rank",
    "compare_curves",
    "compare_donors",
    "decay_sample",
    "fit_chunks",
    "invert_chunk",
    "lifetime",
    "merge_surveys",
    "nmf",
    "nncp",
    "nncp_recipe",
    "observed_cells",
    "page",
    "pass_chunk",
    "rank_trials",
    "read",
    "read_sample_sheet",
    "survey_chunk",
    "unmix",
    "unmix_recipe",
]

VERSION: Final[str]

@final
class Memory:
    @property
    def __array_interface__(self) -> dict[str, Any]: ...

@final
class Saver:
    def save(self, keywords: _Keywords) -> None: ...

@type_check_only
class Outcome(TypedDict):
    summary: str
    model: str | None
    maps: list[dict[str, Memory]]
    saver: Saver | None

def read(path: str, keywords: _Keywords) -> tuple[Memory, str]: ...
def nncp(source: _Source, keywords: _Keywords, with_maps: bool) -> Outcome: ...
def rank_trials(source: _Source, keywords: _Keywords) -> str: ...
def nmf(sources: Sequence[_Source], keywords: _Keywords) -> Outcome: ...
def unmix(source: _Source, keywords: _Keywords) -> Outcome: ...
def lifetime(source: _Source, keywords: _Keywords) -> Outcome: ...
def page(contents: str, maps: NDArray[Any] | None) -> str: ...
def read_sample_sheet(path: str, column: str | None) -> tuple[list[Path], list[str]]: ...
def cohort_rank(trials: str) -> int: ...
def compare_donors(design: str, keywords: _Keywords, fit_donors: Callable[[], str]) -> Outcome: ...
def compare_curves(path: str, group: str, columns: str | None, keywords: _Keywords) -> Outcome: ...
def nncp_recipe(stand_in: _Source, keywords: _Keywords, level: float | None) -> str: ...
def unmix_recipe(stand_in: _Source, keywords: _Keywords, level: float | None) -> str: ...
def decay_sample(pixels: int, cells: int) -> tuple[int, list[int]]: ...
def clipping_level(chunk: _Given) -> float | None: ...
def observed_cells(chunk: _Given, recipe: str) -> list[int]: ...
def survey_chunk(chunk: _Given, recipe: str, origin: Sequence[int], whole: Sequence[int], seed: int) -> bytes: ...
def merge_surveys(first: bytes, others: Sequence[bytes]) -> bytes: ...
def pass_chunk(chunk: _Given, recipe: str, request: bytes) -> Memory: ...
def fit_chunks(
    recipe: str, survey: bytes, keywords: _Keywords, run_pass: Callable[[bytes], NDArray[Any]]
) -> Outcome: ...
def invert_chunk(chunk: _Given, recipe: str, model: str, poisson: bool) -> tuple[dict[str, Memory], float, float]: ...
