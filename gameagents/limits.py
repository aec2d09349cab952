"""Bounds for settings, declared in their annotations: `size: Annotated[int, Range(2, 8)] = 4`."""

import math
from dataclasses import dataclass
from typing import Annotated

__all__ = ["Count", "Fraction", "Natural", "NonNegative", "Positive", "Range", "Width"]


@dataclass(frozen=True)
class Range:
    """Both ends are allowed, unless `open_low` excludes the lower."""

    low: float = -math.inf
    high: float = math.inf
    open_low: bool = False

    def __contains__(self, value: float) -> bool:
        return (self.low < value if self.open_low else self.low <= value) and value <= self.high

    def __str__(self) -> str:
        lower = f"{'above' if self.open_low else 'at least'} {self.low:,}"
        return lower if self.high == math.inf else f"{lower} and at most {self.high:,}"


_MOST = 1e38  # torch refuses factors that float32 cannot hold
Count = Annotated[int, Range(1)]
Natural = Annotated[int, Range(0)]
Positive = Annotated[float, Range(0, _MOST, open_low=True)]
NonNegative = Annotated[float, Range(0, _MOST)]
Fraction = Annotated[float, Range(0, 1)]
Width = Annotated[int, Range(1, 8192)]
