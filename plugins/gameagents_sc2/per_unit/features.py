"""What a marine sees and can do, worked out from a table of units.

A target is an enemy or a shard. Each marine has a frame of its own, whose x axis points at its nearest
target, so that what it learns of one situation holds for the same one turned round. docs/smac.md lists the
features.
"""

import math
from typing import Any

import numpy as np

from gameagents_sc2.sim.abilities import ATTACK, MOVE
from gameagents_sc2.sim.jit import inlined, kernel
from gameagents_sc2.sim.state import NOBODY, OPPONENT, PLAYER
from gameagents_sc2.units import BANELING

Array = np.ndarray

DIRECTIONS = 16
FIRST_TARGET = 1 + DIRECTIONS
_OWN, _WALLS, _PER_TARGET, _PER_ALLY = 10, 8, 8, 5
_SCALE = 8.0  # of distances
_MOVE_DISTANCE, _FULL_COOLDOWN, _MANY = 3.0, 15.0, 10.0
_COSINES, _SINES = (part(np.arange(DIRECTIONS) * math.tau / DIRECTIONS) for part in (np.cos, np.sin))
_COLUMNS, _ROWS, _TOTALS = 6, 5, 5
STATE_SIZE = _TOTALS + 3 * _ROWS * _COLUMNS
_BANELING = BANELING.id
MAX_SEEN = 20

LAYOUT = np.dtype(
    [("targets", "i8"), ("allies", "i8"), *((side, "f8") for side in ("left", "right", "bottom", "top"))]
)
# `row` is NOBODY for an empty seat. `targets` are rows too, nearest first, and (x, y) is the frame's x axis.
SEAT = np.dtype([("row", "i4"), ("serial", "i4"), ("targets", "i4", (MAX_SEEN,)), ("x", "f8"), ("y", "f8")])


def observation_size(targets: int, allies: int) -> int:
    return _OWN + _WALLS + targets * _PER_TARGET + allies * _PER_ALLY


@inlined
def _distance(unit: Any, other: Any) -> float:
    return math.sqrt((other.x - unit.x) ** 2 + (other.y - unit.y) ** 2)


@inlined
def _list_rows(table: Array, rows: Array, own: bool) -> int:
    count = 0
    for row in range(len(table)):
        if table[row].serial and (table[row].owner == PLAYER) == own:
            rows[count] = row
            count += 1
    return count


@inlined
def _nearest(table: Array, row: int, candidates: Array, nearest: Array, distances: Array) -> None:
    """Fill `nearest` with rows, and then NOBODY. `distances` is scratch space."""
    count = 0
    for other in candidates:
        distance, place = _distance(table[row], table[other]), count
        if other == row:
            continue
        while place and distance < distances[place - 1]:
            if place < len(nearest):
                nearest[place], distances[place] = nearest[place - 1], distances[place - 1]
            place -= 1
        if place < len(nearest):
            nearest[place], distances[place] = other, distance
        count = min(count + 1, len(nearest))
    for place in range(count, len(nearest)):
        nearest[place] = NOBODY


@kernel
def take_seats(layout: Any, games: Array, units: Array, seats: Array, rows: Array, scratch: Array) -> None:
    """A marine keeps its seat, and new ones take the free seats. Then each finds its targets."""
    distances = scratch[0]
    for game in games:
        table, team = units[game], seats[game]
        for seat in team:
            if seat.row != NOBODY and table[seat.row].serial != seat.serial:
                seat.row = NOBODY
        for row in rows[0, : _list_rows(table, rows[0], True)]:
            free, is_seated = -1, False
            for index in range(len(team) - 1, -1, -1):
                is_seated |= team[index].row == row
                free = index if team[index].row == NOBODY else free
            if free >= 0 and not is_seated:
                team[free].row, team[free].serial = row, table[row].serial
        targets = rows[1, : _list_rows(table, rows[1], False)]
        for seat in team:
            if seat.row != NOBODY:
                _nearest(table, seat.row, targets, seat.targets[: layout.targets], distances)
                seat.x, seat.y = 1.0, 0.0
                if len(targets) and distances[0] > 1e-3:
                    unit, target = table[seat.row], table[seat.targets[0]]
                    seat.x, seat.y = (target.x - unit.x) / distances[0], (target.y - unit.y) / distances[0]


@inlined
def _heading(seat: Any, direction: int) -> tuple[float, float]:
    cosine, sine = _COSINES[direction], _SINES[direction]
    return seat.x * cosine - seat.y * sine, seat.y * cosine + seat.x * sine


@kernel
def give_orders(games: Array, units: Array, seats: Array, actions: Array, orders: Array) -> None:
    for row in range(len(games)):
        table, team = units[games[row]], seats[games[row]]
        for index in range(len(team)):
            seat, action, order = team[index], actions[row, index], orders[row, index]
            order.unit, order.ability, order.target = seat.row if action else NOBODY, MOVE, NOBODY
            if order.unit == NOBODY:
                continue
            if action < FIRST_TARGET:
                x, y = _heading(seat, action - 1)
                order.x, order.y = (
                    table[seat.row].x + _MOVE_DISTANCE * x,
                    table[seat.row].y + _MOVE_DISTANCE * y,
                )
            elif seat.targets[action - FIRST_TARGET] == NOBODY:
                order.unit = NOBODY
            else:
                target = seat.targets[action - FIRST_TARGET]
                order.x, order.y = table[target].x, table[target].y
                if table[target].owner == OPPONENT:
                    order.ability, order.target = ATTACK, target


