"""Draws feature layers, for the screen and the minimap alike."""

import math

import numpy as np

from gameagents_sc2.sim.geometry import stamp_inset, stamp_span, to_image, to_world
from gameagents_sc2.sim.jit import compiled, inlined
from gameagents_sc2.sim.listing import buff_of, count_orders, player_id_of
from gameagents_sc2.sim.players import alliance
from gameagents_sc2.sim.state import Game, Player, Record, Unit
from gameagents_sc2.sim.terrain import cell_of, is_shown

# The layers that are ever anything but zero on these maps: first the ground's, then the units'.
LAYERS = (
    *("visibility_map", "pathable", "buildable", "camera"),
    *("player_id", "player_relative", "unit_type", "selected", "unit_hit_points", "unit_hit_points_ratio"),
    *("active", "build_progress", "buffs", "unit_density", "unit_density_aa"),
)
(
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

_SUBPIXELS = 4


def layer_codes(names: list[str] | tuple[str, ...]) -> np.ndarray:
    return np.array([LAYERS.index(name) if name in LAYERS else EMPTY_LAYER for name in names], np.int64)


@compiled
def draw_layers(
    game: Game, player: Player, view: Record, frame: Record, codes: np.ndarray, out: np.ndarray
) -> None:
    """`out` is [layer, row, column], and starts as zeros."""
    painted, density = 0, EMPTY_LAYER
    for layer in range(len(codes)):
        if EMPTY_LAYER < codes[layer] <= _CAMERA:
            _draw_ground(game, player, view, frame, codes[layer], out[layer])
        elif _CAMERA < codes[layer] < _DENSITY:
            game.painted[painted] = layer
            painted += 1
        elif codes[layer] == _DENSITY:
            density = layer
    # As in the real game, a unit with a later tag covers an earlier one, whatever their kinds.
    for slot in range(game.status.slots):
        unit = game.units[slot]
        if is_shown(game, player, unit):
            for place in range(painted):
                game.paint[place] = _unit_value(game, player, unit, codes[game.painted[place]])
            _draw_unit(game, player, frame, unit, painted, density, out)
    for layer in range(len(codes)):
        if codes[layer] == _DENSITY_AA:
            for slot in range(game.status.slots):
                if is_shown(game, player, game.units[slot]):
                    _add_coverage(player, frame, game.units[slot], out[layer])


@compiled
def _draw_ground(game: Game, player: Player, view: Record, frame: Record, code: int, out: np.ndarray) -> None:
    status, rules = game.status, game.rules
    left, right, bottom, top = rules.left, rules.right, rules.bottom, rules.top
    if code == _VISIBILITY:
        left, right, bottom, top = rules.revealed[0], rules.revealed[1], rules.revealed[2], rules.revealed[3]
    elif code == _CAMERA:
        half_width = view.screen.width / view.screen.x_scale / 2
        half_height = view.screen.height / view.screen.y_scale / 2
        left, right = player.camera_x - half_width, player.camera_x + half_width
        bottom, top = player.camera_y - half_height, player.camera_y + half_height
    first_x, _ = to_world(player, frame, 0, 0)
    step = 1 / frame.x_scale
    first = max(math.ceil((left - first_x) * frame.x_scale), 0)
    last = min(math.floor((right - first_x) * frame.x_scale), frame.width - 1)
    for row in range(frame.height):
        _, y = to_world(player, frame, 0, row)
        if not bottom <= y <= top:
            continue
        # A pixel is `base`, plus its cell's bit in each of two rows.
        base, ones, twos = 1, 0, 0
        if code == _VISIBILITY and rules.fog:
            base, ones, twos = 0, player.explored[cell_of(y)], player.visible[cell_of(y)]
        elif code == _VISIBILITY:
            base = 2
        elif code != _CAMERA:
            base, ones = 0, ~status.blocked[cell_of(y)]
        for column in range(first, last + 1):
            cell = cell_of(first_x + column * step)
            out[row, column] = base + ((ones >> cell) & 1) + ((twos >> cell) & 1)


@inlined
def _unit_value(game: Game, player: Player, unit: Unit, code: int) -> int:
    if code == _PLAYER_RELATIVE:
        return alliance(player.id, unit)
    if code == _SELECTED:
        return int(unit.selected_by[player.id])
    if code == _PLAYER_ID:
        return player_id_of(unit)
    if code == _UNIT_TYPE:
        return game.rules.kinds[unit.kind].type_id
    if code == _ACTIVE:
        return int(unit.owner == player.id and count_orders(unit) > 0)
    if code == _BUILD_PROGRESS:
        return int(unit.progress * 255) if unit.progress < 1 else 0
    if code == _BUFFS:
        return buff_of(unit)
    if code == _HIT_POINTS:
        return math.ceil(unit.health)
    return math.ceil(255 * unit.health / game.rules.kinds[unit.kind].health)


@inlined
def _draw_unit(
    game: Game, player: Player, frame: Record, unit: Unit, painted: int, density: int, out: np.ndarray
) -> None:
    """Put `game.paint` on the first `painted` layers of `game.painted`, and count on the layer `density`."""
    x, y = to_image(player, frame, unit)
    radius = unit.radius if frame.is_screen else game.rules.kinds[unit.kind].minimap_radius
    left, width = stamp_span(x, radius, frame.x_scale)
    top, height = stamp_span(y, radius, frame.y_scale)
    for row in range(max(top, 0), min(top + height, frame.height)):
        # A unit is round on the screen, and square on the minimap.
        inset = stamp_inset(height, row - top) if frame.is_screen else 0
        first, last = max(left + inset, 0), min(left + width - inset, frame.width) - 1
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
def _add_coverage(player: Player, frame: Record, unit: Unit, out: np.ndarray) -> None:
    x, y = to_image(player, frame, unit)
    x_reach, y_reach = unit.radius * frame.x_scale, unit.radius * frame.y_scale
    for row in range(max(math.floor(y - y_reach), 0), min(math.floor(y + y_reach) + 1, frame.height)):
        for column in range(max(math.floor(x - x_reach), 0), min(math.floor(x + x_reach) + 1, frame.width)):
            stands_here = column == math.floor(x) and row == math.floor(y)
            share = max(_coverage(x - column, y - row, x_reach, y_reach), int(stands_here))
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
