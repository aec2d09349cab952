"""Lays out learning curves. `figure` turns the coordinates into SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

WIDTH, HEIGHT = 560, 320
LEFT, RIGHT, TOP, BOTTOM = 56, 544, 12, 276
_GRID_POINTS = 150

Curve = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Band:
    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Chart:
    x_label: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    series: list[tuple[int, str, str]]
    """The index of the group, and the points of its line and of its band."""
    levels: list[tuple[float, str]]
    changes: list[tuple[int, float]]
    """The index of a group, and where one of its stages begins."""


def band_of(curves: Sequence[Curve]) -> Band | None:
    """The mean and the extremes of several runs, from where all have a value.

    A run that has ended keeps its last value, or the mean would jump to that of the others.
    """
    curves = [(x, y) for x, y in curves if len(x)]
    if not curves:
        return None
    start, end = max(x[0] for x, _ in curves), max(x[-1] for x, _ in curves)
    grid = np.linspace(start, end, _GRID_POINTS)
    values = np.array([np.interp(grid, x, y) for x, y in curves])
    return Band(grid, values.mean(0), values.min(0), values.max(0))


def lay_out(
    bands: Mapping[int, Band],
    x_label: str,
    references: Mapping[str, float],
    changes: Mapping[int, Sequence[float]],
) -> Chart:
    low = min(band.low.min() for band in bands.values())
    high = max(band.high.max() for band in bands.values())
    # A reference far above the curves would flatten them. The table still has it.
    near = {name: score for name, score in references.items() if abs(score - (low + high) / 2) <= high - low}
    y_ticks = _ticks(min(low, *near.values(), low), max(high, *near.values(), high))
    x_ticks = _ticks(0, max(band.x[-1] for band in bands.values()))

    def across(x: np.ndarray) -> np.ndarray:
        return np.interp(x, x_ticks[[0, -1]], [LEFT, RIGHT]).round(1)

    def down(y: Any) -> Any:
        return np.interp(y, y_ticks[[0, -1]], [BOTTOM, TOP]).round(1)

    def points(x: np.ndarray, y: np.ndarray) -> str:
        return " ".join(f"{a},{b}" for a, b in zip(across(x), down(y), strict=True))

    series = []
    for index, b in bands.items():
        line = points(np.r_[b.x[0], b.x], np.r_[b.mean[0], b.mean])
        series.append((index, line, points(np.r_[b.x, b.x[::-1]], np.r_[b.low, b.high[::-1]])))
    levels: list[tuple[float, str]] = []
    for label, score in near.items():
        if all(abs(down(score) - y) > 14 for y, _ in levels):  # pixels, so that labels do not overlap
            levels.append((float(down(score)), label))
    x_labels = list(zip(across(x_ticks).tolist(), map(_short, x_ticks), strict=True))
    y_labels = list(zip(down(y_ticks).tolist(), map(_short, y_ticks), strict=True))
    starts = [(index, x) for index, places in changes.items() for x in across(np.array(places)).tolist()]
    return Chart(x_label, x_labels, y_labels, series, levels, starts)


def _ticks(low: float, high: float) -> np.ndarray:
    """About six round numbers that span the range."""
    if math.isclose(low, high):
        low, high = low - max(1, abs(low) / 10), high + max(1, abs(high) / 10)
    magnitude = 10 ** math.floor(math.log10((high - low) / 6))
    step = next(factor * magnitude for factor in (1, 2, 5, 10, 20) if factor * magnitude * 7 >= high - low)
    return np.arange(math.floor(low / step), math.ceil(high / step) + 1) * step


def _short(number: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e4, "k")):
        if abs(number) >= size:
            return f"{number / (1e3 if letter == 'k' else size):g}{letter}"
    return f"{number:,g}"
