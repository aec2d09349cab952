"""Draws boards of characters."""

import colorsys
from collections.abc import Mapping, Sequence

import numpy as np

Colour = tuple[int, ...]
BACKGROUND = (14, 16, 28)
CELL = 12
_GOLDEN_RATIO = 0.618034  # spreads the hues of neighbouring characters


def default_colour(character: str) -> Colour:
    if character == " ":
        return BACKGROUND
    return tuple(
        round(255 * part) for part in colorsys.hsv_to_rgb(ord(character) * _GOLDEN_RATIO % 1, 0.6, 0.9)
    )


def draw_cells(
    board: np.ndarray, colours: Sequence[Colour], shapes: Mapping[int, str] | None = None
) -> np.ndarray:
    """Each cell is a square of its colour, or a shape: 6 words of 6 characters, '#' for a lit dot."""
    tiles = np.empty((len(colours), CELL, CELL, 3), np.uint8)
    tiles[:] = np.array(colours)[:, None, None]
    for code, shape in (shapes or {}).items():
        dots = np.array([list(word) for word in shape.split()]) != "#"
        tiles[code, dots.repeat(CELL // 6, 0).repeat(CELL // 6, 1)] = BACKGROUND
    return tiles[board].swapaxes(1, 2).reshape(CELL * board.shape[0], CELL * board.shape[1], 3)
