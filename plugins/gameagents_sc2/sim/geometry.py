"""Between world points and pixels. Rows run down, and the world's y runs up."""

import math

import numpy as np

from gameagents_sc2.scenario import CAMERA_WIDTH, Box
from gameagents_sc2.sim.jit import compiled, inlined
from gameagents_sc2.sim.state import MAP_SIZE, PICKUP, VIEW, WORKER, Game, Record, Unit

_WHOLE_MAP = Box((0, MAP_SIZE), (0, MAP_SIZE))


def make_view(
    screen: tuple[int, int],
    minimap: tuple[int, int],
    camera_width: float = CAMERA_WIDTH,
    minimap_area: Box = _WHOLE_MAP,
) -> Record:
    """Sizes are (width, height). The minimap's longer side fills its picture, from the top left."""
    view = np.zeros(1, VIEW)[0]
    view["screen"] = (*screen, screen[0] / camera_width, screen[0] / camera_width, 0, 0, True)
    (left, right), (bottom, top) = minimap_area.x, minimap_area.y
    side = max(right - left, top - bottom)
    view["minimap"] = (*minimap, minimap[0] / side, minimap[1] / side, left + side / 2, top - side / 2, False)
    return view


@inlined
def _centre(game: Game, frame: Record) -> tuple[float, float]:
    if frame.follows_camera:
        return game.status.camera_x, game.status.camera_y
    return frame.centre_x, frame.centre_y


@compiled
def to_world(game: Game, frame: Record, column: int, row: int) -> tuple[float, float]:
    """The centre of a pixel."""
    x, y = _centre(game, frame)
    return x + (column + 0.5 - frame.width / 2) / frame.x_scale, y - (
        row + 0.5 - frame.height / 2
    ) / frame.y_scale


@inlined
def to_image(game: Game, frame: Record, unit: Unit) -> tuple[float, float]:
    """Where a unit stands, in pixels. It rounds as pysc2 does with the protocol's single precision."""
    x, y = _centre(game, frame)
    return (
        (np.float64(np.float32(unit.x)) - x) * frame.x_scale + frame.width / 2,
        (y - np.float64(np.float32(unit.y))) * frame.y_scale + frame.height / 2,
    )


@inlined
def is_inside(frame: Record, x: float, y: float) -> bool:
    return 0 <= x < frame.width and 0 <= y < frame.height


@inlined
def disc_columns(frame: Record, x: float, y: float, radius: float, row: int) -> tuple[int, int]:
    """The first and last pixel of a row whose centre lies in a disc at (x, y) in the image.

    However small the disc is, it has the pixel that it stands in.
    """
    first, last = 0, -1
    squared = radius * radius - ((row + 0.5 - y) / frame.y_scale) ** 2
    if squared >= 0:
        reach = math.sqrt(squared) * frame.x_scale
        first, last = math.ceil(x - reach - 0.5), math.floor(x + reach - 0.5)
    if math.floor(y) == row and first > last:
        first = last = math.floor(x)
    return max(first, 0), min(last, frame.width - 1)


@compiled
def covers(frame: Record, x: float, y: float, radius: float, column: int, row: int) -> bool:
    first, last = disc_columns(frame, x, y, radius, row)
    return first <= column <= last


@inlined
def height_rank(unit: Unit) -> int:
    """Pickups lie under structures and resources, and mobile units are drawn over both."""
    return 2 if unit.role <= WORKER else 0 if unit.role == PICKUP else 1
