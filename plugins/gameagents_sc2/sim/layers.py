"""Draws feature layers, for the screen and the minimap alike."""

import math

import numpy as np

from gameagents_sc2.sim.geometry import disc_columns, height_rank, to_image, to_world
from gameagents_sc2.sim.jit import compiled, inlined
from gameagents_sc2.sim.listing import buff_of, count_orders, owner_of
from gameagents_sc2.sim.state import GEYSER, MINERALS, Game, Record, Unit
from gameagents_sc2.sim.terrain import cell_of, is_shown

# The layers that are ever anything but zero on these maps: first the ground's, then the units'.
LAYERS = (
    *("height_map", "visibility_map", "pathable", "buildable", "camera"),
    *("player_id", "player_relative", "unit_type", "selected", "unit_hit_points", "unit_hit_points_ratio"),
    *("active", "build_progress", "buffs", "unit_density", "unit_density_aa"),
)
(
    _HEIGHT,
    _VISIBILITY,
    _PATHABLE,
    _BUILDABLE,
    _CAMERA,
    _PLAYER_ID,
    _PLAYER_RELATIVE,
    _UNIT_TYPE,
    _SELECTED,
    _HIT_POINTS,
    _HIT_POINTS_RATIO,
    _ACTIVE,
    _BUILD_PROGRESS,
    _BUFFS,
    _DENSITY,
    _DENSITY_AA,
) = range(len(LAYERS))
EMPTY_LAYER = -1

GROUND_HEIGHT = 191  # What the game shows for ground at height 8, on a scale from -16 to 16.
_SUBPIXELS = 4
_NEARLY_ONE = 1 - 1e-6


def layer_codes(names: list[str] | tuple[str, ...]) -> np.ndarray:
    return np.array([LAYERS.index(name) if name in LAYERS else EMPTY_LAYER for name in names], np.int64)


@compiled
def draw_layers(game: Game, view: Record, frame: Record, codes: np.ndarray, out: np.ndarray) -> None:
    """`out` is [layer, row, column], and starts as zeros."""
    census, painted, density = game.census, 0, EMPTY_LAYER
    for layer in range(len(codes)):
        if EMPTY_LAYER < codes[layer] <= _CAMERA:
            _draw_ground(game, view, frame, codes[layer], out[layer])
        elif _CAMERA < codes[layer] < _DENSITY:
            game.painted[painted] = layer
            painted += 1
        elif codes[layer] == _DENSITY:
            density = layer
    for rank in range(3):
        # The census lists the lowest and the highest rank, which saves two searches of all slots.
        count = census.pickup_count if rank == 0 else census.actor_count if rank == 2 else game.status.slots
        for index in range(count):
            slot = census.pickups[index] if rank == 0 else census.actors[index] if rank == 2 else index
            unit = game.units[slot]
            if height_rank(unit) == rank and is_shown(game, unit):
                for place in range(painted):
                    game.paint[place] = _unit_value(game, unit, codes[game.painted[place]])
                _draw_unit(game, frame, unit, painted, density, out)
    for layer in range(len(codes)):
        if codes[layer] == _DENSITY_AA:
            for slot in range(game.status.slots):
                if is_shown(game, game.units[slot]):
                    _add_coverage(game, frame, game.units[slot], out[layer])


@compiled
def _draw_ground(game: Game, view: Record, frame: Record, code: int, out: np.ndarray) -> None:
    status, rules = game.status, game.rules
    left, right, bottom, top = rules.left, rules.right, rules.bottom, rules.top
    if code == _CAMERA:
        half_width = view.screen.width / view.screen.x_scale / 2
        half_height = view.screen.height / view.screen.y_scale / 2
        left, right = status.camera_x - half_width, status.camera_x + half_width
        bottom, top = status.camera_y - half_height, status.camera_y + half_height
    first_x, _ = to_world(game, frame, 0, 0)
    step = 1 / frame.x_scale
    first = max(math.ceil((left - first_x) * frame.x_scale), 0)
    last = min(math.floor((right - first_x) * frame.x_scale), frame.width - 1)
    for row in range(frame.height):
        _, y = to_world(game, frame, 0, row)
        if not bottom <= y <= top:
            continue
        # A pixel is `base`, plus its cell's bit in each of two rows.
        base, ones, twos = 1, 0, 0
        if code == _HEIGHT:
            base = GROUND_HEIGHT
        elif code == _VISIBILITY and rules.fog:
            base, ones, twos = 0, status.explored[cell_of(y)], status.visible[cell_of(y)]
        elif code == _VISIBILITY:
            base = 2
        elif code != _CAMERA:
            base, ones = 0, ~status.blocked[cell_of(y)]
        for column in range(first, last + 1):
            cell = cell_of(first_x + column * step)
            out[row, column] = base + ((ones >> cell) & 1) + ((twos >> cell) & 1)


