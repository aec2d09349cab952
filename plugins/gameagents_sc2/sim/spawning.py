"""Runs the spawns of a scenario."""

import math

import numpy as np

from gameagents_sc2.sim.abilities import GATHER, IDLE, RALLY_UNITS, RALLY_WORKERS
from gameagents_sc2.sim.commands import command_unit
from gameagents_sc2.sim.jit import compiled, widened
from gameagents_sc2.sim.mining import is_harvestable
from gameagents_sc2.sim.movement import formation_centre
from gameagents_sc2.sim.placement import settle
from gameagents_sc2.sim.production import cap_geyser
from gameagents_sc2.sim.rng import uniform
from gameagents_sc2.sim.state import (
    BOX,
    COLUMN,
    COMMAND_CENTER,
    NOBODY,
    OPPONENT,
    POINTS,
    PREVIOUS,
    SCATTER,
    WORKER,
    Game,
    Record,
    Unit,
)
from gameagents_sc2.sim.terrain import block_footprint, clamp, length, snap
from gameagents_sc2.sim.unit_pool import create_unit, remove_unit, take_census

# Drawing can jam where units must keep far apart.
_DRAWS = 1000
_OFF_THE_MAP = -100.0


@compiled
def run_spawns(game: Game, first: int, last: int) -> None:
    coin = int(uniform(game, 0.0, 2.0))
    x, y = game.rules.camera_x, game.rules.camera_y
    for index in range(first, last):
        spawn = game.rules.spawns[index]
        region = spawn.regions[coin]
        survivors = _lift_survivors(game, spawn) if spawn.regroup else 0
        for member in range(survivors + spawn.number):
            if region.shape != PREVIOUS and (member == 0 or spawn.formation == SCATTER):
                x, y = _draw_allowed_point(game, spawn, region, member)
            slot = (
                _next_lifted(game) if member < survivors else create_unit(game, spawn.kind, spawn.owner, x, y)
            )
            if slot != NOBODY:
                # A column stands at 0, +1, -1, +2, -2 and so on.
                offset = (member + 1) // 2 * (1 if member % 2 else -1) if spawn.formation == COLUMN else 0
                _place(game, spawn, game.units[slot], x, y + offset)
                _give_orders(game, spawn, game.units[slot])
    take_census(game)
    if game.rules.respawns:
        _keep_formation(game)


@compiled
def _keep_formation(game: Game) -> None:
    """The opponent's units were sent to one point as one group."""
    force = game.census.forces[OPPONENT]
    slots, first = force.units[: force.unit_count], game.units[force.units[0]]
    keeps_shape, x, y = formation_centre(game, slots, first.goal_x, first.goal_y)
    for slot in slots:
        unit = game.units[slot]
        if keeps_shape and unit.order != IDLE:
            unit.goal_x += unit.x - x
            unit.goal_y += unit.y - y


@compiled
def _lift_survivors(game: Game, spawn: Record) -> int:
    """Make the survivors anew, off the map, so that they are not in each other's way."""
    count = 0
    for slot in range(game.status.slots):
        unit = game.units[slot]
        if unit.alive and unit.kind == spawn.kind and unit.owner == spawn.owner and unit.x != _OFF_THE_MAP:
            health = unit.health
            remove_unit(game, unit)
            game.units[create_unit(game, spawn.kind, spawn.owner, _OFF_THE_MAP, _OFF_THE_MAP)].health = health
            count += 1
    return count


@compiled
def _next_lifted(game: Game) -> int:
    for slot in range(game.status.slots):
        if game.units[slot].alive and game.units[slot].x == _OFF_THE_MAP:
            return slot
    return NOBODY


@compiled
def _draw_allowed_point(game: Game, spawn: Record, region: Record, member: int) -> tuple[float, float]:
    if region.shape == POINTS:
        point = region.first_point + member % region.points
        return game.rules.points[point, 0], game.rules.points[point, 1]
    x = y = 0.0
    for _ in range(_DRAWS):
        if region.shape == BOX:
            x, y = uniform(game, region.a, region.b), uniform(game, region.c, region.d)
        else:
            radius, angle = uniform(game, region.c, region.d), uniform(game, 0.0, math.tau)
            x, y = region.a + radius * math.cos(angle), region.b + radius * math.sin(angle)
        if _is_allowed(game, spawn, x, y):
            break
    return x, y


@compiled
def _is_allowed(game: Game, spawn: Record, x: float, y: float) -> bool:
    if spawn.outside.c <= length(x - spawn.outside.a, y - spawn.outside.b) < spawn.outside.d:
        return False
    for slot in range(game.status.slots):
        unit = game.units[slot]
        if unit.alive and (unit.x - x) ** 2 + (unit.y - y) ** 2 < spawn.clearance[unit.kind] ** 2:
            return False
    return True


@compiled
def _place(game: Game, spawn: Record, unit: Unit, x: float, y: float) -> None:
    rules, kind = game.rules, game.rules.kinds[unit.kind]
    if kind.half_width > 0:
        unit.x = snap(clamp(x, rules.left, rules.right), kind.half_width)
        unit.y = snap(clamp(y, rules.bottom, rules.top), kind.half_height)
        block_footprint(game, unit)
        cap_geyser(game, unit)
    else:
        settle(game, unit, x, y)
    unit.origin_x, unit.origin_y, unit.restless = unit.x, unit.y, True


@compiled
def _give_orders(game: Game, spawn: Record, unit: Unit) -> None:
    source = _nearest_resource(game, unit.owner, spawn.gather_x, spawn.gather_y) if spawn.gathers else NOBODY
    if source != NOBODY:
        rally = RALLY_WORKERS if unit.kind == COMMAND_CENTER else RALLY_UNITS
        command_unit(game, unit, GATHER if unit.role == WORKER else rally, source, unit.x, unit.y, False)
    for index in range(spawn.order_count):
        order = spawn.orders[index]
        command_unit(game, unit, widened(order.order), NOBODY, np.float64(order.x), np.float64(order.y), True)


@compiled
def _nearest_resource(game: Game, owner: int, x: float, y: float) -> int:
    best, least = NOBODY, 1e9
    for slot in range(game.status.slots):
        unit = game.units[slot]
        if unit.alive and is_harvestable(unit, owner) and length(unit.x - x, unit.y - y) < least:
            best, least = slot, length(unit.x - x, unit.y - y)
    return best
