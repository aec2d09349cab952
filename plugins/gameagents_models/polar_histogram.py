"""Counts a board's cells by direction and distance from the player: in plain torch, and compiled."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gameagents.compiling import cached_kernel
from gameagents.specs import Layers

_SCALAR_LEVELS = 5  # 0, and four equal ranges
_MOST_CATEGORIES = 20
_EVERYWHERE = -1


class PolarBins(NamedTuple):
    within: int
    area: tuple[int, int, int, int]
    """The cells that count: the first column and row, and those just past the last."""
    directions: int
    rings: int
    levels: int
    """Of all the counted layers together."""
    bins: np.ndarray
    """For every offset that a cell can have from the centre: direction * rings + ring."""
    layers: np.ndarray
    firsts: np.ndarray
    tops: np.ndarray
    factors: np.ndarray
    """For each counted layer: a value's level is first + min(ceil(value * factor), top)."""


def polar_bins(
    board: Layers,
    within: int | None,
    directions: int,
    rings: Sequence[float],
    area: tuple[int, int, int, int] | None = None,
) -> PolarBins:
    y, x = np.ogrid[1 - board.height : board.height, 1 - board.width : board.width]
    direction = np.rint(np.arctan2(y, x) * directions / (2 * math.pi)).astype(np.int64) % directions
    layers = {index: layer for index, layer in enumerate(board.features) if index != within}
    counts = np.array(
        [
            min(layer.scale, _MOST_CATEGORIES) if layer.categorical else _SCALAR_LEVELS
            for layer in layers.values()
        ],
        np.int64,
    )
    factors = [1 if layer.categorical else (_SCALAR_LEVELS - 1) / layer.scale for layer in layers.values()]
    return PolarBins(
        within=_EVERYWHERE if within is None else within,
        area=area or (0, 0, board.width, board.height),
        directions=directions,
        rings=len(rings) + 1,
        levels=int(counts.sum()),
        bins=direction * (len(rings) + 1) + np.searchsorted(sorted(rings), np.hypot(y, x)),
        layers=np.array(list(layers), np.int64),
        firsts=counts.cumsum() - counts,
        tops=counts - 1,
        factors=np.array(factors, np.float32),
    )


def polar_histogram(board: Tensor, centres: Tensor, polar: PolarBins) -> Tensor:
    """log(1 + count), [batch, direction, ring * level]. `centres` are whole x and y, [batch, 2]."""
    height, width = board.shape[2:]
    bins, firsts, tops, factors = (
        torch.from_numpy(values).to(board.device)
        for values in (polar.bins, polar.firsts, polar.tops, polar.factors)
    )
    cells = board.flatten(2).float()
    numbers = torch.arange(height * width, device=board.device)
    places = torch.stack([numbers % width, numbers // width])
    x, y = (places - centres[:, :, None]).unbind(1)
    levels = (
        (cells[:, polar.layers.tolist()] * factors[:, None]).ceil().long().clamp(min=0).minimum(tops[:, None])
    )
    slots = bins[y + height - 1, x + width - 1][:, None] * polar.levels + firsts[:, None] + levels
    left, top, right, bottom = polar.area
    inside = (left <= places[0]) & (places[0] < right) & (top <= places[1]) & (places[1] < bottom)
    counted = inside.float().expand_as(cells[:, :1])
    if polar.within != _EVERYWHERE:
        counted = counted * (cells[:, polar.within, None] != 0)
    counts = cells.new_zeros(board.shape[0], polar.directions * polar.rings * polar.levels)
    counts = counts.scatter_add(1, slots.flatten(1), counted.expand_as(slots).flatten(1))
    return counts.log1p().unflatten(1, (polar.directions, -1))


def compiled_histogram(board: Tensor, centres: Tensor, polar: PolarBins) -> Tensor:
    """Equal to `polar_histogram`, for the CPU."""
    counts = _histogram(board.float().contiguous().numpy(), centres.numpy(), polar)
    return torch.from_numpy(counts).unflatten(1, (polar.directions, -1))


@cached_kernel(error_model="numpy")
def _histogram(board: np.ndarray, centres: np.ndarray, polar: PolarBins) -> np.ndarray:
    games, _, height, width = board.shape
    bins, layers, firsts, tops, factors = polar.bins, polar.layers, polar.firsts, polar.tops, polar.factors
    tally = np.zeros(polar.directions * polar.rings * polar.levels, np.uint32)
    counts = np.empty((games, len(tally)), np.float32)
    logarithms = np.empty(height * width + 1, np.float32)
    for count in range(len(logarithms)):
        logarithms[count] = math.log1p(count)
    for game in range(games):
        left, top = width - 1 - centres[game, 0], height - 1 - centres[game, 1]
        for y in range(polar.area[1], polar.area[3]):
            for x in range(polar.area[0], polar.area[2]):
                if polar.within == _EVERYWHERE or board[game, polar.within, y, x] != 0:
                    first = bins[top + y, left + x] * polar.levels
                    for layer in range(len(layers)):
                        value = np.float32(board[game, np.uint64(layers[layer]), y, x]) * factors[layer]
                        level = min(max(int(np.ceil(value)), 0), tops[layer])
                        tally[np.uint64(first + firsts[layer] + level)] += 1
        for slot in range(len(tally)):
            counts[game, slot], tally[slot] = logarithms[tally[slot]], 0
    return counts