@inlined
def _unit_value(game: Game, unit: Unit, code: int) -> int:
    if code == _PLAYER_RELATIVE:
        return int(unit.side)
    if code == _SELECTED:
        return int(unit.selected)
    if code == _PLAYER_ID:
        return owner_of(unit)
    if code == _UNIT_TYPE:
        return game.rules.kinds[unit.kind].type_id
    if code == _ACTIVE:
        return int(count_orders(unit) > 0)
    if code == _BUILD_PROGRESS:
        return int(unit.progress * 255) if unit.progress < 1 else 0
    if code == _BUFFS:
        return buff_of(unit)
    if MINERALS <= unit.role <= GEYSER:
        return 0
    if code == _HIT_POINTS:
        return math.ceil(unit.health)
    return math.ceil(255 * unit.health / game.rules.kinds[unit.kind].health)


@inlined
def _draw_unit(game: Game, frame: Record, unit: Unit, painted: int, density: int, out: np.ndarray) -> None:
    """Put `game.paint` on the first `painted` layers of `game.painted`, and count on the layer `density`."""
    x, y = to_image(game, frame, unit)
    reach = unit.radius * frame.y_scale
    # Most discs reach the centre of no pixel but their own, which is told without a root.
    x_extent = abs(x - math.floor(x) - 0.5) + unit.radius * frame.x_scale
    is_dot = max(x_extent, abs(y - math.floor(y) - 0.5) + reach) < _NEARLY_ONE
    # The rows whose centres the disc can reach, and the row that it stands in.
    top = bottom = math.floor(y)
    if not is_dot:
        top = min(math.ceil(y - reach - 0.5 - 1e-9), top)
        bottom = max(math.floor(y + reach - 0.5 + 1e-9), bottom)
    for row in range(max(top, 0), min(bottom + 1, frame.height)):
        first, last = max(math.floor(x), 0), min(math.floor(x), frame.width - 1)
        if not is_dot:
            first, last = disc_columns(frame, x, y, unit.radius, row)
        # The loops step by a number that the compiler cannot see, or it would vectorise these few
        # pixels, which costs more than it saves.
        while first <= last:
            # Unsigned, so that numba adds no test for a negative index.
            line, column, place = np.uint64(row), np.uint64(first), 0
            while place < painted:
                out[game.painted[np.uint64(place)], line, column] = game.paint[np.uint64(place)]
                place += unit.alive
            if density != EMPTY_LAYER:
                out[density, line, column] = min(out[density, line, column], 254) + 1
            first += unit.alive


@compiled
def _add_coverage(game: Game, frame: Record, unit: Unit, out: np.ndarray) -> None:
    x, y = to_image(game, frame, unit)
    x_reach, y_reach = unit.radius * frame.x_scale, unit.radius * frame.y_scale
    for row in range(max(math.floor(y - y_reach), 0), min(math.floor(y + y_reach) + 1, frame.height)):
        first, last = disc_columns(frame, x, y, unit.radius, row)
        for column in range(max(math.floor(x - x_reach), 0), min(math.floor(x + x_reach) + 1, frame.width)):
            share = max(_coverage(x - column, y - row, x_reach, y_reach), first <= column <= last)
            out[row, column] = min(out[row, column] + share, 255)


@compiled
def _coverage(x: float, y: float, x_reach: float, y_reach: float) -> int:
    """How many of a pixel's 16 subpixels a disc covers, given its centre from the pixel's corner."""
    count = 0
    for row in range(_SUBPIXELS):
        for column in range(_SUBPIXELS):
            dx, dy = (column + 0.5) / _SUBPIXELS - x, (row + 0.5) / _SUBPIXELS - y
            count += (dx / x_reach) ** 2 + (dy / y_reach) ** 2 <= 1
    return count
