"""Draws a board."""

from functools import cache

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

_SIDE = 384
_GAP = 10
_BOARD = (30, 34, 46)
_SUPERSAMPLING = 3

Colour = tuple[int, ...]


def tile_colours(exponent: int) -> tuple[Colour, Colour]:
    """The face and the ink. Faces go from cool and dim to warm and bright."""
    if exponent == 0:
        return (44, 50, 66), (44, 50, 66)
    face = ImageColor.getrgb(
        f"hsl({(225 + 20 * exponent) % 360}, {min(30 + 7 * exponent, 85)}%, {min(36 + 2 * exponent, 58)}%)"
    )
    return face, (24, 26, 34) if np.dot(face, (0.3, 0.59, 0.11)) > 160 else (250, 250, 255)


def tile_text(exponent: int) -> str:
    return "" if exponent == 0 else str(2**exponent) if exponent < 20 else f"2^{exponent}"


def draw_board(board: np.ndarray) -> np.ndarray:
    pitch = (_SIDE - _GAP) // len(board)
    picture = np.full((_SIDE, _SIDE, 3), _BOARD, np.uint8)
    margin = (_SIDE + _GAP - pitch * len(board)) // 2
    for (row, column), exponent in np.ndenumerate(board):
        top, left, side = margin + row * pitch, margin + column * pitch, pitch - _GAP
        picture[top : top + side, left : left + side] = _tile(int(exponent), side)
    return picture


@cache
def _tile(exponent: int, side: int) -> np.ndarray:
    large, text, (face, ink) = side * _SUPERSAMPLING, tile_text(exponent), tile_colours(exponent)
    image = Image.new("RGB", (large, large), _BOARD)
    pen = ImageDraw.Draw(image)
    pen.rounded_rectangle((0, 0, large - 1, large - 1), large // 9, face)
    font = ImageFont.load_default(large * min(0.46, 1.45 / max(1, len(text))))
    pen.text((large / 2, large / 2), text, ink, font, "mm", stroke_width=large // 100)
    return np.asarray(image.reduce(_SUPERSAMPLING))