@kernel
def sum_damage(games: Array, units: Array, serials: Array, healths: Array, damage: Array) -> None:
    """The hit points that the enemies which are still there have lost, since they had these `healths`."""
    for row in range(len(games)):
        table, lost = units[games[row]], 0.0
        for index in range(len(table)):
            if (
                table[index].serial
                and table[index].serial == serials[row, index]
                and table[index].owner == OPPONENT
            ):
                lost += max(healths[row, index] - table[index].health, 0)
        damage[games[row]] = lost


@inlined
def _write_other(seat: Any, unit: Any, other: Any, out: Array, at: int) -> None:
    dx, dy = (other.x - unit.x) / _SCALE, (other.y - unit.y) / _SCALE
    out[at], out[at + 1], out[at + 2] = 1, dx * seat.x + dy * seat.y, dy * seat.x - dx * seat.y
    out[at + 3], out[at + 4] = math.sqrt(dx * dx + dy * dy), other.health / max(other.max_health, 1)


@inlined
def _room(layout: Any, unit: Any, x: float, y: float) -> float:
    """How far the edge of the area is in the direction (x, y), up to the scale of distances."""
    across = (layout.right - unit.x if x > 0 else unit.x - layout.left) / max(abs(x), 1e-6)
    along = (layout.top - unit.y if y > 0 else unit.y - layout.bottom) / max(abs(y), 1e-6)
    return max(min(across, along, _SCALE), 0.0)


@kernel
def observe(
    layout: Any,
    games: Array,
    units: Array,
    seats: Array,
    times: Array,
    rows: Array,
    distances: Array,
    seen: Array,
    masks: Array,
    acting: Array,
) -> None:
    """Write on zeros, [row, seat, ...]. `times` is the share of each row's episode that has passed."""
    for row in range(len(games)):
        table, team = units[games[row]], seats[games[row]]
        marines, targets = (
            rows[0, : _list_rows(table, rows[0], True)],
            rows[1, : _list_rows(table, rows[1], False)],
        )
        # For each target: the distances of its nearest marine and of the next.
        first, second, least_health = distances[1], distances[2], np.inf
        for target in targets:
            first[target] = second[target] = 4 * _SCALE
            least_health = min(least_health, table[target].health)
            for marine in marines:
                distance = _distance(table[target], table[marine])
                second[target] = min(second[target], max(first[target], distance))
                first[target] = min(first[target], distance)
        for index in range(len(team)):
            seat, out, mask = team[index], seen[row, index], masks[row, index]
            mask[0] = 1
            if seat.row == NOBODY:
                continue
            unit, acting[row, index] = table[seat.row], 1
            for action in range(FIRST_TARGET):
                mask[action] = 1
            out[0], out[1], out[2] = unit.health / unit.max_health, unit.cooldown / _FULL_COOLDOWN, times[row]
            dx = (unit.x - (layout.left + layout.right) / 2) / _SCALE
            dy = (unit.y - (layout.bottom + layout.top) / 2) / _SCALE
            out[3], out[4] = -dx * seat.x - dy * seat.y, dx * seat.y - dy * seat.x
            out[5], out[6], out[7], out[8] = seat.x, seat.y, len(targets) / _MANY, len(marines) / _MANY
            out[9] = unit.cooldown > 0
            for wall in range(_WALLS):
                x, y = _heading(seat, wall * DIRECTIONS // _WALLS)
                out[_OWN + wall] = 1 - _room(layout, unit, x, y) / _SCALE
            at = _OWN + _WALLS
            for rank in range(min(layout.targets, len(targets))):
                target, place = seat.targets[rank], at + rank * _PER_TARGET
                other, mask[FIRST_TARGET + rank] = table[target], 1
                _write_other(seat, unit, other, out, place)
                distance = _distance(other, unit)
                rival = second[target] if distance <= first[target] else first[target]
                out[place + 5] = max(-1.0, min(1.0, 2 * (rival - distance) / _SCALE))
                out[place + 6] = other.type_id == _BANELING
                out[place + 7] = other.health <= least_health < other.max_health
            at += layout.targets * _PER_TARGET
            allies = rows[2, : layout.allies]
            _nearest(table, seat.row, marines, allies, distances[0])
            for rank in range(min(layout.allies, len(marines) - 1)):
                _write_other(seat, unit, table[allies[rank]], out, at + rank * _PER_ALLY)


@kernel
def write_state(layout: Any, games: Array, units: Array, times: Array, states: Array) -> None:
    """Write on zeros: totals, and coarse maps of the health of marines, banelings and other targets."""
    for row in range(len(games)):
        out = states[row]
        out[0] = times[row]
        for unit in units[games[row]]:
            if not unit.serial:
                continue
            is_target, health = unit.owner != PLAYER, unit.health / max(unit.max_health, 1)
            out[1 + 2 * is_target] += 1 / _MANY
            out[2 + 2 * is_target] += health / _MANY
            x = (unit.x - layout.left) / (layout.right - layout.left) * (_COLUMNS - 1)
            y = (unit.y - layout.bottom) / (layout.top - layout.bottom) * (_ROWS - 1)
            x, y = min(max(x, 0.0), _COLUMNS - 1.001), min(max(y, 0.0), _ROWS - 1.001)
            at = _TOTALS + ((is_target + (unit.type_id == _BANELING)) * _ROWS + int(y)) * _COLUMNS + int(x)
            for up, along in ((0, 1 - y % 1), (1, y % 1)):
                out[at + up * _COLUMNS] += health * along * (1 - x % 1) / 2
                out[at + up * _COLUMNS + 1] += health * along * (x % 1) / 2
