"""The result of `lifetime`."""

from collections.abc import Sequence
from typing import Any

from . import _native
from ._results import Mapped, Maps


class Lifetimes(Mapped):
    """The result of `lifetime`.

    Attributes:
        lifetime: A map for each band: the average lifetime in ns. NaN where a decay is too dim to have one.
        intensity: A map for each band: its share of the pixel's light.
        brightness: Each pixel's light in all bands.
        bands: Each band's `name`, `share` and `lifetime_ns` over the whole image.
    """

    _title, _command, _stacked = "Lifetimes", "lifetime", "band"

    def __init__(self, outcome: "_native.Outcome", sources: Sequence[Any]) -> None:
        super().__init__(outcome, sources, outcome["maps"][0], 0)
        self.bands: list[dict[str, Any]] = self.summary["bands"]
        self.names = [band["name"] for band in self.bands]
        self.lifetime: Maps = self._maps["lifetime"]
        self.intensity: Maps = self._maps["intensity"]
        self.brightness: Maps = self._maps["brightness"][0]

    def _headlines(self) -> dict[str, str]:
        return {band["name"]: f"{band['lifetime_ns']:.3f} ns" for band in self.bands if band["lifetime_ns"] is not None}

    def _page(self) -> str:
        return self._draw(self._headlines(), [], self.lifetime, "ns")

    def __repr__(self) -> str:
        return f"<fluomix.Lifetimes: {', '.join(self._headlines().values())}, lifetime {self.lifetime.shape}>"
